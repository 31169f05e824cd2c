"""Sums of a result: species in each cell, and cells of each species."""

import warnings
from math import prod
from typing import Any

import numpy as np
import pandas as pd
lazy import dask.array as da
lazy import xarray as xr

from sdmkit.binarize.compiling import kernel, read_only
from sdmkit.core.arrays import as_matrix, is_xarray, species_of
from sdmkit.core.checks import require_unit_range
from sdmkit.core.lift import map_species
from sdmkit.core.scales import require_probability_scale
lazy from sdmkit.core.lift_raster import as_species_array
lazy from sdmkit.data.rasters.areas import cell_areas, has_areas
lazy from sdmkit.data.rasters.grids import grid_of
lazy from sdmkit.data.results.labels import north_up


def richness(predicted: Any) -> Any:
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


def range_sizes(predicted: Any) -> Any:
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
    Sites that are not on a grid give ``cells`` alone, in a DataFrame if they came in a table.

    Examples
    --------
    >>> range_sizes(pd.DataFrame({"oak": [1, 1, 0], "ash": [0, 1, np.nan]}))["cells"].to_dict()
    {'oak': 2.0, 'ash': 1.0}
    """
    require_probability_scale(predicted, "range sizes")
    if is_xarray(predicted):
        return _raster_sizes(predicted)
    values = as_matrix(predicted)
    cells = _sum_cells(values.T[:, None, :], np.ones((1, len(values))))[:, 0, 0]
    names = species_of(predicted)
    index = pd.RangeIndex(values.shape[1]) if names is None else names
    return pd.DataFrame(
        {"cells": np.where(cells[:, 0], cells[:, 1], np.nan)}, index.rename("species")
    )


def _raster_sizes(predicted: Any) -> Any:
    predicted, areas = _with_areas(as_species_array(predicted))
    values = predicted.chunk(predicted.chunksizes or "auto").data
    if areas is None:  # a row of sites
        values = values[..., None, :]
    weights = da.ones(values.shape[-2:]) if areas is None else areas
    axes = list(range(values.ndim))
    sums = da.blockwise(
        _sum_cells,
        [*axes, values.ndim],
        *(values, axes, weights.rechunk(values.chunks[-2:]), axes[-2:]),
        new_axes={values.ndim: 3},
        adjust_chunks=dict.fromkeys(axes[-2:], 1),
        align_arrays=False,
        meta=np.empty((0,) * (values.ndim + 1)),
    ).sum(axis=(-3, -2))
    dims = predicted.dims[: values.ndim - 2]
    names = ["cells"] if areas is None else ["cells", "km2"]
    variables = {
        name: (dims, da.where(sums[..., 0] > 0, sums[..., i], np.nan))
        for i, name in enumerate(names, start=1)
    }
    coords = {k: c.variable for k, c in predicted.coords.items() if set(c.dims) <= set(dims)}
    coords.pop("spatial_ref", None)
    return xr.Dataset(variables, coords, {**predicted.attrs, "scale": "range size"})


def _with_areas(predicted: Any) -> tuple[Any, Any]:
    """``predicted`` with its sites last, and the lazy areas of its cells if it is a grid."""
    others = [dim for dim in predicted.dims if dim != "species"]
    if not {"x", "y"} <= set(others) and ("site" in others or len(others) == 1):
        return predicted.transpose(..., "site" if "site" in others else others[0]), None
    raster = north_up(predicted.to_dataset(name="values"))["values"]
    grid = grid_of(raster)
    raster = raster.transpose(..., "y", "x")
    if has_areas(grid):
        return raster, cell_areas(raster).data
    warnings.warn(
        "The raster has no CRS, so km2 is NaN. Give it one with open_covariates(..., crs=...).",
        stacklevel=4,
    )
    return raster, da.full(raster.shape[-2:], np.nan)


def _sum_species(values: np.ndarray) -> np.ndarray:
    require_unit_range(values)
    return values.sum(axis=1, dtype=np.float64, keepdims=True).astype(np.float32)


def _sum_cells(values: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """The known cells, the occupied ones and the km² of (..., y, x), as (..., 1, 1, 3)."""
    require_unit_range(values)
    # Numba misreads the big-endian numbers of old NetCDF files, and has no half precision.
    native = np.ascontiguousarray(values, np.promote_types(values.dtype, np.float32))
    maps = native.reshape(prod(values.shape[:-2]), areas.size)
    sums = _sum_maps(read_only(maps), read_only(np.ascontiguousarray(areas, np.float64).ravel()))
    return sums.reshape(*values.shape[:-2], 1, 1, 3)


@kernel
def _sum_maps(maps: np.ndarray, areas: np.ndarray) -> np.ndarray:
    sums = np.empty((len(maps), 3))
    for row, values in enumerate(maps):
        known, cells, km2 = 0, 0.0, 0.0
        for i, value in enumerate(values):
            if not np.isnan(value):
                known += 1
                cells += value
                km2 += value * areas[i]
        sums[row] = float(known), cells, km2
    return sums
