import json
import shutil
import subprocess

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import sdmkit as sdm
from sdmkit.data.crs import as_wkt
from sdmkit.data.rasters.grids import Grid


def refuse(*args, **kwargs):
    raise AssertionError("computed")


def similarity(value, reference):
    low, high, share = reference.min(), reference.max(), (reference <= value).mean()
    if share in (0, 1):
        return 100 * (value - low if share == 0 else high - value) / (high - low)
    return 200 * min(share, 1 - share)


def conditions(seed, n_reference):
    rng = np.random.default_rng(seed)
    reference = pd.DataFrame(rng.normal(size=(n_reference, 3)), columns=[*"abc"])
    data = pd.concat([reference[:20], pd.DataFrame(rng.normal(0, 2, (300, 3)), columns=[*"abc"])])
    reference.loc[0, "c"] = 9
    return data.round({"c": 0}).reset_index(drop=True), reference.round({"c": 0})


@given(st.integers(0, 100), st.integers(2, 70))
def test_mess_follows_its_definition(seed, n_reference):
    data, reference = conditions(seed, n_reference)
    result = sdm.mess(data[["c", "b", "a"]], reference, full=True)
    each = data.apply(
        lambda column: column.apply(similarity, args=(reference[column.name].values,))
    )
    np.testing.assert_allclose(result[[*"abc"]], each, rtol=1e-5)
    np.testing.assert_allclose(result["mess"], each.min(axis=1), rtol=1e-5)
    assert result["most_dissimilar"].tolist() == each.round(5).idxmin(axis=1).tolist()


@pytest.mark.r
def test_mess_agrees_with_dismo(missing, tmp_path):
    script = """
        cells <- read.csv("data.csv")
        layers <- raster::stack(lapply(cells, function(v) raster::raster(matrix(v, 1))))
        write(raster::values(dismo::mess(layers, read.csv("reference.csv"))), "mess.txt", 1)
    """
    check = ["Rscript", "-e", "quit(status = !nzchar(system.file(package = 'dismo')))"]
    if not shutil.which("Rscript") or subprocess.run(check, capture_output=True).returncode:
        missing("needs R with dismo")
    data, reference = (table.round(6) for table in conditions(0, 200))
    data.to_csv(tmp_path / "data.csv", index=False)
    reference.to_csv(tmp_path / "reference.csv", index=False)
    (tmp_path / "mess.R").write_text(script)
    subprocess.run(["Rscript", "mess.R"], cwd=tmp_path, check=True, capture_output=True)
    expected = np.loadtxt(tmp_path / "mess.txt")
    np.testing.assert_allclose(sdm.mess(data, reference)["mess"], expected, rtol=1e-5, atol=1e-5)


def test_mess_of_categories_constants_and_gaps():
    reference = pd.DataFrame({"heat": [0, 1, 2, 3], "soil": pd.Categorical([1, 1, 2, 2]), "k": 7})
    data = pd.DataFrame({"heat": [1, 1, 1, np.nan], "soil": [2.0, 3, 1, 1], "k": [7, 7, 8, 7]})
    result = sdm.mess(data, reference)
    assert result["mess"].tolist() == pytest.approx([100, -100, -100, np.nan], nan_ok=True)
    assert result["most_dissimilar"][1:3].tolist() == ["soil", "k"]
    assert pd.isna(result["most_dissimilar"][3])


def test_mess_of_a_raster_is_lazy_and_blames_the_warming(study, study_sites, tmp_path):
    with dask.config.set(scheduler=refuse):
        novelty = sdm.mess(study.future.chunk(30), study_sites)
    stored = sdm.open_result(sdm.write(novelty, tmp_path / "mess.tif")).compute()
    names = json.loads(stored["most_dissimilar"].attrs["covariates"])
    too_hot = study.future.temperature > study_sites.covariates.temperature.max()
    assert too_hot.sum() > 0
    assert np.array_equal(stored["mess"] < 0, too_hot)
    assert set(stored["most_dissimilar"].values[too_hot]) == {names.index("temperature")}
    assert np.array_equal(stored["mess"].isnull(), study.future.temperature.isnull())
    assert stored.rio.crs == study.cube.rio.crs
    with pytest.raises(ValueError, match="come first"):
        sdm.mess(study_sites, study.future)


