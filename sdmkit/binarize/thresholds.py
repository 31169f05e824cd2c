"""The baselines: one threshold, a threshold per species, or the same number at every site."""

import warnings
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd

from sdmkit.binarize import cutoffs
from sdmkit.binarize.base import (
    Binarizer,
    SurveyBinarizer,
    count_species,
    count_threads,
    map_presence,
)
from sdmkit.binarize.ranking import Ranking, at_or_above
from sdmkit.binarize.scores import ScoreLike, require_average, resolve_score
from sdmkit.core.arrays import species_of
from sdmkit.core.checks import require_unit_range
from sdmkit.core.names import list_names, require_names
from sdmkit.core.scales import OUTPUT_SCALES, SCALES, scale_of
from sdmkit.data.pairing import Pair


class FixedThreshold(Binarizer):
    """Present wherever the prediction is at or above ``threshold``. It needs no ``fit``.

    Examples
    --------
    >>> FixedThreshold(0.5).transform([[0.5, 0.4, float("nan")]])
    array([[ 1.,  0., nan]], dtype=float32)
    """

    def __init__(self, threshold: float = 0.5) -> None:
        self.threshold = threshold

    def transform(self, predicted: Any) -> Any:
        """Presence, as an array, data frame or raster like ``predicted``."""
        threshold = self.threshold
        if not isinstance(threshold, Real) or np.isnan(threshold):
            raise ValueError(f"Expected the threshold to be a number, found {threshold!r}.")
        scale = scale_of(predicted)
        if scale in OUTPUT_SCALES and SCALES[scale].lowest == 0 and not 0 <= threshold <= 1:
            raise ValueError(
                f"Expected a threshold between 0 and 1 on the {scale!r} scale, found {threshold!r}."
            )
        # A fraction held against percentages would call nearly everything present.
        bounded = 0 < threshold < 1 and scale in (None, "probability")

        def block(values: np.ndarray) -> np.ndarray:
            if bounded:
                require_unit_range(values)
            return at_or_above(values, threshold)

        return map_presence(block, predicted)


class TopK(SurveyBinarizer):
    """The same number of species at every site: the ``k`` with the highest predictions.

    Parameters
    ----------
    k
        A number of species, which needs no ``fit``; or None to choose it from surveys.
    score, empty_score
        The sample-averaged score that ``fit`` maximises, as in `MaxExp`.
    n_jobs
        Threads for arrays and frames; by default one per core.

    Attributes
    ----------
    k_
        The number in use.
    """

    def __init__(
        self,
        k: int | None = None,
        *,
        score: ScoreLike = "f1",
        empty_score: float = 1.0,
        n_jobs: int | None = None,
    ) -> None:
        self.k = k
        self.score = score
        self.empty_score = empty_score
        self.n_jobs = n_jobs

    @property
    def learns(self) -> bool:
        return self.k is None

    def fit(self, predicted: Any, observed: Any = None) -> Self:
        """Choose k from surveys, unless it was given."""
        if self.k is None:
            return super().fit(predicted, observed)
        self.k_ = self.k
        self._note_species(predicted)
        return self

    def _learn(self, pair: Pair) -> None:
        sites = pair.scorable().any(axis=1) & ~np.isnan(pair.predicted).any(axis=1)
        if not sites.any():
            raise ValueError("TopK needs a surveyed site with no missing prediction, found none.")
        score = resolve_score(self.score, self.empty_score)
        self.k_ = cutoffs.best_size(pair.predicted[sites], pair.observed[sites], score)

    def transform(self, predicted: Any) -> Any:
        """Presence, like ``predicted``. A site with a NaN is missing for all species."""
        if self.learns:
            self._locate_species(predicted)
            if (species := species_of(predicted)) is not None and self._named:
                require_names(self.species_, species, "species that k was chosen among")
        k, n = self.k_ if self.k is None else self.k, count_species(predicted)
        if not isinstance(k, Integral) or not 0 <= k <= n:
            raise ValueError(
                f"Expected k to be a whole number up to the {n} species, found {k!r}. "
                "To choose it from surveys, use TopK(score=...).fit."
            )
        ranking = Ranking(
            lambda rising, known: (np.minimum(known, int(k)), known),
            probabilities=False,
            threads=count_threads(self.n_jobs, predicted),
        )
        return map_presence(ranking.presence, predicted)


class _TunedThreshold(SurveyBinarizer):
    """One number for all species, chosen for a mean score."""

    def __init__(
        self, score: ScoreLike = "f1", *, empty_score: float = 1.0, average: str = "samples"
    ) -> None:
        self.score = score
        self.empty_score = empty_score
        self.average = average

    def _tune(self, values: np.ndarray, pair: Pair) -> float:
        require_average(self.average)
        observed = np.where(pair.scorable(), pair.observed, np.nan)
        if self.average == "macro":
            values, observed = values.T, observed.T
        rows = ~np.isnan(observed).all(axis=1)
        score = resolve_score(self.score, self.empty_score)
        return cutoffs.best_shared_cutoff(values[rows], observed[rows], score)


