"""Plain arrays from the tables and rasters that users pass."""

import sys
import warnings
from typing import TypeIs

import numpy as np
import pandas as pd

from sdmkit.core.callers import OWN_FILES
from sdmkit.core.names import list_names, require_names
from sdmkit.core.types import Columns, Layout, Predictions, Raster, Table


def select_columns(data: Table, layout: Layout) -> Columns:
    """The covariates of ``layout`` from a data frame, by name, or from a bare array, in order."""
    if isinstance(data, pd.DataFrame):
        require_names(layout, data.columns, "covariates")
        return {name: data[name].to_numpy() for name in layout}
    values = _unmasked(data)
    shapes = [tuple(sizes.values()) for sizes in layout.values()]
    if shapes == [values.shape[1:]] and values.ndim > 2:
        return dict.fromkeys(layout, values)
    if values.ndim != 2 or shapes != [()] * values.shape[1]:
        raise ValueError(
            f"Expected an array of sites by {len(layout)} covariates ({list_names(layout)}), "
            f"found shape {values.shape}."
        )
    if list(layout) != list(range(len(layout))):
        warnings.warn(
            f"An array has no column names, so its columns are taken as {list_names(layout)}.",
            skip_file_prefixes=OWN_FILES,
        )
    return dict(zip(layout, values.T, strict=True))


def count_rows(columns: Columns) -> int:
    return len(next(iter(columns.values())))


def as_matrix(predicted: Table) -> np.ndarray:
    """Floating-point (sites, species) values of a table or array, without a needless copy."""
    if isinstance(predicted, pd.DataFrame):
        single = (predicted.dtypes == np.float32).all()
        return predicted.to_numpy(np.float32 if single else np.float64, na_value=np.nan)
    values = _unmasked(predicted)
    if values.ndim != 2:
        raise ValueError(
            f"Expected an array of sites by species, found shape {values.shape}. "
            "Use [:, None] for one species, or [None, :] for one site."
        )
    return values if values.dtype in (np.float32, np.float64) else values.astype(np.float64)


def species_of(predicted: Predictions) -> pd.Index | None:
    """The species that label a result, or None for a bare array."""
    if isinstance(predicted, pd.DataFrame):
        return predicted.columns
    if is_xarray(predicted) and "species" in predicted.coords:
        return pd.Index(np.atleast_1d(predicted["species"]), name="species")
    return None


def is_xarray(data: object) -> TypeIs[Raster]:
    # Whoever holds an xarray object has imported xarray; the others shouldn't pay for it.
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(data, xarray.Dataset | xarray.DataArray)


def _unmasked(data: Table) -> np.ndarray:
    """An array with NaN where ``data`` is masked, as rasterio's nodata is."""
    if isinstance(data, np.ma.MaskedArray):
        return np.ma.filled(data.astype(np.result_type(data, np.float32)), np.nan)
    return np.asarray(data)