def world(values, species=("bear", "hare")):
    coords = Grid(-180, 90, 90, 30, 6, 4, as_wkt(4326)).coords() | {"species": list(species)}
    return xr.DataArray(values, coords, ("species", "y", "x"), attrs={"scale": "presence"})


def test_range_change_measures_areas_on_the_globe(tmp_path):
    now, then = np.zeros((2, 2, 6, 4), np.float32)
    now[0, 1:3], then[0, :2] = 1, 1  # from 0-60° north to 30-90°
    then[1], then[1, 3:] = 1, np.nan
    future = world(then[::-1], ["hare", "bear"]).isel(y=slice(None, None, -1))
    with dask.config.set(scheduler=refuse):
        change = sdm.range_change(world(now).chunk(2), future.chunk(3))
    assert change["gain"].sel(species="bear")[:, 0].values.tolist() == [1, 0, 0, 0, 0, 0]
    assert change["loss"].sel(species="hare")[3:].isnull().all()
    areas = sdm.change_areas(change).set_index("species")
    half = 510_065_622 / 2
    bands = half * np.array([1 - 0.75**0.5, 0.5, 0.75**0.5 - 0.5])
    kinds = ["gain_km2", "loss_km2", "stable_km2"]
    assert areas.loc["bear", kinds].tolist() == pytest.approx(bands, rel=0.01)
    assert areas.loc["hare", "future_km2"] == pytest.approx(half)
    assert areas["percent"].tolist() == pytest.approx([-42, np.nan], abs=0.5, nan_ok=True)
    stored = sdm.open_result(sdm.write(change, tmp_path / "change.zarr"))
    np.testing.assert_allclose(stored[kinds].to_dataarray().T, areas[kinds])


def test_range_change_takes_scenarios_single_species_and_tables():
    now = world(np.ones((2, 6, 4), np.float32))
    futures = xr.concat([now, now * 0], pd.Index(["mild", "harsh"], name="scenario"))
    areas = sdm.change_areas(sdm.range_change(now.assign_coords(scenario="today"), futures))
    assert areas[["scenario", "percent"]].values.tolist() == [["mild", 0], ["harsh", -100]] * 2
    one = sdm.range_change(now.sel(species="hare"), futures.sel(species="hare"))
    assert sdm.change_areas(one.sel(species="hare"))["percent"].tolist() == [0, -100]
    table = pd.DataFrame({"a": [1, 1, 0, np.nan], "b": [0, 0, 0, 1]})
    cells = sdm.change_areas(sdm.range_change(table, 1 - table[["b", "a"]]))
    assert cells[["gain_cells", "loss_cells"]].values.tolist() == [[1, 2], [3, 1]]


def test_range_change_refuses_what_does_not_match():
    now = world(np.ones((2, 6, 4), np.float32))
    for future, message in [
        (now.assign_attrs(scale="cloglog"), "Binarize"),
        (now / 2, "found 0.5"),
        (now.sel(species=["hare"]), "'bear'"),
        (now.assign_coords(x=now.x + 45), "one grid"),
        (now[:, 1:], "one grid"),
    ]:
        with pytest.raises(ValueError, match=message):
            sdm.range_change(now, future).compute()


def test_thresholds_chosen_anew_are_refused_and_the_remedy_shows_the_decline(study, fitted):
    present = fitted.predict_proba(study.cube).compute()
    future, macro = present.copy(data=present.values / 1000), sdm.MaxExp("f1", average="macro")
    with pytest.raises(ValueError, match="FixedThreshold"):
        sdm.range_change(macro.transform(present), macro.transform(future))
    fixed = sdm.FixedThreshold(macro.thresholds(present))
    np.testing.assert_array_equal(fixed.transform(present), macro.transform(present))
    change = sdm.range_change(fixed.transform(present), fixed.transform(future))
    np.testing.assert_allclose(sdm.change_areas(change)["percent"], -100)


def test_a_nodata_code_is_missing_and_not_a_novel_condition():
    reference = pd.DataFrame({"heat": [10, 12, 14, 20, -9999]})
    similarity = sdm.mess(pd.DataFrame({"heat": [13, -9999, 5, -3.4e38]}), reference)
    np.testing.assert_array_equal(similarity["mess"], [100, np.nan, -50, np.nan])
