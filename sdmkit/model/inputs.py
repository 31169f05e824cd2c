"""Turn what a user passes to ``fit``, ``calibrate`` and ``predict`` into checked data."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
lazy import xarray as xr

from sdmkit.core.arrays import is_xarray
from sdmkit.core.names import require_names
from sdmkit.core.types import Covariates, Table
from sdmkit.data.records.species import ONLY_SPECIES
from sdmkit.data.sites.columns import SiteCovariates, count_sites
from sdmkit.data.sites.sites import Sites
lazy from sdmkit.data.rasters.extraction import extract

#: Numbers of records, sites by species.
type Counts = Table | sparse.sparray | pd.Series | xr.DataArray
#: The covariates at surveys, or the cube, and what the surveys found.
type Surveys = tuple[Covariates | Sites, Table]

MAX_SPECIES = 200_000


def as_sites(X: Sites | Covariates, Y: Counts | None) -> Sites:
    """``Sites`` as they are, or covariates ``X`` with counts ``Y``. The counts are a clean copy."""
    if isinstance(X, Sites):
        if Y is not None:
            raise ValueError("Sites carry their own counts: call fit(sites) or fit(X, Y).")
        covariates, (counts, _), species = X.covariates, _as_counts(X.counts), X.species
    elif Y is None:
        raise ValueError(
            f"Expected Sites, or covariates X with counts Y; found a {type(X).__name__} alone. "
            "Make Sites with sample_sites or Sites.from_table."
        )
    else:
        _require_same_rows(X, Y)
        covariates, (counts, species) = _as_covariates(X), _as_counts(Y)
    if count_sites(covariates) != counts.shape[0]:
        raise ValueError(
            f"Expected a row of counts for each of the {count_sites(covariates):,} sites, "
            f"found {counts.shape[0]:,} rows."
        )
    require_names(species, species, "species")
    return replace(X, counts=counts) if isinstance(X, Sites) else Sites(covariates, counts, species)


def require_contrast(sites: Sites) -> None:
    """Refuse sites from which nothing can be learned."""
    counts = sites.counts
    if counts.nnz == 0:
        raise ValueError("Expected at least one record, found none.")
    occupied = np.bincount(counts.indices, minlength=counts.shape[1])
    everywhere = np.isin(occupied, (0, len(sites))).all()
    if everywhere and (counts.data.mean() < 2 or np.ptp(counts.data) == 0 or len(sites) == 1):
        raise ValueError(
            "Every site has a record of every species, so there is no background to contrast "
            "the records with. Add some, as background='random' or 'auto' does."
        )


def describe_training_sites(sites: Sites) -> dict[str, str]:
    """The lines of the sites' summary that a model keeps as ``fitted_on_``."""
    kept = ("sites", "background", "absences", "records", "dropped", "all dropped")
    return {label: text for label, text in sites.summary().lines.items() if label in kept}


def covariates_at(X: Sites | Covariates, observed: Table | None) -> Covariates:
    """Covariates a row per survey, read from the cube if ``X`` is one."""
    if isinstance(X, Sites):
        return X.covariates
    if is_xarray(X) and "site" not in X.dims and observed is not None:
        return extract(X, observed)
    return X


def survey_table(observed: Table | pd.Series | None, species: pd.Index) -> Table | None:
    """Surveys as sites by species, where one species' may come flat, or without its name."""
    if isinstance(observed, pd.DataFrame) and len(species) == 1 and species[0] not in observed:
        return observed.rename(columns={ONLY_SPECIES: species[0]})
    if isinstance(observed, pd.Series):
        return observed.to_frame(species[0] if len(species) == 1 else observed.name)
    if isinstance(observed, np.ndarray | list) and np.ndim(observed) == 1:
        return np.asanyarray(observed)[:, None]
    return observed


