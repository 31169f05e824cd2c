"""One pass over some of a raster's chunks, each read once with all its layers."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import override

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.delayed import Delayed

from sdmkit.core.cores import compute
from sdmkit.data.rasters.cube import reader_of
from sdmkit.data.rasters.grids import Grid

#: A chunk's values of shape (*extra, y, x), for each variable.
type Blocks = Sequence[np.ndarray]

#: The most that the chunks computed together may return, in bytes.
BATCH_BYTES = 2**26
#: The most chunks computed together. Dask's time to prepare them grows with the square of this.
BATCH_CHUNKS = 2048
#: Reading one cell of a file costs as much as reading this many in a chunk.
CELL_COST = 2**14
#: Cells that a task reads one by one. Each may leave a block in GDAL's cache until it ends.
SCATTERED_CELLS = 128


@dataclass(frozen=True)
class Chunk:
    """A window of the grid, and the wanted cells in it."""

    grid: Grid
    rows: slice
    cols: slice
    #: The numbers of the wanted cells on the whole grid.
    cells: np.ndarray
    #: Where they stand in the list of all wanted cells.
    positions: np.ndarray

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.stop - self.rows.start, self.cols.stop - self.cols.start

    def local(self, cells: np.ndarray) -> np.ndarray:
        """The row-major numbers of cells within the chunk."""
        rows, cols = np.divmod(cells, self.grid.width)
        return (rows - self.rows.start) * self.shape[1] + cols - self.cols.start

    def values_at(self, cells: np.ndarray, blocks: Blocks) -> list[np.ndarray]:
        """Each block's values of shape (cell, *extra)."""
        local = self.local(cells)
        flat = (block.reshape(*block.shape[:-2], -1) for block in blocks)
        return [np.moveaxis(block.take(local, axis=-1), -1, 0) for block in flat]


@dataclass(frozen=True)
class ScatteredCells(Chunk):
    """Cells from anywhere, in order, as one row: too few for their chunks to be worth reading."""

    @override
    def local(self, cells: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.cells, cells)


class ChunkReader:
    """Runs a function on chunks of the variables of a north-up raster."""

    def __init__(self, variables: Iterable[xr.Variable], grid: Grid) -> None:
        arrays = [da.asarray(variable.transpose(..., "y", "x").data) for variable in variables]
        chunks = arrays[0].chunks[-2:]
        self.grid = grid
        self.arrays = [array.rechunk((*[-1] * (array.ndim - 2), *chunks)) for array in arrays]
        self._row_edges, self._col_edges = (np.cumsum([0, *sizes]) for sizes in chunks)
        self._cell_bytes = sum(array.itemsize * math.prod(array.shape[:-2]) for array in arrays)
        readers = map(reader_of, arrays)
        self._cell_readers = [each for each in readers if each and each.aligned.can_read_cells]

    def all_chunks(self, cells: np.ndarray) -> list[Chunk]:
        """Every chunk, with those of ``cells`` that it holds. A cell of -1 is in none."""
        row_spans, col_spans = (
            [slice(*ends) for ends in itertools.pairwise(edges.tolist())]
            for edges in (self._row_edges, self._col_edges)
        )
        windows = list(itertools.product(row_spans, col_spans))
        inside = np.flatnonzero(cells >= 0)
        rows, cols = np.divmod(cells[inside], self.grid.width)
        chunk_row = np.repeat(np.arange(len(row_spans)), np.diff(self._row_edges))
        chunk_col = np.repeat(np.arange(len(col_spans)), np.diff(self._col_edges))
        numbers = chunk_row[rows] * len(col_spans) + chunk_col[cols]
        # NumPy sorts small integers by radix, in linear time.
        order = np.argsort(numbers.astype(np.min_scalar_type(len(windows))), kind="stable")
        ends = np.cumsum(np.bincount(numbers, minlength=len(windows)))
        groups = np.split(inside[order], ends[:-1])
        return [
            Chunk(self.grid, *window, cells[positions], positions)
            for window, positions in zip(windows, groups, strict=True)
        ]

    def chunks_with(self, cells: np.ndarray) -> list[Chunk]:
        """The least that must be read to get ``cells``."""
        chunks = [chunk for chunk in self.all_chunks(cells) if chunk.cells.size]
        if len(self._cell_readers) < len(self.arrays):
            return chunks
        needed, scattered = [], []
        for chunk in chunks:
            if chunk.cells.size * CELL_COST < math.prod(chunk.shape):
                scattered += chunk.positions.tolist()
            else:
                needed.append(chunk)
        for batch in itertools.batched(scattered, SCATTERED_CELLS, strict=False):
            positions = np.array(sorted(batch, key=cells.item))
            one_row = slice(0, 1), slice(0, positions.size)
            needed.append(ScatteredCells(self.grid, *one_row, cells[positions], positions))
        return needed

    def batches(
        self, chunks: list[Chunk], more_cells: Callable[[Chunk], float] = lambda chunk: 0
    ) -> Iterator[list[Chunk]]:
        """Groups of chunks whose wanted cells, and ``more_cells`` of each, fit in memory."""
        batch, cells = [], 0.0
        for chunk in chunks:
            batch.append(chunk)
            cells += chunk.cells.size + more_cells(chunk)
            if cells * self._cell_bytes >= BATCH_BYTES or len(batch) == BATCH_CHUNKS:
                yield batch
                batch, cells = [], 0.0
        if batch:
            yield batch

    def run[T](self, function: Callable[[Chunk, Blocks], T], chunks: list[Chunk]) -> list[T]:
        """``function(chunk, blocks)`` for each chunk, on dask's current scheduler."""
        results = [
            dask.delayed(partial(function, chunk), pure=False)(self._blocks_of(chunk))
            for chunk in chunks
        ]
        return list(compute(*results))

    def _blocks_of(self, chunk: Chunk) -> Delayed:
        if isinstance(chunk, ScatteredCells):
            return self._read_one_by_one(chunk.cells)
        row = np.searchsorted(self._row_edges, chunk.rows.start)
        col = np.searchsorted(self._col_edges, chunk.cols.start)
        return self._all_blocks[row, col]

    @cached_property
    def _all_blocks(self) -> np.ndarray:
        """For each row and column of chunks, a task that gives its `Blocks`."""
        meta = np.empty((0,) * max(array.ndim for array in self.arrays), object)
        together = da.map_blocks(_as_blocks, *self.arrays, meta=meta)
        return together.to_delayed().reshape(together.numblocks[-2:])

    def _read_one_by_one(self, cells: np.ndarray) -> Delayed:
        files = dict.fromkeys(reader.aligned for reader in self._cell_readers)
        values = {file: dask.delayed(file.read_cells, pure=False)(cells) for file in files}
        blocks = [values[reader.aligned][reader.position] for reader in self._cell_readers]
        return dask.delayed(_as_blocks)(*blocks)


def _as_blocks(*blocks: np.ndarray) -> Blocks:
    return blocks
