"""Classes are matched by label, and bioclimatic layers by number."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import sdmkit as sdm
from sdmkit.cli import main
from sdmkit.r.maxent.export import write_maxent

CLASSES = np.random.default_rng(0).choice(["crop", "forest", "town"], (20, 20))
NOW = {"crop": 1, "forest": 2, "town": 3, "ice": 4}
LATER = {"forest": 1, "crop": 2, "town": 7, "ice": 3}


def landscape(codes, classes=CLASSES, labelled=True):
    legend = {"legend": json.dumps({code: label for label, code in codes.items()})}
    cover = np.vectorize(codes.get)(classes).astype(float)
    cover[0, 0] = np.nan
    layers = {
        "cover": (("y", "x"), cover, {"categorical": 1} | (legend if labelled else {})),
        "bio_1": (("y", "x"), np.random.default_rng(1).normal(10, 2, (20, 20))),
    }
    axes = {"y": np.arange(59.5, 40, -1), "x": np.arange(10.5, 30)}
    return sdm.open_covariates(xr.Dataset(layers, axes), crs=4326)


@pytest.fixture(scope="module")
def records():
    rows, cols = np.nonzero(CLASSES == "forest")
    return pd.DataFrame({"species": "a", "x": cols + 10.5, "y": 59.5 - rows})


def fit(*data):
    return sdm.DeepMaxent(random_state=0, progress=False).fit(*data)


@pytest.fixture(scope="module", params=["in memory", "in a store"])
def model(records, request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    store = folder / "sites.zarr" if request.param == "in a store" else None
    fit(sdm.sample_sites(records, landscape(NOW), store=store)).save(folder / "model.sdm")
    return sdm.load_model(folder / "model.sdm")


@pytest.mark.parametrize("name", ["later.tif", "later.nc", "later.zarr"])
def test_a_renumbered_raster_gives_the_same_map(model, tmp_path, name):
    expected = model.predict(landscape(NOW)).values[0]
    assert np.nanmean(expected[CLASSES == "forest"]) > 3 * np.nanmean(expected[CLASSES == "crop"])
    sdm.write(landscape(LATER), tmp_path / name)
    assert_array_equal(model.predict(sdm.open_covariates(tmp_path / name))[0], expected)
    assert_array_equal(model.predict(landscape(NOW, labelled=False))[0], expected)


def test_tables_sites_and_analyses_follow_the_labels(model, records):
    now, later = (sdm.sample_sites(records, landscape(codes)) for codes in (NOW, LATER))
    expected = model.predict(now)
    assert_array_equal(model.predict(later), expected)
    assert model.score(later) == model.score(now)
    words = now.covariates.cover.cat.rename_categories(["Crop", "Forest", "Town"])
    assert_array_equal(model.predict(pd.DataFrame({**now.covariates, "cover": words})), expected)
    table = sdm.extract(landscape(LATER).rename(cover="lc"), now.coords)
    assert_array_equal(model.predict(table, rename={"lc": "cover"}), expected)
    assert list(sdm.response_curves(model).category.dropna()) == ["crop", "forest", "town"]
    assert_array_equal(sdm.mess(landscape(LATER), now).mess, sdm.mess(landscape(NOW), now).mess)


def test_a_new_class_is_not_taken_for_the_class_that_had_its_code(model, records):
    classes = CLASSES.copy()
    classes[5] = "ice"
    with pytest.warns(UserWarning, match="never seen.*ice"):
        found = model.predict(landscape(LATER, classes)).values
    with pytest.warns(UserWarning, match="never seen"):
        assert_array_equal(found, model.predict(landscape(NOW, classes)))
    novel = sdm.mess(landscape(LATER, classes), sdm.sample_sites(records, landscape(NOW))).mess
    assert (novel[5] < 0).all() and (novel[6] >= 0).all()


def test_a_model_that_knows_only_labels_or_only_codes(records):
    sites = sdm.sample_sites(records, landscape(NOW, labelled=False))
    words = sites.covariates.cover.cat.rename_categories(["crop", "forest", "town"])
    table = sites.covariates.assign(cover=words)
    by_code, by_label = fit(sites), fit(table, sites.counts)
    expected = by_code.predict(landscape(NOW)).values
    assert_allclose(by_label.predict(landscape(LATER)), expected, rtol=1e-5)
    with pytest.raises(ValueError, match=r"Expected the codes.*found the labels"):
        by_code.predict(table)


@pytest.mark.parametrize(
    "form", ["bio{:02}", "wc2_{}", "wc2.1_10m_bioc_MIROC6_ssp245_2021-2040_{}"]
)
def test_the_error_gives_the_renaming_of_worldclim_bands(form):
    names = {form.format(n): f"wc2.1_10m_bio_{n}" for n in (1, 2, 10)}
    table = pd.DataFrame(np.random.default_rng(0).random((50, 3)), columns=sorted(names.values()))
    model = fit(table, np.arange(50) < 10)
    future = pd.DataFrame(0.5, [0], [form.format(n) for n in range(1, 20)])
    with pytest.raises(ValueError) as error:
        model.predict(future)
    assert f"rename={names}" in str(error.value)


def test_the_command_line_gives_remedies_that_can_be_pasted(model, tmp_path):
    future = landscape(LATER).rename(bio_1="bio01").load()
    future.bio01[3, 3] = 9999
    sdm.write(future, tmp_path / "future.tif")
    model.save(tmp_path / "model.sdm")
    command = ["predict", *(str(tmp_path / name) for name in ("model.sdm", "future.tif"))]
    command += ["-o", str(tmp_path / "map.tif")]
    for remedy in ("--rename bio01 bio_1", "--nodata bio01 9999"):
        assert remedy in CliRunner().invoke(main, command).output
        command += shlex.split(remedy)
    assert CliRunner().invoke(main, command).exit_code == 0
    assert sdm.open_result(tmp_path / "map.tif").isnull().sum() == 2


def test_files_for_maxent_are_not_written_with_two_numberings(records, tmp_path):
    sites = sdm.sample_sites(records, landscape(NOW))
    with pytest.raises(ValueError, match="same classes of 'cover'"):
        write_maxent(tmp_path / "maxent", sites=sites, cube=landscape(LATER))
