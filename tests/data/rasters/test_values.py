import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal

import sdmkit as sdm
from sdmkit.core.missing import mask_column


@pytest.mark.parametrize(
    ("dtype", "stored", "declared"),
    [
        *[("f4", np.nan, np.nan), ("f4", 0.1, 0.1), ("u1", 0, 0), ("f8", -1.7e308, -1.7e308)],
        *[("f4", -3.4e38, None), ("f4", -3.39999e38, -3.4028235e38), ("f4", 9.96921e36, None)],
        *[("f4", -9999, None), ("f4", -9999, np.nan), ("f4", -999.9, None), ("i2", -32768, -9999)],
        *[("i4", -(2**31), None), ("u4", 2**32 - 1, None), ("i2", -999, -1)],
        *[("f4", np.inf, None), ("i2", -999, None), ("f4", -np.inf, -9999)],
    ],
)
def test_nodata_declared_or_not_is_missing(raster, small_chunks, dtype, stored, declared):
    values = np.random.default_rng(0).integers(1, 100, (40, 40)).astype(dtype)
    values[:20] = values[30, 30] = stored
    expected = np.where(np.isin(values, range(1, 100)), values, np.nan)
    assert_array_equal(sdm.open_covariates(raster("a.tif", values, nodata=declared)).a, expected)


@pytest.mark.parametrize(
    "values",
    [
        np.arange(-10_500, 1500, dtype="i2"),
        np.linspace(13_000, 65_535, 400).astype("u2"),
        np.arange(256, dtype="u1"),
        np.array([0, 255, 255, 0], "u1"),
    ],
    ids=["ocean depths", "saturated rainfall", "hillshade", "mask"],
)
def test_real_values_that_look_like_sentinels_stay(raster, small_chunks, values):
    values = values.reshape(4, -1)
    assert_array_equal(
        sdm.open_covariates(raster("a.tif", values, at=(0, 9, 0.01, 0.01))).a, values
    )


@pytest.mark.parametrize(
    ("dtype", "code", "low", "high"),
    [
        *[("u1", 255, 1, 9), ("u1", 255, 0, 200), ("u2", 65535, 1, 99), ("i2", 32767, 1, 99)],
        *[("i1", -128, 1, 99), ("f4", 9999, 0, 3000), ("f4", -999, -550, 300)],
    ],
)
def test_a_code_that_may_be_real_is_a_question(raster, small_chunks, dtype, code, low, high):
    values = np.random.default_rng(0).integers(low, high, (40, 40)).astype(dtype)
    values[:5] = code
    path = raster("a.tif", values)
    with pytest.raises(ValueError, match=rf"a\.tif.*nodata=\{{'a': {code}\}}.*'a': None"):
        sdm.open_covariates(path).load()
    assert_array_equal(sdm.open_covariates(path, nodata={"a": None}).a, values)
    assert_array_equal(sdm.open_covariates(path, nodata={"a": code}).a.isnull(), values == code)


@pytest.mark.parametrize(("dtype", "code"), [("u1", 255), ("i2", 32767)])
def test_a_file_that_declares_its_nodata_is_trusted(raster, dtype, code):
    path = raster("a.tif", np.array([[0, 1, 2, code]], dtype), nodata=0)
    assert_array_equal(sdm.open_covariates(path).a, [[np.nan, 1, 2, code]])


@pytest.mark.parametrize("chunks", [None, -1, 7])
def test_codes_mean_the_same_in_any_chunks_and_in_a_table(chunks):
    def read(values):
        data = xr.DataArray(values, {"y": range(30, 0, -1), "x": range(400)}, name="a")
        return sdm.open_covariates(data.chunk({"y": chunks}) if chunks else data).a.values

    depths = np.arange(-10_500.0, 1500).reshape(30, -1)
    assert_array_equal(read(depths), depths)
    assert_array_equal(mask_column(depths.ravel(), "a"), depths.ravel())
    coded = np.where(depths < 0, -999, depths)
    assert_array_equal(np.isnan(read(coded)), depths < 0)
    assert_array_equal(np.isnan(mask_column(coded.ravel(), "a")), depths.ravel() < 0)
    capped = np.where(depths < 0, 9999, depths)
    for call in (lambda: read(capped), lambda: mask_column(capped.ravel(), "a")):
        with pytest.raises(ValueError, match=r"nodata={'a': 9999}"):
            call()


