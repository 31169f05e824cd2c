"""Values of one grid on the cells of another.

Each cell's coordinates are converted exactly. GDAL's warper interpolates them across the window
it is given, which would make a map depend on its chunks.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sdmkit.data.grids import Grid, cell_index, project

#: Reads rows and columns of the source, as (..., rows, columns).
ReadWindow = Callable[[slice, slice], np.ndarray]

#: Source values handled at a time.
PIECE = 2**21
#: Most points along each side of a cell that stand for it.
MOST_POINTS = 256


@dataclass(frozen=True)
class Resampler:
    """``points`` is how many places in each target cell are looked up, down and across."""

    source: Grid
    target: Grid
    method: str
    points: tuple[int, int] = (1, 1)

    @classmethod
    def between(cls, source: Grid, target: Grid, *, categorical: bool) -> Resampler:
        if target.offset_in(source) is not None:
            return cls(source, target, "nearest")
        down, across = (min(math.ceil(r - 0.01), MOST_POINTS) for r in cell_ratio(source, target))
        if max(cell_ratio(source, target)) < 1.5:
            return cls(source, target, "nearest" if categorical else "bilinear")
        return cls(source, target, "mode" if categorical else "mean", (down or 1, across or 1))

    def fill(self, out: np.ndarray, read: ReadWindow, rows: slice, cols: slice) -> None:
        """Write the target's window into ``out``, leaving what the source doesn't cover."""
        cells = max(1, PIECE // (math.prod(self.points) * math.prod(out.shape[:-2])))
        width = min(out.shape[-1], cells)
        height = max(1, cells // width)
        for top, left in itertools.product(
            range(0, out.shape[-2], height), range(0, out.shape[-1], width)
        ):
            piece = out[..., top : top + height, left : left + width]
            at = _positions(self, rows.start + top, cols.start + left, *piece.shape[-2:])
            if (values := self._resample(read, *at)) is not None:
                piece[...] = values

    def _resample(self, read: ReadWindow, rows: np.ndarray, cols: np.ndarray) -> np.ndarray | None:
        row, col = cell_index(rows, self.source.height), cell_index(cols, self.source.width)
        inside = (row >= 0) & (col >= 0)
        if not inside.any():
            return None
        margin = int(self.method == "bilinear")
        down = _span(row, inside, margin, self.source.height)
        across = _span(col, inside, margin, self.source.width)
        window = read(down, across)
        nearest = np.where(inside, _at(window, row - down.start, col - across.start), np.nan)
        if self.method == "nearest":
            return nearest
        if self.method == "bilinear":
            rows = np.where(row >= 0, rows - down.start, 0)
            cols = np.where(col >= 0, cols - across.start, 0)
            return np.where(np.isnan(nearest), np.nan, _bilinear(window, rows, cols))
        *lead, height, width = nearest.shape
        tall, wide = self.points
        by_cell = nearest.reshape(*lead, height // tall, tall, width // wide, wide).swapaxes(-3, -2)
        by_cell = by_cell.reshape(*by_cell.shape[:-2], -1)
        return _mode(by_cell) if self.method == "mode" else _mean(by_cell)


@lru_cache(maxsize=64)
def cell_ratio(source: Grid, target: Grid) -> tuple[float, float]:
    """How many source cells a typical target cell spans, down and across."""
    rows, cols = np.meshgrid(*(np.linspace(0, n - 1, 15) for n in (target.height, target.width)))

    def position(down: float, across: float) -> np.ndarray:
        x, y = project(target.x(cols + across), target.y(rows + down), target.wkt, source.wkt)
        return np.array([y / source.dy, x / source.dx])

    with np.errstate(invalid="ignore"):
        spans = np.array(
            [np.hypot(*(position(*to) - position(0, 0))) for to in ((0.1, 0), (0, 0.1))]
        )
    known = np.isfinite(spans).all(axis=0)
    covered = known & (locate_centres(source, target, rows, cols) >= 0)
    if not known.any():
        return 1.0, 1.0
    down, across = 10 * np.median(spans[:, covered if covered.any() else known], axis=1)
    return float(down), float(across)


def locate_centres(source: Grid, target: Grid, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """The source's cells under the centres of some of the target's."""
    return source.cells(*project(target.x(cols), target.y(rows), target.wkt, source.wkt))


# The layers of a chunk are read one after another, and converting coordinates is the slow part.
@lru_cache(maxsize=4)
def _positions(
    resampler: Resampler, top: int, left: int, height: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    target, (tall, wide) = resampler.target, resampler.points
    y = target.y((np.arange(top * tall, (top + height) * tall) + 0.5) / tall - 0.5)
    x = target.x((np.arange(left * wide, (left + width) * wide) + 0.5) / wide - 0.5)
    return resampler.source.position(
        *project(x[None], y[:, None], target.wkt, resampler.source.wkt)
    )


def _span(index: np.ndarray, inside: np.ndarray, margin: int, size: int) -> slice:
    used = np.broadcast_to(index, inside.shape)[inside]
    return slice(max(int(used.min()) - margin, 0), min(int(used.max()) + 1 + margin, size))


def _at(window: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    height, width = window.shape[-2:]
    flat = rows.clip(0, height - 1) * width + cols.clip(0, width - 1)
    return window.reshape(*window.shape[:-2], -1).take(flat, axis=-1)


def _bilinear(window: np.ndarray, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Missing neighbours give their weight to the others, so coasts don't erode."""
    (top, down), (left, across) = np.divmod(rows - 0.5, 1), np.divmod(cols - 0.5, 1)
    top, left = top.astype(np.int64), left.astype(np.int64)
    total = weights = np.zeros(())
    for i, j in itertools.product((0, 1), repeat=2):
        values = _at(window, top + i, left + j)
        weight = (down if i else 1 - down) * (across if j else 1 - across) * ~np.isnan(values)
        total, weights = total + weight * np.nan_to_num(values), weights + weight
    with np.errstate(invalid="ignore"):
        return total / weights


def _mean(values: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=-1, dtype=np.float64) / (~np.isnan(values)).sum(axis=-1)


def _mode(values: np.ndarray) -> np.ndarray:
    """The commonest value on the last axis; the lowest code wins a tie."""
    ordered = np.sort(values, axis=-1)
    place = np.arange(ordered.shape[-1], dtype=np.int32)
    # NaN differs from itself and sorts last, so it wins only where there is nothing else.
    starts = np.where(np.diff(ordered, axis=-1, prepend=np.nan) != 0, place, 0)
    longest = (place - np.maximum.accumulate(starts, axis=-1)).argmax(axis=-1)
    return np.take_along_axis(ordered, longest[..., None], axis=-1)[..., 0]
