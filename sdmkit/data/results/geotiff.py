"""Cloud-optimised GeoTIFFs, put together from finished chunks: one file, or one per species."""

import errno
import itertools
import json
import math
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
import xarray as xr
from affine import Affine
from rasterio.errors import NotGeoreferencedWarning

from sdmkit.data.rasters.grids import grid_of
from sdmkit.data.results.chunks import ChunkFiles, Window, windows
from sdmkit.data.results.formats import Stored
from sdmkit.data.results.labels import FORMAT_VERSION, is_grid
from sdmkit.data.results.names import band_names, safe_names
from sdmkit.data.results.workspace import INDEX

#: Species whose files are open at once.
FILES_TOGETHER = 16
_MOST_BANDS = 65_535
#: Up to here bands are stored side by side, as web viewers expect. Beyond, each stands alone, so
#: that reading one species does not decode them all.
_MOST_INTERLEAVED = 16
_CACHE_BYTES = 2**27
_WINDOW_BYTES = 2**24


def check_fits(dataset: xr.Dataset, per_species: bool) -> None:
    """Refuse, before any computing, what a GeoTIFF can't hold."""
    for name, array in dataset.items():
        if not is_grid(array):
            raise ValueError(
                f"Expected a grid with y and x for a GeoTIFF, found {name!r} along "
                f"{list(array.dims)}. Write it as .zarr, .nc or .csv."
            )
    grid_of(dataset, "the result")
    if per_species:
        dataset = dataset.isel(species=0)
    if (bands := _count_bands(dataset)) > _MOST_BANDS:
        raise ValueError(
            f"A GeoTIFF holds {_MOST_BANDS:,} bands, and this result has {bands:,}. "
            "Write it as .zarr, or with per_species=True."
        )


def to_tiff(dataset: xr.Dataset, stored: Stored, path: Path, compression: str) -> None:
    widest = max(stored.values(), key=lambda files: files.dtype.itemsize)
    with _tiff(dataset, widest, path, compression) as levels:
        first = 1
        for files in stored.values():
            bands = first + np.arange(math.prod(files.shape[:-2])).reshape(files.shape[:-2])
            first += bands.size
            for window in _slabs(files):
                _write(levels, bands[window[:-2]], window, files.read(window))


def to_tiffs(dataset: xr.Dataset, stored: Stored, path: Path, compression: str) -> None:
    (files,) = stored.values()
    names = [f"{name}.tif" for name in safe_names(dataset["species"].to_numpy())]
    bands = 1 + np.arange(math.prod(files.shape[1:-2])).reshape(files.shape[1:-2])
    path.mkdir()
    for group, slabs in itertools.groupby(_slabs(files, FILES_TOGETHER), lambda slab: slab[0]):
        with ExitStack() as stack:
            opened = [
                stack.enter_context(
                    _tiff(dataset.isel(species=[i]), files, path / names[i], compression)
                )
                for i in range(group.start, group.stop)
            ]
            for window in slabs:
                for levels, values in zip(opened, files.read(window), strict=True):
                    _write(levels, bands[window[1:-2]], window, values)
    index = {"sdmkit_format": FORMAT_VERSION, "files": names}
    (path / INDEX).write_text(json.dumps(index, indent=1, ensure_ascii=False), encoding="utf-8")


def _slabs(files: ChunkFiles, most_together: int = _MOST_BANDS) -> Iterator[Window]:
    """Windows of whole tiles, large enough that few chunks are decoded twice."""
    leading = [min(size, most_together) for size in files.chunk[:-2]]
    cells = _WINDOW_BYTES // (math.prod(leading) * files.dtype.itemsize)
    width = 512 * math.ceil(max(math.sqrt(cells), files.chunk[-1]) / 512)
    height = 512 * math.ceil(max(cells / width, files.chunk[-2]) / 512)
    return windows(files.shape, (*leading, height, width))


