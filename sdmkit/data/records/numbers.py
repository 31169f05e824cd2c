"""Read numbers as people write them, with a decimal comma or with marks between thousands."""

from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sdmkit.data.records.columns import bad_cell

type Text = pa.ChunkedArray

#: What people write in a cell that has no value.
BLANK_WORDS = (
    *("", "-", "–", "--", "."),
    *("na", "n/a", "nan", "null", "<na>", "#n/a", "\\n", "unknown", "doubtful"),
)
# In a survey, "none" and "nd" may also mean an absence, so they are blank only among numbers.
_NO_NUMBER = (*BLANK_WORDS, "none", "nd")
#: For each decimal mark, the mark between thousands that goes with it.
_THOUSANDS = {".": ",", ",": "."}
#: A test that fails on a whole column is slow, so it is first tried on this many cells.
_FIRST_CELLS = 50


def to_numbers(column: pd.Series, decimal: str | None = None) -> np.ndarray:
    """A column as float64, or an error that names the first cell that is not a number.

    ``decimal`` is the mark to assume if the column holds only values like 1,234.
    """
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan)
    text = as_text(column)
    marks = possible_marks(text)
    if not marks:
        fits = max((_fits(text, mark) for mark in _THOUSANDS), key=np.count_nonzero)
        raise bad_cell(column, ~fits, "a number", "Correct the cell or empty it.")
    mark = _choose_mark(text, marks, decimal if _has_comma(text).any() else None)
    if mark is None:
        remedy = "The comma may mark decimals or thousands: save numbers as 1.234 or 1234."
        raise bad_cell(column, _has_comma(text), "an unambiguous number", remedy)
    return _parse(text, mark).to_numpy()


def share_of_numbers(column: pd.Series) -> float:
    """The share of a text column's filled cells that are numbers."""
    text = pc.drop_null(as_text(column.iloc[:1000]))
    return float((_fits(text, ".") | _fits(text, ",")).mean()) if len(text) else 0.0


def convert_numbers(columns: dict[int, Text], separator: str) -> dict[int, pa.ChunkedArray]:
    """Those of a file's columns that hold only numbers, as numbers.

    Whether 1,234 and 1.234 have decimals is settled by the rest of the column, then by the other
    columns, then by the separator. A column that stays ambiguous is left out.
    """
    numbers, with_marks = {}, {}
    for position, text in columns.items():
        plain = _plain_numbers(text)
        if plain is None and possible_marks(_tidy(text[:_FIRST_CELLS])):
            text = _tidy(text)
            plain = _plain_numbers(text)
            if plain is None and possible_marks(text):
                with_marks[position] = text
        if plain is not None:
            numbers[position] = plain
    if not with_marks:
        return numbers

    # Beside decimal commas, the point in 262.750 marks thousands.
    for position, plain in numbers.items():
        if pa.types.is_floating(plain.type):
            with_marks[position] = _tidy(columns[position])
    marks = {position: possible_marks(text) for position, text in with_marks.items()}
    usual_mark = _mark_of_table(marks.values(), separator)
    for position, text in with_marks.items():
        mark = _choose_mark(text, marks[position], usual_mark)
        if mark is not None:
            numbers[position] = _parse(text, mark)
    return numbers


def as_text(column: pd.Series) -> Text:
    """The cells in lower case and with plain digits and signs. Blank ones are null."""
    return _tidy(pa.chunked_array([pa.array(column.astype("string"), pa.string())]))


def possible_marks(text: Text) -> list[str]:
    """The decimal marks with which every cell is a number."""
    return [mark for mark in _THOUSANDS if _fits(text, mark).all()]


def _tidy(text: Text) -> Text:
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.utf8_normalize(pc.replace_substring_regex(text, "[º˚]", "°"), "NFKC")
        text = pc.replace_substring_regex(text, "[−–]", "-")
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    return pc.if_else(pc.is_in(text, pa.array(_NO_NUMBER)), None, text)


def _plain_numbers(text: Text) -> pa.ChunkedArray | None:
    """Integers or floats, if all cells are written as a program would write them."""
    for number_type in (pa.int64(), pa.float64()):
        with suppress(pa.ArrowInvalid):
            text[:_FIRST_CELLS].cast(number_type)
            return text.cast(number_type)
    return None


def _mark_of_table(marks_of_columns: Iterable[list[str]], separator: str) -> str | None:
    """The decimal mark that a table's unambiguous columns agree on."""
    certain = {marks[0] for marks in marks_of_columns if len(marks) == 1}
    if certain == {"."} or (certain == {","} and separator != ","):
        return certain.pop()
    return "," if separator == ";" and not certain else None


def _choose_mark(text: Text, marks: list[str], preferred: str | None) -> str | None:
    if len(marks) < 2:
        return marks[0] if marks else None
    return preferred or (None if _has_comma(text).any() else ".")


def _has_comma(text: Text) -> np.ndarray:
    return pc.match_substring(text, ",").fill_null(False).to_numpy()


def _fits(text: Text, decimal: str) -> np.ndarray:
    """Which cells are blank, or are numbers with this decimal mark."""
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_THOUSANDS[decimal]} '’]\d{{3}})+)"
    number = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?|inf|infinity"
    return pc.match_substring_regex(text, rf"^[+-]?({number})$").fill_null(True).to_numpy()


def _parse(text: Text, decimal: str) -> pa.ChunkedArray:
    digits = pc.replace_substring_regex(text, f"[{_THOUSANDS[decimal]} '’+]", "")
    return pc.replace_substring(digits, ",", ".").cast(pa.float64())
