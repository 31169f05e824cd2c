"""Sites: the covariates and sparse record counts that a model is fitted on."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from sdmkit.core.arrays import is_xarray
from sdmkit.core.names import list_names, require_names
from sdmkit.core.summary import Summary
from sdmkit.data.records.dropped import dropped_table, list_reasons, lost_species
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
    """

    covariates: Any
    counts: sparse.csr_array
    species: pd.Index
    coords: pd.DataFrame | None = None
    crs: Any = None
    dropped: pd.DataFrame = field(default_factory=lambda: dropped_table([]))
    background: str = "as given"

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

    @classmethod
    def from_table(
        cls,
        table: Any,
        *,
        species: Hashable | None = None,
        covariates: Iterable[Hashable] | None = None,
        categorical: Iterable[Hashable] = (),
        x: Hashable | None = None,
        y: Hashable | None = None,
        crs: Any = None,
        name: str | None = None,
        presence: Hashable | Literal[False] | None = None,
        background: Any = None,
        n_background: int | Literal["auto"] | None = None,
        random_state: int | np.random.Generator | None = 0,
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
            coordinates, dates and ids.
        categorical
            The columns that hold categories, as codes or as text.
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
        records = read_records(table, species, name, presence, covariates, categorical, x, y, crs)
        extra = None if background is None else read_background(background, records, x, y)
        return cls(**site_fields(records, extra, n_background, random_state))

    def take(self, rows: Any) -> Sites:
        """The sites at ``rows``: positions, a mask or a slice.

        Every species keeps its column, even with no record left. ``dropped`` starts afresh.
        """
        rows = np.atleast_1d(np.arange(len(self))[rows])
        if is_xarray(self.covariates):
            covariates = self.covariates.isel(site=rows)
        else:
            covariates = self.covariates.iloc[rows].reset_index(drop=True)
        return replace(
            self,
            covariates=covariates,
            counts=self.counts[rows],
            coords=None if self.coords is None else self.coords.iloc[rows].reset_index(drop=True),
            dropped=dropped_table([]),
            background=f"{len(rows):,} sites taken from: {self.background}",
        )

    def __len__(self) -> int:
        return self.counts.shape[0]

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def summary(self) -> Summary:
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
            "categorical": list_names(n for n in names if _is_categorical(self.covariates[n])),
            "crs": _crs_name(self.crs),
            "background": self.background,
            "records": f"{used + dropped:,.0f} read = {used:,.0f} used + {dropped:,} dropped",
            "dropped": list_reasons(self.dropped),
            "all dropped": list_names(lost_species(self.dropped, self.species)),
        }
        return Summary("Sites", summary)


def _is_categorical(covariate: Any) -> bool:
    if is_xarray(covariate):
        return bool(covariate.attrs.get("categorical"))
    return isinstance(covariate.dtype, pd.CategoricalDtype)


def _check_covariates(covariates: Any, n_sites: int) -> None:
    if is_xarray(covariates) and hasattr(covariates, "data_vars"):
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


def _crs_name(crs: Any) -> str:
    name = str(getattr(crs, "name", crs or ""))
    # PROJ's word for a CRS defined by its parameters alone, which would read as having none.
    return "custom" if name == "unknown" else name
