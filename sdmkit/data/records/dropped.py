"""Count the records that are left out, so that records read = records used + records dropped."""

import warnings
from collections.abc import Hashable, Iterable, Mapping

import numpy as np
import pandas as pd

from sdmkit.core.names import list_names

#: Each entry holds a species (None for rows without one), a reason and a number of rows.
type Dropped = list[tuple[Hashable | None, str, int]]
#: Users filter on reasons, so rasters, tables and R must all word this one alike.
MISSING_COVARIATES = "missing covariates"


def drop_faulty(
    species: pd.Categorical, faults: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, Dropped]:
    """Which rows have no fault, and the others counted under the first fault they have."""
    kept = np.ones(len(species), bool)
    names = [None, *species.categories.tolist()]
    dropped: Dropped = []
    for reason, faulty in faults.items():
        rows = np.flatnonzero(kept & faulty)
        counts = np.bincount(species.codes[rows].astype(np.intp) + 1).tolist()
        dropped += [(name, reason, n) for name, n in zip(names, counts, strict=False) if n]
        kept[rows] = False
    return kept, dropped


def dropped_table(dropped: Dropped) -> pd.DataFrame:
    """The table that ``Sites.dropped`` holds."""
    table = pd.DataFrame(dropped, columns=["species", "reason", "records"], dtype=object)
    return table.astype({"records": int})


def list_reasons(dropped: pd.DataFrame) -> str:
    """The reasons with their counts, largest first: ``"no coordinates: 8; absent: 2"``."""
    totals = dropped.groupby("reason", sort=False)["records"].sum()
    ordered = totals.sort_values(ascending=False, kind="stable")
    return "; ".join(f"{reason}: {records:,}" for reason, records in ordered.items())


def lost_species(dropped: pd.DataFrame, used: Iterable[Hashable]) -> list[Hashable]:
    """The species that have dropped records and no others."""
    left = set(pd.Index(used).tolist())
    return [name for name in dropped["species"].dropna().unique().tolist() if name not in left]


def require_rows(kept: np.ndarray, dropped: Dropped) -> None:
    """Raise, with the reasons, if no row is left."""
    if not kept.any():
        reasons = list_reasons(dropped_table(dropped)) or "the table has no rows"
        raise ValueError(f"Expected at least one usable row, found none ({reasons}).")


def warn_of_lost_species(dropped: Dropped, used: Iterable[Hashable], stacklevel: int = 3) -> None:
    """Name the species that have lost all their records."""
    table = dropped_table(dropped)
    lost = lost_species(table, used)
    if lost:
        reasons = list_reasons(table[table["species"].isin(lost)])
        warnings.warn(
            f"No record is left of {list_names(lost)} ({reasons}).", stacklevel=stacklevel
        )