def test_codes_in_an_array_that_lies_on_a_cluster():
    values = np.arange(900.0).reshape(30, 30)
    values[:2] = -999
    data = xr.DataArray(values, {"y": range(30, 0, -1), "x": range(30)}, name="a").chunk(10)
    with Client(n_workers=1, threads_per_worker=1, dashboard_address=None):
        for source in (data, data.persist()):
            assert_array_equal(sdm.open_covariates(source).a.isnull(), values == -999)


def test_nodata_takes_several_codes(raster):
    path = raster("a.tif", np.array([[1, 249, 254, 255]], "u1"))
    for codes in ([249, 254, 255], range(249, 256), np.array([249, 254, 255])):
        assert sdm.open_covariates(path, nodata={"a": codes}).a.count() == 1
    with pytest.raises(ValueError, match="nodata= of 'a'"):
        sdm.open_covariates(path, nodata={"a": "sea"})


def test_a_sentinel_amid_real_values_shows_as_a_spike(raster):
    depths = np.arange(-10_500, 1500, dtype="i2").reshape(100, -1)
    depths[50:] = -9999
    assert_array_equal(sdm.open_covariates(raster("a.tif", depths)).a.isnull(), depths == -9999)


def test_a_lone_sentinel_in_a_raster_too_large_to_sample_whole(raster):
    values = np.random.default_rng(0).integers(0, 900, (1100, 1100)).astype("i2")
    values[17, 1000] = -9999
    cube = sdm.open_covariates(raster("a.tif", values, at=(0, 9, 0.01, 0.01), tiled=True))
    assert np.argwhere(cube.a.isnull().values).tolist() == [[17, 1000]]


def test_the_user_has_the_last_word_on_nodata(raster, records):
    path = raster("a.tif", np.array([[1, -9999, 7]], "i2"))
    assert_array_equal(sdm.open_covariates(path, nodata={"a": 7}).a, [[1, -9999, np.nan]])
    kept = sdm.open_covariates(path, nodata={"a": None}).isel(x=slice(1, 3))
    assert sdm.extract(kept, records([11.5], [49.5])).a.tolist() == [-9999]


def test_nodata_is_found_before_scaling(raster):
    tags = {"scales": [0.1], "offsets": [-273.15]}
    path = raster("a.tif", np.array([[2931, 0, 3001]], "u2"), nodata=0, tags=tags)
    assert_allclose(sdm.open_covariates(path).a, [[19.95, np.nan, 26.95]], rtol=1e-7)


def test_a_mask_band_and_a_nodata_value_both_apply(raster, ramp):
    path = raster("a.tif", ramp(2, 2), nodata=3)
    with rasterio.open(path, "r+") as file:
        file.write_mask(np.array([[True, False], [True, True]]))
    assert_array_equal(sdm.open_covariates(path).a, [[0, np.nan], [2, np.nan]])


def test_netcdf_unsigned_bytes_and_valid_range(tmp_path):
    values = np.array([[10, 200], [251, 255]], "u1").view("i1")
    attrs = {"_Unsigned": "true", "_FillValue": np.int8(-1), "valid_range": np.int8([0, -6])}
    data = xr.Dataset({"a": (("y", "x"), values, attrs)}, {"y": [1, 0], "x": [0, 1]})
    data.to_netcdf(tmp_path / "a.nc")
    assert_array_equal(sdm.open_covariates(tmp_path / "a.nc").a, [[10, 200], [np.nan, np.nan]])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("chunks", [None, 1])
