"""Which columns of a wide table of surveys are species."""

import re
from collections.abc import Hashable
from typing import Literal

import numpy as np
import pandas as pd

from sdmkit.core.names import list_names
from sdmkit.data.records.columns import is_bookkeeping, name_key, name_words, named_column, role_of
from sdmkit.data.records.numbers import share_of_numbers
from sdmkit.data.records.presence_column import PresenceOption
from sdmkit.data.records.presences import read_presence, short_vocabulary
from sdmkit.data.records.species import read_species

#: Names under which surveys note something about the place or the visit as yes or no.
_CONDITIONS = re.compile(
    "(un)?(grazed|burned|burnt|mown|mowed|fenced|logged|flooded|protected|managed|disturbed|treated"
    "|shaded|drained|fertili[sz]ed|irrigated|restored|planted|invaded|surveyed|sampled|visited)"
    "|grazing|mowing|logging|fire|burn|fence|disturbance|treatment|control|exclosure|protectedarea"
    "|reserve|sex|male|female|adult|juvenile|forest|urban|road|water|wetland|edge|island|shade"
    "|rain|snow|wind|complete|allspeciesreported|train|test|beweidet|gemaht|pature|pastoreo"
)
#: Two ways to name species, each with a pattern that the other species of such a table fit.
_NAMING_STYLES = {
    r"[A-Z][a-z]+([ _.][a-z]{3,}.*|[A-Z][a-z]{2,})": r"[A-Z].*",  # Abies alba, beside Carex
    r"(?i)(sp|spp|species|taxon|otu|asv)[ _.]?\d+": r".*\d.*|[A-Z][a-z]+[ _.].*",
}
#: How Latin genera and epithets end, and few English words do.
_GENUS_ENDING = (
    "(a|ae|[io]|(?<!o)us|[aeioypn]s|um|(?<!i)on|x|[ou]r|(c|s|st|it|if)er|([eih]n|[ct]h)e)"
)
_EPITHET_ENDING = "(a|ae|[io]|us|[ei]s|ns|um|on|x|or|(al|ar|ns|tr)e|[fg]er)"
_LATIN_BINOMIAL = rf"[A-Z][a-z]+[ _.][a-z]+{_EPITHET_ENDING}([ _.].*)?"
_LATIN_GENUS = rf"[A-Z][a-z]*{_GENUS_ENDING}([^a-z].*)?|.*[ _.]spp?\b.*"


def find_species_columns(
    table: pd.DataFrame, others: list[Hashable], presence: PresenceOption, abundance: bool
) -> list[Hashable]:
    """The columns of a wide table that hold presences. Covariates and notes are passed over."""
    if presence:
        return [named_column(table.columns, presence)]
    kinds = column_kinds(table, others, abundance)
    species = [name for name, kind in kinds if kind in ("species", "empty")]
    counts = [name for name, kind in kinds if kind == "counts"]
    if counts:
        raise ValueError(
            f"Expected 0 or 1, found other numbers in {list_names(counts)}. If they are counts or "
            "cover, pass abundance=True. If they are not species, name them in keep=."
        )
    if all(kind != "species" for _, kind in kinds):
        raise ValueError(
            "Expected a species column, or a column of 0 and 1 for each species, found "
            f"{list_names(table.columns) if len(table) else 'no rows'}. Name them with species=."
        )
    read_species(table, None, None, species)  # raises for a long table with an unusual header
    _refuse_other_columns(table, [name for name, kind in kinds if kind == "species"])
    return species


def column_kinds(
    table: pd.DataFrame, others: list[Hashable], abundance: bool
) -> list[tuple[Hashable, str]]:
    return [
        (name, _kind(column, abundance))
        for name, column in table.items()
        if not (name in others or column.dtype.name == "geometry" or _is_about_the_survey(name))
    ]


def _kind(column: pd.Series, abundance: bool) -> Literal["species", "empty", "counts", "other"]:
    amounts, unreadable = read_presence(column)
    stated = amounts[~np.isnan(amounts)]
    if not len(stated):
        return "empty"
    binary = ((stated == 0) | (stated == 1)).mean()
    # If only a few cells are typing errors, reading the column will name them.
    if unreadable.any():
        enough = 0.5 if share_of_numbers(column) else 0.8
        typed_counts = abundance and (stated == 0).any() and unreadable.mean() <= 0.2
        return "species" if binary >= enough or typed_counts else "other"
    if binary == 1 or abundance or role_of(column.name) == "count":
        return "species"
    # Counts have zeros or blanks where a species wasn't found. Most covariates have neither.
    return "counts" if (stated == 0).any() or len(stated) <= 0.75 * len(column) else "other"


def _is_about_the_survey(name: Hashable) -> bool:
    if str(name).casefold() in ("total", "sum", "richness", "notes", "comments", "remarks"):
        return True
    return is_bookkeeping(name) and role_of(name) not in ("species", "presence", "count")


def _refuse_other_columns(table: pd.DataFrame, columns: list[Hashable]) -> None:
    """Raise for columns of yes and no that are named or filled unlike species."""
    odd = {name for name in columns if _names_a_condition(name)}
    if len(columns) > 1:
        odd |= {
            name
            for name in columns
            if role_of(name) in ("presence", "flag", "label", "count", "visit")
        }
    for style, related in _NAMING_STYLES.items():
        if 2 * sum(bool(re.fullmatch(style, str(name))) for name in columns) >= len(columns):
            odd |= {name for name in columns if not re.fullmatch(related, str(name))}
    binomials = [str(name) for name in columns if re.fullmatch(_LATIN_BINOMIAL, str(name))]
    is_latin = [bool(re.fullmatch(_LATIN_GENUS, name)) for name in binomials]
    if 2 * sum(is_latin) >= len(columns):
        genera = {name_words(name)[0] for name in binomials}
        odd |= {
            name
            for name in columns
            if not re.fullmatch(_LATIN_GENUS, str(name)) and genera.isdisjoint(name_words(name))
        }
    chosen = set(columns)
    in_words = [name for name, cells in table.items() if name in chosen and _is_in_words(cells)]
    if 2 * len(in_words) < len(columns):
        odd.update(in_words)
    if odd:
        raise ValueError(
            "Expected a species in each column of yes and no, found "
            f"{list_names(name for name in columns if name in odd)}, which may be something else. "
            "List the species in species=[...], or name the other columns in keep=, or remove them."
        )


def _names_a_condition(name: Hashable) -> bool:
    words = name_words(name)
    is_question = len(words) > 1 and words[0] in ("is", "has", "in", "near")
    return is_question or bool(_CONDITIONS.fullmatch(name_key(name)))


def _is_in_words(column: pd.Series) -> bool:
    """Whether cells are words or letters. The ticks and cover classes x and r go with numbers."""
    if column.dtype.kind in "iuf":
        return False
    return any(word.isalpha() for word in short_vocabulary(column) - {"x", "r"})
