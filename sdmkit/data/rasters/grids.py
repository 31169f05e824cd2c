"""A regular north-up grid, and where coordinates fall on it."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pyproj
import rioxarray  # noqa: F401  (registers .rio)
import xarray as xr
from affine import Affine
from numpy.typing import ArrayLike

from sdmkit.core.types import Raster
from sdmkit.data.crs import as_wkt, parse_crs, project

#: In cells: a coordinate this close to an edge is on it, despite floating-point error.
EDGE = 1e-7
#: In cells: grids this close differ by the rounding of their headers alone.
ROUNDING = 0.05


@dataclass(frozen=True)
class Grid:
    """Cells of ``dx`` by ``dy`` from the corner (``west``, ``north``). The CRS is WKT or None."""

    west: float
    north: float
    dx: float
    dy: float
    height: int
    width: int
    wkt: str | None = None

    @classmethod
    def from_affine(
        cls, affine: Affine, shape: tuple[int, int], wkt: str | None, origin: str
    ) -> Grid:
        """The cells of a GDAL file or a GeoBox, whichever way their rows and columns run."""
        height, width = shape
        skew = abs(affine.b * height) / abs(affine.a or EDGE)
        skew += abs(affine.d * width) / abs(affine.e or EDGE)
        if skew > 0.01:
            raise ValueError(
                f"Expected rows that run east-west in {origin}, found a rotated grid. "
                "Make it north-up first: gdalwarp in.tif out.vrt"
            )
        west = min(affine.c, affine.c + affine.a * width)
        north = max(affine.f, affine.f + affine.e * height)
        return cls(west, north, abs(affine.a), abs(affine.e), height, width, wkt)

    @property
    def crs(self) -> pyproj.CRS | None:
        return parse_crs(self.wkt)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        south, east = self.north - self.height * self.dy, self.west + self.width * self.dx
        return self.west, south, east, self.north

    @property
    def in_degrees(self) -> bool:
        """Whether it is in longitude and latitude, which a grid in metres may wrongly claim."""
        named = self._spans_360 if self.crs is None else self.crs.is_geographic
        return named and self.north <= 90 + self.dy and self.bounds[1] >= -90 - self.dy

    @property
    def circles_globe(self) -> bool:
        return self.in_degrees and self._spans_360

    @property
    def _spans_360(self) -> bool:
        # A rounded cell size may leave a gap, but only a small one.
        return abs(self.width * self.dx - 360) < min(self.dx / 2, 0.5)

    def x(self, cols: ArrayLike) -> np.ndarray:
        """The x of the centres of columns."""
        return self.west + (np.asarray(cols) + 0.5) * self.dx

    def y(self, rows: ArrayLike) -> np.ndarray:
        """The y of the centres of rows."""
        return self.north - (np.asarray(rows) + 0.5) * self.dy

    def position(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fractional rows and columns from the corner. Longitudes wrap onto the grid."""
        with np.errstate(invalid="ignore", over="ignore"):
            rows, cols = (self.north - y) / self.dy, (x - self.west) / self.dx
            if self.in_degrees:
                # Beyond a whole turn, a number is no longitude: probably metres.
                wraps = ((cols < -EDGE) | (cols > self.width + EDGE)) & (np.abs(x) <= 540)
                if wraps.any():
                    cols = np.where(wraps, (cols + EDGE) % (360 / self.dx) - EDGE, cols)
        return rows, cols

    def cells(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The row-major number of the cell that holds each point, or -1 outside."""
        rows, cols = self.position(x, y)
        rows, cols = cell_index(rows, self.height), cell_index(cols, self.width)
        return np.where((rows < 0) | (cols < 0), -1, rows * self.width + cols)

    def window(self, rows: slice, cols: slice) -> Grid:
        return replace(
            self,
            west=self.west + cols.start * self.dx,
            north=self.north - rows.start * self.dy,
            height=rows.stop - rows.start,
            width=cols.stop - cols.start,
        )

    def offset_in(self, other: Grid) -> tuple[int, int] | None:
        """Our corner's row and column in ``other``, if the two have the same cell edges."""
        # Three points on our diagonal show whether the shift is the same everywhere.
        rows, cols = np.array([0, 0.5, 1]) * self.height, np.array([0, 0.5, 1]) * self.width
        x, y = project(self.x(cols - 0.5), self.y(rows - 0.5), self.wkt, other.wkt)
        other_rows, other_cols = (other.north - y) / other.dy, (x - other.west) / other.dx
        shift = np.array([other_rows - rows, other_cols - cols])
        if not np.isfinite(shift).all():
            return None
        whole = np.round(shift[:, :1])
        # A cell size rounded to six digits drifts a little over a wide grid.
        drift = np.minimum(1e-5 * np.array([rows, cols]), 0.25)
        if (np.abs(shift - whole) > ROUNDING + drift).any():
            return None
        return int(whole[0, 0]), int(whole[1, 0])

    def corner_in(self, other: Grid) -> tuple[int, int] | None:
        """The same, but only if ``other`` also has all our cells."""
        corner = (0, 0) if self == other else self.offset_in(other)
        if corner is None:
            return None
        top, left = corner
        inside = 0 <= top <= other.height - self.height and 0 <= left <= other.width - self.width
        return corner if inside else None

    def coords(self) -> dict[Hashable, tuple]:
        """The coordinates of a cube, as rioxarray, odc-geo and GDAL read them."""
        transform = (self.west, self.dx, 0.0, self.north, 0.0, -self.dy)
        attrs = {"GeoTransform": " ".join(repr(float(term)) for term in transform)}
        axes: dict[str, dict[str, str]] = {"X": {"axis": "X"}, "Y": {"axis": "Y"}}
        if self.crs is not None:
            attrs |= {"crs_wkt": self.crs.to_wkt(), "spatial_ref": self.crs.to_wkt()}
            axes |= {axis["axis"]: axis for axis in self.crs.cs_to_cf() if "axis" in axis}
        return {
            "y": ("y", self.y(np.arange(self.height)), axes["Y"]),
            "x": ("x", self.x(np.arange(self.width)), axes["X"]),
            "spatial_ref": ((), 0, attrs),
        }

    def __str__(self) -> str:
        crs = "no CRS" if self.crs is None else self.crs.name
        return f"{describe_bounds(*self.bounds)} ({crs})"


def describe_bounds(west: float, south: float, east: float, north: float) -> str:
    return f"x {west:.8g} to {east:.8g}, y {south:.8g} to {north:.8g}"


def cell_index(position: np.ndarray, size: int) -> np.ndarray:
    """Whole cells along an axis, or -1 outside. The far border belongs to the last cell."""
    inside = (position >= -EDGE) & (position <= size + EDGE)
    return np.where(inside, np.minimum(position + EDGE, size - 1), -1).astype(np.int64)


def grid_of(raster: Raster, origin: str = "the raster") -> Grid:
    """The grid of an xarray object with dimensions ``y`` and ``x``, in either direction."""
    if not {"y", "x"} <= set(raster.coords):
        raise ValueError(f"Expected x and y coordinates in {origin}, found {list(raster.coords)}.")
    mapping = raster.coords.get(raster.rio.grid_mapping)
    stored = "" if mapping is None else mapping.attrs.get("GeoTransform", "")
    terms = [float(term) for term in stored.split()] if stored else [np.nan] * 6
    x0, dx, _, y0, _, dy = terms
    west, _, dx = _axis(raster["x"], x0, abs(dx), origin)
    _, north, dy = _axis(raster["y"], y0, abs(dy), origin)
    if np.isnan(dx) and np.isnan(dy):
        raise ValueError(f"Expected a cell size in {origin}, found one cell and no transform.")
    if np.isnan(dx):
        west, dx = float(raster["x"][0]) - dy / 2, dy
    if np.isnan(dy):
        north, dy = float(raster["y"][0]) + dx / 2, dx
    return Grid(west, north, dx, dy, raster.sizes["y"], raster.sizes["x"], as_wkt(raster.rio.crs))


def _axis(axis: xr.DataArray, edge: float, step: float, origin: str) -> tuple[float, float, float]:
    """Low edge, high edge and step.

    The stored ``edge`` and ``step`` are more exact than coordinates, but slicing and coarsening
    don't update them. So each is used only where the coordinates agree with it.
    """
    centres = axis.to_numpy().astype(np.float64)
    if centres.size == 0:
        raise ValueError(
            f"Expected cells along {axis.name} in {origin}, found none. "
            "In a north-up raster y decreases: select it with slice(north, south)."
        )
    low, high, steps = centres.min(), centres.max(), centres.size - 1
    even = np.linspace(centres[0], centres[-1], centres.size)
    if steps and not np.abs(centres - even).max() < ROUNDING * (high - low) / steps:
        raise ValueError(
            f"Expected evenly spaced {axis.name} in {origin}, found steps from "
            f"{np.diff(centres).min():g} to {np.diff(centres).max():g}. "
            "Interpolate it to a regular grid first, for example with xarray's interp."
        )
    if steps and not abs(high - low - steps * step) < 1e-3 * step:
        step = (high - low) / steps
    edges = np.array([low - step / 2, high + step / 2])
    cells = (edges - edge) / step
    if (np.abs(cells - cells.round()) < 1e-3).all():
        edges = edge + cells.round() * step
    return float(edges[0]), float(edges[1]), float(step)
