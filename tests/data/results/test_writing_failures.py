"""Overwriting, failed and killed runs, and a cluster of real processes."""

import errno
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pytest
import rasterio
import rasterio.shutil
import xarray as xr
from distributed import Client, LocalCluster

import sdmkit as sdm
from sdmkit.core.lift import map_covariates

CHUNKS = "*.partial/chunks-*/store/*/*.*.*"
every_format = pytest.mark.parametrize("name", ["r.zarr", "r.tif", "r.nc", "maps"])
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


@pytest.fixture(scope="module")
def study():
    return sdm.simulate(3, 300, shape=(60, 80))


@pytest.fixture(scope="module")
def result(study):
    return study.probability().compute().chunk(y=20, x=20)


def write(result, path, **options):
    return sdm.write(result, path, per_species=not path.suffix, **options)


class Flaky:
    """Fails once it has let ``allowed`` blocks through."""

    def __init__(self, result, allowed, error):
        self.allowed, self.error, self.calls = allowed, error, 0
        data = result.data.map_blocks(self.run, name="flaky", meta=result.data._meta)
        self.result = result.copy(data=data)

    def run(self, block):
        if self.calls == self.allowed:
            raise self.error
        self.calls += 1
        return block


@every_format
def test_an_output_is_replaced_only_on_request_and_only_by_a_whole_one(tmp_path, result, name):
    path = write(result, tmp_path / name)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write(result, path)
    flaky = Flaky(result + 1, 5, KeyboardInterrupt)
    with dask.config.set(scheduler="synchronous"):
        with pytest.raises(KeyboardInterrupt):
            write(flaky.result, path, overwrite=True)
        np.testing.assert_array_equal(sdm.open_result(path), result)
        flaky.allowed = None
        write(flaky.result, path, overwrite=True)
    assert flaky.calls == 12
    write(sdm.open_result(path) * 2, path, overwrite=True)
    np.testing.assert_array_equal(sdm.open_result(path), (result + 1) * 2)
    assert list(tmp_path.iterdir()) == [path]


def test_another_job_does_not_resume_and_an_empty_chunk_is_redone(tmp_path, result):
    path, flaky = tmp_path / "r.zarr", Flaky(result, 5, RuntimeError)
    with dask.config.set(scheduler="synchronous"), pytest.raises(RuntimeError):
        write(flaky.result, path)
    with pytest.raises(FileExistsError, match="another model, cube"):
        write(result + 1, path)
    with pytest.raises(FileExistsError, match="another model, cube"):
        write(flaky.result.assign_coords(species=list("abc")), path)
    chunk = next(tmp_path.glob(CHUNKS))
    chunk.write_bytes(b"")
    chunk.with_suffix(".0123.partial").write_bytes(b"what a killed worker leaves")
    flaky.allowed = None
    np.testing.assert_array_equal(sdm.open_result(write(flaky.result, path)), result)
    assert flaky.calls == 13
    assert not list(path.rglob("*.partial"))


@every_format
def test_a_finished_block_of_sea_is_not_computed_again(tmp_path, result, name):
    coast = result.where(result.x > result.x[59])
    flaky = Flaky(coast, 11, RuntimeError)
    with dask.config.set(scheduler="synchronous"):
        with pytest.raises(RuntimeError):
            write(flaky.result, tmp_path / name)
        flaky.allowed = None
        np.testing.assert_array_equal(sdm.open_result(write(flaky.result, tmp_path / name)), coast)
    assert flaky.calls == 12


@posix
def test_a_process_killed_within_a_chunk_leaves_none_that_counts(tmp_path):
    """The system ends the process once a file passes 3,000 bytes, which only a chunk does."""
    job = """if True:
        import resource, signal, sys, numpy as np, xarray as xr, sdmkit as sdm
        values = xr.DataArray(np.random.default_rng(0).random((4, 1000))).chunk(dim_0=1)
        write = sdm.write
        if sys.argv[1] == "die":
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
        assert (xr.open_dataarray(write(values, "r.zarr")) == values).all()
    """
    killed = subprocess.run([sys.executable, "-B", "-c", job, "die"], cwd=tmp_path)
    assert killed.returncode == -signal.SIGXFSZ
    assert 3000 in [file.stat().st_size for file in tmp_path.glob(CHUNKS)]
    subprocess.run([sys.executable, "-c", job, "live"], cwd=tmp_path, check=True)
    assert not list(tmp_path.rglob("*.partial"))


