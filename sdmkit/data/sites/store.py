"""Holding the covariates of sites, in memory or on disk, until it is known which are kept."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xarray as xr

from sdmkit.core.files import PathKind, atomic_write, require_replaceable
from sdmkit.data.rasters.extraction import along_sites
from sdmkit.data.snapshots import open_chunked
from sdmkit.data.zarr_contents import holds_only_our_arrays, record_contents

#: A stored chunk has about this many bytes of all covariates, and at most this many sites.
CHUNK_BYTES, CHUNK_SITES = 2**24, 2**16
#: The attribute that marks a Zarr store as one of sites.
MARK = "sdmkit_sites"


def _is_store_of_sites(path: Path) -> bool:
    return holds_only_our_arrays(path, MARK)


_STORE_OF_SITES = PathKind(
    "a store of sites with nothing added", _is_store_of_sites, is_folder=True
)


class RowBuffer:
    """Rows of a cube's variables, added in any order. With a folder, they wait in files there."""

    def __init__(self, cube: xr.Dataset, folder: Path | None, overwrite: bool) -> None:
        self.cube, self.folder, self.overwrite = cube, folder, overwrite
        self.n_rows = 0
        self._row_types = [np.dtype((layer.dtype, layer.shape[:-2])) for layer in cube.values()]
        self._in_memory = [io.BytesIO() for _ in self._row_types]

    def add(self, values: Sequence[np.ndarray]) -> np.ndarray:
        """Append rows, and return their numbers."""
        for i, column in enumerate(values):
            if self.folder is None:
                self._in_memory[i].write(column.tobytes())
            else:
                with (self.folder / str(i)).open("ab") as file:
                    file.write(column.tobytes())
        first = self.n_rows
        self.n_rows += len(values[0])
        return np.arange(first, self.n_rows)

    def drain(self, rows: np.ndarray) -> xr.Dataset:
        """Rows from memory, along ``site``. Each variable's buffer is freed as it is copied."""
        columns = [
            np.frombuffer(self._in_memory.pop(0).getbuffer(), row_type)[rows]
            for row_type in self._row_types
        ]
        return along_sites(self.cube, columns)

    def store(self, rows: np.ndarray, path: Path) -> xr.Dataset:
        """Write rows as Zarr and open them lazily. The path holds a whole store or the old one."""
        row_bytes = sum(row_type.itemsize for row_type in self._row_types)
        chunk = min(CHUNK_SITES, math.ceil(CHUNK_BYTES / row_bytes))
        with atomic_write(path, _STORE_OF_SITES, overwrite=self.overwrite) as draft:
            for start in range(0, rows.size, 2 * chunk):
                part = self._read_files(rows[start : start + 2 * chunk])
                part = part.assign_attrs({MARK: list(part.data_vars)})
                if start == 0:
                    encoding = {name: {"chunks": (chunk, *part[name].shape[1:])} for name in part}
                    part.to_zarr(draft, encoding=encoding, consolidated=False)
                else:
                    part = part.drop_vars(part.coords)
                    part.to_zarr(draft, append_dim="site", consolidated=False)
            record_contents(draft)
        return open_chunked(path, consolidated=False)[list(self.cube.data_vars)]

    def _read_files(self, rows: np.ndarray) -> xr.Dataset:
        # Mapping the files afresh each time keeps their pages out of this process's memory.
        columns = [
            np.memmap(f"{self.folder}/{i}", row_type, "r")[rows]
            for i, row_type in enumerate(self._row_types)
        ]
        return along_sites(self.cube, columns)


@contextmanager
def row_buffer(cube: xr.Dataset, path: Path | None, overwrite: bool) -> Iterator[RowBuffer]:
    """A buffer in memory, or on the disk that will hold ``path``."""
    if path is None:
        yield RowBuffer(cube, None, overwrite)
        return
    require_replaceable(path, _STORE_OF_SITES, overwrite=overwrite)  # before the long read
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as folder:
        yield RowBuffer(cube, Path(folder), overwrite)
