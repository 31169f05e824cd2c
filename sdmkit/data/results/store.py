"""The Zarr store that every result is computed into, and from which other formats are copied.

Workers write its chunks side by side. Zarr renames each chunk into place once it is whole, so the
chunks that a killed run leaves behind can be trusted, and only the others are computed again.
"""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr
import zarr
from numcodecs import Blosc

from sdmkit.core import blocks
from sdmkit.core.files import atomic_write

#: The nodata value of a binary map.
MISSING_BYTE = 255

type Shape = tuple[int, ...]
type Window = tuple[slice, ...]
type Readers = Mapping[Hashable, Reader]


def storable(variable: xr.Variable, bytes_allowed: bool) -> da.Array:
    """Lazy values in the type they have on disk, in blocks of one size."""
    binary = variable.dtype == bool or variable.attrs.get("scale") == "presence"
    if variable.chunks is None:
        block = blocks.block_shape(variable.shape, blocks.MOST_CELLS)
        variable = variable.chunk(dict(zip(variable.dims, block, strict=True)))
    values = variable.data
    if binary and bytes_allowed:
        values = values.map_blocks(_as_bytes, meta=np.empty((0,) * values.ndim, np.uint8))
    else:
        values = values.astype(np.result_type(values.dtype, np.float32))
    plane = blocks.block_shape(values.chunksize[-2:], 16 * blocks.MOST_CELLS)
    return values.rechunk((*values.chunksize[:-2], *plane))


def _as_bytes(values: np.ndarray) -> np.ndarray:
    missing, present = np.isnan(values), values == 1
    if np.count_nonzero(values != 0) != np.count_nonzero(missing) + np.count_nonzero(present):
        found = values[~missing & ~present & (values != 0)][0]
        raise ValueError(
            f"Expected 0, 1 or NaN in a result whose scale is 'presence', found {found:g}. After "
            "arithmetic, say what it now is: .assign_attrs(scale='...'). To count, use richness."
        )
    return missing.view(np.uint8) * np.uint8(MISSING_BYTE) + present


def nodata_of(dtype: np.dtype) -> float:
    return MISSING_BYTE if dtype == np.uint8 else np.nan


def chunk_shape(values: da.Array, most_species: int) -> Shape:
    """A block's shape, with a block that holds all species cut into groups of them.

    One species reads fast from a chunk of its own, but thousands must not make millions of files.
    """
    block = tuple(map(int, values.chunksize))
    if values.ndim <= 2 or values.numblocks[0] > 1:
        return block
    n_species, *others = block
    fitting = max(1, blocks.MOST_CELLS // math.prod(others))
    return (min(n_species, fitting, most_species), *others)


def create_store(path: Path, header: xr.Dataset, chunks: Mapping[str, Shape]) -> None:
    """Write the labels of ``header``, and arrays that have no values yet."""
    header = header.copy()
    for name, chunk in chunks.items():
        codec = Blosc("lz4", 5, Blosc.AUTOSHUFFLE)
        header[name].encoding |= {"chunks": chunk, "compressors": [codec]}
    # Format 2 is the one that GDAL, and so QGIS and terra, read in all their recent versions.
    with atomic_write(path, overwrite=False) as draft:
        header.to_zarr(draft, zarr_format=2, consolidated=True, compute=False)


class StoredArray:
    """One array of a store, which is filled with the blocks of ``values``."""

    def __init__(self, store: Path, name: str, values: da.Array) -> None:
        self.folder = store / name
        self.block = tuple(map(int, values.chunksize))
        array = zarr.open_array(store, path=name, mode="r+", zarr_format=2)
        # Otherwise a finished block of sea would leave no file, and count as missing.
        self.array = array.with_config({"write_empty_chunks": True})

    def write_block(self, values: np.ndarray, block_id: Shape) -> None:
        if not self.folder.is_dir():
            raise FileNotFoundError(
                f"A worker can't see {self.folder}. Write to a disk that all workers share."
            )
        steps = zip(block_id, self.block, strict=True)
        self.array[tuple(slice(i * size, (i + 1) * size) for i, size in steps)] = values

    def missing_blocks(self) -> np.ndarray:
        """The numbers, in C order, of the blocks that lack a chunk."""
        missing = self._chunk_bytes() == 0
        if self.array.chunks != self.block:
            missing = missing.any(axis=0)
        return np.flatnonzero(missing)

    def remove_leftovers(self) -> None:
        """Remove the drafts of killed workers, and the empty files that a crash can leave."""
        for file in self.folder.iterdir():
            if file.suffix == ".partial" or not file.stat().st_size:
                file.unlink(missing_ok=True)

    def is_all_nodata(self) -> bool:
        """The chunk that compresses least is read first, and nearly always settles it."""
        sizes = self._chunk_bytes()
        for number in np.argsort(-sizes, axis=None):
            index = tuple(map(int, np.unravel_index(number, sizes.shape)))
            values = np.asarray(self.array.blocks[index])
            missing = values == MISSING_BYTE if values.dtype == np.uint8 else np.isnan(values)
            if not missing.all():
                return False
        return True

    def _chunk_bytes(self) -> np.ndarray:
        """The size of each chunk on disk, and 0 where there is none."""
        found = {file.name: file.stat().st_size for file in self.folder.iterdir()}
        counts = self.array.cdata_shape if self.array.ndim else ()
        keys = map(self.array.metadata.encode_chunk_key, np.ndindex(counts))
        return np.reshape([found.get(key, 0) for key in keys], counts)


@dataclass(frozen=True)
class Reader:
    """Reads a finished array, and reports the bytes that it has read to a progress bar."""

    array: zarr.Array
    report: Callable[[int], object]

    @property
    def shape(self) -> Shape:
        return self.array.shape

    @property
    def ndim(self) -> int:
        return self.array.ndim

    @property
    def dtype(self) -> np.dtype:
        return self.array.dtype.newbyteorder("=")  # netCDF4 warns about an explicit byte order

    @property
    def chunk(self) -> Shape:
        return self.array.chunks

    def __getitem__(self, window: Window) -> np.ndarray:
        values = np.asarray(self.array[window], self.dtype)
        self.report(values.nbytes)
        return values
