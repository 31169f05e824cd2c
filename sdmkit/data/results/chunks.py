"""Compute results into files of one chunk each, from which every format is then made.

Workers write these side by side, and a killed run keeps them. They are Zarr chunks already.
"""

import errno
import itertools
import math
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.highlevelgraph import HighLevelGraph
from numcodecs import Blosc
from tqdm.auto import tqdm

from sdmkit.core import blocks

#: The nodata value of a binary map.
MISSING_BYTE = 255

type Index = tuple[int, ...]
type Window = tuple[slice, ...]


def storable(variable: xr.Variable, bytes_allowed: bool) -> da.Array:
    """Lazy values in the type they have on disk, in blocks of one size."""
    binary = variable.dtype == bool or variable.attrs.get("scale") == "presence"
    if variable.chunks is None:
        block = blocks.block_shape(variable.shape, blocks.MOST_CELLS)
        variable = variable.chunk(dict(zip(variable.dims, block, strict=True)))
    values = variable.data
    if binary and bytes_allowed:
        values = values.map_blocks(_as_bytes, meta=np.empty((0,) * values.ndim, np.uint8))
    else:
        values = values.astype(np.result_type(values.dtype, np.float32))
    plane = blocks.block_shape(values.chunksize[-2:], 16 * blocks.MOST_CELLS)
    return values.rechunk((*values.chunksize[:-2], *plane))


def _as_bytes(values: np.ndarray) -> np.ndarray:
    missing, present = np.isnan(values), values == 1
    if np.count_nonzero(values != 0) != np.count_nonzero(missing) + np.count_nonzero(present):
        found = values[~missing & ~present & (values != 0)][0]
        raise ValueError(
            f"Expected 0, 1 or NaN in a result whose scale is 'presence', found {found:g}. After "
            "arithmetic, say what it now is: .assign_attrs(scale='...'). To count, use richness."
        )
    return missing.view(np.uint8) * np.uint8(MISSING_BYTE) + present


