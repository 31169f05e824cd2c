"""Thresholds that are given as numbers: one for all species, or one for each."""

from numbers import Real

import numpy as np
import pandas as pd

from sdmkit.core.scales import OUTPUT_SCALES, SCALES, scale_of
from sdmkit.data.pairing import PerSpecies, per_species


def resolve_thresholds(given: PerSpecies, species: pd.Index, scale: str | None) -> np.ndarray:
    """A threshold for each of ``species``, whose predictions are on ``scale``."""
    if isinstance(given, str) or given is None or (isinstance(given, Real) and pd.isna(given)):
        raise ValueError(
            f"Expected the threshold to be a number, or one for each species, found {given!r}. "
            "To choose thresholds by a rule, use SpeciesThreshold."
        )
    is_fraction_scale = scale in OUTPUT_SCALES and SCALES[scale].lowest == 0
    if is_fraction_scale and isinstance(given, Real) and not 0 <= float(given) <= 1:
        raise ValueError(
            f"Expected a threshold between 0 and 1 on the {scale!r} scale, found {given!r}."
        )
    chosen_on = scale_of(given)
    if None not in (scale, chosen_on) and scale != chosen_on:
        raise ValueError(
            f"Expected thresholds for the {scale!r} scale, found some that were chosen on the "
            f"{chosen_on!r} scale. Predict on the same scale both times."
        )
    return per_species(given, species, "threshold")


def label_thresholds(values: np.ndarray, species: pd.Index, scale: str | None) -> pd.Series:
    """A Series by species that remembers its scale, so that it is refused on another."""
    thresholds = pd.Series(values, species, np.float64, name="threshold")
    if scale is not None:
        thresholds.attrs["scale"] = scale
    return thresholds
