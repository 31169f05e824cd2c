import geopandas as gpd
import numpy as np
import pyproj
import pytest
import rasterio
import shapely
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from odc.geo.geobox import GeoBox
from rasterio.vrt import WarpedVRT
from rasterio.warp import Resampling, reproject

import sdmkit as sdm
from sdmkit.data.rasters import chunk_sizes, resampling

LAEA = {"at": (4_400_000, 2_900_000, 20_000, 20_000), "crs": "EPSG:3035"}


def centres(cube, crs):
    convert = pyproj.Transformer.from_crs(cube.rio.crs, crs, always_xy=True)
    return convert.transform(*np.meshgrid(cube.x, cube.y))


def test_grids_that_differ_by_rounding_are_not_resampled(raster, ramp):
    values = ramp(3, 20_000)
    exact = raster("a.tif", values, at=(-180, 10, 1 / 120, 1 / 120))
    rounded = raster("b.tif", values, at=(-180.00013889, 9.99986111, 0.0083333, 0.0083333))
    cube = sdm.open_covariates([exact, rounded])
    assert_array_equal(cube.b, cube.a)


def test_the_default_grid_is_the_commonest_and_then_the_coarsest(raster, ramp):
    fine, other = raster("a.tif", ramp(4, 4)), raster("b.tif", ramp(4, 4))
    coarse = raster("c.tif", ramp(2, 2), at=(10, 50, 2, 2))
    assert sdm.open_covariates([coarse, fine, other]).sizes["x"] == 4
    assert sdm.open_covariates([coarse, fine], like="a").sizes["x"] == 4
    for order in ([fine, coarse], [coarse, fine]):
        assert_array_equal(sdm.open_covariates(order).a, [[2.5, 4.5], [10.5, 12.5]])


def test_a_smaller_extent_is_padded_with_missing(raster, ramp, small_chunks):
    small = raster("a.tif", ramp(20, 20), at=(15, 47, 1, 1))
    expected = np.full((40, 40), np.nan)
    expected[3:23, 5:25] = ramp(20, 20)
    assert_array_equal(sdm.open_covariates(small, like=raster("b.tif", ramp(40, 40))).a, expected)


@pytest.mark.parametrize(("method", "step"), [("average", 3), ("bilinear", 0.4), ("nearest", 0.4)])
def test_resampling_matches_gdal(raster, small_chunks, method, step):
    values = np.random.default_rng(0).integers(0, 50, (30, 30)).astype("f4")
    values[10:17, 4:9] = np.nan
    source = raster("a.tif", values, nodata=np.nan)
    expected = np.full((round(30 / step),) * 2, np.nan, "f4")
    like = raster("like.tif", expected, at=(10, 50, step, step))
    with rasterio.open(source) as a, rasterio.open(like) as b:
        onto = {"dst_transform": b.transform, "dst_crs": b.crs, "dst_nodata": np.nan}
        reproject(rasterio.band(a, 1), expected, resampling=Resampling[method], **onto)
    cube = sdm.open_covariates(source, like=like, categorical=["a"] * (method == "nearest"))
    assert_allclose(cube.a, expected, atol=1e-4)


@pytest.mark.parametrize("method", ["bilinear", "nearest"])
def test_reprojection_matches_gdals_exact_warper(raster, ramp, small_chunks, method):
    values = np.random.default_rng(0).integers(0, 50, (24, 16)).astype("f4")
    values[10:14, 4:9] = np.nan
    source = raster("a.tif", values, at=(8, 52, 0.5, 0.5), nodata=np.nan)
    like = raster("like.tif", ramp(35, 35), **LAEA)
    exact = {"tolerance": 1e-9, "XSCALE": 1, "YSCALE": 1, "resampling": Resampling[method]}
    with rasterio.open(source) as file, rasterio.open(like) as target:
        onto = {"crs": target.crs, "transform": target.transform, "height": 35, "width": 35}
        with WarpedVRT(file, **onto, **exact) as warped:
            expected = warped.read(1)
    cube = sdm.open_covariates(source, like=like, categorical=["a"] * (method == "nearest"))
    assert 0.2 < np.isnan(expected).mean() < 0.8
    assert_allclose(cube.a, expected, atol=1e-4)


def test_categories_take_the_mode(raster, ramp):
    nan = np.nan
    codes = np.array([[9, 9, 3, 7, nan, nan, nan, nan], [1, 5, 7, 3, nan, 4, nan, nan]], "f4")
    like = raster("like.tif", ramp(1, 4), at=(10, 50, 2, 2))
    cube = sdm.open_covariates(raster("a.tif", codes), like=like, categorical=["a"])
    assert_array_equal(cube.a, [[9, 3, 4, nan]])


