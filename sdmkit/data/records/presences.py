"""Whether a row of a table says that a species was found."""

import re
from collections.abc import Collection, Hashable
from typing import Literal

import numpy as np
import pandas as pd

from sdmkit.data.records.columns import bad_cell, find_column, name_key, role_of
from sdmkit.data.records.numbers import BLANK_WORDS, to_numbers
from sdmkit.data.records.values import distinct_values, tidy_name

#: The name of the presence column. None looks for one, and False says that there is none.
type PresenceOption = Hashable | Literal[False] | None

_PRESENCE_WORDS = {
    **dict.fromkeys(("present", "presence", "detected", "yes", "y", "true", "t", "p"), 1.0),
    **dict.fromkeys(("x", "+", "common", "rare", "irregular"), 1.0),
    **dict.fromkeys(("r", "2m", "2a", "2b"), 1.0),  # Braun-Blanquet's cover classes
    **dict.fromkeys(("absent", "absence", "no", "n", "false", "f", "a", "excluded"), 0.0),
    **dict.fromkeys(("notdetected", "not detected", "background"), 0.0),
}
# Counts as observers note them: >50, c. 20, 10-20, 100+.
_ESTIMATE = re.compile(r"(?:[<>~≥]=?|ca?\.?)? ?([1-9]\d*)(?: ?[-–] ?\d+|\+)?")


def to_presence(column: pd.Series) -> np.ndarray:
    """Amounts from numbers and from words like "absent": 0 for absence, NaN for a blank."""
    amounts, unreadable = read_presence(column)
    if unreadable.any():
        expected = "present, absent, 1, 0 or a count"
        raise bad_cell(column, unreadable, expected, "Correct the cell or empty it.")
    return amounts


def read_presence(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The amounts of `to_presence`, and which cells could not be understood."""
    if pd.api.types.is_numeric_dtype(column):
        amounts = to_numbers(column)
    else:
        codes, found = distinct_values(column)
        amounts = np.array([*map(_amount, found), np.nan], np.float32)[codes]
    return amounts, (amounts < 0) | np.isinf(amounts)


def _amount(cell: object) -> float:
    """The amount that a cell stands for, or -1 if it stands for none."""
    word = tidy_name(cell).lower()
    if re.fullmatch(r"\d+([.,]\d+)?", word):
        return float(word.replace(",", "."))
    if estimate := _ESTIMATE.fullmatch(word):
        return float(estimate[1])
    return np.nan if word in BLANK_WORDS else _PRESENCE_WORDS.get(word, -1)


def find_presence(
    table: pd.DataFrame, given: PresenceOption, others: Collection[Hashable] = ()
) -> Hashable | None:
    """The column, not among ``others``, that tells presences from absences, or None."""
    if given is False:
        return None
    columns = [name for name in table.columns if name not in others]
    if (name := find_column(columns, "presence", given)) is not None:
        return name
    flags = [name for name in columns if role_of(name) == "flag" and holds_yes_or_no(table[name])]
    counts = [name for name in columns if role_of(name) == "count"]
    counts = [name for name in counts if not read_presence(table[name])[1].any()]
    found = find_column(flags, "flag") or find_column(counts, "count")
    if found is None:
        _refuse_unread_absences(table, columns)
    return found


def _refuse_unread_absences(table: pd.DataFrame, columns: list[Hashable]) -> None:
    """One odd cell must not disqualify a column, and so turn all its absences into presences."""
    for name in columns:
        if name_key(name) in ("absent", "absence", "isabsent") and holds_yes_or_no(table[name]):
            raise ValueError(
                f"Expected a column that marks presences, found {name!r}. Turn it into one called "
                "'presence', or pass presence=False if every row is a presence."
            )
        if role_of(name) not in ("flag", "count"):
            continue
        amounts, unreadable = read_presence(table[name])
        odd = unreadable
        if role_of(name) == "count":  # on the DAFOR scale, A and F are no absences
            doubtful = (table[name].astype(str) == "0").any()
        else:  # fractions are measurements, such as lead under the name Pb
            odd = unreadable | (amounts > 1)
            measured = (amounts[~unreadable] % 1 > 0).any()
            doubtful = (amounts == 0).any() and unreadable.mean() <= 0.5 and not measured
        if doubtful:
            remedy = (
                f"Correct it, or pass presence={name!r} if it is a count, or presence=False if "
                "every row is a presence."
            )
            raise bad_cell(table[name], odd, "a presence or an absence", remedy)


def read_amounts(table: pd.DataFrame, column: Hashable | None) -> np.ndarray:
    """What the presence column says of each row; 1 for all where there is none."""
    return np.ones(len(table), np.int8) if column is None else to_presence(table[column])


def presence_faults(table: pd.DataFrame, column: Hashable | None) -> dict[str, np.ndarray]:
    """The rows that are absences, and those left blank where others say yes or no."""
    amounts = read_amounts(table, column)
    # Databases leave the count and the status of a plain record empty.
    optional = role_of(column) == "count" or name_key(column).endswith("occurrencestatus")
    blank = np.zeros(len(table), bool) if optional else np.isnan(amounts)
    return {"absent": amounts == 0, "presence not stated": blank & ~blank.all()}


def holds_yes_or_no(column: pd.Series) -> bool:
    """Whether a column has filled cells, and each is 0, 1 or a word for one of them."""
    if column.dtype.name == "geometry":
        return False
    amounts, _ = read_presence(column)
    stated = amounts[~np.isnan(amounts)]
    return len(stated) > 0 and bool(((stated == 0) | (stated == 1)).all())