@pytest.mark.parametrize(("error", "overwrite"), [(RuntimeError, True), (ValueError, False)])
def test_starting_anew_takes_nothing_from_the_old_run(tmp_path, result, error, overwrite):
    with dask.config.set(scheduler="synchronous"), pytest.raises(error):
        write(Flaky(result, 5, error).result, tmp_path / "r.zarr")
    path = write(result + 1, tmp_path / "r.zarr", overwrite=overwrite)
    np.testing.assert_array_equal(sdm.open_result(path), result + 1)


@pytest.mark.parametrize("name", ["r.zarr", "maps"])
def test_a_folder_with_other_files_is_never_replaced(tmp_path, result, name):
    notes = write(result, tmp_path / name) / "notes.txt"
    notes.write_text("mine")
    with pytest.raises(FileExistsError, match="never replaced"):
        write(result, tmp_path / name, overwrite=True)
    assert notes.read_text() == "mine"


@pytest.mark.parametrize("name", ["r.zarr", "maps"])
def test_a_file_that_appears_in_the_folder_meanwhile_is_kept(tmp_path, result, name):
    notes = write(result, tmp_path / name) / "notes.txt"

    def take_notes(block):
        notes.write_text("mine")
        return block

    data = result.data.map_blocks(take_notes, name="noting", meta=result.data._meta)
    with pytest.raises(FileExistsError, match="never replaced"):
        write(result.copy(data=data), tmp_path / name, overwrite=True)
    assert notes.read_text() == "mine"


