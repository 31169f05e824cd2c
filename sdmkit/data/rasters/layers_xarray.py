"""Layers from xarray objects, NetCDF and Zarr."""

import os
import re
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from dask.tokenize import tokenize
lazy from distributed import futures_of

from sdmkit.core.decoding import decode_variable
from sdmkit.core.missing import HUGE, Coding
from sdmkit.core.types import Raster
from sdmkit.data.crs import as_wkt
from sdmkit.data.rasters.axes import with_true_axes, with_yx
from sdmkit.data.rasters.conventions import flag_list, numbers_in, with_valid_range
from sdmkit.data.rasters.grids import grid_of
from sdmkit.data.rasters.layers import Layer, Read, Window
from sdmkit.data.rasters.layers_gdal import band_names
from sdmkit.data.rasters.sources import Source, natural_key
from sdmkit.data.snapshots import Snapshot, file_stamp, open_stored

NODATA_ATTRS = ("_FillValue", "missing_value", "nodata")
STORAGE_ATTRS = (
    *NODATA_ATTRS,
    *("scale_factor", "add_offset", "_Unsigned", "grid_mapping", "coordinates", "crs", "_CRS"),
    *("valid_min", "valid_max", "valid_range", "actual_range", "scales", "offsets"),
)
#: Marks, in its encoding, a variable in which no more codes for nodata are looked for.
DECODED = "sdmkit_decoded"


@dataclass(frozen=True, eq=False)
class ArrayStore:
    """A variable in which xarray masks the declared nodata values as it is read."""

    variable: xr.Variable
    token: str
    snapshot: Snapshot | None

    @contextmanager
    def open(self) -> Iterator[Read]:
        yield self._read

    def _read(self, band: int, window: Window) -> np.ndarray:
        if self.snapshot:
            return self.snapshot.read(self.variable, window)
        part = self.variable[window]
        # Only its cluster can read an array that was persisted there.
        on_cluster = part.chunks is not None and futures_of(part.data)
        return part.compute(scheduler=None if on_cluster else "synchronous").to_numpy()


def file_layers(source: Source) -> list[Layer]:
    """The layers of a NetCDF file or a Zarr store."""
    # Each layer is decoded later, in the same way as an xarray object that a caller passes.
    options: dict[str, Any] = {"mask_and_scale": False, "decode_times": False}
    try:
        if source.kind != "zarr":
            dataset, snapshot = open_stored(source.local_path(), **options)
        elif source.is_url:
            dataset = xr.open_dataset(source.path, engine="zarr", cache=False, **options)
        else:
            dataset, snapshot = open_stored(source.path, consolidated=False, **options)
    except (OSError, ValueError, KeyError) as error:
        raise ValueError(
            f"Expected {source.kind} data with named dimensions in {source}, "
            f"but it can't be opened: {error}"
        ) from error
    if source.is_url:  # a download is named after what the server has, and never replaced
        snapshot = source.snapshot()
    if source.kind != "zarr":
        _require_whole(dataset, source)
    for name in dataset.indexes:
        # Axes such as "years since 1950" are no calendar dates, and stay numbers.
        with suppress(ValueError, OverflowError):
            axis = xr.Dataset(coords={name: dataset[name].variable})
            dataset = dataset.assign_coords({name: xr.decode_cf(axis)[name].variable})
    layers = array_layers(dataset, str(source), snapshot)
    if source.kind == "zarr":  # which lists its arrays in any order
        layers.sort(key=lambda layer: natural_key(str(layer.name)))
    dataset.close()  # a read opens it again
    if [layer.name for layer in layers] == ["Band1"]:  # GDAL's name for a nameless variable
        layers[0].name = source.stem
    return layers


def _require_whole(dataset: xr.Dataset, source: Source) -> None:
    """NetCDF-3 has no compression, and its library reads on past the end of a file."""
    with Path(source.local_path()).open("rb") as file:
        classic, size = file.read(3) == b"CDF", file.seek(0, os.SEEK_END)
    numeric = [each for each in dataset.variables.values() if each.dtype.kind in "iuf"]
    needed = sum(variable.nbytes for variable in numeric)
    if classic and size < needed:
        dataset.close()
        raise OSError(
            f"Expected over {needed:,} bytes in {source}, found {size:,}. "
            "The file is truncated: download or copy it again."
        )


