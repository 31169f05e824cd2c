"""The files that a lazy result reads, whether sdmkit, xarray or dask opened them.

dask's names don't tell: xarray names a Zarr store after its path and the time of its top folder,
which stay the same when the values change.
"""

import io
import os
import pickle
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType
from typing import override

import dask.array as da
import numpy as np
import zarr
from dask.highlevelgraph import HighLevelGraph
from rasterio.errors import RasterioIOError
from xarray.backends import BackendArray
from zarr.storage import LocalStore

from sdmkit.data.rasters.layers import Layer
from sdmkit.data.rasters.sources import Source, gdal_files, open_quietly
from sdmkit.data.snapshots import Snapshot

#: These lead to no file, and are large or can't be pickled.
_PASSED_OVER = (np.ndarray, type, FunctionType, ModuleType, threading.Lock, type(threading.RLock()))


class Inputs:
    """The inputs of some arrays, in the state that they have now."""

    def __init__(self, arrays: Iterable[da.Array]) -> None:
        graph = HighLevelGraph.merge(*(array.dask for array in arrays))
        first_steps = [
            graph.layers[name] for name, needs in graph.dependencies.items() if not needs
        ]
        #: Those that sdmkit opened, and the paths of those that other software opened.
        self._opened: set[Snapshot] = set()
        self._paths: set[str] = set()
        #: These include files that were read whole on opening, such as tables.
        self._origins: set[str] = set()
        self._has_unknown = False
        for part in _parts(*first_steps):
            self._note(part)
        self._others = set(map(_snapshot, self._paths))

    def _note(self, part: object) -> None:
        if isinstance(part, Snapshot):
            self._opened.add(part)
        elif isinstance(part, Layer):
            self._origins.add(part.origin)
        elif isinstance(part, zarr.Array):
            if isinstance(part.store, LocalStore):
                self._paths.add(str(part.store.root / part.path))
            else:
                self._has_unknown = True
        elif isinstance(part, BackendArray):
            inside = _parts(part)
            if not any(isinstance(item, zarr.Array | Snapshot) for item in inside):
                names = [str(item) for item in inside if isinstance(item, str | Path)]
                files = list(filter(os.path.isfile, names))
                self._paths.update(files)
                self._has_unknown |= not files

    @property
    def have_versions(self) -> bool:
        """Whether a change in any of them would show."""
        return not self._has_unknown and all(one.has_version for one in self._opened | self._others)

    @property
    def tokens(self) -> list[str]:
        """What the arrays' own names lack."""
        return sorted(snapshot.token for snapshot in self._others)

    @property
    def paths(self) -> set[str]:
        snapshots = self._opened | self._others
        return self._origins | {name for one in snapshots for name in (one.path, *one.stamps)}

    def require_unchanged(self) -> None:
        for snapshot in self._opened:
            snapshot.require_current()
        for snapshot in self._others:
            if snapshot.has_version and _snapshot(snapshot.path) != snapshot:
                raise snapshot.changed()


def _snapshot(path: str) -> Snapshot:
    source = Source(path)
    if source.kind == "gdal" and Path(path).is_file():
        with suppress(RasterioIOError), open_quietly(path) as dataset:
            return source.snapshot(gdal_files(dataset))
    return source.snapshot()


class _Collector(pickle.Pickler):
    """Pickling visits exactly the objects that a task takes with it, and no cache beside them."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.found: dict[int, object] = {}

    @override
    def persistent_id(self, part: object) -> int | None:
        if isinstance(part, _PASSED_OVER):
            return 0
        self.found[id(part)] = part
        return None


def _parts(*wholes: object) -> list[object]:
    collector = _Collector()
    for whole in wholes:
        with suppress(TypeError, NotImplementedError, pickle.PicklingError):  # threads need none
            collector.dump(whole)
    return list(collector.found.values())
