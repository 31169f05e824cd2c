"""What a model or a result is, in a few lines."""

import numpy as np
import pandas as pd
lazy from dask.utils import format_bytes
lazy from sklearn.base import BaseEstimator

from sdmkit.core.arrays import is_xarray, species_of
from sdmkit.core.names import list_names
from sdmkit.core.scales import SCALES, scale_of
from sdmkit.core.summary import Summary
from sdmkit.core.types import Raster
from sdmkit.data.sites.sites import Sites
lazy from sdmkit.data.rasters.grids import grid_of
lazy from sdmkit.model.base import SpeciesModel
lazy from sdmkit.model.summary import list_settings, settings_of


def describe(item: Sites | BaseEstimator | Raster | pd.DataFrame) -> Summary:
    """Say what sites, a model or a result hold, and what the defaults chose. It computes nothing.

    Examples
    --------
    >>> import sdmkit as sdm
    >>> describe(sdm.simulate(2, 10, shape=(30, 40)).probability()).lines["grid"]
    '30 × 40 cells of 1000 × 1000'
    """
    if isinstance(item, Sites):
        return item.summary()
    if is_xarray(item) or isinstance(item, pd.DataFrame):
        return Summary("Raster" if is_xarray(item) else "Table", _of_result(item))
    if isinstance(item, SpeciesModel):
        return item.summary()
    if isinstance(item, BaseEstimator):
        given, _ = settings_of(item)
        return Summary(type(item).__name__, {"settings": list_settings(given)})
    raise ValueError(f"Expected Sites, a model or a result, found {type(item).__name__}.")


def _of_result(result: Raster | pd.DataFrame) -> dict[str, str]:
    scale, species = scale_of(result), species_of(result)
    # Without a scale, a table may hold records or scores.
    label = "species" if scale or is_xarray(result) else "columns"
    lines = {
        "scale": f"{scale}: {SCALES[scale].meaning}" if scale in SCALES else scale or "",
        label: "" if species is None else f"{len(species):,}: {list_names(species, 5)}",
    }
    if is_xarray(result):
        lines |= _of_raster(result)
    else:
        incomplete = np.count_nonzero(result.isna().any(axis=1))
        unit = "sites" if scale else "rows"
        lines[unit] = f"{len(result):,}, of which {incomplete:,} have missing values"
    if "clamped" in result.attrs:
        held = "covariates held within their training range"
        lines["clamping"] = held if result.attrs["clamped"] else "off"
    return lines | {"model": result.attrs.get("model", "")}


def _of_raster(raster: Raster) -> dict[str, str]:
    lines = {"layers": list_names(getattr(raster, "data_vars", ()), 20)}
    if {"y", "x"} <= set(raster.dims):
        grid = grid_of(raster)
        lines["grid"] = f"{grid.height:,} × {grid.width:,} cells of {grid.dy:.6g} × {grid.dx:.6g}"
        lines["extent"] = str(grid)
    others = {dim: n for dim, n in raster.sizes.items() if dim not in ("species", "y", "x")}
    state = "not computed yet: use write() or .compute()" if raster.chunksizes else "in memory"
    lines["other axes"] = ", ".join(f"{dim}: {size:,}" for dim, size in others.items())
    return lines | {"size": f"{format_bytes(raster.nbytes)}, {state}"}
