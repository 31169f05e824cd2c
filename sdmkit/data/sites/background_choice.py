"""What the ``background=`` and ``n_background=`` of `sample_sites` ask for."""

import numbers
import os
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import xarray as xr
from scipy import sparse

from sdmkit.core.names import list_names
from sdmkit.core.types import FilePath, Raster
from sdmkit.data.rasters.covariates import open_covariates
from sdmkit.data.rasters.grids import Grid, grid_of
from sdmkit.data.rasters.locating import locate, require_inside
from sdmkit.data.rasters.sources import Source
from sdmkit.data.records.coordinates import PointSource, read_points
from sdmkit.data.sites.background import RANDOM_BACKGROUND, auto_background

NAMED_BACKGROUNDS = ("auto", "target-group", "random")
#: Studies use 10,000 to a million. A hundred million would need tens of gigabytes.
MAX_BACKGROUND = 20_000_000

#: One of `NAMED_BACKGROUNDS`, points, a raster of sampling effort, or a file of either.
type Background = str | PointSource | Raster


@dataclass
class BackgroundChoice:
    """One of `NAMED_BACKGROUNDS`, "points" with their ``cells``, or "bias" with its raster."""

    kind: str
    n: int | None
    cells: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    bias: xr.DataArray | None = None

    @classmethod
    def of(cls, background: Background, n: int | None, grid: Grid) -> BackgroundChoice:
        if n is not None and not (isinstance(n, numbers.Real) and n >= 0 and n % 1 == 0):
            raise ValueError(f"Expected a whole number from 0 as n_background, found {n!r}.")
        choice = cls._parse(background, None if n is None else int(n), grid)
        if n and choice.kind in ("target-group", "points"):
            raise ValueError(
                f"Expected no n_background: a {choice.kind} background draws no cells."
            )
        # Only a draw by effort can take a cell more than once.
        if n and min(n, n if choice.kind == "bias" else grid.height * grid.width) > MAX_BACKGROUND:
            raise ValueError(
                f"Expected n_background of at most {MAX_BACKGROUND:,}, found {int(n):,}. "
                "Between 10,000 and 100,000 cells are enough for most studies."
            )
        return choice

    @classmethod
    def _parse(cls, background: Background, n: int | None, grid: Grid) -> BackgroundChoice:
        if isinstance(background, str) and background in NAMED_BACKGROUNDS:
            return cls(background, n)
        if isinstance(background, numbers.Real):
            raise ValueError(
                f"Expected a kind of background, found {background}. Use n_background=."
            )
        if isinstance(background, xr.Dataset | xr.DataArray):
            return cls("bias", n, bias=_open_bias(background, grid))
        if isinstance(background, str | os.PathLike) and _is_raster_file(background):
            return cls("bias", n, bias=_open_bias(background, grid))
        points = read_points(background)
        cells = locate(points, grid, "background points")
        require_inside(points, cells, grid, "background points")
        return cls("points", n, cells)

    @property
    def depends_on_records(self) -> bool:
        return self.kind == "auto" and self.n is None

    def upper_bound(self, counts: sparse.csr_array) -> int:
        """How many cells to draw before it is known which of these records have covariates."""
        n = self.size(counts)
        return max(n, RANDOM_BACKGROUND) if n and self.depends_on_records else n

    def size(self, counts: sparse.csr_array) -> int:
        """How many cells to draw beside the recorded ones in ``counts``."""
        if self.depends_on_records:
            return auto_background(counts) if counts.nnz else 0
        default = RANDOM_BACKGROUND if self.kind in ("random", "bias") else 0
        return default if self.n is None else self.n

    def describe(self, counts: sparse.csr_array, valid: np.ndarray, drawn: int, asked: int) -> str:
        """The background in words. Given points or effort must reach a valid cell."""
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


def _is_raster_file(path: FilePath) -> bool:
    source = Source(os.fspath(path))
    if not source.is_url and not Path(path).expanduser().exists():
        raise ValueError(
            f"Expected {list_names(NAMED_BACKGROUNDS)}, points or a bias raster as the "
            f"background, found {source.path!r}, which is no file either."
        )
    return source.is_raster


def _open_bias(source: Raster | FilePath, grid: Grid) -> xr.DataArray:
    cube = open_covariates({"bias": source})
    # As with points, if either has no CRS then it is taken to be in that of the other.
    own_crs = grid_of(cube).wkt
    like = replace(grid, wkt=grid.wkt or own_crs)
    cube = open_covariates({"bias": source}, like=like, crs=None if own_crs else grid.wkt)
    if cube.sizes.get("species") == 1:  # a predicted map of effort
        cube = cube.squeeze("species")
    if list(cube.data_vars) != ["bias"] or cube["bias"].ndim != 2:
        raise ValueError("Expected a bias raster of one layer, found several. Select one.")
    return cube["bias"]