def renamed(data: Sites | Covariates, rename: Mapping[Hashable, Hashable] | None) -> Covariates:
    data = data.covariates if isinstance(data, Sites) else data
    if not rename:
        return data
    if not (isinstance(data, pd.DataFrame) or is_xarray(data)):
        raise ValueError("rename= needs named covariates: a DataFrame or a Dataset.")
    require_names(rename, data, "covariates to rename")
    # A future layer stands in for the present one of the name that it is given.
    replaced = [name for name in rename.values() if name in data and name not in rename]
    if isinstance(data, pd.DataFrame):
        table = data.drop(columns=replaced).rename(columns=rename)
        if legends := table.attrs.get("legends"):
            kept = [name for name in legends if name not in replaced]
            table.attrs["legends"] = {rename.get(name, name): legends[name] for name in kept}
        return table
    return data.drop_vars(replaced).rename(rename)


def _require_same_rows(X: Covariates, Y: Counts) -> None:
    """Rows go by position, as in scikit-learn, so labels must not say otherwise."""
    if not (isinstance(X, pd.DataFrame) and isinstance(Y, pd.DataFrame | pd.Series)):
        return
    if len(X) != len(Y) or X.index.equals(Y.index):
        return
    numbered = any(index.equals(pd.RangeIndex(len(X))) for index in (X.index, Y.index))
    if not numbered or set(X.index) == set(Y.index):
        raise ValueError(
            "Expected X and Y to have the same rows in the same order, found different indexes. "
            "Match them with Y.loc[X.index] or, if the order is right, Y.set_axis(X.index)."
        )


def _as_covariates(X: Covariates) -> SiteCovariates:
    if isinstance(X, pd.DataFrame):
        require_names(X.columns, X.columns, "covariates")
        return X
    if is_xarray(X):
        if "site" not in X.dims:
            raise ValueError(
                f"Expected covariates along a 'site' dimension, found {tuple(X.dims)}. "
                "For a raster, use sample_sites(records, cube)."
            )
        return X if isinstance(X, xr.Dataset) else X.to_dataset(name=X.name or 0)
    if np.ma.is_masked(X):
        X = np.ma.filled(X.astype(float), np.nan)
    values = sparse.csr_array(X).toarray() if sparse.issparse(X) else np.asarray(X)
    if values.ndim < 2:
        raise ValueError(f"Expected X as sites by covariates, found shape {values.shape}.")
    if values.ndim == 2:
        return pd.DataFrame(values, copy=False)
    return xr.Dataset({0: (("site", *(f"dim_{i}" for i in range(1, values.ndim))), values)})


def _as_counts(Y: Any) -> tuple[sparse.csr_array, pd.Index]:
    if is_xarray(Y) and "species" in Y.dims:
        Y = Y.transpose(..., "species").to_pandas()
    if isinstance(Y, pd.Series):
        Y = Y.to_frame()
    names = Y.columns if isinstance(Y, pd.DataFrame) else None
    try:
        if names is not None and all(isinstance(dtype, pd.SparseDtype) for dtype in Y.dtypes):
            Y = Y.astype(pd.SparseDtype(np.float32, 0)).sparse.to_coo()
        elif not sparse.issparse(Y):
            Y = np.ma.filled(np.ma.asarray(Y, np.float32), np.nan)
            Y = Y[:, None] if Y.ndim == 1 else Y
        counts = sparse.csr_array(Y, dtype=np.float32, copy=True)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Expected Y as numbers of records, sites by species ({error}).") from None
    if not (np.isfinite(counts.data) & (counts.data >= 0)).all():
        raise ValueError("Expected counts of 0 or more in Y, found negative or missing values.")
    if counts.shape[1] > MAX_SPECIES:
        raise ValueError(
            f"Expected at most {MAX_SPECIES:,} species, found {counts.shape[1]:,}. "
            "Is the species column an id?"
        )
    counts.sum_duplicates()
    counts.eliminate_zeros()
    return counts, pd.RangeIndex(counts.shape[1]) if names is None else names
