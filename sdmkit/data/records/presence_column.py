"""Find the column that tells presences from absences, and stop where one only might.

A wrong choice either drops real records or turns absences into presences. So a column is taken
only if its name, its words or the shape of the table leaves no doubt.
"""

import re
from collections.abc import Collection, Hashable
from typing import Literal

import pandas as pd

from sdmkit.core.names import require_names
from sdmkit.data.records.columns import bad_cell, find_column, name_key, name_words, role_of
from sdmkit.data.records.points import Points
from sdmkit.data.records.presences import (
    ABSENCE_WORDS,
    PRESENCE_WORDS,
    holds_yes_or_no,
    read_presence,
    short_vocabulary,
    to_presence,
)

#: The name of the presence column. None looks for one, and False says that there is none.
type PresenceOption = Hashable | Literal[False] | None

#: Names of flags that are often used for something else, such as a life stage.
_VAGUE_NAMES = {"status", "value", "response", "resp"}
_WORDS_FOR_FOUND = {
    "presence",
    "present",
    "pres",
    "occ",
    "occurrence",
    "detected",
    "detection",
    "obs",
}
_WORDS_FOR_NOT_FOUND = {"absence", "absent", "abs", "pseudoabsence", "background", "bg"}
_OPPOSITES_OF_ABSENCE = {"presence", "present", "pres", "occ", "detected", "presente", "presencia"}
_WORDS_FOR_COUNTS = {"count", "abundance", "individuals", "individus", "individuos", "anzahl"}
#: What iNaturalist counts beside each record.
_NOT_ORGANISMS = {"comments", "identifications", "faves", "votes", "photos", "sounds"}
_WORDS_FOR_RESERVES = {"protected", "wdpa", "wdpaid", "reserve", "park"}
#: These may be missing where the species is present.
_PARTS_OF_A_FIND = re.compile(
    "(flower|fruit|bud|seed|cone|juvenile|juv|immature|subadult|chick|fledgling|cub|pup)s?"
    "|flowering|fruiting|leaves|young|calves"
)
#: Short words for a presence and for its opposite, which mean nothing when they stand alone.
_SHORT_FOR_FOUND = {"obs", "observation", "observed", "pr", "used", "record", "real"}
_SHORT_FOR_NOT_FOUND = {"random", "available", "pseudo", "bg", "no"}


def find_species_and_presence(
    table: pd.DataFrame,
    species: Hashable | None,
    presence: PresenceOption,
    points: Points | None,
    others: Collection[Hashable] = (),
    needs_absences: bool = False,
) -> tuple[Hashable | None, Hashable | None]:
    """The columns of species and of presences in a table of records. Either may be None."""
    named = find_column(table.columns, "presence", presence) if presence else None
    columns = [name for name in table.columns if name != named]
    species_column = find_column(columns, "species", species)
    presence_column = find_presence(table, presence, species_column, points, others, needs_absences)
    is_guessed = species is None and presence is None and species_column is not None
    if is_guessed and presence_column is None and _holds_no_names(table[species_column]):
        raise ValueError(
            f"Expected names in column {species_column!r}, found presences and absences. Use "
            f"read_surveys, or pass presence={species_column!r}, or species={species_column!r} "
            "if these are the ids of species."
        )
    return species_column, presence_column


