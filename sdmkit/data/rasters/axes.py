"""Finding the two axes of a grid in an xarray object."""

import re
from collections.abc import Hashable

import numpy as np
import rioxarray  # noqa: F401  (registers .rio)
import xarray as xr

from sdmkit.core.axes import AXIS_NAMES
from sdmkit.core.names import list_names

#: The names, standard names and units of longitudes and latitudes.
_DEGREES = frozendict(
    x=re.compile(r"(nav_|x|geo|t)?lon(g|gitude)?(_rho)?|degrees?_?e(ast)?", re.IGNORECASE),
    y=re.compile(r"(nav_|x|geo|t)?lat(itude)?(_rho)?|degrees?_?n(orth)?", re.IGNORECASE),
)


def with_yx(dataset: xr.Dataset, origin: str) -> xr.Dataset:
    """Name the spatial dimensions ``y`` and ``x``, and make the grid mapping a coordinate."""
    found = {axis: _find_axis(dataset, axis, origin) for axis in ("y", "x")}
    mappings = [
        name
        for name, variable in dataset.variables.items()
        if {"crs_wkt", "spatial_ref", "grid_mapping_name", "GeoTransform"} & set(variable.attrs)
        and variable.size == 1
    ]
    renamed = {dim: axis for axis, dim in found.items() if dim != axis}
    dataset = dataset.set_coords(mappings).rename(renamed)
    if len(mappings) == 1 and mappings != ["spatial_ref"]:
        dataset = dataset.assign_coords(spatial_ref=dataset[mappings[0]].variable)
    if "x" in dataset.coords and str(found["x"]).lower().startswith("lon"):
        # Across the date line, ... 179, -180 ... becomes ... 179, 180 ...
        longitudes = np.unwrap(dataset["x"].to_numpy().astype(np.float64), period=360)
        dataset = dataset.assign_coords(x=("x", longitudes, {"units": "degrees_east"}))
    in_km = re.fullmatch("km|kilomet(er|re)s?", str(dataset["x"].attrs.get("units")))
    if in_km and dataset.rio.crs and dataset.rio.crs.linear_units == "metre":
        # CF lets the axes have other units than their CRS, as Daymet's do.
        for axis in ("y", "x"):
            metres = dataset[axis].to_numpy().astype(float) * 1000
            dataset = dataset.assign_coords({axis: (axis, metres, {"units": "m"})})
    return dataset


def _find_axis(dataset: xr.Dataset, axis: str, origin: str) -> Hashable:
    for dim in sorted(dataset.dims, key=lambda dim: dim != axis):
        attrs = dataset[dim].attrs
        labels = (dim, attrs.get("standard_name"), attrs.get("axis"))
        if any(str(label).lower() in AXIS_NAMES[axis] for label in labels):
            return dim
    raise ValueError(
        f"Expected a dimension named one of {list_names(AXIS_NAMES[axis][:-1])} in {origin}, "
        f"found {list_names(dataset.dims)}. Rename it, or regrid a curvilinear grid first."
    )


def with_true_axes(dataset: xr.Dataset, origin: str) -> xr.Dataset:
    """Follow the longitudes and latitudes that a file holds beside its axes ``y`` and ``x``.

    Ocean and regional models number their rows and columns, or give them in degrees around another
    pole. Without a CRS that explains them, such axes would be taken for places.
    """
    lon, lat = (_degrees_beside(dataset, axis) for axis in ("x", "y"))
    if lon is None or lat is None:
        return dataset
    axes = [dataset[axis].to_numpy() for axis in ("x", "y")]
    are_numbered = all(axis.min() in (0, 0.5, 1) and np.ptp(axis) == axis.size - 1 for axis in axes)
    like_degrees = all(np.abs(axis).max() <= 360 for axis in axes) and not dataset.rio.crs
    if not (are_numbered or like_degrees):
        return dataset
    if (lon.dims, lat.dims) == (("x",), ("y",)):
        longitudes = np.unwrap(lon.to_numpy().astype(np.float64), period=360)
        x = ("x", longitudes, {"units": "degrees_east"})
        return dataset.assign_coords(x=x, y=("y", lat.to_numpy()))
    for axis, degrees in (("x", lon), ("y", lat)):
        apart = abs((degrees - dataset[axis] + 180) % 360 - 180)
        if apart.max() > np.ptp(dataset[axis].to_numpy()) / dataset.sizes[axis]:
            raise ValueError(
                f"Expected a regular grid in {origin}, found a curvilinear one: {axis} is not "
                f"the cells' place, which is in {degrees.name!r}. Regrid it first, for example "
                "with cdo remapbil or gdalwarp -geoloc."
            )
    return dataset


def _degrees_beside(dataset: xr.Dataset, axis: str) -> xr.DataArray | None:
    for name, variable in dataset.variables.items():
        labels = (name, variable.attrs.get("standard_name"), variable.attrs.get("units"))
        is_beside = name not in dataset.dims and axis in variable.dims
        if is_beside and any(_DEGREES[axis].fullmatch(str(label)) for label in labels):
            return dataset[name]
    return None
