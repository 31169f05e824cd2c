"""Presence records from a file or a data frame."""

from collections.abc import Collection, Hashable, Iterable
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import geopandas

from sdmkit.core.names import as_list, list_names
from sdmkit.core.types import Crs
from sdmkit.data.records.columns import find_column, is_bookkeeping, name_key, named_column, role_of
from sdmkit.data.records.coordinates import require_points
from sdmkit.data.records.dropped import drop_faulty, require_rows, warn_of_lost_species
from sdmkit.data.records.numbers import to_numbers
from sdmkit.data.records.presence_column import (
    PresenceOption,
    find_species_and_presence,
    refuse_zero_amounts,
)
from sdmkit.data.records.presences import (
    holds_yes_or_no,
    named_as_absence,
    presence_faults,
    to_presence,
)
from sdmkit.data.records.reader import TableSource, naming, read_table
from sdmkit.data.records.species import read_species
from sdmkit.data.records.spellings import warn_of_merged_names
from sdmkit.data.records.values import to_years, without_unused

#: The first and the last year. None leaves that end open.
type YearRange = tuple[int | None, int | None]

#: These columns of a GBIF download are also read, so that users can filter and cite it.
GBIF_COLUMNS = ("gbifID", "datasetKey", "basisOfRecord")
#: iNaturalist moves an obscured record within a cell of 0.2°, which is at least this long.
OBSCURED_METRES = 22_000


def read_occurrences(
    source: TableSource,
    *,
    species: Hashable | None = None,
    x: Hashable | None = None,
    y: Hashable | None = None,
    crs: Crs | None = None,
    name: str | None = None,
    presence: PresenceOption = None,
    years: YearRange | None = None,
    max_uncertainty: float | None = None,
    keep: Iterable[str] = (),
    layer: str | None = None,
    encoding: str | None = None,
) -> geopandas.GeoDataFrame:
    """Read presence records, leaving out absences and rows that cannot be put on a map.

    Parameters
    ----------
    source
        A data frame, or the path of a GBIF download, a Darwin Core archive, delimited text, or an
        Excel, Parquet, ``.rds``, GeoPackage or shapefile table.
    species, x, y
        The names of these columns, where they are not recognised.
    crs
        The CRS of coordinates that come without one. By default, longitude and latitude are in
        EPSG:4326, and other coordinates are in the CRS of the covariates.
    name
        Take all rows as records of one species with this name. A table with no species column
        is one species, called ``"species"``.
    presence
        The column that tells presences from absences, where it is not recognised. False takes
        every row as a presence.
    years
        The first and last year to keep. Either may be None. Records with no date are left out.
    max_uncertainty
        The largest coordinate uncertainty to keep, in metres. Records that state none are kept.
        A record that iNaturalist has obscured counts as uncertain by at least 22 km.
    keep
        Further columns to read from a GBIF download. Other tables keep all their columns.
    layer
        The sheet, layer or zipped file to read, where there are several.
    encoding
        The encoding of a text file. UTF-8, UTF-16 and Windows-1252 are recognised without it.

    Returns
    -------
    geopandas.GeoDataFrame
        Columns ``species`` and ``geometry``, then the table's others. ``attrs["dropped"]`` lists
        the rows left out as (species, reason, number). If several spellings were read as one
        species, ``attrs["merged_names"]`` lists them.

    Examples
    --------
    >>> table = {"Taxon": ["Abies alba", "Abies alba "], "Lon": [7.5, None], "Lat": [46.5, 47.0]}
    >>> records = read_occurrences(pd.DataFrame(table))
    >>> len(records), records.attrs["dropped"]
    (1, [('Abies alba', 'no coordinates', 1)])
    """
    kept_columns = as_list(keep)
    choose = partial(_needed_columns, asked=[species, x, y, presence, *kept_columns])
    table = read_table(
        source, choose=choose, expected=[x, y], text=[species], encoding=encoding, layer=layer
    )
    with naming(source):
        for column in kept_columns:
            named_column(table.columns, column)
        points = require_points(table, x, y, crs)
        if presence is None and already_read(table):
            presence = False
        species_column, presence_column = find_species_and_presence(
            table, species, presence, points
        )
        if presence_column is None and presence is None:
            if species_column is None:
                _refuse_surveys(table, points.columns)
            refuse_zero_amounts(table, [species_column, *points.columns])
        names, merged = read_species(table, species_column, name)
        faults = presence_faults(table, presence_column) | {"no species": names.isna()}
        if presence is not False and name is None:
            faults["absent"] |= named_as_absence(names)
        faults |= points.faults() | _filters(table, points.columns, years, max_uncertainty)
        kept, dropped = drop_faulty(names, faults)
        require_rows(kept, dropped)

    earlier = list(table.attrs.get("dropped", []))
    all_merged = table.attrs.get("merged_names", {}) | merged
    replaced = [species_column, *points.columns, "species", "geometry"]
    records = pd.DataFrame(table).drop(columns=replaced, errors="ignore")[kept]
    records = records.reset_index(drop=True)
    del table
    pa.default_memory_pool().release_unused()  # the points need the memory that the text took
    records.insert(0, "species", without_unused(names[kept]))
    records.insert(1, "geometry", points.take(kept).to_geometry())
    records = geopandas.GeoDataFrame(records, copy=False)
    records.attrs = {"dropped": earlier + dropped}
    if all_merged:
        records.attrs["merged_names"] = all_merged
    warn_of_merged_names(merged)
    warn_of_lost_species(dropped, records["species"].cat.categories)
    return records


