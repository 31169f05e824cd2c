"""MaxExp and SSE: assemblages chosen from the probabilities alone."""

from functools import partial

import numpy as np
import pandas as pd

from sdmkit.binarize.base import (
    MACRO_PRESENCE,
    Binarizer,
    count_threads,
    map_presence,
    species_index,
)
from sdmkit.binarize.given_thresholds import label_thresholds
from sdmkit.binarize.maxexp import any_score, expectation
from sdmkit.binarize.ranking import Ranking
from sdmkit.binarize.scores import Score, ScoreLike, require_average, resolve_score
from sdmkit.core.arrays import as_matrix, is_xarray, species_of
from sdmkit.core.lift import map_species
from sdmkit.core.scales import require_probability_scale, scale_of
from sdmkit.core.types import Predictions
lazy from sdmkit.binarize.maxexp import by_species

DETAILS = ("k", "expected_score")


class MaxExp(Binarizer):
    """The assemblage with the highest expected score, given independent probabilities.

    At each site it keeps the k most probable species, with the best k in 0..N. It needs no
    surveys and no ``fit``. A site with a NaN is missing for all species.

    Parameters
    ----------
    score
        ``"f1"``, ``"f2"``, any other F-beta such as ``"f0.5"``, ``"jaccard"``, ``"tss"``, or a
        function of (tp, fp, fn, tn) that rises with tp and tn and falls with fp and fn. As this is
        a setting, there is no ``score`` method for scikit-learn: use `score_presence`.
    empty_score
        The score of predicting nothing where nothing is present. The paper uses 0, which gives
        every cell at least one species. TSS ignores it.
    average
        ``"samples"`` maximises each site's score. ``"macro"`` maximises each species' score over
        the sites given together, skipping missing ones. On a raster of more than 2²⁵ values it
        reads the input at once, usually twice, and then returns a lazy result.
    n_jobs
        Threads for arrays and frames; by default one per core. Rasters use dask's threads.

    Examples
    --------
    >>> MaxExp("f1").transform([[0.9, 0.4, 0.05], [0.1, 0.05, 0.02]])
    array([[1., 0., 0.],
           [0., 0., 0.]], dtype=float32)
    """

    def __init__(
        self,
        score: ScoreLike = "f1",
        *,
        empty_score: float = 1.0,
        average: str = "samples",
        n_jobs: int | None = None,
    ) -> None:
        self.score = score
        self.empty_score = empty_score
        self.average = average
        self.n_jobs = n_jobs

    def transform(self, predicted: Predictions) -> Predictions:
        """Presence, as an array, data frame or raster like ``predicted``."""
        score, ranking = self._prepare(predicted, expect=False)
        if self.average == "samples":
            return map_presence(ranking.presence, predicted)
        if is_xarray(predicted):
            return by_species.presence(predicted, score, ranking)
        return map_species(
            lambda values: ranking.presence(values.T).T, predicted, attrs=MACRO_PRESENCE
        )

    def details(self, predicted: Predictions) -> Predictions:
        """The number chosen, ``k``, and its ``expected_score``.

        They are two columns with a row per site, or a Dataset for a raster. The macro form gives
        them per species.
        """
        score, ranking = self._prepare(predicted, expect=True)
        if self.average == "macro":
            if is_xarray(predicted):
                return by_species.details(predicted, score, ranking, DETAILS)
            found, species = ranking.details(as_matrix(predicted).T), species_of(predicted)
            return found if species is None else pd.DataFrame(found, species, list(DETAILS))
        return map_species(
            lambda values: ranking.details(values).astype(np.float32),
            predicted,
            attrs={"scale": "details"},
            outputs=DETAILS,
        )

    def thresholds(self, predicted: Predictions) -> pd.Series:
        """The lowest probability that the macro form keeps on this map, for each species.

        Pass them to `FixedThreshold` to binarize this map and those of other times by the same
        rule. A raster is read at once. A species without a range gets infinity, and one without
        any value gets NaN.

        Examples
        --------
        >>> present = pd.DataFrame({"pika": [0.9, 0.7, 0.1]})
        >>> MaxExp("f1", average="macro").thresholds(present).to_dict()
        {'pika': 0.7}
        """
        if self.average != "macro":
            raise ValueError(
                f"Expected average='macro', found {self.average!r}, which chooses the species of "
                "each site and has no threshold for a species."
            )
        if is_xarray(predicted):
            lowest = by_species.lowest_kept(predicted, self.transform)
        else:
            values = as_matrix(predicted)
            kept = as_matrix(self.transform(predicted)) == 1
            lowest = values.min(axis=0, where=kept, initial=np.inf)
            lowest[np.isnan(values).all(axis=0)] = np.nan
        return label_thresholds(lowest, species_index(predicted), scale_of(predicted))

    def _prepare(self, predicted: Predictions, expect: bool) -> tuple[Score, Ranking]:
        score = resolve_score(self.score, self.empty_score)
        require_average(self.average)
        require_probability_scale(predicted, "MaxExp")
        ranking = partial(
            Ranking,
            skip_missing=self.average == "macro",
            threads=count_threads(self.n_jobs, predicted),
        )
        if score.family == "custom":
            if self.average == "macro" and is_xarray(predicted):
                any_score.require_short(by_species.count_cells(predicted))
            # Each table of the user's function is shared by a tile, so tiles are large.
            return score, ranking(partial(any_score.best_sizes, score=score), tile_values=2**20)
        return score, ranking(partial(expectation.best_sizes, score=score, expect=expect))


class SSE(Binarizer):
    """Set size expectation: the round(Σp) most probable species at each site.

    It needs no surveys and no ``fit``. A site with a NaN is missing for all species.

    Parameters
    ----------
    n_jobs
        Threads for arrays and frames; by default one per core. Rasters use dask's threads.

    Examples
    --------
    >>> SSE().transform([[0.9, 0.4, 0.5]])
    array([[1., 0., 1.]], dtype=float32)
    """

    def __init__(self, *, n_jobs: int | None = None) -> None:
        self.n_jobs = n_jobs

    def transform(self, predicted: Predictions) -> Predictions:
        """Presence, as an array, data frame or raster like ``predicted``."""
        require_probability_scale(predicted, "SSE")
        ranking = Ranking(_expected_sizes, threads=count_threads(self.n_jobs, predicted))
        return map_presence(ranking.presence, predicted)


def _expected_sizes(rising: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    richness = np.where(known > 0, rising.sum(axis=1, dtype=np.float64), 0)
    return np.rint(richness).astype(np.int64), richness
