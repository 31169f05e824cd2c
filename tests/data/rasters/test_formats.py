import os
import pickle
import subprocess
import sys
import zipfile

import dask
import numpy as np
import odc.geo.xr  # noqa: F401
import pandas as pd
import pytest
import rasterio
import rasterio.shutil
import rioxarray
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import sdmkit as sdm

UTM = {"at": (500_000, 6_000_000, 30, 20), "crs": "EPSG:32633"}
SERVER = """
import http.server as h, os, re, sys
class Ranged(h.SimpleHTTPRequestHandler):
    def do_GET(self):
        wanted = re.fullmatch(r"bytes=(\\d+)-(\\d+)", self.headers.get("Range", ""))
        path = self.translate_path(self.path)
        if sys.argv[1] != "ranges" or not wanted or not os.path.isfile(path):
            return super().do_GET()
        data, first = open(path, "rb").read(), int(wanted[1])
        part = data[first : int(wanted[2]) + 1]
        self.send_response(206)
        self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(data)}")
        self.send_header("Content-Length", str(len(part)))
        self.send_header("Last-Modified", self.date_time_string(os.path.getmtime(path)))
        self.end_headers()
        self.wfile.write(part)
server = h.ThreadingHTTPServer(("127.0.0.1", 0), Ranged)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.fixture(params=["ranges", "whole files"])
def url(request, tmp_path, monkeypatch):
    """Serves tmp_path from another process, since GDAL holds the GIL while it waits."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    command = [sys.executable, "-c", SERVER, request.param]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as server:
        yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        server.terminate()


@pytest.mark.parametrize(
    ("driver", "suffix"),
    [
        *[("GTiff", "tif"), ("COG", "TIFF"), ("VRT", "vrt"), ("AAIGrid", "asc")],
        *[("EHdr", "bil"), ("RRASTER", "grd"), ("HFA", "img"), ("netCDF", "nc")],
    ],
)
def test_a_folder_of_any_format_gives_the_same_cube(
    raster, ramp, tmp_path, small_chunks, driver, suffix
):
    values = ramp(40, 50)
    source = raster("rain.tif", np.where(values == 7, -1, values), nodata=-1, **UTM)
    (tmp_path / "in").mkdir()
    rasterio.shutil.copy(source, tmp_path / "in" / f"rain.{suffix}", driver=driver)
    cube = sdm.open_covariates(tmp_path / "in")
    assert list(cube) == ["rain"] and cube.rain.dtype == np.float32
    assert_array_equal(cube.rain, np.where(values == 7, np.nan, values))
    assert cube.rio.crs.to_epsg() == cube.rain.odc.crs.epsg == 32633
    assert cube.rio.transform()[:6] == cube.odc.transform[:6] == (30, 0, 500_000, 0, -20, 6_000_000)


@pytest.mark.parametrize("interleave", ["pixel", "band"])
def test_bands_take_their_own_names_and_scales(raster, ramp, small_chunks, interleave):
    bands = np.stack([ramp(20, 30) + i for i in range(3)]).astype("i2")
    tags = {"descriptions": ("t", "p", "soil"), "scales": (0.1, 2, 1), "offsets": (-5, 0, 0)}
    path = raster("stack.tif", bands, tags=tags, interleave=interleave)
    for source in (path, rioxarray.open_rasterio(path)):
        cube = sdm.open_covariates(source, categorical="soil")
        assert list(cube) == ["t", "p", "soil"] and cube.soil.attrs["categorical"] == 1
        assert_allclose(
            cube.to_dataarray(), [bands[0] * 0.1 - 5, bands[1] * 2, bands[2]], atol=1e-5
        )
    assert list(sdm.open_covariates(raster("bio.tif", bands))) == ["bio_1", "bio_2", "bio_3"]


def test_sidecars_are_passed_over_and_names_sort_by_number(raster, ramp, tmp_path):
    for number in (10, 2, 1):
        raster(f"bio{number}.tif", ramp(3, 4) + number)
    for name in ("bio1.tif.aux.xml", "bio1.tfw", "._bio1.tif", "notes.txt", "records.csv"):
        (tmp_path / name).write_text("<PAMDataset/>")
    for source in (tmp_path, tmp_path / "*", f"{tmp_path}/*.tif"):
        cube = sdm.open_covariates(source)
        assert [(name, cube[name].values[0, 0]) for name in cube] == [
            *[("bio1", 1), ("bio2", 2), ("bio10", 10)]
        ]


def test_zip_archives_mappings_and_brackets_in_names(raster, ramp, tmp_path):
    path = raster("run [1]/a.tif", ramp(3, 4))
    with zipfile.ZipFile(tmp_path / "layers.zip", "w") as archive:
        archive.write(path, "inner/b.tif")
    cube = sdm.open_covariates([path.parent, tmp_path / "layers.zip", {"c": path}])
    assert list(cube) == ["a", "b", "c"]
    assert_array_equal(cube.to_dataarray(), [ramp(3, 4)] * 3)


