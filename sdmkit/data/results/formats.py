"""What Zarr, NetCDF and tables need beyond the values of the store."""

import errno
import json
import warnings
from collections.abc import Hashable, Mapping
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pyproj
import rasterio
import rioxarray  # noqa: F401  (gives xarray its .rio)
import xarray as xr
from rasterio.errors import NotGeoreferencedWarning

from sdmkit.data.results.labels import FORMAT_ATTRS, is_grid, restore_times
from sdmkit.data.results.names import MOST_BANDS, band_names
from sdmkit.data.results.store import MISSING_BYTE, Readers, nodata_of

#: A spreadsheet runs a cell that starts like this, quoted or not.
_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def zarr_header(dataset: xr.Dataset, arrays: Mapping[Hashable, da.Array]) -> xr.Dataset:
    """The labels that a Zarr result stores beside these arrays."""
    header = _with_labels(dataset, arrays)
    for array in header.values():
        if "grid_mapping" in array.attrs and header.rio.crs:
            array.attrs["_CRS"] = {"wkt": header.rio.crs.to_wkt()}  # where GDAL looks
    return header


def name_zarr_bands(dataset: xr.Dataset, store: Path) -> None:
    """Give GDAL the names of the bands. It keeps them in a file that other readers pass over."""
    for name, array in dataset.items():
        if array.ndim != 3 or not is_grid(array) or len(array) > MOST_BANDS:
            continue
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            with rasterio.open(store / str(name), "r+") as file:
                file.descriptions = band_names(array, named=False)
            with rasterio.open(
                store / str(name)
            ) as file:  # GDAL does not report a failure on closing
                if not any(file.descriptions):
                    raise OSError(errno.ENOSPC, "The names of the bands were not stored")


def to_netcdf(dataset: xr.Dataset, readers: Readers, path: Path) -> None:
    arrays = {
        name: da.from_array(reader, reader.chunk, name=False, meta=np.empty(0, reader.dtype))
        for name, reader in readers.items()
    }
    labelled = _with_labels(dataset, arrays).assign_attrs(Conventions="CF-1.8")
    labelled.attrs["sdmkit_variables"] = json.dumps(list(labelled.variables))
    if "spatial_ref" in labelled.coords and labelled.rio.crs:
        labelled["spatial_ref"].attrs |= pyproj.CRS(labelled.rio.crs.to_wkt()).to_cf()
    for name, reader in readers.items():
        if reader.shape:
            labelled[name].encoding |= {"chunksizes": reader.chunk, "zlib": True, "complevel": 1}
    # HDF5 takes one writer, so this step stays off the cluster.
    labelled.to_netcdf(path, engine="netcdf4", compute=False).compute(scheduler="synchronous")


def _with_labels(dataset: xr.Dataset, arrays: Mapping[Hashable, da.Array]) -> xr.Dataset:
    """``dataset`` with these values, and with its nodata and CRS declared as CF asks."""
    variables = {}
    for name, values in arrays.items():
        attrs = dict(dataset[name].attrs)
        if "spatial_ref" in dataset.coords and {"y", "x"} <= set(dataset[name].dims):
            attrs["grid_mapping"] = "spatial_ref"
        encoding = {"_FillValue": values.dtype.type(nodata_of(values.dtype))}
        variables[name] = xr.Variable(dataset[name].dims, values, attrs, encoding)
    labelled = xr.Dataset(variables, dataset.coords, dataset.attrs).copy()
    for coord in labelled.coords.values():
        coord.encoding["_FillValue"] = None
    return labelled


def as_table(dataset: xr.Dataset, readers: Readers) -> pd.DataFrame:
    """A row for each combination of coordinates, as for range sizes."""
    loaded = {}
    for name, reader in readers.items():
        values = reader[()]
        if reader.dtype == np.uint8:
            values = np.where(values == MISSING_BYTE, np.float32(np.nan), values)
        loaded[name] = values
    labelled = restore_times(dataset.copy(data=loaded)).drop_vars("spatial_ref", errors="ignore")
    table = (labelled if labelled.dims else labelled.expand_dims("row")).to_dataframe()
    table.attrs = {key: value for key, value in dataset.attrs.items() if key not in FORMAT_ATTRS}
    return table


def to_csv(table: pd.DataFrame, path: Path) -> None:
    index = table.index
    numbered = index.names == [None] and index.equals(pd.RangeIndex(len(index)))
    with_index = table if numbered else table.reset_index(allow_duplicates=True)
    safe = pd.DataFrame(with_index).rename(columns=_as_text)
    for i, dtype in enumerate(safe.dtypes):
        if dtype.kind in "OU":
            safe.isetitem(i, safe.iloc[:, i].astype(object).map(_as_text))
    safe.columns.names = [None] * safe.columns.nlevels
    # Without the byte-order mark, Excel garbles accents.
    safe.to_csv(path, index=False, encoding="utf-8-sig", lineterminator="\r\n")


def _as_text(value: object) -> object:
    risky = isinstance(value, str) and (value.startswith(_FORMULA) or value.lstrip()[:1] == "=")
    return f"'{value}" if risky else value
