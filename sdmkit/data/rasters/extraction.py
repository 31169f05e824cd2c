"""The values of a raster at points."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from sdmkit.core.legends import legend_of
from sdmkit.data.rasters.chunk_reading import Blocks, Chunk, ChunkReader
from sdmkit.data.rasters.covariates import RasterSource, open_covariates
from sdmkit.data.rasters.grids import grid_of
from sdmkit.data.rasters.locating import locate
from sdmkit.data.records.coordinates import PointSource, read_points

#: Fewer points than this may lie outside by chance in a way that looks like a mix-up.
FEWEST_TO_JUDGE = 5


def extract(cube: RasterSource, points: PointSource) -> pd.DataFrame | xr.Dataset | xr.DataArray:
    """The values of the cells that hold the points, NaN for a point outside the raster.

    Each chunk that holds a point is read once, and no other.

    Parameters
    ----------
    cube
        A cube, anything that `open_covariates` accepts, or a result with a ``species`` dimension.
    points
        A GeoDataFrame, a table with x and y or lon and lat, or an array of shape (n, 2).
        Points without a CRS are taken to be in the raster's.

    Returns
    -------
    pandas.DataFrame
        A row per point, with the index of ``points``, and a column per covariate or species.
        A raster with further dimensions, such as time, gives an xarray object along ``site``.

    Examples
    --------
    >>> import pandas as pd
    >>> cube = pd.DataFrame({"x": [0, 1, 0], "y": [0, 0, 1], "rain": [5, 6, 7]})
    >>> extract(cube, [(0.9, 0.1), (8, 8)])["rain"].tolist()
    [6.0, nan]
    """
    index = points.index if isinstance(points, pd.DataFrame | pd.Series) else None
    if not (isinstance(cube, xr.DataArray) and "species" in cube.dims):
        return as_table(_at_points(open_covariates(cube), points), index)
    result = _at_points(open_covariates({"result": cube}), points)["result"].rename(cube.name)
    if result.ndim > 2:
        return result
    table = pd.DataFrame(result.to_numpy(), index, cube.get_index("species"), copy=False)
    table.attrs = dict(result.attrs)
    return table


def _at_points(cube: xr.Dataset, points: PointSource) -> xr.Dataset:
    cells = locate(read_points(points), grid_of(cube), "points", FEWEST_TO_JUDGE)
    return along_sites(cube, read_cells(cube, cells))


def read_cells(cube: xr.Dataset, cells: np.ndarray) -> list[np.ndarray]:
    """Each variable's values of (cell, *extra), NaN where the cell is -1."""
    reader = ChunkReader((layer.variable for layer in cube.data_vars.values()), grid_of(cube))
    columns = [
        np.full((cells.size, *array.shape[:-2]), np.nan, array.dtype) for array in reader.arrays
    ]
    for batch in reader.batches(reader.chunks_with(cells)):
        for chunk, found in zip(batch, reader.run(_wanted_values, batch), strict=True):
            for column, part in zip(columns, found, strict=True):
                column[chunk.positions] = part
    return columns


def _wanted_values(chunk: Chunk, blocks: Blocks) -> list[np.ndarray]:
    return chunk.values_at(chunk.cells, blocks)


def along_sites(cube: xr.Dataset, values: Sequence[np.ndarray]) -> xr.Dataset:
    """The cube's variables, with ``values`` along ``site`` in place of the grid."""
    variables = {
        name: (("site", *layer.dims[:-2]), column, layer.attrs)
        for (name, layer), column in zip(cube.data_vars.items(), values, strict=True)
    }
    return xr.Dataset(variables, cube.drop_vars(["y", "x", "spatial_ref"]).coords)


def as_table(values: xr.Dataset, index: pd.Index | None = None) -> pd.DataFrame | xr.Dataset:
    """A DataFrame, unless there are dimensions beside ``site``."""
    if len(values.dims) > 1:
        return values
    columns = {
        name: _categories(column.data) if column.attrs.get("categorical") else column.data
        for name, column in values.data_vars.items()
    }
    table = pd.DataFrame(columns, index, copy=False)
    legends = {name: values[name].attrs["legend"] for name in values if legend_of(values, name)}
    table.attrs = {"legends": legends} if legends else {}
    return table


def _categories(codes: np.ndarray) -> pd.Categorical:
    column = pd.Categorical(codes)
    whole = (column.categories % 1 == 0).all()
    return column.rename_categories(column.categories.astype(np.int64)) if whole else column