def _write(levels: list[Any], bands: np.ndarray, window: Window, values: np.ndarray) -> None:
    """Write a slab, and every second, fourth... cell of it to the overviews."""
    values = values.reshape(-1, *values.shape[-2:])
    for level, file in enumerate(levels):
        step = 2**level
        top, left = window[-2].start, window[-1].start
        part = values[:, -top % step :: step, -left % step :: step]
        if part.size:
            place = rasterio.windows.Window(-(-left // step), -(-top // step), *part.shape[:0:-1])
            file.write(part, np.ravel(bands).tolist(), window=place)


@contextmanager
def _tiff(
    dataset: xr.Dataset, files: ChunkFiles, path: Path, compression: str
) -> Iterator[list[Any]]:
    """Scratch files for the full grid and each overview, copied to ``path`` on leaving.

    Only a copy puts the directories first and the overviews before the data, as a COG needs.
    """
    grid, count = grid_of(dataset), _count_bands(dataset)
    binary = files.dtype == np.uint8
    # One tile of every band has to fit in memory when the result is read back.
    widest = min(max(grid.height, grid.width, 16), 512 if count <= 128 else 128)
    tile = 2 ** math.ceil(math.log2(widest))
    layout = {"driver": "GTiff", "tiled": True, "blockxsize": tile, "blockysize": tile}
    layout |= {"bigtiff": "if_safer", "photometric": "minisblack", "interleave": "band"}
    n_levels = 1 + max(0, math.ceil(math.log2(max(grid.height, grid.width) / 512)))
    # GDAL takes a file named NAME.ovr for the next overview of NAME.
    scratch = [path.with_name(f"{path.name}~" + ".ovr" * level) for level in range(n_levels)]
    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES, GDAL_DISABLE_READDIR_ON_OPEN=True):
        with ExitStack() as stack:
            stack.enter_context(
                warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning)
            )
            profile = {"count": count, "dtype": files.dtype, "nodata": files.nodata, **layout}
            profile |= {"compress": "zstd", "zstd_level": 1} if binary else {}
            profile["transform"] = Affine(grid.dx, 0, grid.west, 0, -grid.dy, grid.north)
            levels = []
            for level, name in enumerate(scratch):
                height, width = -(-grid.height // 2**level), -(-grid.width // 2**level)
                crs = None if level else grid.wkt
                file = rasterio.open(name, "w", height=height, width=width, crs=crs, **profile)
                levels.append(stack.enter_context(file))
            _label(levels[0], dataset)
            yield levels
        for name in scratch:
            _check_whole(name)
        layout |= {"interleave": "pixel" if count <= _MOST_INTERLEAVED else "band"}
        layout |= {"compress": compression, "predictor": 1 if binary else 3}
        layout |= {"zlevel": 1, "zstd_level": 1, "num_threads": "all_cpus"}
        rasterio.shutil.copy(scratch[0], path, copy_src_overviews=True, **layout)
        _check_whole(path)
    for name in (*scratch, path.with_name(f"{path.name}~.aux.xml")):
        name.unlink(missing_ok=True)


def _check_whole(path: Path) -> None:
    """GDAL only logs a write that fails on closing, and would read the gap as nodata."""
    size = path.stat().st_size
    with rasterio.open(path) as file:
        row, column = ((n - 1) // file.block_shapes[0][0] for n in file.shape)
        for band in file.indexes:
            start, length = (
                int(file.get_tag_item(f"BLOCK_{item}_{column}_{row}", "TIFF", bidx=band) or 0)
                for item in ("OFFSET", "SIZE")
            )
            if not length or start + length > size:
                raise OSError(errno.ENOSPC, "The file is cut short", str(path))


def _count_bands(dataset: xr.Dataset) -> int:
    return sum(math.prod(array.shape[:-2]) for array in dataset.values())


def _label(file: Any, dataset: xr.Dataset) -> None:
    """Band names and tags for any reader, and a description for ``open_result``."""
    bands = []
    for array in dataset.values():
        tags = {key: array.attrs[key] for key in ("scale", "categorical") if key in array.attrs}
        for name in band_names(array, named=len(dataset) > 1):
            bands.append(name)
            file.set_band_description(len(bands), name)
            file.update_tags(len(bands), **tags)
    # Other attributes could collide with GDAL's own, such as statistics that are now stale.
    provenance = ("scale", "model", "sdmkit_version", "sdmkit_format")
    file.update_tags(**{key: dataset.attrs[key] for key in provenance if key in dataset.attrs})
    labels = dataset.coords.to_dataset().drop_dims(["y", "x"]).drop_vars("spatial_ref")
    coords, _ = xr.conventions.cf_encoder(labels.variables, {})
    description = {
        "bands": bands_checksum(bands),
        "attrs": {key: value for key, value in dataset.attrs.items() if key != "sdmkit_species"},
        "coords": {name: coord.to_dict() for name, coord in coords.items()},
        "variables": {
            name: {"sizes": dict(list(array.sizes.items())[:-2]), "attrs": array.attrs}
            for name, array in dataset.items()
        },
    }
    # In a list, because rioxarray takes a tag in braces for numbers.
    file.update_tags(sdmkit_labels=json.dumps([description], default=float))


def bands_checksum(names: Iterable[str]) -> int:
    """Shows whether other software has dropped, reordered or renamed bands since."""
    return zlib.crc32("".join("/".join(names).split()).encode())
