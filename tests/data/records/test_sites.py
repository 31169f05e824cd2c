import subprocess
import sys
from collections import Counter

import geopandas
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from sdmkit import Sites, read_occurrences
from sdmkit.data.sites.background import auto_background

TABLE = pd.DataFrame(
    {
        "species": ["oak", "fir", "oak", "oak"],
        "lon": [1.0, 2, 3, 4],
        "lat": 45.0,
        "rain": [800, 800, 650, 800],
        "soil": [2, 2, 1, 2],
    }
)
BACKGROUND = pd.DataFrame({"soil": 3, "RAIN": np.arange(100) // 2, "lon": 9.0, "lat": 9.0})


def test_records_with_the_same_covariates_are_one_site():
    before = TABLE.copy()
    sites = Sites.from_table(TABLE, categorical="soil")
    assert sites.covariates.to_dict("list") == {"rain": [800, 650], "soil": [2, 1]}
    assert sites.covariates["soil"].dtype == "category"
    assert list(sites.species) == ["fir", "oak"]
    assert sites.counts.toarray().tolist() == [[1, 2], [0, 1]]
    assert (list(sites.coords["x"]), sites.crs) == ([1, 3], "EPSG:4326")
    pd.testing.assert_frame_equal(TABLE, before)


def test_ids_dates_and_coordinates_are_no_covariates():
    table = pd.concat([TABLE] * 3, ignore_index=True)
    table = table.assign(plot_id=7, gbifID=9, X=1, y=2.5, year=2020, occ=1, humid=0.5)
    assert list(Sites.from_table(table).covariates) == ["rain", "soil", "humid"]
    assert list(Sites.from_table(table, covariates=["lat", "year"]).covariates) == ["lat", "year"]
    table = table.assign(tag=np.arange(12) + 1, texture="clay", plotX=0.5, plotY=1.5)
    table["label"] = pd.Categorical(list("abcdefghijkl"))
    with pytest.warns(UserWarning, match="Left out 'tag', 'texture', 'plotX', 'plotY', 'label'"):
        assert list(Sites.from_table(table).covariates) == ["rain", "soil", "humid"]
    sites = Sites.from_table(table, covariates=["rain"], categorical=["texture"])
    assert list(sites.covariates["texture"].cat.categories) == ["clay"]


def test_background_rows_stay_apart_and_are_matched_by_name():
    sites = Sites.from_table(TABLE, background=BACKGROUND, categorical=["soil"])
    assert list(sites.covariates["rain"]) == [800, 650, *BACKGROUND["RAIN"]]
    assert list(sites.covariates["soil"].cat.categories) == [1, 2, 3]
    assert (sites.counts[2:].nnz, len(sites.coords)) == (0, 102)
    assert "all 100 background rows" in sites.background


def test_the_size_of_the_background():
    def draw(size, seed=0):
        return Sites.from_table(TABLE, background=BACKGROUND, n_background=size, random_state=seed)

    assert [len(draw(size)) for size in (0, 10, 10.0, 1000)] == [2, 12, 12, 102]
    assert len(draw("auto")) == 2 + min(auto_background(draw(0).counts), 100)
    assert draw(10).covariates.equals(draw(10).covariates)
    assert not draw(10).covariates.equals(draw(10, seed=1).covariates)


def test_background_coordinates_move_to_the_crs_of_the_records():
    points = geopandas.points_from_xy(BACKGROUND["lon"], BACKGROUND["lat"], crs=4326)
    background = geopandas.GeoDataFrame(BACKGROUND[["soil", "RAIN"]], geometry=points).to_crs(3857)
    np.testing.assert_allclose(Sites.from_table(TABLE, background=background).coords[2:], 9)


def test_maxents_samples_with_data(save):
    header = "species,dd long,dd lat,cld6190_ann,ecoreg\n"
    samples = header + "sloth,-65.4,-10.4,76,10\nsloth,-65.3,-10.3,-9999,10\n"
    rows = "background,-60,-5,50,9\nbackground,-61,-6,-9999,9\nbackground,-62,-7,55,10\n"
    apart = Sites.from_table(
        save(samples), background=save(header + rows, "b.csv"), categorical="ecoreg"
    )
    together = Sites.from_table(save(samples + rows), categorical="ecoreg")
    for sites in (apart, together):
        assert sites.covariates.to_dict("list") == {
            "cld6190_ann": [76, 50, 55],
            "ecoreg": [10, 9, 10],
        }
        assert sites.counts.toarray().tolist() == [[1], [0], [0]]
        assert sites.dropped.to_numpy().tolist() == [["sloth", "missing covariates", 1]]
        assert "1 more lack a covariate" in sites.background


@pytest.mark.parametrize("code", [-9999, -999, -32768, -99999, 1e20, -3.4e38, np.inf])
def test_the_codes_that_are_missing_in_rasters_are_missing_in_tables(code):
    background = BACKGROUND.assign(RAIN=[code, *range(99)])
    sites = Sites.from_table(TABLE.assign(rain=[800, -20, code, 700]), background=background)
    assert list(sites.covariates["rain"]) == [800, -20, 700, *range(99)]
    assert sites.dropped.to_numpy().tolist() == [["oak", "missing covariates", 1]]


def test_rows_marked_zero_are_background():
    sites = Sites.from_table({"pb": [1, 0, 0], "rain": [1.5, 2.5, 3.5]})
    assert (list(sites.covariates), sites.coords) == (["rain"], None)
    assert sites.counts.toarray().tolist() == [[1], [0], [0]]


def test_dropped_records_are_counted_from_the_file_to_the_sites():
    table = TABLE.assign(lat=[45, 45, None, 45], rain=[800, np.inf, 1, 700])
    with pytest.warns(UserWarning, match="No record is left of 'fir'"):
        sites = Sites.from_table(read_occurrences(table), background=BACKGROUND)
    assert "4 read = 2 used + 2 dropped" in repr(sites)
    assert "no coordinates: 1; missing covariates: 1" in repr(sites)
    assert "all dropped 'fir'" in repr(sites)


def test_names_stay_text_in_a_notebook():
    table = TABLE.assign(species=["<script>", "a&b"] * 2).rename(columns={"rain": "<b>"})
    page = Sites.from_table(table)._repr_html_()
    assert "<script>" not in page
    assert all(text in page for text in ("&lt;script&gt;", "a&amp;b", "&lt;b&gt;", "4 read"))


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE.assign(species="oak"), {}, "One species has no target group"),
        (TABLE[["species", "lon", "lat"]], {}, "Expected covariates"),
        (TABLE.assign(rain=["800", "8OO", "1", "2"]), {}, "found '8OO' in data row 2"),
        (TABLE.assign(rain="wet"), {"covariates": "rain"}, "categorical="),
        (TABLE.assign(rain=-3.4e38), {}, "missing covariates: 4"),
        (TABLE, {"categorical": ["soils"]}, "called 'soils'"),
        (TABLE, {"background": BACKGROUND[["soil"]]}, "background: .*called 'rain'"),
        (TABLE, {"background": BACKGROUND[:0]}, "found none"),
        (TABLE, {"background": BACKGROUND.assign(soil="clay"), "categorical": "soil"}, "codes"),
        (TABLE, {"background": "random"}, "sample_sites"),
        (TABLE, {"n_background": 5}, "needs rows"),
        (TABLE, {"n_background": -1}, "or a count"),
    ],
)
def test_unusable_tables(table, options, message):
    with pytest.raises(ValueError, match=message):
        Sites.from_table(table, **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"counts": [[1], [0]]}, "sites by 2 species"),
        ({"counts": [[1, -1], [0, 0]]}, "zero or more"),
        ({"species": ["a", "a"]}, "Repeated species"),
        ({"covariates": pd.DataFrame({"rain": [1]})}, "covariates of 2 sites"),
        ({"covariates": pd.DataFrame({"rain": [1, np.inf]})}, "finite"),
        ({"covariates": np.ones((2, 1))}, "DataFrame or a Dataset"),
        ({"covariates": xr.Dataset({"rain": ("row", [1, 2])})}, "dimension 'site'"),
        ({"coords": pd.DataFrame({"x": [1], "y": [1]})}, "coords of 2 sites"),
    ],
)
def test_the_constructor_checks_its_parts(change, message):
    parts = {
        "covariates": pd.DataFrame({"rain": [1, 2]}),
        "counts": np.eye(2),
        "species": ["a", "b"],
    }
    with pytest.raises(ValueError, match=message):
        Sites(**parts | change)


