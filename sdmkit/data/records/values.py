"""Turn the cells of a table, as people type them, into names, degrees and years."""

import unicodedata
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sdmkit.data.records.columns import bad_cell, role_of
from sdmkit.data.records.numbers import as_text, possible_marks, to_numbers

_INVISIBLE = dict.fromkeys(map(ord, "\0\u00ad\u200b\u200e\u200f\u2060\ufeff"))
_EXCEL_1970 = 25_569
# After `as_text`, which turns ″ into two primes. A last O is west in French and Spanish but
# east in German, so it marks degrees only before minutes or a hemisphere.
_ANGLE = (
    r"^(?P<before>[-+nsew]?) *(?P<degrees>\d+(?:\.\d+)?)(?: *(?P<sign>[°o: ]) *"
    r"(?:(?P<minutes>\d+(?:\.\d+)?)(?: *['′’: ] *(?:(?P<seconds>\d+(?:\.\d+)?) *['′’\"”]*)?)?)?)?"
    r" *(?P<after>[nsew]?)$"
)


def tidy_name(name: object) -> str:
    r"""A name in one Unicode form and without stray spaces. A numeric id becomes its digits.

    Examples
    --------
    >>> tidy_name(" Abies\u00a0 alba"), tidy_name(12.0), tidy_name("007")
    ('Abies alba', '12', '007')
    """
    if isinstance(name, float | np.floating) and name.is_integer():
        name = int(name)
    text = str(name)
    if not text.isascii() or "\0" in text:
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(text.split())


def to_names(column: pd.Series) -> pd.Categorical:
    """Tidied names with sorted categories. Only an empty cell is missing."""
    codes, found = distinct_values(column)
    names = [tidy_name(name) for name in found]
    # Ligatures and full-width letters stay as typed, unless they would split a species in two.
    plain = {name: unicodedata.normalize("NFKC", name) for name in names}
    spellings = Counter(plain.values())
    names = [plain[name] if spellings[plain[name]] > 1 else name for name in names]
    categories = pd.Index(sorted(set(names) - {""}), dtype=str)
    # The code of a missing cell is -1, which selects the -1 that is appended here.
    recode = np.append(categories.get_indexer(names), -1).astype(np.int32)
    return pd.Categorical.from_codes(recode[codes], categories, validate=False)


def without_unused(names: pd.Categorical) -> pd.Categorical:
    """As ``remove_unused_categories``, which is slow because it sorts all the codes."""
    used = np.zeros(len(names.categories) + 1, bool)
    used[names.codes] = True
    return names if used[:-1].all() else names.set_categories(names.categories[used[:-1]])


def to_degrees(column: pd.Series, hemispheres: str = "nsew") -> np.ndarray:
    """Degrees from numbers or from text such as 45°30'00"N, in the allowed ``hemispheres``.

    Examples
    --------
    >>> to_degrees(pd.Series(["45°30'S", "10,25 E", "-3.5°"]))
    array([-45.5 ,  10.25,  -3.5 ])
    """
    if pd.api.types.is_numeric_dtype(column):
        return to_numbers(column)
    text = as_text(column)
    if possible_marks(text):
        return to_numbers(column, decimal=",")
    parts = pc.extract_regex(pc.replace_substring(text, ",", "."), _ANGLE).to_pylist()
    degrees = np.array([_angle(hemispheres, **part) if part else np.nan for part in parts])
    bad = np.isnan(degrees) & text.is_valid().to_numpy()
    if bad.any():
        side = hemispheres[-1].upper()
        raise bad_cell(column, bad, "degrees", f"Write it as -3.5, 3.5°{side} or 3°30'{side}.")
    return degrees


def to_years(column: pd.Series) -> np.ndarray:
    """Years from years or dates. A four-digit year is the same in any order of day and month."""
    if pd.api.types.is_numeric_dtype(column):
        years = to_numbers(column)
        years = np.where(years > 1e7, years // 10_000, years)  # 20240131
        # R counts days from 1970, so only a larger number is surely a day as Excel counts it.
        if role_of(column.name) == "date" and (years > _EXCEL_1970).any():
            is_day = (years > 9999) & (years < 3 * _EXCEL_1970)
            days = pd.to_datetime(np.where(is_day, years, 0), unit="D", origin="1899-12-30")
            years = np.where(is_day, days.year, years)
        bad = (years > 9999) | ((years > 0) & (years < 100))
    else:
        text = as_text(column)
        found = pc.extract_regex(text, r"(?:^|\D)(?P<year>[12]\d{3})(?:\D|$|[01]\d[0-3]\d)")
        years = pc.struct_field(found, "year").cast(pa.float64()).to_numpy()
        bad = np.isnan(years) & text.is_valid().to_numpy()
    if bad.any():
        raise bad_cell(column, bad, "a year of four digits", "Write dates as 2024-01-31.")
    return years


def distinct_values(column: pd.Series) -> tuple[np.ndarray, list[object]]:
    """Each cell's position among the values in use, or -1 if it is missing, and those values."""
    if column.dtype != "category":
        codes, found = pd.factorize(column)
        return codes, found.tolist()
    used = without_unused(column.array)
    return used.codes, used.categories.tolist()


def _angle(
    hemispheres: str, before: str, degrees: str, sign: str, minutes: str, seconds: str, after: str
) -> float:
    sixtieths = float(minutes or 0), float(seconds or 0)
    side_is_clear = not (before and after) and (before + after).strip("+-") in hemispheres
    ends_in_o = sign == "o" and not minutes + after
    if not side_is_clear or ends_in_o or max(sixtieths) >= 60:
        return np.nan
    size = float(degrees) + sixtieths[0] / 60 + sixtieths[1] / 3600
    return -size if before + after in ("-", "s", "w") else size