@pytest.mark.parametrize("suffix", ["nc", "zarr"])
def test_packed_south_up_cubes_with_time(tmp_path, suffix):
    values = np.random.default_rng(0).integers(0, 300, (2, 5, 4)) / 10
    values[0, 0, 0] = np.nan
    times = pd.to_datetime(["2000-01-01", "2050-01-01"])
    coords = {"time": times, "lon": np.arange(5, dtype="f4") / 10, "lat": [1.0, 2, 3, 4]}
    data = xr.Dataset({"t": (("time", "lon", "lat"), values)}, coords)
    data.t.encoding = {"dtype": "i2", "scale_factor": 0.1, "add_offset": 5, "_FillValue": -1000}
    path = tmp_path / f"climate.{suffix}"
    data.to_netcdf(path) if suffix == "nc" else data.to_zarr(path, consolidated=False)
    for source in (path, data, data.chunk(lon=2), data.t):
        cube = sdm.open_covariates(source)
        assert cube.t.dims == ("time", "y", "x") and cube.rio.crs.to_epsg() == 4326
        assert (cube.indexes["time"] == times).all() and cube.y.values.tolist() == [4, 3, 2, 1]
        assert_allclose(
            pickle.loads(pickle.dumps(cube)).t, values.swapaxes(1, 2)[:, ::-1], atol=1e-5
        )


def test_urls(raster, ramp, tmp_path, url, small_chunks):
    values = ramp(100, 100)
    cube = sdm.open_covariates(
        raster("a.tif", values, tiled=True, blockxsize=32, blockysize=32, **UTM)
    )
    cube.to_netcdf(tmp_path / "a.nc")
    sdm.write(cube, tmp_path / "a.zarr", progress=False)
    raster("a.bil", values, driver="EHdr", **UTM)
    for name in ("a.tif", "a.nc", "a.zarr", "a.bil"):
        remote = sdm.open_covariates(f"{url}/{name}")
        assert_array_equal(remote.a, values)
        assert remote.rio.crs.to_epsg() == 32633
    with pytest.raises(FileNotFoundError, match="404") as error:
        sdm.open_covariates(f"{url}/b.tif?signature=secret")
    assert "secret" not in str(error.value)


def test_a_changed_remote_file_is_read_afresh(raster, ramp, url):
    path = raster("a.tif", ramp(5, 5))
    old = sdm.open_covariates(f"{url}/a.tif")
    assert_array_equal(old.a, ramp(5, 5))
    os.utime(raster(path.name, ramp(5, 5) + 1), (1e9, 1e9))
    new = sdm.open_covariates(f"{url}/a.tif")
    assert new.a.data.name != old.a.data.name
    assert_array_equal(new.a, ramp(5, 5) + 1)


def test_opening_reads_no_cells(raster, ramp, reads):
    def refuse(*args, **kwargs):
        raise AssertionError("computed")

    paths = raster("a.tif", ramp(9, 9)), raster("b.tif", ramp(5, 5), at=(10, 50, 2, 2))
    with dask.config.set(scheduler=refuse):
        sdm.open_covariates(sdm.open_covariates(paths, region=(11, 44, 15, 49)) + 1)
    assert not reads()


def test_dask_names_are_the_same_in_another_process_until_a_file_changes(raster, ramp, tmp_path):
    tif, vrt, store = raster("a.tif", ramp(4, 4)), tmp_path / "b.vrt", tmp_path / "c.zarr"
    rasterio.shutil.copy(tif, vrt, driver="VRT")

    def write_store():
        sdm.open_covariates({"c": tif}).to_zarr(store, mode="w", consolidated=False)

    def names():
        return [layer.data.name for layer in sdm.open_covariates(tmp_path).values()]

    write_store()
    code = "import sdmkit, sys; cube = sdmkit.open_covariates(sys.argv[1])\n"
    code += "print([layer.data.name for layer in cube.values()])"
    before = names()
    assert (
        subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True) == f"{before}\n"
    )
    raster("a.tif", ramp(4, 4) + 1)
    write_store()
    assert not set(names()) & set(before)


def test_a_file_replaced_after_opening_is_not_read_as_the_old_one(raster, ramp):
    cube = sdm.open_covariates(raster("a.tif", ramp(4, 4)))
    raster("a.tif", ramp(8, 8), at=(0, 0, 2, 2))
    with pytest.raises(OSError, match=r"a\.tif.*changed"):
        cube.compute()


def test_tables_with_gaps_rounding_and_row_names(tmp_path):
    path = tmp_path / "grid.csv"
    path.write_text('"";"lon";"lat";"t"\n1;0,3333;5;1,5\n2;0,6667;5;2\n3;1,6667;7;NA\n4;1;6;4\n')
    cube = sdm.open_covariates(path)
    nan = np.nan
    assert list(cube) == ["t"] and cube.rio.crs.to_epsg() == 4326
    assert_array_equal(cube.t, [[nan] * 5, [nan, nan, 4, nan, nan], [1.5, 2, nan, nan, nan]])


