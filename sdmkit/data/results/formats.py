"""Zarr, NetCDF and tables, put together from finished chunks."""

import uuid
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import dask.array as da
import numpy as np
import pandas as pd
import pyproj
import xarray as xr

from sdmkit.data.results.chunks import MISSING_BYTE, ChunkFiles
from sdmkit.data.results.labels import FORMAT_ATTRS, is_grid
from sdmkit.data.results.names import band_names

type Stored = Mapping[Hashable, ChunkFiles]

#: A spreadsheet runs a cell that starts like this, quoted or not.
_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def to_zarr(dataset: xr.Dataset, stored: Stored, path: Path) -> None:
    header = _header(dataset, stored)
    for name, files in stored.items():
        header[name].encoding |= {"chunks": files.chunk, "compressors": [files.codec]}
        if "grid_mapping" in header[name].attrs and header.rio.crs:
            header[name].attrs["_CRS"] = {"wkt": header.rio.crs.to_wkt()}  # where GDAL looks
    # Format 2 is the one that GDAL, and so QGIS and terra, read in all their recent versions.
    header.to_zarr(path, zarr_format=2, consolidated=True, compute=False)
    for name, files in stored.items():
        folder = path / str(name)
        for description in folder.iterdir():
            description.replace(files.folder / description.name)
        folder.rmdir()
        files.folder.rename(folder)
        if len(files.shape) == 3 and is_grid(dataset[name]):
            _name_bands(dataset[name], folder)


def _name_bands(array: xr.DataArray, folder: Path) -> None:
    """Band names for GDAL, in its own sidecar, which Zarr's readers pass over."""
    root = ElementTree.Element("PAMDataset")
    view = f"AsClassicDataset(2,1) view of /{array.name}"
    derived = ElementTree.SubElement(root, "DerivedDataset", name=view)
    bands = ElementTree.SubElement(derived, "PAMDataset")
    for number, name in enumerate(band_names(array, named=False), start=1):
        band = ElementTree.SubElement(bands, "PAMRasterBand", band=str(number))
        ElementTree.SubElement(band, "Description").text = name
    ElementTree.ElementTree(root).write(folder / ".zarray.aux.xml", encoding="utf-8")


def to_netcdf(dataset: xr.Dataset, stored: Stored, path: Path) -> None:
    header = _header(dataset, stored).assign_attrs(Conventions="CF-1.8")
    if "spatial_ref" in header.coords and header.rio.crs:
        header["spatial_ref"].attrs |= pyproj.CRS(header.rio.crs.to_wkt()).to_cf()
    for name, files in stored.items():
        if files.shape:
            header[name].encoding |= {"chunksizes": files.chunk, "zlib": True, "complevel": 1}
    # HDF5 takes one writer, so this step stays off the cluster.
    header.to_netcdf(path, engine="netcdf4", compute=False).compute(scheduler="synchronous")


def _header(dataset: xr.Dataset, stored: Stored) -> xr.Dataset:
    """The labels of ``dataset`` on the lazily read chunks."""
    variables = {}
    for name, files in stored.items():
        attrs = dict(dataset[name].attrs)
        if "spatial_ref" in dataset.coords and {"y", "x"} <= set(dataset[name].dims):
            attrs["grid_mapping"] = "spatial_ref"
        encoding = {"_FillValue": files.dtype.type(files.nodata)}
        variables[name] = xr.Variable(dataset[name].dims, _lazily(files), attrs, encoding)
    header = xr.Dataset(variables, dataset.coords, dataset.attrs).copy()
    for coord in header.coords.values():
        coord.encoding["_FillValue"] = None
    return header


def _lazily(files: ChunkFiles) -> da.Array:
    def read(block_info: Any) -> np.ndarray:
        return files.read(tuple(slice(*ends) for ends in block_info[None]["array-location"]))

    chunks = da.core.normalize_chunks(files.chunk, files.shape)
    meta = np.empty((0,) * len(chunks), files.dtype)
    return da.map_blocks(read, name=f"stored-{uuid.uuid4().hex}", chunks=chunks, meta=meta)


def as_table(dataset: xr.Dataset, stored: Stored) -> pd.DataFrame:
    """A row for each combination of coordinates, as for range sizes."""
    loaded = {}
    for name, files in stored.items():
        values = files.read(tuple(slice(0, size) for size in files.shape))
        if files.dtype == np.uint8:
            values = np.where(values == MISSING_BYTE, np.float32(np.nan), values)
        loaded[name] = values
    labelled = dataset.copy(data=loaded).drop_vars("spatial_ref", errors="ignore")
    table = (labelled if labelled.dims else labelled.expand_dims("row")).to_dataframe()
    table.attrs = {key: value for key, value in dataset.attrs.items() if key not in FORMAT_ATTRS}
    return table


def to_csv(table: pd.DataFrame, path: Path) -> None:
    index = table.index
    numbered = index.names == [None] and index.equals(pd.RangeIndex(len(index)))
    safe = pd.DataFrame(table) if numbered else table.reset_index(allow_duplicates=True)
    safe = pd.DataFrame(safe).rename(columns=_as_text)
    for i, dtype in enumerate(safe.dtypes):
        if dtype.kind in "OU":
            safe.isetitem(i, safe.iloc[:, i].astype(object).map(_as_text))
    safe.columns.names = [None] * safe.columns.nlevels
    # Without the byte-order mark, Excel garbles accents.
    safe.to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n")


def _as_text(value: Any) -> Any:
    risky = isinstance(value, str) and (value.startswith(_FORMULA) or value.lstrip()[:1] == "=")
    return f"'{value}" if risky else value
