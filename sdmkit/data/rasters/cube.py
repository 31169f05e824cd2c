"""Layers become one lazy Dataset on one grid."""

import weakref
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import getitem

import dask.array as da
import numpy as np
import shapely
import xarray as xr
from dask import delayed
from dask.tokenize import tokenize

from sdmkit.core.missing import Coding
from sdmkit.core.names import list_names
from sdmkit.data.rasters import regions
from sdmkit.data.rasters.alignment import AlignedLayers
from sdmkit.data.rasters.chunk_sizes import ChunkSizes, choose_chunks
from sdmkit.data.rasters.directions import is_circular
from sdmkit.data.rasters.grids import Grid
from sdmkit.data.rasters.layers import Layer
from sdmkit.data.rasters.layers_xarray import DECODED, ArrayStore


@dataclass(frozen=True)
class LayerReader:
    """The layers that a dask array of a cube is read from, and its place among them."""

    aligned: AlignedLayers
    position: int


#: The whole Earth at 30 m has 10¹² cells. Merely listing the chunks of more would fill memory.
MAX_CELLS, MAX_SIDE = 2 * 10**12, 10**7

#: For each living array that `build_cube` made: by its id, its token at that time and its reader.
_BUILT: dict[int, tuple[str, LayerReader | None]] = {}


def build_cube(
    layers: Sequence[Layer], grid: Grid, outline: shapely.Geometry | None = None
) -> xr.Dataset:
    """A variable of shape (*extra, y, x) on ``grid`` for each layer, missing beyond ``outline``."""
    _require_possible_size(grid, layers[0].origin)
    coords = _extra_coords(layers) | grid.coords()
    windows = {layer: _dask_window(layer, grid) for layer in layers}
    given = {layer: array for layer, array in windows.items() if array is not None}
    chunks = next(iter(given.values())).chunks[-2:] if given else choose_chunks(layers, grid)
    arrays = {
        layer: _decode_dask(layer, array, grid, chunks, outline) for layer, array in given.items()
    }
    for group in _read_together([layer for layer in layers if layer not in given]):
        arrays |= _lazy_arrays(AlignedLayers.of(group, grid, outline), chunks)
    encoding = {"grid_mapping": "spatial_ref", DECODED: True}
    variables = {
        layer.name: xr.Variable((*layer.extra, "y", "x"), arrays[layer], layer.attrs, encoding)
        for layer in layers
    }
    return xr.Dataset(variables, coords)


def _require_possible_size(grid: Grid, origin: str) -> None:
    if grid.height * grid.width > MAX_CELLS or max(grid.height, grid.width) > MAX_SIDE:
        raise ValueError(
            f"Expected a grid of at most {MAX_CELLS:,} cells and {MAX_SIDE:,} along a side for "
            f"{origin}, found {grid.height:,} by {grid.width:,}. Check the cell size and its "
            "unit, crop it with region=, or choose a coarser grid with like=."
        )


def reader_of(array: da.Array) -> LayerReader | None:
    """What reads ``array``, if `build_cube` made it and nothing was assigned to it since."""
    return _BUILT[id(array)][1] if _is_as_built(array) else None


def _is_as_built(array: da.Array) -> bool:
    return id(array) in _BUILT and _BUILT[id(array)][0] == tokenize(array)


def _remember(array: da.Array, reader: LayerReader | None = None) -> da.Array:
    _BUILT[id(array)] = tokenize(array), reader
    weakref.finalize(array, _BUILT.pop, id(array))
    return array


def _read_together(layers: Sequence[Layer]) -> list[list[Layer]]:
    """Groups of layers. The bands of an interleaved file form one, to be decompressed once."""
    groups: dict[Hashable, list[Layer]] = {}
    for layer in layers:
        together = layer.interleaved and not is_circular(layer)
        key = (layer.store.token, layer.dtype, layer.categorical) if together else layer
        groups.setdefault(key, []).append(layer)
    return list(groups.values())


def _lazy_arrays(aligned: AlignedLayers, chunks: ChunkSizes) -> dict[Layer, da.Array]:
    first = aligned.layers[0]
    leading = (-1,) if aligned.stacked else first.block[:-2]
    whole = da.from_array(
        aligned,
        chunks=(*leading, *chunks),
        name=f"covariate-{tokenize(aligned, chunks)}",
        # With a getter of our own, dask doesn't fold later indexing into the window.
        getitem=AlignedLayers.read,
        meta=np.empty((0,) * aligned.ndim, aligned.dtype),
        asarray=False,
        # A reference to a file can go into every task, but a caller's array is too large.
        inline_array=first.store.snapshot is not None,
    )
    arrays = {}
    meta = np.empty((0, 0), aligned.dtype)
    for i, layer in enumerate(aligned.layers):
        array = whole.map_blocks(getitem, i, drop_axis=0, meta=meta) if aligned.stacked else whole
        arrays[layer] = _remember(array, LayerReader(aligned, i))
    return arrays


def _dask_window(layer: Layer, grid: Grid) -> da.Array | None:
    """The part on ``grid`` of a layer that was given as a dask array and needs no resampling."""
    if not isinstance(layer.store, ArrayStore) or layer.store.variable.chunks is None:
        return None
    corner = grid.corner_in(layer.grid)
    if corner is None:
        return None
    top, left = corner
    array = layer.north_up(layer.store.variable.data)
    return array[..., top : top + grid.height, left : left + grid.width]


def _decode_dask(
    layer: Layer, array: da.Array, grid: Grid, chunks: ChunkSizes, outline: shapely.Geometry | None
) -> da.Array:
    array = array.rechunk((*array.chunks[:-2], *chunks))
    unchanged = layer.coding == Coding(suspects=()) and array.dtype == layer.dtype
    if unchanged and outline is None and _is_as_built(array):
        return array
    name = f"covariate-{tokenize(array, layer.identity, repr(grid), shapely.to_wkb(outline))}"
    # The layer holds the caller's whole array, so it is sent once, and not with each task.
    shared = delayed(layer, name=f"layer-{name}", traverse=False)
    meta = np.empty((0,) * array.ndim, layer.dtype)
    decode = partial(_decode_block, grid, outline)
    return _remember(array.map_blocks(decode, shared, name=name, meta=meta))


def _decode_block(
    grid: Grid, outline: shapely.Geometry | None, block: np.ndarray, layer: Layer, block_info: dict
) -> np.ndarray:
    with layer.store.open() as read:
        values = layer.decode(read, block)
    if outline is not None:
        rows, cols = (slice(*span) for span in block_info[0]["array-location"][-2:])
        values[..., regions.outside(outline, grid.window(rows, cols))] = np.nan
    return values


def _extra_coords(layers: Sequence[Layer]) -> dict[Hashable, xr.Variable]:
    """The labels of dimensions such as time, on which the layers must agree."""
    coords: dict[Hashable, xr.Variable] = {}
    sizes: dict[Hashable, int] = {}
    for layer in layers:
        # The first layer that has a dimension sets its size and its labels.
        coords, sizes = layer.coords | coords, layer.extra | sizes
        differ = [dim for dim, size in layer.extra.items() if size != sizes[dim]]
        differ += [name for name, labels in layer.coords.items() if not labels.equals(coords[name])]
        if differ:
            raise ValueError(
                f"Expected the same {list_names(dict.fromkeys(differ))} in all layers, found "
                f"another in {layer.name!r} of {layer.origin}. Select the steps they share first."
            )
    return coords
