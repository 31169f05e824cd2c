"""Sites: the covariates and sparse record counts that a model is fitted on."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
lazy import xarray as xr

from sdmkit.core.arrays import is_xarray
from sdmkit.core.missing import Nodata
from sdmkit.core.names import choose_names, list_names, require_names
from sdmkit.core.summary import Summary
from sdmkit.core.types import Columns, Crs, FilePath, Names, Seed
from sdmkit.data.records.dropped import dropped_table, list_reasons, lost_species
from sdmkit.data.sites.columns import SiteCovariates, columns_at, is_categorical, layout_of
lazy from sdmkit.data.sites.from_table import read_background, read_records, site_fields


@dataclass(eq=False, repr=False)
class Sites:
    """Covariates and record counts, a row per site. A site without a record is background.

    Attributes
    ----------
    covariates
        A DataFrame, in which categorical columns have the category dtype. Covariates that have
        extra dimensions or stay on disk make it an ``xarray.Dataset`` along ``site``, in which
        categorical variables have ``attrs["categorical"] = 1``. No value is missing.
    counts
        Records, sites by species.
    species
        The names of the columns of ``counts``.
    coords
        Columns ``x`` and ``y`` in ``crs``, or None where the input had no coordinates.
    crs
        A ``pyproj.CRS``, or None.
    dropped
        Every record left out: columns ``species``, ``reason`` and ``records``.
    background
        How the background was chosen, in words.
    absences
        Where surveys looked for a species and did not find it: sparse booleans, sites by species.
        A species with neither a record nor an absence at a site was not surveyed there. It is
        None for presence-only records.
    time
        The year or date of each site, or None. One place at two times is two sites.
    effort
        How well each site was searched, such as hours or the distance to a road: a DataFrame with
        a column for each measure, or None. Effort is not a covariate, so it is never mapped.
    """

    covariates: SiteCovariates
    counts: sparse.csr_array
    species: pd.Index
    coords: pd.DataFrame | None = None
    crs: Crs | None = None
    dropped: pd.DataFrame = field(default_factory=lambda: dropped_table([]))
    background: str = "as given"
    absences: sparse.csr_array | None = None
    time: pd.Index | None = None
    effort: pd.DataFrame | None = None

    def __post_init__(self) -> None:
        self.counts = sparse.csr_array(self.counts)
        self.species = pd.Index(self.species)
        if self.counts.ndim != 2 or self.counts.shape[1] != len(self.species):
            raise ValueError(
                f"Expected counts of sites by {len(self.species)} species, "
                f"found shape {self.counts.shape}."
            )
        if not (np.isfinite(self.counts.data) & (self.counts.data >= 0)).all():
            raise ValueError("Expected counts of zero or more, found negative or missing ones.")
        if not self.species.is_unique:
            require_names(self.species.unique(), self.species, "species")
        _check_covariates(self.covariates, len(self))
        if self.coords is not None:
            require_names(["x", "y"], getattr(self.coords, "columns", ()), "coords")
            _check_length("coords", len(self.coords), len(self))
        require_names(["species", "reason", "records"], self.dropped.columns, "columns of dropped")
        if self.absences is not None:
            self.absences = _checked_absences(self.absences, self.counts, self.species)
        if self.time is not None:
            self.time = pd.Index(self.time, name="time")
            _check_complete("time", self.time.to_frame(), len(self))
        if self.effort is not None:
            is_table = isinstance(self.effort, pd.DataFrame)
            self.effort = self.effort if is_table else pd.DataFrame({"effort": self.effort})
            _check_complete("effort", self.effort, len(self))

    @classmethod
    def from_table(
        cls,
        table: pd.DataFrame | FilePath,
        *,
        species: Hashable | None = None,
        covariates: Iterable[Hashable] | None = None,
        categorical: Iterable[Hashable] = (),
        x: Hashable | None = None,
        y: Hashable | None = None,
        crs: Crs | None = None,
        name: str | None = None,
        presence: Hashable | Literal[False] | None = None,
        nodata: Nodata | None = None,
        background: pd.DataFrame | FilePath | None = None,
        n_background: int | Literal["auto"] | None = None,
        random_state: Seed = 0,
    ) -> Sites:
        """Sites from records that already carry their covariates.

        Records with identical covariates are one site, at the coordinates of the first.

        Parameters
        ----------
        table
            A data frame or a file, with a row per record. Maxent's samples-with-data files are
            such tables. Rows marked absent, or of the species "background", are background.
        species, x, y, crs, name, presence
            As for `read_occurrences`. Coordinates are optional.
        covariates
            The columns to use. By default, those of numbers or of the category dtype, except
            coordinates, dates, ids and folds. A column that could be either is an error.
        categorical
            The columns that hold categories, as codes or as text.
        nodata
            By column, the number or numbers that mean missing, such as ``{"distance": 9999}``.
            None says that such a number in that column is a real value.
        background
            A table of background points with the same covariates. Without one, the recorded
            sites are the background (the target group), which takes several species.
        n_background
            How many background rows to add to the recorded sites: None for all, at most this
            number, or ``"auto"`` for as many as the records call for.
        random_state
            Seeds the choice of background rows.

        Examples
        --------
        >>> table = {"species": ["oak", "fir", "oak", "fir"], "rain": [800, 800, 650, None]}
        >>> Sites.from_table(pd.DataFrame(table))
        Sites
          sites       2, of which 2 have records
          species     2, with 1 to 2 records: 'fir', 'oak'
          covariates  1: 'rain'
          background  the 2 recorded sites (target group)
          records     4 read = 3 used + 1 dropped
          dropped     missing covariates: 1
        """
        records = read_records(
            table,
            species,
            name,
            presence,
            covariates,
            categorical,
            x,
            y,
            crs,
            nodata or {},
            has_background=background is not None,
        )
        extra = None if background is None else read_background(background, records, x, y)
        return cls(**site_fields(records, extra, n_background, random_state))

    def take(self, rows: ArrayLike | slice) -> Sites:
        """The sites at ``rows``: positions, a mask or a slice.

        Every species keeps its column, even with no record left. ``dropped`` starts afresh.
        """
        chosen = np.atleast_1d(np.arange(len(self))[rows])  # type: ignore[index]

        def rows_of(table: pd.DataFrame | None) -> pd.DataFrame | None:
            return None if table is None else table.iloc[chosen].reset_index(drop=True)

        on_disk = is_xarray(self.covariates)
        return replace(
            self,
            covariates=self.covariates.isel(site=chosen) if on_disk else rows_of(self.covariates),
            counts=self.counts[chosen],
            coords=rows_of(self.coords),
            dropped=dropped_table([]),
            background=f"{len(chosen):,} sites taken from: {self.background}",
            absences=None if self.absences is None else self.absences[chosen],
            time=None if self.time is None else self.time[chosen],
            effort=rows_of(self.effort),
        )

    def select(self, species: Names) -> Sites:
        """The same sites with only these species. The others' sites remain as background."""
        chosen = self.species.get_indexer(choose_names(species, self.species, "species"))
        return replace(
            self,
            counts=self.counts[:, chosen],
            species=self.species[chosen],
            absences=None if self.absences is None else self.absences[:, chosen],
        )

    def columns(self, rows: np.ndarray | slice = slice(None)) -> Columns:
        """The covariates in memory, as a dictionary of NumPy arrays with a row for each site."""
        return columns_at(self.covariates, rows, layout_of(self.covariates))

    def observed(self) -> pd.DataFrame:
        """Sites by species: 1 for present, 0 for absent, and NaN for not surveyed."""
        values = np.full(self.counts.shape, np.nan, np.float32)
        if self.absences is not None:
            values[self.absences.nonzero()] = 0
        values[self.counts.nonzero()] = 1
        index = None if is_xarray(self.covariates) else self.covariates.index
        return pd.DataFrame(values, index, self.species, copy=False)

    def __len__(self) -> int:
        return self.counts.shape[0]

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def summary(self) -> Summary:
        """The sites, the species and the records that were dropped, in a few lines."""
        totals = self.counts.sum(axis=0)
        fewest, most = (totals.min(), totals.max()) if len(totals) else (0, 0)
        spread = f"{most:,.0f}" if fewest == most else f"{fewest:,.0f} to {most:,.0f}"
        used, dropped = totals.sum(), self.dropped["records"].sum()
        recorded = np.count_nonzero(self.counts.sum(axis=1))
        names = list(self.covariates)
        summary = {
            "sites": f"{len(self):,}, of which {recorded:,} have records",
            "species": f"{len(totals):,}, with {spread} records: {list_names(self.species, 5)}",
            "covariates": f"{len(names):,}: {list_names(names, 20)}",
            "categorical": list_names(n for n in names if is_categorical(self.covariates[n])),
            "absences": "" if self.absences is None else f"{self.absences.nnz:,}",
            "time": "" if self.time is None else f"{self.time.min()} to {self.time.max()}",
            "effort": "" if self.effort is None else list_names(self.effort.columns),
            "crs": _crs_name(self.crs),
            "background": self.background,
            "records": f"{used + dropped:,.0f} read = {used:,.0f} used + {dropped:,} dropped",
            "dropped": list_reasons(self.dropped),
            "all dropped": list_names(lost_species(self.dropped, self.species)),
        }
        return Summary("Sites", summary)


