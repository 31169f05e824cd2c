"""Places as users give them, and distances between them on the ground."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from sdmkit.data.records.locations import require_locations
from sdmkit.data.sites.sites import Sites
lazy from sdmkit.data.rasters.grids import as_wkt, project, transformer

EARTH_RADIUS_KM = 6371.0088
WGS84, GEOCENTRIC = "EPSG:4326", "EPSG:4978"


@dataclass(frozen=True, eq=False)
class Places:
    """Finite coordinates, with a ``pyproj.CRS`` or None."""

    x: np.ndarray
    y: np.ndarray
    crs: Any = None

    @classmethod
    def of(cls, source: Any, crs: Any = None) -> Places:
        """From ``Sites``, a table with a geometry or x and y, or an array of shape (n, 2)."""
        if isinstance(source, Sites):
            if source.coords is None:
                raise ValueError(
                    "Expected sites with coordinates, found none. "
                    "Name their columns with x= and y= in Sites.from_table."
                )
            source, crs = source.coords, crs if source.crs is None else source.crs
        if isinstance(source, pd.Series):
            source = source.to_frame()
        if not isinstance(source, pd.DataFrame):
            if np.ndim(source) != 2 or np.shape(source)[1] != 2:
                raise ValueError(
                    f"Expected coordinates of shape (n, 2), found shape {np.shape(source)}."
                )
            source = pd.DataFrame(source, columns=["x", "y"])
        found = require_locations(source, None, None, crs)
        if unknown := np.count_nonzero(~np.isfinite(found.x) | ~np.isfinite(found.y)):
            raise ValueError(f"Expected coordinates in every row, found {unknown:,} without.")
        return cls(found.x, found.y, found.crs)

    def __len__(self) -> int:
        return len(self.x)

    def unwrapped(self) -> Places:
        """The same places, in one run of longitudes even if they straddle the date line."""
        if self.crs is None or not self.crs.is_geographic:
            return self
        turned = self.x % 360
        return Places(turned, self.y, self.crs) if np.ptp(turned) < np.ptp(self.x) - 30 else self

    def degrees(self) -> tuple[np.ndarray, np.ndarray]:
        """Longitudes and latitudes."""
        if self.crs is None:
            raise ValueError(
                "Expected coordinates with a CRS, to measure kilometres, found none. Pass crs=."
            )
        lon, lat = project(self.x, self.y, as_wkt(self.crs), WGS84)
        if not (np.isfinite(lon) & (np.abs(lat) <= 90)).all():
            raise ValueError(f"Expected places on the globe, found some off it in {self.crs.name}.")
        return lon, lat

    def in_space(self) -> np.ndarray:
        """Kilometres (n, 3) from the Earth's centre. Compare their distances with a `chord`."""
        convert: Any = transformer(WGS84, GEOCENTRIC)
        return np.column_stack(convert.transform(*self.degrees(), np.zeros(len(self)))) / 1000

    def flat_km(self) -> tuple[np.ndarray, np.ndarray]:
        """Kilometres east and north, on an equal-area map centred on the places."""
        lon, lat = self.degrees()
        lon = np.radians(lon)
        middle = np.arctan2(np.sin(lon).mean(), np.cos(lon).mean())
        east = (lon - middle + np.pi) % (2 * np.pi) - np.pi
        return EARTH_RADIUS_KM * east * np.cos(np.radians(lat)), EARTH_RADIUS_KM * np.radians(lat)


def chord(km: float) -> float:
    """The straight line through the Earth between places this far apart on the ground."""
    return 2 * EARTH_RADIUS_KM * np.sin(min(km / (2 * EARTH_RADIUS_KM), np.pi / 2))


def require_km(name: str, km: Any, zero: bool = False) -> None:
    if not (isinstance(km, Real) and np.isfinite(float(km)) and (km > 0 or (zero and km == 0))):  # type: ignore[operator]
        raise ValueError(f"Expected a positive number of kilometres as {name}, found {km!r}.")
