"""Thin clustered records, and limit a study to the land that its species can reach."""

import os
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import shapely
import xarray as xr
from scipy.spatial import KDTree

from sdmkit.analysis.scoring.distances import WGS84, Places, chord, require_km
from sdmkit.core.lift_graph import single_node
from sdmkit.data.rasters.covariates import open_covariates
from sdmkit.data.rasters.grids import Grid, grid_of, project
from sdmkit.data.rasters.points import Points, locate, require_inside
from sdmkit.data.records import dropped as account
from sdmkit.data.records.occurrences import read_occurrences


def thin(
    records: Any,
    cube: Any = None,
    *,
    distance_km: float | None = None,
    by_species: bool = True,
    crs: Any = None,
    random_state: int | np.random.Generator | None = 0,
) -> Any:
    """Keep one record of a species in each cell, or none closer together than a distance.

    Records are visited in random order, and each is kept unless it clashes with one that was.

    Parameters
    ----------
    records
        As or for `read_occurrences`.
    cube
        Thin by the cells of this raster. Records outside it are left for `sample_sites`.
    distance_km
        Thin by distance on the ground. With ``cube`` too, both rules hold.
    by_species
        Whether only records of the same species clash.
    crs
        The CRS of records that carry none; by default the cube's.
    random_state
        Seeds the order.

    Returns
    -------
    geopandas.GeoDataFrame
        The kept rows, in their order. The others join the account in ``Sites.dropped``.

    Examples
    --------
    >>> table = pd.DataFrame({"species": "oak", "lon": [5, 5.001, 6], "lat": [45, 45, 45]})
    >>> len(thin(table, distance_km=1))
    2
    """
    if cube is None and distance_km is None:
        raise ValueError("Expected a cube, to thin by its cells, or distance_km=; found neither.")
    if "dropped" not in getattr(records, "attrs", {}):
        records = read_occurrences(records, crs=crs)
    species = pd.Categorical(records["species"])
    groups = species.codes.astype(np.int64) if by_species else np.zeros(len(records), np.int64)
    order = np.random.default_rng(random_state).permutation(len(records))
    if cube is not None:
        grid = grid_of(open_covariates(cube))
        cells = locate(Points.of(records), grid, "records")[order]
        repeated = pd.DataFrame({"group": groups[order], "cell": cells}).duplicated().to_numpy()
        order = order[~repeated | (cells < 0)]
        crs = crs or (grid.crs if records.crs is None else None)
    if distance_km is not None:
        require_km("distance_km", distance_km)
        reach = chord(distance_km)
        # A fourth axis sets the species out of each other's reach.
        space = np.column_stack([Places.of(records, crs).in_space(), groups * 2 * reach])
        order = order[_spaced(space[order], reach)]
    thinned = np.ones(len(records), bool)
    thinned[order] = False
    result = records[~thinned].copy()
    dropped = [*records.attrs["dropped"], *account.sift(species, {"thinned": thinned})[1]]
    result.attrs = {**records.attrs, "dropped": dropped}
    return result


def _spaced(points: np.ndarray, reach: float) -> np.ndarray:
    """The positions of the points that have no earlier kept point within ``reach``.

    Batches double in size. Those kept so far rule out most of a crowd, so few pairs are listed.
    """
    kept, start = np.empty(0, np.intp), 0
    while start < len(points):
        batch = np.arange(start, min(2 * start + 64, len(points)))
        start = batch[-1] + 1
        gaps, _ = KDTree(points[kept]).query(points[batch], distance_upper_bound=reach)
        batch = batch[gaps >= reach]
        pairs = KDTree(points[batch]).query_pairs(reach, output_type="ndarray")
        stays = [True] * len(batch)
        for earlier, later in pairs[np.argsort(pairs[:, 0])].tolist():
            if stays[earlier]:
                stays[later] = False
        kept = np.concatenate([kept, batch[np.array(stays, bool)]])
    return kept


def accessible_area(cube: Any, around: Any, buffer_km: float | None = None) -> xr.Dataset:
    """The cube with only its accessible cells, from which `sample_sites` then draws background.

    Parameters
    ----------
    cube
        Covariates, as or for `open_covariates`.
    around
        Records or other points; or polygons, or a file of polygons.
    buffer_km
        For points: a cell is accessible if its centre is this close to one, or if it holds one.

    Returns
    -------
    xarray.Dataset
        Lazy, on the same grid, and NaN outside the area.
    """
    cube = open_covariates(cube)
    if buffer_km is None:
        if not _are_areas(around):
            raise ValueError("Expected polygons, or points with buffer_km=; found no polygons.")
        return open_covariates(open_covariates(cube, region=around), like=cube)
    require_km("buffer_km", buffer_km)
    if _are_areas(around) and not isinstance(around, str | os.PathLike):
        raise ValueError("Expected points to buffer, found polygons. Leave buffer_km out.")
    grid, points = grid_of(cube), Points.of(around)
    cells = locate(points, grid, "records")
    require_inside(points, cells, grid, "records")
    grid = points.frame(grid)
    places = Places.of(np.column_stack([points.x, points.y])[points.known], points.wkt or grid.wkt)
    if grid.wkt is None:
        raise ValueError("Expected a cube with a CRS, found none. Give open_covariates its crs=.")
    near = partial(_near, grid, np.unique(places.in_space(), axis=0), np.unique(cells), buffer_km)
    rows, columns = (da.arange(cube.sizes[dim], chunks=(cube.chunksizes[dim],)) for dim in "yx")
    node = single_node(f"accessible-{da.core.tokenize(near)}", near)
    inside = da.blockwise(
        lambda function, *axes: function(*axes),
        *("yx", node, None, rows, "y", columns, "x"),
        align_arrays=False,
        meta=np.empty((0, 0), bool),
    )
    masked = cube.copy()
    for name, layer in cube.data_vars.items():
        masked[name] = layer.copy(data=da.where(inside, layer.data, layer.dtype.type(np.nan)))
    return masked


def _are_areas(around: Any) -> bool:
    shapes = getattr(around, "geometry", around)
    if isinstance(shapes, shapely.Geometry) or hasattr(shapes, "geom_type"):
        return bool(np.any(shapely.get_dimensions(np.asarray(shapes)) == 2))
    return isinstance(around, str | os.PathLike) or np.shape(around) == (4,)


def _near(
    grid: Grid,
    space: np.ndarray,
    held: np.ndarray,
    km: float,
    rows: np.ndarray,
    columns: np.ndarray,
) -> np.ndarray:
    inside = np.isin(rows[:, None] * grid.width + columns, held)
    x, y = np.meshgrid(grid.x(columns), grid.y(rows))
    lon, lat = project(x, y, grid.wkt, WGS84)
    on_globe = np.isfinite(lon) & (np.abs(lat) <= 90)
    if on_globe.any():
        centres, reach = Places(lon[on_globe], lat[on_globe], WGS84).in_space(), chord(km)
        box = (space >= centres.min(axis=0) - reach) & (space <= centres.max(axis=0) + reach)
        gaps, _ = KDTree(space[box.all(axis=1)]).query(centres, distance_upper_bound=reach)
        inside[on_globe] |= np.isfinite(gaps)
    return inside