@pytest.mark.parametrize("step", [0.5, 0.04])
def test_reprojection_recovers_a_known_field_in_any_chunks(raster, ramp, monkeypatch, step):
    lon, lat = np.meshgrid(np.arange(8, 24, step) + step / 2, np.arange(52, 40, -step) - step / 2)
    source = raster("a.tif", 2 * lon + lat, at=(8, 52, step, step))
    like = raster("like.tif", ramp(35, 35), **LAEA)
    whole = sdm.open_covariates(source, like=like).compute()
    lon, lat = centres(whole, "EPSG:4326")
    assert_allclose(whole.a, 2 * lon + lat, atol=0.05 if step < 0.1 else 1e-4)
    monkeypatch.setattr(chunk_sizes, "CHUNK_CELLS", 100)
    monkeypatch.setattr(resampling, "PIECE_VALUES", 2000)
    assert_array_equal(sdm.open_covariates(source, like=like).a, whole.a)
    assert_array_equal(sdm.open_covariates(sdm.open_covariates(source), like=like).a, whole.a)


def test_longitudes_from_0_to_360_align_with_those_from_minus_180(raster, ramp):
    values = ramp(18, 36)
    east = raster("a.tif", np.roll(values, 18, axis=1), at=(0, 90, 10, 10))
    like = raster("b.tif", values, at=(-180, 90, 10, 10))
    assert_array_equal(sdm.open_covariates(east, like=like).a, values)


def test_static_layers_join_future_climate(raster, ramp):
    present = sdm.open_covariates(
        [raster("t.tif", ramp(4, 4)), raster("soil.tif", ramp(4, 4))], categorical=["soil"]
    )
    coords = {"year": [2050, 2080], "lat": [47, 49], "lon": [11, 13]}
    future = xr.DataArray(np.ones((2, 2, 2)) * [[[2]], [[4]]], coords, name="t")
    cube = sdm.open_covariates([future, present[["soil"]]], like=present)
    assert cube.soil.attrs["categorical"] and cube.t.shape == (2, 4, 4)
    assert_array_equal(cube.soil, ramp(4, 4))
    assert_allclose(cube.t.sel(year=2080), 4)
    with pytest.raises(ValueError, match="same 'year'"):
        sdm.open_covariates([future, future.rename("p").assign_coords(year=[2050, 2070])])


def test_a_layer_without_a_crs_borrows_one_only_on_the_same_cell_edges(raster, ramp):
    known = raster("a.tif", ramp(4, 4), **LAEA)
    twin = raster("b.tif", ramp(4, 4), at=LAEA["at"], crs=None)
    other = raster("c.tif", ramp(60, 60), at=(10, 50, 0.1, 0.1), crs=None)
    assert sdm.open_covariates(twin).rio.crs is None
    assert sdm.open_covariates([twin, known]).rio.crs.to_epsg() == 3035
    with pytest.raises(ValueError, match=r"c\.tif.*crs="):
        sdm.open_covariates([known, other])
    assert sdm.open_covariates([known, other], crs=4326).c.notnull().all()


def test_layers_that_do_not_overlap_are_refused(raster, ramp):
    with pytest.raises(ValueError, match=r"b\.tif to overlap"):
        sdm.open_covariates(
            [raster("a.tif", ramp(4, 4)), raster("b.tif", ramp(4, 4), (90, 0, 1, 1))]
        )


@pytest.mark.parametrize("lazy", [False, True])
def test_a_region_in_another_crs_crops_and_masks(raster, ramp, tmp_path, small_chunks, lazy):
    path = raster("a.tif", ramp(50, 50), **LAEA)
    ring = shapely.Point(16, 45).buffer(3).difference(shapely.Point(16, 45).buffer(1))
    gpd.GeoSeries([ring], crs=4326).to_file(tmp_path / "area.gpkg")
    whole = sdm.open_covariates(path)
    cube = sdm.open_covariates(whole if lazy else path, region=tmp_path / "area.gpkg")
    inside = shapely.contains_xy(ring, *centres(whole, "EPSG:4326"))
    assert cube.sizes["x"] <= inside.any(axis=0).sum() + 2
    assert_array_equal(cube.a.reindex_like(whole), whole.a.where(inside))


