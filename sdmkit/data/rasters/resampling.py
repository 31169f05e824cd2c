"""Values of one grid on the cells of another.

Each cell's centre is converted exactly. GDAL's warper interpolates centres across the window
it is given, which would make a map depend on its chunks.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sdmkit.data.crs import project, transformer
from sdmkit.data.rasters.grids import Grid, cell_index

#: Reads rows and columns of the source, as (..., rows, columns).
type ReadWindow = Callable[[slice, slice], np.ndarray]

#: Source values handled at a time.
PIECE_VALUES = 2**21
#: Most points along each side of a cell that stand for it.
MOST_POINTS = 256
#: In cells: the step over which a projection's local stretch is measured.
SMALL_STEP = 1e-3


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
        ratios = cell_ratio(source, target)
        if max(ratios) < 1.5:
            return cls(source, target, "nearest" if categorical else "bilinear")
        down, across = (min(math.ceil(ratio - 0.01), MOST_POINTS) for ratio in ratios)
        return cls(source, target, "mode" if categorical else "mean", (down or 1, across or 1))

    def fill(self, out: np.ndarray, read: ReadWindow, rows: slice, cols: slice) -> None:
        """Write the target's window into ``out``, leaving what the source doesn't cover."""
        cells = max(1, PIECE_VALUES // (math.prod(self.points) * math.prod(out.shape[:-2])))
        width = min(out.shape[-1], cells)
        height = max(1, cells // width)
        for top, left in itertools.product(
            range(0, out.shape[-2], height), range(0, out.shape[-1], width)
        ):
            piece = ..., slice(top, top + height), slice(left, left + width)
            values = self._resample(read, *self._positions(rows, cols, piece))
            if values is not None:
                out[piece] = values

    def _positions(self, rows: slice, cols: slice, piece: tuple) -> tuple[np.ndarray, np.ndarray]:
        """Source rows and columns under a piece of a window, as (*points, rows, columns)."""
        down, across = ((np.arange(n) + 0.5) / n - 0.5 for n in self.points)
        down, across = down[:, None, None, None], across[None, :, None, None]
        if transformer(self.target.wkt, self.source.wkt) is None:
            row, col = np.r_[rows][piece[1], None], np.r_[cols][piece[2]]
            return self.source.position(self.target.x(col + across), self.target.y(row + down))
        converted = _converted_window(self, rows, cols)[piece]
        if self.points == (1, 1):
            return self.source.position(*converted[0, :, None, None])
        centre, per_row, per_col = converted
        with np.errstate(invalid="ignore"):
            x, y = (centre[i] + down * per_row[i] + across * per_col[i] for i in (0, 1))
        return self.source.position(x, y)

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
        if self.method == "bilinear":
            rows = np.where(row >= 0, rows - down.start, 0)
            cols = np.where(col >= 0, cols - across.start, 0)
            nearest = np.where(np.isnan(nearest), np.nan, _bilinear(window, rows, cols))
        by_point = nearest.reshape(*window.shape[:-2], -1, *nearest.shape[-2:])
        if self.points == (1, 1):
            return by_point[..., 0, :, :]
        return _mode(np.moveaxis(by_point, -3, -1)) if self.method == "mode" else _mean(by_point)


@lru_cache(maxsize=64)
def cell_ratio(source: Grid, target: Grid) -> tuple[float, float]:
    """How many source cells a typical target cell spans, down and across."""
    rows, cols = np.meshgrid(*(np.linspace(0, n - 1, 15) for n in (target.height, target.width)))

    steps = _centres_and_steps(source, target, rows, cols)[1:]
    spans = np.hypot(steps[:, 0] / source.dx, steps[:, 1] / source.dy)
    known = np.isfinite(spans).all(axis=0)
    covered = known & (locate_centres(source, target, rows, cols) >= 0)
    if not known.any():
        return 1.0, 1.0
    down, across = np.median(spans[:, covered if covered.any() else known], axis=1)
    return float(down), float(across)


def locate_centres(source: Grid, target: Grid, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """The source's cells under the centres of some of the target's."""
    return source.cells(*project(target.x(cols), target.y(rows), target.wkt, source.wkt))


def _centres_and_steps(
    source: Grid, target: Grid, rows: np.ndarray, cols: np.ndarray
) -> np.ndarray:
    """The source's x and y at target cells' centres, and their change per row and per column."""
    places = np.array(
        [
            project(target.x(cols + across), target.y(rows + down), target.wkt, source.wkt)
            for down, across in ((0, 0), (SMALL_STEP, 0), (0, SMALL_STEP))
        ]
    )
    centres, steps = places[0], places[1:]
    with np.errstate(invalid="ignore"):
        steps -= centres
        if source.in_degrees:  # a step may cross the date line
            steps[:, 0] -= 360 * np.round(steps[:, 0] / 360)
    steps /= SMALL_STEP
    return places


# The layers of a chunk are read one after another, and converting coordinates is the slow part.
@lru_cache(maxsize=4)
def _converted_window(resampler: Resampler, rows: slice, cols: slice) -> np.ndarray:
    """A window's `_centres_and_steps`, or only the centres where one point stands for a cell."""
    source, target = resampler.source, resampler.target
    row, col = np.mgrid[rows, cols]
    if resampler.points != (1, 1):
        return _centres_and_steps(source, target, row, col)
    return np.array([project(target.x(col), target.y(row), target.wkt, source.wkt)])


def _span(index: np.ndarray, inside: np.ndarray, margin: int, size: int) -> slice:
    """The part of an axis that the points inside the source need."""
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
        return np.nansum(values, axis=-3, dtype=np.float64) / (~np.isnan(values)).sum(axis=-3)


def _mode(values: np.ndarray) -> np.ndarray:
    """The commonest value on the last axis; the lowest code wins a tie."""
    ordered = np.sort(values, axis=-1)
    place = np.arange(ordered.shape[-1], dtype=np.int32)
    # NaN differs from itself and sorts last, so it wins only where there is nothing else.
    starts_run = np.diff(ordered, axis=-1, prepend=np.nan) != 0
    run_start = np.maximum.accumulate(np.where(starts_run, place, 0), axis=-1)
    longest = (place - run_start).argmax(axis=-1)
    return np.take_along_axis(ordered, longest[..., None], axis=-1)[..., 0]
