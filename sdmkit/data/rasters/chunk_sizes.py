"""The chunks of a cube, which end where the blocks of its files do."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from sdmkit.data.rasters.grids import Grid
from sdmkit.data.rasters.layers import Layer

#: The heights of the chunks along y, and their widths along x.
type ChunkSizes = tuple[tuple[int, ...], tuple[int, ...]]
type Shape = tuple[int, int]

#: A chunk holds about this many cells, and at most about this many values of all layers.
CHUNK_CELLS, CHUNK_VALUES = 2**19, 2**25
FEWEST_CELLS = 2**12


def choose_chunks(layers: Sequence[Layer], grid: Grid) -> ChunkSizes:
    """Chunks for which few blocks of the files are decompressed twice."""
    values_per_cell = sum(math.prod(layer.extra.values()) for layer in layers)
    cells = min(CHUNK_CELLS, max(CHUNK_VALUES // values_per_cell, FEWEST_CELLS))
    # The blocks of a layer that is resampled can't match the chunks anyway.
    copied = [layer for layer in layers if grid.corner_in(layer.grid) is not None]
    blocks = [
        (min(layer.block[-2], grid.height), min(layer.block[-1], grid.width)) for layer in copied
    ]
    height, width = _best_shape(blocks or [(1, 1)], grid, cells)
    cut_rows = cut_cols = 0
    if copied:
        commonest, _ = Counter(blocks).most_common(1)[0]
        cut_rows, cut_cols = _cut_from_first_block(copied[blocks.index(commonest)], grid)
    return _split(grid.height, height, cut_rows), _split(grid.width, width, cut_cols)


def _cut_from_first_block(layer: Layer, grid: Grid) -> Shape:
    """The rows and columns of the file's block at the grid's corner that lie outside the grid."""
    top, left = grid.corner_in(layer.grid) or (0, 0)
    # Where a file is stored backwards, its blocks start at the far side.
    if layer.south_up:
        top -= layer.grid.height
    if layer.east_to_west:
        left -= layer.grid.width
    return top % layer.block[-2], left % layer.block[-1]


def _best_shape(blocks: list[Shape], grid: Grid, cells: int) -> Shape:
    """The shape that wastes least. Among equals, the nearest to a square of ``cells``."""

    def cost(shape: Shape) -> tuple[float, float]:
        height, width = shape
        waste = sum(
            _cells_read(height, block_height, grid.height)
            * _cells_read(width, block_width, grid.width)
            for block_height, block_width in blocks
        )
        from_size = abs(math.log(height * width / cells))
        from_square = abs(math.log(height / width))
        return round(waste, 6), from_size + 0.1 * from_square

    shapes = set()
    for block_height, block_width in set(blocks):
        for power in range(-6, 21):
            width = min(max(int(block_width * 2.0**power), 1), grid.width)
            rows = max(cells // width, 1)
            rows_of_whole_blocks = max(rows // block_height, 1) * block_height
            shapes |= {(min(height, grid.height), width) for height in (rows, rows_of_whole_blocks)}
    # Blocks of up to 2048 × 2048 are still read whole.
    smallest_block = min(map(math.prod, blocks))
    most_cells = max(2 * cells, min(8 * cells, smallest_block))
    return min((shape for shape in sorted(shapes) if math.prod(shape) <= most_cells), key=cost)


def _cells_read(chunk: int, block: int, whole: int) -> float:
    """Along an axis, the cells that are decompressed for each cell that is wanted."""
    return 1 if chunk >= whole else (chunk + block - math.gcd(chunk, block)) / chunk


def _split(size: int, step: int, cut: int) -> tuple[int, ...]:
    """Pieces of ``step``, of which the first is shorter by ``cut``."""
    if step >= size:
        return (size,)
    edges = [0, *range(step - cut % step, size, step), size]
    return tuple(np.diff(edges).tolist())
