"""Layers from a table with a row per cell: x, y and values."""

import numpy as np
import pandas as pd
import xarray as xr

from sdmkit.data.crs import as_wkt
from sdmkit.data.rasters.grids import ROUNDING, Grid
from sdmkit.data.rasters.layers import Layer
from sdmkit.data.rasters.layers_xarray import array_layers
from sdmkit.data.rasters.locating import cells_of
from sdmkit.data.records.columns import is_bookkeeping
from sdmkit.data.records.coordinates import require_points
from sdmkit.data.records.points import Points
from sdmkit.data.records.reader import naming, read_table

#: Past this many cells, and this many for each row, the rows are scattered points and no grid.
MOST_CELLS, CELLS_PER_ROW = 10**7, 200


def table_layers(source: pd.DataFrame | str) -> list[Layer]:
    """A layer for each column of values. Cells without a row are missing."""
    table = read_table(source)
    with naming(source):
        points = require_points(table)
        grid = _grid(points)
        cells = cells_of(points, grid)
        repeats = int(pd.Index(cells).duplicated().sum())
        if repeats:
            raise ValueError(
                f"Expected one row per cell, found {repeats:,} repeats. Select one time or "
                "scenario, or use Sites.from_table for records that carry their covariates."
            )
        layers = {
            name: _layer(table[name], cells, grid)
            for name in table.columns
            if name not in points.columns and not is_bookkeeping(name)
        }
    origin = source if isinstance(source, str) else "the table"
    return array_layers(xr.Dataset(layers, grid.coords()), origin)


def _layer(column: pd.Series, cells: np.ndarray, grid: Grid) -> xr.Variable:
    categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if not pd.api.types.is_numeric_dtype(column.cat.categories if categorical else column):
        raise ValueError(
            f"Expected numbers in column {column.name!r}, found text. "
            "Give categories as numeric codes, or leave the column out."
        )
    values = np.full((grid.height, grid.width), np.nan)
    values.ravel()[cells] = column.astype(np.float64)
    return xr.Variable(("y", "x"), values, {"categorical": 1} if categorical else {})


def _grid(points: Points) -> Grid:
    if points.x.size < 2 or not points.known.all():
        raise ValueError(
            f"Expected two rows or more, all with x and y, found {points.known.sum():,} such "
            f"of {points.x.size:,}."
        )
    (dx, width), (dy, height) = _spacing(points.x), _spacing(points.y)
    dx, dy = dx or dy or 1.0, dy or dx or 1.0
    west, north = float(points.x.min()) - dx / 2, float(points.y.max()) + dy / 2
    grid = Grid(west, north, dx, dy, height, width, as_wkt(points.crs))
    off_centre = max(np.abs(place % 1 - 0.5).max() for place in grid.position(points.x, points.y))
    if off_centre > ROUNDING or height * width > max(MOST_CELLS, CELLS_PER_ROW * points.x.size):
        raise ValueError(
            "Expected x and y on a regular grid, found scattered or coarsely rounded points. "
            "Use Sites.from_table for records that carry their covariates."
        )
    return grid


def _spacing(centres: np.ndarray) -> tuple[float, int]:
    """The step and the number of cells along an axis, some of which may have no row."""
    gaps = np.diff(np.unique(centres))
    # Smaller gaps are one coordinate rounded in two ways.
    real = gaps[gaps > 1e-7 * np.abs(centres).max()]
    if real.size == 0:
        return 0.0, 1
    rough = real[real < 1.5 * real.min()].mean()
    steps = int(np.round(real / rough).sum())
    return float(np.ptp(centres)) / steps, steps + 1
