"""Where the rows of a table lie: their coordinates, their CRS, and which can't be right."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
lazy import pyproj
lazy import shapely

from sdmkit.core.names import list_names
from sdmkit.data.records.cells import bad_cell, to_degrees, to_numbers
from sdmkit.data.records.columns import find_column, find_coordinates, name_key, role_of
lazy from sdmkit.data.records.deferred_points import make_points

#: Names for a column of N and S, or E and W, that is no aspect.
_HEMISPHERE = re.compile("hemi|lat|lon|^ns$|^ew$|^unnamed")


@dataclass(frozen=True)
class Locations:
    """Coordinates, NaN where missing; a ``pyproj.CRS`` or None; the columns they came from."""

    x: np.ndarray
    y: np.ndarray
    crs: Any
    columns: tuple[Hashable, ...]

    def faults(self) -> dict[str, np.ndarray]:
        """Reason to the rows that can't be put on a map for that reason."""
        impossible = np.isinf(self.x) | np.isinf(self.y)
        if self.crs is not None and self.crs.is_geographic:
            impossible |= ~_on_earth(self.x, self.y)
        return {
            "no coordinates": np.isnan(self.x) | np.isnan(self.y),
            "coordinates are 0, 0": (self.x == 0) & (self.y == 0),
            "impossible coordinates": impossible,
        }

    def as_geometry(self, rows: np.ndarray) -> Any:
        return make_points(self.x[rows], self.y[rows], self.crs)


def locate(
    table: pd.DataFrame, x: Hashable | None, y: Hashable | None, crs: Any
) -> Locations | None:
    """From the columns ``x`` and ``y``, or else the geometry, or else recognised columns."""
    crs = _parse_crs(crs)
    shapes = [name for name, dtype in table.dtypes.items() if dtype.name == "geometry"]
    if shapes and x is None and y is None:
        name = getattr(table, "active_geometry_name", None) or shapes[0]
        return _from_geometry(table[name], table[name].array, crs)
    if pair := find_coordinates(table.columns, x, y):
        return _from_columns(table, pair, crs)
    if (name := find_column(table.columns, "geometry")) is not None:
        return _from_geometry(table[name], _parse_shapes(table[name]), crs)
    return None


def require_locations(
    table: pd.DataFrame, x: Hashable | None, y: Hashable | None, crs: Any
) -> Locations:
    """As `locate`, for a table that is of no use without coordinates."""
    if (locations := locate(table, x, y, crs)) is None:
        raise ValueError(
            "Expected coordinates, such as columns 'longitude' and 'latitude' or 'x' and 'y', "
            f"found {list_names(table.columns) or 'no columns'}. Name them with x= and y=."
        )
    return locations


def _parse_crs(crs: Any) -> Any:
    if crs is None:
        return None
    try:
        return pyproj.CRS.from_user_input(crs)
    except pyproj.exceptions.CRSError as error:
        raise ValueError(f'Expected a CRS such as "EPSG:4326", found {crs!r}.') from error


def _parse_shapes(column: pd.Series) -> np.ndarray:
    cells = column.to_numpy(object, na_value=None)
    filled = pd.notna(cells)
    first = cells[filled.argmax()] if len(cells) else None
    if isinstance(first, shapely.Geometry):
        return cells
    parse = shapely.from_wkb if isinstance(first, bytes) else shapely.from_wkt
    shapes = parse(cells, on_invalid="ignore")
    if (bad := filled & shapely.is_missing(shapes)).any():
        raise bad_cell(column, bad, "a point such as POINT (10.5 45.2)", "Or pass x= and y=.")
    return shapes


def _from_geometry(column: pd.Series, shapes: Any, crs: Any) -> Locations:
    own = getattr(shapes, "crs", None)
    if own is not None and crs is not None and not own.equals(crs, ignore_axis_order=True):
        raise ValueError(
            f"The points are in {own.name}, but crs= says {crs.name}. Leave crs= out: "
            "points are moved to the CRS of the covariates when they are sampled."
        )
    crs = crs if own is None else own
    if pending := getattr(shapes, "pending", None):  # see deferred_points
        return _checked(Locations(pending[0].copy(), pending[1].copy(), crs, (column.name,)))
    shapes = np.asarray(shapes)
    if (bad := shapely.get_num_coordinates(shapes) > 1).any():
        raise bad_cell(column, bad, "a single point", "Use .explode() or .centroid first.")
    xy = np.full((2, len(shapes)), np.nan)
    points, rows = shapely.get_coordinates(shapes, return_index=True)
    xy[:, rows] = points.T
    return _checked(Locations(xy[0], xy[1], crs, (column.name,)))


