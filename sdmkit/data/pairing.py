"""Line up predictions with surveys: species by name, sites by label."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
lazy import xarray as xr

from sdmkit.core.arrays import as_matrix, is_xarray
from sdmkit.core.checks import is_binary, require_binary
from sdmkit.core.names import list_names, require_names
from sdmkit.core.types import Predictions, Raster, Table
lazy from sdmkit.core.lift_raster import as_species_array
lazy from sdmkit.data.rasters.extraction import extract

#: 1, 0 or NaN (not surveyed), with a column or a layer for each species.
type Observations = Predictions | sparse.sparray
#: One number for all species, a number for each by name, or numbers in the order of the species.
type PerSpecies = (
    float | Mapping[Hashable, float] | Sequence[float] | pd.Series | np.ndarray | xr.DataArray
)


class Pair(NamedTuple):
    """Two (sites, species) arrays with their labels. ``observed`` is NaN where not surveyed."""

    predicted: np.ndarray
    observed: np.ndarray
    species: pd.Index
    sites: pd.Index

    def scorable(self) -> np.ndarray:
        """Where there is both a prediction and an observation."""
        return ~(np.isnan(self.predicted) | np.isnan(self.observed))

    def complete_sites(self) -> np.ndarray:
        """The sites that have a prediction for every species, and an observation of some."""
        return self.scorable().any(axis=1) & ~np.isnan(self.predicted).any(axis=1)


def pair_species(predicted: Predictions, observed: Observations | None) -> Pair:
    """Match ``observed`` to the sites and species of ``predicted``.

    ``predicted`` is an array, a data frame or a raster; a raster is read at the points of
    ``observed``, or cell by cell against another raster. A predicted species with no column in
    ``observed`` counts as not surveyed. Where either side is a bare array, order decides.
    """
    predicted, observed = _as_tables(predicted, observed)
    if isinstance(predicted, pd.DataFrame) and isinstance(observed, pd.DataFrame):
        observed = _match_species(predicted.columns, observed)
        observed = _match_sites(predicted.index, observed)
    values, seen = as_matrix(predicted), as_matrix(observed)
    if values.shape != seen.shape:
        raise ValueError(
            f"Expected observations of the same sites and species as the predictions, shape "
            f"{values.shape}, found {seen.shape}."
        )
    require_binary(seen, "observations", "Turn counts into presences with .clip(upper=1).")
    frames = [table for table in (predicted, observed) if isinstance(table, pd.DataFrame)]
    sites, species = frames[0].axes if frames else map(pd.RangeIndex, values.shape)
    pair = Pair(values, seen, species, sites)
    if not pair.scorable().any():
        raise ValueError(
            "Expected a site with both a prediction and an observation, found none. "
            "The surveys may lie outside the map."
        )
    return pair


def per_species(given: PerSpecies, species: pd.Index, what: str) -> np.ndarray:
    """One number for each of ``species``. An error calls the numbers ``what``."""
    if is_xarray(given) and "species" in given.indexes:
        given = given.to_series()
    if isinstance(given, pd.Series | Mapping):
        named = given if isinstance(given, pd.Series) else pd.Series(dict(given))
        require_names(species, named.index, f"species in {what}")
        given = named.loc[species].to_numpy()
    try:
        return np.broadcast_to(np.asarray(given, np.float64), len(species))
    except TypeError, ValueError:
        raise ValueError(
            f"Expected {what} as one number, or one for each of the {len(species)} species, "
            f"found {type(given).__name__} of shape {np.asarray(given).shape}."
        ) from None


def with_species_dim(raster: Raster) -> xr.DataArray:
    """The array of species, with that dimension even if one species was selected."""
    array = as_species_array(raster)
    return array if "species" in array.dims else array.expand_dims("species")


def _as_tables(predicted: Predictions, observed: Observations | None) -> tuple[Table, Table]:
    if observed is None:
        raise ValueError("Expected observed presences and absences, sites by species, found None.")
    if is_xarray(predicted):
        predicted = with_species_dim(predicted)
    if is_xarray(observed):
        observed = with_species_dim(observed)
    if is_xarray(predicted) and is_xarray(observed):
        predicted, observed = xr.align(predicted, observed, join="exact", exclude=["species"])
        observed = observed.transpose(*predicted.dims)
    elif is_xarray(predicted) and predicted.ndim > 2 and isinstance(observed, pd.DataFrame):
        predicted = extract(predicted, observed)
    return _as_table(predicted), _as_table(observed)


def _as_table(data: Observations) -> Table:
    if is_xarray(data):
        array = as_species_array(data)
        values = array.transpose(..., "species").to_numpy().reshape(-1, array.sizes["species"])
        species = array.indexes.get("species")
        return values if species is None else pd.DataFrame(values, columns=species, copy=False)
    if isinstance(data, pd.DataFrame):
        shapes = [name for name, dtype in data.dtypes.items() if dtype.name == "geometry"]
        return pd.DataFrame(data.drop(columns=shapes))
    return data.toarray() if isinstance(data, sparse.sparray | sparse.spmatrix) else data


def _match_species(species: pd.Index, observed: pd.DataFrame) -> pd.DataFrame:
    require_names(species, species, "species")
    shared = species[species.isin(observed.columns)]
    require_names(species if shared.empty else shared, observed.columns, "species in the surveys")
    others = observed.loc[:, ~observed.columns.isin(species)].select_dtypes(["number", "bool"])
    unmatched = others.columns[is_binary(as_matrix(others)).all(axis=0)]
    if len(unmatched):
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
