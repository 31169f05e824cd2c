"""Keep the k highest values of each row, where a rule finds k from the sorted row.

Rows go through in tiles that fit the cache, so working memory is linear in the number of columns.
NumPy's vectorised sort orders a whole row faster than compiled code can select its head.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from sdmkit.binarize.compiling import kernel, read_only
from sdmkit.core.checks import require_unit_range

#: From rows sorted upwards and the number of values known in each, to k and an expected score.
type SizeRule = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

# A species-major array is read in runs of a tile's height, and short runs defeat the prefetcher.
_SHORTEST_RUN = 256


@dataclass(frozen=True)
class Ranking:
    """How to choose within rows.

    A row with a NaN is missing as a whole, unless ``skip_missing`` lets the rest compete.
    """

    rule: SizeRule
    probabilities: bool = True
    skip_missing: bool = False
    threads: int = 1
    tile_values: int = 2**17

    def presence(self, values: np.ndarray) -> np.ndarray:
        """Float32 0, 1 or NaN, laid out like ``values``. Among equals the first column wins."""
        values = _contiguous(values)
        presence = np.empty_like(values, np.float32)

        def mark(start: int, rising: np.ndarray, known: np.ndarray) -> None:
            sizes, _ = self.rule(rising, known)
            cutoffs, split = _find_cutoffs(rising, known, sizes)
            if values.flags.c_contiguous:
                _mark_rows(values, start, cutoffs, presence)
            else:
                _mark_columns(values.T, start, cutoffs, presence.T)
            if split.any():
                rows = np.flatnonzero(split)
                tied = values[start + rows] == cutoffs[rows, None]
                losers = tied & (tied.cumsum(axis=1, dtype=np.int32) > split[rows, None])
                presence[start + rows] -= losers

        self._each_tile(values, mark)
        return presence

    def details(self, values: np.ndarray) -> np.ndarray:
        """A column of k and a column of expected scores."""
        details = np.full((len(values), 2), np.nan)

        def record(start: int, rising: np.ndarray, known: np.ndarray) -> None:
            found = np.column_stack(self.rule(rising, known))
            details[start : start + len(rising)] = np.where(known[:, None] > 0, found, np.nan)

        self._each_tile(_contiguous(values), record)
        return details

    def _each_tile(
        self, values: np.ndarray, use: Callable[[int, np.ndarray, np.ndarray], None]
    ) -> None:
        if values.size == 0:
            return
        height = max(1, self.tile_values // values.shape[1])
        if height > 1 and not values.flags.c_contiguous:
            height = max(height, min(_SHORTEST_RUN, 16 * height))

        def run(start: int) -> None:
            rising = np.empty((min(height, len(values) - start), values.shape[1]), values.dtype)
            if values.flags.c_contiguous:
                rising[:] = values[start : start + height]
            else:
                _gather_rows(values.T, start, rising)
            rising.sort(axis=1)
            known, lowest, highest = _count_known(rising, self.skip_missing)
            if self.probabilities:
                require_unit_range(np.array([lowest, highest]))
            use(start, rising, known)

        starts = range(0, len(values), height)
        if self.threads == 1 or len(starts) == 1:
            for start in starts:
                run(start)
        else:
            with ThreadPoolExecutor(self.threads) as pool:
                list(pool.map(run, starts))


def at_or_above(values: np.ndarray, thresholds: ArrayLike) -> np.ndarray:
    """Float32 presence from a threshold for all columns or for each; NaN where either is NaN."""
    values = _contiguous(values)
    # In the values' own precision, so that a float32 0.7 reaches a threshold of 0.7.
    cutoffs = np.full(values.shape[1], thresholds, values.dtype)
    presence = np.empty_like(values, np.float32)
    if values.flags.c_contiguous:
        _mark_columns(values, 0, cutoffs, presence)
    else:
        _mark_rows(values.T, 0, cutoffs, presence.T)
    return presence


def _contiguous(values: np.ndarray) -> np.ndarray:
    return read_only(values if values.flags.forc else values.copy(order="K"))


@kernel
def _gather_rows(columns: np.ndarray, start: int, rows: np.ndarray) -> None:
    # A few columns at a time, so that both sides of the transpose stay in the cache.
    for first in range(0, len(columns), 8):
        last = min(first + 8, len(columns))
        for row in range(len(rows)):
            for column in range(first, last):
                at = np.uint64(column)
                rows[row, at] = columns[at, np.uint64(start + row)]


@kernel
def _count_known(rising: np.ndarray, skip_missing: bool) -> tuple[np.ndarray, float, float]:
    """How many values of each row take part, and the range of all values. NaN sorts last."""
    known = np.zeros(len(rising), np.int64)
    lowest, highest = 0.0, 0.0
    for row in range(len(rising)):
        if np.isnan(rising[row, 0]):
            continue
        n = rising.shape[1]
        while np.isnan(rising[row, n - 1]):
            n -= 1
        lowest, highest = min(lowest, rising[row, 0]), max(highest, rising[row, n - 1])
        if skip_missing or n == rising.shape[1]:
            known[row] = n
    return known, lowest, highest


@kernel
def _find_cutoffs(
    rising: np.ndarray, known: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The lowest value kept in each row and, where k splits a tie, how many of the tied stay."""
    cutoffs, split = np.empty(len(rising), rising.dtype), np.zeros(len(rising), np.int64)
    for row in range(len(rising)):
        n = known[row]
        first = n - sizes[row]
        if first == n:
            cutoffs[row] = np.inf if n else np.nan
            continue
        cutoffs[row] = rising[row, first]
        if first > 0 and rising[row, first - 1] == cutoffs[row]:
            while first + split[row] < n and rising[row, first + split[row]] == cutoffs[row]:
                split[row] += 1
    return cutoffs, split


@kernel
def _mark(value: float, cutoff: float) -> np.float32:
    if value >= cutoff:
        return np.float32(1)
    return np.float32(0) if value < cutoff else np.float32(np.nan)


@kernel
def _mark_rows(values: np.ndarray, start: int, cutoffs: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(cutoffs)):
        at, cutoff = np.uint64(start + row), cutoffs[row]
        for column in range(values.shape[1]):
            out[at, column] = _mark(values[at, column], cutoff)


@kernel
def _mark_columns(columns: np.ndarray, start: int, cutoffs: np.ndarray, out: np.ndarray) -> None:
    for column in range(len(columns)):
        for row in range(len(cutoffs)):
            at = np.uint64(start + row)
            out[column, at] = _mark(columns[column, at], cutoffs[row])
