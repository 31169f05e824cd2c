"""Counting the records in each cell of a cube, and finding the records that can't be used."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from sdmkit.core.names import list_names
from sdmkit.core.types import FilePath
from sdmkit.data.rasters.extraction import read_cells
from sdmkit.data.rasters.grids import Grid, grid_of
from sdmkit.data.rasters.locating import cells_of, locate, misplaced, require_inside
from sdmkit.data.records.coordinates import read_points
from sdmkit.data.records.dropped import (
    MISSING_COVARIATES,
    Dropped,
    drop_faulty,
    dropped_table,
    list_reasons,
    require_rows,
)
from sdmkit.data.records.occurrences import already_read, read_occurrences
from sdmkit.data.records.points import SWAPPED, Points, looks_swapped

#: Records looked at to explain why so many have no covariates.
DIAGNOSIS_RECORDS = 200


@dataclass
class RecordedCells:
    """Records, and the cells of a grid that they fall in."""

    points: Points
    species: pd.Categorical
    #: Each record's cell, or -1.
    cell_of_record: np.ndarray
    #: The distinct cells with a record, in order.
    cells: np.ndarray
    #: The number of records, with a row for each of ``cells`` and a column for each species.
    counts: sparse.csr_array
    dropped_by_reader: Dropped

    @classmethod
    def on(cls, grid: Grid, source: pd.DataFrame | FilePath) -> RecordedCells:
        records: pd.DataFrame = source if already_read(source) else read_occurrences(source)
        points, species = read_points(records), records["species"].array
        cell_of_record = locate(points, grid, "records")
        require_inside(points, cell_of_record, grid, "records")
        counted = (cell_of_record >= 0) & (species.codes >= 0)
        cells, rows = np.unique(cell_of_record[counted], return_inverse=True)
        counts = sparse.csr_array(
            (np.ones(rows.size, np.int32), (rows.astype(np.int32), species.codes[counted])),
            shape=(cells.size, len(species.categories)),
        )
        dropped = list(records.attrs.get("dropped", ()))
        return cls(points, species, cell_of_record, cells, counts, dropped)

    def counts_in(self, cells: np.ndarray) -> tuple[sparse.csr_array, pd.Index]:
        """The counts in some of the recorded cells, and the species that are found there."""
        counts = self.counts[np.searchsorted(self.cells, cells)]
        found = np.flatnonzero(counts.sum(axis=0))
        return counts[:, found], self.species.categories[found]

    def usable(self, valid: np.ndarray, cube: xr.Dataset) -> tuple[np.ndarray, Dropped]:
        """The recorded cells that are among ``valid``, and why the other records are dropped."""
        is_valid = pd.Index(self.cells).isin(valid)
        lacks_covariates = pd.Index(self.cell_of_record).isin(self.cells[~is_valid])
        faults = {
            "no species": self.species.codes < 0,
            "no coordinates": ~self.points.known,
            "outside the raster": self.cell_of_record < 0,
            MISSING_COVARIATES: lacks_covariates,
        }
        kept, dropped = drop_faulty(self.species, faults)
        if lacks_covariates.sum() > kept.sum():
            self._refuse_if_misplaced(cube, lacks_covariates, kept)
        require_rows(kept, self.dropped_by_reader + dropped)
        n_kept, n_located = kept.sum(), self.points.known.sum()
        if n_located > 2 * n_kept:
            reasons = list_reasons(dropped_table(dropped))
            warnings.warn(
                f"Only {n_kept:,} of {n_located:,} records are used ({reasons}).", stacklevel=3
            )
        return self.cells[is_valid], dropped

    def _refuse_if_misplaced(
        self, cube: xr.Dataset, lacks_covariates: np.ndarray, kept: np.ndarray
    ) -> None:
        """Raise if swapped coordinates put the records in the sea, or if none has covariates."""
        grid, known = grid_of(cube), np.flatnonzero(self.points.known)
        some = known[:: math.ceil(known.size / DIAGNOSIS_RECORDS)]

        def has_covariates(points: Points) -> np.ndarray:
            return _has_values(cube, cells_of(points, grid)).all(axis=0)

        can_judge = some.size >= 10 or not kept.any()
        if can_judge and looks_swapped(self.points.take(some), has_covariates):
            raise misplaced(self.points, grid, "records", SWAPPED)
        if not kept.any():
            cells = self.cell_of_record[lacks_covariates][:DIAGNOSIS_RECORDS]
            gaps = (~_has_values(cube, cells)).sum(axis=1)
            worst = [name for name, n in zip(cube.data_vars, gaps, strict=True) if n == gaps.max()]
            cause = f"All fall on cells with missing covariates, most often {list_names(worst)}."
            raise misplaced(self.points, grid, "records", cause)


def _has_values(cube: xr.Dataset, cells: np.ndarray) -> np.ndarray:
    """For each layer and each cell, whether the layer has all its values there."""
    layers = (values.reshape(cells.size, -1) for values in read_cells(cube, cells))
    return np.array([np.isfinite(values).all(axis=1) for values in layers])
