"""Sites: the covariates and sparse record counts that a model is fitted on."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from scipy import sparse


def _nothing_dropped() -> pd.DataFrame:
    return pd.DataFrame({"species": [], "reason": [], "records": []}).astype({"records": int})


@dataclass(eq=False, repr=False)
class Sites:
    """Covariates and record counts, a row per site. A site without a record is background.

    Attributes
    ----------
    covariates
        A DataFrame, in which categorical columns have the category dtype. Covariates that have
        extra dimensions or stay on disk make it an ``xarray.Dataset`` along ``site``, in which
        categorical variables have ``attrs["categorical"] = 1``. No value is missing.
    counts
        Records, sites by species.
    species
        The names of the columns of ``counts``.
    coords
        Columns ``x`` and ``y`` in ``crs``, or None where the input had no coordinates.
    crs
        A ``pyproj.CRS``, or None.
    dropped
        Every record left out: columns ``species``, ``reason`` and ``records``.
    background
        How the background was chosen, in words.
    """

    covariates: Any
    counts: sparse.csr_array
    species: pd.Index
    coords: pd.DataFrame | None = None
    crs: Any = None
    dropped: pd.DataFrame = field(default_factory=_nothing_dropped)
    background: str = "as given"

    def __len__(self) -> int:
        return self.counts.shape[0]
