"""From records and a cube to the sites that a model is fitted on."""

import numbers
import os
import warnings
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from sdmkit.core.names import list_names
from sdmkit.data.rasters.covariates import open_covariates
from sdmkit.data.rasters.extraction import as_table, read_cells
from sdmkit.data.rasters.grids import Grid, grid_of
from sdmkit.data.rasters.locating import cells_of, locate, misplaced, require_inside, with_crs_of
from sdmkit.data.rasters.sources import Source
from sdmkit.data.records import dropped as account
from sdmkit.data.records.coordinates import read_points
from sdmkit.data.records.occurrences import already_read, read_occurrences
from sdmkit.data.records.points import SWAPPED, Points, looks_swapped
from sdmkit.data.sites.background import RANDOM_BACKGROUND, auto_background
from sdmkit.data.sites.random_cells import Cells, scan, with_replacement
from sdmkit.data.sites.sites import Sites
from sdmkit.data.sites.store import row_buffer

NAMED_BACKGROUNDS = ("auto", "target-group", "random")
#: Records looked at to explain why so many have no covariates.
DIAGNOSIS_RECORDS = 200


def sample_sites(
    records: Any,
    cube: Any,
    *,
    background: Any = "auto",
    n_background: int | None = None,
    random_state: int | np.random.Generator | None = 0,
    store: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Sites:
    """Count the records in each cell, add background cells, and read their covariates.

    Parameters
    ----------
    records
        Presence records, as or for `read_occurrences`. Without a CRS they are in the cube's.
    cube
        Covariates, as or for `open_covariates`. It is read chunk by chunk, each chunk once.
    background
        ``"target-group"`` takes the cells with a record of any species. ``"random"`` adds valid
        cells drawn by area, and ``"auto"`` adds as many of those as the records need. Points add
        their cells. A raster of sampling effort adds cells drawn in proportion to it.
    n_background
        The number of cells to draw: by default 10,000, or for ``"auto"`` its own choice.
    random_state
        Seeds the draw, which does not depend on the cube's chunks.
    store
        A Zarr path. The covariates are written there and stay on disk, chunked along ``site``.
    overwrite
        Whether to replace an earlier ``store``.
    progress
        Whether a long pass shows a progress bar.

    Returns
    -------
    Sites
        In the order of their cells, row by row. ``dropped`` counts the records left out.

    Examples
    --------
    >>> import sdmkit as sdm
    >>> world = sdm.simulate(n_species=3, n_records=200, shape=(40, 40))
    >>> sites = sample_sites(world.records, world.cube, background="random", n_background=100)
    >>> int(sites.counts.sum()), int((sites.counts.sum(axis=1) == 0).sum())
    (200, 100)
    """
    cube = open_covariates(cube)
    located = _Records.on(grid_of(cube), records)
    grid = with_crs_of(located.points, grid_of(cube))
    plan = _Background.of(background, n_background, grid_of(cube))
    rng = np.random.default_rng(random_state)
    path = None if store is None else Path(store).expanduser().absolute()
    with row_buffer(cube, path, overwrite) as buffer:
        wanted = _distinct(located.recorded, plan.cells)
        seed = int(rng.integers(2**63))
        read = partial(scan, cube, grid, wanted, buffer, seed, plan.bias, progress)
        # "auto" can only choose once it is known which records have covariates.
        most = plan.size(located.count(located.recorded)[0])
        most = max(most, RANDOM_BACKGROUND) if most and plan.adapts else most
        sites, drawn = read(most)
        usable, dropped = located.sift(sites.cell, cube)
        counts, species = located.count(usable)
        if (n := plan.size(counts)) > most:
            sites, drawn = read(n)
        unread = located.unread
        del located, wanted, read  # the covariates need the room
        drawn = with_replacement(drawn, n, rng) if plan.bias is not None and drawn else drawn[:n]
        words = plan.describe(counts, sites.cell, len(drawn), n)
        sites = Cells.join([sites, drawn])
        sites = sites[np.argsort(sites.cell, kind="stable")]
        values = (
            as_table(buffer.drain(sites.row)) if path is None else buffer.store(sites.row, path)
        )
    account.warn_of_lost_species(dropped, species)
    rows, cols = np.divmod(sites.cell, grid.width)
    return Sites(
        covariates=values,
        counts=_spread(counts, np.searchsorted(sites.cell, usable), len(sites)),
        species=species,
        coords=pd.DataFrame({"x": grid.x(cols), "y": grid.y(rows)}),
        crs=grid.crs,
        dropped=account.dropped_table(unread + dropped),
        background=words,
    )


def _distinct(*cells: np.ndarray) -> np.ndarray:
    """Sorted, without -1. np.unique hashes, which is several times slower for millions."""
    ordered = np.sort(np.concatenate(cells))
    return ordered[np.diff(ordered, prepend=-1) > 0]


def _spread(counts: sparse.csr_array, rows: np.ndarray, n_sites: int) -> sparse.csr_array:
    """Move the rows of ``counts`` to the increasing ``rows`` of a taller array."""
    lengths = np.zeros(n_sites + 1, counts.indptr.dtype)
    lengths[rows + 1] = np.diff(counts.indptr)
    starts = np.cumsum(lengths, dtype=lengths.dtype)
    return sparse.csr_array((counts.data, counts.indices, starts), (n_sites, counts.shape[1]))


@dataclass
class _Records:
    """Records, their cells, the distinct ``recorded`` cells and the counts in those."""

    points: Points
    species: pd.Categorical
    cells: np.ndarray
    recorded: np.ndarray
    counts: sparse.csr_array
    unread: account.Dropped

    @classmethod
    def on(cls, grid: Grid, records: Any) -> _Records:
        records = records if already_read(records) else read_occurrences(records)
        points, species = read_points(records), records["species"].array
        cells = locate(points, grid, "records")
        require_inside(points, cells, grid, "records")
        placed = (cells >= 0) & (species.codes >= 0)
        recorded, rows = np.unique(cells[placed], return_inverse=True)
        entries = np.ones(rows.size, np.int32), (rows.astype(np.int32), species.codes[placed])
        counts = sparse.csr_array(entries, (recorded.size, len(species.categories)))
        return cls(points, species, cells, recorded, counts, list(records.attrs.get("dropped", ())))

    def count(self, cells: np.ndarray) -> tuple[sparse.csr_array, pd.Index]:
        """Counts in some of the recorded cells, for the species found there."""
        counts = self.counts[np.searchsorted(self.recorded, cells)]
        found = np.flatnonzero(counts.sum(axis=0))
        return counts[:, found], self.species.categories[found]

    def sift(self, valid: np.ndarray, cube: xr.Dataset) -> tuple[np.ndarray, account.Dropped]:
        """The recorded cells that are valid, and the account of the records in no such cell."""
        usable = pd.Index(self.recorded).isin(valid)
        missing = pd.Index(self.cells).isin(self.recorded[~usable])
        faults = {
            "no species": self.species.codes < 0,
            "no coordinates": ~self.points.known,
            "outside the raster": self.cells < 0,
            account.MISSING_COVARIATES: missing,
        }
        kept, dropped = account.drop_faulty(self.species, faults)
        if missing.sum() > kept.sum():
            self._explain(cube, missing, kept)
        account.require_rows(kept, self.unread + dropped)
        if (placed := self.points.known.sum()) > 2 * kept.sum():
            reasons = account.list_reasons(account.dropped_table(dropped))
            warnings.warn(
                f"Only {kept.sum():,} of {placed:,} records are used ({reasons}).", stacklevel=3
            )
        return self.recorded[usable], dropped

    def _explain(self, cube: xr.Dataset, missing: np.ndarray, kept: np.ndarray) -> None:
        """Raise if the records were swapped into the sea, or if none has covariates."""
        grid, known = grid_of(cube), np.flatnonzero(self.points.known)
        some = known[:: -(-known.size // DIAGNOSIS_RECORDS)]

        def has_covariates(points: Points) -> np.ndarray:
            return _finite(cube, cells_of(points, grid)).all(axis=0)

        can_judge = some.size >= 10 or not kept.any()
        if can_judge and looks_swapped(self.points.take(some), has_covariates):
            raise misplaced(self.points, grid, "records", SWAPPED)
        if not kept.any():
            gaps = (~_finite(cube, self.cells[missing][:DIAGNOSIS_RECORDS])).sum(axis=1)
            worst = [name for name, n in zip(cube.data_vars, gaps, strict=True) if n == gaps.max()]
            cause = f"All fall on cells with missing covariates, most often {list_names(worst)}."
            raise misplaced(self.points, grid, "records", cause)


def _finite(cube: xr.Dataset, cells: np.ndarray) -> np.ndarray:
    """Layers by cells: whether the layer has all its values there."""
    return np.array(
        [np.isfinite(v).reshape(cells.size, -1).all(1) for v in read_cells(cube, cells)]
    )


@dataclass
class _Background:
    """One of `NAMED_BACKGROUNDS`, "points" with their ``cells``, or "bias" with its raster."""

    kind: str
    n: int | None
    cells: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    bias: xr.DataArray | None = None

    @classmethod
    def of(cls, background: Any, n: int | None, grid: Grid) -> _Background:
        if n is not None and not (isinstance(n, numbers.Real) and n >= 0 and n % 1 == 0):
            raise ValueError(f"Expected a whole number from 0 as n_background, found {n!r}.")
        plan = cls._parse(background, None if n is None else int(n), grid)
        if n and plan.kind in ("target-group", "points"):
            raise ValueError(f"Expected no n_background: a {plan.kind} background draws no cells.")
        return plan

    @classmethod
    def _parse(cls, background: Any, n: int | None, grid: Grid) -> _Background:
        if isinstance(background, str) and background in NAMED_BACKGROUNDS:
            return cls(background, n)
        if isinstance(background, numbers.Real):
            raise ValueError(
                f"Expected a kind of background, found {background}. Use n_background=."
            )
        is_raster = isinstance(background, xr.Dataset | xr.DataArray)
        if isinstance(background, str | os.PathLike):
            source = Source(os.fspath(background))
            if not source.is_url and not Path(background).expanduser().exists():
                raise ValueError(
                    f"Expected {list_names(NAMED_BACKGROUNDS)}, points or a bias raster as the "
                    f"background, found {source.path!r}, which is no file either."
                )
            is_raster = source.is_raster
        if is_raster:
            bias = open_covariates({"bias": background}, like=grid)
            bias = bias.squeeze(["species"] if bias.sizes.get("species") == 1 else [])
            if list(bias.data_vars) != ["bias"] or bias["bias"].ndim != 2:
                raise ValueError("Expected a bias raster of one layer, found several. Select one.")
            return cls("bias", n, bias=bias["bias"])
        points = read_points(background)
        cells = locate(points, grid, "background points")
        require_inside(points, cells, grid, "background points")
        return cls("points", n, cells)

    @property
    def adapts(self) -> bool:
        return self.kind == "auto" and self.n is None

    def size(self, counts: sparse.csr_array) -> int:
        """How many cells to draw beside the recorded ones in ``counts``."""
        if self.adapts:
            return auto_background(counts) if counts.nnz else 0
        default = RANDOM_BACKGROUND if self.kind in ("random", "bias") else 0
        return default if self.n is None else self.n

    def describe(self, counts: sparse.csr_array, valid: np.ndarray, drawn: int, asked: int) -> str:
        """The background in words, once it is seen to be usable."""
        recorded = f"the {counts.shape[0]:,} cells with a record"
        if self.kind == "points":
            used = self.cells[np.isin(self.cells, valid)]
            if used.size == 0:
                raise ValueError("Expected background points on cells with covariates, found none.")
            return (
                f"points: {recorded} and {valid.size - counts.shape[0]:,} more from "
                f"{self.cells.size:,} given points, of which {self.cells.size - used.size:,} had "
                "no covariates"
            )
        if self.kind == "bias":
            if asked and not drawn:
                raise ValueError("Expected a bias above 0 in cells with covariates, found none.")
            return f"bias: {recorded} and {drawn:,} draws in proportion to the bias raster"
        if not drawn and counts.shape[1] == 1:
            warnings.warn(
                "The only species is recorded at every site, so a model has nothing to contrast "
                "it with. Use background='random', on a raster that reaches beyond the records.",
                stacklevel=3,
            )
        if not asked:
            chosen = "auto: target-group, " if self.kind == "auto" else "target-group: "
            return chosen + recorded
        others = f"{drawn:,} random cells" if drawn == asked else f"all {drawn:,} other valid cells"
        return f"{self.kind}: {recorded} and {others}"
