"""Cloud-optimised GeoTIFFs (COGs), copied from the store: one file, or one for each species."""

import itertools
import json
import math
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
import rasterio.windows
import xarray as xr
from affine import Affine
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import DatasetWriter
from xarray.coders import CFDatetimeCoder, CFTimedeltaCoder

from sdmkit.data.rasters.grids import grid_of
from sdmkit.data.results.labels import FORMAT_VERSION, is_grid
from sdmkit.data.results.names import MOST_BANDS, band_names, safe_names
from sdmkit.data.results.store import Reader, Readers, Window, nodata_of
from sdmkit.data.results.workspace import INDEX

#: Species whose files are open at once.
FILES_TOGETHER = 16
#: Up to here bands are stored side by side, as web viewers expect. Beyond, each stands alone, so
#: that reading one species does not decode them all.
_MOST_INTERLEAVED = 16
#: The side of the largest tile. The smallest overview is no larger.
_TILE = 512
_CACHE_BYTES = 2**25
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
    bands = _count_bands(dataset)
    if bands > MOST_BANDS:
        raise ValueError(
            f"A GeoTIFF holds {MOST_BANDS:,} bands, and this result has {bands:,}. "
            "Write it as .zarr, or with per_species=True."
        )


def to_tiff(dataset: xr.Dataset, readers: Readers, path: Path, compression: str) -> None:
    dtype = np.result_type(*(reader.dtype for reader in readers.values()))
    with _cog(dataset, dtype, path, compression) as file:
        first_band = 1
        for reader in readers.values():
            bands = _band_numbers(first_band, reader.shape[:-2])
            first_band += bands.size
            for window in _windows(reader):
                _write(file, reader[window], bands[window[:-2]], window)


def to_tiffs(dataset: xr.Dataset, readers: Readers, path: Path, compression: str) -> None:
    (reader,) = readers.values()
    names = [f"{name}.tif" for name in safe_names(dataset["species"].to_numpy())]
    bands = _band_numbers(1, reader.shape[1:-2])
    path.mkdir()
    by_group = itertools.groupby(_windows(reader, FILES_TOGETHER), lambda window: window[0])
    for group, windows in by_group:
        with ExitStack() as stack:
            files = []
            for i in range(group.start, group.stop):
                cog = _cog(dataset.isel(species=[i]), reader.dtype, path / names[i], compression)
                files.append(stack.enter_context(cog))
            for window in windows:
                for file, values in zip(files, reader[window], strict=True):
                    _write(file, values, bands[window[1:-2]], window)
    index = {"sdmkit_format": FORMAT_VERSION, "files": names}
    (path / INDEX).write_text(json.dumps(index, indent=1, ensure_ascii=False), encoding="utf-8")


def _band_numbers(first: int, shape: tuple[int, ...]) -> np.ndarray:
    return first + np.arange(math.prod(shape)).reshape(shape)


def _windows(reader: Reader, most_together: int = MOST_BANDS) -> Iterator[Window]:
    """Windows of whole tiles, large enough that few chunks are decoded twice."""
    *leading, chunk_height, chunk_width = reader.chunk
    leading = [min(size, most_together) for size in leading]
    cells = _WINDOW_BYTES // (math.prod(leading) * reader.dtype.itemsize)
    width = _TILE * math.ceil(max(math.sqrt(cells), chunk_width) / _TILE)
    height = _TILE * math.ceil(max(cells / width, chunk_height) / _TILE)
    axes = [
        [slice(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(reader.shape, (*leading, height, width), strict=True)
    ]
    return itertools.product(*axes)


def _write(file: DatasetWriter, values: np.ndarray, bands: np.ndarray, window: Window) -> None:
    *_, rows, columns = window
    planes = values.reshape(-1, *values.shape[-2:])
    place = rasterio.windows.Window.from_slices(rows, columns)
    file.write(planes, np.ravel(bands).tolist(), window=place)


@contextmanager
def _cog(
    dataset: xr.Dataset, dtype: np.dtype, path: Path, compression: str
) -> Iterator[DatasetWriter]:
    """A tiled scratch file, which is copied to ``path`` on leaving: a COG can only be a copy."""
    grid, count = grid_of(dataset), _count_bands(dataset)
    binary = dtype == np.uint8
    longest_side = max(grid.height, grid.width)
    # One tile of every band has to fit in memory when the result is read back.
    largest_tile = _TILE if count <= 128 else 128
    tile = min(largest_tile, 2 ** math.ceil(math.log2(max(longest_side, 16))))
    n_overviews = max(0, math.ceil(math.log2(longest_side / _TILE)))
    scratch = path.with_name(f"{path.name}~")
    # Floats hardly shrink, so compressing them in GDAL's scratch files would only cost time.
    scratch_compression = "ZSTD" if binary else "NONE"
    with (
        rasterio.Env(
            GDAL_CACHEMAX=_CACHE_BYTES,
            GDAL_DISABLE_READDIR_ON_OPEN=True,
            COG_TMP_COMPRESSION=scratch_compression,
        ),
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
    ):
        with rasterio.open(
            scratch,
            "w",
            driver="GTiff",
            count=count,
            height=grid.height,
            width=grid.width,
            dtype=dtype,
            nodata=nodata_of(dtype),
            crs=grid.wkt,
            transform=Affine(grid.dx, 0, grid.west, 0, -grid.dy, grid.north),
            tiled=True,
            blockxsize=tile,
            blockysize=tile,
            interleave="band",
            photometric="minisblack",
            bigtiff="if_safer",
            compress=scratch_compression,
            zstd_level=1,
        ) as file:
            _label(file, dataset)
            yield file
        _require_whole(scratch, n_overviews=0)
        rasterio.shutil.copy(
            scratch,
            path,
            driver="COG",
            blocksize=tile,
            interleave="pixel" if count <= _MOST_INTERLEAVED else "band",
            overviews="auto" if n_overviews else "none",
            overview_count=n_overviews,
            overview_resampling="nearest",
            compress=compression,
            level=1,
            predictor="no" if binary or compression == "none" else "floating_point",
            bigtiff="if_safer",
            num_threads="all_cpus",
        )
        _require_whole(path, n_overviews)
        rasterio.shutil.delete(scratch)


def _require_whole(path: Path, n_overviews: int) -> None:
    """GDAL reports no write that fails while it closes a file, as one can on a full disk."""
    for level in (None, *range(n_overviews)):
        with rasterio.open(path, overview_level=level) as file:
            tile_height, tile_width = file.block_shapes[0]
            last_tile = (file.height - 1) // tile_height, (file.width - 1) // tile_width
            for band in file.indexes:
                file.block_size(band, *last_tile)  # raises for a tile that would be read as nodata
            file.read(file.count, window=file.block_window(file.count, *last_tile))


def _count_bands(dataset: xr.Dataset) -> int:
    return sum(math.prod(array.shape[:-2]) for array in dataset.values())


def _label(file: DatasetWriter, dataset: xr.Dataset) -> None:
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
    coords = {
        name: CFTimedeltaCoder().encode(CFDatetimeCoder().encode(coord))
        for name, coord in labels.variables.items()
    }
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
