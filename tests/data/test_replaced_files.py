"""What is opened is what is on disk now, and what was opened earlier never shows the new values."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pytest
import rasterio.shutil
import rioxarray  # noqa: F401  (registers .rio)
import xarray as xr
import zarr
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

import sdmkit as sdm

RESULTS = ["p.nc", "p.zarr", "p.tif", "species"]
COVARIATES = ["a.nc", "a.cdf", "a.zarr", "a.tif", "a.vrt", "nested.vrt", "a.asc", "a.bil", "a.zip"]
CASES = [*RESULTS, *COVARIATES]
CHANGED = "has changed since it was opened"


def layer(value):
    coords = {"y": [503.5, 502.5, 501.5], "x": [500.5, 501.5, 502.5, 503.5]}
    cells = xr.DataArray(np.full((3, 4), value, "f4"), coords, ("y", "x"), "a")
    return cells.rio.write_crs("EPSG:32633")


def save(path, value):
    """Store a raster that is ``value`` everywhere."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.name in RESULTS:
        result = layer(value).expand_dims(species=["oak", "ash"])
        sdm.write(result, path, overwrite=True, per_species=not path.suffix, progress=False)
    elif path.suffix in (".nc", ".cdf"):
        # Compressed, so that HDF5 keeps the chunks that it has read.
        options = {"encoding": {"a": {"zlib": True}}}
        layer(value).to_netcdf(
            path, **options if path.suffix == ".nc" else {"format": "NETCDF3_64BIT"}
        )
    elif path.suffix == ".zarr":
        layer(value).to_zarr(path, consolidated=False)
    elif path.suffix == ".vrt":
        save(path.with_name("a.tif"), value)
        rasterio.shutil.copy(path.with_name("a.tif"), path.with_name("a.vrt"), driver="VRT")
        text = path.with_name("a.vrt").read_text()
        path.with_name("nested.vrt").write_text(text.replace("a.tif", "a.vrt"))
    elif path.suffix == ".zip":
        # The members change places, and the archive keeps its size.
        members = [("a.tif", value), ("b.tif", -value)][:: 1 if value % 2 else -1]
        with zipfile.ZipFile(path, "w") as archive:
            for name, number in members:
                save(path.with_name(name), number)
                archive.write(path.with_name(name), name)
    else:
        layer(value).rio.to_raster(path)
    return path


def reopen(path):
    if path.name in RESULTS:
        return sdm.open_result(path)
    return next(iter(sdm.open_covariates(path).values()))


def replace_files(new, old, move):
    """Move each file of a folder over its namesake, and keep the namesake's mtime."""
    for file in [path for path in new.rglob("*") if path.is_file() and path.suffix != ".vrt"]:
        target = old / file.relative_to(new)
        stat = target.stat()
        os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
        move(file, target)


def replace(path, value, move=shutil.copy2):
    new = save(path.parent.with_name(f"new{value}") / path.name, value)
    replace_files(new.parent, path.parent, move)


def copy_in_another_process(file, target):
    subprocess.run(["cp", "-p", file, target], check=True)


@pytest.mark.parametrize("read", [False, True])
@pytest.mark.parametrize("move", [os.replace, copy_in_another_process])
@pytest.mark.parametrize("name", CASES)
def test_a_file_replaced_with_its_mtime_kept(tmp_path, name, move, read):
    path = save(tmp_path / "old" / name, 1)
    old = reopen(path)
    if read:
        assert_array_equal(old, 1)
    replace(path, 2, move)
    new = reopen(path)
    assert_array_equal(new, 2)
    assert new.data.name != old.data.name
    for lazy in ([old], [old, new], [new - old]):
        with pytest.raises(OSError, match=CHANGED):
            dask.compute(*lazy)
    assert_array_equal(new, 2)


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_written_over_itself(tmp_path, name):
    path = save(tmp_path / name, 1)
    old = sdm.open_result(path)
    kept = old.persist()
    sdm.write(old / 2, path, overwrite=True, per_species=not path.suffix, progress=False)
    assert_array_equal(sdm.open_result(path), 0.5)
    assert_array_equal(kept - sdm.open_result(path), 0.5)
    with pytest.raises(OSError, match=CHANGED):
        old.compute()


@pytest.mark.parametrize("move", [os.replace, shutil.copy2])
@pytest.mark.parametrize("name", ["p.nc", "a.nc", "a.cdf"])
def test_a_netcdf_file_that_xarray_holds_open(tmp_path, name, move):
    path = save(tmp_path / "old" / name, 1)
    with xr.open_dataset(path, cache=False) as held:
        assert_array_equal(held["a"], 1)
        replace(path, 2, move)
        assert_array_equal(reopen(path), 2)