@dataclass(frozen=True)
class ChunkFiles:
    """An array on disk. Each computed ``block`` is cut along its first axis into ``chunk``s."""

    folder: Path
    shape: Index
    dtype: np.dtype
    block: Index
    chunk: Index
    #: Told the bytes of each read, for a progress bar.
    on_read: Callable[[int], Any] | None = None

    @classmethod
    def for_array(cls, values: da.Array, folder: Path, most_together: int) -> ChunkFiles:
        block = chunk = tuple(map(int, values.chunksize))
        if values.ndim > 2 and values.numblocks[0] == 1:
            # One species reads fast on its own, but thousands must not make millions of files.
            together = np.clip(blocks.MOST_CELLS // math.prod(block[1:]), 1, most_together)
            chunk = (min(int(together), block[0]), *block[1:])
        return cls(folder, values.shape, values.dtype, block, chunk)

    @property
    def nodata(self) -> float:
        return MISSING_BYTE if self.dtype == np.uint8 else np.nan

    @property
    def codec(self) -> Blosc:
        return Blosc("lz4", 5, Blosc.AUTOSHUFFLE)

    def unfinished(self) -> list[Index]:
        """The blocks that lack a chunk. A machine that crashed can leave a file empty."""
        done = {file.name for file in self.folder.iterdir() if file.stat().st_size}
        counts = [-(-size // step) for size, step in zip(self.shape, self.block, strict=True)]
        return [
            index
            for index in np.ndindex(*counts)
            if any(_file_name(part) not in done for part in self._chunks_of(index))
        ]

    def is_empty(self) -> bool:
        """Whether every value is nodata. The largest chunk nearly always settles it."""
        buffer = np.empty(math.prod(self.chunk), self.dtype)
        for file in sorted(self.folder.iterdir(), key=lambda file: -file.stat().st_size):
            self.codec.decode(file.read_bytes(), buffer)
            if not (buffer == MISSING_BYTE if self.dtype == np.uint8 else np.isnan(buffer)).all():
                return False
        return True

    def _chunks_of(self, index: Index) -> list[Index]:
        if self.block == self.chunk:
            return [index]
        return [(i, *index[1:]) for i in range(-(-self.block[0] // self.chunk[0]))]

    def save(self, values: np.ndarray, block_id: Index, scratch: Path) -> np.ndarray:
        if not self.folder.is_dir():
            raise FileNotFoundError(
                f"A worker can't see {self.folder}. Write to a disk that all workers share."
            )
        for i, index in enumerate(self._chunks_of(block_id)):
            part = values[i * self.chunk[0] : (i + 1) * self.chunk[0]] if self.shape else values
            if part.shape != self.chunk:
                padded = np.full(self.chunk, self.nodata, self.dtype)
                padded[tuple(map(slice, part.shape))] = part
                part = padded
            unnamed = scratch / uuid.uuid4().hex
            unnamed.write_bytes(self.codec.encode(np.ascontiguousarray(part, self.dtype)))
            unnamed.replace(self.folder / _file_name(index))
        return np.zeros((1,) * len(self.shape), bool)

    def read(self, window: Window) -> np.ndarray:
        """The stored values in ``window``, whose slices have a start and a stop."""
        result = np.empty([part.stop - part.start for part in window], self.dtype)
        buffer = np.empty(self.chunk, self.dtype)
        axes = [_overlaps(part, size) for part, size in zip(window, self.chunk, strict=True)]
        for parts in itertools.product(*axes):
            index, source, target = zip(*parts, strict=True) if parts else ((), (), ())
            self.codec.decode((self.folder / _file_name(index)).read_bytes(), buffer.reshape(-1))
            result[target] = buffer[source]
        if self.on_read is not None:
            self.on_read(result.nbytes)
        return result


def windows(shape: Sequence[int], step: Sequence[int]) -> Iterator[Window]:
    """Slices that cover ``shape``, row by row."""
    axes = [
        [slice(start, min(start + n, size)) for start in range(0, size, n)]
        for size, n in zip(shape, step, strict=True)
    ]
    return itertools.product(*axes)


def _overlaps(wanted: slice, size: int) -> Iterator[tuple[int, slice, slice]]:
    """Each chunk that ``wanted`` touches, with what they share as a slice of either."""
    for i in range(wanted.start // size, -(-wanted.stop // size)):
        low, high = max(wanted.start, i * size), min(wanted.stop, (i + 1) * size)
        source = slice(low - i * size, high - i * size)
        yield i, source, slice(low - wanted.start, high - wanted.start)


def _file_name(index: Index) -> str:
    return ".".join(map(str, index)) or "0"


def compute_chunks(jobs: Sequence[tuple[da.Array, ChunkFiles, Path]], progress: bool) -> None:
    """Compute every unfinished block in one graph. Each job names a scratch folder."""
    run = uuid.uuid4().hex  # a cluster must never take an earlier run's writes for this one's
    tally = jobs[0][2] / f"tally-{run}"
    tally.touch()
    saved: list[Any] = []
    keys = []
    for values, files, scratch in jobs:
        files.folder.mkdir(parents=True, exist_ok=True)
        saved.append(
            values.map_blocks(
                _save,
                *(files, scratch, tally),
                name=f"write-{run}{len(saved)}",
                chunks=(1,) * values.ndim,
                meta=np.empty((0,) * values.ndim, bool),
            )
        )
        keys += [(saved[-1].name, *index) for index in files.unfinished()]
    name = f"written-{run}"
    graph = HighLevelGraph.from_collections(name, {(name,): (len, keys)}, dependencies=saved)
    total = sum(array.npartitions for array in saved)
    with _progress_bar(tally, total - len(keys), total, progress):
        da.Array(graph, name, (), int).compute()
    for _, files, _ in jobs:
        if files.unfinished():
            raise OSError(errno.EIO, f"Chunks are missing from {files.folder}. Run it again.")


def _save(
    values: np.ndarray, files: ChunkFiles, scratch: Path, tally: Path, block_id: Index = ()
) -> np.ndarray:
    done = files.save(np.asarray(values), block_id, scratch)
    with tally.open("ab") as file:
        file.write(b".")
    return done


@contextmanager
def _progress_bar(tally: Path, start: int, total: int, show: bool) -> Iterator[None]:
    """Follow a file that grows by a byte a block, which works under any scheduler."""
    stop = threading.Event()
    bar = tqdm(desc="Writing", total=total, initial=start, unit="block", delay=1, disable=not show)

    def update() -> None:
        bar.update(min(total, start + tally.stat().st_size) - bar.n)

    def follow() -> None:
        while not stop.wait(0.25):
            update()

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        update()
        bar.close()
