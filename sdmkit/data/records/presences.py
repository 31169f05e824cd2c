"""Whether a row of a table says that a species was found."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from sdmkit.data.records.columns import bad_cell, name_key, role_of
from sdmkit.data.records.numbers import BLANK_WORDS, to_numbers
from sdmkit.data.records.values import distinct_values, tidy_name

#: Words that can only be about presence, as `name_key` spells them.
PRESENCE_WORDS = {
    *("present", "presence", "presences", "pres", "detected", "detection", "found", "observed"),
    *("seen", "occupied", "occurrence", "presente", "presencia", "presenca", "presenza"),
    *("anwesend", "vorhanden", "prasenz", "aanwezig", "tilstede"),
}
ABSENCE_WORDS = {
    *("absent", "absence", "absences", "abs", "trueabsence", "notpresent", "notdetected"),
    *("undetected", "nondetection", "notfound", "notobserved", "notseen", "unoccupied"),
    *("pseudoabs", "pseudoabsence", "pseudoabsences", "pseudoabsent", "background"),
    *("absente", "ausente", "ausencia", "pseudoausencia", "assente", "assenza", "abwesend"),
    *("absenz", "fehlend", "nichtvorhanden", "nichtgefunden", "afwezig", "ikkefunnet"),
}
_YES = (
    *("yes", "y", "true", "t", "p", "ja", "oui", "si", "sim", "wahr", "vrai", "verdadero"),
    *("x", "positive", "common", "rare", "irregular"),
    *("+", "r", "2m", "2a", "2b"),  # Braun-Blanquet's cover classes
)
_NO = (
    *("no", "n", "false", "f", "a", "nein", "nee", "nej", "nei", "non", "nao"),
    *("falsch", "faux", "falso", "excluded", "negative", "bg"),
)
_AMOUNTS = dict.fromkeys((*PRESENCE_WORDS, *_YES), 1.0) | dict.fromkeys((*ABSENCE_WORDS, *_NO), 0.0)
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
    if word in BLANK_WORDS:
        return np.nan
    # "Not detected" and "pseudo-absence" lose their punctuation, but "present?" must not.
    is_plain = re.fullmatch(r"[^\W\d][\w -]+\.?", word)
    return _AMOUNTS.get(name_key(word) if is_plain else word, -1)


def short_vocabulary(column: pd.Series) -> set[str]:
    """The values of a column that has only a few, as `name_key` spells them. Otherwise none."""
    if column.dtype.name == "geometry" or column.head(200).astype(str).nunique() > 20:
        return set()
    # Lists and other objects cannot be compared as they are.
    values = (column.astype(str) if column.dtype == object else column).dropna().unique()
    filled = [value for value in values[:1000] if tidy_name(value).lower() not in BLANK_WORDS]
    return {name_key(tidy_name(value)) for value in filled}


def read_amounts(table: pd.DataFrame, column: Hashable | None) -> np.ndarray:
    """What the presence column says of each row; 1 for all where there is none."""
    if column is None:
        return np.ones(len(table), np.int8)
    amounts = to_presence(table[column])
    for name, counts in table.items():
        if role_of(name) == "count" and name != column and counts.dtype.kind in "iuf":
            # A count of zero is an absence where the presence column is silent.
            amounts = np.where(np.isnan(amounts) & (to_numbers(counts) == 0), 0, amounts)
    return amounts


def presence_faults(table: pd.DataFrame, column: Hashable | None) -> dict[str, np.ndarray]:
    """The rows that are absences, and those left blank where others say yes or no."""
    amounts = read_amounts(table, column)
    # Databases leave the count and the status of a plain record empty.
    optional = role_of(column) == "count" or name_key(column).endswith("occurrencestatus")
    blank = np.zeros(len(table), bool) if optional else np.isnan(amounts)
    return {"absent": amounts == 0, "presence not stated": blank & ~blank.all()}


def named_as_absence(names: pd.Categorical) -> np.ndarray:
    """The rows that have a word such as "background" in place of a species."""
    # ABS may be the code of a species.
    is_absence = names.categories.map(name_key).isin(ABSENCE_WORDS - {"abs"})
    return np.append(is_absence, False)[names.codes]  # the code of a missing name is -1


def holds_yes_or_no(column: pd.Series) -> bool:
    """Whether a column has filled cells, and each is 0, 1 or a word for one of them."""
    if column.dtype.name == "geometry":
        return False
    amounts, _ = read_presence(column)
    stated = amounts[~np.isnan(amounts)]
    return len(stated) > 0 and bool(((stated == 0) | (stated == 1)).all())
