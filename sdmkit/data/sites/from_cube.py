"""From records and a cube to the sites that a model is fitted on."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from sdmkit.core.types import FilePath, Seed
from sdmkit.data.rasters.covariates import RasterSource, open_covariates
from sdmkit.data.rasters.extraction import as_table
from sdmkit.data.rasters.grids import grid_of
from sdmkit.data.rasters.locating import with_crs_of
from sdmkit.data.records.dropped import dropped_table, warn_of_lost_species
from sdmkit.data.sites.background_choice import Background, BackgroundChoice
from sdmkit.data.sites.random_cells import Cells, read_and_draw, with_replacement
from sdmkit.data.sites.recorded_cells import RecordedCells
from sdmkit.data.sites.sites import Sites
from sdmkit.data.sites.store import row_buffer


def sample_sites(
    records: pd.DataFrame | FilePath,
    cube: RasterSource,
    *,
    background: Background = "auto",
    n_background: int | None = None,
    random_state: Seed = 0,
    store: FilePath | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Sites:
    """Count the records in each cell, add background cells, and read their covariates.

    Parameters
    ----------
    records
        Presence records, or anything that `read_occurrences` accepts. Records without a CRS are
        taken to be in the cube's CRS.
    cube
        A cube, or anything that `open_covariates` accepts. Each of its chunks is read once.
    background
        ``"target-group"`` takes the cells with a record of any species. ``"random"`` adds valid
        cells drawn by area, and ``"auto"`` adds as many of those as the records need. Points add
        their cells. A raster of sampling effort adds cells drawn in proportion to it.
    n_background
        The number of cells to draw: 10,000 by default, unless ``"auto"`` chooses it.
    random_state
        Seeds the draw, which does not depend on the cube's chunks.
    store
        A Zarr path. The covariates are written there and stay on disk, chunked along ``site``.
    overwrite
        Whether to replace an earlier ``store``.
    progress
        Whether to show a progress bar when reading takes long.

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
    grid = grid_of(cube)
    recorded = RecordedCells.on(grid, records)
    choice = BackgroundChoice.of(background, n_background, grid)
    grid = with_crs_of(recorded.points, grid)
    rng = np.random.default_rng(random_state)
    path = None if store is None else Path(store).expanduser().absolute()
    with row_buffer(cube, path, overwrite) as buffer:
        wanted = _distinct(recorded.cells, choice.cells)
        seed = int(rng.integers(2**63))
        read = partial(
            read_and_draw,
            cube,
            grid,
            wanted,
            buffer,
            seed=seed,
            bias=choice.bias,
            progress=progress,
        )
        # "auto" depends on the records that have covariates, so draw enough now and trim later.
        n_candidates = choice.upper_bound(recorded.counts)
        valid, candidates = read(n=n_candidates)
        usable, dropped = recorded.usable(valid.cell, cube)
        counts, species = recorded.counts_in(usable)
        n_needed = choice.size(counts)
        if n_needed > n_candidates:
            valid, candidates = read(n=n_needed)
        all_dropped = recorded.dropped_by_reader + dropped
        del recorded, wanted, read  # the covariates need the memory

        if choice.bias is not None and candidates:
            drawn = with_replacement(candidates, n_needed, rng)
        else:
            drawn = candidates[:n_needed]
        description = choice.describe(counts, valid.cell, len(drawn), n_needed)
        sites = Cells.join([valid, drawn])
        del valid
        sites = sites[np.argsort(sites.cell, kind="stable")]
        if path is None:
            covariates = as_table(buffer.drain(sites.row))
        else:
            covariates = buffer.store(sites.row, path)
    warn_of_lost_species(dropped, species)
    rows, cols = np.divmod(sites.cell, grid.width)
    return Sites(
        covariates=covariates,
        counts=_insert_empty_rows(counts, np.searchsorted(sites.cell, usable), len(sites)),
        species=species,
        coords=pd.DataFrame({"x": grid.x(cols), "y": grid.y(rows)}),
        crs=grid.crs,
        dropped=dropped_table(all_dropped),
        background=description,
    )


def _distinct(*cells: np.ndarray) -> np.ndarray:
    """Sorted, without -1. np.unique hashes, which is several times slower for millions."""
    ordered = np.sort(np.concatenate(cells))
    return ordered[np.diff(ordered, prepend=-1) > 0]


def _insert_empty_rows(
    counts: sparse.csr_array, rows: np.ndarray, n_sites: int
) -> sparse.csr_array:
    """Move the rows of ``counts`` to the increasing ``rows`` of a taller array."""
    lengths = np.zeros(n_sites + 1, counts.indptr.dtype)
    lengths[rows + 1] = np.diff(counts.indptr)
    starts = np.cumsum(lengths, dtype=lengths.dtype)
    return sparse.csr_array((counts.data, counts.indices, starts), (n_sites, counts.shape[1]))
