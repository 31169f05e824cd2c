"""Presence records from a file or a data frame."""

from collections.abc import Collection, Hashable, Iterable
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
lazy import geopandas

from sdmkit.core.names import list_names
from sdmkit.data.records.cells import in_use, to_numbers, to_presence, to_years
from sdmkit.data.records.columns import as_list, find_column, is_bookkeeping, name_key, named_column
from sdmkit.data.records.coordinates import require_points
from sdmkit.data.records.dropped import drop_faulty, require_rows, warn_of_lost_species
from sdmkit.data.records.labels import find_presence, is_binary, presence_faults, read_species
from sdmkit.data.records.reader import naming, read_table

#: Kept of a GBIF download, beside what the reading needs: enough to filter and to cite it.
GBIF_COLUMNS = ("gbifID", "datasetKey", "basisOfRecord")


def read_occurrences(
    source: Any,
    *,
    species: Hashable | None = None,
    x: Hashable | None = None,
    y: Hashable | None = None,
    crs: Any = None,
    name: str | None = None,
    presence: Hashable | Literal[False] | None = None,
    years: tuple[int | None, int | None] | None = None,
    max_uncertainty: float | None = None,
    keep: Iterable[str] = (),
    layer: str | None = None,
    encoding: str | None = None,
) -> geopandas.GeoDataFrame:
    """Read presence records, leaving out absences and rows that can't be put on a map.

    Parameters
    ----------
    source
        A data frame, or the path of a GBIF download, a Darwin Core archive, delimited text, or an
        Excel, Parquet, ``.rds``, GeoPackage or shapefile table.
    species, x, y
        The names of these columns, where they are not recognised.
    crs
        The CRS of coordinates that come without one. Columns named as longitude and latitude
        default to EPSG:4326. Others are taken to be in the CRS of the covariates.
    name
        Take all rows as records of one species with this name. A table with no species column
        is one species, called ``"species"``.
    presence
        The column that tells presences from absences, where it is not recognised. False takes
        every row as a presence.
    years
        The first and last year to keep, of which one may be None. Undated records are left out.
    max_uncertainty
        The largest coordinate uncertainty to keep, in metres. Records that state none are kept.
    keep
        Further columns to read from a GBIF download. Other tables keep all their columns.
    layer
        The sheet, layer or zipped file to read, where there are several.
    encoding
        Of a text file that is in none of UTF-8, UTF-16 and Windows-1252.

    Returns
    -------
    geopandas.GeoDataFrame
        Columns ``species`` and ``geometry``, then the table's others. ``attrs["dropped"]`` lists
        the rows left out as (species, reason, number).

    Examples
    --------
    >>> table = {"Taxon": ["Abies alba", "Abies alba "], "Lon": [7.5, None], "Lat": [46.5, 47.0]}
    >>> records = read_occurrences(pd.DataFrame(table))
    >>> len(records), records.attrs["dropped"]
    (1, [('Abies alba', 'no coordinates', 1)])
    """
    keep = as_list(keep)
    choose = partial(_needed_columns, asked=[species, x, y, presence, *keep])
    table = read_table(
        source, choose=choose, expected=[x, y], text=[species], encoding=encoding, layer=layer
    )
    with naming(source):
        for column in keep:
            named_column(table.columns, column)
        points = require_points(table, x, y, crs)
        named_by = find_column(table.columns, "species", species)
        if presence is None and already_read(table):
            presence = False
        marked_by = find_presence(table, presence, [named_by, *points.columns])
        if marked_by is None and presence is None:
            _refuse_surveys(table, named_by, points.columns)
        names = read_species(table, named_by, name)
        faults = presence_faults(table, marked_by) | {"no species": names.isna()}
        faults |= points.faults() | _filters(table, years, max_uncertainty)
        kept, dropped = drop_faulty(names, faults)
        require_rows(kept, dropped)

    earlier = list(table.attrs.get("dropped", []))
    spent = [named_by, *points.columns, "species", "geometry"]
    records = _take(pd.DataFrame(table).drop(columns=spent, errors="ignore"), kept)
    records.insert(0, "species", in_use(names[kept]))
    records.insert(1, "geometry", points.take(kept).to_geometry())
    records = geopandas.GeoDataFrame(records, copy=False)
    del table, points
    pa.default_memory_pool().release_unused()  # or the parser's memory stays taken
    records.attrs = {"dropped": earlier + dropped}
    warn_of_lost_species(dropped, records["species"].cat.categories)
    return records


def _take(table: pd.DataFrame, kept: np.ndarray) -> pd.DataFrame:
    """As ``table[kept]`` with a fresh index, but quicker: that goes by way of positions."""
    columns = {place: column.array[kept] for place, (_, column) in enumerate(table.items())}
    rows = pd.RangeIndex(np.count_nonzero(kept))
    return pd.DataFrame(columns, rows, copy=False).set_axis(table.columns, axis=1)


def _needed_columns(names: list[str], asked: list[Any]) -> Collection[str]:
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


def already_read(table: Any) -> bool:
    """Whether `read_occurrences` made it, so that its names are tidy and no absence is left."""
    if "dropped" not in getattr(table, "attrs", ()):
        return False
    return "category" in map(str, table.filter(["species"]).dtypes)


def _refuse_surveys(
    table: pd.DataFrame, named_by: Hashable | None, coordinates: Collection
) -> None:
    """Raise for columns of 0 and 1 where no species is named: their zeros may be absences."""
    if named_by is not None and table[named_by].dtype != np.float32:  # as read_surveys gives it
        return
    binary = [
        name
        for name, column in table.items()
        if name == named_by or not (name in coordinates or is_bookkeeping(name))
        if is_binary(column) and (to_presence(column) == 0).any()
    ]
    if binary:
        raise ValueError(
            f"Found no species names, but presences and absences in {list_names(binary)}. Use "
            f"read_surveys, or pass presence={binary[0]!r}, or presence=False to keep every row."
        )


def _filters(
    table: pd.DataFrame, years: Any, max_uncertainty: float | None
) -> dict[str, np.ndarray]:
    faults = {}
    if years is not None:
        first, last = _year_range(years)
        year = to_years(_filtered_column(table, "years", "year", "date"))
        faults["no year"] = np.isnan(year)
        faults["outside the years"] = (year < first) | (year > last)
    if max_uncertainty is not None:
        column = _filtered_column(table, "max_uncertainty", "uncertainty")
        metres = to_numbers(column) * (1000 if name_key(column.name).endswith("km") else 1)
        faults["coordinates too uncertain"] = metres > max_uncertainty
    return faults


def _year_range(years: Any) -> tuple[float, float]:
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
