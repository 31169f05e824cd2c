"""A geometry column that keeps x and y, and builds shapely's points only if they are asked for.

A point takes about 200 bytes and longer to build than its row takes to read. Selecting records
and sampling rasters at them need the coordinates alone.
"""

from typing import Any

import numpy as np
import pandas as pd
import shapely
from geopandas import points_from_xy
from geopandas.array import GeometryArray

#: Fewer points than this are simply built.
FEWEST = 100_000


def make_points(x: np.ndarray, y: np.ndarray, crs: Any) -> GeometryArray:
    """As ``geopandas.points_from_xy``. The arrays must not be changed afterwards."""
    points = DeferredPoints(np.empty(0, object), crs)
    # geopandas doesn't promise where it keeps its geometries. If they move, none is deferred.
    if len(x) < FEWEST or not hasattr(points, "_built"):
        return points_from_xy(x, y, crs=crs)
    points.pending = x, y
    return points


class DeferredPoints(GeometryArray):
    """Whatever isn't overridden here reads ``_data``, after which this is a plain array."""

    pending: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def _data(self) -> np.ndarray:
        if pending := self.pending:
            self._data = shapely.points(*pending)
        return self._built

    @_data.setter
    def _data(self, points: np.ndarray) -> None:
        self._built, self.pending = points, None

    @property
    def size(self) -> int:
        return len(self.pending[0]) if self.pending else super().size

    @property
    def x(self) -> np.ndarray:
        return self.pending[0].copy() if self.pending else super().x

    @property
    def y(self) -> np.ndarray:
        return self.pending[1].copy() if self.pending else super().y

    def copy(self, *args: Any, **kwargs: Any) -> GeometryArray:
        return make_points(*self.pending, self.crs) if self.pending else super().copy()

    def view(self, dtype: Any = None) -> GeometryArray:
        return self.copy() if self.pending and dtype is None else super().view(dtype)

    def take(self, indices: Any, allow_fill: bool = False, fill_value: Any = None) -> GeometryArray:
        if not self.pending or (allow_fill and (np.asarray(indices) < 0).any()):
            return super().take(indices, allow_fill, fill_value)
        return self[np.asarray(indices, np.intp)]

    def __getitem__(self, rows: Any) -> Any:
        if not self.pending or isinstance(rows, tuple):
            return super().__getitem__(rows)
        rows = pd.api.indexers.check_array_indexer(self, rows)
        x, y = self.pending[0][rows], self.pending[1][rows]
        return make_points(x, y, self.crs) if np.ndim(x) else shapely.Point(x, y)

    def __reduce__(self) -> tuple:
        """A pickle holds a plain array, which opens without sdmkit."""
        return GeometryArray, (self._data, self.crs)
