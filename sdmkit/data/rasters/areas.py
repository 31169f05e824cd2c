"""The ground area of a raster's cells, on the ellipsoid of its CRS."""

from functools import lru_cache, partial

import dask.array as da
import numpy as np
import pyproj
import xarray as xr
from scipy.ndimage import distance_transform_edt

from sdmkit.core.types import Raster
from sdmkit.data.rasters.grids import Grid, grid_of

#: Cells along each side at which a projection is measured. Between them areas are interpolated.
_LATTICE = 257


def cell_areas(raster: Raster) -> xr.DataArray:
    """The area of each cell in km², lazily, in the chunks of ``raster``.

    Cells of longitude and latitude shrink towards the poles, and those of a projection such as
    Mercator's are corrected for its distortion.

    Examples
    --------
    >>> from sdmkit import simulate
    >>> round(float(cell_areas(simulate(1, 1, shape=(10, 20)).cube).sum()), 3)
    200.0
    """
    grid = grid_of(raster)
    if not has_areas(grid):
        raise ValueError(
            "Expected a raster with a CRS, to measure its cells, found none. "
            "Give it one with open_covariates(..., crs=...)."
        )
    layers = raster.values() if isinstance(raster, xr.Dataset) else [raster]
    chunked = [layer for layer in layers if "y" in layer.chunksizes and "x" in layer.chunksizes]
    chunks = chunked[0].chunksizes if chunked else {}
    places = grid.position(raster["x"].to_numpy(), raster["y"].to_numpy())
    rows, columns = (
        da.from_array(place.astype(int), chunks=(chunks.get(dim, 512),))
        for place, dim in zip(places, "yx", strict=True)
    )
    values = da.blockwise(
        partial(areas_in, grid),
        *("yx", rows, "y", columns, "x"),
        align_arrays=False,
        meta=np.empty((0, 0)),
    )
    coords = {k: raster[k].variable for k in ("y", "x", "spatial_ref") if k in raster.coords}
    return xr.DataArray(values, coords, ("y", "x"), "km2", {"units": "km2"})


def has_areas(grid: Grid) -> bool:
    return grid.in_degrees or (grid.crs is not None and grid.crs.is_projected)


def areas_in(grid: Grid, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The km² of the cells in these rows and columns of a grid that ``has_areas``."""
    if grid.in_degrees:
        return np.broadcast_to(_between_parallels(grid, rows)[:, None], (len(rows), len(columns)))
    lattice = _lattice(grid)
    down = _interpolate(lattice, rows, grid.height)
    return _interpolate(down.T, columns, grid.width).T


def _between_parallels(grid: Grid, rows: np.ndarray) -> np.ndarray:
    crs = grid.crs or pyproj.CRS("EPSG:4326")
    degrees = np.degrees(crs.axis_info[0].unit_conversion_factor)  # a few CRSs count in grads
    ellipsoid = crs.get_geod() or pyproj.Geod(ellps="WGS84")
    # Rectangles of the cylindrical equal-area projection have the areas of the cells.
    cylinder = pyproj.Proj(proj="cea", a=ellipsoid.a, b=ellipsoid.b)
    top, bottom = (
        cylinder(np.zeros(len(rows)), (degrees * grid.y(rows + side)).clip(-90, 90))[1]
        for side in (-0.5, 0.5)
    )
    return (top - bottom) * ellipsoid.a * np.radians(degrees * grid.dx) / 1e6


@lru_cache(maxsize=8)
def _lattice(grid: Grid) -> np.ndarray:
    """Areas at evenly spaced cells, from short steps on the ground across and down each."""
    crs = pyproj.CRS(grid.wkt)
    ellipsoid = crs.get_geod() or pyproj.Geod(ellps="WGS84")
    geodetic = crs.geodetic_crs or crs
    to_angles = pyproj.Transformer.from_crs(crs, geodetic, always_xy=True)
    degrees = np.degrees(geodetic.axis_info[0].unit_conversion_factor)
    to_space = pyproj.Transformer.from_pipeline(f"+proj=cart +a={ellipsoid.a} +b={ellipsoid.b}")
    rows, columns = (np.linspace(0, n - 1, min(n, _LATTICE)) for n in (grid.height, grid.width))

    def in_space(down: float, across: float) -> np.ndarray:
        lon, lat = to_angles.transform(*np.meshgrid(grid.x(columns + across), grid.y(rows + down)))
        return np.stack(to_space.transform(lon * degrees, lat * degrees, np.zeros_like(lon)), -1)

    with np.errstate(invalid="ignore"):
        sides = in_space(0.1, 0) - in_space(-0.1, 0), in_space(0, 0.1) - in_space(0, -0.1)
        areas = np.linalg.norm(np.cross(*sides), axis=-1) / 0.2**2 / 1e6
    known = np.isfinite(areas)
    if not known.any():
        raise ValueError(f"Expected a raster on the globe, found {grid}. Its CRS is likely wrong.")
    # The corners of a world map can lie off the globe, and must not spoil their neighbours.
    nearest = distance_transform_edt(~known, return_distances=False, return_indices=True)
    return areas[tuple(nearest)]


def _interpolate(nodes: np.ndarray, cells: np.ndarray, size: int) -> np.ndarray:
    place = cells * ((len(nodes) - 1) / max(size - 1, 1))
    low = place.astype(int)
    share = (place - low)[:, None]
    return nodes[low] * (1 - share) + nodes[np.minimum(low + 1, len(nodes) - 1)] * share
