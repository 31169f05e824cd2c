"""Layers on any grids become lazy arrays on one grid, in chunks that suit their files."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.tokenize import tokenize

from sdmkit.data.rasters import regions
from sdmkit.data.rasters.grids import Grid
from sdmkit.data.rasters.layers import Layer
from sdmkit.data.rasters.layers_xarray import ArrayStore
from sdmkit.data.rasters.resampling import Resampler, cell_ratio, locate_centres
from sdmkit.data.rasters.views import View

type Chunks = tuple[tuple[int, ...], tuple[int, ...]]

#: A chunk holds about this many cells, and at most about this many values of all layers.
CHUNK_CELLS, CHUNK_VALUES = 2**19, 2**25
FEWEST_CELLS = 2**12
#: Starts the name of each dask array that is already decoded.
PREFIX = "covariate-"


def common_grid(layers: Sequence[Layer]) -> Grid:
    """The grid that most layers share; of several such, the one with the largest cells."""
    votes: Counter[Grid] = Counter()
    for layer in sorted(layers, key=lambda layer: (layer.grid.wkt is None, str(layer.name))):
        votes[next((grid for grid in votes if _same(grid, layer.grid)), layer.grid)] += 1
    best, *tied = (grid for grid, n in votes.items() if n == max(votes.values()))
    for grid in tied:
        if math.prod(cell_ratio(best, grid)) > 1.01:
            best = grid
    return best


def _same(first: Grid, second: Grid) -> bool:
    sizes = (first.height, first.width) == (second.height, second.width)
    return first == second or (sizes and first.offset_in(second) == (0, 0))


def share_crs(layers: Sequence[Layer], grid: Grid) -> Grid:
    """Give a CRS to the grids that lack one and have the cell edges of a grid that has one."""
    known = [g for g in dict.fromkeys([grid, *(layer.grid for layer in layers)]) if g.wkt]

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


def choose_chunks(layers: Sequence[Layer], grid: Grid) -> Chunks:
    """Chunks that end where the files' blocks do, so that few blocks are decoded twice."""
    direct = [(layer, at) for layer in layers if (at := _corner(layer, grid)) is not None]
    for layer, at in direct:
        if (array := _dask_window(layer, grid, at)) is not None:
            return array.chunks[-2:]
    depth = sum(math.prod(layer.extra.values()) for layer in layers)
    cells = min(CHUNK_CELLS, max(CHUNK_VALUES // depth, FEWEST_CELLS))
    blocks = [(min(la.block[-2], grid.height), min(la.block[-1], grid.width)) for la, _ in direct]
    height, width = _chunk_shape(blocks or [(1, 1)], grid, cells)
    top = left = 0
    if direct:
        layer, (top, left) = direct[blocks.index(Counter(blocks).most_common(1)[0][0])]
        top = (top - layer.grid.height * layer.flipped[0]) % layer.block[-2]
        left = (left - layer.grid.width * layer.flipped[1]) % layer.block[-1]
    return _split(grid.height, height, top), _split(grid.width, width, left)


def _chunk_shape(blocks: list[tuple[int, int]], grid: Grid, cells: int) -> tuple[int, int]:
    def decoded(size: int, block: int, whole: int) -> float:
        """Cells decoded for each one wanted, along an axis."""
        return 1 if size >= whole else (size + block - math.gcd(size, block)) / size

    def cost(shape: tuple[int, int]) -> tuple[float, float]:
        height, width = shape
        waste = [decoded(height, h, grid.height) * decoded(width, w, grid.width) for h, w in blocks]
        return round(sum(waste), 6), abs(math.log(height * width / cells)) + 0.1 * abs(
            math.log(height / width)
        )

    shapes = set()
    for tall, wide in set(blocks):
        for power in range(-6, 21):
            width = min(max(int(wide * 2.0**power), 1), grid.width)
            for height in (max(cells // width // tall, 1) * tall, max(cells // width, 1)):
                shapes.add((min(height, grid.height), width))
    # Blocks of up to 2048 × 2048 are still read whole.
    limit = max(2 * cells, min(8 * cells, *(h * w for h, w in blocks)))
    return min((shape for shape in sorted(shapes) if math.prod(shape) <= limit), key=cost)


def _split(size: int, step: int, skipped: int) -> tuple[int, ...]:
    if step >= size:
        return (size,)
    return tuple(np.diff([0, *range(step - skipped % step, size, step), size]).tolist())


def align(layers: Sequence[Layer], grid: Grid, chunks: Chunks, outline: Any) -> list[da.Array]:
    """A lazy array of shape (*extra, y, x) for each layer, missing beyond ``outline``."""
    groups: dict[Any, list[Layer]] = {}
    for layer in layers:
        together = (layer.store.token, layer.dtype, layer.categorical)
        groups.setdefault(together if layer.interleaved else layer, []).append(layer)
    arrays: dict[Layer, da.Array] = {}
    for group in groups.values():
        arrays.update(zip(group, _arrays(group, grid, chunks, outline), strict=True))
    return [arrays[layer] for layer in layers]


def _arrays(group: list[Layer], grid: Grid, chunks: Chunks, outline: Any) -> list[da.Array]:
    first = group[0]
    shape = None if outline is None else outline.wkb
    name = PREFIX + tokenize([layer.identity for layer in group], repr(grid), chunks, shape)
    corner = _corner(first, grid)
    if corner is not None and (array := _dask_window(first, grid, corner)) is not None:
        return [_decode_lazily(first, array, grid, chunks, outline, name)]
    resampler = None
    if corner is None:
        resampler = Resampler.between(first.grid, grid, categorical=first.categorical)
    return View(group, grid, corner or (0, 0), resampler, outline).arrays(chunks, name)


def _corner(layer: Layer, grid: Grid) -> tuple[int, int] | None:
    """Where ``grid`` starts in the layer, if it is simply a window of it."""
    corner = (0, 0) if grid == layer.grid else grid.offset_in(layer.grid)
    if corner is None or min(corner) < 0:
        return None
    fits = (
        corner[0] + grid.height <= layer.grid.height and corner[1] + grid.width <= layer.grid.width
    )
    return corner if fits else None


def _dask_window(layer: Layer, grid: Grid, corner: tuple[int, int]) -> da.Array | None:
    """The window of a layer that was given as a dask array, whose graph is kept."""
    if not isinstance(layer.store, ArrayStore) or layer.store.variable.chunks is None:
        return None
    down, across = (-1 if flip else 1 for flip in layer.flipped)
    top, left = corner
    array = layer.store.variable.data[..., ::down, ::across]
    return array[..., top : top + grid.height, left : left + grid.width]


def _decode_lazily(
    layer: Layer, array: da.Array, grid: Grid, chunks: Chunks, outline: Any, name: str
) -> da.Array:
    array = array.rechunk((*array.chunks[:-2], *chunks))
    if array.name.startswith(PREFIX) and array.dtype == layer.dtype and outline is None:
        return array
    decode = partial(_decode, layer.coding, layer.stored_dtype, layer.dtype, grid, outline)
    meta = np.empty((0,) * array.ndim, layer.dtype)
    return array.map_blocks(decode, name=name, meta=meta)


def _decode(
    coding: Any,
    stored: Any,
    dtype: type,
    grid: Grid,
    outline: Any,
    raw: Any,
    block_info: Any = None,
) -> np.ndarray:
    values = coding.decode(np.asarray(raw).view(stored), dtype)
    if outline is not None:
        rows, cols = (slice(*span) for span in block_info[0]["array-location"][-2:])
        values[..., regions.outside(outline, grid.window(rows, cols))] = np.nan
    return values
