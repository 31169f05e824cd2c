"""Build sites from records that already carry their covariates."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from sdmkit.core.missing import Nodata, mask_column
from sdmkit.core.names import as_list, list_names, require_names
from sdmkit.core.types import Crs, Seed
from sdmkit.data.records.columns import named_column
from sdmkit.data.records.coordinates import find_points
from sdmkit.data.records.dropped import (
    MISSING_COVARIATES,
    Dropped,
    drop_faulty,
    dropped_table,
    require_rows,
    warn_of_lost_species,
)
from sdmkit.data.records.numbers import share_of_numbers, to_numbers
from sdmkit.data.records.points import Points
from sdmkit.data.records.presence_column import PresenceOption, find_species_and_presence
from sdmkit.data.records.presences import named_as_absence, presence_faults
from sdmkit.data.records.reader import TableSource, naming, read_table
from sdmkit.data.records.species import read_species
from sdmkit.data.records.spellings import warn_of_merged_names
from sdmkit.data.records.values import to_names, without_unused
from sdmkit.data.sites.background import auto_background
from sdmkit.data.sites.covariate_columns import find_covariates

type BackgroundSize = int | Literal["auto"] | None


@dataclass(frozen=True)
class _Rows:
    """Covariates by name, and x and y side by side, NaN where they are unknown."""

    covariates: dict[Hashable, np.ndarray]
    xy: np.ndarray

    def __len__(self) -> int:
        return len(self.xy)

    def take(self, rows: np.ndarray) -> _Rows:
        return _Rows({name: cells[rows] for name, cells in self.covariates.items()}, self.xy[rows])

    def incomplete(self) -> np.ndarray:
        return np.logical_or.reduce([pd.isna(cells) for cells in self.covariates.values()])


@dataclass(frozen=True)
class TableRecords:
    """A table's usable records, and its rows that are background."""

    rows: _Rows
    species: pd.Categorical
    unrecorded: _Rows
    #: For each covariate, whether it is categorical.
    kinds: dict[Hashable, bool]
    points: Points | None
    dropped: Dropped
    nodata: Nodata


def read_records(
    source: TableSource,
    species: Hashable | None,
    name: str | None,
    presence: PresenceOption,
    covariates: Iterable[Hashable] | None,
    categorical: Iterable[Hashable],
    x: Hashable | None,
    y: Hashable | None,
    crs: Crs | None,
    nodata: Nodata,
    has_background: bool,
) -> TableRecords:
    """The table of `Sites.from_table`, with the options described there."""
    table = read_table(source, expected=[x, y], text=[species])
    with naming(source):
        points = find_points(table, x, y, crs)
        categories = [named_column(table.columns, column) for column in as_list(categorical)]
        asked = [] if covariates is None else as_list(covariates)
        asked = [named_column(table.columns, column) for column in asked]
        named = [*asked, *categories]
        species_column, presence_column = find_species_and_presence(
            table, species, presence, points, named, needs_absences=not has_background
        )
        names, merged = read_species(table, species_column, name, named)
        if covariates is None:
            used = [species_column, presence_column, *(() if points is None else points.columns)]
            asked = find_covariates(table, used, categories)
        kinds = _kinds(table, asked, categories)
        require_names(nodata if isinstance(nodata, Mapping) else (), kinds, "covariates of nodata=")
        rows = _read_rows(table, kinds, points, nodata)

        faults = presence_faults(table, presence_column)
        unrecorded = faults.pop("absent") | named_as_absence(names)
        faults |= {"no species": names.isna(), MISSING_COVARIATES: rows.incomplete()}
        kept, dropped = drop_faulty(names, {why: bad & ~unrecorded for why, bad in faults.items()})
        kept &= ~unrecorded
        require_rows(kept, dropped)
    names = without_unused(names[kept])
    warn_of_merged_names(merged, stacklevel=4)
    warn_of_lost_species(dropped, names.categories, stacklevel=4)
    dropped = [*table.attrs.get("dropped", []), *dropped]
    return TableRecords(
        rows.take(kept), names, rows.take(unrecorded), kinds, points, dropped, nodata
    )


def site_fields(
    records: TableRecords,
    background: _Rows | None,
    n_background: BackgroundSize,
    random_state: Seed,
) -> dict[str, Any]:
    """The fields of `Sites`: the recorded sites, then the background."""
    sites, counts = _merge(records.rows, records.species)
    pool = _stack([records.unrecorded, *([] if background is None else [background])])
    extra, wording = _draw(pool, n_background, counts, random_state)
    sites = _stack([sites, extra])
    counts.resize(len(sites), counts.shape[1])
    covariates = {
        name: _categorise(cells) if records.kinds[name] else cells
        for name, cells in sites.covariates.items()
    }
    located = records.points
    return {
        "covariates": pd.DataFrame(covariates),
        "counts": counts,
        "species": records.species.categories,
        "coords": None if located is None else pd.DataFrame(sites.xy, columns=["x", "y"]),
        "crs": None if located is None else located.crs,
        "dropped": dropped_table(records.dropped),
        "background": wording,
    }


def _kinds(
    table: pd.DataFrame, covariates: list[Hashable], categories: list[Hashable]
) -> dict[Hashable, bool]:
    """For each covariate, whether it is categorical."""
    names = list(dict.fromkeys([*covariates, *categories]))
    if not names:
        raise ValueError(
            f"Expected covariates, found only {list_names(table.columns)}. Name them in "
            "covariates=, or take them from rasters with sample_sites."
        )
    require_names(names, table.columns, "covariates")
    return {name: name in categories or table[name].dtype == "category" for name in names}


