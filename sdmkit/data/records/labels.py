"""Which species a row is about, and whether it was found there."""

from collections.abc import Collection, Hashable
from typing import Literal

import numpy as np
import pandas as pd

from sdmkit.data.records.cells import bad_cell, read_presence, tidy_name, to_names, to_presence
from sdmkit.data.records.columns import find_column, is_bookkeeping, name_key, role_of

#: The species of a table that names none, so that its records and its surveys agree.
ONLY_SPECIES = "species"
_BINOMIAL = r"[A-Z][a-z]*\.?[ _](× ?|x )?[a-z-]{3,}([ _].*)?"
_EPITHET = r"(× ?|x )?[a-z-]{3,}( (subsp|ssp|var|f)\b.*)?|spp?\.?"


def read_species(
    table: pd.DataFrame, column: Hashable | None, name: str | None, others: Collection = ()
) -> pd.Categorical:
    """The names in ``column``, or one ``name`` for all rows.

    Without either, a table in which an unrecognised column seems to tell species apart is
    refused. ``others`` are columns known not to do so.
    """
    if column is not None and name is None:
        return _with_genus(to_names(table[column]), table, column)
    if name is None:
        _refuse_pooling(table, others)
    only = pd.Index([ONLY_SPECIES if name is None else tidy_name(name)], dtype=str)
    return pd.Categorical.from_codes(np.zeros(len(table), np.int8), only)


def _with_genus(names: pd.Categorical, table: pd.DataFrame, column: Hashable) -> pd.Categorical:
    """Bare epithets get their genus, or Abies alba and Salix alba would be one species."""
    label = next((c for c in table.columns if name_key(c) == "genus" and c != column), None)
    if label is None or not (bare := names.categories.str.fullmatch(_EPITHET)).any():
        return names
    own, genus = pd.Series(names, dtype="string"), pd.Series(to_names(table[label]), dtype="string")
    return to_names((genus + " " + own).where(np.append(bare, False)[names.codes]).fillna(own))


def _refuse_pooling(table: pd.DataFrame, others: Collection) -> None:
    for label, column in table.head(1000).items():
        if label in others or is_bookkeeping(label) or column.dtype.kind != "O":
            continue
        names = pd.Series(column.dropna().astype(str).unique(), dtype=str)
        if len(names) > 1 and names.str.fullmatch(_BINOMIAL).mean() > 0.5:
            raise ValueError(
                f"Found no species column, but {label!r} holds names like {names[0]!r}. Pass "
                f'species={label!r}, or name="..." if all rows are of one species.'
            )


def find_presence(
    table: pd.DataFrame, given: Hashable | Literal[False] | None, others: Collection = ()
) -> Hashable | None:
    """The column, not among ``others``, that tells presences from absences, or None."""
    if given is False:
        return None
    columns = [name for name in table.columns if name not in others]
    if (name := find_column(columns, "presence", given)) is not None:
        return name
    flags = [name for name in columns if role_of(name) == "flag" and is_binary(table[name])]
    counts = [name for name in columns if role_of(name) == "count"]
    counts = [name for name in counts if not read_presence(table[name])[1].any()]
    found = find_column(flags, "flag") or find_column(counts, "count")
    if found is None:
        _refuse_unread_absences(table, columns)
    return found


def _refuse_unread_absences(table: pd.DataFrame, columns: list[Hashable]) -> None:
    """One odd cell must not disqualify a column, and so turn all its absences into presences."""
    for name in columns:
        if name_key(name) in ("absent", "absence", "isabsent") and is_binary(table[name]):
            raise ValueError(
                f"Expected a column that marks presences, found {name!r}. Turn it into one called "
                "'presence', or pass presence=False if every row is a presence."
            )
        if role_of(name) not in ("flag", "count"):
            continue
        amounts, unknown = read_presence(table[name])
        odd = unknown
        if role_of(name) == "count":  # on the DAFOR scale, A and F are no absences
            doubtful = (table[name].astype(str) == "0").any()
        else:  # fractions are measurements, such as lead under the name Pb
            odd = unknown | (amounts > 1)
            measured = (amounts[~unknown] % 1 > 0).any()
            doubtful = (amounts == 0).any() and unknown.mean() <= 0.5 and not measured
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


def is_binary(column: pd.Series) -> bool:
    """Whether a column has answers, and each is 0, 1 or a word for one of them."""
    if column.dtype.name == "geometry":
        return False
    amounts, _ = read_presence(column)
    answers = amounts[~np.isnan(amounts)]
    return len(answers) > 0 and bool(((answers == 0) | (answers == 1)).all())