def test_an_old_sidecar_does_not_relabel_the_new_file(tmp_path, result):
    path = write(result, tmp_path / "r.tif")
    band = '<PAMRasterBand band="1"><Description>old</Description></PAMRasterBand>'
    Path(f"{path}.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    with rasterio.open(write(result, path, overwrite=True)) as file:
        assert file.descriptions[0] == "sp01"


def test_a_replacement_killed_half_way_is_undone(tmp_path, result):
    path, partial = write(result, tmp_path / "r.zarr"), tmp_path / "r.zarr.partial"
    partial.mkdir()
    (partial / "sdmkit.lock").touch()
    path.rename(partial / "replaced")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write(result + 1, path)
    np.testing.assert_array_equal(sdm.open_result(path), result)


def test_two_runs_do_not_share_a_path(tmp_path, result):
    def intrude(block):
        with pytest.raises(FileExistsError, match="Another run"):
            write(result, tmp_path / "r.zarr", overwrite=True)
        return block

    data = result.data.map_blocks(intrude, name="intruding", meta=result.data._meta)
    path = write(result.copy(data=data), tmp_path / "r.zarr")
    np.testing.assert_array_equal(sdm.open_result(path), result)


@posix
@pytest.mark.parametrize(
    ("name", "room"),
    [("r.zarr", 1000), ("r.tif", 30_000), ("r.tif", 190_000), ("r.nc", 30_000), ("maps", 30_000)],
)
def test_running_out_of_room_is_a_clear_error(tmp_path, result, name, room):
    import resource

    path = write(result, tmp_path / name)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(OSError, match="disk is probably full"):
            write(result + 1, path, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    np.testing.assert_array_equal(sdm.open_result(path), result)
    np.testing.assert_array_equal(
        sdm.open_result(write(result + 1, path, overwrite=True)), result + 1
    )


@posix
@pytest.mark.parametrize(("n_species", "dtype"), [(2, bool), (17, bool), (2, float), (17, float)])
def test_a_geotiff_that_is_cut_short_is_never_reported_as_written(tmp_path, n_species, dtype):
    """GDAL is silent about the last writes, so the limits lie just below the whole file's size."""
    import resource

    values = np.random.default_rng(0).integers(2, size=(n_species, 520, 20)).astype(dtype)
    result = xr.DataArray(
        values, {"species": range(n_species), "y": -np.arange(520), "x": range(20)}
    )
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for compression in ("deflate", "none"):
        size = (
            write(result, tmp_path / f"{compression}.tif", compression=compression).stat().st_size
        )
        for lacking in (5, 100, size // 10, size // 2):
            resource.setrlimit(resource.RLIMIT_FSIZE, (size - lacking, limits[1]))
            try:
                with pytest.raises(OSError, match="disk is probably full") as caught:
                    write(result, tmp_path / "r.tif", compression=compression)
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)
            assert caught.value.errno in (errno.ENOSPC, errno.EFBIG)
    assert not (tmp_path / "r.tif").exists()


def tall_map(dtype):
    values = np.random.default_rng(0).integers(2, size=(2, 1100, 24)).astype(dtype)
    return xr.DataArray(values, {"species": ["a", "b"], "y": -np.arange(1100), "x": range(24)})


@pytest.mark.parametrize("compression", ["deflate", "none"])
@pytest.mark.parametrize("overview", [None, 0, 1])
@pytest.mark.parametrize("damaged", ["scratch file", "copy"])
def test_a_gap_that_gdal_does_not_report_keeps_the_old_file(
    tmp_path, monkeypatch, damaged, overview, compression
):
    """A write that fails for a moment leaves zeros, in any tile of any file that GDAL makes."""
    real_copy = rasterio.shutil.copy

    def leave_a_gap(path, overview):
        with rasterio.open(path, overview_level=overview) as file:
            start = int(file.get_tag_item("BLOCK_OFFSET_0_0", "TIFF", bidx=1))
        with Path(path).open("r+b") as file:
            file.seek(start + 16)
            file.write(bytes(64))

    def copy(source, target, **options):
        if damaged == "scratch file":
            leave_a_gap(source + ".ovr" * (0 if overview is None else overview + 1), None)
        real_copy(source, target, **options)
        if damaged == "copy":
            leave_a_gap(target, overview)

    result = tall_map("f4")
    path = write(result, tmp_path / "r.tif")
    monkeypatch.setattr(rasterio.shutil, "copy", copy)
    with pytest.raises(OSError, match="disk is probably full"):
        write(result + 1, path, overwrite=True, compression=compression)
    np.testing.assert_array_equal(sdm.open_result(path), result)


def test_every_kind_of_nan_passes_the_check_of_a_geotiff(tmp_path):
    result = tall_map("f8")
    na_of_r = np.uint64(0x7FF00000000007A2).view("f8")
    result[0], result[1, :600], result[1, -1] = -np.nan, na_of_r, -np.inf
    np.testing.assert_array_equal(sdm.open_result(write(result, tmp_path / "r.tif")), result)


@pytest.mark.parametrize("name", ["r.zarr", "r.tif", "r.nc", "r.parquet"])
@pytest.mark.parametrize(
    ("labels", "as_text"),
    [
        (pd.date_range("2020-03", periods=2, freq="MS", tz="Europe/Paris"), None),
        (pd.period_range("2020Q1", periods=2, freq="Q-NOV"), None),
        (pd.interval_range(0, 2), ["(0, 1]", "(1, 2]"]),
        (pd.CategoricalIndex(pd.cut([1, 2], [0, 1, 2])), ["(0, 1]", "(1, 2]"]),
    ],
)
def test_labels_of_pandas_that_no_format_holds(tmp_path, name, labels, as_text):
    result = tall_map("f4")[:, :2].rename(species="time").assign_coords(time=labels)
    # xarray itself drops the time zone of a single label.
    for i, part in enumerate((result, result[1:] if hasattr(labels, "tz") else result[1])):
        found = sdm.open_result(write(part, tmp_path / f"{i}{name}"))
        if name == "r.parquet":
            times = list(found.reset_index()["time"].unique())
        else:
            times = np.ravel(found["time"]).tolist()
        assert times == list(as_text or labels)[i:]


JOB = """
import glob, os, signal, sdmkit as sdm
from dask.callbacks import Callback

def die(*_):
    if len(glob.glob("*.partial/chunks-*/store/presence/*[0-9]")) >= 4:
        os.kill(os.getpid(), signal.SIGKILL)

cube = sdm.open_covariates("cube.zarr")
ranges = sdm.MaxExp().transform(sdm.load_model("model").predict_proba(cube, memory="300kB"))
with Callback(posttask=die):
    sdm.write(ranges, "r.zarr")
"""


@pytest.fixture(scope="module")
def model(study):
    sites = sdm.sample_sites(study.records, study.cube, progress=False)
    return sdm.DeepMaxent(steps=10, progress=False, random_state=0).fit(sites)


@posix
def test_a_killed_process_is_resumed_by_another(tmp_path, study, model, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DASK_NUM_WORKERS", "2")
    model.save("model")
    cube = sdm.open_covariates(sdm.write(study.cube, "cube.zarr"))
    assert subprocess.run([sys.executable, "-c", JOB]).returncode == -signal.SIGKILL
    for path in ("r.zarr", "r.zarr.partial"):
        with pytest.raises(FileNotFoundError, match="unfinished"):
            sdm.open_result(path)
    with pytest.raises(FileNotFoundError):
        xr.open_zarr("r.zarr.partial")
    kept = {file.name: file.stat().st_ino for file in tmp_path.glob(f"{CHUNKS}[0-9]")}
    with dask.config.set(num_workers=2):
        ranges = sdm.MaxExp().transform(model.predict_proba(cube, memory="300kB"))
    np.testing.assert_array_equal(sdm.open_result(sdm.write(ranges, "r.zarr")), ranges)
    assert 4 <= len(kept) < ranges.data.npartitions
    assert kept == {name: Path("r.zarr/presence", name).stat().st_ino for name in kept}


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(processes=True, **options) as cluster, Client(cluster) as client:
        yield client


@every_format
def test_a_cluster_writes_what_threads_do(client, tmp_path, study, name):
    result = study.probability(memory="300kB")
    result = result.where(result.x > result.x[45])  # some blocks are all sea
    path = write(result, tmp_path / name)
    assert result.data.npartitions > 4
    np.testing.assert_array_equal(sdm.open_result(path), result.compute(scheduler="threads"))


def test_the_function_reaches_each_worker_once(client, tmp_path, study):
    log = tmp_path / "log"

    class Noting:
        def __call__(self, columns):
            with log.open("a") as file:
                file.write(f"{os.getpid()} {id(self)}\n")
            return columns["env3"][:, None]

    options = {"layout": {"env3": {}}, "species": ["a"], "attrs": {"model": "m"}}
    map_covariates(Noting(), study.cube.chunk(10), **options).compute()
    calls = Counter(log.read_text().splitlines())
    assert calls.total() > 30 and os.getpid() not in {int(line.split()[0]) for line in calls}
    assert len(calls) <= 2


@posix
def test_a_worker_killed_midway_changes_nothing(client, tmp_path, result, capsys):
    def slow(block):
        time.sleep(0.3)
        return block

    def kill_a_worker():
        while len(list(tmp_path.glob(CHUNKS))) < 3:
            time.sleep(0.02)
        os.kill(victim, signal.SIGKILL)

    victim = next(iter(client.run(os.getpid).values()))
    threading.Thread(target=kill_a_worker, daemon=True).start()
    path = write(result.copy(data=result.data.map_blocks(slow)), tmp_path / "r.zarr")
    assert victim not in client.run(os.getpid).values()
    assert "12/12" in capsys.readouterr().err
    xr.testing.assert_equal(sdm.open_result(path).variable, result.variable)
