"""Calibration of any model's output into probabilities of presence."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from sdmkit.core.arrays import as_matrix, is_xarray, species_of
from sdmkit.core.lift import map_species
from sdmkit.core.memory import BLOCK_VALUES
from sdmkit.core.names import require_names
from sdmkit.core.scales import SUITABILITY_SCALES, scale_of
from sdmkit.core.types import Predictions
from sdmkit.data.pairing import pair_species
from sdmkit.model.normalisers import Histogram
from sdmkit.model.outputs import INVERSE_LINKS, apply_curve
from sdmkit.model.presence_curves import Curve, curve_from_surveys, shift_to_richness
lazy from sdmkit.core.lift_raster import as_species_array

SCALES = ("probability", *SUITABILITY_SCALES)
#: A raster's mean richness is taken on a regular sample of about this many values.
SAMPLE_VALUES = 1 << 25


class Calibration(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Turn any model's suitability into probabilities that compare across species.

    With surveys, it fits a cloglog regression for each species, shrunk towards a shared one.
    Each species' ranking of sites is kept.

    Parameters
    ----------
    richness
        A known mean number of these species at a site, which the probabilities will sum to.
    scale
        The scale of the input: ``"probability"``, ``"cloglog"``, ``"logistic"``, ``"raw"`` or
        ``"link"``. By default its label, or else a value in 0..1.

    Attributes
    ----------
    curve_
        Each species' ``slope`` and ``intercept`` on the log intensity.
    species_, scale_
        The input's species, or None for a bare array, and its scale.

    Examples
    --------
    >>> suitability = np.array([[0.9, 0.8, 0.7], [0.6, 0.9, 0.8]])
    >>> probability = Calibration(richness=1).fit_transform(suitability)
    >>> round(float(probability.sum(axis=1).mean()), 2)
    1.0
    """

    def __init__(self, *, richness: float | None = None, scale: str | None = None) -> None:
        self.richness = richness
        self.scale = scale

    def fit(self, predicted: Predictions, observed: Predictions | None = None) -> Self:
        """Learn from the predictions at the surveys, or from a raster if they have a geometry."""
        if observed is None and self.richness is None:
            raise ValueError("Calibration needs surveys, as fit(predicted, observed), or richness.")
        predicted = _as_array(predicted)
        self.scale_ = self.scale or scale_of(predicted) or "probability"
        if self.scale_ not in SCALES:
            raise ValueError(f"Expected one of the scales {SCALES}, found {self.scale_!r}.")
        self._require_scale(predicted)
        if observed is None:
            values, truth, species = _sample(predicted), None, species_of(predicted)
        else:
            values, truth, species, _ = pair_species(predicted, observed)
        numbered = species is None or species.equals(pd.RangeIndex(len(species)))
        self.species_ = species_of(predicted) if numbered else species
        self.n_features_in_ = values.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if species is not None and all(isinstance(name, str) for name in species):
            self.feature_names_in_ = species.to_numpy(object)
        everywhere, *surveyed = _histograms(values, truth, self.scale_)
        self.curve_ = Curve(np.ones(values.shape[1]), np.zeros(values.shape[1]))
        if surveyed:
            self.curve_ = curve_from_surveys(surveyed[0], surveyed[1], everywhere)
        if self.richness is not None:
            self.curve_ = shift_to_richness(self.curve_, everywhere, self.richness)
        return self

    def transform(self, predicted: Predictions) -> Predictions:
        """Probabilities of presence, in the form of ``predicted``."""
        check_is_fitted(self)
        predicted = _as_array(predicted)
        self._require_scale(predicted)
        curve, species = self.curve_, species_of(predicted)
        if species is not None and self.species_ is not None:
            require_names(species, self.species_, "species")
            curve = curve.select(self.species_.get_indexer(species))
        return map_species(_Apply(curve, self.scale_), predicted, attrs={"scale": "probability"})

    def _require_scale(self, predicted: Predictions) -> None:
        if scale_of(predicted) not in (None, self.scale_):
            raise ValueError(
                f"Expected values on the {self.scale_!r} scale, found {scale_of(predicted)!r}."
            )


@dataclass(frozen=True)
class _Apply:
    curve: Curve
    scale: str

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if values.shape[1] != len(self.curve.slope):
            raise ValueError(f"Expected {len(self.curve.slope)} species, found {values.shape[1]}.")
        linear = apply_curve(self.curve, _log_intensity(values, self.scale))
        return INVERSE_LINKS["probability"](linear).float().numpy().T


def _as_array(predicted: Predictions) -> Predictions:
    """A raster as one DataArray with NaN for nodata. A Dataset may keep the scale on either."""
    if not is_xarray(predicted):
        return predicted
    array = as_species_array(predicted)
    scale = scale_of(array) or scale_of(predicted)
    return array if scale is None else array.assign_attrs(scale=scale)


def _log_intensity(values: np.ndarray, scale: str) -> Tensor:
    """(sites, species) on a scale, to a new tensor (species, sites) that is finite or NaN."""
    tensor = torch.from_numpy(np.array(values.T))
    if scale == "link":
        return tensor.clamp_(-1e30, 1e30)
    highest = np.inf if scale == "raw" else 1
    if ((tensor < 0) | (tensor > highest)).any():
        raise ValueError(
            f"Expected values from 0 to {highest} on the {scale!r} scale, found "
            f"{np.nanmin(values):.4g} to {np.nanmax(values):.4g}. Name their scale with scale=."
        )
    # Exact zeros and ones have no finite link.
    tensor.clamp_(1e-30, 1e30 if scale == "raw" else 1 - 1e-7)
    if scale == "logistic":
        return tensor.logit_()
    return tensor.log_() if scale == "raw" else tensor.neg_().log1p_().neg_().log_()


def _histograms(values: np.ndarray, truth: np.ndarray | None, scale: str) -> list[Histogram]:
    """Of all sites; then, with surveys, of each species' presences and of its absences."""
    parts = []
    size = max(BLOCK_VALUES // max(len(values), 1), 1)
    for start in range(0, values.shape[1], size):
        linear = _log_intensity(values[:, start : start + size], scale)
        masks = [~linear.isnan()]
        if not masks[0].any(1).all():
            raise ValueError(
                "Expected predictions to calibrate on, found a species with only missing values."
            )
        if truth is not None:
            block = torch.tensor(truth[:, start : start + size].T)
            masks += [masks[0] & (block == 1), masks[0] & (block == 0)]
        linear = torch.where(masks[0], linear, linear.nanmean(1, keepdim=True))
        parts.append([Histogram.of(linear, mask) for mask in masks])
    histograms = [Histogram.join(list(each)) for each in zip(*parts, strict=True)]
    if not all(histogram.weights.any() for histogram in histograms):
        raise ValueError("Expected both presences and absences among the surveys with predictions.")
    return histograms


def _sample(predicted: Predictions) -> np.ndarray:
    """(sites, species) values: all of a table's, or those of a raster's every few cells."""
    if not is_xarray(predicted):
        return as_matrix(predicted)
    if "species" not in predicted.dims:
        predicted = predicted.expand_dims("species")
    cells = [dim for dim in predicted.dims if dim != "species"]
    step = int(np.ceil((predicted.size / SAMPLE_VALUES) ** (1 / len(cells))))
    sample = predicted.isel({dim: slice(None, None, step) for dim in cells})
    return sample.transpose(..., "species").to_numpy().reshape(-1, predicted.sizes["species"])
