"""Files as they were when they were opened.

A lazy array reads its values long after its labels were read. Meanwhile the file may be replaced,
and xarray, HDF5, GDAL and dask all assume that the same name means the same file. So every reader
takes a `Snapshot` first. Its token names all that is cached or computed from the file, and a read
that finds another file there is an error.
"""

import mmap
import os
import uuid
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal, NamedTuple, override
from weakref import WeakSet

import dask.array as da
import numpy as np
import xarray as xr
from dask.tokenize import tokenize
from xarray.backends import CachingFileManager, NetCDF4DataStore
from zarr.storage import LocalStore
lazy import netCDF4

from sdmkit.core.files import FILE_MANAGER_FILES
from sdmkit.core.types import FilePath
from sdmkit.data.zarr_contents import require_all_chunks

#: An index into an array, with a slice or a number for each axis.
type Index = tuple[slice | int, ...]

_MAPPED_FILES: WeakSet[mmap.mmap] = WeakSet()


class Stamp(NamedTuple):
    """The inode is left out, since it varies between mounts of some network file systems."""

    size: int
    mtime: int
    #: Unlike the other two, this can't be kept by ``cp -p`` or rsync.
    ctime: int


def file_stamp(path: FilePath) -> Stamp | None:
    """The present state of a file or folder, or None if it is not on this machine."""
    try:
        stat = os.stat(path)  # noqa: PTH116  (Path takes "" for the working folder)
    except OSError:
        return None
    return Stamp(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@dataclass(frozen=True)
class Snapshot:
    """The state of a file or folder, and of the other files that it is made of."""

    path: str
    #: The same in any process, until something changes.
    token: str
    stamps: Mapping[str, Stamp | None] = field(compare=False)
    #: False if a change would not show, as for a Zarr store on a server.
    has_version: bool = True

    @classmethod
    def without_version(cls, path: str, stamps: Mapping[str, Stamp | None]) -> Snapshot:
        """Its token is new each time, so nothing from an earlier opening is used again."""
        return cls(path, uuid.uuid4().hex, stamps, has_version=False)

    @classmethod
    def of(cls, path: FilePath, parts: Iterable[str] = ()) -> Snapshot:
        given = {str(path), *parts}
        inside = [*Path(folder).rglob("*") for folder in filter(os.path.isdir, given)]
        names = sorted({*given, *map(str, inside)})
        stamps = {name: file_stamp(name) for name in names if _holds_data(name)}
        # A viewer adds its statistics to an .aux.xml, which we read only on opening.
        watched = {name: stamp for name, stamp in stamps.items() if not name.endswith(".aux.xml")}
        if not all(watched.values()):  # a part is not a file on this machine
            return cls.without_version(str(path), watched)
        return cls(str(path), tokenize(str(path), repr(stamps)), watched)

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """Surrounds a read, since the file may also be replaced in the middle of one."""
        self._check()
        try:
            yield
        finally:
            self._check()

    def require_current(self) -> None:
        """A check before and after a whole job, which may be too slow for each read."""
        self._check()

    def changed(self) -> OSError:
        return _changed(self.path)

    def _check(self) -> None:
        if any(file_stamp(name) != stamp for name, stamp in self.stamps.items()):
            raise _changed(self.path)

    def read(self, variable: xr.Variable, window: Index) -> np.ndarray:
        """A window of a variable that xarray has opened from this file."""
        with self.unchanged():
            values = variable[window].to_numpy()
        if hasattr(mmap, "MADV_DONTNEED"):
            # Else dask counts the pages that were read as its worker's memory.
            for mapped in _MAPPED_FILES:
                mapped.madvise(mmap.MADV_DONTNEED)
        return values

    def chunked(
        self, variable: xr.Variable, name: Hashable, chunks: Mapping[Hashable, int]
    ) -> xr.Variable:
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

    def __getitem__(self, window: Index) -> np.ndarray:
        return self.snapshot.read(self.variable, window)


def _holds_data(name: str) -> bool:
    is_folder = os.path.isdir(name)  # noqa: PTH112  (Path.is_dir raises on a long URL)
    return not is_folder and not name.endswith(FILE_MANAGER_FILES)


def _changed(path: FilePath) -> OSError:
    return OSError(f"{path} has changed since it was opened, or is gone. Open it again.")


def open_stored(path: FilePath, **options: Any) -> tuple[xr.Dataset, Snapshot]:
    """A local Zarr store or NetCDF file, without dask, and the snapshot to read it through."""
    snapshot = Snapshot.of(path)
    if Path(path).is_dir():
        require_all_chunks(Path(path))
        dataset = xr.open_dataset(_ZarrStore(snapshot), engine="zarr", cache=False, **options)
        return dataset, replace(snapshot, stamps={})  # the store checks itself
    with snapshot.unchanged():
        return xr.open_dataset(netcdf_store(str(path)), cache=False, **options), snapshot


def open_chunked(path: FilePath, **options: Any) -> xr.Dataset:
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


def netcdf_store(path: str) -> NetCDF4DataStore:
    """A NetCDF file for reading, as it is on disk now."""
    # The NetCDF library is not safe on threads, so a handle must be opened and closed under the
    # lock that all of xarray's reads take. Only a store gives public access to that lock.
    first = NetCDF4DataStore(CachingFileManager(_open_netcdf, path, mode="r"), mode="r")
    with first.lock:
        first.close()
    handle = CachingFileManager(_open_netcdf, path, mode="r", lock=first.lock)
    return NetCDF4DataStore(handle, mode="r")


def _open_netcdf(path: str, mode: Literal["r"]) -> Any:
    """A handle that shares nothing with any other that this process has on the file.

    xarray would share handles by name, and HDF5 by inode, which stays the same when another file
    is copied over it. Neither shares a file that is mapped into memory, or a NetCDF-3 file.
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
        self.opened_path, self.opened_token = snapshot.path, snapshot.token
        self._expect(snapshot)

    def _expect(self, snapshot: Snapshot) -> None:
        """Note the state of the entries in the top folder, and the time of the latest change."""
        stamps = {Path(name).relative_to(snapshot.path): s for name, s in snapshot.stamps.items()}
        folders = {folder for file in stamps for folder in file.parents}
        stamps |= {folder: file_stamp(self.root / folder) for folder in folders}
        self.entries = {path.name: stamp for path, stamp in stamps.items() if len(path.parts) == 1}
        self.last_change = max((stamp.ctime for stamp in stamps.values() if stamp), default=0)

    def _looks_unchanged(self, key: str) -> bool:
        # A chunk that is absent reads as nodata. If it was removed, its folder has changed.
        steps = accumulate(key.split("/"), lambda folder, name: f"{folder}/{name}")
        entry, *below = (file_stamp(f"{self.root}/{step}") for step in steps)
        same_entry = entry == self.entries.get(key.partition("/")[0])
        return same_entry and all(stamp.ctime <= self.last_change for stamp in below if stamp)

    def _check(self, key: str) -> None:
        if not self._looks_unchanged(key):
            # A folder also changes when a file manager adds a file to it, so compare all files.
            now = Snapshot.of(self.opened_path)
            if now.token != self.opened_token:
                raise _changed(self.root)
            self._expect(now)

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
