"""Find the cells that hold points, and the mix-ups that put points in the wrong place."""

from dataclasses import replace

import numpy as np

from sdmkit.data.crs import WGS84, as_wkt
from sdmkit.data.rasters.grids import Grid, describe_bounds
from sdmkit.data.records.points import SWAPPED, Points, looks_swapped

#: A grid this wide has units far smaller than degrees.
METRIC_EXTENT = 20_000


def locate(points: Points, grid: Grid, what: str, fewest: int = 1) -> np.ndarray:
    """Each point's cell, or -1. Raises if ``fewest`` points or more look misplaced as a whole."""
    cells = cells_of(points, grid)
    if points.known.sum() < max(fewest, 1):
        return cells
    west, south, east, north = grid.bounds
    in_metres = not grid.in_degrees and max(east - west, north - south) > METRIC_EXTENT
    lacks_crs = points.crs is None or grid.crs is None
    if in_metres and lacks_crs and _could_be_degrees(points):
        # They may even fall inside, all in the cells around the projection's origin.
        remedy = "Give them the right crs=." if grid.crs else "Give open_covariates the right crs=."
        raise misplaced(points, grid, what, f"They look like degrees. {remedy}")
    if (cells < 0).any():
        if points.crs is None and grid.in_degrees:
            points = points.to_crs(grid.crs or WGS84)

        def inside(tried: Points) -> np.ndarray:
            return (cells if tried is points else cells_of(tried, grid)) >= 0

        if looks_swapped(points, inside):
            raise misplaced(points, grid, what, SWAPPED)
    return cells


def cells_of(points: Points, grid: Grid) -> np.ndarray:
    """Each point's cell, or -1, with no checks. Points without a CRS are in that of the grid."""
    moved = points.to_crs(grid.crs)
    return with_crs_of(points, grid).cells(moved.x, moved.y)


def with_crs_of(points: Points, grid: Grid) -> Grid:
    """A grid without a CRS takes the degrees of the points, if its numbers can be degrees."""
    if grid.crs is not None:
        return grid
    assumed = replace(grid, wkt=as_wkt(points.crs))
    return assumed if assumed.in_degrees and abs(grid.west) <= 360 else grid


def require_inside(points: Points, cells: np.ndarray, grid: Grid, what: str) -> None:
    """Raise if no point is on the grid."""
    if not points.known.any():
        raise ValueError(f"Expected {what} with coordinates, found none.")
    if (cells < 0).all():
        cause = "They are all outside it: check the area and the CRS of both."
        if grid.in_degrees and not _could_be_degrees(points):
            cause = "They look like metres, and the raster is in degrees. Give them the right crs=."
        raise misplaced(points, grid, what, cause)


def misplaced(points: Points, grid: Grid, what: str, cause: str) -> ValueError:
    """An error that says where the raster is and where the points are."""
    known = points.take(points.known)
    bounds = describe_bounds(known.x.min(), known.y.min(), known.x.max(), known.y.max())
    return ValueError(
        f"Expected {what} that overlap the raster, at {grid}, found them at {bounds}. {cause}"
    )


def _could_be_degrees(points: Points) -> bool:
    """Whether nearly all the numbers are small enough to be degrees, in either order."""
    small = (np.abs(points.x) <= 360) & (np.abs(points.y) <= 360)
    return bool(small.sum() > 0.9 * points.known.sum())