def test_every_declared_code_of_a_packed_array_is_missing(chunks):
    values = np.array([[10, 200, 201], [202, 255, 0]], "u1").view("i1")
    codes = dict(zip(["_FillValue", "missing_value", "nodata"], values.flat[1:4], strict=True))
    attrs = {"_Unsigned": "true", "scale_factor": 0.5, "add_offset": 1, **codes}
    data = xr.DataArray(values, {"y": [1, 0], "x": [0, 1, 2]}, name="a", attrs=attrs)
    cube = sdm.open_covariates(data if chunks is None else data.chunk(chunks))
    assert_array_equal(cube.a, [[6, np.nan, np.nan], [np.nan, 128.5, 1]])
    assert cube.a.attrs == {} and data.attrs == attrs


def test_large_category_codes_stay_apart(raster, records):
    codes = [2**24, 2**24 + 1]
    cube = sdm.open_covariates(raster("soil.tif", np.array([codes], "i4")), categorical=["soil"])
    sites = sdm.sample_sites(records([10.5], [49.5]), cube)
    assert sites.covariates["soil"].cat.categories.tolist() == codes


@pytest.mark.parametrize(("down", "across"), [(-1, 1), (1, -1), (-1, -1)])
def test_grids_stored_backwards(raster, ramp, small_chunks, down, across):
    values = ramp(37, 41)
    at = (10 if across > 0 else 10 + 41, 50 if down > 0 else 50 - 37 * 0.5, across, down * 0.5)
    turned = sdm.open_covariates(raster("turned/a.tif", values[::down, ::across], at))
    xr.testing.assert_identical(
        turned, sdm.open_covariates(raster("a.tif", values, (10, 50, 1, 0.5)))
    )


def test_the_callers_array_is_left_alone():
    values = np.array([[1, -9999], [np.inf, 4]], "f4")
    data = xr.DataArray(values.copy(), {"y": [1, 0], "x": [0, 1]}, name="a")
    for source in (data, data.chunk()):
        assert_array_equal(
            sdm.open_covariates(source, categorical="a").a, [[1, np.nan], [np.nan, 4]]
        )
    assert_array_equal(data, values)
    assert data.attrs == {}


@pytest.mark.parametrize(
    ("folder", "layers"),
    [("chelsa-costa-rica", 19), ("new-caledonia", 3), ("norway-grassland", 13)],
)
def test_real_rasters_match_rasterio(data_dir, folder, layers):
    cube = sdm.open_covariates(data_dir / folder)
    assert len(cube) == layers
    for name in cube:
        with rasterio.open(next((data_dir / folder).rglob(f"{name}.*"))) as file:
            expected = file.read(1, masked=True).astype("f8").filled(np.nan)
            assert_array_equal(cube[name], expected.astype("f4"))
            assert cube.rio.transform().almost_equals(file.transform, 1e-9)


def test_real_netcdf_keeps_years_before_present(data_dir):
    cube = sdm.open_covariates(data_dir / "past-climate", categorical=["biome"])
    assert cube.time.values.tolist() == [-20000, -15000, -10000, -5000, 0]
    with xr.open_dataset(next(data_dir.glob("past-climate/*.nc")), decode_times=False) as file:
        assert_array_equal(cube.to_dataarray(), file.to_dataarray().sortby("lat", ascending=False))


@pytest.mark.parametrize("period", ["current", "future"])
def test_real_tables_give_back_their_rows(data_dir, period):
    folder = data_dir / "world-mammals/bioclim" / period
    table = pd.read_csv(next(folder.iterdir()), index_col=0)
    cube = sdm.open_covariates(folder)
    assert cube.rio.resolution() == pytest.approx((3, -3))
    assert_allclose(sdm.extract(cube, table), table.iloc[:, 2:], rtol=1e-6)


def test_words_in_an_ascii_grid_are_not_zeros(tmp_path):
    header = "ncols 2\nnrows 2\nxllcorner 9\nyllcorner 9\ncellsize 1\nNODATA_value -9999\n"
    (tmp_path / "numpy.asc").write_text(header + "1 nan\n0 -9999\n")
    (tmp_path / "r.asc").write_text(header + "1.5 NA\n0 4\n")
    assert_array_equal(
        sdm.open_covariates(tmp_path / "numpy.asc").numpy, [[1, np.nan], [0, np.nan]]
    )
    with pytest.raises(ValueError, match=r"r\.asc, found NA"):
        sdm.open_covariates(tmp_path / "r.asc").load()
