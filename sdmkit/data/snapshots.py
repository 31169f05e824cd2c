"""Files as they were when they were opened.

A lazy array reads long after its labels were read, and xarray, HDF5, GDAL and dask each take a
familiar name for a familiar file. So every reader takes a `Snapshot` first. Its token names all
that is cached or computed from the file, and a read that finds another file there is an error.
"""

import mmap
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any, override
from weakref import WeakSet

import dask.array as da
import numpy as np
import xarray as xr
from dask.tokenize import tokenize
from xarray.backends import CachingFileManager, NetCDF4DataStore
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK
from zarr.storage import LocalStore
lazy import netCDF4

type Stamp = tuple[int, int, int]

_MAPPED_FILES: WeakSet[mmap.mmap] = WeakSet()


def file_stamp(path: str | Path) -> Stamp | None:
    """Size, mtime and ctime, which ``cp -p`` and rsync can't carry over. None if it is not local.

    The inode is left out, since it varies between mounts of some network file systems.
    """
    try:
        stat = os.stat(path)  # noqa: PTH116  (Path takes "" for the working folder)
    except OSError:
        return None
    return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


@dataclass(frozen=True)
class Snapshot:
    """The state of a file or folder, and of the other files that it is made of."""

    path: str
    #: The same in any process, until something changes.
    token: str
    stamps: Mapping[str, Stamp | None] = field(compare=False)

    @classmethod
    def of(cls, path: str | Path, parts: Iterable[str] = ()) -> Snapshot:
        inside = map(str, Path(path).rglob("*")) if os.path.isdir(path) else ()  # noqa: PTH112
        stamps = {name: file_stamp(name) for name in sorted({str(path), *parts, *inside})}
        # A viewer adds its statistics to an .aux.xml, which we read only on opening.
        watched = {name: stamp for name, stamp in stamps.items() if not name.endswith(".aux.xml")}
        return cls(str(path), tokenize(str(path), repr(stamps)), watched)

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Surrounds a read, since the file may also be replaced in the middle of one."""
        self._check()
        try:
            yield
        finally:
            self._check()

    def _check(self) -> None:
        if any(file_stamp(name) != stamp for name, stamp in self.stamps.items()):
            raise _changed(self.path)

    def read(self, variable: xr.Variable, window: Any) -> np.ndarray:
        """A window of a variable that xarray has opened from this file."""
        with self.unchanged():
            values = variable[window].to_numpy()
        if hasattr(mmap, "MADV_DONTNEED"):
            # Else dask counts the pages that were read as its worker's memory.
            for mapped in _MAPPED_FILES:
                mapped.madvise(mmap.MADV_DONTNEED)
        return values

    def chunked(self, variable: xr.Variable, name: Any, chunks: Mapping[Any, int]) -> xr.Variable:
        """Such a variable as a dask array, whole along the dimensions that ``chunks`` lacks."""
        if not variable.ndim:  # such as the CRS, which xarray compares in every sum
            return variable.copy(deep=False, data=self.read(variable, ()))
        array = da.from_array(
            _Reader(self, variable),
            chunks=tuple(chunks.get(dim, -1) for dim in variable.dims),
            name=f"stored-{tokenize(self.token, name, chunks)}",
            fancy=False,
            meta=np.empty((0,) * variable.ndim, variable.dtype),
        )
        return variable.copy(deep=False, data=array)


class _Reader:
    def __init__(self, snapshot: Snapshot, variable: xr.Variable) -> None:
        self.snapshot, self.variable = snapshot, variable
        self.shape, self.ndim, self.dtype = variable.shape, variable.ndim, variable.dtype

    def __getitem__(self, window: Any) -> np.ndarray:
        return self.snapshot.read(self.variable, window)


def _changed(path: str | Path) -> OSError:
    return OSError(f"{path} has changed since it was opened, or is gone. Open it again.")


def open_stored(path: str | Path, **options: Any) -> tuple[xr.Dataset, Snapshot]:
    """A local Zarr store or NetCDF file, without dask, and the snapshot to read it through."""
    snapshot = Snapshot.of(path)
    if Path(path).is_dir():
        dataset = xr.open_dataset(_ZarrStore(snapshot), engine="zarr", cache=False, **options)
        return dataset, Snapshot(snapshot.path, snapshot.token, {})  # the store checks itself
    with snapshot.unchanged():
        handle = CachingFileManager(_open_netcdf, str(path), mode="r", lock=NETCDF4_PYTHON_LOCK)
        return xr.open_dataset(NetCDF4DataStore(handle, mode="r"), cache=False, **options), snapshot


def open_chunked(path: str | Path, **options: Any) -> xr.Dataset:
    """The same as dask arrays, in the chunks that it is stored in."""
    dataset, snapshot = open_stored(path, **options)
    variables = {
        name: snapshot.chunked(variable, name, variable.encoding.get("preferred_chunks", {}))
        for name, variable in dataset.variables.items()
        if name not in dataset.indexes
    }
    chunked = dataset.assign(variables)
    chunked.set_close(dataset.close)
    return chunked


def _open_netcdf(path: str, mode: Any) -> Any:
    """A handle that shares nothing with any other that this process has on the file.

    xarray would share by name, and HDF5 by inode, which outlasts a copy over the file. Neither
    shares a file that is mapped into memory. NetCDF-3 is no HDF5, and is never shared.
    """
    mapped: Any = None
    with Path(path).open("rb") as file, suppress(OSError):  # some file systems can't map
        if file.read(4) == b"\x89HDF":
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ, trackfd=False)
            _MAPPED_FILES.add(mapped)
    return netCDF4.Dataset(path, mode, memory=mapped)


class _ZarrStore(LocalStore):
    """Checks each chunk as it is read: a store has too many files to check, or to carry, all."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(Path(snapshot.path).absolute(), read_only=True)
        stamps = {Path(name).relative_to(snapshot.path): s for name, s in snapshot.stamps.items()}
        self.entries = {path.name: stamp for path, stamp in stamps.items() if len(path.parts) == 1}
        self.last_change = max(stamp[2] for stamp in stamps.values() if stamp)

    def _check(self, key: str) -> None:
        # A chunk that is absent reads as nodata. If it was removed, its folder has changed.
        steps = accumulate(key.split("/"), lambda folder, name: f"{folder}/{name}")
        entry, *below = (file_stamp(f"{self.root}/{step}") for step in steps)
        if entry != self.entries.get(key.partition("/")[0]) or any(
            stamp[2] > self.last_change for stamp in below if stamp
        ):
            raise _changed(self.root)

    @override
    async def get(self, key: str, *args: Any, **kwargs: Any) -> Any:
        value = await super().get(key, *args, **kwargs)
        self._check(key)
        return value

    @override
    def get_sync(self, key: str, **kwargs: Any) -> Any:
        value = super().get_sync(key, **kwargs)
        self._check(key)
        return value