def array_layers(
    data: Raster,
    origin: str = "the xarray object",
    snapshot: Snapshot | None = None,
) -> list[Layer]:
    """A layer for each gridded variable. ``snapshot`` is of the file that holds them."""
    dataset = with_true_axes(with_yx(_as_dataset(data), origin), origin)
    layers = [
        _layer(array, dataset, origin, snapshot)
        for array in dataset.data_vars.values()
        if {"y", "x"} <= set(array.dims)
    ]
    if not layers:
        raise ValueError(f"Expected variables on a grid in {origin}, found none.")
    return layers


def _as_dataset(data: Raster) -> xr.Dataset:
    """A stack of bands, as rioxarray opens a file, becomes a variable per band."""
    if isinstance(data, xr.Dataset):
        if list(data.data_vars) != ["band_data"]:
            return data
        data = data["band_data"].rename(None)
    stem = "layer" if data.name is None else data.name
    if data.name is None and "source" in data.encoding:
        stem = Source(data.encoding["source"]).stem
    dim = next((dim for dim in ("band", "variable", "layer") if dim in data.dims), None)
    if dim is None or data.ndim != 3:
        return data.to_dataset(name=stem)
    labels = data[dim].to_numpy().tolist()
    if not isinstance(labels[0], str):
        described = data.attrs.get("long_name", ())
        whole = isinstance(described, tuple | list) and len(described) == len(labels)
        labels = band_names(str(stem), list(described) if whole else [None] * len(labels))
    bands = {}
    for i, label in enumerate(labels):
        band = bands[label] = data.isel({dim: i}, drop=True).copy(deep=False)
        band.attrs.pop("long_name", None)
        for plural, attr in (("scales", "scale_factor"), ("offsets", "add_offset")):
            if len(band.attrs.get(plural, ())) == len(labels):
                band.attrs[attr] = band.attrs.pop(plural)[i]
    return xr.Dataset(bands)


def _layer(
    array: xr.DataArray, dataset: xr.Dataset, origin: str, snapshot: Snapshot | None
) -> Layer:
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"Expected numbers in {array.name!r} of {origin}, found {array.dtype}. "
            "Give categories as numeric codes, or leave the variable out."
        )
    # A file's lone time step, or rioxarray's lone band, is no dimension of the covariate.
    lone = [dim for dim, size in array.sizes.items() if size == 1 and (snapshot or dim == "band")]
    array = array.isel({dim: 0 for dim in lone if dim not in ("y", "x")}, drop=True)
    array = array.transpose(..., "y", "x")
    extra = {dim: array.sizes[dim] for dim in array.dims[:-2]}
    grid, y, x = grid_of(array, origin), array.get_index("y"), array.get_index("x")
    if snapshot:
        token = tokenize(snapshot.token, array.name)
    else:
        token = tokenize(array.variable, file_stamp(array.encoding.get("source", "")), array.name)
    coding = _coding(array, from_file=snapshot is not None)
    was_scaled = _packing(array) != Coding()
    return Layer(
        array.name,
        origin,
        replace(grid, wkt=grid.wkt or _implied_crs(array, dataset)),
        ArrayStore(_masked(array), token, snapshot),
        _stored_dtype(array),
        _block(array),
        coding,
        south_up=bool(y[0] < y[-1]),
        east_to_west=bool(x[0] > x[-1]),
        extra=extra,
        coords={
            name: labels.variable
            for name, labels in array.coords.items()
            if labels.dims and set(labels.dims) <= set(extra)
        },
        attrs={key: value for key, value in array.attrs.items() if key not in STORAGE_ATTRS},
        class_list=None if was_scaled else flag_list(coding, array.attrs, _stored_dtype(array)),
    )


def _masked(array: xr.DataArray) -> xr.Variable:
    """The stored numbers, lazily, with NaN for each declared nodata value.

    The scale is kept from xarray, because the valid range and undeclared codes come before it.
    """
    attrs: dict[str, object] = {}
    if _stored_dtype(array) != array.dtype:
        attrs["_Unsigned"] = "true"
    # xarray knows no attribute "nodata", and doesn't apply _Unsigned to "missing_value".
    codes = _declared_nodata(array)
    if codes:
        attrs["missing_value"] = codes
    if not attrs or array.dtype.kind == "b":
        return array.variable
    return decode_variable(array.variable, attrs)


