"""Distances between points on the ground, in kilometres."""

import numpy as np

from sdmkit.data.crs import WGS84, transformer
from sdmkit.data.records.points import Points

EARTH_RADIUS_KM = 6371.0088
GEOCENTRIC = "EPSG:4978"


def geocentric_km(points: Points) -> np.ndarray:
    """Kilometres (n, 3) from the centre of the Earth. Compare their distances with a `chord`."""
    degrees, convert = _in_wgs84(points), transformer(WGS84, GEOCENTRIC)
    assert convert is not None
    heights = np.zeros(len(points))
    return np.column_stack(convert.transform(degrees.x, degrees.y, heights)) / 1000


def equal_area_km(points: Points) -> tuple[np.ndarray, np.ndarray]:
    """Kilometres east and north, on an equal-area map that is centred on the points."""
    degrees = _in_wgs84(points)
    longitude, latitude = np.radians(degrees.x), np.radians(degrees.y)
    middle = np.arctan2(np.sin(longitude).mean(), np.cos(longitude).mean())
    east_of_middle = (longitude - middle + np.pi) % (2 * np.pi) - np.pi
    return EARTH_RADIUS_KM * east_of_middle * np.cos(latitude), EARTH_RADIUS_KM * latitude


def chord(km: float) -> float:
    """The straight line through the Earth between places this far apart on the ground."""
    return 2 * EARTH_RADIUS_KM * np.sin(min(km / (2 * EARTH_RADIUS_KM), np.pi / 2))


def require_km(name: str, km: object, zero: bool = False) -> None:
    """Raise unless ``km`` is a positive distance, or 0 where ``zero`` allows that."""
    if not isinstance(km, int | float | np.integer | np.floating) or not (
        0 < km < np.inf or (zero and km == 0)
    ):
        raise ValueError(f"Expected a positive number of kilometres as {name}, found {km!r}.")


def _in_wgs84(points: Points) -> Points:
    if points.crs is None:
        raise ValueError(
            "Expected coordinates with a CRS, to measure kilometres, found none. Pass crs=."
        )
    degrees = points.to_crs(WGS84)
    if not (degrees.known & (np.abs(degrees.y) <= 90)).all():
        raise ValueError(f"Expected places on the globe, found some off it in {points.crs.name}.")
    return degrees
