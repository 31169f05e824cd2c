import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from hypothesis import assume, example, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from rasterio.transform import Affine, rowcol

import sdmkit as sdm
from sdmkit.data.rasters import chunk_reading
from sdmkit.data.rasters.grids import Grid

nan = np.nan
corners, steps, sizes = st.floats(-1e6, 1e6), st.floats(0.01, 1e3), st.integers(1, 12)


@example(0, 0, 328, 1, 1, 1, 0)
@given(corners, corners, steps, steps, sizes, sizes, st.integers(0, 99))
def test_cells_match_rasterio(west, north, dx, dy, height, width, seed):
    assume(abs(dx * width - 360) > 0.5)  # which is a globe, where longitudes wrap
    rng = np.random.default_rng(seed)
    x = west + dx * width * rng.uniform(-0.1, 1.1, 200)
    y = north - dy * height * rng.uniform(-0.1, 1.1, 200)
    rows, cols = rowcol(Affine(dx, 0, west, 0, -dy, north), x, y)
    inside = (rows >= 0) & (rows < height) & (cols >= 0) & (cols < width)
    values = np.arange(height * width).reshape(height, width)
    grid = Grid(west, north, dx, dy, height, width)
    cube = xr.Dataset({"a": (("y", "x"), values)}, grid.coords()).chunk(y=3, x=5)
    found = sdm.extract(cube, np.column_stack([x, y]))
    assert_array_equal(found.a, np.where(inside, rows * width + cols, nan))


def test_an_edge_belongs_to_the_cell_east_or_south_and_borders_are_inside(raster, ramp):
    cube = sdm.open_covariates(raster("a.tif", ramp(10, 10), at=(164, -20, 0.1, 0.1)))
    edges = np.column_stack([np.arange(1640, 1651) / 10, -np.arange(200, 211) / 10])
    assert sdm.extract(cube, edges).a.tolist() == [*range(0, 100, 11), 99]
    assert sdm.extract(cube, [(165.0001, -20.5), (164.5, -19.9999)]).a.isna().all()


@pytest.mark.parametrize(("west", "width"), [(-180, 36), (0, 36), (160, 4), (-200, 4)])
def test_longitudes_wrap(raster, records, west, width):
    lon = (west + 5 + 10 * np.arange(width, dtype="f4")) % 360
    cube = sdm.open_covariates(raster("a.tif", lon[None], at=(west, 0, 10, 10)))
    for crs in (None, 4326):
        found = sdm.extract(cube, records([172, -172, 188, -188], [-5] * 4, crs=crs))
        assert found.a.tolist() == [175, 185, 185, 175]


def test_points_in_another_crs_keep_their_index(raster, ramp, records):
    cube = sdm.open_covariates(raster("a.tif", ramp(4, 4)), categorical=["a"])
    points = records([10.5, 13.5, 0, 0], [49.5, 46.5, 0, 0], crs=4326).to_crs(3035)
    points.index = list("pqrs")
    points.loc["r", "geometry"], points.loc["s", "geometry"] = None, shapely.Point()
    for form in (points, points.geometry):
        found = sdm.extract(cube, form)
        assert list(found.index) == list("pqrs") and found.a.dtype == "category"
        assert_array_equal(found.a.astype(float), [0, 15, nan, nan])
    assert sdm.extract(cube, points[:0]).shape == (0, 1)
    with pytest.raises(ValueError, match="POLYGON"):
        sdm.extract(cube, gpd.GeoSeries([shapely.box(0, 0, 1, 1)]))


def test_a_sliced_or_coarsened_cube_has_its_new_grid(raster, ramp):
    cube = sdm.open_covariates(raster("a.tif", ramp(8, 8)))
    point = pd.DataFrame({"lon": [14.2], "lat": [45.8]})
    assert sdm.extract(cube.isel(x=slice(3, 6), y=[4]), point).a[0] == 36
    assert sdm.extract(cube.sortby("y"), point).a[0] == 36
    assert sdm.extract(cube.coarsen(x=2, y=2).mean(), point).a[0] == 40.5


