"""The metrics of one species, from its predictions at presences and at absences."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from sdmkit.binarize.rules import RULES, Rule, SortedPredictions
from sdmkit.binarize.scores import resolve_score

BOYCE_WINDOWS = 101
#: A window's share of the range of the predictions.
BOYCE_WIDTH = 0.1
CALIBRATION_BINS = 10
_F1 = resolve_score("f1")


class Undefined(Exception):
    """A metric has no value for this species. The message says why."""


class SpeciesTest(SortedPredictions):
    """One species' predictions and observations, sorted once for all metrics.

    A site is predicted present where its value is at least ``threshold``, which is a number, or
    the rule that chooses one on these sites.
    """

    def __init__(
        self,
        predicted: np.ndarray,
        observed: np.ndarray,
        threshold: float | Rule = RULES["max-tss"],
    ) -> None:
        super().__init__(predicted, observed)
        self._threshold = threshold

    def require(self, presences: bool = True, absences: bool = True, finite: bool = False) -> None:
        if not len(self.all):
            raise Undefined("no survey with a prediction")
        if presences and not self.n_present:
            raise Undefined("no presence")
        if absences and not self.n_absent:
            raise Undefined("no absence")
        if finite and not np.isfinite(self.all[[0, -1]]).all():
            raise Undefined("infinite prediction")

    def require_spread(self) -> None:
        if self.all[0] == self.all[-1]:
            raise Undefined("constant prediction")

    def require_probability(self) -> None:
        self.require(presences=False, absences=False)
        if self.all[0] < 0 or self.all[-1] > 1:
            raise Undefined("not a probability")

    def rates(self, thresholds: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """Omission and specificity: the shares of presences and of absences below a threshold."""
        _, _, fn, tn = self.confusion(thresholds)
        return fn / max(self.n_present, 1), tn / max(self.n_absent, 1)

    @cached_property
    def threshold(self) -> float:
        """In the predictions' precision, so that float32(0.7) reaches a threshold of 0.7."""
        threshold = self._threshold
        if isinstance(threshold, Rule):
            self.require(absences=threshold.uses_absences)
            threshold = threshold.choose(self)
        if np.isnan(threshold):
            raise Undefined("no threshold")
        return self.all.dtype.type(threshold)

    def bins(self, n_bins: int = CALIBRATION_BINS) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sites, expected presences and presences in bins of about equal size. Ties share a bin."""
        lows = np.unique(self.all[np.arange(n_bins) * len(self.all) // n_bins])
        starts = np.searchsorted(self.all, lows)
        return (
            np.diff(starts, append=len(self.all)),
            np.add.reduceat(self.all, starts, dtype=np.float64),
            np.diff(np.searchsorted(self.present, lows), append=self.n_present),
        )


def auc(test: SpeciesTest) -> float:
    test.require()
    below = np.searchsorted(test.all, test.present, "left").sum()
    up_to = np.searchsorted(test.all, test.present, "right").sum()
    # Mann and Whitney's U: ties count half, and pairs of two presences are taken out.
    return (below + up_to - test.n_present**2) / (2 * test.n_present * test.n_absent)


def pearson(test: SpeciesTest) -> float:
    test.require(finite=True)
    test.require_spread()
    values = test.all.astype(np.float64)
    difference = test.present.mean(dtype=np.float64) - values.mean()
    return difference / values.std() * np.sqrt(test.n_present / test.n_absent)


def tss(test: SpeciesTest) -> float:
    test.require()
    omitted, specificity = test.rates(test.threshold)
    return float(specificity - omitted)


def omission(test: SpeciesTest) -> float:
    test.require(absences=False)
    return float(test.rates(test.threshold)[0])


def f1(test: SpeciesTest) -> float:
    test.require(absences=False)
    return float(_F1(*test.confusion(test.threshold)))


def boyce(test: SpeciesTest) -> float:
    """Hirzel's continuous index. Windows include both ends, so the top one has the best site."""
    test.require(finite=True)
    test.require_spread()
    low, high = float(test.all[0]), float(test.all[-1])
    width = BOYCE_WIDTH * (high - low)
    starts = np.linspace(low, high - width, BOYCE_WINDOWS)
    ends = np.linspace(low + width, high, BOYCE_WINDOWS)
    found, available = (
        np.searchsorted(values, ends, "right") - np.searchsorted(values, starts, "left")
        for values in (test.present, test.all)
    )
    ratios = found[available > 0] / available[available > 0]
    if len(ratios) < 3:
        raise Undefined("too few distinct predictions")
    if np.ptp(ratios) == 0:
        raise Undefined("the same share of presences in every window")
    ordered = np.sort(ratios)
    ranks = np.searchsorted(ordered, ratios, "left") + np.searchsorted(ordered, ratios, "right")
    return np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]


def brier(test: SpeciesTest) -> float:
    test.require_probability()
    squares = np.square(test.all, dtype=np.float64).sum()
    return (squares - 2 * test.present.sum(dtype=np.float64) + test.n_present) / len(test.all)


def calibration(test: SpeciesTest) -> float:
    """The mean gap between predicted and observed frequency, over the bins."""
    test.require_probability()
    sites, expected, found = test.bins()
    return np.abs(expected - found).sum() / sites.sum()


def prevalence(test: SpeciesTest) -> float:
    test.require(presences=False, absences=False)
    return test.n_present / len(test.all)


def predicted_prevalence(test: SpeciesTest) -> float:
    test.require_probability()
    return test.all.mean(dtype=np.float64)


METRICS: dict[str, Callable[[SpeciesTest], float]] = {
    "auc": auc,
    "pearson": pearson,
    "tss": tss,
    "omission": omission,
    "boyce": boyce,
    "brier": brier,
    "calibration": calibration,
    "prevalence": prevalence,
    "predicted_prevalence": predicted_prevalence,
    "f1": f1,
}
#: These suit any scale, and records with a background as well as surveys.
DISCRIMINATION = ("auc", "pearson", "tss", "omission", "boyce")
NEED_THRESHOLD = frozenset({"tss", "omission", "f1"})
NEED_PROBABILITY = ("brier", "calibration", "predicted_prevalence")
LOWER_IS_BETTER = ("omission", "brier", "calibration")
