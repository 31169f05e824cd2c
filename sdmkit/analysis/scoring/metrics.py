"""The metrics of one species, from its predictions at presences and at absences."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

BOYCE_WINDOWS = 101
#: A window's share of the range of the predictions.
BOYCE_WIDTH = 0.1
CALIBRATION_BINS = 10


class Undefined(Exception):
    """A metric has no value for this species. The message says why."""


class Sample:
    """One species' predictions, sorted once for all metrics.

    A site is predicted present where its value is at least ``threshold``.
    """

    def __init__(self, values: np.ndarray, answers: np.ndarray, threshold: float | None = None):
        known = ~(np.isnan(values) | np.isnan(answers))
        self.present = np.sort(values[known & (answers > 0)])
        self.all = np.sort(values if known.all() else values[known])
        self.n_present = len(self.present)
        self.n_absent = len(self.all) - self.n_present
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
        """The shares of presences and of absences that fall below each threshold."""
        missed = np.searchsorted(self.present, thresholds)
        rejected = np.searchsorted(self.all, thresholds) - missed
        return missed / max(self.n_present, 1), rejected / max(self.n_absent, 1)

    @cached_property
    def threshold(self) -> float:
        """The given threshold, or else the lowest of those with the highest TSS."""
        if self._threshold is None:
            self.require()
            missed, rejected = self.rates(self.present)
            return self.present[np.argmax(np.round(rejected - missed, 12))]
        if np.isnan(self._threshold):
            raise Undefined("no threshold")
        return self._threshold

    def bins(self, n_bins: int = CALIBRATION_BINS) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sites, expected presences and presences in bins of about equal size. Ties share a bin."""
        lows = np.unique(self.all[np.arange(n_bins) * len(self.all) // n_bins])
        starts = np.searchsorted(self.all, lows)
        return (
            np.diff(starts, append=len(self.all)),
            np.add.reduceat(self.all, starts, dtype=np.float64),
            np.diff(np.searchsorted(self.present, lows), append=self.n_present),
        )


def auc(sample: Sample) -> float:
    sample.require()
    below = np.searchsorted(sample.all, sample.present, "left").sum()
    up_to = np.searchsorted(sample.all, sample.present, "right").sum()
    # Mann and Whitney's U: ties count half, and pairs of two presences are taken out.
    return (below + up_to - sample.n_present**2) / (2 * sample.n_present * sample.n_absent)


def pearson(sample: Sample) -> float:
    sample.require(finite=True)
    sample.require_spread()
    values = sample.all.astype(np.float64)
    lift = sample.present.mean(dtype=np.float64) - values.mean()
    return lift / values.std() * np.sqrt(sample.n_present / sample.n_absent)


def tss(sample: Sample) -> float:
    sample.require()
    missed, rejected = sample.rates(sample.threshold)
    return float(rejected - missed)


def omission(sample: Sample) -> float:
    sample.require(absences=False)
    return float(sample.rates(sample.threshold)[0])


def boyce(sample: Sample) -> float:
    """Hirzel's continuous index. Windows include both ends, so the top one has the best site."""
    sample.require(finite=True)
    sample.require_spread()
    low, high = float(sample.all[0]), float(sample.all[-1])
    width = BOYCE_WIDTH * (high - low)
    starts = np.linspace(low, high - width, BOYCE_WINDOWS)
    ends = np.linspace(low + width, high, BOYCE_WINDOWS)
    found, available = (
        np.searchsorted(values, ends, "right") - np.searchsorted(values, starts, "left")
        for values in (sample.present, sample.all)
    )
    ratios = found[available > 0] / available[available > 0]
    if len(ratios) < 3:
        raise Undefined("too few distinct predictions")
    if np.ptp(ratios) == 0:
        raise Undefined("the same share of presences in every window")
    ordered = np.sort(ratios)
    ranks = np.searchsorted(ordered, ratios, "left") + np.searchsorted(ordered, ratios, "right")
    return np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]


def brier(sample: Sample) -> float:
    sample.require_probability()
    squares = np.square(sample.all, dtype=np.float64).sum()
    return (squares - 2 * sample.present.sum(dtype=np.float64) + sample.n_present) / len(sample.all)


def calibration(sample: Sample) -> float:
    """The mean gap between predicted and observed frequency, over the bins."""
    sample.require_probability()
    sites, expected, found = sample.bins()
    return np.abs(expected - found).sum() / sites.sum()


def prevalence(sample: Sample) -> float:
    sample.require(presences=False, absences=False)
    return sample.n_present / len(sample.all)


def predicted_prevalence(sample: Sample) -> float:
    sample.require_probability()
    return sample.all.mean(dtype=np.float64)


MEASURES: dict[str, Callable[[Sample], float]] = {
    measure.__name__: measure
    for measure in (
        *(auc, pearson, tss, omission, boyce),
        *(brier, calibration, prevalence, predicted_prevalence),
    )
}
#: These use only the order or the pattern of the predictions, so any scale will do.
DISCRIMINATION = ("auc", "pearson", "tss", "omission", "boyce")
NEED_PROBABILITY = ("brier", "calibration", "predicted_prevalence")
LOWER_IS_BETTER = ("omission", "brier", "calibration")
