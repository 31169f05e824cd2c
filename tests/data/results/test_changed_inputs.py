"""A write is resumed only if its inputs are known to be the same."""

import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import dask
import numpy as np
import pytest
import rasterio.shutil
import rioxarray
import xarray as xr
import zarr
from numpy.testing import assert_array_equal

import sdmkit as sdm

SERVER = """
import http.server as h, zlib
class Handler(h.SimpleHTTPRequestHandler):
    def send_header(self, name, value):
        if name != "Last-Modified":
            super().send_header(name, value)
        elif self.path.startswith("/etag/"):
            with open(self.translate_path(self.path), "rb") as file:
                super().send_header("ETag", str(zlib.crc32(file.read())))
server = h.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.fixture
def url(tmp_path, monkeypatch):
    """Serves the working folder from another process, since GDAL holds the GIL while it waits."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("etag").symlink_to(".")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", SERVER], **pipes) as server:
        yield f"http://127.0.0.1:{int(server.stdout.readline())}"
        server.kill()


def save(value):
    """The same layer in several formats. The Zarr store keeps its metadata and its top folder."""
    coords = {"y": [503.5, 502.5, 501.5], "x": [500.5, 501.5, 502.5, 503.5]}
    layer = xr.DataArray(np.full((3, 4), value, "f4"), coords, name="a").rio.write_crs(32633)
    for name in ("a.tif", "a.bil"):
        layer.rio.to_raster(name)
    layer.to_netcdf("new.nc")
    Path("new.nc").replace("a.nc")
    if Path("a.zarr").exists():
        zarr.open_array("a.zarr/a", mode="r+")[:] = value
    else:
        layer.to_zarr("a.zarr", zarr_format=2)


def vrt(*sources):
    """A chain of VRTs, each of which reads the one before."""
    rasterio.shutil.copy("a.tif", "model.vrt", driver="VRT")
    for source, name in pairwise(sources):
        if not Path(name).exists():
            text = Path("model.vrt").read_text().replace('VRT="1">a.tif', f'VRT="0">{source}')
            Path(name).write_text(text)
    return sources[-1]


def cube(source):
    return next(iter(sdm.open_covariates(source).values()))


WITH_VERSION = {
    "nested vrt": lambda url: cube(vrt("a.tif", "in.vrt", "out.vrt")),
    "vrt of bil": lambda url: cube(vrt("a.bil", "out.vrt")),
    "vrt of zarr": lambda url: cube(vrt("a.zarr/a", "out.vrt")),
    "open_result": lambda url: sdm.open_result("a.zarr"),
    "xarray": lambda url: xr.open_zarr("a.zarr")["a"],
    "cube of xarray": lambda url: cube(xr.open_zarr("a.zarr")),
    "rioxarray": lambda url: rioxarray.open_rasterio(vrt("a.tif", "i.vrt", "o.vrt"), chunks=True)[
        0
    ],
    "tif with etag": lambda url: cube(f"{url}/etag/a.tif"),
    "nc with etag": lambda url: cube(f"{url}/etag/a.nc"),
}
WITHOUT_VERSION = {
    "tif": lambda url: cube(f"{url}/a.tif"),
    "signed tif": lambda url: cube(f"{url}/a.tif?signature=1"),
    "nc": lambda url: cube(f"{url}/a.nc"),
    "zarr": lambda url: cube(f"{url}/a.zarr"),
    "zarr by xarray": lambda url: xr.open_zarr(f"{url}/a.zarr")["a"],
    "vrt of url": lambda url: cube(vrt(f"/vsicurl_streaming/{url}/a.tif", "out.vrt")),
    "vrt of nc": lambda url: cube(vrt("NETCDF:a.nc:a", "out.vrt")),
}


def write(array, stop_after=None, then=None, **options):
    """Write four blocks, or be interrupted after some. Give the number that were computed."""
    calls = []

    def count(block):
        if len(calls) == stop_after:
            if then is None:
                raise KeyboardInterrupt
            then()
        calls.append(block)
        return block

    blocks = array.chunk(x=1).data
    counted = blocks.map_blocks(count, name=f"count-{blocks.name}", meta=blocks._meta)
    with dask.config.set(scheduler="synchronous"):
        try:
            sdm.write(array.copy(data=counted), "r.zarr", **options)
        except KeyboardInterrupt:
            assert stop_after
    return len(calls)


@pytest.mark.parametrize("kind", WITH_VERSION)
def test_an_unchanged_input_is_resumed(url, kind):
    save(1)
    write(WITH_VERSION[kind](url), stop_after=2)
    finished = len(list(Path().glob("r.zarr.partial/*/store/*/[0-9].[0-9]")))
    assert finished and write(WITH_VERSION[kind](url)) == 4 - finished
    assert_array_equal(sdm.open_result("r.zarr"), 1)


@pytest.mark.parametrize("kind", WITH_VERSION)
def test_a_changed_input_is_another_job(url, kind):
    save(1)
    write(WITH_VERSION[kind](url), stop_after=2)
    save(2)
    with pytest.raises(FileExistsError, match="another model, cube"):
        write(WITH_VERSION[kind](url))
    assert write(WITH_VERSION[kind](url), overwrite=True) == 4
    assert_array_equal(sdm.open_result("r.zarr"), 2)


@pytest.mark.parametrize("kind", WITHOUT_VERSION)
def test_an_input_without_a_version_starts_afresh(url, kind):
    save(1)
    write(WITHOUT_VERSION[kind](url), stop_after=2)
    save(2)
    assert write(WITHOUT_VERSION[kind](url)) == 4
    assert_array_equal(sdm.open_result("r.zarr"), 2)


@pytest.mark.parametrize("kind", WITH_VERSION)
def test_an_input_that_changes_during_the_write(url, kind):
    save(1)
    with pytest.raises(OSError, match="has changed"):
        write(WITH_VERSION[kind](url), stop_after=2, then=lambda: save(2))
    write(WITH_VERSION[kind](url))
    assert_array_equal(sdm.open_result("r.zarr"), 2)


def test_a_download_without_a_version_is_kept_once(url):
    save(1)
    for _ in range(3):
        assert_array_equal(cube(f"{url}/a.nc"), 1)
    assert len(list(Path("cache").rglob("*.nc"))) <= 1
