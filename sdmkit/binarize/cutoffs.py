"""The best cut-off that all species share: one threshold, or one number of species.

Each row is sorted once, so every distinct value is a candidate, and there is no grid. A value is
present when it is at or above the cut-off. An infinite cut-off predicts nothing.
"""

from collections.abc import Iterator

import numpy as np

from sdmkit.binarize.scores import TIE, Score

_TILE_VALUES = 2**18


def best_size(values: np.ndarray, observed: np.ndarray, score: Score) -> int:
    """The smallest k for which the top k of every row give the best mean score."""
    totals = np.zeros(values.shape[1] + 1)
    for rows in _tiles(values):
        _, scores = _scores_by_size(values[rows], observed[rows], score)
        totals += scores.sum(axis=0)
    return int(np.argmax(totals >= totals.max() - TIE * len(values)))


def best_shared_cutoff(values: np.ndarray, observed: np.ndarray, score: Score) -> float:
    """The lowest of the cut-offs with the best mean score over rows. It is never a NaN value."""
    ranked, gains = np.empty(values.shape, values.dtype), np.empty(values.shape)
    for rows in _tiles(values):
        ranked[rows], scores = _scores_by_size(values[rows], observed[rows], score)
        gains[rows] = np.diff(scores) / len(values)
    usable = ~(np.isnan(ranked) | (gains == 0))
    # Each value changes its own row's score by a known step, so all rows merge into one sum.
    order = np.argsort(-ranked[usable])
    cutoffs = np.r_[np.inf, ranked[usable][order]]
    reached = np.r_[0, gains[usable][order].cumsum()]
    last_of_equals = np.r_[cutoffs[:-1] != cutoffs[1:], True]
    cutoffs, reached = cutoffs[last_of_equals], reached[last_of_equals]
    return float(cutoffs[reached >= reached.max() - TIE][-1])


def _tiles(values: np.ndarray) -> Iterator[slice]:
    height = max(1, _TILE_VALUES // values.shape[1])
    return (slice(start, start + height) for start in range(0, len(values), height))


def _scores_by_size(
    values: np.ndarray, observed: np.ndarray, score: Score
) -> tuple[np.ndarray, np.ndarray]:
    """Each row sorted downwards, and its score when the first 0, 1, ... n are predicted."""
    order = np.argsort(-values, axis=1, stable=True)
    seen = np.insert(np.take_along_axis(observed, order, 1), 0, np.nan, axis=1)
    tp, fp = (seen == 1).cumsum(axis=1), (seen == 0).cumsum(axis=1)
    fn, tn = tp[:, -1:] - tp, fp[:, -1:] - fp
    return np.take_along_axis(values, order, 1), score(tp, fp, fn, tn)