def _coding(array: xr.DataArray, *, from_file: bool) -> Coding:
    dtype = _stored_dtype(array)
    # xarray moves a declaration to the encoding when it applies it.
    applied = [*np.ravel(array.encoding.get(name, ())).astype(float) for name in NODATA_ATTRS]
    declared = bool(_declared_nodata(array)) or not np.isnan(applied).all()
    coding = replace(
        Coding.of_type(dtype, declares_nodata=declared),
        scale=float(array.attrs.get("scale_factor", 1)),
        offset=float(array.attrs.get("add_offset", 0)),
    )
    if array.encoding.get(DECODED):
        return replace(coding, suspects=())
    # Arithmetic drops the encoding, and keeps attributes that may no longer be true.
    if not (from_file or "source" in array.encoding):
        return coding
    packing = _packing(array)
    if packing == Coding():
        return with_valid_range(coding, array.attrs, dtype)
    stored_type = np.dtype(array.encoding.get("dtype", dtype))
    if str(array.encoding.get("_Unsigned")).lower() == "true":
        stored_type = np.dtype(f"u{stored_type.itemsize}")
    stored = with_valid_range(packing, array.attrs, stored_type)
    lowest, highest = stored.valid_range
    limits = np.array([lowest - 0.5, highest + 0.5]) * packing.scale + packing.offset
    limits = np.where(np.abs([lowest, highest]) < HUGE, np.sort(limits), (-HUGE, HUGE))
    # The flags are scaled in the precision of the cells, as xarray scales those.
    flags = np.array(stored.nodata, array.dtype)
    flags *= array.encoding.get("scale_factor", 1)
    flags += array.encoding.get("add_offset", 0)
    return replace(coding, nodata=tuple(flags.tolist()), valid_range=tuple(limits.tolist()))


def _packing(array: xr.DataArray) -> Coding:
    """The scale and offset that xarray has applied already."""
    scale, offset = array.encoding.get("scale_factor", 1), array.encoding.get("add_offset", 0)
    return Coding(scale=float(scale), offset=float(offset))


def _declared_nodata(array: xr.DataArray) -> list[float]:
    codes = [*numbers_in(array.attrs, name, _stored_dtype(array)) for name in NODATA_ATTRS]
    return [code for code in codes if not np.isnan(code)]


def _stored_dtype(array: xr.DataArray) -> np.dtype:
    """NetCDF-3 has no unsigned types, and marks them by an attribute."""
    unsigned = array.dtype.kind == "i" and str(array.attrs.get("_Unsigned")).lower() == "true"
    return np.dtype(f"u{array.dtype.itemsize}") if unsigned else array.dtype


def _block(array: xr.DataArray) -> tuple[int, ...]:
    """The shape of the pieces that the array is stored in, or else is quickest to read in."""
    if array.chunks:
        return tuple(max(sizes) for sizes in array.chunks)
    sizes: Mapping[Hashable, int]
    if array.encoding.get("preferred_chunks"):
        sizes = array.encoding["preferred_chunks"]
    elif "source" in array.encoding:  # a file without chunks is read by rows
        sizes = {"x": array.sizes["x"]}
    else:
        sizes = {**array.sizes, "y": 1}
    return tuple(int(np.max(sizes.get(dim, 1))) for dim in array.dims)


def _implied_crs(array: xr.DataArray, dataset: xr.Dataset) -> str | None:
    """The CRS where no grid mapping gives it: in an attribute, or implied by longitudes."""
    named = array.attrs.get("_CRS", {}).get("wkt") or dataset.attrs.get("crs")
    with suppress(ValueError):  # the attribute is free text in some files
        if isinstance(named, str):
            return as_wkt(named)
    degrees = re.fullmatch("degrees?_?e(ast)?", str(array["x"].attrs.get("units")), re.IGNORECASE)
    return as_wkt("EPSG:4326") if degrees else None
