"""Line up predictions with surveys: species by name, sites by label."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
lazy import xarray as xr

from sdmkit.core.arrays import as_matrix, is_xarray
from sdmkit.core.checks import is_binary, require_binary
from sdmkit.core.names import list_names, require_names
lazy from sdmkit.core.lift_raster import as_species_array
lazy from sdmkit.data.rasters.extraction import extract


class Pair(NamedTuple):
    """Two (sites, species) arrays with their labels. ``observed`` is NaN where not surveyed."""

    predicted: np.ndarray
    observed: np.ndarray
    species: pd.Index
    sites: pd.Index

    def scorable(self) -> np.ndarray:
        """Where there is both a prediction and an observation."""
        return ~(np.isnan(self.predicted) | np.isnan(self.observed))


def pair_species(predicted: Any, observed: Any) -> Pair:
    """Match ``observed`` to the sites and species of ``predicted``.

    ``predicted`` is an array, a data frame or a raster; a raster is read at the points of
    ``observed``, or cell by cell against another raster. A predicted species with no column in
    ``observed`` counts as not surveyed. Where either side is a bare array, order decides.
    """
    predicted, observed = _as_tables(predicted, observed)
    if isinstance(predicted, pd.DataFrame) and isinstance(observed, pd.DataFrame):
        observed = _match_sites(predicted.index, _match_species(predicted.columns, observed))
    values, seen = as_matrix(predicted), as_matrix(observed)
    if values.shape != seen.shape:
        raise ValueError(
            f"Expected observations of the same sites and species as the predictions, shape "
            f"{values.shape}, found {seen.shape}."
        )
    require_binary(seen, "observations", "Turn counts into presences with .clip(upper=1).")
    named = next((t for t in (predicted, observed) if isinstance(t, pd.DataFrame)), None)
    sites, species = map(pd.RangeIndex, values.shape) if named is None else named.axes
    pair = Pair(values, seen, species, sites)
    if not pair.scorable().any():
        raise ValueError(
            "Expected a site with both a prediction and an observation, found none. "
            "The surveys may lie outside the map."
        )
    return pair


def _as_tables(predicted: Any, observed: Any) -> tuple[Any, Any]:
    if observed is None:
        raise ValueError("Expected observed presences and absences, sites by species, found None.")
    predicted, observed = _with_species(predicted), _with_species(observed)
    if is_xarray(predicted) and is_xarray(observed):
        predicted, observed = xr.align(predicted, observed, join="exact", exclude=["species"])
        observed = observed.transpose(*predicted.dims)
    elif is_xarray(predicted) and predicted.ndim > 2 and isinstance(observed, pd.DataFrame):
        predicted = extract(predicted, observed)
    return _as_table(predicted), _as_table(observed)


def _with_species(data: Any) -> Any:
    if not is_xarray(data):
        return data
    data = as_species_array(data)
    return data if "species" in data.dims else data.expand_dims("species")


def _as_table(data: Any) -> Any:
    if is_xarray(data):
        values = data.transpose(..., "species").to_numpy().reshape(-1, data.sizes["species"])
        species = data.indexes.get("species")
        return values if species is None else pd.DataFrame(values, columns=species, copy=False)
    if isinstance(data, pd.DataFrame):
        shapes = [name for name, dtype in data.dtypes.items() if dtype.name == "geometry"]
        return pd.DataFrame(data.drop(columns=shapes))
    return data.toarray() if sparse.issparse(data) else data


def _match_species(species: pd.Index, observed: pd.DataFrame) -> pd.DataFrame:
    require_names(species, species, "species")
    shared = species[species.isin(observed.columns)]
    require_names(species if shared.empty else shared, observed.columns, "species in the surveys")
    others = observed.loc[:, ~observed.columns.isin(species)].select_dtypes(["number", "bool"])
    if len(unmatched := others.columns[is_binary(as_matrix(others)).all(axis=0)]):
        warnings.warn(
            f"Surveyed species without a prediction are left out: {list_names(unmatched)}.",
            stacklevel=4,
        )
    return observed[shared].reindex(columns=species)


def _match_sites(sites: pd.Index, observed: pd.DataFrame) -> pd.DataFrame:
    found = observed.index
    if sites.equals(found) or len(sites) != len(found):
        return observed
    if sites.is_unique and found.is_unique and sites.isin(found).all():
        return observed.reindex(sites)
    # Rows that are merely numbered from zero carry no labels to disagree with.
    if any(index.equals(pd.RangeIndex(len(index))) for index in (sites, found)):
        return observed
    raise ValueError(
        f"Expected observations of the predicted sites ({list_names(sites[:3])}...), found rows "
        f"{list_names(found[:3])}... If the order is right, use reset_index(drop=True)."
    )