def _needed_columns(names: list[str], asked: list[Hashable]) -> Collection[str]:
    """All columns, except of a GBIF download, which has 50 to 250 of little use here."""
    if not {"gbifid", "decimallatitude", "decimallongitude"} <= set(map(name_key, names)):
        return names
    needed = [find_column(names, role) for role in ("species", "longitude", "latitude")]
    needed.append(find_column(names, "uncertainty"))
    needed.append(find_column(names, "presence") or find_column(names, "count"))
    needed.append(find_column(names, "year") or find_column(names, "date"))
    needed += [named_column(names, name) for name in asked if name]
    keys = {name_key(name) for name in (*needed, *GBIF_COLUMNS) if name}
    return [name for name in names if name_key(name) in keys]


def already_read(table: object) -> bool:
    """Whether `read_occurrences` made it, so that its names are tidy and no absence is left."""
    if not isinstance(table, pd.DataFrame) or "dropped" not in table.attrs:
        return False
    return "category" in map(str, table.filter(["species"]).dtypes)


def _refuse_surveys(table: pd.DataFrame, coordinates: Collection[Hashable]) -> None:
    """Raise for columns of 0 and 1 in a table with no species: their zeros may be absences."""
    binary = [
        name
        for name, column in table.items()
        if not (name in coordinates or is_bookkeeping(name))
        if holds_yes_or_no(column) and (to_presence(column) == 0).any()
    ]
    if binary:
        raise ValueError(
            f"Found no species names, but presences and absences in {list_names(binary)}. Use "
            f"read_surveys, or pass presence={binary[0]!r}, or presence=False to keep every row."
        )


def _filters(
    table: pd.DataFrame,
    coordinates: Collection[Hashable],
    years: YearRange | None,
    max_uncertainty: float | None,
) -> dict[str, np.ndarray]:
    faults = {}
    if years is not None:
        first, last = _year_range(years)
        year = to_years(_filtered_column(table, "years", "year", "date"))
        faults["no year"] = np.isnan(year)
        faults["outside the years"] = (year < first) | (year > last)
    if max_uncertainty is not None:
        faults["coordinates too uncertain"] = _uncertainty(table, coordinates) > max_uncertainty
    return faults


def _uncertainty(table: pd.DataFrame, coordinates: Collection[Hashable]) -> np.ndarray:
    """The largest uncertainty that each row states, in metres."""
    _filtered_column(table, "max_uncertainty", "uncertainty")
    # iNaturalist gives the true place as private_latitude to those who may see it.
    is_public = not any(name_key(name).startswith("private") for name in coordinates)
    metres = np.full(len(table), np.nan)
    for name, column in table.items():
        key = name_key(name)
        if role_of(name) == "uncertainty" and (is_public or not key.startswith("public")):
            metres = np.fmax(metres, to_numbers(column) * (1000 if key.endswith("km") else 1))
        elif is_public and key in ("coordinatesobscured", "obscured"):
            metres = np.fmax(metres, OBSCURED_METRES * np.sign(to_presence(column), dtype=float))
        elif is_public and key in ("geoprivacy", "taxongeoprivacy"):
            is_obscured = column.astype("string").str.lower().isin(["obscured", "private"])
            metres = np.fmax(metres, OBSCURED_METRES * is_obscured.to_numpy(float))
    return metres


def _year_range(years: YearRange) -> tuple[float, float]:
    if isinstance(years, tuple | list | np.ndarray) and len(years) == 2:
        first = -np.inf if years[0] is None else float(years[0])
        last = np.inf if years[1] is None else float(years[1])
        if not first > last:  # R passes NaN for an open end
            return first, last
    raise ValueError(f"Expected years=(first, last), such as (1990, None), found {years!r}.")


def _filtered_column(table: pd.DataFrame, option: str, *roles: str) -> pd.Series:
    for role in roles:
        if (name := find_column(table.columns, role)) is not None:
            return table[name]
    raise ValueError(
        f"{option}= needs a column called {' or '.join(map(repr, roles))}, "
        f"found {list_names(table.columns)}."
    )