class GlobalThreshold(_TunedThreshold):
    """One threshold for all species: the best for the score on surveys.

    Parameters
    ----------
    score, empty_score, average
        What ``fit`` maximises, as in `score_presence`.

    Attributes
    ----------
    threshold_
        The lowest prediction that counts as present.
    """

    def _learn(self, pair: Pair) -> None:
        self.threshold_ = self._tune(pair.predicted, pair)

    def transform(self, predicted: Any) -> Any:
        """Presence, as an array, data frame or raster like ``predicted``."""
        self._locate_species(predicted)
        return _apply(self.threshold_, predicted)


class _PerSpecies(SurveyBinarizer):
    def _learn_each(self, pair: Pair, rule: cutoffs.SpeciesRule) -> None:
        found = np.full(len(pair.species), np.nan)
        for column, sites in enumerate(pair.scorable().T):
            values, observed = pair.predicted[sites, column], pair.observed[sites, column]
            if sites.any():
                found[column] = rule(values, observed) if observed.any() else np.inf
        unseen = ~np.isnan(found) & ~((pair.observed == 1) & pair.scorable()).any(axis=0)
        for which, fate in (
            (np.isnan(found), "were not surveyed, so they stay missing"),
            (unseen, "have no presence in the surveys, so they are never predicted"),
        ):
            if which.any():
                message = f"These species {fate}: {list_names(pair.species[which])}."
                warnings.warn(message, UnlearnedSpeciesWarning, stacklevel=4)
        self.thresholds_ = pd.Series(found, pair.species, name="threshold")

    def transform(self, predicted: Any) -> Any:
        """Presence, like ``predicted``, which may hold any of the fitted species in any order."""
        columns = self._locate_species(predicted)
        return _apply(self.thresholds_.to_numpy()[columns], predicted)


class UnlearnedSpeciesWarning(UserWarning):
    """The surveys could not give some species a threshold of their own."""


class SpeciesThreshold(_PerSpecies):
    """A threshold for each species, from its own presences and absences.

    Parameters
    ----------
    rule
        ``"max_sens_spec"``, ``"equal_sens_spec"``, ``"kappa"``, ``"min_presence"``,
        ``"tenth_percentile"``, or any score that `MaxExp` takes, for the species' best own score.
        dismo's ``"spec_sens"`` and ``"no_omission"`` work too.

    Attributes
    ----------
    thresholds_
        A Series by species: infinite for one never seen, NaN for one never surveyed.

    Examples
    --------
    >>> SpeciesThreshold().fit([[0.1], [0.2], [0.3]], [[0], [1], [1]]).thresholds_.tolist()
    [0.2]
    """

    def __init__(self, rule: ScoreLike = "max_sens_spec") -> None:
        self.rule = rule

    def _learn(self, pair: Pair) -> None:
        self._learn_each(pair, cutoffs.species_rule(self.rule))


class PrevalenceThreshold(_PerSpecies):
    """For each species, the threshold that predicts as many surveys present as were observed.

    Attributes
    ----------
    thresholds_
        A Series by species: infinite for one never seen, NaN for one never surveyed.
    """

    def _learn(self, pair: Pair) -> None:
        self._learn_each(pair, cutoffs.RULES["prevalence"])


class ConformalThreshold(_TunedThreshold, _PerSpecies):
    """For each species, a quantile of its predictions at its presences, at one level for all.

    Parameters
    ----------
    score, empty_score, average
        What the level maximises, as in `score_presence`.

    Attributes
    ----------
    level_
        The quantile: each species omits less than this share of its surveyed presences.
    thresholds_
        A Series by species: infinite for one never seen, NaN for one never surveyed.
    """

    def _learn(self, pair: Pair) -> None:
        # On the scale of its rank among the species' presences, the level is a shared cutoff.
        ranks = np.full(pair.predicted.shape, np.nan)
        for column, sites in enumerate(pair.scorable().T):
            values, observed = pair.predicted[sites, column], pair.observed[sites, column]
            ranks[sites, column] = _rank_among_presences(values, observed)
        self.level_ = self._tune(ranks, pair)

        def quantile(values: np.ndarray, observed: np.ndarray) -> float:
            reached = _rank_among_presences(values, observed) >= self.level_
            return values[reached].min(initial=np.inf)

        self._learn_each(pair, quantile)


def _rank_among_presences(values: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """The share of presences at or under each value; NaN under them all, where no quantile lies."""
    presences = np.sort(values[observed == 1])
    under = np.searchsorted(presences, values, side="right")
    return np.where(under > 0, under / max(len(presences), 1), np.nan)


def _apply(thresholds: Any, predicted: Any) -> Any:
    return map_presence(lambda values: at_or_above(values, thresholds), predicted)
