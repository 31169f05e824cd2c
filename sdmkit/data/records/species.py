"""Which species a row of a table is about."""

from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from sdmkit.data.records.columns import is_bookkeeping, name_key
from sdmkit.data.records.spellings import MergedNames, merge_spellings
from sdmkit.data.records.values import tidy_name, to_names

#: The species of a table that names none, so that its records and its surveys agree.
ONLY_SPECIES = "species"
_BINOMIAL = r"[A-Z][a-z]*\.?[ _](× ?|x )?[a-z-]{3,}([ _].*)?"
_EPITHET = r"(× ?|x )?[a-z-]{3,}( (subsp|ssp|var|f)\b.*)?|spp?\.?"


def read_species(
    table: pd.DataFrame,
    column: Hashable | None,
    name: str | None,
    others: Collection[Hashable] = (),
) -> tuple[pd.Categorical, MergedNames]:
    """The names in ``column``, or one ``name`` for all rows, and the spellings that were merged.

    Without either, a table in which an unrecognised column seems to tell species apart is
    refused. ``others`` are columns known not to do so.
    """
    if column is not None and name is None:
        return _in_one_spelling(_with_genus(to_names(table[column]), table, column))
    if name is None:
        _refuse_pooling(table, others)
    only = pd.Index([ONLY_SPECIES if name is None else tidy_name(name)], dtype=str)
    return pd.Categorical.from_codes(np.zeros(len(table), np.int8), only), {}


def _in_one_spelling(names: pd.Categorical) -> tuple[pd.Categorical, MergedNames]:
    merged = merge_spellings(names.categories)
    if not merged:
        return names, merged
    chosen = {spelling: name for name, spellings in merged.items() for spelling in spellings}
    renamed = names.categories.map(lambda name: chosen.get(name, name))
    categories = renamed.unique().sort_values()
    codes = np.append(categories.get_indexer(renamed), -1)[names.codes]
    return pd.Categorical.from_codes(codes, categories), merged


def _with_genus(names: pd.Categorical, table: pd.DataFrame, column: Hashable) -> pd.Categorical:
    """An epithet gets its genus, so that Abies alba and Salix alba stay two species."""
    genus_columns = [name for name in table if name_key(name) == "genus" and name != column]
    is_epithet = names.categories.str.fullmatch(_EPITHET)
    if not genus_columns or not is_epithet.any():
        return names
    written = pd.Series(names, dtype="string")
    genus = pd.Series(to_names(table[genus_columns[0]]), dtype="string")
    needs_genus = np.append(is_epithet, False)[names.codes]  # the code of a missing name is -1
    return to_names((genus + " " + written).where(needs_genus).fillna(written))


def _refuse_pooling(table: pd.DataFrame, others: Collection[Hashable]) -> None:
    for label, column in table.head(1000).items():
        if label in others or is_bookkeeping(label) or column.dtype.kind != "O":
            continue
        names = pd.Series(column.dropna().astype(str).unique(), dtype=str)
        if len(names) > 1 and names.str.fullmatch(_BINOMIAL).mean() > 0.5:
            raise ValueError(
                f"Found no species column, but {label!r} holds names like {names[0]!r}. Pass "
                f'species={label!r}, or name="..." if all rows are of one species.'
            )
