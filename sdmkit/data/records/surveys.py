"""Presence-absence surveys, from wide or long tables."""

import warnings
from collections.abc import Hashable, Iterable
from typing import Literal

import numpy as np
import pandas as pd
lazy import geopandas

from sdmkit.core.memory import free_memory
from sdmkit.core.names import as_list, list_names, require_names
from sdmkit.core.types import Crs, Names
from sdmkit.data.records.columns import find_column, named_column, role_of
from sdmkit.data.records.coordinates import require_points
from sdmkit.data.records.dropped import (
    Dropped,
    drop_faulty,
    dropped_table,
    list_reasons,
    require_rows,
)
from sdmkit.data.records.numbers import share_of_numbers
from sdmkit.data.records.points import Points
from sdmkit.data.records.presence_column import PresenceOption, find_presence
from sdmkit.data.records.presences import (
    holds_yes_or_no,
    read_amounts,
    read_presence,
    to_presence,
)
from sdmkit.data.records.reader import TableSource, naming, read_table
from sdmkit.data.records.species import ONLY_SPECIES, read_species
from sdmkit.data.records.species_columns import column_kinds, find_species_columns
from sdmkit.data.records.spellings import MergedNames, merge_spellings, warn_of_merged_names
from sdmkit.data.records.values import tidy_name
from sdmkit.data.records.visits import number_surveys, shared_places


def read_surveys(
    source: TableSource,
    *,
    species: Names = None,
    x: Hashable | None = None,
    y: Hashable | None = None,
    crs: Crs | None = None,
    name: str | None = None,
    site: Hashable | None = None,
    presence: PresenceOption = None,
    abundance: bool = False,
    blank: Literal["absent", "unknown"] | None = None,
    keep: Iterable[Hashable] = (),
    layer: str | None = None,
    encoding: str | None = None,
) -> geopandas.GeoDataFrame:
    """Read presence-absence surveys.

    A wide table has a row per survey and a column per species. A long one has a species column,
    and a row per survey and species.

    Parameters
    ----------
    source, x, y, crs, layer, encoding
        These mean the same as in `read_occurrences`.
    species
        A list of a wide table's species columns, or the name of a long table's species column.
    name
        The species of a table that has a presence column and no species column.
    site
        The column that identifies a survey. The rows of a long table are one survey if they share
        their coordinates, and also their ids, date and visit where the table has them.
    presence
        A long table's column of presences or counts, where it is not recognised.
    abundance
        A wide table holds counts or cover, and anything above zero is a presence.
    blank
        What an empty cell means. It also applies to a species that a long table does not list
        for a survey. The default is unknown, except in a long table that lists only presences.
    keep
        Further columns to keep, such as covariates.

    Returns
    -------
    geopandas.GeoDataFrame
        A row per survey, a float32 column of 0, 1 and NaN per species, and ``geometry``.
        ``attrs["dropped"]`` lists the rows left out as (species, reason, number).

    Examples
    --------
    >>> found = {"x": [5, 5, 9], "y": [1, 1, 3], "species": ["oak", "fir", "oak"]}
    >>> read_surveys(pd.DataFrame(found))
       fir  oak     geometry
    0  1.0  1.0  POINT (5 1)
    1  0.0  1.0  POINT (9 3)
    """
    if blank not in (None, "absent", "unknown"):
        raise ValueError(f'Expected blank="absent" or "unknown", found {blank!r}.')
    table = read_table(
        source, expected=[x, y], text=[species, site], encoding=encoding, layer=layer
    )
    with naming(source):
        points = require_points(table, x, y, crs)
        is_site_given, site = site is not None, find_column(table.columns, "site", site)
        kept = [named_column(table.columns, column) for column in as_list(keep)]
        others = [site, *points.columns, *kept]
        species_column, columns = _long_or_wide(table, species, presence, points, others)
        if species_column is not None:
            amounts = _long_amounts(table, presence, species_column, points, others)
            names, merged = read_species(table, species_column, name)
            points = shared_places(table, points, site)
            notes = table.drop(columns=[named_column(table.columns, presence)] if presence else [])
            survey = number_surveys(notes, points, names, site, is_site_given)
            found, rows, dropped = _from_long(points, survey, names, amounts, blank)
        else:
            columns = columns or find_species_columns(table, others, presence, abundance)
            merged = merge_spellings(map(tidy_name, columns))
            found, rows, dropped = _from_wide(table, points, columns, merged, name, blank)
        require_names(found.columns, [*found.columns, *kept, "geometry"], "species")

    if dropped:  # no later step shows how many surveys were dropped
        warnings.warn(f"Left out rows ({list_reasons(dropped_table(dropped))}).", stacklevel=2)
    surveys = pd.concat([found, table[kept].iloc[rows].reset_index(drop=True)], axis=1)
    surveys = geopandas.GeoDataFrame(surveys, geometry=points.take(rows).to_geometry())
    if site is not None and table[site].iloc[rows].is_unique:
        surveys.index = pd.Index(table[site].iloc[rows])
    surveys.attrs = {"dropped": [*table.attrs.get("dropped", []), *dropped]}
    if merged:
        surveys.attrs["merged_names"] = merged
    warn_of_merged_names(merged)
    return surveys


