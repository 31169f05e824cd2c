"""Bring a result into the form that every format stores: names, attributes, grid and nodata."""

import json
import re
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

import sdmkit
from sdmkit.core.lift_raster import mask_nodata
from sdmkit.data.crs import as_wkt
from sdmkit.data.rasters.axes import with_yx
from sdmkit.data.rasters.grids import grid_of
from sdmkit.data.rasters.layers_xarray import STORAGE_ATTRS
from sdmkit.data.results.names import safe_names

FORMAT_VERSION = 1
FORMAT_ATTRS = (
    *("sdmkit_format", "sdmkit_type", "sdmkit_labels"),
    *("sdmkit_species", "sdmkit_split", "sdmkit_variables"),
)
#: On a coordinate that is stored as text: the type that pandas gave it.
_TIME_TYPE = "sdmkit_dtype"


def labelled_dataset(result: xr.DataArray | xr.Dataset) -> xr.Dataset:
    """A Dataset of (species, ..., y, x) variables, with NaN for missing and plain attributes."""
    if isinstance(result, xr.DataArray):
        name = result.attrs.get("scale", "result") if result.name is None else result.name
        dataset = result.to_dataset(name=name).assign_attrs(result.attrs)
    else:
        dataset = result
    stacked = [dim for dim in dataset.dims if isinstance(dataset.indexes.get(dim), pd.MultiIndex)]
    dataset = dataset.reset_index(stacked)
    dataset = north_up(dataset).transpose("species", ..., "y", "x", missing_dims="ignore")
    if not dataset.data_vars or 0 in dataset.sizes.values():
        raise ValueError(f"Expected values to write, found sizes {dict(dataset.sizes)}.")
    variables = {_checked_name(name): _plain_values(array) for name, array in dataset.items()}
    coords = {name: _plain_coord(coord.variable) for name, coord in dataset.coords.items()}
    attrs = {
        "sdmkit_version": sdmkit.__version__,
        **_plain_attrs(dataset.attrs),
        "sdmkit_format": FORMAT_VERSION,
        "sdmkit_type": type(result).__name__,
    }
    if "species" in coords:  # GDAL and terra show no coordinates of text in NetCDF
        species = np.atleast_1d(coords["species"]).tolist()
        attrs["sdmkit_species"] = json.dumps(species, default=str, ensure_ascii=False)
    return xr.Dataset(variables, coords, attrs)


def split_species(dataset: xr.Dataset) -> xr.Dataset:
    """A variable for each species, which is how terra and QGIS come to name layers."""
    (array,) = dataset.values()
    species = array["species"].to_numpy()
    names = safe_names(species, reserved=[*dataset.coords, *dataset.dims])
    array = array.drop_vars([name for name in array.coords if "species" in array[name].dims])
    layers = {
        name: array[i].assign_attrs(long_name=str(species[i])) for i, name in enumerate(names)
    }
    split = json.dumps([array.name, names], ensure_ascii=False)
    return xr.Dataset(layers, attrs={**dataset.attrs, "sdmkit_split": split})


def join_species(dataset: xr.Dataset) -> xr.Dataset:
    """Undo :func:`split_species`."""
    name, names = json.loads(dataset.attrs["sdmkit_split"])
    array = dataset[names].to_dataarray("species", name)
    array.attrs = {k: v for k, v in dataset[names[0]].attrs.items() if k != "long_name"}
    array = array.assign_coords(species=json.loads(dataset.attrs["sdmkit_species"]))
    return array.to_dataset().assign_attrs(dataset.attrs)


def is_grid(data: xr.Dataset | xr.DataArray) -> bool:
    return {"y", "x"} <= set(data.indexes)


def north_up(dataset: xr.Dataset) -> xr.Dataset:
    """Any grid as ``y`` and ``x``, with a fresh transform: slicing leaves the old one stale."""
    with suppress(ValueError):  # sites, sums and uneven grids are stored as they are
        renamed = with_yx(dataset, "the result")
        grid = grid_of(renamed, "the result")
        if grid.wkt is None and renamed["x"].attrs.get("units") == "degrees_east":
            grid = replace(grid, wkt=as_wkt("EPSG:4326"))
        fresh = grid.coords()
        for dim, should_ascend in (("y", False), ("x", True)):
            centres = renamed[dim].to_numpy()
            ascending = centres[-1] > centres[0]
            if ascending != should_ascend:
                renamed = renamed.isel({dim: slice(None, None, -1)})
            *_, attrs = fresh[dim]
            fresh[dim] = (dim, renamed[dim].to_numpy().astype(np.float64), attrs)
        return renamed.assign_coords(fresh)
    return dataset


def _checked_name(name: Hashable) -> str:
    if not re.fullmatch(r"\w[^/\\\x00-\x1f]*(?<! )", str(name)):
        raise ValueError(
            f"Expected a variable name that starts with a letter or digit and has no slash, found "
            f"{name!r}. Rename it."
        )
    return str(name)


def _plain_values(array: xr.DataArray) -> xr.Variable:
    if array.dtype.kind not in "biuf":
        raise ValueError(f"Expected numbers in {array.name!r}, found {array.dtype}.")
    values = mask_nodata(array).variable.copy(deep=False)
    values.attrs, values.encoding = _plain_attrs(array.attrs), {}
    return values


def _plain_coord(coord: xr.Variable) -> xr.Variable:
    values = coord.to_numpy()
    attrs = _plain_attrs(coord.attrs)
    if values.dtype.kind in "OT":
        labels = pd.Index(values.ravel().tolist())
        if isinstance(labels.dtype, pd.DatetimeTZDtype | pd.PeriodDtype):
            attrs[_TIME_TYPE] = str(labels.dtype)
        if isinstance(labels.dtype, np.dtype) and labels.dtype.kind != "O":
            values = labels.to_numpy().reshape(values.shape)
        elif not hasattr(values.flat[0], "calendar"):  # xarray stores the dates of climate models
            # Every format holds text. GDAL reads it only with a fixed width.
            values = values.astype(object).astype(str)
    units = attrs.get("units")
    if isinstance(units, str):
        # xarray refuses to open a file with "years since", and UDUNITS reads this the same way.
        attrs["units"] = re.sub(r"^(years?|months?) since\b", r"\1 after", units)
    return xr.Variable(coord.dims, values, attrs)


def restore_times(dataset: xr.Dataset) -> xr.Dataset:
    """Periods, and times with a time zone, from the text that they are stored as."""
    for name, coord in dataset.coords.items():
        attrs = dict(coord.attrs)
        dtype = attrs.pop(_TIME_TYPE, None)
        if dtype is None or coord.ndim > 1:
            continue
        with suppress(TypeError, ValueError):  # pandas can't read the name of every time zone
            times = pd.array(coord.to_numpy().ravel().tolist(), dtype=dtype)
            restored = times if coord.ndim else np.array(times[0], object)
            dataset = dataset.assign_coords({name: (coord.dims, restored, attrs)})
    return dataset


def _plain_attrs(attrs: Mapping[Hashable, object]) -> dict[str, object]:
    """Text and numbers, which every format holds. Anything else becomes JSON text."""
    plain: dict[str, object] = {}
    for key, value in attrs.items():
        if key in STORAGE_ATTRS or key in FORMAT_ATTRS or value is None:
            continue
        if isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        if isinstance(value, bool):
            value = int(value)
        item_types = {type(item) for item in value} if isinstance(value, list) else None
        keep = item_types in ({int}, {float}) or isinstance(value, str | int | float)
        plain[str(key)] = value if keep else json.dumps(value, default=str, ensure_ascii=False)
    return plain
