"""The macro-averaged MaxExp for maps too large to sort.

One pass over the raster counts each map's cells in bins, with their mean and spread. That gives
the expected score of cutting at every bin edge. Further passes split only the two bins beside the
best edge, until nothing that matters is left to gain. Memory does not grow with the cells.
"""

from typing import NamedTuple

import dask.array as da
import numpy as np

from sdmkit.binarize.compiling import kernel, read_only
from sdmkit.binarize.maxexp.quadrature import score_rule
from sdmkit.binarize.scores import Score
from sdmkit.core.checks import require_unit_range
from sdmkit.core.cores import compute

# A cell's key is the bits of its odds: an integer that rises with p, fine both near 0 and near 1.
# A pass has two windows of _BINS bins. The first pass spans all keys, eight bins to a doubling.
_BINS = 512
_LEAST_ODDS, _MOST_ODDS = 2.0**-75, np.nextafter(2.0**53, 0)
_FIRST_STEP = 2**49
_MOST_PASSES = 5
_TOLERANCE = 2e-7


class _Bins(NamedTuple):
    """The occupied bins of one map, from the most probable down."""

    key: np.ndarray
    step: np.ndarray
    cells: np.ndarray
    mean: np.ndarray
    spread: np.ndarray


def best_cuts(maps: da.Array, cell_dims: int, score: Score) -> np.ndarray:
    """For each map, whose cells are the last axes: the lowest odds kept, k, the expected score."""
    shape = maps.shape[:-cell_dims]
    lowest = np.float64(_LEAST_ODDS).view(np.int64)
    first = [[lowest, _FIRST_STEP], [lowest + _BINS * _FIRST_STEP, _FIRST_STEP]]
    windows = np.tile(np.array(first, np.int64), (*shape, 1, 1))
    cuts = np.full((*shape, 3), np.nan)
    unsettled = {index: np.empty((5, 0)) for index in np.ndindex(shape)}
    for _ in range(_MOST_PASSES):
        sums = _scan(maps, windows)
        for index in list(unsettled):
            bins = _merge(unsettled.pop(index), windows[index], sums[index])
            windows[index] = [0, 1]
            if bins.shape[1]:
                cuts[index], beside = _choose(_Bins(*bins), score)
                if len(beside):
                    keys, steps = bins[:2, beside]
                    windows[index][: len(beside)] = np.column_stack([keys, steps / _BINS])
                    unsettled[index] = np.delete(bins, beside, axis=1)
        if not unsettled:
            break
    return cuts


def reaches(values: np.ndarray, odds: np.ndarray) -> np.ndarray:
    """Presence where the odds of ``values`` reach ``odds``, computed as for the bins."""
    with np.errstate(divide="ignore"):
        own = np.maximum(values / (1 - values.astype(np.float64)), _LEAST_ODDS)
    presence = (np.minimum(own, _MOST_ODDS) >= odds).astype(np.float32)
    presence[np.isnan(values)] = np.nan
    return presence


def _scan(maps: da.Array, windows: np.ndarray) -> np.ndarray:
    """One pass: (..., bins, 3) with the count, sum and sum of squares above each bin's edge."""
    outer = windows.ndim - 2
    axes, cells = [f"axis{i}" for i in range(maps.ndim)], range(outer, maps.ndim)
    parts = da.blockwise(
        _scan_block,
        [*axes, "bin", "sum"],
        *(maps, axes),
        *(da.from_array(windows.copy(), (*maps.chunks[:outer], 2, 2)), [*axes[:outer], "w", "v"]),
        new_axes={"bin": 2 * _BINS, "sum": 3},
        adjust_chunks=dict.fromkeys(axes[outer:], 1),
        concatenate=True,
        meta=np.empty((0,) * (maps.ndim + 2)),
    )
    # In pairs, as with thousands of species each partial sum is as large as a block.
    for axis in reversed(cells):
        parts = parts.sum(axis=axis, split_every=2)
    return compute(parts)[0]


def _scan_block(block: np.ndarray, windows: np.ndarray) -> np.ndarray:
    outer = windows.shape[:-2]
    rows = np.ascontiguousarray(block).reshape(int(np.prod(outer)), -1)
    require_unit_range(rows)
    sums = np.zeros((len(rows), 2 * _BINS, 3))
    for row, window, found in zip(rows, windows.reshape(-1, 2, 2), sums, strict=True):
        if window[0, 0]:
            _count(read_only(row), window.copy(), _edges(window)[1], found)
    return sums.reshape(*outer, *(1,) * (block.ndim - len(outer)), 2 * _BINS, 3)