def find_presence(
    table: pd.DataFrame,
    given: PresenceOption,
    species: Hashable | None,
    points: Points | None,
    others: Collection[Hashable] = (),
    needs_absences: bool = False,
) -> Hashable | None:
    """The presence column, or None. ``species`` and ``others`` are columns that are not it.

    ``needs_absences`` says that a table of one species is of no use without absences, so that
    a column such as PA must be the one that marks them.
    """
    if given is False:
        return None
    taken = {species, *others, *(() if points is None else points.columns)}
    columns = [name for name in table.columns if name not in taken]
    if (name := find_column(columns, "presence", given)) is not None:
        return name
    flags = [name for name in columns if role_of(name) in ("flag", "label")]
    counts = [name for name in columns if role_of(name) == "count"]
    require_names([*flags, *counts], columns, "columns")
    flags = [name for name in flags if holds_yes_or_no(table[name]) and _has_effect(table[name])]
    count = find_column(
        [name for name in counts if not read_presence(table[name])[1].any()], "count"
    )
    if needs_absences and species is not None and table[species].nunique() <= 1:
        species = None
    clear = [name for name in flags if _is_clear(table, name, species, points)]
    if clear:
        for other in [*clear[1:], *([] if count is None else [count])]:
            _require_agreement(table[clear[0]], table[other])
        return clear[0]
    if flags:
        raise _doubt(flags[0], "values that may be presences and absences")
    for name, column in table.items():
        if name not in taken and not _is_part_of_a_find(name):
            _refuse_words_for_absence(column)
            if count is None or role_of(name) == "flag":
                _refuse_unread_absences(column)
    if count is not None:
        return count
    # A flag that says yes in every row changes nothing, but it is no covariate either.
    return next((n for n in columns if role_of(n) == "flag" and holds_yes_or_no(table[n])), None)


def refuse_zero_amounts(table: pd.DataFrame, others: Collection[Hashable]) -> None:
    """Raise for zeros under a name like ``cover``, which may or may not be that of the species."""
    parts = table[[name for name in table if _is_part_of_a_find(name)]].select_dtypes("number")
    may_be_empty = ~parts.gt(0).any(axis=1).to_numpy()  # no adults, but young, is a presence
    for name, column in table.items():
        if name in others or _is_part_of_a_find(name) or column.dtype.kind not in "iuf":
            continue
        words = set(name_words(name))
        is_amount = role_of(name) == "amount" or (
            words & _WORDS_FOR_COUNTS and not words & _NOT_ORGANISMS
        )
        if is_amount and column[may_be_empty].eq(0).any():
            raise _doubt(name, "zeros that may be absences")


def _is_part_of_a_find(name: Hashable) -> bool:
    words = set(name_words(name)) - _WORDS_FOR_COUNTS - {"present", "n", "no", "number", "of"}
    return len(words) == 1 and bool(_PARTS_OF_A_FIND.fullmatch(words.pop()))


def _doubt(name: Hashable, found: str) -> ValueError:
    return ValueError(
        f"Column {name!r} has {found}, but it may also describe something other than the species. "
        f"Pass presence={name!r} if it tells whether the species was found, or presence=False if "
        "every row is a presence."
    )


def _holds_no_names(column: pd.Series) -> bool:
    words = short_vocabulary(column)
    if not words or not holds_yes_or_no(column) or _are_letters(words):
        return False
    return bool((to_presence(column) == 0).any())


def _are_letters(words: set[str]) -> bool:
    return all(len(word) == 1 and word.isalpha() for word in words)


def _has_effect(column: pd.Series) -> bool:
    amounts = to_presence(column)
    if role_of(column.name) == "label":  # a class that is always A is no absence
        return bool((amounts == 0).any() and (amounts == 1).any())
    return not (amounts == 1).all()


def _is_clear(
    table: pd.DataFrame, name: Hashable, species: Hashable | None, points: Points | None
) -> bool:
    """Whether a column of yes and no can only mean that the species was found or not found."""
    key, words = name_key(name), short_vocabulary(table[name])
    is_biomod = key == "resp" and words <= {"0", "1"}
    if words & ABSENCE_WORDS or is_biomod or str(name).upper() == "P/A":
        return True
    is_abbreviation = key in ("pa", "pb")
    if role_of(name) == "flag" and not is_abbreviation and key not in _VAGUE_NAMES:
        return True
    places = _shared_places(table, name, species, points)
    differs_in_a_place = bool((places["values"] > 1).any())
    if not is_abbreviation:
        if species is None:
            return role_of(name) == "flag" and key != "status" and not _are_letters(words)
        # Only a table with absences lists every species at every place.
        is_zero_filled = len(places) > 1 and (places["species"] == table[species].nunique()).all()
        return bool(is_zero_filled and differs_in_a_place and places["is_every_row"].all())
    # A protected area is the same for all the species of a place.
    if differs_in_a_place or words == {"p", "a"}:
        return True
    names_reserves = any(_WORDS_FOR_RESERVES.intersection(name_words(other)) for other in table)
    if len(places) >= 5 or names_reserves:
        return False
    # Modellers write pa and pb. PA is the usual short form of protected area, and Pb is lead.
    return species is None or str(name).islower()


