"""Longitudes and latitudes whose minutes, seconds or hemisphere stand in other columns."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from sdmkit.data.records.columns import bad_cell, name_key, name_words
from sdmkit.data.records.numbers import as_text, to_numbers
from sdmkit.data.records.values import to_degrees

#: Each axis is known by the letters of its hemispheres, the positive one first.
_AXIS_NAMES = {"ew": "(lon|long|longitude?|lng|x)", "ns": "(lat|latitude?|y)"}
_SIDES = {
    "ew": (
        ("e", "east", "eastern", "est", "este", "ost"),
        ("w", "west", "western", "ouest", "oeste"),
    ),
    "ns": (
        ("n", "north", "northern", "nord", "norte"),
        ("s", "south", "southern", "sud", "sur", "sul"),
    ),
}
_DIRECTION = "dir|direction|ref|card|cardinal|side|sign"
_DEGREES = "d|deg|degrees?|grad|grados|graus"
_MINUTES = "(dec|decimal)?(m|mm|mins?|minutes?|minuten|minutos?)(dec|decimal)?"
_SECONDS = "(dec|decimal)?(s|ss|secs?|seconds?|secondes|sek|sekunden|seg|segundos?)(dec|decimal)?"


def read_degrees(
    table: pd.DataFrame, name: Hashable, axis: str
) -> tuple[np.ndarray, list[Hashable]]:
    """Decimal degrees, and the other columns that gave them. The ``axis`` is "ew" or "ns"."""
    degrees = to_degrees(table[name], axis)
    position = list(table.columns).index(name)
    parts = _minutes_and_seconds(table, position, axis)
    is_split = bool(parts) and (degrees == np.rint(degrees)).sum() > np.isfinite(degrees).sum() / 2
    needs_side = is_split and not (degrees < 0).any()
    sign, sides = _hemisphere(table, position + len(parts), axis, needs_side)
    if re.search(rf"[(\[]\s*[°º]?\s*({axis[1]}|south|west)[)\]]", str(name), re.IGNORECASE):
        sign = np.full(len(table), 1 if (degrees < 0).any() else -1)
    if is_split:
        degrees = _with_fraction(table[name], degrees, parts, has_side=sign != 0)
    return np.where(sign < 0, -abs(degrees), degrees), [*(part.name for part in parts), *sides]


def _header_keys(table: pd.DataFrame) -> list[str]:
    # A header that is repeated gets a number from pandas and R.
    return [name_key(name).rstrip("0123456789") for name in table.columns]


def _minutes_and_seconds(table: pd.DataFrame, position: int, axis: str) -> list[pd.Series]:
    """Columns such as ``lat_min`` anywhere, or such as ``min`` directly after the degrees."""
    keys = _header_keys(table)
    axis_name = _AXIS_NAMES[axis]
    if any(re.fullmatch(f"{axis_name}max|max{axis_name}", key) for key in keys):
        return []  # then "min" is the minimum
    stem = re.sub(f"({_DEGREES})$", "", keys[position])
    parts: list[pd.Series] = []
    for unit, sign in ((_MINUTES, "['′]"), (_SECONDS, "(\"|″|'')")):
        named = f"(gps)?({axis_name}{unit}|{unit}{axis_name})"
        found = [place for place, key in enumerate(keys) if re.fullmatch(named, key)]
        after = position + len(parts) + 1
        if not found and after < len(keys):
            is_sign = re.fullmatch(f"(?i){axis_name}?[ _(]*{sign}\\)?", str(table.columns[after]))
            found = [after] if is_sign or re.fullmatch(f"({stem})?{unit}", keys[after]) else []
        if not found:
            break
        parts.append(table.iloc[:, found[0]])
    return parts


def _with_fraction(
    column: pd.Series, degrees: np.ndarray, parts: list[pd.Series], has_side: np.ndarray
) -> np.ndarray:
    is_whole = degrees == np.rint(degrees)  # beside decimal degrees, minutes only repeat them
    fraction, is_negative = np.zeros(len(degrees)), np.signbit(degrees)
    for part, per_degree in zip(parts, (60, 3600), strict=False):
        sixtieths = np.where(is_whole, np.nan_to_num(to_numbers(part)), 0)
        if (too_large := abs(sixtieths) > 60).any():
            remedy = f"Correct it, or rename the column if it is not a part of {column.name!r}."
            raise bad_cell(part, too_large, "minutes or seconds up to 60", remedy)
        fraction += abs(sixtieths) / per_degree
        is_negative |= sixtieths < 0
    # Spreadsheets and parsers turn -0 into 0.
    unsigned = (degrees == 0) & (fraction > 0) & ~is_negative & ~has_side
    if unsigned.any():
        remedy = "0 has no sign, so add a column 'hemisphere', or give decimal degrees."
        raise bad_cell(column, unsigned, "degrees with their hemisphere", remedy)
    return np.where(is_negative, -1, 1) * (abs(degrees) + fraction)


def _hemisphere(
    table: pd.DataFrame, last_position: int, axis: str, needs_side: bool
) -> tuple[np.ndarray, list[Hashable]]:
    """1 for north or east, -1 for south or west, or 0 if unknown, and the column that says so."""
    keys = _header_keys(table)
    for position, (name, column) in enumerate(table.items()):
        # A name such as "direction" may be that of a flight. It counts only after unsigned
        # degrees and minutes, or after each of the two coordinates, as in "lat,dir,lon,dir".
        is_paired = keys[position % 2 :: 2].count(keys[position]) == 2
        completes_it = (
            position == last_position + 1
            and (needs_side or is_paired)
            and re.fullmatch(f"(unnamed|{_DIRECTION})?", keys[position])
        )
        is_named = _names_a_hemisphere(name, position - last_position, axis)
        if column.dtype.kind != "O" or not (is_named or completes_it):
            continue
        cells = as_text(column).to_pandas().str.strip("°. ")
        # One column may hold both sides, as in SW.
        cells = cells.str.replace("^([ns])([ew])$", r"\1" if axis == "ns" else r"\2", regex=True)
        positive, negative = (cells.isin(words).to_numpy() for words in _SIDES[axis])
        # O is west in French and Spanish, and east in German.
        if (positive | negative).any() or (axis == "ew" and cells.eq("o").any()):
            if (other := cells.notna().to_numpy() & ~positive & ~negative).any():
                raise bad_cell(column, other, " or ".join(axis.upper()), "Correct the cell.")
            return positive.astype(int) - negative, [name]
    return np.zeros(len(table), int), []


def _names_a_hemisphere(name: Hashable, columns_after: int, axis: str) -> bool:
    """Under another name, N and S may be the aspect of a slope."""
    key, axis_name = name_key(name), _AXIS_NAMES[axis]
    side = f"hem|hemi|hemis[pf].*|{axis}|{axis[::-1]}|{axis[0]}or{axis[1]}|northsouth|eastwest"
    with_axis = f"{axis_name}({side}|{_DIRECTION}|h)|({side}|{_DIRECTION}){axis_name}"
    if re.fullmatch(f"(gps)?({side}|{with_axis})\\d*", key):
        return True
    names_the_axis = any(re.fullmatch(axis_name, word) for word in name_words(name))
    return abs(columns_after) == 1 and names_the_axis
