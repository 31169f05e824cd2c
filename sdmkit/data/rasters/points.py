"""Points on a grid, and the mix-ups that put them in the wrong place."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sdmkit.data.rasters.grids import Grid, as_wkt, describe_bounds, project
from sdmkit.data.records.locations import require_locations
from sdmkit.data.records.reader import naming, read_table

#: A grid this wide has units far smaller than degrees.
METRIC_EXTENT = 20_000


@dataclass(frozen=True, eq=False)
class Points:
    """Coordinates, NaN where there are none. Without a CRS they are in that of the grid."""

    x: np.ndarray
    y: np.ndarray
    wkt: str | None = None

    @classmethod
    def of(cls, points: Any) -> Points:
        """From point geometries, a table or its file, or an array of x and y."""
        if isinstance(points, pd.DataFrame | pd.Series | str | os.PathLike):
            with naming(points):
                found = require_locations(read_table(points), None, None, None)
            return cls(found.x, found.y, as_wkt(found.crs))
        values = np.asarray(points)
        if values.ndim != 2 or values.shape[1] != 2 or values.dtype.kind not in "iuf":
            raise ValueError(
                "Expected points as a GeoDataFrame, a table with x and y, or an array of shape "
                f"(n, 2), found {type(points).__name__} of shape {values.shape}."
            )
        return cls(values[:, 0].astype(np.float64), values[:, 1].astype(np.float64))

    @property
    def known(self) -> np.ndarray:
        return np.isfinite(self.x) & np.isfinite(self.y)

    @property
    def could_be_degrees(self) -> bool:
        """In either order, and but for a few mistyped ones."""
        small = (np.abs(self.x) <= 360) & (np.abs(self.y) <= 360)
        return bool(small.sum() > 0.9 * self.known.sum())

    def swapped(self, which: Any = slice(None)) -> Points:
        return Points(self.y[which], self.x[which], self.wkt)

    def frame(self, grid: Grid) -> Grid:
        """The grid, which is in our degrees if it has no CRS and its numbers could be."""
        ours = replace(grid, wkt=self.wkt)
        return ours if grid.wkt is None and ours.in_degrees and abs(grid.west) <= 360 else grid

    def cells(self, grid: Grid) -> np.ndarray:
        """Each point's cell, or -1."""
        return self.frame(grid).cells(*project(self.x, self.y, self.wkt, grid.wkt))

    def __str__(self) -> str:
        x, y = self.x[self.known], self.y[self.known]
        return describe_bounds(x.min(), y.min(), x.max(), y.max())


def locate(points: Points, grid: Grid, what: str, fewest: int = 1) -> np.ndarray:
    """Each point's cell, or -1. Raises if ``fewest`` points or more look misplaced as a whole."""
    cells = points.cells(grid)
    known, inside = int(points.known.sum()), int((cells >= 0).sum())
    if known < max(fewest, 1):
        return cells
    west, south, east, north = grid.bounds
    metric = not grid.in_degrees and max(east - west, north - south) > METRIC_EXTENT
    if metric and not (points.wkt and grid.wkt) and points.could_be_degrees:
        # They may even fall inside, all in the cells around the projection's origin.
        remedy = "Give them" if grid.wkt else "Give open_covariates"
        raise misplaced(points, grid, what, f"They look like degrees. {remedy} the right crs=.")
    if inside < 0.95 * known:
        other_way = int((points.swapped().cells(grid) >= 0).sum())
        # On a world map most swapped points still land somewhere, but some pass the poles.
        past_poles = grid.in_degrees and int((np.abs(points.y) > 90).sum()) > max(2, 0.1 * known)
        if other_way > max(2 * inside, known / 2) or (past_poles and other_way >= 0.99 * known):
            raise misplaced(points, grid, what, SWAPPED)
    return cells


SWAPPED = "Latitude and longitude look swapped: x is longitude or easting, y latitude or northing."


def misplaced(points: Points, grid: Grid, what: str, cause: str) -> ValueError:
    return ValueError(
        f"Expected {what} that overlap the raster, at {grid}, found them at {points}. {cause}"
    )


def require_inside(points: Points, cells: np.ndarray, grid: Grid, what: str) -> None:
    """Raise if no point is on the grid."""
    if not points.known.any():
        raise ValueError(f"Expected {what} with coordinates, found none.")
    if (cells < 0).all():
        cause = "They are all outside it: check the area and the CRS of both."
        if grid.in_degrees and not points.could_be_degrees:
            cause = "They look like metres, and the raster is in degrees. Give them the right crs=."
        raise misplaced(points, grid, what, cause)
