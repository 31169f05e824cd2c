"""One pass over some of a raster's chunks, each read once with all its layers."""

from __future__ import annotations

import math
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.base import get_scheduler
from dask.highlevelgraph import HighLevelGraph
from dask.optimization import cull
from dask.task_spec import Task, TaskRef

from sdmkit.data.grids import Grid

#: The most that the tasks run together may return, in bytes.
BATCH_BYTES = 2**28


@dataclass(frozen=True)
class Chunk:
    """A window of the grid, and the wanted cells in it by their numbers on the whole grid."""

    grid: Grid
    rows: slice
    cols: slice
    cells: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.stop - self.rows.start, self.cols.stop - self.cols.start

    def local(self, cells: np.ndarray) -> np.ndarray:
        """The row-major places of cells within the chunk."""
        rows, cols = np.divmod(cells, self.grid.width)
        return (rows - self.rows.start) * self.shape[1] + cols - self.cols.start


def take(blocks: Iterable[np.ndarray], places: np.ndarray) -> list[np.ndarray]:
    """For each block of (*extra, y, x), its values of (place, *extra)."""
    flat = (block.reshape(*block.shape[:-2], -1) for block in blocks)
    return [np.moveaxis(block.take(places, axis=-1), -1, 0) for block in flat]


class Scanner:
    """Runs a function on chunks of the variables of a north-up raster."""

    def __init__(self, variables: Iterable[xr.Variable], grid: Grid) -> None:
        arrays = [da.asarray(variable.transpose(..., "y", "x").data) for variable in variables]
        chunks = arrays[0].chunks[-2:]
        self.grid = grid
        self.arrays = [array.rechunk((*[-1] * (array.ndim - 2), *chunks)) for array in arrays]
        self.edges = [np.cumsum([0, *sizes]) for sizes in chunks]
        self.n_chunks = len(chunks[0]) * len(chunks[1])
        self.cell_bytes = sum(a.dtype.itemsize * math.prod(a.shape[:-2]) for a in arrays)
        self._graph = dict(HighLevelGraph.merge(*(array.dask for array in self.arrays)))

    def group(self, cells: np.ndarray) -> dict[int, np.ndarray]:
        """For each chunk that holds some of ``cells``, their positions in that array."""
        rows, cols = np.divmod(cells, self.grid.width)
        down, across = (np.repeat(np.arange(len(e) - 1), np.diff(e)) for e in self.edges)
        numbers = down[rows] * (len(self.edges[1]) - 1) + across[cols]
        # NumPy sorts small integers by radix, in linear time.
        order = np.argsort(numbers.astype(np.min_scalar_type(self.n_chunks)), kind="stable")
        sizes = np.bincount(numbers)
        parts = np.split(order, np.cumsum(sizes)[:-1])
        return {number: part for number, part in enumerate(parts) if part.size}

    def chunk(self, number: int, cells: np.ndarray) -> Chunk:
        at = divmod(number, len(self.edges[1]) - 1)
        rows, cols = (slice(int(e[i]), int(e[i + 1])) for e, i in zip(self.edges, at, strict=True))
        return Chunk(self.grid, rows, cols, cells)

    def batches(self, chunks: Mapping[int, Chunk], more: int = 0) -> Iterator[dict[int, Chunk]]:
        """Split chunks so that their cells, and ``more`` from each, fit in `BATCH_BYTES`."""
        batch: dict[int, Chunk] = {}
        cells = 0
        for number, chunk in chunks.items():
            batch[number] = chunk
            cells += min(chunk.cells.size + more, math.prod(chunk.shape))
            if cells * self.cell_bytes >= BATCH_BYTES:
                yield batch
                batch, cells = {}, 0
        if batch:
            yield batch

    def run(self, function: Callable[..., Any], chunks: Mapping[int, Chunk]) -> list[Any]:
        """``function(chunk, *blocks)`` for each chunk, on dask's current scheduler."""
        name = f"scan-{uuid.uuid4().hex}"
        tasks = {}
        for number, chunk in chunks.items():
            at = divmod(number, len(self.edges[1]) - 1)
            blocks = [TaskRef((array.name, *[0] * (array.ndim - 2), *at)) for array in self.arrays]
            tasks[name, number] = Task((name, number), function, chunk, *blocks)
        graph, _ = cull(self._graph | tasks, list(tasks))
        return list(get_scheduler(collections=self.arrays)(graph, list(tasks)))