def _shared_places(
    table: pd.DataFrame, name: Hashable, species: Hashable | None, points: Points | None
) -> pd.DataFrame:
    """For each place with several species, the number of species and of values in ``name``."""
    if species is None or points is None:
        return pd.DataFrame(columns=["species", "values", "is_every_row"])
    rows = pd.DataFrame({"species": table[species].array, "values": to_presence(table[name])})
    places = rows.groupby([points.x, points.y], sort=False).nunique()
    shared = places[places["species"] > 1]
    return shared.assign(is_every_row=len(shared) == len(places))


def _require_agreement(first: pd.Series, second: pd.Series) -> None:
    """A row that one column calls an absence must not be a presence in the other."""
    differs = (to_presence(first) == 0) & (to_presence(second) > 0)
    if role_of(second.name) != "count":
        differs |= (to_presence(first) > 0) & (to_presence(second) == 0)
    if differs.any():
        raise ValueError(
            f"Expected {first.name!r} and {second.name!r} to agree on whether the species was "
            f"found, but they differ in data row {differs.argmax() + 1}. Name the right column "
            "with presence=, or pass presence=False if every row is a presence."
        )


def _refuse_words_for_absence(column: pd.Series) -> None:
    """Words such as "pseudo-absence" show absences whatever their column is called."""
    words = short_vocabulary(column) if column.dtype.kind == "O" else set()
    absences = words & ABSENCE_WORDS
    # Such as a canopy that is absent, open or dense.
    is_scale = absences == {"absent"} and len(words) > 2 and not words & PRESENCE_WORDS
    if absences and not (is_scale and role_of(column.name) is None):
        raise _doubt(column.name, f"the value {min(absences)!r}")
    # What stands opposite to "presence" is an absence, even in a word that is not known here.
    presences, others = words & _OPPOSITES_OF_ABSENCE, words - PRESENCE_WORDS - {"occ"}
    if presences and others and len(words) <= 3 and not holds_yes_or_no(column):
        raise _doubt(column.name, f"the values {min(presences)!r} and {min(others)!r}")
    found, not_found = words & _SHORT_FOR_FOUND, words & _SHORT_FOR_NOT_FOUND
    if found and not_found and len(words) <= 3:
        raise ValueError(
            f"Column {column.name!r} has the values {min(found)!r} and {min(not_found)!r}, which "
            "may be presences and absences. Turn it into a column 'presence' of 1 and 0, or pass "
            "presence=False if every row is a presence."
        )


def _refuse_unread_absences(column: pd.Series) -> None:
    """An unusual name or one odd cell must not turn a column's absences into presences."""
    name, words = column.name, set(name_words(column.name))
    if role_of(name) not in ("flag", "count"):
        if not words & (_WORDS_FOR_FOUND | _WORDS_FOR_NOT_FOUND) or not holds_yes_or_no(column):
            return
        if not words & _WORDS_FOR_FOUND:
            raise ValueError(
                f"Expected a column that marks presences, found {name!r}. Turn it into one called "
                "'presence', or pass presence=False if every row is a presence."
            )
        if (to_presence(column) == 0).any():
            raise _doubt(name, "values that may be presences and absences")
        return
    amounts, odd = read_presence(column)
    if role_of(name) == "count":  # on the DAFOR scale, A and F are no absences
        doubtful = (column.astype(str) == "0").any()
    else:
        is_measured = (amounts[~odd] % 1 > 0).any()  # such as lead, under the name Pb
        doubtful = (amounts == 0).any() and odd.mean() <= 0.5 and not is_measured
        # Two values that are not understood, such as 1 and -1, or yes and no in another language.
        is_vague = name_key(name) in _VAGUE_NAMES or column.dtype.kind == "M"
        doubtful |= odd.any() and column.nunique() == 2 and not is_vague
        odd = odd | (amounts > 1)
    if doubtful:
        remedy = (
            f"Correct it, or pass presence={name!r} if it is a count, or presence=False if "
            "every row is a presence."
        )
        raise bad_cell(column, odd, "a presence or an absence", remedy)
