"""Open what ``write`` stored, with its labels."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import rasterio
import rioxarray
import xarray as xr

from sdmkit.core.types import FilePath, Raster
from sdmkit.data.rasters.grids import grid_of
from sdmkit.data.rasters.layers_xarray import STORAGE_ATTRS
from sdmkit.data.results.geotiff import bands_checksum
from sdmkit.data.results.labels import (
    FORMAT_ATTRS,
    FORMAT_VERSION,
    join_species,
    north_up,
    restore_times,
)
from sdmkit.data.results.names import FORMATS
from sdmkit.data.results.workspace import INDEX, PARTIAL, partial_path, read_index
from sdmkit.data.snapshots import Snapshot, open_chunked

_ZARR_ATTRIBUTE_FILES = (".zattrs", ".zmetadata", "zarr.json")


def open_result(path: FilePath) -> Raster | pd.DataFrame:
    """Open a stored result lazily, with its species, scale and CRS, and NaN for nodata.

    Parameters
    ----------
    path
        A Zarr store, GeoTIFF, NetCDF file or folder of species from :func:`write`. In a GeoTIFF
        from other software, the bands are taken as species and the scale may be unknown.

    Returns
    -------
    A DataArray, or a Dataset if one was written. A Parquet file gives its DataFrame.
    """
    path = Path(path).expanduser()
    if path.suffix == PARTIAL or (not path.exists() and partial_path(path).exists()):
        raise FileNotFoundError(f"{path} is unfinished. Repeat the call to write to resume it.")
    if not path.exists():
        raise FileNotFoundError(f"Expected a result at {path}, found nothing.")
    kind = "tiffs" if (path / INDEX).exists() else FORMATS.get(path.suffix.lower())
    if kind == "parquet":
        return pd.read_parquet(path)
    if kind not in _OPENERS:
        raise ValueError(
            f"Expected a .zarr, .tif, .nc, .parquet or a folder of species, found {path}."
        )
    try:
        dataset = _OPENERS[kind](path.resolve())
    except (OSError, KeyError, json.JSONDecodeError) as error:
        raise ValueError(f"Expected a whole result in {path}, but: {error}") from error
    _check_version(dataset.attrs, path)
    if "sdmkit_split" in dataset.attrs:
        dataset = join_species(dataset)
    was_array = dataset.attrs.get("sdmkit_type", "DataArray") == "DataArray" and len(dataset) == 1
    provenance = {}
    if was_array and "sdmkit_version" in dataset.attrs:
        provenance["sdmkit_version"] = dataset.attrs["sdmkit_version"]
    hidden = (*STORAGE_ATTRS, *FORMAT_ATTRS, "Conventions")
    for item in (dataset, *dataset.values()):
        item.attrs = provenance | {k: v for k, v in item.attrs.items() if k not in hidden}
    # The encoding would make xarray store whatever is derived from a binary map as bytes.
    dataset = restore_times(dataset.drop_encoding())
    return next(iter(dataset.values())) if was_array else dataset


def _check_version(attrs: Mapping[Any, Any], path: Path) -> None:
    version = int(attrs.get("sdmkit_format", FORMAT_VERSION))
    if version > FORMAT_VERSION:
        raise ValueError(
            f"Expected format {FORMAT_VERSION} or older in {path}, found {version}. Upgrade sdmkit."
        )


def _open_store(path: Path) -> xr.Dataset:
    # Without its attributes, half a store would pass for one of other software.
    if path.is_dir() and not any((path / name).exists() for name in _ZARR_ATTRIBUTE_FILES):
        raise OSError("Its attributes are missing. Copy it again, with its hidden files.")
    return open_chunked(path, decode_coords="all")


def _open_tiffs(path: Path) -> xr.Dataset:
    with Snapshot.of(path / INDEX).unchanged():
        index = read_index(path)
        _check_version(index, path)
        parts = [_open_tiff(path / Path(name).name) for name in index["files"]]
    return xr.concat(parts, "species", coords="minimal", compat="override", join="exact")


def _open_tiff(path: Path) -> xr.Dataset:
    snapshot = Snapshot.of(path, [f"{path}.aux.xml"])
    with snapshot.unchanged(), rasterio.open(path) as file:
        tags, names = file.tags(), [name or "" for name in file.descriptions]
        tile = file.block_shapes[0][1]
        _check_version(tags, path)
        bands: Any = rioxarray.open_rasterio(path, mask_and_scale=True, lock=False, cache=False)
    # All bands in one read where they fit, since an interleaved file decodes them all anyway.
    side = min(tile, 512) if len(names) > 128 else 512
    stack = snapshot.chunked(bands.variable, "bands", {"band": 128, "y": side, "x": side}).data
    (description,) = json.loads(tags.get("sdmkit_labels", "[{}]"))
    if description.get("bands") != bands_checksum(names):
        description = _describe_foreign(names, tags)
    variables, first = {}, 0
    for name, variable in description["variables"].items():
        sizes = variable["sizes"]
        count = math.prod(sizes.values())
        values = stack[first : first + count].reshape(*sizes.values(), *bands.shape[1:])
        variables[name] = ((*sizes, "y", "x"), values, variable["attrs"])
        first += count
    labels = xr.decode_cf(xr.Dataset.from_dict({"coords": description["coords"], "data_vars": {}}))
    grid = {name: bands[name].variable for name in ("y", "x", "spatial_ref")}
    dataset = north_up(xr.Dataset(variables, {**labels.variables, **grid}, description["attrs"]))
    # The same arithmetic as for a cube, since xarray aligns on exact coordinates.
    return dataset.assign_coords(grid_of(dataset).coords())


def _describe_foreign(names: list[str], tags: Mapping[str, str]) -> dict[str, Any]:
    distinct = all(names) and len(set(names)) == len(names)
    species = names if distinct else list(range(1, len(names) + 1))
    attrs = {key: tags[key] for key in ("scale", "model") if key in tags}
    return {
        "attrs": attrs,
        "coords": {"species": {"dims": "species", "data": species}},
        "variables": {
            attrs.get("scale", "result"): {"sizes": {"species": len(names)}, "attrs": attrs}
        },
    }


_OPENERS = {"zarr": _open_store, "netcdf": _open_store, "tiff": _open_tiff, "tiffs": _open_tiffs}
