"""The baselines: one threshold, a threshold per species, or the same number at every site."""

import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Self

import numpy as np

from sdmkit.binarize import cutoffs
from sdmkit.binarize.base import (
    Binarizer,
    SurveyBinarizer,
    count_species,
    count_threads,
    map_presence,
    species_index,
)
from sdmkit.binarize.given_thresholds import label_thresholds, resolve_thresholds
from sdmkit.binarize.ranking import Ranking, at_or_above
from sdmkit.binarize.rules import RULES, RuleLike, SortedPredictions, resolve_rule
from sdmkit.binarize.scores import ScoreLike, require_average, resolve_score
from sdmkit.core.arrays import species_of
from sdmkit.core.checks import require_unit_range
from sdmkit.core.names import list_names, require_names
from sdmkit.core.scales import scale_of
from sdmkit.core.types import Predictions
from sdmkit.data.pairing import Observations, Pair, PerSpecies


class FixedThreshold(Binarizer):
    """Present wherever the prediction is at or above ``threshold``. It needs no ``fit``.

    Parameters
    ----------
    threshold
        One number, or one for each species by name, such as those of `MaxExp.thresholds`.

    Examples
    --------
    >>> FixedThreshold(0.5).transform([[0.5, 0.4, float("nan")]])
    array([[ 1.,  0., nan]], dtype=float32)
    """

    def __init__(self, threshold: PerSpecies = 0.5) -> None:
        self.threshold = threshold

    def transform(self, predicted: Predictions) -> Predictions:
        """Presence, as an array, data frame or raster like ``predicted``."""
        scale = scale_of(predicted)
        thresholds = resolve_thresholds(self.threshold, species_index(predicted), scale)
        # If a fraction were compared with percentages, nearly everything would be present.
        is_one_fraction = isinstance(self.threshold, Real) and 0 < float(self.threshold) < 1
        expect_fractions = is_one_fraction and scale in (None, "probability")

        def block(values: np.ndarray) -> np.ndarray:
            if expect_fractions:
                require_unit_range(values)
            return at_or_above(values, thresholds)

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

    def fit(self, predicted: Predictions, observed: Observations | None = None) -> Self:
        """Choose k from surveys, unless it was given."""
        if self.k is None:
            return super().fit(predicted, observed)
        self.k_ = self.k
        self._note_species(predicted)
        return self

    def _learn(self, pair: Pair, scale: str | None) -> None:
        sites = pair.complete_sites()
        if not sites.any():
            raise ValueError("TopK needs a surveyed site with no missing prediction, found none.")
        score = resolve_score(self.score, self.empty_score)
        self.k_ = cutoffs.best_size(pair.predicted[sites], pair.observed[sites], score)

    def transform(self, predicted: Predictions) -> Predictions:
        """Presence, like ``predicted``. A site with a NaN is missing for all species."""
        if self.learns:
            self._locate_species(predicted)
            species = species_of(predicted)
            if species is not None and self._named:
                require_names(self.species_, species, "species that k was chosen among")
        k = self.k_ if self.learns else self.k
        n_species = count_species(predicted)
        if not isinstance(k, Integral) or not 0 <= int(k) <= n_species:
            raise ValueError(
                f"Expected k to be a whole number up to the {n_species} species, found {k!r}. "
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

    def _learn(self, pair: Pair, scale: str | None) -> None:
        self.threshold_ = self._tune(pair.predicted, pair)

    def transform(self, predicted: Predictions) -> Predictions:
        """Presence, as an array, data frame or raster like ``predicted``."""
        self._locate_species(predicted)
        return _apply(self.threshold_, predicted)


class _PerSpecies(SurveyBinarizer):
    def _learn_each(
        self, pair: Pair, scale: str | None, choose: Callable[[SortedPredictions], float]
    ) -> None:
        found = np.full(len(pair.species), np.nan)
        unsurveyed, unseen = [], []
        for column, name in enumerate(pair.species):
            species = SortedPredictions(pair.predicted[:, column], pair.observed[:, column])
            if species.n_present:
                found[column] = choose(species)
            elif species.n_absent:
                found[column] = np.inf
                unseen.append(name)
            else:
                unsurveyed.append(name)
        for names, problem in (
            (unsurveyed, "were not surveyed, so they stay missing"),
            (unseen, "have no presence in the surveys, so they are never predicted"),
        ):
            if names:
                message = f"These species {problem}: {list_names(names)}."
                warnings.warn(message, UnlearnedSpeciesWarning, stacklevel=4)
        self.thresholds_ = label_thresholds(found, pair.species, scale)

    def transform(self, predicted: Predictions) -> Predictions:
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
        ``"max-tss"`` (maximum sensitivity plus specificity), ``"max-kappa"``,
        ``"equal-sens-spec"``, ``"prevalence"`` or ``"min-presence"``. ``"percentile-10"`` is the
        tenth percentile of the presences, and takes other numbers too. ``"max-"`` before a score
        of `MaxExp`, as in ``"max-f1"``, or a function of (tp, fp, fn, tn), maximises that score.

    Attributes
    ----------
    thresholds_
        A Series by species. It is infinite for a species without a presence, and NaN for one that
        was not surveyed.

    Examples
    --------
    >>> SpeciesThreshold().fit([[0.1], [0.2], [0.3]], [[0], [1], [1]]).thresholds_.tolist()
    [0.2]
    """

    def __init__(self, rule: RuleLike = "max-tss") -> None:
        self.rule = rule

    def _learn(self, pair: Pair, scale: str | None) -> None:
        self._learn_each(pair, scale, resolve_rule(self.rule).choose)


class PrevalenceThreshold(_PerSpecies):
    """For each species, the threshold that predicts as many surveys present as were observed.

    It is ``SpeciesThreshold("prevalence")``, under the name of a baseline in the MaxExp paper.

    Attributes
    ----------
    thresholds_
        A Series by species. It is infinite for a species without a presence, and NaN for one that
        was not surveyed.
    """

    def _learn(self, pair: Pair, scale: str | None) -> None:
        self._learn_each(pair, scale, RULES["prevalence"].choose)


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
        A Series by species. It is infinite for a species without a presence, and NaN for one that
        was not surveyed.
    """

    def _learn(self, pair: Pair, scale: str | None) -> None:
        # On the scale of its rank among the species' presences, the level is a shared cutoff.
        ranks = np.full(pair.predicted.shape, np.nan)
        for column, sites in enumerate(pair.scorable().T):
            values, observed = pair.predicted[sites, column], pair.observed[sites, column]
            ranks[sites, column] = _rank_among(np.sort(values[observed == 1]), values)
        self.level_ = self._tune(ranks, pair)

        def quantile(species: SortedPredictions) -> float:
            reached = _rank_among(species.present, species.present) >= self.level_
            return species.present[reached].min(initial=np.inf)

        self._learn_each(pair, scale, quantile)


def _rank_among(presences: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The share of the sorted ``presences`` at or under each value, or NaN if there are none."""
    under = np.searchsorted(presences, values, side="right")
    return np.where(under > 0, under / max(len(presences), 1), np.nan)


def _apply(thresholds: float | np.ndarray, predicted: Predictions) -> Predictions:
    return map_presence(lambda values: at_or_above(values, thresholds), predicted)
