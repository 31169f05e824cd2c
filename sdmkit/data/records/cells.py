"""Turn the cells of a table, as people type them, into numbers, names and presences."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

MAX_THREADS = 8
_DASHES = ("-", "–", "--", ".")
_NO_ANSWER = (
    "",
    "na",
    "n/a",
    "nan",
    "null",
    "<na>",
    "#n/a",
    "\\n",
    "unknown",
    "doubtful",
    *_DASHES,
)
# In a survey these may as well mean an absence, so there they are refused.
_NO_NUMBER = (*_NO_ANSWER, "none", "nd")
_PRESENCE_WORDS = {
    **dict.fromkeys(("present", "presence", "detected", "yes", "y", "true", "t", "p"), 1.0),
    **dict.fromkeys(("x", "+", "common", "rare", "irregular"), 1.0),
    **dict.fromkeys(("r", "2m", "2a", "2b"), 1.0),  # Braun-Blanquet's cover classes
    **dict.fromkeys(("absent", "absence", "no", "n", "false", "f", "a", "excluded"), 0.0),
    **dict.fromkeys(("notdetected", "not detected", "background"), 0.0),
}
_INVISIBLE = dict.fromkeys(map(ord, "\0\u00ad\u200b\u200e\u200f\u2060\ufeff"))
# After `_tidy_numbers`, which turns ″ into two primes. A last O is west in French and Spanish but
# east in German, so it marks degrees only before minutes or a hemisphere.
_ANGLE = (
    r"^(?P<before>[-+nsew]?) *(?P<degrees>\d+(?:\.\d+)?)(?: *(?P<sign>[°o: ]) *"
    r"(?:(?P<minutes>\d+(?:\.\d+)?)(?: *['′’: ] *(?:(?P<seconds>\d+(?:\.\d+)?) *['′’\"”]*)?)?)?)?"
    r" *(?P<after>[nsew]?)$"
)
# Counts as observers note them: >50, c. 20, 10-20, 100+.
_ESTIMATE = re.compile(r"(?:[<>~≥]=?|ca?\.?)? ?([1-9]\d*)(?: ?[-–] ?\d+|\+)?")
_THOUSANDS = {".": ",", ",": "."}


def tidy_name(name: Any) -> str:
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
    codes, found = _distinct(column)
    names = [tidy_name(name) for name in found]
    # Ligatures and full-width letters stay as typed, unless they would split a species in two.
    plain = {name: unicodedata.normalize("NFKC", name) for name in names}
    spellings = Counter(plain.values())
    names = [plain[name] if spellings[plain[name]] > 1 else name for name in names]
    categories = pd.Index(sorted(set(names) - {""}), dtype=str)
    recode = np.append(categories.get_indexer(names), -1).astype(
        np.min_scalar_type(-len(names) - 2)
    )
    return pd.Categorical.from_codes(recode[codes], categories, validate=False)


def in_use(names: pd.Categorical) -> pd.Categorical:
    """As ``remove_unused_categories``, which is slow because it sorts all the codes."""
    used = np.zeros(len(names.categories) + 1, bool)
    used[names.codes] = True
    return names if used[:-1].all() else names.set_categories(names.categories[used[:-1]])


def to_numbers(column: pd.Series, decimal: str | None = None) -> np.ndarray:
    """A column as float64, or an error that names the first cell that is no number.

    ``decimal`` settles a column of nothing but values like 1,234.
    """
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan)
    text = _tidy_numbers(_as_text(column))
    marks = _possible_marks(text)
    if not marks:
        fits = max((_fits(text, mark) for mark in _THOUSANDS), key=np.count_nonzero)
        raise bad_cell(column, ~fits, "a number", "Correct the cell or empty it.")
    if len(marks) == 2 and decimal is None and (commas := _matches(text, ",", False)).any():
        remedy = "The comma may mark decimals or thousands: save numbers as 1.234 or 1234."
        raise bad_cell(column, commas, "an unambiguous number", remedy)
    if len(marks) == 2 and not _matches(text, ",", False).any():
        decimal = "."
    return _parse(text, decimal if decimal in marks else marks[0]).to_numpy()


def to_degrees(column: pd.Series, hemispheres: str = "nsew") -> np.ndarray:
    """As `to_numbers`, and also from the likes of 45.5°N and 45°30'00"N, in those ``hemispheres``.

    Examples
    --------
    >>> to_degrees(pd.Series(["45°30'S", "10,25 E", "-3.5°"]))
    array([-45.5 ,  10.25,  -3.5 ])
    """
    if pd.api.types.is_numeric_dtype(column):
        return to_numbers(column)
    text = _tidy_numbers(_as_text(column))
    if _possible_marks(text):
        return to_numbers(column, decimal=",")
    parts = pc.extract_regex(pc.replace_substring(text, ",", "."), _ANGLE).to_pylist()
    parts = [
        p if p and (p["before"] + p["after"]).strip("+-") in hemispheres else None for p in parts
    ]
    degrees = np.array([np.nan if part is None else _angle(**part) for part in parts])
    if (bad := np.isnan(degrees) & text.is_valid().to_numpy()).any():
        side = hemispheres[-1].upper()
        raise bad_cell(column, bad, "degrees", f"Write it as -3.5, 3.5°{side} or 3°30'{side}.")
    return degrees


def to_years(column: pd.Series) -> np.ndarray:
    """Years from years or dates. A four-digit year is the same in any order of day and month."""
    if pd.api.types.is_numeric_dtype(column):
        years = to_numbers(column)
        years = np.where(years > 1e7, years // 10_000, years)  # 20240131
        bad = (years > 9999) | ((years > 0) & (years < 100))
    else:
        text = _tidy_numbers(_as_text(column))
        found = pc.extract_regex(text, r"(?:^|\D)(?P<year>[12]\d{3})(?:\D|$|[01]\d[0-3]\d)")
        years = pc.struct_field(found, "year").cast(pa.float64()).to_numpy()
        bad = np.isnan(years) & text.is_valid().to_numpy()
    if bad.any():
        raise bad_cell(column, bad, "a year of four digits", "Write dates as 2024-01-31.")
    return years


def to_presence(column: pd.Series) -> np.ndarray:
    """Amounts from numbers and from words like "absent": 0 for absence, NaN for no answer."""
    amounts, unknown = read_presence(column)
    if unknown.any():
        expected = "present, absent, 1, 0 or a count"
        raise bad_cell(column, unknown, expected, "Correct the cell or empty it.")
    return amounts


def read_presence(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The amounts of `to_presence`, and which cells could not be understood."""
    if pd.api.types.is_numeric_dtype(column):
        amounts = to_numbers(column)
    else:
        codes, found = _distinct(column)
        amounts = np.array([*map(_amount, found), np.nan], np.float32)[codes]
    return amounts, (amounts < 0) | np.isinf(amounts)


