"""Read the name of a coordinate reference system (CRS), and convert coordinates between two."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
lazy import pyproj

from sdmkit.core.types import Crs

WGS84 = "EPSG:4326"


def parse_crs(crs: Crs | None) -> pyproj.CRS | None:
    """A CRS from a code, a text or another library's CRS object. An empty one gives None."""
    if not crs:
        return None
    try:
        # Opening a CRS takes milliseconds, and every chunk of a raster asks for the same one.
        return _cached_crs(crs) if isinstance(crs, str) else pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError as error:
        raise ValueError(f"Expected a CRS such as 'EPSG:4326', found {crs!r}.") from error


@lru_cache(maxsize=64)
def _cached_crs(text: str) -> pyproj.CRS:
    return pyproj.CRS.from_user_input(text)


def as_wkt(crs: Crs | None) -> str | None:
    """A CRS as well-known text (WKT). None stays None."""
    parsed = parse_crs(crs)
    return None if parsed is None else parsed.to_wkt()


@lru_cache(maxsize=64)
def transformer(source: Crs | None, target: Crs | None) -> pyproj.Transformer | None:
    """From one CRS to another, or None where they are the same or one is unknown."""
    first, second = parse_crs(source), parse_crs(target)
    if first is None or second is None or first.equals(second, ignore_axis_order=True):
        return None
    try:
        return pyproj.Transformer.from_crs(first, second, always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise ValueError(
            f"Expected coordinate systems that convert, found {first.name!r} and {second.name!r}."
        ) from error


def project(
    x: ArrayLike, y: ArrayLike, source: Crs | None, target: Crs | None
) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates in another CRS. They are infinite where that CRS has no such place."""
    convert = transformer(source, target)
    if convert is None:
        return np.asarray(x), np.asarray(y)
    x, y = np.broadcast_arrays(x, y)
    return convert.transform(x, y)