def test_results_give_species_columns_and_keep_their_scale(raster, ramp):
    layer = sdm.open_covariates(raster("a.tif", ramp(4, 4))).a
    result = xr.concat([layer, layer * 2], pd.Index(["x", "fox"], name="species"))
    result = result.assign_attrs(scale="link")
    found = sdm.extract(result, [(11.5, 48.5)])
    assert found.to_dict("list") == {"x": [5], "fox": [10]} and found.attrs["scale"] == "link"
    assert sdm.extract(result[:1], [(11.5, 48.5)]).to_dict("list") == {"x": [5]}
    timed = sdm.extract(result.expand_dims(time=[1, 2], axis=1), [(11.5, 48.5)])
    assert timed.sizes == {"site": 1, "species": 2, "time": 2}


@pytest.mark.parametrize("bands", [1, 3])
def test_only_chunks_with_points_are_read_and_each_once(
    raster, ramp, small_chunks, reads, monkeypatch, bands
):
    monkeypatch.setattr(chunk_reading, "BATCH_BYTES", 1)
    path = raster("a.tif", [ramp(48, 48)] * bands, tiled=True, blockxsize=16, blockysize=16)
    found = sdm.extract(path, [(50.5, 10.5), (10.5, 49.5), (51.5, 10.5)])
    assert found.iloc[:, -1].tolist() == [39 * 48 + 40, 0, 39 * 48 + 41]
    assert {key[2:] for key in reads()} == {(0, 0), (32, 32)}
    assert list(reads().values()) == [1] * 2 * bands


@pytest.mark.parametrize("bands", [1, 3])
def test_a_few_points_read_only_their_cells(raster, ramp, records, reads, bands):
    values = ramp(300, 300)
    values[100, 100] = -9999
    stack = [(values + i * (values >= 0))[::-1] for i in range(bands)]
    path = raster("a.tif", stack, at=(0, 0, 0.1, -0.1), tiled=True)
    cube = sdm.open_covariates(path)
    points = records([20.05, 0.15, 10.05, 20.05], [9.95, 29.95, 19.95, 9.95])
    expected = np.add.outer([200 * 301, 1, nan, 200 * 301], range(bands))
    assert_array_equal(sdm.extract(cube, points), expected)
    assert {(99, 200), (299, 1), (199, 100)} <= {key[2:] for key in reads()}
    assert_array_equal(sdm.extract(cube * 2, points), expected * 2)
    points["species"] = ["a", "b", "a", "a"]
    sites = sdm.sample_sites(points, cube, background="target-group")
    assert_array_equal(sites.covariates, expected[[1, 0]])


def test_a_few_points_get_what_was_assigned_or_persisted_and_not_the_file(raster, ramp):
    path = raster("a.tif", ramp(300, 300), at=(0, 30, 0.1, 0.1), tiled=True)
    edited, persisted = sdm.open_covariates(path), sdm.open_covariates(path).persist()
    edited.a.data[0, 1] = 77
    assert sdm.extract(edited, [(0.15, 29.95)]).a.tolist() == [77]
    path.unlink()
    assert sdm.extract(persisted, [(0.15, 29.95)]).a.tolist() == [1]


def test_a_derived_cube_reads_an_interleaved_chunk_once(raster, ramp, small_chunks, reads):
    path = raster("a.tif", [ramp(48, 48)] * 2, tiled=True, blockxsize=16, blockysize=16)
    cube = sdm.open_covariates(path)
    found = sdm.extract(cube.assign(total=cube.a_1 + cube.a_2), [(50.5, 10.5), (11.5, 49.5)])
    assert found.total.tolist() == [2 * (39 * 48 + 40), 2]
    assert list(reads().values()) == [1] * 4