def share_of_numbers(column: pd.Series) -> float:
    """The share of a text column's filled cells that are numbers."""
    text = pc.drop_null(_tidy_numbers(_as_text(column.iloc[:1000])))
    return float((_fits(text, ".") | _fits(text, ",")).mean()) if len(text) else 0.0


def bad_cell(column: pd.Series, bad: np.ndarray, expected: str, remedy: str) -> ValueError:
    """An error that points at the first of the ``bad`` cells."""
    row, others = int(bad.argmax()), int(bad.sum()) - 1
    return ValueError(
        f"Expected {expected} in column {column.name!r}, found {str(column.iloc[row])[:60]!r} in "
        f"data row {row + 1}{f' and the like in {others:,} more' if others else ''}. {remedy}"
    )


def infer_numbers(table: pa.Table, names: Iterable[Hashable], separator: str) -> pa.Table:
    """Convert those of the named text columns that hold only numbers.

    Whether 1,234 and 1.234 have decimals is settled by the rest of the column, then by the other
    columns, then by the separator. A column that stays ambiguous stays text.
    """
    names = set(names)
    columns = dict(enumerate(table.columns))
    places = [place for place, name in enumerate(table.column_names) if name in names]
    with ThreadPoolExecutor(min(pa.cpu_count(), MAX_THREADS)) as pool:
        found = dict(zip(places, pool.map(_infer, map(columns.get, places)), strict=True))
    numbers = {place: column for place, column in found.items() if column is not None}
    local = {
        place: numbers.pop(place) for place in list(numbers) if numbers[place].type == pa.string()
    }
    if local:
        pointed = (place for place, plain in numbers.items() if pa.types.is_floating(plain.type))
        local |= {place: _tidy_numbers(columns[place]) for place in pointed}
        numbers |= _local_numbers(local, separator)
    return pa.table(list((columns | numbers).values()), names=table.column_names)


