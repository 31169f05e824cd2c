"""Curves from log intensity to probability of presence: p = 1 − exp(−exp(slope·z + intercept))."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.optimize import brentq

from sdmkit.model.normalisers import Histogram, Normalisers

#: Records undercount rare species most, so prevalence grows more slowly than they do.
OCCUPANCY_POWER = 0.75
#: A flatter or falling curve would erase or reverse the map that it calibrates.
LEAST_SLOPE = 0.05
#: Prior standard deviations of a species' own slope and level, and their worth in species.
SPECIES_SD, SPECIES_SD_WEIGHT = np.array([0.3, 1.0]), 4.0
#: Prior standard deviations of the common slope, the common level, and the pull of a species'
#: uncalibrated level on its calibrated one.
COMMON_SD = np.array([0.5, 5.0, 0.3])


@dataclass(frozen=True)
class Curve:
    """A slope and an intercept for each species."""

    slope: np.ndarray
    intercept: np.ndarray

    def then(self, outer: Curve) -> Curve:
        """The curve that applies ``outer`` to this one's linear predictor."""
        return Curve(outer.slope * self.slope, outer.slope * self.intercept + outer.intercept)

    def select(self, species: np.ndarray) -> Curve:
        return Curve(self.slope[species], self.intercept[species])

    def linear(self, values: np.ndarray) -> np.ndarray:
        """The linear predictor for (species, anything)."""
        return self.slope[:, None] * values + self.intercept[:, None]


def curve_from_records(normalisers: Normalisers) -> Curve:
    """The curve when there are no surveys.

    A species' mean intensity at the recorded sites is set by the share of them that it occupies.
    For one species that is 1, so p is about 0.63 at a typical record, as in Maxent.
    """
    log_mean = OCCUPANCY_POWER * np.log(np.maximum(normalisers.occupancy, 1e-12))
    return Curve(np.ones_like(log_mean), log_mean - normalisers.log_recorded)


def require_richness(richness: float, n_species: int) -> None:
    if not (isinstance(richness, Real) and 0 < richness < n_species):
        raise ValueError(
            f"Expected a mean richness above 0 and below the {n_species} species modelled, "
            f"found {richness!r}. Count only these species."
        )


def shift_to_richness(curve: Curve, sites: Histogram, richness: float) -> Curve:
    """Move all intercepts alike, until a site's probabilities sum to ``richness`` on average."""
    require_richness(richness, len(curve.slope))
    linear = curve.linear(sites.values)
    shares = sites.weights / sites.weights.sum(axis=1, keepdims=True, dtype=float)

    def excess(shift: float) -> float:
        return (shares * -np.expm1(-np.exp(np.minimum(linear + shift, 5)))).sum() - richness

    shift = brentq(excess, -linear.max() - 100, -linear.min() + 10, xtol=1e-6)
    return Curve(curve.slope, curve.intercept + shift)


def curve_from_surveys(present: Histogram, absent: Histogram, everywhere: Histogram) -> Curve:
    """A cloglog regression per species, shrunk towards one that all species share.

    The three histograms have the same bins. The spread between species is estimated too, so few
    surveys shrink much and many little, and a species never surveyed gets the shared curve.
    """
    values = everywhere.values
    top = values[:, -1:]
    level = top[:, 0] + np.log(np.average(np.exp(values - top), 1, everywhere.weights))
    centred = values - level[:, None]
    surveyed = (present.weights + absent.weights).any(axis=1)
    # A species' expected (slope, level) is design @ common.
    design = np.zeros((len(level), 2, 3))
    design[:, 0, 0], design[:, 1, 1], design[:, 1, 2] = 1, 1, level - np.median(level)
    prevalence = (present.weights.sum() + 0.5) / (present.weights.sum() + absent.weights.sum() + 1)
    typical = np.log(-np.log1p(-prevalence) / np.exp(design[surveyed, 1, 2]).mean())
    prior = np.array([1.0, typical, 1.0])
    own, variances = design @ prior, SPECIES_SD**2
    for _ in range(200):
        score, information = _likelihood(own, centred, present.weights, absent.weights)
        evidence = (information @ own[..., None])[..., 0] + score
        target, expected, uncertainty = _pool(evidence, information, design, variances, prior)
        step = target - own
        own = own + step / np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)
        scatter = ((own - expected) ** 2 + uncertainty)[surveyed].sum(axis=0)
        variances = (scatter + SPECIES_SD_WEIGHT * SPECIES_SD**2) / (
            surveyed.sum() + SPECIES_SD_WEIGHT
        )
        if np.abs(step).max() < 1e-3:
            break
    return _rising(own, level, centred, everywhere.weights)


def _likelihood(
    own: np.ndarray, centred: np.ndarray, present: np.ndarray, absent: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and the negative Hessian in each species' (slope, level)."""
    intensity = np.exp(np.clip(own[:, :1] * centred + own[:, 1:], -30, 6))
    ratio = intensity / np.expm1(intensity)
    first = present * ratio - absent * intensity
    second = present * ratio * (intensity + ratio - 1) + absent * intensity
    cross = (second * centred).sum(1)
    information = np.array([[(second * centred**2).sum(1), cross], [cross, second.sum(1)]])
    return np.stack([(first * centred).sum(1), first.sum(1)], 1), np.moveaxis(information, -1, 0)


def _pool(
    evidence: np.ndarray,
    information: np.ndarray,
    design: np.ndarray,
    variances: np.ndarray,
    prior: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One Newton step on all species and the common terms: modes, prior means and variances."""
    precision = np.diag(1 / variances)
    covariance = np.linalg.inv(information + precision)
    pull = design.mT @ precision @ covariance
    common = np.linalg.solve(
        (pull @ information @ design).sum(0) + np.diag(COMMON_SD**-2),
        (pull @ evidence[..., None]).sum(0)[:, 0] + prior / COMMON_SD**2,
    )
    expected = design @ common
    modes = (covariance @ (evidence + expected / variances)[..., None])[..., 0]
    return modes, expected, np.diagonal(covariance, axis1=1, axis2=2)


def _rising(own: np.ndarray, level: np.ndarray, centred: np.ndarray, weights: np.ndarray) -> Curve:
    """Raise slopes that are too low, turning each curve about the species' mean site."""
    slope = np.maximum(own[:, 0], LEAST_SLOPE)
    turn = (slope - own[:, 0]) * np.average(centred, 1, weights)
    return Curve(slope, own[:, 1] - turn - slope * level)
