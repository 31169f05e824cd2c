import shlex

import numpy as np
import pandas as pd
import pytest
import rioxarray  # noqa: F401
from click.testing import CliRunner

import sdmkit as sdm
from sdmkit.cli import main


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Records, surveys and layers on disk, and the model that `sdmkit fit` makes of them."""
    folder = tmp_path_factory.mktemp("cli")
    world = sdm.simulate(4, 300, shape=(40, 50), n_layers=2, n_surveys=100)
    for name, points in {"records": world.records, "surveys": world.surveys}.items():
        table = pd.DataFrame(points.drop(columns="geometry"))
        table.assign(x=points.geometry.x, y=points.geometry.y).to_csv(folder / f"{name}.csv")
    (folder / "layers").mkdir()
    for name, layer in {**world.cube, "../effort": world.bias}.items():
        layer.drop_attrs(deep=False).rename(None).rio.to_raster(folder / "layers" / f"{name}.tif")
    fitted = run(folder, "fit records.csv layers -c soil -o model.sdm")
    assert "300 read = 300 used" in fitted.stdout
    return folder


def run(folder, line, exit_code=0):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


@pytest.fixture(scope="module")
def cube(folder):
    return sdm.open_covariates(folder / "layers", categorical=["soil"])


def test_a_name_that_the_console_cannot_show_does_not_stop_the_fit(folder, monkeypatch):
    monkeypatch.chdir(folder)
    pd.read_csv("records.csv").replace("sp01", "杉 sp.").to_csv("cedars.csv", index=False)
    line = ["fit", "cedars.csv", "layers", "-o", "杉.sdm"]
    result = CliRunner(charset="cp1252").invoke(main, line, catch_exceptions=False)
    assert result.exit_code == 0 and "Wrote \\u6749.sdm" in result.stdout
    assert "杉 sp." in sdm.load_model("杉.sdm").species_


def test_predict_does_not_write_over_its_inputs(folder):
    rule = "--threshold max-tss --surveys surveys.csv --survey-covariates layers"
    for path, options in {"layers/soil.tif": "", "surveys.csv": rule}.items():
        before = (folder / path).read_bytes()
        refused = run(folder, f"predict model.sdm layers -o {path} --overwrite {options}", 1)
        assert "from which the result is made" in refused.stderr
        assert (folder / path).read_bytes() == before


def test_the_commands_give_what_the_api_gives(folder, cube):
    sites = sdm.sample_sites(sdm.read_occurrences(folder / "records.csv"), cube)
    model = sdm.DeepMaxent(random_state=0, progress=False).fit(sites)
    probability = model.predict_proba(cube)
    ranges = sdm.MaxExp("tss").transform(probability)
    by_species = sdm.MaxExp(average="macro").transform(probability)
    for options, expected in {
        "-o a.tif": model.predict(cube),
        "-o b.nc --output probability -s sp02 --memory 50MB": probability.sel(species=["sp02"]),
        "-o c.zarr --binarize maxexp --score tss -s sp03": ranges.sel(species=["sp03"]),
        "-o d.tif --output richness --binarize sse": sdm.richness(sdm.SSE().transform(probability)),
        "-o e --per-species --output spread": model.predict_spread(cube),
        "-o h.tif --threshold 0.3": sdm.FixedThreshold(0.3).transform(probability),
        "-o i.tif --average macro -s sp02": by_species.sel(species=["sp02"]),
    }.items():
        run(folder, f"predict model.sdm layers {options}")
        written = sdm.open_result(folder / options.split()[1])
        np.testing.assert_allclose(written, expected, atol=1e-5)


def test_a_rule_chooses_thresholds_on_the_layers_of_the_surveys(folder, cube):
    warmer = cube.assign(temperature=cube["temperature"] + 3)
    sdm.write(warmer, folder / "warmer.zarr")
    rule = "--threshold percentile-10 --surveys surveys.csv --survey-covariates layers"
    run(folder, f"predict model.sdm warmer.zarr -o rule.tif -s sp02 {rule}")
    model, surveys = sdm.load_model(folder / "model.sdm"), sdm.read_surveys(folder / "surveys.csv")
    binarizer = sdm.SpeciesThreshold("percentile-10").fit(model.predict_proba(cube), surveys)
    expected = binarizer.transform(model.predict_proba(warmer, species=["sp02"]))
    np.testing.assert_array_equal(sdm.open_result(folder / "rule.tif"), expected)
    refused = run(folder, "predict model.sdm layers -o new.tif --threshold best", exit_code=2)
    assert "'max-tss'" in refused.stderr


def test_surveys_richness_and_a_bias_raster_reach_the_model(folder, cube):
    options = "--surveys surveys.csv --richness 1.5 --bias effort.tif --n-background 200"
    assert "200" in run(folder, f"fit records.csv layers -c soil -o joint.sdm {options}").stdout
    model = sdm.load_model(folder / "joint.sdm")
    assert model.calibration_ == "surveys and richness"
    assert sdm.richness(model.predict_proba(cube)).mean() == pytest.approx(1.5, rel=0.15)


def test_a_species_with_a_number_for_a_name_can_be_chosen(folder, cube):
    sites = sdm.sample_sites(sdm.read_occurrences(folder / "records.csv"), cube)
    model = sdm.DeepMaxent(steps=5).fit(sites.covariates, sites.counts)
    model.save(folder / "numbered.sdm")
    run(folder, "predict numbered.sdm layers -o j.tif -s 2")
    np.testing.assert_allclose(
        sdm.open_result(folder / "j.tif"), model.predict(cube)[2:3], atol=1e-6
    )


def test_layers_can_be_renamed(folder, cube):
    sdm.write(cube.rename(soil="bodem"), folder / "dutch.zarr")
    run(folder, "predict model.sdm dutch.zarr --rename bodem soil -o f.tif")
    expected = sdm.load_model(folder / "model.sdm").predict(cube)
    np.testing.assert_allclose(sdm.open_result(folder / "f.tif"), expected, atol=1e-6)


def test_named_columns_serve_every_table_and_background_may_be_marked_absent(folder):
    dutch = {"x": "oost", "y": "noord"}
    records, surveys = (
        pd.read_csv(folder / f"{name}.csv", index_col=0).rename(columns=dutch)
        for name in ("records", "surveys")
    )
    records[records["species"] == "sp01"].to_csv(folder / "one.csv", index=False)
    surveys[["oost", "noord"]].assign(presence=surveys["sp01"]).to_csv(folder / "plots.csv")
    surveys[["oost", "noord"]].assign(presence=0).to_csv(folder / "points.csv")
    line = "fit one.csv layers -o one.sdm --surveys plots.csv --background points.csv"
    assert "--x-column and --y-column" in run(folder, line, exit_code=1).stderr
    run(folder, f"{line} --x-column oost --y-column noord")
    model = sdm.load_model(folder / "one.sdm")
    assert (list(model.species_), model.calibration_) == (["sp01"], "surveys")


def test_a_column_that_may_mark_absences_is_settled_by_an_option(folder):
    records = pd.read_csv(folder / "records.csv", index_col=0)
    records.assign(status=["A"] * 20 + ["P"] * 280).to_csv(folder / "stages.csv")
    line = "fit stages.csv layers -c soil -o stages.sdm --overwrite"
    assert "--no-absences" in run(folder, line, exit_code=1).stderr
    assert "300 used" in run(folder, f"{line} --no-absences").stdout
    assert "280 used" in run(folder, f"{line} --presence-column status").stdout


def test_other_units_stop_the_run_and_the_remedy_works(folder, cube):
    sdm.write(cube.assign(temperature=cube["temperature"] + 273.15), folder / "kelvin.zarr")
    line = "predict model.sdm kelvin.zarr -o kelvin.tif"
    assert "pass --no-check-units" in run(folder, line, exit_code=1).stderr
    assert not (folder / "kelvin.tif").exists()
    run(folder, f"{line} --no-check-units")


@pytest.mark.parametrize(
    "line",
    [
        "predict model.sdm layers -o new.tif --binarize sse --threshold 0.3",
        "predict model.sdm layers -o new.tif --score tss --threshold 0.3",
        "predict model.sdm layers -o new.tif --score tss --output probability",
        "predict model.sdm layers -o new.tif --threshold max-tss --surveys surveys.csv",
        "predict model.sdm layers -o new.tif --threshold 0.3 --surveys surveys.csv",
        "predict model.sdm layers -o new.tif --crs EPSG:4326",
        "fit records.csv layers -o new.sdm --checkpoint new.sdm",
    ],
)
def test_options_that_contradict_each_other_are_refused(folder, line):
    run(folder, line, exit_code=2)
    assert not list(folder.glob("new*"))


def test_predict_runs_on_a_cluster(folder, cube):
    from distributed import LocalCluster

    options = {"n_workers": 1, "threads_per_worker": 2, "host": "127.0.0.1"}
    with LocalCluster(dashboard_address=None, **options) as cluster:
        run(folder, f"predict model.sdm layers -o g.zarr --scheduler {cluster.scheduler_address}")
        assert cluster.scheduler.n_tasks > 0
    expected = sdm.load_model(folder / "model.sdm").predict(cube)
    np.testing.assert_allclose(sdm.open_result(folder / "g.zarr"), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit nothing.csv layers -o new.sdm", "nothing.csv"),
        ("fit records.csv layers -o model.sdm", "--overwrite"),
        ("fit records.csv layers -o surveys.csv --overwrite --checkpoint new", "not an sdmkit"),
        ("fit records.csv layers -o new.sdm --richness 9 --checkpoint new", "the 4 species"),
        ("fit records.csv layers -o new.sdm -c clay", "clay"),
        ("fit records.csv layers -o new.sdm --background everywhere", "target-group"),
        ("predict records.csv layers -o new.tif", "not a whole sdmkit model"),
        ("predict model.sdm layers/soil.tif -o new.tif", "Missing covariates"),
        ("predict model.sdm layers -o new.tif --binarize maxexp -s dodo", "dodo"),
        ("predict model.sdm layers -o effort.tif", "--overwrite"),
        ("demo .", "--overwrite"),
    ],
)
def test_errors_take_one_line(folder, line, message):
    (error,) = run(folder, line, exit_code=1).stderr.splitlines()
    assert message in error
    assert not list(folder.glob("new*"))
