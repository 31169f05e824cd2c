"""The number of species with the best expected F-beta, Jaccard or TSS, from sorted probabilities.

With gᵢ(z) = 1 − pᵢ + pᵢz and G = ∏gᵢ, each expectation is a sum over the nodes of a quadrature
rule. docs/binarization.md derives the formulas and the bound on the head.
"""

import numpy as np

from sdmkit.binarize.compiling import kernel
from sdmkit.binarize.maxexp.quadrature import score_rule
from sdmkit.binarize.scores import Score

_WEIGHT, _Z, _ONE_MINUS_Z, _DECAY = range(4)
# Keeps weights that no longer count out of the subnormal range, where arithmetic is very slow.
_FLOOR = 1e-150
# Fewer small probabilities than this are cheaper to multiply than to sum as a series.
_SHORTEST_SERIES = 32


def best_sizes(
    rising: np.ndarray, known: np.ndarray, score: Score, expect: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The best k of each row, among its first ``known`` values, and its expected score.

    TSS finds k without the expected score, and leaves it at zero unless ``expect`` is set.
    """
    rule = score_rule(score, rising.shape[1])
    sizes, expected = np.zeros(len(rising), np.int64), np.zeros(len(rising))
    if score.family == "tss":
        _best_tss(rising, known, rule, expect, sizes, expected)
    else:
        jaccard = score.family == "jaccard"
        weight, empty = score.miss_weight, score.empty_score
        _best_overlap(rising, known, rule, jaccard, weight, empty, sizes, expected)
    return sizes, expected


@kernel
def _best_overlap(
    rising: np.ndarray,
    known: np.ndarray,
    rule: np.ndarray,
    jaccard: bool,
    miss_weight: float,
    empty_score: float,
    sizes: np.ndarray,
    expected: np.ndarray,
) -> None:
    p = np.empty(rising.shape[1])
    mass, hits = np.empty(rule.shape[1]), np.empty(rule.shape[1])
    for site in range(len(rising)):
        n = known[site]
        total = _load_site(rising, site, n, p)
        _weigh_nodes(p, n, total, rule, mass)
        for j in range(len(hits)):
            hits[j] = 0.0
        size, best, chosen = 0, 0.0, 0.0
        for k in range(n):
            q = p[n - 1 - k]
            # Proven: a species under this bound lowers the expectation, as do all after it.
            if q * (k + miss_weight * (1 + total)) <= chosen:
                break
            chosen += q
            value = 0.0
            if jaccard:
                for j in range(len(mass)):
                    z = rule[_Z, j]
                    mass[j] = max(mass[j] * z / (1 - q + q * z), _FLOOR)
                    value += mass[j]
                value *= chosen
            else:
                for j in range(len(mass)):
                    z = rule[_Z, j]
                    hits[j] += q * z / (1 - q + q * z)
                    mass[j] = max(mass[j] * rule[_DECAY, j], _FLOOR)
                    value += mass[j] * hits[j]
            if value > best:
                size, best = k + 1, value
        empty = empty_score
        for i in range(n - 1, -1, -1):
            empty *= 1 - p[i]
            if empty < best:
                break
        # A tie, to within the quadrature's error, may fall either way but always the same way.
        sizes[site] = 0 if empty >= best else size
        expected[site] = min(max(empty, best), 1.0)


@kernel
def _best_tss(
    rising: np.ndarray,
    known: np.ndarray,
    rule: np.ndarray,
    expect: bool,
    sizes: np.ndarray,
    expected: np.ndarray,
) -> None:
    p, absent = np.empty(rising.shape[1]), np.empty(rising.shape[1])
    present_mass, absent_mass = np.empty(rule.shape[1]), np.empty(rule.shape[1])
    for site in range(len(rising)):
        n = known[site]
        total = _load_site(rising, site, n, p)
        for i in range(n):
            absent[i] = 1 - p[np.uint64(n - 1 - i)]
        _weigh_nodes(p, n, total, rule, present_mass)
        _weigh_nodes(absent, n, n - total, rule, absent_mass)
        # Each species is in or out on its own, and its gain rises with its probability.
        low, high = 0, n
        while low < high:
            middle = (low + high) // 2
            if _tss_gain(p[middle], rule, present_mass, absent_mass) > 0:
                high = middle
            else:
                low = middle + 1
        sizes[site] = n - low
        if expect:
            gain, all_present = 0.0, 1.0
            for i in range(n):
                all_present *= p[i]
                if i >= low:
                    gain += _tss_gain(p[i], rule, present_mass, absent_mass)
            expected[site] = gain - all_present


@kernel
def _load_site(rising: np.ndarray, site: int, n: int, p: np.ndarray) -> float:
    """Copy a site into float64 ``p``, and return its expected richness."""
    total = 0.0
    for i in range(n):
        p[i] = rising[site, i]
        total += p[i]
    return total


@kernel
def _tss_gain(q: float, rule: np.ndarray, present: np.ndarray, absent: np.ndarray) -> float:
    """The expected sensitivity that a species adds, less the specificity that it costs."""
    gain = 0.0
    for j in range(len(present)):
        z = rule[_Z, j]
        g, h = 1 - q + q * z, q + (1 - q) * z
        gain += z * (q * present[j] * h - (1 - q) * absent[j] * g) / (g * h)
    return gain


@kernel
def _weigh_nodes(p: np.ndarray, n: int, total: float, rule: np.ndarray, mass: np.ndarray) -> None:
    """Fill ``mass`` with each node's weight times G(z), for the first ``n`` of rising ``p``."""
    # Six terms of log G are within 1e-8 up to here: the richer the site, the closer to z = 1
    # lie the nodes at which G is not negligible.
    limit = max(0.05, 0.02 * total)
    small = n
    while small > 0 and p[small - 1] > limit and limit < 1:
        small -= 1
    if small < _SHORTEST_SERIES:
        small = 0
        for j in range(len(mass)):
            mass[j] = rule[_WEIGHT, j]
    else:
        _sum_series(p, small, rule, mass)
    # Four species at a time: a pass over the nodes costs more to start than to run.
    for i in range(small, n, 4):
        a = p[i]
        b = p[i + 1] if i + 1 < n else 0.0
        c = p[i + 2] if i + 2 < n else 0.0
        d = p[i + 3] if i + 3 < n else 0.0
        for j in range(len(mass)):
            u = rule[_ONE_MINUS_Z, j]
            mass[j] *= (1 - a * u) * (1 - b * u) * (1 - c * u) * (1 - d * u)


@kernel
def _sum_series(p: np.ndarray, n: int, rule: np.ndarray, mass: np.ndarray) -> None:
    s1 = s2 = s3 = s4 = s5 = s6 = 0.0
    for i in range(n):
        q = p[i]
        square = q * q
        cube = square * q
        s1 += q
        s2 += square
        s3 += cube
        s4 += square * square
        s5 += square * cube
        s6 += cube * cube
    s2, s3, s4, s5, s6 = s2 / 2, s3 / 3, s4 / 4, s5 / 5, s6 / 6
    for j in range(len(mass)):
        u = rule[_ONE_MINUS_Z, j]
        power = u * (s1 + u * (s2 + u * (s3 + u * (s4 + u * (s5 + u * s6)))))
        mass[j] = rule[_WEIGHT, j] * np.exp(-power) if power < 50 else 0.0
