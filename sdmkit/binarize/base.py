"""What all binarizers share."""

from abc import abstractmethod
from collections.abc import Callable
from numbers import Integral
from typing import Self

import numba
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sdmkit.core.arrays import as_matrix, is_xarray, species_of
from sdmkit.core.cores import usable_cores
from sdmkit.core.lift import map_species
from sdmkit.core.names import require_names
from sdmkit.core.scales import scale_of
from sdmkit.core.types import Predictions
from sdmkit.data.pairing import Observations, Pair, pair_species
lazy from sdmkit.core.lift_raster import as_species_array

PRESENCE = {"scale": "presence"}
#: The macro form chooses thresholds for one map, so `range_change` must be able to recognise it.
MACRO_PRESENCE = {**PRESENCE, "average": "macro"}


class Binarizer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Turns any model's predictions into float32 presence: 1, 0, or NaN where missing."""

    def fit(self, predicted: Predictions, observed: Observations | None = None) -> Self:
        """Note the species, for scikit-learn. This binarizer learns nothing and needs no fit."""
        self._note_species(predicted)
        return self

    @abstractmethod
    def transform(self, predicted: Predictions) -> Predictions:
        """Presence, as an array, data frame or raster like ``predicted``."""

    @property
    def learns(self) -> bool:
        """Whether ``transform`` needs a ``fit`` on surveys first."""
        return False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.target_tags.required = self.learns
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _note_species(self, predicted: Predictions) -> None:
        species = species_of(predicted)
        self.__dict__.pop("feature_names_in_", None)
        self.n_features_in_ = count_species(predicted)
        if species is not None and all(isinstance(name, str) for name in species):
            self.feature_names_in_ = species.to_numpy(object)


class SurveyBinarizer(Binarizer):
    """A binarizer that learns from presence-absence surveys."""

    @property
    def learns(self) -> bool:
        return True

    def fit(self, predicted: Predictions, observed: Observations | None = None) -> Self:
        """Learn from predictions at the surveys, or from a raster and surveys with a geometry.

        ``observed`` has a 0/1 column per species, matched by name, with NaN for not surveyed.
        """
        pair = pair_species(predicted, observed)
        if np.isinf(pair.predicted).any():
            raise ValueError("Expected finite predictions, found infinity. Use NaN for missing.")
        self._learn(pair, scale_of(predicted))
        self._note_species(predicted)
        self.species_, self.scale_ = pair.species, scale_of(predicted)
        self._named = not pair.species.equals(pd.RangeIndex(len(pair.species)))
        return self

    @abstractmethod
    def _learn(self, pair: Pair, scale: str | None) -> None: ...

    def _locate_species(self, predicted: Predictions) -> np.ndarray:
        """Where each species of ``predicted`` stood in the fit, which must share its scale."""
        check_is_fitted(self, "species_")
        scale, species = scale_of(predicted), species_of(predicted)
        n_species = count_species(predicted)
        if None not in (scale, self.scale_) and scale != self.scale_:
            raise ValueError(
                f"Expected the {self.scale_!r} scale that {type(self).__name__} was fitted on, "
                f"found {scale!r}. Predict on the same scale both times."
            )
        if species is not None and (self._named or species.isin(self.species_).all()):
            require_names(species, self.species_, "species in the fit")
            return self.species_.get_indexer(species)
        if n_species != len(self.species_):
            raise ValueError(
                f"Expected the {len(self.species_)} species of the fit, found {n_species}. "
                "Only named species can be given in part."
            )
        return np.arange(n_species)


def map_presence(
    function: Callable[[np.ndarray], np.ndarray], predicted: Predictions
) -> Predictions:
    return map_species(function, predicted, attrs=PRESENCE)


def count_species(predicted: Predictions) -> int:
    if not is_xarray(predicted):
        shape = np.shape(predicted)
        return (shape if len(shape) == 2 else as_matrix(predicted).shape)[1]
    return as_species_array(predicted).sizes.get("species", 1)


def species_index(predicted: Predictions) -> pd.Index:
    """The names of the species, or their positions if they have none."""
    names = species_of(predicted)
    return pd.RangeIndex(count_species(predicted)) if names is None else names


def count_threads(n_jobs: int | None, predicted: Predictions) -> int:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"Expected n_jobs to be None or a non-zero integer, found {n_jobs!r}.")
    if is_xarray(predicted):
        return 1  # A raster larger than a block runs in dask, which has a block on every core.
    if n_jobs is None:
        return min(usable_cores(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    return int(n_jobs) if n_jobs > 0 else max(1, usable_cores() + 1 + n_jobs)
