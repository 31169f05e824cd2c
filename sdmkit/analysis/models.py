"""What the analyses ask of a model and its sites, in plain arrays."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from sdmkit.data.lifting import is_xarray, require_names
from sdmkit.data.sites import Sites

#: Predictions held at once.
BLOCK_VALUES = 1 << 24


def require_sites(sites: Any, caller: str) -> None:
    if not isinstance(sites, Sites):
        raise ValueError(
            f"Expected Sites for {caller}, found {type(sites).__name__}. "
            "Make them with sample_sites or Sites.from_table."
        )


def predict_matrix(model: Any, covariates: Any, output: str, **options: Any) -> np.ndarray:
    """Predictions (sites, species) for rows that are a slice of the data, or made up.

    Such rows may look as if they were in other units, so that check is off.
    """
    if output == "probability":
        predicted = model.predict_proba(covariates, check_units=False, **options)
    else:
        predicted = model.predict(covariates, output, check_units=False, **options)
    return np.asarray(predicted.transpose("site", "species") if is_xarray(predicted) else predicted)


def take_rows(covariates: Any, rows: np.ndarray) -> Any:
    """Some rows of a DataFrame or of a Dataset along ``site``, in memory."""
    if is_xarray(covariates):
        return covariates.isel(site=rows).compute()
    return covariates.iloc[rows].reset_index(drop=True)


def some_rows(n_rows: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """All positions if there are at most ``most``, else that many at random, in order."""
    return np.arange(n_rows) if n_rows <= most else np.sort(rng.choice(n_rows, most, replace=False))


def choose_names(chosen: Any, known: Any, kind: str) -> pd.Index:
    """A name, several, or None for all that are ``known``."""
    if chosen is None:
        return pd.Index(list(known))
    names = list(dict.fromkeys(chosen)) if pd.api.types.is_list_like(chosen) else [chosen]
    if not names:
        raise ValueError(f"Expected at least one name of {kind}, found none.")
    require_names(names, known, kind)
    return pd.Index(names)


def species_blocks(n_species: int, n_sites: int) -> Iterator[slice]:
    """Runs of species whose predictions at this many sites fit in memory."""
    size = max(BLOCK_VALUES // max(n_sites, 1), 1)
    return (slice(start, start + size) for start in range(0, n_species, size))
