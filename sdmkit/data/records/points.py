"""Coordinates with their CRS, and the one rule for swapped longitude and latitude."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

import numpy as np
lazy import geopandas
lazy import pyproj

from sdmkit.core.types import Crs
from sdmkit.data.crs import parse_crs, project

SWAPPED = "Latitude and longitude look swapped: x is longitude or easting, y latitude or northing."


@dataclass(frozen=True, eq=False)
class Points:
    """Coordinates, which are NaN where a row has none."""

    x: np.ndarray
    y: np.ndarray
    crs: pyproj.CRS | None = None
    #: The columns of the table that they were read from.
    columns: tuple[Hashable, ...] = ()
    #: The UTM zone that the table names, against which an assumed CRS is checked.
    #: Its number is followed by N or S if the table settles the hemisphere.
    utm_zone: str | None = None

    def __len__(self) -> int:
        return len(self.x)

    @property
    def known(self) -> np.ndarray:
        return np.isfinite(self.x) & np.isfinite(self.y)

    @property
    def in_degrees(self) -> bool:
        return self.crs is not None and self.crs.is_geographic

    @property
    def on_globe(self) -> np.ndarray:
        """Where the numbers are possible as a longitude and a latitude."""
        return (np.abs(self.x) <= 360) & (np.abs(self.y) <= 90)

    def take(self, rows: np.ndarray) -> Points:
        return replace(self, x=self.x[rows], y=self.y[rows])

    def swapped(self) -> Points:
        return replace(self, x=self.y, y=self.x)

    def to_crs(self, crs: Crs | None) -> Points:
        """The points in another CRS. Where one of the two is unknown, the numbers stay."""
        if self.crs is None and self.utm_zone and (assumed := parse_crs(crs)):
            self.require_zone(assumed)
        x, y = project(self.x, self.y, self.crs, crs)
        return replace(self, x=x, y=y, crs=parse_crs(crs) or self.crs)

    def require_zone(self, crs: pyproj.CRS) -> None:
        """Raise if the table names a UTM zone, and ``crs`` is not in that zone."""
        zone, found = self.utm_zone, crs.utm_zone or ""
        if zone and zone not in (found, found.rstrip("NS")):
            number = int(zone.rstrip("NS"))
            raise ValueError(
                f"Expected points in {crs.name}, but their table says UTM zone {zone}. Read them "
                f"with their own crs=, which for WGS 84 is {32600 + number} in the north and "
                f"{32700 + number} in the south."
            )

    def unwrapped(self) -> Points:
        """The same points, with longitudes that do not jump at the date line."""
        if not self.in_degrees:
            return self
        from_0_to_360 = self.x % 360
        is_narrower = np.ptp(from_0_to_360) < np.ptp(self.x) - 30
        return replace(self, x=from_0_to_360) if is_narrower else self

    def faults(self) -> dict[str, np.ndarray]:
        """For each reason why a row cannot be put on a map, the rows to which it applies."""
        impossible = np.isinf(self.x) | np.isinf(self.y)
        if self.in_degrees:
            impossible |= ~self.on_globe
        return {
            "no coordinates": np.isnan(self.x) | np.isnan(self.y),
            "coordinates are 0, 0": (self.x == 0) & (self.y == 0),
            "impossible coordinates": impossible,
        }

    def to_geometry(self) -> geopandas.array.GeometryArray:
        return geopandas.points_from_xy(self.x, self.y, crs=self.crs)


def looks_swapped(points: Points, fits: Callable[[Points], np.ndarray] | None = None) -> bool:
    """Whether x and y seem to be swapped.

    They do if swapping brings latitudes back from beyond the poles. They also do if most points
    fit only when they are swapped. ``fits`` says which points do, such as those inside a raster.
    """
    swapped, n_known = points.swapped(), points.known.sum()
    if points.in_degrees:
        n_mended = np.sum(swapped.on_globe & ~points.on_globe)
        n_broken = np.sum(points.on_globe & ~swapped.on_globe)
        # Fewer than this are typing errors, and those rows are dropped.
        fewest = max(min(3, n_known / 2), n_known / 100, 1)
        if n_mended >= fewest and n_broken <= n_mended / 10:
            return True
    if fits is None:
        return False
    n_fitting = fits(points).sum()
    return bool(2 * n_fitting < n_known and fits(swapped).sum() > max(2 * n_fitting, n_known / 2))
