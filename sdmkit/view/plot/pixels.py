"""Rasters cut down to the size of a picture, and records placed on them."""

from dataclasses import dataclass
from math import ceil

import numpy as np
import pandas as pd
import xarray as xr

from sdmkit.core.arrays import is_xarray
from sdmkit.core.checks import require_count
from sdmkit.core.lift_raster import mask_nodata
from sdmkit.core.names import list_names, require_names
from sdmkit.core.scales import scale_named, scale_of
from sdmkit.core.types import Raster
from sdmkit.data.crs import parse_crs, project
from sdmkit.data.rasters.axes import with_yx
from sdmkit.data.rasters.grids import Grid, grid_of
from sdmkit.data.rasters.locating import with_crs_of
from sdmkit.data.records.coordinates import read_points
from sdmkit.data.records.points import Points
from sdmkit.data.sites.sites import Sites
from sdmkit.view.plot.style import CHANGE_CLASSES, RANGE_CLASSES

#: Points to draw: a table of records with their species, or sites.
type RecordPoints = pd.DataFrame | Sites


@dataclass(frozen=True, eq=False)
class Layers:
    """North-up values (layer, y, x) in memory, with the scale that decides their colours."""

    values: np.ndarray
    names: pd.Index
    grid: Grid
    scale: str | None

    @classmethod
    def of(cls, raster: xr.DataArray, max_pixels: int) -> Layers:
        others = [dim for dim in raster.dims if dim not in ("species", "y", "x")]
        if others:
            raise ValueError(
                f"Expected one map of each species, found also the dimension {list_names(others)}. "
                "Select along it first, with .sel() or .isel()."
            )
        small = coarsen(raster, max_pixels)
        small = small if "species" in small.dims else small.expand_dims("species")
        names = small.indexes.get("species", pd.RangeIndex(small.sizes["species"]))
        values = small.transpose("species", "y", "x").compute().sortby("x").sortby("y", False)
        return cls(values.to_numpy().astype(np.float32), names, grid_of(small), scale_of(raster))

    @property
    def classes(self) -> dict[str, str] | None:
        """The name and colour of each code, if the values are codes."""
        return {"presence": RANGE_CLASSES, "change": CHANGE_CLASSES}.get(self.scale or "")

    @property
    def limits(self) -> tuple[float, float]:
        finite, scale = self.values[np.isfinite(self.values)], scale_named(self.scale)
        if (scale.lowest, scale.highest) == (0, 1) or not finite.size:
            return 0.0, 1.0
        low = float(scale.lowest if np.isfinite(scale.lowest) else finite.min())
        high = float(finite.max())
        return low, high if high > low else low + 1

    @property
    def label(self) -> str:
        return scale_named(self.scale).label


def as_raster(result: object) -> xr.DataArray:
    """A result's one layer or its layer for each species, on dimensions ``y`` and ``x``."""
    if not is_xarray(result):
        raise ValueError(
            f"Expected a raster to map, such as model.predict(cube), found {type(result).__name__}."
        )
    if isinstance(result, xr.Dataset):
        if len(result) != 1:
            raise ValueError(f"Expected one layer, found {list_names(result)}. Select one.")
        result = next(iter(result.values()))
    result = mask_nodata(with_yx(result.to_dataset(name="values"), "the map")["values"])
    single = "species" in result.coords and "species" not in result.dims
    return result.expand_dims("species") if single else result


def change_codes(change: xr.Dataset) -> xr.DataArray:
    """A `range_change` as one layer for each species, coded as in ``CHANGE_CLASSES``."""
    kinds = list(CHANGE_CLASSES)[1:]
    require_names(kinds, getattr(change, "data_vars", ()), "layers of a range_change")
    loss, stable, gain = (as_raster(change[kind]) for kind in kinds)
    return (loss + 2 * stable + 3 * gain).assign_attrs(scale="change")


def stride(raster: Raster, max_pixels: int) -> int:
    require_count("max_pixels", max_pixels, 2)
    return ceil(max(raster.sizes["y"], raster.sizes["x"]) / max_pixels)


def coarsen[R: (xr.DataArray, xr.Dataset)](raster: R, max_pixels: int) -> R:
    """Every n-th cell, lazily. Each pixel is a true value, and classes keep their shares."""
    step = stride(raster, max_pixels)
    steps = {dim: max(min(step, raster.sizes[dim] // 2), 1) for dim in ("y", "x")}
    return raster.isel({dim: slice(n // 2, None, n) for dim, n in steps.items()})


def record_positions(records: RecordPoints, names: pd.Index, grid: Grid) -> list[np.ndarray]:
    """For each species, the fractional rows and columns (2, n) of its records on the grid."""
    if isinstance(records, Sites):
        if records.coords is None:
            raise ValueError("Expected sites with coordinates to show as records, found none.")
        x, y = records.coords[["x", "y"]].to_numpy(float).T
        points = Points(x, y, parse_crs(records.crs))
        present = records.counts.tocsc()
        found = records.species.get_indexer(names)
        rows: list[np.ndarray | list[int]] = [
            present[:, [column]].nonzero()[0] if column >= 0 else [] for column in found
        ]
    else:
        require_names(["species"], getattr(records, "columns", ()), "columns of the records")
        points = read_points(records)
        groups = records.groupby("species", observed=True).indices
        rows = [groups.get(name, []) for name in names]
    if isinstance(names, pd.RangeIndex):  # The layer does not belong to one species.
        rows = [np.flatnonzero(points.known)] * len(names)
    places = (project(points.x[own], points.y[own], points.crs, grid.crs) for own in rows)
    return [np.array(with_crs_of(points, grid).position(x, y)) for x, y in places]
