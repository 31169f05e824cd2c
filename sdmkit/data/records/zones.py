"""What the other columns of a table say about its projection: a UTM zone or an EPSG code."""

import re

import numpy as np
import pandas as pd
lazy import pyproj

from sdmkit.core.names import list_names
from sdmkit.data.crs import parse_crs
from sdmkit.data.records.columns import name_key
from sdmkit.data.records.points import Points
from sdmkit.data.records.presences import short_vocabulary

_ZONE_NAMES = re.compile(r"(utm|mga|grid)?(zone|zona|huso|fuso|fuseau|sone)(utm|no|number)?|utmz?")
_BAND_NAMES = re.compile(r"(utm|zone|lat|latitude)(band|letter)|(utm)?hemisphere")
_ZONE = r"(?i)^\s*(?:utm|zone)?\s*(?P<number>\d\d?)(?:\.0)?\s*(?P<letter>[c-x]?)(?:orth|outh)?\s*$"


def declared_crs(table: pd.DataFrame) -> pyproj.CRS | None:
    """The CRS in a column such as ``EPSG``."""
    for name, column in table.items():
        if name_key(name) not in ("epsg", "epsgcode", "srid", "crs"):
            continue
        found = [re.fullmatch(r"(?:epsg)?(\d{4,6})", word) for word in short_vocabulary(column)]
        codes = sorted({int(match[1]) for match in found if match})
        if len(codes) > 1:
            raise _several(f"the EPSG codes {list_names(codes)}", name)
        if codes:
            return parse_crs(codes[0])
    return None


def declared_zone(table: pd.DataFrame, points: Points) -> str | None:
    """The one UTM zone that the table names, as "33N", "33S" or "33". It does not give a CRS."""
    could_be_utm = (points.x > 1e5) & (points.x < 9e5) & (points.y >= 0) & (points.y <= 1e7)
    if could_be_utm.sum() <= points.known.sum() / 2:
        return None
    for name, column in table.items():
        if not _ZONE_NAMES.fullmatch(name_key(name)):
            continue
        zones = pd.Series(column.dropna().unique()).astype(str).str.extract(_ZONE).dropna()
        numbers = np.unique(zones["number"].astype(int))
        # Zones of a study area are counted from 0 or 1, where UTM zones lie in the Pacific.
        if (
            not len(numbers)
            or numbers[-1] > 60
            or (numbers[0] <= 1 and "utm" not in name_key(name))
        ):
            continue
        if len(numbers) > 1:
            raise _several(f"the UTM zones {list_names(numbers.astype(str))}", name)
        letters = set(zones["letter"].str.lower()) | _band_letters(table)
        # The bands before N are south of the equator. Beside N, an S is taken to mean south too.
        is_south = any("c" <= letter < "n" for letter in letters)
        is_north = any(letter >= "n" and letter != "s" for letter in letters)
        if "n" in letters and (is_south or "s" in letters):
            raise _several("UTM coordinates from both sides of the equator", name)
        if letters - {""} == {"s"}:  # south, unless the points lie in band S, at 32° to 40° N
            is_south = not 3.5e6 < np.nanmedian(points.y) < 4.5e6
        side = "" if is_south == is_north else "S" if is_south else "N"
        return f"{numbers[0]}{side}"
    return None


def _band_letters(table: pd.DataFrame) -> set[str]:
    columns = [column for name, column in table.items() if _BAND_NAMES.fullmatch(name_key(name))]
    words = {word for column in columns for word in short_vocabulary(column)}
    return {word[0] for word in words if re.fullmatch("[c-x]|(nor|s[ou]).*", word)}


def _several(found: str, name: object) -> ValueError:
    return ValueError(
        f"Expected coordinates in one CRS, found {found}. Read each part with its own crs= and "
        f"join them, or remove the column {name!r} if it is not about these coordinates."
    )
