"""Cloud-optimised GeoTIFFs (COGs), copied from the store: one file, or one for each species."""

import itertools
import json
import math
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import xarray as xr
from rasterio.io import DatasetWriter
from xarray.coders import CFDatetimeCoder, CFTimedeltaCoder

from sdmkit.data.rasters.grids import grid_of
from sdmkit.data.results.cog import TILE, Cog, new_cog
from sdmkit.data.results.labels import FORMAT_VERSION, is_grid
from sdmkit.data.results.names import MOST_BANDS, band_names, safe_names
from sdmkit.data.results.store import Reader, Readers, Window
from sdmkit.data.results.workspace import INDEX

#: Species whose files are open at once.
FILES_TOGETHER = 16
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
    width = TILE * math.ceil(max(math.sqrt(cells), chunk_width) / TILE)
    height = TILE * math.ceil(max(cells / width, chunk_height) / TILE)
    axes = [
        [slice(start, min(start + step, size)) for start in range(0, size, step)]
        for size, step in zip(reader.shape, (*leading, height, width), strict=True)
    ]
    return itertools.product(*axes)


def _write(cog: Cog, values: np.ndarray, bands: np.ndarray, window: Window) -> None:
    *_, rows, columns = window
    cog.write(values.reshape(-1, *values.shape[-2:]), np.ravel(bands), rows.start, columns.start)


@contextmanager
def _cog(dataset: xr.Dataset, dtype: np.dtype, path: Path, compression: str) -> Iterator[Cog]:
    with new_cog(path, grid_of(dataset), _count_bands(dataset), dtype, compression) as cog:
        _label(cog.files[0], dataset)
        yield cog


def _count_bands(dataset: xr.Dataset) -> int:
    return sum(math.prod(array.shape[:-2]) for array in dataset.values())


def _label(file: DatasetWriter, dataset: xr.Dataset) -> None:
    """Band names and tags for any reader, and a description for ``open_result``."""
    bands = []
    for array in dataset.values():
        tags = {
            key: array.attrs[key]
            for key in ("scale", "categorical", "legend")
            if key in array.attrs
        }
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