@kernel
def _count(row: np.ndarray, windows: np.ndarray, edges: np.ndarray, sums: np.ndarray) -> None:
    for value in row:
        p = np.float64(abs(value))
        if np.isnan(p):
            continue
        key = np.float64(min(max(p / (1 - p), _LEAST_ODDS), _MOST_ODDS)).view(np.int64)
        for window in range(2):
            above, step = key - windows[window, 0], windows[window, 1]
            if 0 <= above < _BINS * step:
                at = window * _BINS + above // step
                excess = p - edges[at]  # Small numbers keep the spread clear of rounding.
                sums[at, 0] += 1
                sums[at, 1] += excess
                sums[at, 2] += excess * excess


def _edges(windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The key and the probability at which each bin starts."""
    keys = (windows[:, :1] + windows[:, 1:] * np.arange(_BINS)).ravel()
    odds = keys.view(np.float64)
    return keys, odds / (1 + odds)


def _merge(kept: np.ndarray, windows: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """The rows of `_Bins`. Keys are multiples of 2¹³, which float64 holds exactly."""
    occupied = sums[:, 0] > 0
    keys, edges = (part[occupied] for part in _edges(windows))
    cells = sums[occupied, 0]
    excess, square = sums[occupied, 1:].T / cells
    mean = np.clip(edges + excess, 0, 1)
    spread = np.minimum(np.sqrt(np.maximum(square - excess**2, 0)), np.minimum(mean, 1 - mean))
    steps = windows[:, 1].repeat(_BINS)[occupied]
    bins = np.hstack([kept, [keys, steps, cells, mean, spread]])
    return bins[:, np.argsort(-bins[0])]


def _choose(bins: _Bins, score: Score) -> tuple[tuple[float, float, float], np.ndarray]:
    """The best cut, and the bins beside it that are still worth splitting."""
    # Half of a bin's cells at each of mean ± spread have its count, mean and variance.
    p = np.column_stack([bins.mean + bins.spread, bins.mean - bins.spread]).ravel()
    curve, empty = _expected_scores(p, bins.cells.repeat(2) / 2, score)
    last = int(curve[1::2].argmax())
    k, best = bins.cells[: last + 1].sum(), curve[2 * last + 1]
    expected_cells = bins.cells @ bins.mean
    beside = np.arange(last, min(last + 2, len(bins.key)))
    # About the most that moving some of these cells across the cut could gain.
    slope = 2 / (1 + min(k, expected_cells, bins.cells.sum() - expected_cells))
    if slope * (bins.cells * bins.spread)[beside].sum() < _TOLERANCE:
        beside = beside[:0]
    odds = np.int64(bins.key[last]).view(np.float64)
    cut = (np.inf, 0, empty) if empty >= best else (odds, k, best)
    return cut, beside


def _expected_scores(p: np.ndarray, cells: np.ndarray, score: Score) -> tuple[np.ndarray, float]:
    """The formulas of `expectation` for groups of equal cells: after each group, and for none."""
    weight, z, one_minus_z, decay = score_rule(score, int(cells.sum()))
    k, p, cells = cells.cumsum()[:, None], p[:, None], cells[:, None]

    def factors(q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return cells * np.log1p(-q * one_minus_z), cells * q * z / (1 - q + q * z)

    logs, hits = factors(p)
    mass = weight * np.exp(logs.sum(axis=0))
    if score.family == "tss":
        absent_logs, losses = factors(1 - p)
        gains = hits @ mass - losses @ (weight * np.exp(absent_logs.sum(axis=0)))
        all_present = np.prod(p**cells)
        return gains.cumsum() - all_present, -all_present
    if score.family == "f":
        curve = (decay**k * hits.cumsum(axis=0)) @ mass
    else:
        tails = np.exp(logs[::-1].cumsum(axis=0)[::-1] - logs)
        curve = (cells * p).cumsum() * ((decay**k * tails) @ weight)
    return curve, score.empty_score * np.prod((1 - p) ** cells)