def _infer(text: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Plain numbers as numbers, numbers in a local style as tidied text, or else None."""
    if (plain := plain_numbers(text)) is not None:
        return plain
    if not _possible_marks(_tidy_numbers(text[:50])):
        return None
    text = _tidy_numbers(text)
    if (plain := plain_numbers(text)) is not None:
        return plain
    return text if _possible_marks(text) else None


def _local_numbers(texts: dict[int, pa.ChunkedArray], separator: str) -> dict[int, Any]:
    possible = {place: _possible_marks(text) for place, text in texts.items()}
    agreed = _table_mark(possible.values(), separator)
    numbers = {}
    for place, marks in possible.items():
        if len(marks) == 1:
            numbers[place] = _parse(texts[place], marks[0])
        elif marks and (agreed or not _matches(texts[place], ",", False).any()):
            numbers[place] = _parse(texts[place], agreed or ".")
    return numbers


def _table_mark(possible: Iterable[list[str]], separator: str) -> str:
    """The decimal mark that a table's unambiguous columns agree on, or "" if they don't."""
    certain = {marks[0] for marks in possible if len(marks) == 1}
    if certain == {"."} or (certain == {","} and separator != ","):
        return certain.pop()
    return "," if separator == ";" and not certain else ""


def plain_numbers(text: Any) -> Any:
    """Arrow text as integers or floats, or None unless all are written as a program would."""
    for kind in (pa.int64(), pa.float64()):
        try:
            text[:50].cast(kind)  # a failing cast is slow, so let it fail on a few cells
            return text.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def _distinct(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each cell's place among the values in use, or -1 if it is missing, and those values."""
    if column.dtype != "category":
        codes, found = pd.factorize(column)
        return codes, found.tolist()
    used = in_use(column.array)
    return used.codes, used.categories.tolist()


def _as_text(column: pd.Series) -> pa.ChunkedArray:
    return pa.chunked_array([pa.array(column.astype("string"), pa.string())])


def _tidy_numbers(text: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.utf8_normalize(pc.replace_substring_regex(text, "[º˚]", "°"), "NFKC")
        text = pc.replace_substring_regex(text, "[−–]", "-")
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    return pc.if_else(pc.is_in(text, pa.array(_NO_NUMBER)), None, text)


def _matches(text: pa.ChunkedArray, pattern: str, missing: bool) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).fill_null(missing).to_numpy()


def _fits(text: pa.ChunkedArray, decimal: str) -> np.ndarray:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_THOUSANDS[decimal]} '’]\d{{3}})+)"
    number = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?|inf|infinity"
    return _matches(text, rf"^[+-]?({number})$", True)


def _possible_marks(text: pa.ChunkedArray) -> list[str]:
    return [mark for mark in _THOUSANDS if _fits(text, mark).all()]


def _parse(text: pa.ChunkedArray, decimal: str) -> pa.ChunkedArray:
    digits = pc.replace_substring_regex(text, f"[{_THOUSANDS[decimal]} '’+]", "")
    return pc.replace_substring(digits, ",", ".").cast(pa.float64())


def _angle(before: str, degrees: str, sign: str, minutes: str, seconds: str, after: str) -> float:
    sixtieths = float(minutes or 0), float(seconds or 0)
    if (before and after) or max(sixtieths) >= 60 or (sign == "o" and not minutes + after):
        return np.nan
    size = float(degrees) + sixtieths[0] / 60 + sixtieths[1] / 3600
    return -size if before + after in ("-", "s", "w") else size


def _amount(cell: Any) -> float:
    """The amount that a cell stands for, or -1 if it stands for none."""
    word = tidy_name(cell).lower()
    if re.fullmatch(r"\d+([.,]\d+)?", word):
        return float(word.replace(",", "."))
    if estimate := _ESTIMATE.fullmatch(word):
        return float(estimate[1])
    return np.nan if word in _NO_ANSWER else _PRESENCE_WORDS.get(word, -1)