def _read_rows(
    table: pd.DataFrame, kinds: dict[Hashable, bool], points: Points | None, nodata: Nodata
) -> _Rows:
    covariates = {
        name: _covariate_values(table[name], categorical, nodata)
        for name, categorical in kinds.items()
    }
    if points is None:
        return _Rows(covariates, np.full((len(table), 2), np.nan))
    return _Rows(covariates, np.column_stack([points.x, points.y]))


def _covariate_values(column: pd.Series, categorical: bool, nodata: Nodata) -> np.ndarray:
    """Numbers, with NaN for missing values, or the names of categories."""
    dtype = column.cat.categories.dtype if column.dtype == "category" else column.dtype
    if categorical and dtype.kind not in "iuf":
        return np.asarray(column if dtype.kind == "b" else to_names(column), object)
    if column.dtype.kind == "O" and not column.isna().all() and not share_of_numbers(column):
        raise ValueError(
            f"Expected numbers in covariate {column.name!r}, found text. If it holds "
            "categories, name it in categorical=."
        )
    numbers = to_numbers(column.astype(float) if categorical else column)
    # A code such as -999.9 is recognised only in the precision in which it was stored.
    stored = column.to_numpy() if column.dtype == np.float32 else numbers
    return mask_column(stored, column.name, nodata)


def _categorise(cells: np.ndarray) -> pd.Categorical:
    whole = cells.dtype.kind == "f" and (cells == np.rint(cells)).all()
    return pd.Categorical(cells.astype(np.int64) if whole else cells)


def _merge(records: _Rows, names: pd.Categorical) -> tuple[_Rows, sparse.csr_array]:
    """One site for the records that have the same covariates, at the first of them."""
    columns = pd.DataFrame(dict(enumerate(records.covariates.values())), copy=False)
    site = columns.groupby(list(columns), sort=False).ngroup().to_numpy()
    first = np.unique(site, return_index=True)[1]
    shape = len(first), len(names.categories)
    counts = sparse.csr_array((np.ones(len(site), np.int32), (site, names.codes)), shape)
    return records.take(first), counts


def read_background(
    source: TableSource, records: TableRecords, x: Hashable | None, y: Hashable | None
) -> _Rows:
    """A background table, with the covariates of ``records`` and in their CRS."""
    kinds = records.kinds
    if isinstance(source, str) and source in ("auto", "random", "target-group"):
        raise ValueError(
            f"Expected a table of background points with their covariates, found {source!r}. "
            "Without one the background is the target group; sample_sites draws from rasters."
        )
    table = read_table(source, expected=[x, y])
    with naming(source if not isinstance(source, pd.DataFrame) else "background"):
        table = table.rename(columns={named_column(table.columns, name): name for name in kinds})
        has_named_columns = x in table.columns and y in table.columns
        points = find_points(table, x, y) if has_named_columns else find_points(table)
        rows = _read_rows(table, kinds, points, records.nodata)
        if rows.incomplete().all():
            raise ValueError("Expected background rows with all covariates, found none.")
        ours = records.rows.covariates
        unlike = [name for name in kinds if rows.covariates[name].dtype != ours[name].dtype]
        if unlike:
            raise ValueError(
                f"Expected {list_names(unlike)} written as in the records, found codes in one "
                "table and text in the other."
            )
    if points is not None and records.points is not None:
        moved = points.to_crs(records.points.crs)
        return _Rows(rows.covariates, np.column_stack([moved.x, moved.y]))
    return rows


def _stack(parts: list[_Rows]) -> _Rows:
    covariates = {
        name: np.concatenate([part.covariates[name] for part in parts])
        for name in parts[0].covariates
    }
    return _Rows(covariates, np.concatenate([part.xy for part in parts]))


def _draw(
    pool: _Rows, wanted: BackgroundSize, counts: sparse.csr_array, random_state: Seed
) -> tuple[_Rows, str]:
    """The background rows to add, and the choice in words."""
    rows = np.flatnonzero(~pool.incomplete())
    usable = len(rows)
    if wanted is None:
        size = usable
    elif wanted == "auto":
        size = auto_background(counts)
    elif isinstance(wanted, int | float | np.integer) and wanted >= 0 and wanted % 1 == 0:
        size = int(wanted)
        if size and not usable:
            raise ValueError("n_background= needs rows to draw from: pass a table as background=.")
    else:
        raise ValueError(f'Expected n_background=None, "auto" or a count, found {wanted!r}.')
    if size < usable:
        rows = np.sort(np.random.default_rng(random_state).choice(rows, size, replace=False))
    if counts.shape[1] == 1 and not len(rows):
        raise ValueError(
            "One species has no target group to serve as its background, so nothing could be "
            "learned. Pass a table of background points with their covariates as background=."
        )
    wording = f"the {counts.shape[0]:,} recorded sites (target group)"
    if len(rows):
        share = "all" if len(rows) == usable else f"a random {len(rows):,} of"
        wording += f" and {share} {usable:,} background rows"
    if usable < len(pool):
        wording += f"; {len(pool) - usable:,} more lack a covariate"
    return pool.take(rows), wording