def test_bad_sources_are_named(raster, ramp, tmp_path):
    good = raster("one/a.tif", ramp(300, 300))
    (tmp_path / "empty.tif").touch()
    (tmp_path / "empty.nc").touch()
    (tmp_path / "cut.tif").write_bytes(good.read_bytes()[:9000])
    rotated = raster("turned.tif", ramp(4, 4), transform=rasterio.Affine(1, 0.3, 0, 0.3, -1, 0))
    scattered = pd.DataFrame(np.random.default_rng(0).random((50, 3)), columns=["x", "y", "t"])
    uneven = xr.DataArray(ramp(2, 3), {"y": [1, 0], "x": [0, 1, 5]}, name="t")
    for source, options, failure, message in [
        (tmp_path / "*.asc", {}, FileNotFoundError, r"\*\.asc"),
        (tmp_path / "empty.tif", {}, ValueError, "empty.tif"),
        (tmp_path / "empty.nc", {}, ValueError, "empty.nc"),
        (tmp_path / "cut.tif", {}, OSError, "cut.tif.*truncated"),
        (rotated, {}, ValueError, "turned.tif.*rotated"),
        ([good, raster("two/a.tif", ramp(2, 2))], {}, ValueError, "one/a.tif.*two/a.tif"),
        (good, {"categorical": ["soil"]}, ValueError, "'soil'.*'a'"),
        (good, {"crs": "EPSG:3035"}, ValueError, "like="),
        (good, {"crs": "metres"}, ValueError, "'metres'"),
        (scattered, {}, ValueError, "regular grid"),
        (uneven, {}, ValueError, "evenly spaced x"),
        (ramp(2, 2), {}, ValueError, "ndarray"),
        ([], {}, ValueError, "at least one"),
    ]:
        with pytest.raises(failure, match=message):
            sdm.open_covariates(source, **options).compute()


@pytest.mark.parametrize(
    ("driver", "name", "data"),
    [
        ("EHdr", "a.bil", "a.bil"),
        ("RRASTER", "a.grd", "a.gri"),
        ("AAIGrid", "a.asc", "a.asc"),
        ("ENVI", "a.envi", "a.envi"),
    ],
)
def test_a_file_cut_short_is_not_filled_with_zeros(raster, ramp, tmp_path, driver, name, data):
    path = raster(name, ramp(60, 60), driver=driver)
    os.truncate(tmp_path / data, (tmp_path / data).stat().st_size * 3 // 4)
    with pytest.raises(OSError, match="truncated"):
        sdm.open_covariates(path).compute()


def test_a_dataset_that_xarray_opened_without_dask_stays_on_disk(raster, ramp, tmp_path):
    sdm.open_covariates(raster("a.tif", ramp(4, 4))).to_netcdf(tmp_path / "a.nc")
    with xr.open_dataset(tmp_path / "a.nc") as opened:
        assert_array_equal(sdm.open_covariates(opened).a, ramp(4, 4))
        assert not opened.a.variable._in_memory


@pytest.mark.parametrize("suffix", ["zarr", "nc", "tif"])
@pytest.mark.parametrize("n_layers", [1, 12])
def test_a_written_cube_opens_as_it_was(raster, ramp, tmp_path, suffix, n_layers):
    paths = [raster(f"bio{i}.tif", ramp(4, 4) + i, nodata=13, **UTM) for i in range(n_layers)]
    cube = sdm.open_covariates(paths, categorical=["bio0"])
    again = sdm.open_covariates(sdm.write(cube, tmp_path / f"cube.{suffix}", progress=False))
    assert list(again) == list(cube) and again.bio0.attrs["categorical"] == 1
    xr.testing.assert_equal(again, cube)


def test_a_truncated_netcdf_3_is_refused(tmp_path, ramp):
    data = xr.Dataset({"t": (("lat", "lon"), ramp(80, 90))}, {"lat": range(80), "lon": range(90)})
    data.to_netcdf(path := tmp_path / "t.nc", format="NETCDF3_CLASSIC")
    assert_array_equal(sdm.open_covariates(path).t, data.t[::-1])
    os.truncate(path, 20_000)
    with pytest.raises(OSError, match="truncated"):
        sdm.open_covariates(path)


def test_axes_in_kilometres_take_the_units_of_their_crs(tmp_path, ramp):
    km = {"y": ("y", [3001, 3000], {"units": "km"}), "x": ("x", [4000, 4001], {"units": "km"})}
    data = xr.Dataset({"t": (("y", "x"), ramp(2, 2))}, km).rio.write_crs(3035)
    data.to_netcdf(tmp_path / "t.nc")
    bounds = sdm.open_covariates(tmp_path / "t.nc").rio.bounds()
    assert bounds == (3_999_500, 2_999_500, 4_001_500, 3_001_500)