@pytest.mark.parametrize("rows", [[1, 2], np.arange(102) % 100 == 1, slice(1, 3), []])
def test_take(rows):
    sites = Sites.from_table(TABLE, background=BACKGROUND, categorical="soil")
    fold = sites.take(rows)
    np.testing.assert_array_equal(fold.counts.toarray(), sites.counts.toarray()[rows])
    np.testing.assert_array_equal(fold.covariates, sites.covariates.to_numpy()[rows])
    np.testing.assert_array_equal(fold.coords, sites.coords.to_numpy()[rows])
    assert fold.covariates.dtypes.equals(sites.covariates.dtypes)
    assert f"{len(fold)} sites taken" in repr(fold)


def test_covariates_on_disk_stay_lazy():
    values = np.arange(6.0).reshape(3, 2)
    cubes = xr.Dataset(
        {"bands": (("site", "band"), values), "soil": ("site", [1, 2, 1], {"categorical": 1})}
    )
    fold = Sites(cubes.chunk(site=2), np.eye(3), list("abc")).take([2, 0])
    assert "categorical 'soil'" in repr(fold)
    assert fold.covariates["bands"].chunks
    np.testing.assert_array_equal(fold.covariates["bands"], values[[2, 0]])


def test_no_raster_library_is_imported():
    code = """
import sys, sdmkit
sdmkit.Sites.from_table({"species": ["a", "b"], "lon": 1, "lat": 2, "rain": [1, 2]})
sys.exit(" ".join({"rasterio", "pyogrio", "geopandas", "dask", "xarray"} & set(sys.modules)) or 0)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


value = st.sampled_from([0.0, -0.0, 1.0, 1 + 1e-12, np.nan])


@given(st.lists(st.tuples(st.sampled_from("bc"), value, st.sampled_from(["clay", "sand", None]))))
def test_counts_equal_a_tally(rows):
    rows = [("b", 1.0, "clay"), ("c", 1.0, "clay"), *rows]
    table = pd.DataFrame(rows, columns=["species", "rain", "soil"])
    sites = Sites.from_table(table, categorical="soil")
    tally = Counter(row for row in rows if row[2] and not np.isnan(row[1]))
    found = sites.counts.todok().items()
    assert {(sites.species[j], *sites.covariates.iloc[i]): n for (i, j), n in found} == tally
    assert len(sites) == len({row[1:] for row in tally})
    assert sites.counts.sum() + sites.dropped["records"].sum() == len(rows)


def test_a_crs_without_a_name_does_not_read_as_missing():
    summary = repr(Sites.from_table(TABLE, crs="+proj=longlat +ellps=GRS80"))
    assert "crs         custom" in summary
