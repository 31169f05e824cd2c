"""Limit a study to the area that its species can reach."""

import os
from typing import Any

import dask
import dask.array as da
import numpy as np
import shapely
import xarray as xr
from dask.base import tokenize
from scipy.spatial import KDTree

from sdmkit.data.crs import WGS84
from sdmkit.data.rasters.covariates import open_covariates
from sdmkit.data.rasters.grids import Grid, grid_of
from sdmkit.data.rasters.locating import locate, require_inside, with_crs_of
from sdmkit.data.records.coordinates import PointSource, read_points
from sdmkit.data.records.distances import chord, geocentric_km, require_km
from sdmkit.data.records.points import Points


def accessible_area(
    cube: Any, around: PointSource | shapely.Geometry, buffer_km: float | None = None
) -> xr.Dataset:
    """The cube with only its accessible cells, from which `sample_sites` then draws background.

    Parameters
    ----------
    cube
        A cube, or anything that `open_covariates` accepts.
    around
        Records or other points. Without ``buffer_km``, polygons or a file of polygons.
    buffer_km
        A cell is accessible if its centre is this close to a point, or if it holds a point.

    Returns
    -------
    xarray.Dataset
        A lazy cube on the same grid, which is NaN outside the area.
    """
    cube = open_covariates(cube)
    is_file = isinstance(around, str | os.PathLike)
    if buffer_km is None:
        if not (is_file or _are_polygons(around)):
            raise ValueError("Expected polygons, or points with buffer_km=; found no polygons.")
        return open_covariates(open_covariates(cube, region=around), like=cube)
    require_km("buffer_km", buffer_km)
    if _are_polygons(around):
        raise ValueError("Expected points to buffer, found polygons. Leave buffer_km out.")
    inside = _buffer_mask(cube, read_points(around), buffer_km)
    masked = cube.copy()
    for name, layer in cube.data_vars.items():
        masked[name] = layer.copy(data=da.where(inside, layer.data, layer.dtype.type(np.nan)))
    return masked


def _are_polygons(around: object) -> bool:
    """A box of (west, south, east, north) counts as a polygon."""
    shapes = getattr(around, "geometry", around)
    if isinstance(shapes, shapely.Geometry) or hasattr(shapes, "geom_type"):
        return bool(np.any(shapely.get_dimensions(np.asarray(shapes)) == 2))
    return isinstance(around, tuple | list | np.ndarray) and np.shape(around) == (4,)


def _buffer_mask(cube: xr.Dataset, points: Points, km: float) -> da.Array:
    """Which cells are near a point, lazily and in the chunks of the cube."""
    grid = grid_of(cube)
    cells = locate(points, grid, "records")
    require_inside(points, cells, grid, "records")
    grid = with_crs_of(points, grid)
    if grid.crs is None:
        raise ValueError("Expected a cube with a CRS, found none. Give open_covariates its crs=.")
    points = points.take(points.known).to_crs(points.crs or grid.crs)
    positions = np.unique(geocentric_km(points), axis=0)
    # As delayed values, a cluster sends the points to each worker once, and not with each chunk.
    shared = [
        dask.delayed(value, name=f"accessible-{tokenize(value)}", traverse=False)
        for value in (grid, positions, np.unique(cells))
    ]
    rows = da.arange(grid.height, chunks=(cube.chunksizes["y"],))[:, None]
    columns = da.arange(grid.width, chunks=(cube.chunksizes["x"],))[None, :]
    chunks = cube.chunksizes["y"], cube.chunksizes["x"]
    meta = np.empty((0, 0), bool)
    return da.map_blocks(_is_near, rows, columns, *shared, km, chunks=chunks, meta=meta)


def _is_near(
    rows: np.ndarray,
    columns: np.ndarray,
    grid: Grid,
    positions: np.ndarray,
    occupied_cells: np.ndarray,
    km: float,
) -> np.ndarray:
    near = np.isin(rows * grid.width + columns, occupied_cells)
    x, y = np.broadcast_arrays(grid.x(columns), grid.y(rows))
    centres = Points(x, y, grid.crs).to_crs(WGS84)
    on_globe = centres.known & (np.abs(centres.y) <= 90)
    if on_globe.any():
        targets, reach = geocentric_km(centres.take(on_globe)), chord(km)
        low, high = targets.min(axis=0) - reach, targets.max(axis=0) + reach
        candidates = positions[((positions >= low) & (positions <= high)).all(axis=1)]
        gaps, _ = KDTree(candidates).query(targets, distance_upper_bound=reach)
        near[on_globe] |= np.isfinite(gaps)
    return near
