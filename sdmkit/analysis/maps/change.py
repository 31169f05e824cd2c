"""What a species gains, loses and keeps between two range maps."""

import numpy as np
import pandas as pd
lazy import xarray as xr

from sdmkit.analysis.maps.richness import range_sizes, raster_sizes
from sdmkit.core.arrays import as_matrix, is_xarray, species_of
from sdmkit.core.checks import require_binary
from sdmkit.core.cores import compute
from sdmkit.core.names import require_names
from sdmkit.core.scales import require_presence_scale
from sdmkit.core.types import Predictions, Raster, Table
from sdmkit.data.pairing import with_species_dim
lazy from sdmkit.core.lift_raster import as_species_array
lazy from sdmkit.data.rasters.areas import has_areas
lazy from sdmkit.data.rasters.grids import grid_of

KINDS = ("gain", "loss", "stable")
#: Each kind's value of now + 2 × then.
_CODES = {"gain": 2, "loss": 1, "stable": 3}


def range_change(present: Predictions, future: Predictions) -> pd.DataFrame | xr.Dataset:
    """Where each species gains range, loses it, or stays.

    Parameters
    ----------
    present, future
        Presence of the same species, by name, on the same grid or at the same sites. ``future``
        may have further dimensions, such as scenarios.

    Returns
    -------
    For rasters, a lazy Dataset: the 0/1 maps ``gain``, ``loss`` and ``stable``, and along
    ``species`` their areas ``gain_km2``, ``loss_km2`` and ``stable_km2``, if there is a CRS. For
    tables and arrays, a DataFrame with a group of columns for each of the three. A cell that is
    missing at either time is NaN, and counts in no area. :func:`change_areas` gives a table,
    and also measures a change that has been cropped or masked.

    Examples
    --------
    >>> now, then = pd.DataFrame({"pika": [1, 1, 0]}), pd.DataFrame({"pika": [0, 1, 0]})
    >>> range_change(now, then)["loss"]["pika"].tolist()
    [1.0, 0.0, 0.0]
    """
    require_presence_scale(present, "the present")
    require_presence_scale(future, "the future")
    if getattr(future, "attrs", {}).get("average") == "macro":
        raise ValueError(
            "Expected a future that has the present's thresholds, found MaxExp(average='macro'), "
            "which chooses new ones for each map and so hides a decline. Transform both times with "
            "FixedThreshold(MaxExp(average='macro').thresholds(present_probability))."
        )
    if is_xarray(present) and is_xarray(future):
        return _of_rasters(present, future)
    if is_xarray(present) or is_xarray(future):
        raise ValueError("Expected two rasters or two tables, found one of each.")
    return _of_tables(present, future)


def change_areas(change: pd.DataFrame | xr.Dataset) -> pd.DataFrame:
    """Compute the areas of a :func:`range_change`, in one pass.

    Returns
    -------
    pandas.DataFrame
        A row per species, and scenario if there are any: ``present_km2``, ``future_km2``,
        ``gain_km2``, ``loss_km2``, ``stable_km2``, and the net change as ``percent`` of the present
        range, which is NaN where there is none. Tables are counted in ``_cells``.
    """
    require_names(KINDS, change if is_xarray(change) else change.columns.unique(0), "parts")
    if is_xarray(change):
        # The areas are measured again, because the maps may have been cropped.
        sizes = {kind: raster_sizes(as_species_array(change[kind])) for kind in KINDS}
        unit = "km2" if "km2" in sizes["gain"] else "cells"
        totals = xr.Dataset({kind: size[unit] for kind, size in sizes.items()})
        if "species" not in totals.dims:
            totals = totals.assign_coords(species=change["species"]).expand_dims("species")
        table = compute(totals)[0].to_dataframe(list(totals["gain"].dims))[list(KINDS)]
    else:
        unit = "cells"
        table = pd.DataFrame({kind: range_sizes(change[kind])["cells"] for kind in KINDS})
    table.insert(0, "present", table["loss"] + table["stable"])
    table.insert(1, "future", table["gain"] + table["stable"])
    percent = percent_change(table["gain"], table["loss"], table["stable"])
    return table.add_suffix(f"_{unit}").assign(percent=percent).reset_index()


