"""Choosing one grid for layers that lie on several, and reading the layers on it."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import shapely

from sdmkit.data.rasters import regions
from sdmkit.data.rasters.directions import fill_circular, is_circular
from sdmkit.data.rasters.grids import Grid
from sdmkit.data.rasters.layers import Layer, Window
from sdmkit.data.rasters.layers_gdal import GdalStore
from sdmkit.data.rasters.resampling import Resampler, cell_ratio, locate_centres


def common_grid(layers: Sequence[Layer]) -> Grid:
    """The grid that most layers share; of several such, the one with the largest cells."""
    votes: Counter[Grid] = Counter()
    for layer in sorted(layers, key=lambda layer: (layer.grid.wkt is None, str(layer.name))):
        same = (grid for grid in votes if _same(grid, layer.grid))
        votes[next(same, layer.grid)] += 1
    best, *tied = (grid for grid, n in votes.items() if n == max(votes.values()))
    for grid in tied:
        if math.prod(cell_ratio(best, grid)) > 1.01:
            best = grid
    return best


def _same(first: Grid, second: Grid) -> bool:
    same_size = (first.height, first.width) == (second.height, second.width)
    return same_size and first.corner_in(second) == (0, 0)


def share_crs(layers: Sequence[Layer], grid: Grid) -> Grid:
    """Give a CRS to the grids that lack one and have the cell edges of a grid that has one."""
    distinct = dict.fromkeys([grid, *(layer.grid for layer in layers)])
    known = [each for each in distinct if each.wkt]

    def complete(lacking: Grid, origin: str) -> Grid:
        if lacking.wkt or not known:
            return lacking
        for other in known:
            if lacking.offset_in(other) is not None:
                return replace(lacking, wkt=other.wkt)
        raise ValueError(
            f"Expected a CRS in {origin}, to align it with the grid at {known[0]}, found none. "
            "Name it with crs=."
        )

    for layer in layers:
        layer.grid = complete(layer.grid, layer.origin)
    return complete(grid, "like=")


def require_overlap(layers: Sequence[Layer], grid: Grid) -> None:
    def reaches(source: Grid, target: Grid) -> bool:
        rows, cols = (np.linspace(0, n - 1, min(n, 200)) for n in (target.height, target.width))
        return bool((locate_centres(source, target, rows[:, None], cols[None]) >= 0).any())

    for source, origin in {layer.grid: layer.origin for layer in layers}.items():
        if source != grid and not reaches(source, grid) and not reaches(grid, source):
            raise ValueError(
                f"Expected {origin} to overlap the grid at {grid}, found it at {source}. "
                "Check its CRS. Tiles of one layer must first be joined, as with gdalbuildvrt."
            )


@dataclass(eq=False)
class AlignedLayers:
    """Layers of one store as an array on ``grid``, which is missing beyond ``outline``."""

    layers: list[Layer]
    grid: Grid
    outline: shapely.Geometry | None
    #: Where ``grid`` starts in the layers. With a resampler it is their own corner.
    corner: tuple[int, int] = (0, 0)
    resampler: Resampler | None = None

    @classmethod
    def of(cls, layers: list[Layer], grid: Grid, outline: shapely.Geometry | None) -> AlignedLayers:
        first = layers[0]
        corner = grid.corner_in(first.grid)
        if corner is not None:
            return cls(layers, grid, outline, corner)
        resampler = Resampler.between(first.grid, grid, categorical=first.categorical)
        return cls(layers, grid, outline, resampler=resampler)

    def __dask_tokenize__(self) -> object:
        identities = [layer.identity for layer in self.layers]
        return identities, repr(self.grid), shapely.to_wkb(self.outline)

    @property
    def stacked(self) -> bool:
        """Whether the first axis runs over several layers, which then have no extra dimensions."""
        return len(self.layers) > 1

    @property
    def shape(self) -> tuple[int, ...]:
        leading = [len(self.layers)] if self.stacked else self.layers[0].extra.values()
        return (*leading, self.grid.height, self.grid.width)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.layers[0].dtype)

    @property
    def can_read_cells(self) -> bool:
        is_window = self.resampler is None and self.outline is None
        return is_window and isinstance(self.layers[0].store, GdalStore)

    def read_cells(self, cells: np.ndarray) -> np.ndarray:
        """Values of (layer, 1, cell), from only the blocks of the file that hold the cells."""
        rows, cols = np.divmod(cells, self.grid.width)
        top, left = self.corner
        with self.layers[0].store.open() as read:
            values = [layer.read_cells(read, rows + top, cols + left) for layer in self.layers]
        return np.stack(values)[:, None]

    def read(self, window: Window) -> np.ndarray:
        *leading, rows, cols = window
        shape = [part.stop - part.start for part in window]
        outside = None
        if self.outline is not None:
            outside = regions.outside(self.outline, self.grid.window(rows, cols))
            if outside.all():
                return np.full(shape, np.nan, self.dtype)
        if self.resampler is None:
            values = self._read_store(leading, rows, cols)
        else:
            values = np.full(shape, np.nan, self.dtype)
            first, read = self.layers[0], partial(self._read_store, leading)
            if self.resampler.method != "nearest" and is_circular(first):
                fill_circular(values, first, self.resampler, read, rows, cols)
            else:
                self.resampler.fill(values, read, rows, cols)
        if outside is not None:
            values[..., outside] = np.nan
        return values

    def _read_store(self, leading: list[slice], rows: slice, cols: slice) -> np.ndarray:
        top, left = self.corner
        rows = slice(rows.start + top, rows.stop + top)
        cols = slice(cols.start + left, cols.stop + left)
        with self.layers[0].store.open() as read:
            if self.stacked:
                return np.stack([layer.read(read, (rows, cols)) for layer in self.layers])
            return self.layers[0].read(read, (*leading, rows, cols))
