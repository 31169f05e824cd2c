"""Which species a row is about, and whether it was found there."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from typing import Literal

import numpy as np
import pandas as pd

from sdmkit.data.cells import read_presence, tidy_name, to_names, to_presence
from sdmkit.data.columns import find_column, is_bookkeeping, role_of

#: The species of a table that names none, so that its records and its surveys agree.
ONLY_SPECIES = "species"
_BINOMIAL = r"[A-Z][a-z]*\.?[ _](× ?|x )?[a-z-]{3,}([ _].*)?"


def read_species(
    table: pd.DataFrame, column: Hashable | None, name: str | None, others: Collection = ()
) -> pd.Categorical:
    """The names in ``column``, or one ``name`` for all rows.

    Without either, a table in which an unrecognised column seems to tell species apart is
    refused. ``others`` are columns known not to do so.
    """
    if column is not None and name is None:
        return to_names(table[column])
    if name is None:
        _refuse_pooling(table, others)
    only = pd.Index([ONLY_SPECIES if name is None else tidy_name(name)], dtype=str)
    return pd.Categorical.from_codes(np.zeros(len(table), np.int8), only)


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
    return find_column(flags, "flag") or find_column(counts, "count")


def read_amounts(table: pd.DataFrame, column: Hashable | None) -> np.ndarray:
    """What the presence column says of each row; 1 for all where there is none."""
    return np.ones(len(table), np.int8) if column is None else to_presence(table[column])


def is_binary(column: pd.Series) -> bool:
    """Whether a column has answers, and each is 0, 1 or a word for one of them."""
    if column.dtype.name == "geometry":
        return False
    amounts, _ = read_presence(column)
    answers = amounts[~np.isnan(amounts)]
    return len(answers) > 0 and bool(((answers == 0) | (answers == 1)).all())
