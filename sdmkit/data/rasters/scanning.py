"""One pass over some of a raster's chunks, each read once with all its layers."""

import itertools
import math
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from operator import getitem
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.base import get_scheduler
from dask.highlevelgraph import HighLevelGraph
from dask.optimization import cull
from dask.task_spec import Task, TaskRef

from sdmkit.data.rasters.grids import Grid
from sdmkit.data.rasters.views import plain_views

#: The most that the tasks run together may return, in bytes.
BATCH_BYTES = 2**26
#: Reading one cell of a file costs as much as decoding this many in a chunk.
CELL_COST = 2**14
#: Cells that a task reads one by one. Each may leave a block in GDAL's cache until it ends.
SCATTERED_CELLS = 128


@dataclass(frozen=True)
class Chunk:
    """A window of the grid, and the wanted cells in it.

    ``cells`` are their numbers on the whole grid, and ``which`` their positions among all wanted.
    """

    grid: Grid
    rows: slice
    cols: slice
    cells: np.ndarray
    which: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.stop - self.rows.start, self.cols.stop - self.cols.start

    def local(self, cells: np.ndarray) -> np.ndarray:
        """The row-major places of cells within the chunk."""
        rows, cols = np.divmod(cells, self.grid.width)
        return (rows - self.rows.start) * self.shape[1] + cols - self.cols.start


@dataclass(frozen=True)
class Scattered(Chunk):
    """Cells from anywhere, in order, as one row: too few for their chunks to be worth reading."""

    def local(self, cells: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.cells, cells)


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
        self.edges = [[0, *itertools.accumulate(sizes)] for sizes in chunks]
        self._views = plain_views(self.arrays)
        self.cell_bytes = sum(a.dtype.itemsize * math.prod(a.shape[:-2]) for a in arrays)
        self._graph = dict(HighLevelGraph.merge(*(array.dask for array in self.arrays)))

    def chunks(self, cells: np.ndarray, *, everywhere: bool = False) -> list[Chunk]:
        """The chunks that hold some of ``cells``, or all chunks. A cell of -1 is in none."""
        spans = ([slice(*ends) for ends in itertools.pairwise(edges)] for edges in self.edges)
        windows = list(itertools.product(*spans))
        inside = np.flatnonzero(cells >= 0)
        rows, cols = np.divmod(cells[inside], self.grid.width)
        down, across = (np.repeat(np.arange(len(e) - 1), np.diff(e)) for e in self.edges)
        numbers = down[rows] * (len(self.edges[1]) - 1) + across[cols]
        # NumPy sorts small integers by radix, in linear time.
        order = np.argsort(numbers.astype(np.min_scalar_type(len(windows))), kind="stable")
        parts = np.split(inside[order], np.cumsum(np.bincount(numbers, minlength=len(windows))))
        chunks = [
            Chunk(self.grid, window[0], window[1], cells[which], which)
            for window, which in zip(windows, parts[:-1], strict=True)
            if which.size or everywhere
        ]
        return chunks if everywhere or not self._views else self._scatter(chunks, cells)

    def _scatter(self, chunks: list[Chunk], cells: np.ndarray) -> list[Chunk]:
        def few(chunk: Chunk) -> bool:
            return chunk.cells.size * CELL_COST < math.prod(chunk.shape)

        lone = np.array([i for chunk in filter(few, chunks) for i in chunk.which], np.intp)
        kept = list(itertools.filterfalse(few, chunks))
        for start in range(0, lone.size, SCATTERED_CELLS):
            which = lone[start : start + SCATTERED_CELLS]
            which = which[np.argsort(cells[which])]
            kept.append(
                Scattered(self.grid, slice(0, 1), slice(0, which.size), cells[which], which)
            )
        return kept

    def batches(
        self, chunks: list[Chunk], more: Callable[[Chunk], float] = lambda chunk: 0
    ) -> Iterator[list[Chunk]]:
        """Split chunks so that their cells, and ``more`` from each, fit in `BATCH_BYTES`."""
        start, cells = 0, 0.0
        for stop, chunk in enumerate(chunks, 1):
            cells += chunk.cells.size + more(chunk)
            if cells * self.cell_bytes >= BATCH_BYTES or stop == len(chunks):
                yield chunks[start:stop]
                start, cells = stop, 0

    def run(self, function: Callable[..., Any], chunks: list[Chunk]) -> list[Any]:
        """``function(chunk, *blocks)`` for each chunk, on dask's current scheduler."""
        name = f"scan-{uuid.uuid4().hex}"
        graph, keys = dict(self._graph), [(name, i) for i in range(len(chunks))]
        for key, chunk in zip(keys, chunks, strict=True):
            graph[key] = Task(key, function, chunk, *self._blocks(chunk, graph, key))
        return list(get_scheduler(collections=self.arrays)(cull(graph, keys)[0], keys))

    def _blocks(self, chunk: Chunk, graph: dict[Any, Any], key: tuple[str, int]) -> list[Any]:
        """What stands for the chunk's block of each variable. It may add tasks to ``graph``."""
        if not isinstance(chunk, Scattered) or not self._views:
            at = self.edges[0].index(chunk.rows.start), self.edges[1].index(chunk.cols.start)
            return [TaskRef((array.name, *[0] * (array.ndim - 2), *at)) for array in self.arrays]
        reads = {view: (f"cells-{key[0]}", key[1], i) for i, (view, _) in enumerate(self._views)}
        graph.update({read: Task(read, view.at, chunk.cells) for view, read in reads.items()})
        return [Task(None, getitem, TaskRef(reads[view]), layer) for view, layer in self._views]