def test_chunks_outside_the_region_are_not_read(raster, ramp, small_chunks, reads):
    path = raster("a.tif", ramp(48, 48), tiled=True, blockxsize=16, blockysize=16)
    corners = shapely.box(12, 40, 20, 48) | shapely.box(50, 4, 56, 10)
    sdm.open_covariates(path, region=corners).compute()
    assert sorted(key[2:] for key in reads()) == [(2, 2), (32, 32)]


@pytest.mark.parametrize("west", [-180, 0])
def test_regions_across_the_seam_of_a_world_map(raster, west):
    lon = np.tile(np.arange(west + 5, west + 360, 10) % 360, (18, 1)).astype("f4")
    path = raster("a.tif", lon, at=(west, 90, 10, 10))
    fiji = shapely.box(170, -20, 180, -10) | shapely.box(-180, -20, -160, -10)
    for region in (fiji, (170, -20, -160, -10)):
        assert_array_equal(sdm.open_covariates(path, region=region).a, [[175, 185, 195]])
    assert_array_equal(sdm.open_covariates(path, region=(-10, 40, 20, 50)).a, [[355, 5, 15]])


def test_useless_regions_are_refused(raster, ramp):
    path = raster("a.tif", ramp(4, 4), **LAEA)
    for region, message in [((10, 40, 20, 50), "overlaps"), (shapely.Point(0, 0), "Buffer")]:
        with pytest.raises(ValueError, match=message):
            sdm.open_covariates(path, region=region)


@pytest.mark.parametrize(
    "layout", [{"tiled": True, "blockxsize": 16, "blockysize": 16}, {"blockysize": 3}]
)
def test_chunks_end_on_the_files_blocks_after_cropping(raster, ramp, small_chunks, layout):
    path = raster("a.tif", ramp(70, 70), **layout)
    cube = sdm.open_covariates(path, region=(15, -20, 80, 43))
    assert cube.a.data.npartitions > 10
    assert not ((7 + np.cumsum(cube.chunks["y"][:-1])) % layout["blockysize"]).any()
    assert not ((5 + np.cumsum(cube.chunks["x"][:-1])) % layout.get("blockxsize", 70)).any()


def test_a_geobox_as_the_grid_of_longitudes_that_jump_at_the_date_line():
    data = xr.DataArray([[1, 2, 3, 4]] * 2, {"lat": [-17, -16], "lon": [178, 179, -180, -179]})
    box = GeoBox((1, 2), rasterio.Affine(1, 0, -180.5, 0, -1, -15.5), "EPSG:4326")
    assert_array_equal(sdm.open_covariates({"a": data}, like=box).a, [[3, 4]])


def test_a_rotated_geobox_is_refused(raster, ramp):
    box = GeoBox((4, 4), rasterio.Affine(1, 0.3, 10, 0.3, -1, 50), "EPSG:4326")
    with pytest.raises(ValueError, match=r"like=.*rotated"):
        sdm.open_covariates(raster("a.tif", ramp(4, 4)), like=box)


def test_categories_known_from_like_or_from_terras_levels_are_not_averaged(raster):
    coarse = raster("now/soil.tif", np.ones((1, 2), "u1"))
    fine = raster("soil.tif", np.array([[1, 1, 5, 2], [1, 5, 5, 5]], "u1"), at=(10, 50, 0.5, 0.5))
    cube = sdm.open_covariates(coarse, categorical="soil")
    assert_array_equal(sdm.open_covariates(fine, like=cube).soil, [[1, 5]])
    assert_array_equal(sdm.open_covariates(fine, like=coarse).soil, [[2, 4.25]])
    names = "<CategoryNames><Category/><Category>clay</Category></CategoryNames>"
    sidecar = f'<PAMDataset><PAMRasterBand band="1">{names}</PAMRasterBand></PAMDataset>'
    fine.with_suffix(".tif.aux.xml").write_text(sidecar)
    assert_array_equal(sdm.open_covariates(fine, like=coarse).soil, [[1, 5]])


@pytest.mark.parametrize(
    ("region", "message"),
    [((11, 48, 13, 45), "terra's extents"), ((11.1, 45.1, 11.2, 45.2), "centre of a cell")],
)
def test_regions_that_would_give_a_wrong_or_empty_cube(raster, ramp, region, message):
    with pytest.raises(ValueError, match=message):
        sdm.open_covariates(raster("a.tif", ramp(9, 9)), region=region)


def test_a_table_is_no_region(raster, ramp, tmp_path):
    (tmp_path / "points.csv").write_text("x,y\n11,45\n")
    with pytest.raises(ValueError, match=r"polygons in .*points\.csv"):
        sdm.open_covariates(raster("a.tif", ramp(9, 9)), region=tmp_path / "points.csv")
