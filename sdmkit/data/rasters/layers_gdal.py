"""Layers from the formats that GDAL reads: GeoTIFF, VRT, ESRI ASCII, BIL, R's .grd and more."""

import atexit
import threading
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
import rasterio
import rasterio.cache
from rasterio.enums import ColorInterp, Interleaving, MaskFlags
from rasterio.errors import RasterioIOError
from rasterio.io import DatasetReader

from sdmkit.core.missing import Coding
from sdmkit.data.crs import as_wkt
from sdmkit.data.rasters.class_tables import class_lists
from sdmkit.data.rasters.conventions import flag_list, numbers_in, with_valid_range
from sdmkit.data.rasters.grids import Grid
from sdmkit.data.rasters.layers import Layer, Read, Window
from sdmkit.data.rasters.sources import Source, gdal_files, open_quietly
from sdmkit.data.rasters.text_grids import TEXT_DRIVERS, open_text_grid
from sdmkit.data.snapshots import Snapshot, file_stamp

RAW_DRIVERS = ("EHdr", "ENVI", "RRASTER", "SAGA", "RST")


@dataclass(frozen=True)
class GdalStore:
    """A file that GDAL reads."""

    path: str
    driver: str
    snapshot: Snapshot
    has_mask_band: bool
    source: Source

    @property
    def token(self) -> str:
        return self.snapshot.token

    @contextmanager
    def open(self) -> Iterator[Read]:
        with self.snapshot.unchanged(), self._handle() as dataset:
            yield partial(self._read, dataset)

    @contextmanager
    def _handle(self) -> Iterator[DatasetReader]:
        try:
            if "://" in self.path or not self.snapshot.has_version:
                _clear_url_cache(self.token)
            if self.driver in TEXT_DRIVERS:
                dataset, lock = _kept_open(self)
                with lock:
                    yield dataset
            else:
                # A handle for each read needs no lock, and closing it empties its share of
                # GDAL's block cache, which stays small without a change to the global limit.
                with rasterio.open(self.path, driver=self.driver) as dataset:
                    yield dataset
        except RasterioIOError as error:
            raise OSError(
                f"Could not read {self.path}: {error.__cause__ or error} The file may be truncated."
            ) from error

    def _read(self, dataset: DatasetReader, band: int, window: Window) -> np.ndarray:
        ranges = tuple((part.start, part.stop) for part in window)
        return dataset.read(band, window=ranges, masked=self.has_mask_band)


@lru_cache(maxsize=64)
def _kept_open(store: GdalStore) -> tuple[DatasetReader, threading.Lock]:
    """A text grid is parsed from its top to find a row, and only its handle remembers where."""
    return open_text_grid(store.source, store.path, store.driver), threading.Lock()


# A handle that is closed while Python shuts down prints an error.
atexit.register(_kept_open.cache_clear)


@lru_cache(maxsize=1024)
def _clear_url_cache(token: str) -> None:
    """GDAL keeps a URL's bytes for the life of the process, whatever the server has by now."""
    rasterio.cache.invalidate_all()


def gdal_layers(source: Source) -> list[Layer]:
    """A layer for each band of a file."""
    before, path = source.snapshot(), source.gdal_path()
    try:
        if source.is_url or not before.has_version:
            _clear_url_cache(before.token)
        dataset = open_quietly(path)
    except RasterioIOError as error:
        raise ValueError(
            f"Expected a raster in {source}, but it can't be opened: {error} "
            "It may be incomplete, or lack the header file that belongs beside it."
        ) from error
    with dataset, before.unchanged():
        grid = _grid(dataset, source)
        _require_whole(dataset, source)
        has_mask_band = any(MaskFlags.per_dataset in flags for flags in dataset.mask_flag_enums)
        snapshot = source.snapshot(gdal_files(dataset))
        store = GdalStore(path, dataset.driver, snapshot, has_mask_band, source)
        # GDAL may take a text grid's own spelling of NaN for a nodata value of 0.
        nodata = (_kept_open(store)[0] if dataset.driver in TEXT_DRIVERS else dataset).nodatavals
        classes = class_lists(dataset)
        # An alpha band is the mask of the other bands, and not a layer.
        indexes = [
            i
            for i, colour in enumerate(dataset.colorinterp)
            if not (has_mask_band and colour == ColorInterp.alpha)
        ]
        codings = {i: _coding(dataset, i, nodata[i]) for i in indexes}
        return [
            Layer(
                name,
                str(source),
                grid,
                store,
                np.dtype(dataset.dtypes[i]),
                dataset.block_shapes[i],
                codings[i],
                band=i + 1,
                interleaved=dataset.interleaving == Interleaving.pixel,
                south_up=dataset.transform.e > 0,
                east_to_west=dataset.transform.a < 0,
                attrs=_attrs(dataset, i),
                class_list=flag_list(codings[i], _tags(dataset, i), np.dtype(dataset.dtypes[i]))
                or classes[i],
            )
            for name, i in zip(_names(dataset, indexes, source), indexes, strict=True)
        ]