def _long_or_wide(
    table: pd.DataFrame,
    species: Names,
    presence: PresenceOption,
    points: Points,
    others: list[Hashable],
) -> tuple[Hashable | None, list[Hashable]]:
    """A long table's species column, or else the columns given as a wide table's species."""
    if isinstance(species, Iterable) and not isinstance(species, str):
        return None, [named_column(table.columns, column) for column in as_list(species)]
    column = find_column([n for n in table.columns if n not in others], "species", species)
    if column is None or _find_presence(table, presence, column, points, others) is not None:
        return column, []
    # With nothing else to tell of presence, 0 and 1 are no names: this is one species' column.
    if holds_yes_or_no(table[column]) and share_of_numbers(table[column]) == 1:
        return None, [] if species is None else [column]
    return column, []


def _find_presence(
    table: pd.DataFrame,
    presence: PresenceOption,
    species: Hashable,
    points: Points,
    others: list[Hashable],
) -> Hashable | None:
    return find_presence(table, presence, species, points, others, needs_absences=True)


def _long_amounts(
    table: pd.DataFrame,
    presence: PresenceOption,
    species: Hashable,
    points: Points,
    others: list[Hashable],
) -> np.ndarray:
    """What each row of a long table found, unless an unrecognised column may say otherwise."""
    column = _find_presence(table, presence, species, points, others)
    if column is None and presence is None:
        kinds = column_kinds(table, [species, *others], abundance=False)
        amounts = {name for name, kind in kinds if kind != "other"}
        zeros = [n for n, cells in table.items() if n in amounts and 0 in read_presence(cells)[0]]
        if zeros:
            raise ValueError(
                f"Found a species column, and zeros that may be absences in {list_names(zeros)}. "
                f"Pass presence={zeros[0]!r}, or presence=False if every row is a presence, or "
                "species=[...] if the table has a column per species."
            )
    return read_amounts(table, column)


def _from_wide(
    table: pd.DataFrame,
    points: Points,
    columns: list[Hashable],
    merged: MergedNames,
    name: str | None,
    blank: str | None,
) -> tuple[pd.DataFrame, np.ndarray, Dropped]:
    nameless = pd.Categorical.from_codes(np.full(len(table), -1), [])
    usable, dropped = drop_faulty(nameless, points.faults())
    require_rows(usable, dropped)
    chosen = {spelling: species for species, spellings in merged.items() for spelling in spellings}
    species_of = {column: chosen.get(tidy_name(column), column) for column in columns}
    positions = {species: row for row, species in enumerate(dict.fromkeys(species_of.values()))}
    values = np.full((len(positions), usable.sum()), np.nan, np.float32)
    for label, column in table.items():
        if label in species_of:  # several columns may be spellings of one species
            row = values[positions[species_of[label]]]
            np.fmax(row, np.sign(to_presence(column)[usable]), out=row)
    if blank is None and np.isnan(values).any() and not (values == 0).any():
        raise ValueError(
            'Found presences and empty cells, but no absence. Pass blank="absent" if an empty '
            'cell means that the species was not found, or blank="unknown".'
        )
    if blank == "absent":
        np.nan_to_num(values, copy=False)
    found = pd.DataFrame(values.T, columns=_wide_names(list(positions), name), copy=False)
    return found, np.flatnonzero(usable), dropped


def _wide_names(columns: list[Hashable], name: str | None) -> list[str]:
    if len(columns) == 1 and name is not None:
        return [tidy_name(name)]
    if len(columns) == 1 and role_of(columns[0]) in ("presence", "flag", "label", "count"):
        return [ONLY_SPECIES]
    if name is not None:
        raise ValueError(f"name= is for a table of one species, found {list_names(columns)}.")
    return [tidy_name(column) for column in columns]


def _from_long(
    points: Points,
    survey_numbers: np.ndarray,
    names: pd.Categorical,
    amounts: np.ndarray,
    blank: str | None,
) -> tuple[pd.DataFrame, np.ndarray, Dropped]:
    usable, dropped = drop_faulty(names, points.faults())
    require_rows(usable, dropped)
    rows = np.flatnonzero(usable)
    survey, _ = pd.factorize(survey_numbers[rows])
    first = rows[np.unique(survey, return_index=True)[1]]
    shape = len(names.categories), len(first)
    needed = 4 * shape[0] * shape[1]
    if needed > free_memory():
        raise MemoryError(
            f"{shape[1]:,} surveys of {shape[0]:,} species need {needed / 1e9:.1f} GB, more than "
            "is free. If these are presence-only records, use read_occurrences."
        )
    # A row that names no species stands for a survey that found nothing.
    listed = names.codes[rows] >= 0
    if not listed.any():
        raise ValueError("Expected names in the species column, found none.")
    cells = names.codes[rows][listed], survey[listed]
    found = np.sign(amounts[rows][listed]).astype(np.float32)
    if not (found == 0).any() and blank is None:
        blank = "absent"
    values = np.full(shape, 0 if blank == "absent" else np.nan, np.float32)
    values[cells] = np.nan
    np.fmax.at(values, cells, found)
    return pd.DataFrame(values.T, columns=names.categories, copy=False), first, dropped
