"""Read the points of a table, from its geometry or from its columns of coordinates."""

import os
from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy import pyproj
lazy import shapely

from sdmkit.core.names import list_names
from sdmkit.core.types import Crs, FilePath
from sdmkit.data.crs import WGS84, parse_crs
from sdmkit.data.records.columns import (
    bad_cell,
    find_column,
    find_coordinates,
    name_key,
    name_words,
    role_of,
)
from sdmkit.data.records.degrees import read_degrees
from sdmkit.data.records.numbers import to_numbers
from sdmkit.data.records.points import Points, looks_swapped
from sdmkit.data.records.reader import naming, read_table
from sdmkit.data.records.zones import declared_crs, declared_zone

#: Point geometries, a table with coordinates or its file, or an array of shape (n, 2).
type PointSource = pd.DataFrame | pd.Series | FilePath | ArrayLike


def read_points(source: PointSource, crs: Crs | None = None) -> Points:
    """The points that a user passes. ``crs`` is for coordinates that carry none."""
    if isinstance(source, pd.DataFrame | pd.Series | str | os.PathLike):
        with naming(source):
            return require_points(read_table(source), crs=crs)
    values = np.asarray(source)
    if values.ndim != 2 or values.shape[1] != 2:
        raise ValueError(
            "Expected points as a GeoDataFrame, a table with x and y, or an array of shape "
            f"(n, 2), found {type(source).__name__} of shape {values.shape}."
        )
    return require_points(pd.DataFrame(values, columns=["x", "y"]), crs=crs)


def require_points(
    table: pd.DataFrame, x: Hashable = None, y: Hashable = None, crs: Crs | None = None
) -> Points:
    """The points of a table that is of no use without them. See `find_points`."""
    points = find_points(table, x, y, crs)
    if points is None:
        raise ValueError(
            "Expected coordinates, such as columns 'longitude' and 'latitude' or 'x' and 'y', "
            f"found {list_names(table.columns) or 'no columns'}. Name them with x= and y=."
        )
    return points


def find_points(
    table: pd.DataFrame, x: Hashable = None, y: Hashable = None, crs: Crs | None = None
) -> Points | None:
    """Points from the columns ``x`` and ``y``, or else the geometry, or else recognised columns."""
    crs = parse_crs(crs)
    geometries = [name for name, dtype in table.dtypes.items() if dtype.name == "geometry"]
    if geometries and x is None and y is None:
        column = table[getattr(table, "active_geometry_name", None) or geometries[0]]
        points = _from_shapes(column, np.asarray(column), _agreed_crs(column.array.crs, crs))
    elif pair := find_coordinates(table.columns, x, y):
        points = _from_columns(table, *pair, crs)
    elif (name := find_column(table.columns, "geometry")) is not None:
        points = _from_shapes(table[name], _parse_shapes(table[name]), crs)
    else:
        return None
    if points.crs is None:
        points = replace(points, crs=declared_crs(table))
    # Stored geometry with a CRS has been projected since the table's zones were written.
    if not points.in_degrees and (points.crs is None or not geometries):
        points = replace(points, utm_zone=declared_zone(table, points))
        if points.crs is not None and points.crs.utm_zone:
            points.require_zone(points.crs)
    _refuse_swapped(points)
    return points


def _agreed_crs(own: pyproj.CRS | None, given: pyproj.CRS | None) -> pyproj.CRS | None:
    if own is not None and given is not None and not own.equals(given, ignore_axis_order=True):
        raise ValueError(
            f"The points are in {own.name}, but crs= says {given.name}. Leave crs= out: "
            "points are moved to the CRS of the covariates when they are sampled."
        )
    return own or given


def _parse_shapes(column: pd.Series) -> np.ndarray:
    """Shapes from a column of well-known text (WKT) or well-known binary (WKB)."""
    cells = column.to_numpy(object, na_value=None)
    filled = pd.notna(cells)
    first = cells[filled.argmax()] if len(cells) else None
    if isinstance(first, shapely.Geometry):
        return cells
    parse = shapely.from_wkb if isinstance(first, bytes) else shapely.from_wkt
    shapes = parse(cells, on_invalid="ignore")
    unreadable = filled & shapely.is_missing(shapes)
    if unreadable.any():
        raise bad_cell(
            column, unreadable, "a point such as POINT (10.5 45.2)", "Or pass x= and y=."
        )
    return shapes


def _from_shapes(column: pd.Series, shapes: np.ndarray, crs: pyproj.CRS | None) -> Points:
    not_points = shapely.get_num_coordinates(shapes) > 1
    if not_points.any():
        raise bad_cell(column, not_points, "a single point", "Use .explode() or .centroid first.")
    coordinates, rows = shapely.get_coordinates(shapes, return_index=True)
    x, y = np.full((2, len(shapes)), np.nan)
    x[rows], y[rows] = coordinates.T
    return Points(x, y, crs, (column.name,))


def _from_columns(table: pd.DataFrame, x: Hashable, y: Hashable, crs: pyproj.CRS | None) -> Points:
    if not (_claims_degrees(table[x]) and _claims_degrees(table[y])):
        return Points(to_numbers(table[x]), to_numbers(table[y]), crs, (x, y))
    longitudes, longitude_parts = read_degrees(table, x, "ew")
    latitudes, latitude_parts = read_degrees(table, y, "ns")
    points = Points(longitudes, latitudes, crs, (x, y, *longitude_parts, *latitude_parts))
    if crs is None:
        always_degrees = name_key(x) in ("decimallongitude", "xwgs84")
        return points.to_crs(WGS84) if always_degrees or not _in_metres(points) else points
    if crs.is_projected and points.on_globe.mean() > 0.5:
        raise ValueError(
            f"Expected coordinates in {crs.name}, as crs= says, found degrees in "
            f"{list_names([x, y])}. Leave crs= out, as points are moved to the CRS of the "
            "covariates when they are sampled, or name the projected columns with x= and y=."
        )
    return points


def _claims_degrees(column: pd.Series) -> bool:
    has_degree_sign = "°" in str(column.iloc[:20].tolist())
    names_degrees = not {"deg", "degree", "degrees", "grad", "grados"}.isdisjoint(
        name_words(column.name)
    )
    return role_of(column.name) in ("longitude", "latitude") or has_degree_sign or names_degrees


def _in_metres(points: Points) -> bool:
    """Maxent's files call their coordinates longitude and latitude even when these are metres."""
    too_large = np.fmax(abs(points.x), abs(points.y)) > 360
    return bool(too_large.sum() > np.isfinite(points.x).sum() / 2)


def _refuse_swapped(points: Points) -> None:
    if looks_swapped(points):
        names = points.columns
        remedy = f"pass x={names[1]!r}, y={names[0]!r}" if len(names) > 1 else "swap x and y"
        raise ValueError(
            f"Expected latitudes from -90 to 90, found {np.sum(abs(points.y) > 90):,} beyond that. "
            f"Latitude and longitude look swapped: {remedy}, or correct those rows."
        )