def _names(dataset: DatasetReader, indexes: list[int], source: Source) -> list[str]:
    descriptions = [dataset.descriptions[i] for i in indexes]
    # Other software leaves outdated names on a single band, so only our own name is trusted.
    written_by_us = "sdmkit_labels" in dataset.tags()
    if written_by_us and len(descriptions) == 1 and descriptions[0]:
        return descriptions
    return band_names(source.stem, descriptions)


def band_names(stem: str, descriptions: Sequence[str | None]) -> list[str]:
    """The file's name for its only band; else the bands' own names, or their numbers."""
    if len(descriptions) == 1:
        return [stem]
    names = [name for name in descriptions if name]
    if len(set(names)) == len(descriptions):
        return names
    return [f"{stem}_{number + 1}" for number in range(len(descriptions))]


def _grid(dataset: DatasetReader, source: Source) -> Grid:
    if dataset.transform.is_identity and not dataset.crs:
        raise ValueError(
            f"Expected a georeferenced raster in {source}, found no position or cell size. "
            "Its world file (.tfw) or header may be missing."
        )
    return Grid.from_affine(dataset.transform, dataset.shape, as_wkt(dataset.crs), str(source))


def _require_whole(dataset: DatasetReader, source: Source) -> None:
    """GDAL reads zeros past the end of a raw binary file."""
    sizes = [stamp.size for stamp in map(file_stamp, dataset.files) if stamp]
    if dataset.driver in RAW_DRIVERS and sizes:
        packed = dataset.tags(1, "IMAGE_STRUCTURE").get("NBITS")
        bits = int(packed or 8 * np.dtype(dataset.dtypes[0]).itemsize)
        needed = dataset.count * dataset.height * dataset.width * bits // 8
        if max(sizes) < needed:
            raise OSError(
                f"Expected {needed:,} bytes of cells for {source}, found {max(sizes):,}. "
                "The file is truncated: download or copy it again."
            )


def _coding(dataset: DatasetReader, i: int, nodata: float | None) -> Coding:
    dtype, tags = np.dtype(dataset.dtypes[i]), _tags(dataset, i)
    # rasterio's masked reading passes over the nodata value of a file that has a mask band too.
    codes = numbers_in(tags, "_FillValue", dtype) if nodata is None else [nodata]
    codes += numbers_in(tags, "missing_value", dtype)
    coding = replace(
        # Many programs declare NaN for every file of floats, whatever codes it holds.
        Coding.of_type(dtype, declares_nodata=not np.isnan(codes).all()),
        nodata=tuple(codes),
        scale=dataset.scales[i],
        offset=dataset.offsets[i],
    )
    return with_valid_range(coding, tags, dtype)


def _attrs(dataset: DatasetReader, i: int) -> dict[Hashable, object]:
    tags = _tags(dataset, i)
    attrs: dict[Hashable, object] = {}
    if dataset.units[i]:
        attrs["units"] = dataset.units[i]
    if "standard_name" in tags:
        attrs["standard_name"] = tags["standard_name"]
    if tags.get("categorical") == "1":
        attrs |= {"categorical": 1} | ({"legend": tags["legend"]} if "legend" in tags else {})
    return attrs


def _tags(dataset: DatasetReader, i: int) -> dict[Hashable, str]:
    """The band's tags. In a file of one band, converters often put them on the file."""
    return (dataset.tags() if dataset.count == 1 else {}) | dataset.tags(i + 1)
