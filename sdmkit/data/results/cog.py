"""One cloud-optimised GeoTIFF (COG), written in windows and read back in full.

GDAL does not report every write that fails, as one can on a disk that is full for a moment. The
gap is then read as zeros or nodata. So the finished file is compared with what was written to it.
"""

import errno
import itertools
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import DatasetReader, DatasetWriter
from rasterio.windows import Window

from sdmkit.core.cores import usable_cores
from sdmkit.data.rasters.grids import Grid
from sdmkit.data.results.store import nodata_of

#: The side of the largest tile. The smallest overview is no larger.
TILE = 512
#: Up to here bands are stored side by side, as web viewers expect. Beyond, each stands alone, so
#: that reading one species does not decode them all.
_MOST_INTERLEAVED = 16
_CACHE_BYTES = 2**25


class Cog:
    """Scratch files for the full grid and for each overview, and checksums of their bands."""

    def __init__(self, files: Sequence[DatasetWriter]) -> None:
        self.files = files
        self.checksums = np.zeros((len(files), files[0].count), np.uint64)

    def write(self, planes: np.ndarray, bands: np.ndarray, top: int, left: int) -> None:
        """Write planes (band, y, x), and every second, fourth... cell of them to the overviews.

        GDAL's own overviews could not be checked, and take longer than all the rest.
        """
        planes = planes.astype(self.files[0].dtypes[0], copy=False)
        for halvings, file in enumerate(self.files):
            step = 2**halvings
            part = np.ascontiguousarray(planes[:, -top % step :: step, -left % step :: step])
            if part.size:
                _, height, width = part.shape
                place = Window(math.ceil(left / step), math.ceil(top / step), width, height)
                file.write(part, bands.tolist(), window=place)
                self.checksums[halvings, bands - 1] += _checksums(part)


@contextmanager
def new_cog(path: Path, grid: Grid, count: int, dtype: np.dtype, compression: str) -> Iterator[Cog]:
    """The scratch files are copied to ``path`` on leaving, since a COG can only be a copy."""
    binary = dtype == np.uint8
    longest_side = max(grid.height, grid.width)
    # One tile of every band has to fit in memory when the result is opened.
    largest_tile = TILE if count <= 128 else 128
    tile = min(largest_tile, 2 ** math.ceil(math.log2(max(longest_side, 16))))
    n_overviews = max(0, math.ceil(math.log2(longest_side / TILE)))
    # GDAL takes NAME.ovr for the next overview of NAME.
    scratch = [f"{path}~" + ".ovr" * halvings for halvings in range(1 + n_overviews)]
    with (
        rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES, GDAL_DISABLE_READDIR_ON_OPEN=True),
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
    ):
        with ExitStack() as stack:
            files = [
                stack.enter_context(_scratch_file(name, grid, 2**halvings, count, dtype, tile))
                for halvings, name in enumerate(scratch)
            ]
            cog = Cog(files)
            yield cog
            header = _header(files[0])
        rasterio.shutil.copy(
            scratch[0],
            path,
            driver="COG",
            blocksize=tile,
            interleave="pixel" if count <= _MOST_INTERLEAVED else "band",
            overviews="force_use_existing",
            compress=compression,
            level=1,
            predictor="no" if binary or compression == "none" else "floating_point",
            bigtiff="if_safer",
            num_threads=usable_cores(),
        )
        _require_as_written(path, cog.checksums, header)
    for name in (*scratch, f"{scratch[0]}.aux.xml"):
        Path(name).unlink(missing_ok=True)


def _scratch_file(
    name: str, grid: Grid, step: int, count: int, dtype: np.dtype, tile: int
) -> DatasetWriter:
    return rasterio.open(
        name,
        "w",
        driver="GTiff",
        count=count,
        height=math.ceil(grid.height / step),
        width=math.ceil(grid.width / step),
        dtype=dtype,
        nodata=nodata_of(dtype),
        crs=grid.wkt if step == 1 else None,
        transform=Affine(grid.dx, 0, grid.west, 0, -grid.dy, grid.north),
        tiled=True,
        blockxsize=tile,
        blockysize=tile,
        interleave="band",
        photometric="minisblack",
        bigtiff="if_safer",
        # Floats hardly shrink, so compressing them here would only cost time.
        compress="zstd" if dtype == np.uint8 else "none",
        zstd_level=1,
    )


def _header(file: DatasetReader | DatasetWriter) -> tuple[object, ...]:
    """What a GeoTIFF keeps to the letter. GDAL may spell the CRS in another way."""
    return file.transform, bool(file.crs), str(file.nodata), file.tags().get("sdmkit_labels")


def _require_as_written(path: Path, checksums: np.ndarray, header: tuple[object, ...]) -> None:
    with rasterio.open(path) as file:
        same_header = _header(file) == header
    found = []
    for overview in (None, *range(len(checksums) - 1)):
        with rasterio.open(path, overview_level=overview, num_threads=usable_cores()) as file:
            found.append(_stored_checksums(file))
    if not same_header or not np.array_equal(found, checksums):
        raise OSError(errno.ENOSPC, "The file does not hold what was written to it")


def _stored_checksums(file: DatasetReader) -> np.ndarray:
    checksums = np.zeros(file.count, np.uint64)
    for bands in itertools.batched(file.indexes, _MOST_INTERLEAVED, strict=False):
        for top, left in itertools.product(range(0, file.height, TILE), range(0, file.width, TILE)):
            planes = file.read(bands, window=Window(left, top, TILE, TILE))
            checksums[np.array(bands) - 1] += _checksums(planes)
    return checksums


def _checksums(planes: np.ndarray) -> np.ndarray:
    """Each plane's bits, summed as integers, so that the total does not depend on the windows."""
    if planes.dtype.kind == "f":  # NaN has many bit patterns, and GDAL need not keep them apart
        planes = np.where(np.isnan(planes), np.nan, planes)
    return planes.view(f"u{planes.itemsize}").sum(axis=(1, 2), dtype=np.uint64)
