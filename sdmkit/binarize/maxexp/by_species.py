"""The macro-averaged MaxExp on rasters: each species' map is one choice among its cells."""

from collections.abc import Callable, Hashable
from functools import partial
from math import prod

import numpy as np
import xarray as xr

from sdmkit.binarize.base import MACRO_PRESENCE
from sdmkit.binarize.maxexp import large_maps
from sdmkit.binarize.ranking import Ranking
from sdmkit.binarize.scores import Score
from sdmkit.core.axes import grid_dims
from sdmkit.core.lift_raster import as_species_array
from sdmkit.core.names import list_names
from sdmkit.core.types import Predictions, Raster

# Up to this many values, whole maps are gathered and sorted. Beyond it, gathering them from
# chunks that each hold all species would keep the entire raster in memory.
_MOST_GATHERED = 2**25


def presence(predicted: Raster, score: Score, ranking: Ranking) -> xr.DataArray:
    maps, cells = _maps(predicted)
    if _can_gather(maps, score):
        function = partial(_by_map, ranking.presence, len(cells), None)
        result = _apply_to_maps(function, maps, cells, cells, np.float32)
    else:
        maps = maps if maps.chunks else maps.chunk("auto")
        odds = _best_cuts(maps, cells, score).isel(output=0)
        result = xr.apply_ufunc(
            large_maps.reaches, maps, odds, dask="parallelized", output_dtypes=[np.float32]
        )
    result = maps.copy(data=result.transpose(*maps.dims).data, deep=False).drop_encoding()
    return result.rename("presence").assign_attrs(MACRO_PRESENCE)


def details(
    predicted: Raster, score: Score, ranking: Ranking, names: tuple[str, str]
) -> xr.Dataset:
    maps, cells = _maps(predicted)
    if _can_gather(maps, score):
        function = partial(_by_map, ranking.details, len(cells), (2,))
        found = _apply_to_maps(function, maps, cells, ["output"], np.float64)
    else:
        found = _best_cuts(maps if maps.chunks else maps.chunk("auto"), cells, score)[..., 1:]
    return found.drop_attrs(deep=False).assign_coords(output=list(names)).to_dataset("output")


def lowest_kept(predicted: Raster, binarize: Callable[[Raster], Predictions]) -> np.ndarray:
    """Each species' lowest value among the cells that ``binarize`` makes present."""
    maps, cells = _maps(predicted)
    others = [dim for dim in maps.dims if dim not in ("species", *cells)]
    if others:
        raise ValueError(
            f"Expected one map of each species, found also the dimension {list_names(others)}. "
            "Select the present first, with .sel() or .isel()."
        )
    lowest = maps.where(binarize(predicted) == 1, np.inf).min(cells, skipna=False)
    return np.atleast_1d(lowest.where(maps.notnull().any(cells)))


def count_cells(predicted: Raster) -> int:
    maps, cells = _maps(predicted)
    return prod(maps.sizes[dim] for dim in cells)


def _maps(predicted: Raster) -> tuple[xr.DataArray, list[Hashable]]:
    """The array, and the dimensions of one map. Each time or scenario is a map of its own."""
    maps = as_species_array(predicted)
    if maps.dtype not in (np.float32, np.float64):
        maps = maps.astype(np.float32)
    grid = grid_dims(maps.dims)
    sites = grid if len(grid) == 2 else set(maps.dims) - {"species"}
    return maps, [dim for dim in maps.dims if dim in sites]


def _can_gather(maps: xr.DataArray, score: Score) -> bool:
    return maps.size <= _MOST_GATHERED or score.family == "custom"


def _apply_to_maps(
    function: Callable[[np.ndarray], np.ndarray],
    maps: xr.DataArray,
    cells: list[Hashable],
    output: list[Hashable],
    dtype: type,
) -> xr.DataArray:
    return xr.apply_ufunc(
        function,
        maps.chunk(dict.fromkeys(cells, -1)) if maps.chunks else maps,
        input_core_dims=[cells],
        output_core_dims=[output],
        dask="parallelized",
        output_dtypes=[dtype],
        dask_gufunc_kwargs={"output_sizes": {"output": 2}} if output != cells else None,
    )


def _by_map(
    function: Callable[[np.ndarray], np.ndarray],
    cell_dims: int,
    shape: tuple[int] | None,
    block: np.ndarray,
) -> np.ndarray:
    outer, cells = block.shape[:-cell_dims], block.shape[-cell_dims:]
    return function(block.reshape(prod(outer), prod(cells))).reshape(*outer, *(shape or cells))


def _best_cuts(maps: xr.DataArray, cells: list[Hashable], score: Score) -> xr.DataArray:
    # Computed now: in one lazy graph, dask would hold every chunk from one pass to the next.
    maps = maps.transpose(..., *cells)
    coords = {name: c for name, c in maps.coords.items() if not set(c.dims) & set(cells)}
    cuts = large_maps.best_cuts(maps.data, len(cells), score)
    return xr.DataArray(cuts, coords, (*maps.dims[: -len(cells)], "output"))
