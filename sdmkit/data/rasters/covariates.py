"""Rasters of any format and grid as one lazy cube."""

import os
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace

import pandas as pd
import xarray as xr
lazy from odc.geo.geobox import GeoBox

from sdmkit.core.missing import Nodata
from sdmkit.core.names import as_list, require_names
from sdmkit.core.types import Crs, FilePath, Raster
from sdmkit.data.crs import as_wkt, transformer
from sdmkit.data.rasters import alignment, regions
from sdmkit.data.rasters.cube import build_cube
from sdmkit.data.rasters.grids import Grid
from sdmkit.data.rasters.layers import Layer
from sdmkit.data.rasters.layers_gdal import gdal_layers
from sdmkit.data.rasters.layers_xarray import array_layers, file_layers
from sdmkit.data.rasters.sources import Source, find_sources
lazy from sdmkit.data.rasters.layers_table import table_layers

#: Anything that `open_covariates` accepts.
type RasterSource = (
    FilePath | Raster | pd.DataFrame | Iterable[RasterSource] | Mapping[Hashable, RasterSource]
)


def open_covariates(
    source: RasterSource,
    *,
    categorical: Iterable[Hashable] = (),
    like: RasterSource | GeoBox | Grid | None = None,
    crs: Crs | None = None,
    region: regions.Region | None = None,
    nodata: Nodata | None = None,
) -> xr.Dataset:
    """Open rasters as one lazy Dataset on one grid, with a variable per covariate.

    Parameters
    ----------
    source
        A path, folder, glob, zip archive, URL, xarray object or table of x, y and values; a list
        of these; or a mapping from names to them.
    categorical
        The names of the layers whose values are class codes, unless their files say so. A mapping
        such as ``{"cover": False}`` overrules a file.
    like
        A raster, layer name or odc-geo GeoBox whose grid the cube takes. By default, the grid that
        most layers share, and of several such the coarsest. Other layers are averaged if finer
        and interpolated bilinearly if not; categories take the mode or the nearest cell. A layer
        that is categorical in a cube given here is so in the new one too.
    crs
        The CRS of the layers that don't declare one. It reprojects nothing: ``like`` does.
    region
        Polygons, a file of them, or ``(west, south, east, north)`` in the cube's CRS. The cube is
        cropped to them, and a cell whose centre lies outside is missing.
    nodata
        For named layers, a stored value or a list of values that mean missing, or None if there
        is none but what the file declares. Either way, no undeclared code such as −9999 is then
        looked for.

    Returns
    -------
    xarray.Dataset
        North-up on dimensions ``y`` and ``x``, with NaN for missing and scales applied.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"x": [0, 1, 0], "y": [0, 0, 1], "rain": [5, 6, 7]})
    >>> open_covariates(table)["rain"].values.tolist()
    [[7.0, nan], [5.0, 6.0]]
    """
    layers = _layers(source)
    _require_distinct(layers)
    _declare(layers, categorical, nodata or {})
    _assign_crs(layers, as_wkt(crs))
    if like is None:
        alignment.share_crs(layers, layers[0].grid)
        grid = alignment.common_grid(layers)
    else:
        grid = alignment.share_crs(layers, _grid_like(like, layers, as_wkt(crs)))
    if isinstance(like, xr.Dataset):
        for layer in layers:
            if layer.name in like and like[layer.name].attrs.get("categorical"):
                layer.attrs.setdefault("categorical", 1)
    for layer in layers:
        layer.settle_classes()
    outline = None
    if region is not None:
        grid, outline = regions.crop(grid, region)
    alignment.require_overlap(layers, grid)
    return build_cube(layers, grid, outline)


def _layers(source: RasterSource) -> list[Layer]:
    if isinstance(source, xr.Dataset | xr.DataArray):
        return array_layers(source, str(source.encoding.get("source", "the xarray object")))
    if isinstance(source, pd.DataFrame):
        return table_layers(source)
    if isinstance(source, str | os.PathLike):
        return [*_source_layers(found) for found in find_sources(source)]
    if isinstance(source, Mapping):
        layers = [*_named(name, _layers(item)) for name, item in source.items()]
    elif isinstance(source, Iterable) and not hasattr(source, "shape"):
        items = sorted(source) if isinstance(source, set) else source
        layers = [*_layers(item) for item in items]
    else:
        raise ValueError(
            "Expected paths, xarray objects or a table of x, y and values as covariates, "
            f"found {type(source).__name__}."
        )
    if not layers:
        raise ValueError("Expected at least one raster, found an empty collection.")
    return layers


def _source_layers(source: Source) -> list[Layer]:
    if source.kind == "table":
        return table_layers(source.local_path())
    return gdal_layers(source) if source.kind == "gdal" else file_layers(source)


def _named(name: Hashable, layers: list[Layer]) -> list[Layer]:
    """One layer takes the name. Of several, one called so is chosen, or it prefixes them all."""
    chosen = [layer for layer in layers if layer.name == name] or layers
    for layer in chosen:
        layer.name = name if len(chosen) == 1 else f"{name}_{layer.name}"
    return chosen


def _require_distinct(layers: list[Layer]) -> None:
    origins: dict[Hashable, str] = dict.fromkeys(
        ("x", "y", "spatial_ref"), "the grid's coordinates"
    )
    for layer in layers:
        if layer.name in origins:
            raise ValueError(
                f"Expected one layer called {layer.name!r}, found it in {origins[layer.name]} and "
                f"in {layer.origin}. Leave one out, or name them with a mapping of names to paths."
            )
        origins[layer.name] = layer.origin


def _declare(layers: list[Layer], categorical: Iterable[Hashable], nodata: Nodata) -> None:
    if not isinstance(categorical, Mapping):
        categorical = dict.fromkeys(as_list(() if categorical is None else categorical), True)
    for layer in layers:
        layer.coding = layer.coding.with_nodata(layer.name, nodata)
        if layer.name in categorical:
            layer.attrs["categorical"] = int(categorical[layer.name])
    require_names([*categorical, *nodata], [layer.name for layer in layers], "layers")


def _assign_crs(layers: list[Layer], wkt: str | None) -> None:
    declared = [layer.grid for layer in layers if layer.grid.wkt]
    if len(declared) == len(layers) and all(
        transformer(grid.wkt, wkt) and replace(grid, wkt=wkt).offset_in(grid) != (0, 0)
        for grid in set(declared)
    ):
        raise ValueError(
            f"Expected crs= to name the CRS of layers that have none, but {layers[0].origin} lies "
            f"at {layers[0].grid}. Use like= to reproject."
        )
    for layer in layers:
        layer.grid = replace(layer.grid, wkt=layer.grid.wkt or wkt)


def _grid_like(like: RasterSource | GeoBox | Grid, layers: list[Layer], wkt: str | None) -> Grid:
    by_name = {layer.name: layer for layer in layers}
    if isinstance(like, str) and like in by_name:
        grid = by_name[like].grid
    elif isinstance(like, Grid):
        grid = like
    elif isinstance(like, GeoBox):
        grid = Grid.from_affine(like.affine, like.shape.yx, as_wkt(str(like.crs or "")), "like=")
    else:
        grid = alignment.common_grid(_layers(like))
    return replace(grid, wkt=grid.wkt or wkt)
