"""Find the best cutoff by sorting once: every distinct value is a candidate, and there is no grid.

A value is present when it is at or above the cutoff. An infinite cutoff predicts nothing.
"""

from collections.abc import Callable

import numpy as np

from sdmkit.binarize.scores import Score, ScoreLike, resolve_score

#: From one species' values and its 0/1 observations, with a presence among them, to a cutoff.
type SpeciesRule = Callable[[np.ndarray, np.ndarray], float]

_TIE = 1e-12
_TILE_VALUES = 2**18


def best_size(values: np.ndarray, observed: np.ndarray, score: Score) -> int:
    """The smallest k for which the top k of every row give the best mean score."""
    total = sum(_curves(values[rows], observed[rows], score)[1].sum(0) for rows in _tiles(values))
    return int(np.argmax(total >= np.max(total) - _TIE * len(values)))


def best_shared_cutoff(values: np.ndarray, observed: np.ndarray, score: Score) -> float:
    """The one cutoff with the best mean score over rows. A NaN value is never chosen."""
    ranked, gains = np.empty(values.shape, values.dtype), np.empty(values.shape)
    for rows in _tiles(values):
        ranked[rows], curves = _curves(values[rows], observed[rows], score)
        gains[rows] = np.diff(curves) / len(values)
    usable = ~(np.isnan(ranked) | (gains == 0))
    # Each value changes its own row's score by a known step, so all rows merge into one sum.
    order = np.argsort(-ranked[usable])
    return _best_of(ranked[usable][order], np.r_[0, gains[usable][order].cumsum()])


def species_rule(rule: ScoreLike) -> SpeciesRule:
    """The rule that a name or a score stands for."""
    if isinstance(rule, str) and rule in RULES:
        return RULES[rule]
    try:
        return _maximise(rule)
    except ValueError:
        raise ValueError(
            f"Expected one of the rules {', '.join(map(repr, RULES))}, a score such as 'f1', or a "
            f"function of (tp, fp, fn, tn), found {rule!r}."
        ) from None


def _tiles(values: np.ndarray) -> list[slice]:
    height = max(1, _TILE_VALUES // values.shape[1])
    return [slice(start, start + height) for start in range(0, len(values), height)]


def _curves(
    values: np.ndarray, observed: np.ndarray, score: Score, stable: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Each row sorted downwards, and its score when the first 0, 1, ... n are predicted.

    A ``stable`` sort is slower, and needless if only the ends of runs of equal values are read.
    """
    order = np.argsort(-values, axis=-1, stable=stable)
    seen = np.insert(np.take_along_axis(observed, order, -1), 0, np.nan, axis=-1)
    tp, fp = (seen == 1).cumsum(axis=-1), (seen == 0).cumsum(axis=-1)
    return np.take_along_axis(values, order, -1), score(
        tp, fp, tp[..., -1:] - tp, fp[..., -1:] - fp
    )


def _best_of(falling: np.ndarray, curve: np.ndarray) -> float:
    """The lowest of the best cutoffs. None falls between equal values."""
    cutoffs = np.r_[np.inf, falling]
    possible = np.r_[cutoffs[:-1] != cutoffs[1:], True]
    cutoffs, curve = cutoffs[possible], curve[possible]
    return float(cutoffs[curve >= curve.max() - _TIE][-1])


def _maximise(objective: ScoreLike) -> SpeciesRule:
    score = resolve_score(objective)
    return lambda values, observed: _best_of(*_curves(values, observed, score, stable=False))


def _omit_percent(percent: int) -> SpeciesRule:
    def rule(values: np.ndarray, observed: np.ndarray) -> float:
        presences = np.sort(values[observed == 1])
        return float(presences[len(presences) * percent // 100])

    return rule


def _match_prevalence(values: np.ndarray, observed: np.ndarray) -> float:
    n_present = np.count_nonzero(observed)
    cutoff = np.partition(values, -n_present)[-n_present]
    # Equal values share one decision, so leaving them all out may come closer.
    above = values[values > cutoff]
    surplus = np.count_nonzero(values >= cutoff) - n_present
    return float(cutoff if surplus <= n_present - len(above) else above.min(initial=np.inf))


def _kappa(tp: np.ndarray, fp: np.ndarray, fn: np.ndarray, tn: np.ndarray) -> np.ndarray:
    return 2 * (tp * tn - fp * fn) / ((tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))


def _balance(tp: np.ndarray, fp: np.ndarray, fn: np.ndarray, tn: np.ndarray) -> np.ndarray:
    return -np.abs(tp / (tp + fn) - tn / (tn + fp))


RULES: dict[str, SpeciesRule] = {
    "max_sens_spec": _maximise("tss"),
    "equal_sens_spec": _maximise(_balance),
    "kappa": _maximise(_kappa),
    "min_presence": _omit_percent(0),
    "tenth_percentile": _omit_percent(10),
    "prevalence": _match_prevalence,
}
RULES |= {
    "spec_sens": RULES["max_sens_spec"],
    "no_omission": RULES["min_presence"],
}  # dismo's names
