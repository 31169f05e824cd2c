"""Compute the blocks that stores lack, in one pass, on dask's threads or on a cluster."""

import errno
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import dask.array as da
import numpy as np
from tqdm.auto import tqdm

from sdmkit.core.cores import compute
from sdmkit.data.results.store import Shape, StoredArray


class Job(NamedTuple):
    values: da.Array
    target: StoredArray
    #: A file that grows by a byte for each finished block, which works under any scheduler.
    counter: Path


def compute_missing_blocks(jobs: Sequence[Job], progress: bool) -> None:
    """The jobs share one graph, so what they have in common is computed once."""
    writes = [_missing_writes(job) for job in jobs]
    pending = [array for array in writes if array is not None]
    total = sum(job.values.npartitions for job in jobs)
    finished = total - sum(array.size for array in pending)
    if pending:
        with _progress_bar({job.counter for job in jobs}, finished, total, progress):
            compute(da.concatenate(pending))
    for job in jobs:
        job.target.remove_leftovers()
        if job.target.missing_blocks().size:
            raise OSError(errno.EIO, f"Chunks are missing from {job.target.folder}. Run it again.")


def _missing_writes(job: Job) -> da.Array | None:
    """A lazy array with one element for each missing block. Computing it writes these blocks."""
    job.target.remove_leftovers()
    missing = job.target.missing_blocks()
    if not missing.size:
        return None
    writes = job.values.map_blocks(
        _write_block,
        job.target,
        job.counter,
        # A cluster must never take the writes of an earlier run for those of this one.
        name=f"write-{uuid.uuid4().hex}",
        chunks=(1,) * job.values.ndim,
        meta=np.empty((0,) * job.values.ndim, bool),
    )
    return writes.ravel().blocks[missing]


def _write_block(
    values: np.ndarray, target: StoredArray, counter: Path, block_id: Shape = ()
) -> np.ndarray:
    target.write_block(np.asarray(values), block_id)
    with counter.open("ab") as file:
        file.write(b".")
    return np.ones((1,) * len(block_id), bool)


@contextmanager
def _progress_bar(counters: set[Path], start: int, total: int, show: bool) -> Iterator[None]:
    def count() -> int:
        return sum(counter.stat().st_size for counter in counters)

    def update() -> None:
        bar.update(min(total, start + count() - counted_before) - bar.n)

    def follow() -> None:
        while not stop.wait(0.25):
            update()

    counted_before = count()
    bar = tqdm(desc="Writing", total=total, initial=start, unit="block", delay=1, disable=not show)
    stop = threading.Event()
    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        update()
        bar.close()