def _checked_absences(
    given: ArrayLike, counts: sparse.csr_array, species: pd.Index
) -> sparse.csr_array:
    if isinstance(given, pd.DataFrame):
        require_names(species, given.columns, "species in absences")
        given = given[species].to_numpy(np.float32, na_value=np.nan)
    absences = sparse.csr_array(given)
    if absences.shape != counts.shape:
        raise ValueError(
            f"Expected absences of shape {counts.shape}, as counts has, found {absences.shape}."
        )
    if not np.isin(absences.data, (0, 1)).all():
        raise ValueError(
            "Expected absences that are True or False, found other values. "
            "From a table of 1, 0 and NaN, pass observed == 0."
        )
    absences = absences != 0
    contradicted = np.unique(absences.multiply(counts).nonzero()[1])
    if len(contradicted):
        raise ValueError(
            f"Expected no absence at a site with a record, found both for "
            f"{list_names(species[contradicted])}."
        )
    return absences


def _check_complete(what: str, table: pd.DataFrame, n_sites: int) -> None:
    _check_length(what, len(table), n_sites)
    incomplete = np.count_nonzero(table.isna().any(axis=1))
    if incomplete:
        raise ValueError(f"Expected the {what} of every site, found none for {incomplete:,}.")


def _check_covariates(covariates: object, n_sites: int) -> None:
    if is_xarray(covariates) and isinstance(covariates, xr.Dataset):
        # Their values may lie on disk, so they are not searched for missing ones.
        if apart := [name for name in covariates if "site" not in covariates[name].dims]:
            raise ValueError(f"Expected a dimension 'site', found none in {list_names(apart)}.")
        _check_length("covariates", covariates.sizes.get("site", 0), n_sites)
        return
    if not isinstance(covariates, pd.DataFrame):
        raise ValueError(
            f"Expected covariates in a DataFrame or a Dataset, found {type(covariates).__name__}."
        )
    _check_length("covariates", len(covariates), n_sites)
    require_names(covariates.columns.unique(), covariates.columns, "covariates")
    unusable = [
        name
        for name, column in covariates.items()
        if column.hasnans or (column.dtype.kind == "f" and np.isinf(column).any())
    ]
    if unusable:
        raise ValueError(
            f"Expected finite covariates, found missing or infinite values in "
            f"{list_names(unusable)}. Sites.from_table leaves such rows out and accounts for them."
        )


def _check_length(what: str, found: int, n_sites: int) -> None:
    if found != n_sites:
        raise ValueError(f"Expected {what} of {n_sites:,} sites, as counts has, found {found:,}.")


def _crs_name(crs: Crs | None) -> str:
    name = str(getattr(crs, "name", crs or ""))
    # PROJ's word for a CRS defined by its parameters alone, which would read as having none.
    return "custom" if name == "unknown" else name