def percent_change[Areas: (pd.Series, xr.DataArray)](
    gain: Areas, loss: Areas, stable: Areas
) -> Areas:
    """The net change in percent of the present range, or NaN where there is no present range."""
    present = loss + stable
    return 100 * (gain - loss) / present.where(present > 0)


def _combine(now: np.ndarray, then: np.ndarray) -> np.ndarray:
    for values in (now, then):
        require_binary(values, "presence", "Binarize it first.")
    return np.add(now, 2 * then, dtype=np.float32)


def _select(codes: np.ndarray, kind: str) -> np.ndarray:
    selected = codes * 0  # NaN stays NaN
    selected += codes == _CODES[kind]
    return selected


def _same_species(now: pd.Index, then: pd.Index) -> None:
    require_names(now, then, "species in the future")
    require_names(then, now, "species in the present")


def _of_tables(present: Table, future: Table) -> pd.DataFrame:
    species = species_of(present)
    index = present.index if isinstance(present, pd.DataFrame) else None
    if isinstance(present, pd.DataFrame) and isinstance(future, pd.DataFrame):
        _same_species(present.columns, future.columns)
        if not present.index.equals(future.index):
            raise ValueError("Expected the same sites in both tables, found different indexes.")
        future = future[species]
    now, then = as_matrix(present), as_matrix(future)
    if now.shape != then.shape:
        raise ValueError(f"Expected the same shape twice, found {now.shape} and {then.shape}.")
    codes = _combine(now, then)
    parts = {kind: pd.DataFrame(_select(codes, kind), index, species) for kind in KINDS}
    change = pd.concat(parts, axis=1)
    change.attrs = {"scale": "presence"}
    return change


def _of_rasters(present: Raster, future: Raster) -> xr.Dataset:
    now, then = with_species_dim(present), with_species_dim(future)
    _same_species(now.get_index("species"), then.get_index("species"))
    if not now.get_index("species").equals(then.get_index("species")):
        then = then.sel(species=now["species"].to_numpy())
    then = _on_grid_of(now, then)
    # Scalar labels, such as each map's year, describe neither a gain nor a loss.
    labels = [
        name for name, coord in now.coords.items() if not coord.dims and name != "spatial_ref"
    ]
    now = now.drop_vars(labels)
    codes = xr.apply_ufunc(
        _combine,
        now.chunk(),
        then.chunk(),
        keep_attrs=False,
        dask="parallelized",
        output_dtypes=[np.float32],
    )
    codes = codes.transpose("species", ..., *(dim for dim in ("y", "x") if dim in codes.dims))
    codes = codes.assign_coords(now.coords)
    change = xr.Dataset(coords=codes.coords)
    for kind in KINDS:
        layer = codes.data.map_blocks(_select, kind, meta=np.empty((0,) * codes.ndim, np.float32))
        change[kind] = codes.dims, layer, {"scale": "presence"}
    if {"y", "x"} <= set(change.dims) and has_areas(grid_of(change)):
        for kind in KINDS:
            change[f"{kind}_km2"] = raster_sizes(change[kind])["km2"].variable
    return change


def _on_grid_of(now: xr.DataArray, then: xr.DataArray) -> xr.DataArray:
    """``then`` with the coordinates of ``now``, if the two differ by rounding at most."""
    if {"y", "x"} <= set(now.dims) & set(then.dims):
        first, second = grid_of(now, "the present"), grid_of(then, "the future")
        same_size = (first.height, first.width) == (second.height, second.width)
        if not same_size or second.offset_in(first) != (0, 0):
            raise ValueError(
                f"Expected both maps on one grid, found {first.height} × {first.width} cells at "
                f"{first} and {second.height} × {second.width} at {second}. "
                "Open the future with open_covariates(..., like=cube)."
            )
        for dim in ("y", "x"):
            if (now[dim][0] > now[dim][-1]) != (then[dim][0] > then[dim][-1]):
                then = then.isel({dim: slice(None, None, -1)})
        then = then.assign_coords(y=now["y"].variable, x=now["x"].variable)
    return then.drop_vars("spatial_ref", errors="ignore") if "spatial_ref" in now.coords else then
