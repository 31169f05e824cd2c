import dask
import numpy as np
import pandas as pd
import pytest
import rioxarray  # noqa: F401
import xarray as xr

from sdmkit.analysis.maps.richness import range_sizes, richness

nan = np.nan


@pytest.fixture
def ranges():
    """Cells of 30°: one species in the north, one on the equator, one absent and one unknown."""
    values = np.zeros((4, 3, 12), np.float32)
    values[0, 0] = values[1, 2] = 1
    values[:, 1, 0] = values[3] = nan
    coords = {"species": list("abcd"), "y": [75, 45, 15], "x": np.arange(-165, 180, 30)}
    return xr.DataArray(values, coords, attrs={"scale": "presence"}).rio.write_crs(4326)


@pytest.mark.parametrize("chunks", [None, {"species": 1, "x": 5, "y": 2}])
def test_richness_counts_and_missing_stays_missing(ranges, chunks):
    ranges = ranges[:3].chunk(chunks) if chunks else ranges[:3]
    result = richness(ranges)
    np.testing.assert_array_equal(result[:, :2], [[1, 1], [nan, 0], [1, 1]])
    assert result.attrs["scale"] == "richness" and result.rio.crs == "EPSG:4326"


@pytest.mark.parametrize("chunks", [None, {"species": 3, "x": 5, "y": 2}])
def test_ranges_shrink_towards_the_pole(ranges, chunks):
    sizes = range_sizes(ranges.chunk(chunks) if chunks else ranges).to_dataframe()
    np.testing.assert_array_equal(sizes["cells"], [12, 12, 0, nan])
    zones = 2 * np.pi * 6371**2 * np.array([1 - np.sqrt(3) / 2, 0.5, 0, nan])
    np.testing.assert_allclose(sizes["km2"], zones, rtol=0.01)
    assert list(sizes) == ["cells", "km2"] and list(sizes.index) == list("abcd")


def test_both_are_lazy_and_keep_extra_dimensions(ranges):
    both = xr.concat([ranges, ranges / 2], pd.Index(["now", "later"], name="time")).chunk(x=4)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        sizes, counts = range_sizes(both), richness(both[:, :3])
    assert sizes["cells"].sel(species="a").values.tolist() == [12, 6]
    assert counts.isel(y=0, x=0).values.tolist() == [1, 0.5]


def test_longitudes_imply_a_crs_and_nothing_else_does(ranges):
    bare = ranges[:, :, :5].drop_vars("spatial_ref").drop_encoding()
    named = range_sizes(bare.rename(x="lon", y="lat"))
    xr.testing.assert_equal(named, range_sizes(ranges[:, :, :5]))
    with pytest.warns(UserWarning, match="no CRS"):
        sizes = range_sizes(bare)
    assert sizes["km2"].isnull().all() and sizes["cells"][0] == 5


def test_tables_and_sites():
    table = pd.DataFrame({"oak": [1, 0.5, nan], "ash": [1, 0, 0]}, index=list("pqr"))
    expected = pd.Series([2, 0.5, nan], table.index, "float32", "richness")
    pd.testing.assert_series_equal(richness(table), expected)
    assert range_sizes(table)["cells"].to_dict() == {"oak": 1.5, "ash": 1}
    sites = xr.DataArray(table, dims=("site", "species"))
    assert range_sizes(sites)["cells"].values.tolist() == [1.5, 1]


@pytest.mark.parametrize("function", [richness, range_sizes])
def test_suitability_and_undeclared_nodata_are_refused(function, ranges):
    for scale in ("cloglog", "spread of probability"):
        with pytest.raises(ValueError, match="predict_proba"):
            function(ranges.assign_attrs(scale=scale))
    with pytest.raises(ValueError, match="between 0 and 1, found 255"):
        function(ranges.fillna(255)).compute()


@pytest.mark.parametrize("dtype", [bool, "uint8", "float16", ">f4"])
def test_sizes_do_not_depend_on_how_the_map_is_stored(ranges, dtype):
    assert range_sizes(ranges.fillna(0).astype(dtype))["cells"].values.tolist() == [12, 12, 0, 0]
