"""The best number of species under any score, from the distributions of hits and misses.

This is the paper's recursion, kept to the counts that have any probability and run for many sites
at once, so that one table of the user's function serves them all.
"""

from collections.abc import Iterator
from math import isqrt
from typing import NamedTuple

import numpy as np

from sdmkit.binarize.scores import Score

_NEGLIGIBLE = 1e-15
_TIE = 1e-11
# Time grows with the square of the length: a row this long can take minutes.
_LONGEST = 50_000


class _Counts(NamedTuple):
    """The distribution of a count at each site: (counts from ``lowest`` up, sites)."""

    lowest: int
    chances: np.ndarray

    def add(self, p: np.ndarray) -> _Counts:
        chances = np.zeros((len(self.chances) + 1, len(p)))
        np.multiply(self.chances, p, out=chances[1:])
        chances[:-1] += self.chances * (1 - p)
        first = int(chances[0].max() < _NEGLIGIBLE)
        last = len(chances) - int(chances[-1].max() < _NEGLIGIBLE)
        return _Counts(self.lowest + first, chances[first:last])

    @property
    def values(self) -> np.ndarray:
        return np.arange(self.lowest, self.lowest + len(self.chances))


def best_sizes(
    rising: np.ndarray, known: np.ndarray, score: Score
) -> tuple[np.ndarray, np.ndarray]:
    """The best k of each row, among its first ``known`` values, and its expected score."""
    require_short(rising.shape[1])
    sizes, expected = np.zeros(len(rising), np.int64), np.zeros(len(rising))
    # Sites of similar richness have the same probable counts, which keeps the tables small.
    groups = np.sqrt(np.nansum(rising, axis=1)) // 3
    for n, group in np.unique(np.column_stack([known, groups])[known > 0], axis=0):
        rows = np.flatnonzero((known == n) & (groups == group))
        falling = np.ascontiguousarray(rising[rows, : int(n)][:, ::-1].T, np.float64)
        sizes[rows], expected[rows] = _scan(falling, score)
    return sizes, expected


def require_short(n: int) -> None:
    if n > _LONGEST:
        raise ValueError(
            f"With a function as its score, MaxExp chooses among at most {_LONGEST:,} species (or "
            f"sites, if macro), found {n:,}. Named scores have no limit."
        )


def _scan(falling: np.ndarray, score: Score) -> tuple[np.ndarray, np.ndarray]:
    n, sites = falling.shape
    curve = np.empty((n + 1, sites))
    hits = _Counts(0, np.ones((1, sites)))
    for k, misses in enumerate(_tails(falling)):
        tp, fn = hits.values[:, None], misses.values
        table = score(tp, k - tp, fn, n - k - fn)
        curve[k] = np.einsum("is,is->s", hits.chances, table @ misses.chances)
        if k < n:
            hits = hits.add(falling[k])
    # Rounding varies with a site's companions, so it must not be what breaks a tie.
    sizes = (curve >= curve.max(axis=0) - _TIE * np.abs(curve).max(axis=0)).argmax(axis=0)
    return sizes, curve[sizes, np.arange(sites)]


def _tails(falling: np.ndarray) -> Iterator[_Counts]:
    """The number present after the first k species, for k from 0 to n.

    These are built from the other end. Keeping one in √n and rebuilding the rest holds memory
    linear in n.
    """
    n, sites = falling.shape
    stride = isqrt(n)
    tail = nothing = _Counts(0, np.ones((1, sites)))
    kept = {n: tail}
    for k in range(n - 1, stride - 1, -1):
        tail = tail.add(falling[k])
        if k % stride == 0:
            kept[k] = tail
    for start in range(0, n, stride):
        stop = min(start + stride, n)
        stretch = [kept.pop(stop)]
        for p in falling[start:stop][::-1]:
            stretch.append(stretch[-1].add(p))
        yield from stretch[:0:-1]
    yield nothing
