"""Cropping and masking a grid to a polygon."""

import math
import os
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import shapely
import shapely.affinity
lazy import geopandas as gpd

from sdmkit.core.types import FilePath
from sdmkit.data.crs import as_wkt, transformer
from sdmkit.data.rasters.grids import EDGE, Grid, describe_bounds

#: Polygons, a file of them, or (west, south, east, north).
type Region = shapely.Geometry | gpd.GeoSeries | gpd.GeoDataFrame | FilePath | Sequence[float]


def crop(grid: Grid, region: Region) -> tuple[Grid, shapely.Geometry]:
    """The part of ``grid`` around a region, and the region in that grid's coordinates."""
    outline = _outline(region, grid)
    if grid.in_degrees:
        outline = _in_longitudes_of(outline, grid)
    west, south, east, north = outline.bounds
    if not np.isfinite(outline.bounds).all() or not (
        grid.circles_globe or outline.intersects(shapely.box(*grid.bounds))
    ):
        west = east = grid.west
    rows = _cover((grid.north - north) / grid.dy, (grid.north - south) / grid.dy, 0, grid.height)
    first, last = (west - grid.west) / grid.dx, (east - grid.west) / grid.dx
    # On a global grid the columns may run on past the seam.
    start = math.floor(first + EDGE) if grid.circles_globe else 0
    cols = _cover(first, last, start, start + grid.width)
    if rows.start >= rows.stop or cols.start >= cols.stop:
        raise ValueError(
            f"Expected a region that overlaps the covariates, at {grid}, found one at "
            f"{describe_bounds(*outline.bounds)}. Check the CRS of both."
        )
    window = grid.window(rows, cols)
    if window.height * window.width <= 10_000 and outside(outline, window).all():
        raise ValueError(
            f"Expected a region that holds the centre of a cell of the covariates, at {grid}, "
            f"found one at {describe_bounds(*outline.bounds)}. Check the CRS of both, or buffer it."
        )
    return window, outline


@lru_cache(maxsize=8)
def outside(outline: shapely.Geometry, window: Grid) -> np.ndarray:
    """Which cells of a window have their centre outside the outline."""
    shape = window.height, window.width
    part = shapely.clip_by_rect(outline, *window.bounds)
    if part.is_empty:
        return np.ones(shape, bool)
    if part.area > (1 - 1e-12) * shapely.box(*window.bounds).area:
        return np.zeros(shape, bool)
    # rasterio's geometry_mask changes the warning filters, which is not safe on threads.
    shapely.prepare(part)
    rows, cols = np.ogrid[: window.height, : window.width]
    return ~shapely.intersects_xy(part, window.x(cols), window.y(rows))


def _cover(low: float, high: float, first: int, last: int) -> slice:
    low, high = np.nan_to_num([low, high]).clip(first, last)
    return slice(math.floor(low + EDGE), math.ceil(high - EDGE))


def _outline(region: Region, grid: Grid) -> shapely.Geometry:
    if isinstance(region, str | os.PathLike):
        if not Path(region).expanduser().exists():
            raise FileNotFoundError(f"Expected a file of polygons at {region}, found nothing.")
        path, region = region, gpd.read_file(Path(region).expanduser())
        if not isinstance(region, gpd.GeoDataFrame):
            raise ValueError(
                f"Expected polygons in {path}, found a plain table. Use a GeoPackage or shapefile."
            )
    if isinstance(region, tuple | list | np.ndarray) and np.shape(region) == (4,):
        west, south, east, north = region
        if south > north or (west > east and not grid.in_degrees):
            raise ValueError(
                f"Expected a region as (west, south, east, north), found {tuple(region)}. "
                "terra's extents have another order: xmin, xmax, ymin, ymax."
            )
        if east < west:  # across the date line
            east += 360
        region = shapely.box(west, south, east, north)
    shapes = gpd.GeoSeries(getattr(region, "geometry", region))
    outline = shapely.union_all(shapely.make_valid(shapes.to_numpy()))
    if not outline.area > 0:
        raise ValueError(
            "Expected polygons or (west, south, east, north) as the region, found nothing with "
            "an area. Buffer points or lines first."
        )
    convert = transformer(as_wkt(shapes.crs), grid.wkt)
    if convert is None:
        return outline
    # Straight sides bend in another CRS.
    dense = shapely.segmentize(outline, outline.envelope.length / 2000)

    def move(points: np.ndarray) -> np.ndarray:
        x, y = convert.transform(*points.T)
        turned = x % 360
        crosses = grid.in_degrees and np.ptp(turned) < np.ptp(x) - 1
        return np.column_stack([turned if crosses else x, y])

    return shapely.transform(dense, move)


def _in_longitudes_of(outline: shapely.Geometry, grid: Grid) -> shapely.Geometry:
    """The outline in the longitudes of the grid, and in one piece across the date line."""

    def turned(shape: shapely.Geometry, turns: int) -> shapely.Geometry:
        return shapely.affinity.translate(shape, 360 * turns)

    if not grid.circles_globe:
        around = shapely.union_all([turned(outline, turns) for turns in (-1, 0, 1)])
        within = around.intersection(shapely.box(*grid.bounds))
        return within if within.area > 0 else outline
    joined = shapely.union_all(
        [turned(part, int(part.centroid.x < 0)) for part in shapely.get_parts(outline)]
    )
    narrower = np.ptp(joined.bounds[::2]) < np.ptp(outline.bounds[::2]) - 1
    return joined if narrower else outline
