"""Presence-absence surveys, from wide or long tables."""

import warnings
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
lazy import geopandas

from sdmkit.core.memory import free_memory
from sdmkit.core.names import as_list, list_names, require_names
from sdmkit.core.types import Crs, Names
from sdmkit.data.records.columns import find_column, is_bookkeeping, named_column, role_of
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
from sdmkit.data.records.presences import (
    PresenceOption,
    find_presence,
    holds_yes_or_no,
    read_amounts,
    read_presence,
    to_presence,
)
from sdmkit.data.records.reader import TableSource, naming, read_table
from sdmkit.data.records.species import ONLY_SPECIES, read_species
from sdmkit.data.records.values import tidy_name, to_names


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
        The column that identifies a survey. Without one, the rows of a long table that share
        their coordinates and date are one survey.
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
        ``attrs["dropped"]`` lists the rows left out as (species, reason, number), and
        ``attrs["surveys"]`` is True.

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
        site = find_column(table.columns, "site", site)
        kept = [named_column(table.columns, column) for column in as_list(keep)]
        others = [site, *points.columns, *kept]
        species_column, columns = _long_or_wide(table, species, presence, others)
        if species_column is not None:
            amounts = _long_amounts(table, presence, [species_column, *others])
            names = read_species(table, species_column, name)
            points = _shared_places(table, points, site)
            found, rows, dropped = _from_long(table, points, site, names, amounts, blank)
        else:
            columns = columns or _species_columns(table, others, presence, abundance)
            found, rows, dropped = _from_wide(table, points, columns, name, blank)
        require_names(found.columns, [*found.columns, *kept, "geometry"], "species")

    if dropped:  # no later step shows how many surveys were dropped
        warnings.warn(f"Left out rows ({list_reasons(dropped_table(dropped))}).", stacklevel=2)
    surveys = pd.concat([found, table[kept].iloc[rows].reset_index(drop=True)], axis=1)
    surveys = geopandas.GeoDataFrame(surveys, geometry=points.take(rows).to_geometry())
    if site is not None and table[site].iloc[rows].is_unique:
        surveys.index = pd.Index(table[site].iloc[rows])
    surveys.attrs = {"dropped": [*table.attrs.get("dropped", []), *dropped], "surveys": True}
    return surveys


def _long_or_wide(
    table: pd.DataFrame, species: Names, presence: PresenceOption, others: list[Hashable]
) -> tuple[Hashable | None, list[Hashable]]:
    """A long table's species column, or else the columns given as a wide table's species."""
    if isinstance(species, Iterable) and not isinstance(species, str):
        return None, [named_column(table.columns, column) for column in as_list(species)]
    column = find_column([n for n in table.columns if n not in others], "species", species)
    if column is None or find_presence(table, presence, [column, *others]) is not None:
        return column, []
    # With nothing else to tell of presence, 0 and 1 are no names: this is one species' column.
    if holds_yes_or_no(table[column]) and share_of_numbers(table[column]) == 1:
        return None, [] if species is None else [column]
    return column, []


def _species_columns(
    table: pd.DataFrame, others: list[Hashable], presence: PresenceOption, abundance: bool
) -> list[Hashable]:
    """The columns of a wide table that hold presences. Covariates and notes are passed over."""
    if presence:
        return [named_column(table.columns, presence)]
    kinds = _kinds(table, others, abundance)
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
    return species


def _long_amounts(
    table: pd.DataFrame, presence: PresenceOption, others: list[Hashable]
) -> np.ndarray:
    """What each row of a long table found, unless an unrecognised column may say otherwise."""
    column = find_presence(table, presence, others)
    if column is None and presence is None:
        amounts = {name for name, kind in _kinds(table, others, False) if kind != "other"}
        zeros = [n for n, cells in table.items() if n in amounts and 0 in read_presence(cells)[0]]
        if zeros:
            raise ValueError(
                f"Found a species column, and zeros that may be absences in {list_names(zeros)}. "
                f"Pass presence={zeros[0]!r}, or presence=False if every row is a presence, or "
                "species=[...] if the table has a column per species."
            )
    return read_amounts(table, column)


def _kinds(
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


def _from_wide(
    table: pd.DataFrame,
    points: Points,
    columns: list[Hashable],
    name: str | None,
    blank: str | None,
) -> tuple[pd.DataFrame, np.ndarray, Dropped]:
    nameless = pd.Categorical.from_codes(np.full(len(table), -1), [])
    usable, dropped = drop_faulty(nameless, points.faults())
    require_rows(usable, dropped)
    positions = {column: position for position, column in enumerate(dict.fromkeys(columns))}
    values = np.full((len(positions), usable.sum()), np.nan, np.float32)
    for label, column in table.items():
        if label in positions:  # names that differed only by stray spaces are one species
            row = values[positions[label]]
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
    if len(columns) == 1 and role_of(columns[0]) in ("presence", "flag", "count"):
        return [ONLY_SPECIES]
    if name is not None:
        raise ValueError(f"name= is for a table of one species, found {list_names(columns)}.")
    return [tidy_name(column) for column in columns]


def _shared_places(table: pd.DataFrame, points: Points, site: Hashable | None) -> Points:
    """Coordinates that are typed once for a site hold for all its rows."""
    xy = pd.DataFrame({"x": points.x, "y": points.y})
    if not xy.isna().any(axis=None):
        return points
    ids = np.full(len(xy), -1) if site is None else to_names(table[site]).codes
    by_site = xy.groupby(ids)
    one_place = by_site.transform("nunique").eq(1).all(axis=1) & (ids >= 0)
    xy = xy.fillna(by_site.transform("first")[one_place])
    n_unplaced = int((xy.isna().all(axis=1) & (ids < 0)).sum())
    if n_unplaced > max(len(xy) / 3, 1):
        raise ValueError(
            f"Expected coordinates or a site on every row, found neither on {n_unplaced:,} of "
            f"{len(xy):,}. If they belong to the survey above, as in merged cells, fill them down. "
            "Otherwise remove them."
        )
    return replace(points, x=xy["x"].to_numpy(), y=xy["y"].to_numpy())


def _from_long(
    table: pd.DataFrame,
    points: Points,
    site: Hashable | None,
    names: pd.Categorical,
    amounts: np.ndarray,
    blank: str | None,
) -> tuple[pd.DataFrame, np.ndarray, Dropped]:
    usable, dropped = drop_faulty(names, points.faults())
    require_rows(usable, dropped)
    rows = np.flatnonzero(usable)
    survey = _survey_numbers(table, points, site, rows)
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


def _survey_numbers(
    table: pd.DataFrame, points: Points, site: Hashable | None, rows: np.ndarray
) -> np.ndarray:
    """Rows are one survey if they share their place, and their id and date where there are any."""
    keys = {"x": points.x[rows], "y": points.y[rows]}
    for column in (site, find_column(table.columns, "date"), find_column(table.columns, "year")):
        if column is not None:
            keys[f"by {column}"] = to_names(table[column]).codes[rows]
    return pd.DataFrame(keys).groupby(list(keys), sort=False).ngroup().to_numpy()