@pytest.mark.parametrize("name", ["p.nc", "a.nc"])
def test_our_handle_neither_blocks_nor_misleads_xarray(tmp_path, name):
    path = save(tmp_path / name, 1)
    old = reopen(path)
    assert_array_equal(old, 1)
    layer(2).to_netcdf(path)
    with xr.open_dataset(path) as theirs:
        assert_array_equal(theirs["a"], 2)
    path.write_bytes(b"")
    with pytest.raises(OSError, match=CHANGED):
        old.compute()


@pytest.mark.parametrize("name", CASES)
def test_a_folder_swapped_for_an_older_one(tmp_path, name):
    save(tmp_path / "future" / name, 2)
    path = save(tmp_path / "now" / name, 1)
    old = reopen(path)
    assert_array_equal(old, 1)
    shutil.rmtree(path.parent)
    with pytest.raises(OSError, match=CHANGED):
        old.compute()
    (tmp_path / "future").rename(path.parent)
    assert_array_equal(reopen(path), 2)
    with pytest.raises(OSError, match=CHANGED):
        old.compute()


@pytest.mark.parametrize("value", [2, np.nan])  # a chunk of nodata is removed
@pytest.mark.parametrize("layout", [{"chunks": (3, 2)}, {"chunks": (1, 2), "shards": (3, 4)}])
def test_zarr_chunks_rewritten_under_the_same_metadata(tmp_path, layout, value):
    path = tmp_path / "a.zarr"
    layer(1).to_zarr(path, consolidated=False, encoding={"a": layout})
    old = reopen(path)
    zarr.open_array(path / "a", mode="r+")[:] = value
    assert_array_equal(reopen(path), value)
    with pytest.raises(OSError, match=CHANGED):
        old.compute()


@pytest.mark.parametrize("name", CASES)
def test_a_file_manager_changes_nothing(tmp_path, name):
    path = save(tmp_path / name, 1)
    old = reopen(path)
    for folder, _, _ in list(tmp_path.walk()):
        (folder / ".DS_Store").write_text("icons")
    assert_array_equal(old, 1)
    assert reopen(path).data.name == old.data.name


def test_a_store_of_sites(tmp_path):
    records = pd.DataFrame({"species": ["oak", "ash"], "x": [500.5, 502.5], "y": [501.5, 503.5]})

    def sample(value):
        options = {"background": "target-group", "store": tmp_path / "s.zarr", "overwrite": True}
        return sdm.sample_sites(records, layer(value), **options).covariates["a"]

    old, new = sample(1), sample(2)
    assert_array_equal(new, [2, 2])
    assert new.data.name != old.data.name
    with pytest.raises(OSError, match=CHANGED):
        old.compute()


def test_tables_are_read_whole_on_opening(tmp_path):
    def table(value):
        return pd.DataFrame({"species": "oak", "x": [500, 501], "y": 500, "a": value})

    def read(value):
        sdm.write(table(value), tmp_path / "t.parquet", overwrite=True)
        table(value).drop(columns="species").to_csv(tmp_path / "t.csv", index=False)
        os.utime(tmp_path / "t.csv", (1e9, 1e9))
        return sdm.open_result(tmp_path / "t.parquet")["a"], reopen(tmp_path / "t.csv")

    (old_frame, old_cube), (new_frame, new_cube) = read(1.0), read(3.0)
    assert_array_equal(new_frame - old_frame, 2)
    assert_array_equal(new_cube - old_cube, 2)


def test_workers_that_have_read_the_old_files(tmp_path):
    paths = [save(tmp_path / str(i) / "old" / name, 1) for i, name in enumerate(CASES)]
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster):
        for path in paths:
            old = reopen(path)
            kept = old.persist()
            assert_array_equal(kept, 1)
            replace(path, 2)
            assert_array_equal(reopen(path) - kept, 1, err_msg=path.name)
            assert_array_equal(reopen(path), 2, err_msg=path.name)


def test_unchanged_files_have_the_same_names_in_another_process(tmp_path):
    paths = [save(tmp_path / str(i) / name, 1) for i, name in enumerate(CASES)]
    names = [reopen(path).data.name for path in paths]
    code = "import pathlib, runpy, sys; reopen = runpy.run_path(sys.argv[1])['reopen']\n"
    code += "print([reopen(pathlib.Path(path)).data.name for path in sys.argv[2:]])"
    command = [sys.executable, "-c", code, Path(__file__), *paths]
    assert subprocess.check_output(command, text=True) == f"{names}\n"
