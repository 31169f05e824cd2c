"""Sums of a result: species in each cell, and cells of each species."""

import warnings
from collections.abc import Hashable

import numpy as np
import pandas as pd
lazy import dask.array as da
lazy import xarray as xr

from sdmkit.binarize.base import species_index
from sdmkit.core.arrays import as_matrix, is_xarray
from sdmkit.core.checks import require_unit_range
from sdmkit.core.lift import map_species
from sdmkit.core.scales import require_probability_scale
from sdmkit.core.types import Predictions
lazy from sdmkit.core.lift_raster import as_species_array
lazy from sdmkit.data.rasters.areas import cell_areas, has_areas
lazy from sdmkit.data.rasters.grids import grid_of
lazy from sdmkit.data.results.labels import north_up


def richness(predicted: Predictions) -> np.ndarray | pd.Series | xr.DataArray:
    """The number of species at each site: a count of presences, or the sum of probabilities.

    Parameters
    ----------
    predicted
        Presence, or probability of presence, as an array, data frame or raster.

    Returns
    -------
    A vector, a Series or a lazy raster. It is NaN wherever any species is missing.

    Examples
    --------
    >>> richness(np.array([[1, 0, 1], [0, 0, 0], [np.nan, 1, 0]]))
    array([ 2.,  0., nan], dtype=float32)
    """
    require_probability_scale(predicted, "richness")
    summed = map_species(_sum_species, predicted, attrs={"scale": "richness"}, outputs=["richness"])
    return summed[:, 0] if isinstance(summed, np.ndarray) else summed["richness"]


def range_sizes(predicted: Predictions) -> pd.DataFrame | xr.Dataset:
    """Each species' range: the cells it occupies, and their area on the ground.

    Probabilities give the expected size. A species with no value anywhere gets NaN.

    Parameters
    ----------
    predicted
        Presence, or probability of presence, as an array, data frame or raster.

    Returns
    -------
    For a raster, a lazy Dataset of ``cells`` and ``km2`` along ``species`` and any extra
    dimension: call ``.to_dataframe()`` or pass it to ``write``. ``km2`` is NaN without a CRS.
    Sites that are not on a grid give only ``cells``. For a table or an array the result is a
    DataFrame.

    Examples
    --------
    >>> range_sizes(pd.DataFrame({"oak": [1, 1, 0], "ash": [0, 1, np.nan]}))["cells"].to_dict()
    {'oak': 2.0, 'ash': 1.0}
    """
    require_probability_scale(predicted, "range sizes")
    if is_xarray(predicted):
        return raster_sizes(as_species_array(predicted))
    values = as_matrix(predicted)
    require_unit_range(values)
    known = ~np.isnan(values)
    cells = values.sum(axis=0, dtype=np.float64, where=known)
    cells[~known.any(axis=0)] = np.nan
    return pd.DataFrame({"cells": cells}, species_index(predicted).rename("species"))


def raster_sizes(predicted: xr.DataArray) -> xr.Dataset:
    """`range_sizes` of an array of species."""
    maps, cell_dims, areas = _with_areas(predicted)
    maps = maps.chunk(maps.chunksizes or "auto")
    dtype = np.promote_types(maps.dtype, np.float32)
    filled = xr.apply_ufunc(
        _zero_where_missing, maps.astype(dtype), dask="parallelized", output_dtypes=[dtype]
    )
    sizes = {"cells": filled.sum(cell_dims, dtype=np.float64, skipna=False)}
    if areas is not None:
        weights = xr.DataArray(areas.rechunk(maps.data.chunks[-2:]), dims=cell_dims)
        sizes["km2"] = xr.dot(filled, weights, dim=cell_dims)
    result = xr.Dataset(sizes).where(maps.notnull().any(cell_dims)).drop_attrs()
    result = result.drop_vars("spatial_ref", errors="ignore")
    return result.assign_attrs({**predicted.attrs, "scale": "range size"})


def _with_areas(predicted: xr.DataArray) -> tuple[xr.DataArray, list[Hashable], da.Array | None]:
    """``predicted`` with its cells last, their dimensions, and their lazy areas if it is a grid."""
    others = [dim for dim in predicted.dims if dim != "species"]
    if not {"x", "y"} <= set(others) and ("site" in others or len(others) == 1):
        sites = "site" if "site" in others else others[0]
        return predicted.transpose(..., sites), [sites], None
    raster = north_up(predicted.to_dataset(name="values"))["values"]
    grid = grid_of(raster)
    raster = raster.transpose(..., "y", "x")
    if has_areas(grid):
        return raster, ["y", "x"], cell_areas(raster).data
    warnings.warn(
        "The raster has no CRS, so km2 is NaN. Give it one with open_covariates(..., crs=...).",
        stacklevel=4,
    )
    return raster, ["y", "x"], da.full(raster.shape[-2:], np.nan)


def _sum_species(values: np.ndarray) -> np.ndarray:
    require_unit_range(values)
    return values.sum(axis=1, dtype=np.float64, keepdims=True).astype(np.float32)


def _zero_where_missing(values: np.ndarray) -> np.ndarray:
    require_unit_range(values)
    return np.fmax(values, 0)
