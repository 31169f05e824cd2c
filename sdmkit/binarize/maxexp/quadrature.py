"""A short sum of exponentials that stands for 1/a.

Every named score divides by a count. Written as Σ w·exp(−a·s), the expectation of 1/count becomes
a product over independent species, and no table of counts is needed.
"""

from functools import lru_cache

import numpy as np

from sdmkit.binarize.scores import Score

_STEP = 0.48
_LANES = 8  # Whole vectors of nodes leave the kernels no scalar remainder.


def reciprocal_rule(largest: float) -> tuple[np.ndarray, np.ndarray]:
    """Rising nodes s and weights w with Σ w·exp(−a·s) = 1/a to 1e-7, for a in 1..largest.

    It is the trapezoid rule for ∫ exp(−a·s) ds under s ∝ exp(t − exp(−t)), which spaces the nodes
    evenly in log s and spends few of them near zero.
    """
    scale, first = 1.0 / largest, -2.6
    needed = (np.log(24 / scale) - first) / _STEP
    t = first + _STEP * np.arange(_LANES * np.ceil(needed / _LANES))
    t = first + (t - first) * needed / len(t)
    nodes = scale * np.exp(t - np.exp(-t))
    return nodes, (t[1] - t[0]) * nodes * (1 + np.exp(-t))


def score_rule(score: Score, n: int) -> np.ndarray:
    """The rule for ``n`` species, as rows: weight, z, 1 − z, and the decay per species chosen."""
    return _scaled_rule(score.miss_weight if score.family == "f" else None, max(n, 2))


@lru_cache(maxsize=32)
def _scaled_rule(miss_weight: float | None, n: int) -> np.ndarray:
    nodes, weights = reciprocal_rule(n)
    # F-beta divides by a weighted mean of the numbers chosen and present, which lies in 1..n.
    present, chosen = (
        (1, 1) if miss_weight is None else np.divide([miss_weight, 1], 1 + miss_weight)
    )
    return np.array(
        [weights, np.exp(-present * nodes), -np.expm1(-present * nodes), np.exp(-chosen * nodes)]
    )
