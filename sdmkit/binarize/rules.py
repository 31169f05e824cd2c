"""The rules that choose one species' threshold. Everything that names a rule looks it up here.

A site is present when its value is at or above the threshold. Every distinct value is a candidate,
and the lowest of equally good ones wins. An infinite threshold predicts nothing.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial

import numpy as np

from sdmkit.binarize.scores import TIE, Score, ScoreFunction, is_score_name, resolve_score
from sdmkit.core.names import list_names

#: A rule's name, or a function of (tp, fp, fn, tn) to maximise.
type RuleLike = str | ScoreFunction


class SortedPredictions:
    """One species' predictions, sorted upwards: at ``all`` sites, and where it is ``present``.

    A site whose prediction or observation is NaN is left out.
    """

    def __init__(self, predicted: np.ndarray, observed: np.ndarray) -> None:
        known = ~(np.isnan(predicted) | np.isnan(observed))
        self.present = np.sort(predicted[known & (observed > 0)])
        self.all = np.sort(predicted if known.all() else predicted[known])
        self.n_present = len(self.present)
        self.n_absent = len(self.all) - self.n_present

    def confusion(self, thresholds: np.ndarray | float) -> tuple[np.ndarray, ...]:
        """The counts (tp, fp, fn, tn) at each threshold."""
        fn = np.asarray(self.present.searchsorted(thresholds))
        tn = self.all.searchsorted(thresholds) - fn
        return self.n_present - fn, self.n_absent - tn, fn, tn


@dataclass(frozen=True)
class Rule:
    """``choose`` gives the threshold of a species that has a presence.

    ``aim`` completes the sentence "The threshold...". A rule that ``uses_prevalence`` gives
    another threshold if absences are left out at random, so it needs all sites.
    """

    choose: Callable[[SortedPredictions], float]
    aim: str
    uses_absences: bool = True
    uses_prevalence: bool = True


def resolve_rule(rule: RuleLike) -> Rule:
    """The rule that a name or a function stands for."""
    if callable(rule):
        return _maximising(resolve_score(rule))
    name = str(rule)
    if name in RULES:
        return RULES[name]
    kind, _, detail = name.partition("-")
    if kind == "max" and is_score_name(detail):
        return _maximising(resolve_score(detail))
    if kind == "percentile" and re.fullmatch(r"\d\d?(\.\d+)?", detail) and float(detail) > 0:
        return _omitting(Fraction(detail), f"omits at most {detail}% of the presences")
    raise ValueError(
        f"Expected a threshold rule, found {rule!r}. The rules are {list_names(RULES)}; "
        "'percentile-10' for the tenth percentile, or with another number above 0 and below 100; "
        "and 'max-' before a score, as in 'max-f1' or 'max-jaccard'."
    )


def _maximising(score: Score) -> Rule:
    return Rule(partial(_best_threshold, score), f"maximises {score.name}")


def _omitting(percent: Fraction, aim: str) -> Rule:
    choose = partial(_percentile, percent)
    return Rule(choose, aim, uses_absences=False, uses_prevalence=False)


def _best_threshold(score: Score, species: SortedPredictions) -> float:
    # Taking in an absence lowers every named score, so their best threshold is at a presence.
    any_value = score.family == "custom"
    candidates = np.append(np.unique(species.all), np.inf) if any_value else species.present
    reached = score(*species.confusion(candidates))
    return float(candidates[(reached >= reached.max() - TIE).argmax()])


def _percentile(percent: Fraction, species: SortedPredictions) -> float:
    return float(species.present[species.n_present * percent // 100])


def _match_prevalence(species: SortedPredictions) -> float:
    threshold = species.all[species.n_absent]
    # Equal values share one decision, so leaving them all out may come closer.
    above = species.all[species.all > threshold]
    too_many = np.count_nonzero(species.all >= threshold) - species.n_present
    too_few = species.n_present - len(above)
    return float(threshold if too_many <= too_few else above.min(initial=np.inf))


def _kappa(tp: np.ndarray, fp: np.ndarray, fn: np.ndarray, tn: np.ndarray) -> np.ndarray:
    return 2 * (tp * tn - fp * fn) / ((tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))


def _balance(tp: np.ndarray, fp: np.ndarray, fn: np.ndarray, tn: np.ndarray) -> np.ndarray:
    sensitivity, specificity = tp / (tp + fn), tn / (tn + fp)
    return -np.abs(sensitivity - specificity)


def _best_of(objective: str | ScoreFunction) -> Callable[[SortedPredictions], float]:
    return partial(_best_threshold, resolve_score(objective))


RULES = frozendict(
    {
        "max-tss": Rule(_best_of("tss"), "maximises the TSS", uses_prevalence=False),
        "max-kappa": Rule(_best_of(_kappa), "maximises Cohen's kappa"),
        "equal-sens-spec": Rule(
            _best_of(_balance), "makes sensitivity equal to specificity", uses_prevalence=False
        ),
        "prevalence": Rule(_match_prevalence, "predicts as many presences as were observed"),
        "min-presence": _omitting(Fraction(0), "is the lowest value at a presence"),
    }
)
