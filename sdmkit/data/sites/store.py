"""Holding the covariates of sites, in memory or on disk, until it is known which are kept."""

import io
import math
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import xarray as xr

from sdmkit.data.rasters.extraction import along_sites
from sdmkit.data.snapshots import open_chunked

#: A stored chunk has about this many bytes of all covariates, and at most this many sites.
CHUNK_BYTES, CHUNK_SITES = 2**24, 2**16
MARK = "sdmkit_sites"


class Spool:
    """Rows of a cube's variables, added in any order. With a folder, they wait in files there."""

    def __init__(self, cube: xr.Dataset, folder: Path | None) -> None:
        self.cube, self.folder, self.rows = cube, folder, 0
        self._types = [np.dtype((v.dtype, v.shape[:-2])) for v in cube.data_vars.values()]
        self._buffers = [io.BytesIO() for _ in self._types]

    def add(self, values: Sequence[np.ndarray]) -> np.ndarray:
        """Append rows, and return their numbers."""
        for i, column in enumerate(values):
            if self.folder is None:
                self._buffers[i].write(column.tobytes())
            else:
                with (self.folder / str(i)).open("ab") as file:
                    file.write(column.tobytes())
        self.rows += len(values[0])
        return np.arange(self.rows - len(values[0]), self.rows)

    def drain(self, rows: np.ndarray) -> xr.Dataset:
        """Rows from memory, along ``site``. Each variable's buffer is freed as it is copied."""
        columns = [np.frombuffer(self._buffers.pop(0).getbuffer(), t)[rows] for t in self._types]
        return along_sites(self.cube, columns)

    def _load(self, rows: np.ndarray, folder: Path) -> xr.Dataset:
        # Mapping the files afresh each time keeps their pages out of this process's memory.
        columns = [np.memmap(folder / str(i), t, "r")[rows] for i, t in enumerate(self._types)]
        return along_sites(self.cube, columns)

    def store(self, rows: np.ndarray, path: Path) -> xr.Dataset:
        """Write rows as Zarr and open them lazily. The path holds a whole store or the old one."""
        size = min(CHUNK_SITES, math.ceil(CHUNK_BYTES / sum(t.itemsize for t in self._types)))
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            draft = Path(scratch, "new")
            for start in range(0, rows.size, 2 * size):
                part = self._load(rows[start : start + 2 * size], Path(scratch).parent)
                part = part.assign_attrs({MARK: list(part.data_vars)})
                if start:
                    part.drop_vars(part.coords).to_zarr(
                        draft, append_dim="site", consolidated=False
                    )
                else:
                    chunks = {name: {"chunks": (size, *part[name].shape[1:])} for name in part}
                    part.to_zarr(draft, encoding=chunks, consolidated=False)
            if path.exists():
                path.rename(Path(scratch, "old"))
            shutil.move(draft, path)
        return open_chunked(path, consolidated=False)[list(self.cube.data_vars)]


@contextmanager
def spool_for(cube: xr.Dataset, path: Path | None, overwrite: bool) -> Iterator[Spool]:
    """A spool in memory, or on the disk that will hold ``path``."""
    if path is None:
        yield Spool(cube, None)
        return
    if path.exists():
        header = path / "zarr.json"
        if not header.is_file() or MARK.encode() not in header.read_bytes():
            raise FileExistsError(f"{path} exists and is no store of sites. Choose another path.")
        if not overwrite:
            raise FileExistsError(f"{path} exists. Pass overwrite=True to replace it.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as folder:
        yield Spool(cube, Path(folder))
