"""What ``write`` may replace: a result of its own, to which nothing was added."""

import json
from contextlib import closing
from pathlib import Path

from rasterio.errors import RasterioIOError

from sdmkit.core.files import ANY_FILE, FILE_MANAGER_FILES, PathKind
from sdmkit.data.rasters.sources import open_quietly
from sdmkit.data.results.workspace import INDEX, SIDECARS, read_index
from sdmkit.data.snapshots import netcdf_store
from sdmkit.data.zarr_contents import holds_only_our_arrays

_MARK = "sdmkit_format"


def _is_our_store(path: Path) -> bool:
    return holds_only_our_arrays(path, _MARK)


def _is_our_folder(path: Path) -> bool:
    if not (path / INDEX).is_file():
        return False
    names = [INDEX, *read_index(path)["files"]]
    ours = {name + ending for name in names for ending in ("", *SIDECARS)}
    return {entry.name for entry in path.iterdir()} <= {*ours, *FILE_MANAGER_FILES}


def _is_our_tiff(path: Path) -> bool:
    try:
        with open_quietly(path) as file:
            return _MARK in file.tags()
    except RasterioIOError:  # an empty or broken file has nothing to lose
        return True


def _is_our_netcdf(path: Path) -> bool:
    try:
        store = netcdf_store(str(path))
    except OSError:
        return True
    with closing(store):
        attrs, names = store.get_attrs(), set(store.get_variables())
        written = json.loads(attrs.get("sdmkit_variables", "[]")) or names  # 0.1 has no list
        return _MARK in attrs and not store.ds.groups and names <= set(written)


#: For each format. A table does not show who wrote it.
KINDS = {
    "zarr": PathKind("a store that sdmkit wrote, with nothing added", _is_our_store, True),
    "tiffs": PathKind("a folder that sdmkit wrote, with nothing added", _is_our_folder, True),
    "tiff": PathKind("a GeoTIFF that sdmkit wrote", _is_our_tiff),
    "netcdf": PathKind("a NetCDF file that sdmkit wrote, with nothing added", _is_our_netcdf),
    "csv": ANY_FILE,
    "parquet": ANY_FILE,
}
