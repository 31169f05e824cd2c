"""Layers as they look on the cube's grid: what each task of a cube reads from."""

from dataclasses import dataclass
from functools import partial
from operator import getitem
from typing import Any
from weakref import WeakKeyDictionary

import dask.array as da
import numpy as np

from sdmkit.data.rasters import regions
from sdmkit.data.rasters.grids import Grid
from sdmkit.data.rasters.layers import Layer, Window, read_together
from sdmkit.data.rasters.layers_gdal import GdalStore
from sdmkit.data.rasters.layers_xarray import ArrayStore
from sdmkit.data.rasters.resampling import Resampler

#: The dask names of the views that are plain windows of a file, while their graphs live.
_PLAIN: WeakKeyDictionary[View, str] = WeakKeyDictionary()


def plain_views(arrays: list[da.Array]) -> list[tuple[View, int]] | None:
    """Each array's view and its layer there, if all are windows of files, untouched since."""
    views = {name: view for view, name in _PLAIN.copy().items()}
    names = [array.name.partition("+") for array in arrays]
    if not all(name in views for name, _, _ in names):
        return None
    return [(views[name], int(layer or 0)) for name, _, layer in names]


@dataclass(eq=False)
class View:
    """Layers of one store as they look on ``grid``. Several have a leading axis."""

    layers: list[Layer]
    grid: Grid
    corner: tuple[int, int]
    resampler: Resampler | None
    outline: Any

    @property
    def shape(self) -> tuple[int, ...]:
        lead = [len(self.layers)] if len(self.layers) > 1 else self.layers[0].extra.values()
        return (*lead, self.grid.height, self.grid.width)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.layers[0].dtype)

    def arrays(self, chunks: tuple[tuple[int, ...], ...], name: str) -> list[da.Array]:
        """A lazy array for each layer."""
        first, several = self.layers[0], len(self.layers) > 1
        array = da.from_array(
            self,
            chunks=(*[-1] * several, *first.block[:-2], *chunks),
            name=name,
            getitem=_read_view,
            meta=np.empty((0,) * self.ndim, self.dtype),
            asarray=False,
            inline_array=not isinstance(first.store, ArrayStore) or first.store.light,
        )
        if isinstance(first.store, GdalStore) and not self.resampler and self.outline is None:
            _PLAIN[self] = name
        if not several:
            return [array]
        meta = np.empty((0, 0), self.dtype)
        return [
            array.map_blocks(getitem, i, drop_axis=0, name=f"{name}+{i}", meta=meta)
            for i in range(len(self.layers))
        ]

    def at(self, cells: np.ndarray) -> np.ndarray:
        """Values of (layer, 1, cell), from only the blocks of the file that hold the cells."""
        rows, cols = np.add(np.divmod(cells, self.grid.width), np.transpose([self.corner]))
        with self.layers[0].store.open() as read:
            return np.stack([layer.read_cells(read, rows, cols)[None] for layer in self.layers])

    def __getitem__(self, window: Window) -> np.ndarray:
        *lead, rows, cols = window
        shape = [part.stop - part.start for part in window]
        outside = None
        if self.outline is not None:
            outside = regions.outside(self.outline, self.grid.window(rows, cols))
            if outside.all():
                return np.full(shape, np.nan, self.dtype)
        if self.resampler is None:
            values = self._read(lead, rows, cols)
        else:
            values = np.full(shape, np.nan, self.dtype)
            self.resampler.fill(values, partial(self._read, lead), rows, cols)
        if outside is not None:
            values[..., outside] = np.nan
        return values

    def _read(self, lead: list[slice], rows: slice, cols: slice) -> np.ndarray:
        top, left = self.corner
        cells = slice(rows.start + top, rows.stop + top), slice(cols.start + left, cols.stop + left)
        if len(self.layers) > 1:
            return read_together(self.layers, cells)
        return read_together(self.layers, (*lead, *cells))[0]


def _read_view(view: View, window: Window) -> np.ndarray:
    # With its own getter, dask doesn't fold later indexing into the window.
    return view[window]