def _from_columns(table: pd.DataFrame, pair: tuple[Hashable, Hashable], crs: Any) -> Locations:
    in_degrees = all(
        role_of(name) in ("longitude", "latitude") or "°" in str(table[name].iloc[:20].tolist())
        for name in pair
    )
    if in_degrees:
        x, y = _signed_degrees(table, pair[0], "ew"), _signed_degrees(table, pair[1], "ns")
    else:
        _require_one_zone(table)
        x, y = (to_numbers(table[name]) for name in pair)
    by_definition = name_key(pair[0]) in ("decimallongitude", "xwgs84")
    if crs is None and in_degrees and (by_definition or not _in_metres(x, y)):
        crs = _parse_crs("EPSG:4326")
    elif crs is not None and crs.is_projected and in_degrees and _on_earth(x, y).mean() > 0.5:
        raise ValueError(
            f"Expected coordinates in {crs.name}, as crs= says, found degrees in "
            f"{list_names(pair)}. Leave crs= out, as points are moved to the CRS of the covariates "
            "when they are sampled, or name the projected columns with x= and y=."
        )
    return _checked(Locations(x, y, crs, pair))


def _signed_degrees(table: pd.DataFrame, name: Hashable, hemispheres: str) -> np.ndarray:
    """The hemisphere may also stand in the header, as in "Latitude (°S)", or in the next column."""
    degrees = to_degrees(table[name], hemispheres)
    if re.search(rf"[(\[]\s*[°º]?\s*({hemispheres[1]}|south|west)[)\]]", str(name), re.IGNORECASE):
        return degrees if (degrees < 0).any() else -degrees
    after = list(table.columns).index(name) + 1
    for label, column in table.iloc[:, after : after + 1].items():
        if column.dtype.kind == "O" and _HEMISPHERE.search(name_key(label)):
            letters = column.astype("string").str.strip().str.lower()
            return np.where(letters.isin([hemispheres[1]]), -abs(degrees), degrees)
    return degrees


def _require_one_zone(table: pd.DataFrame) -> None:
    for name, column in table.items():
        if name_key(name) == "utmzone":
            zones = column.astype("string").str.extract(r"(\d+)")[0].dropna().unique()
            if len(zones) > 1:
                raise ValueError(
                    f"Expected coordinates in one CRS, found the UTM zones {list_names(zones)}. "
                    f"Read each zone with its own crs= and join them, or remove {name!r}."
                )


def _in_metres(x: np.ndarray, y: np.ndarray) -> bool:
    """Maxent's files call their coordinates longitude and latitude even when these are metres."""
    return bool(np.count_nonzero(np.fmax(abs(x), abs(y)) > 360) > np.isfinite(x).sum() / 2)


def _on_earth(longitude: np.ndarray, latitude: np.ndarray) -> np.ndarray:
    return (longitude >= -360) & (longitude <= 360) & (latitude >= -90) & (latitude <= 90)


def _checked(locations: Locations) -> Locations:
    """Raise if latitudes are beyond the poles, in more than a slip, and swapping mends all."""
    if locations.crs is None or not locations.crs.is_geographic:
        return locations
    x, y = locations.x, locations.y
    as_given, swapped = _on_earth(x, y), _on_earth(y, x)
    beyond = np.count_nonzero(swapped & ~as_given)
    # A few such rows are slips, and so is any number if others are right only as they stand.
    if beyond < max(min(3, len(y) / 2), len(y) / 100, 1) or (as_given & ~swapped).any():
        return locations
    names = locations.columns
    remedy = f"pass x={names[1]!r}, y={names[0]!r}" if len(names) == 2 else "swap x and y"
    raise ValueError(
        f"Expected latitudes from -90 to 90, found {beyond:,} beyond that. Latitude and "
        f"longitude look swapped: {remedy}, or correct those rows."
    )
