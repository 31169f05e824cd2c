"""Rasters of any format and grid as one lazy cube."""

import os
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
import xarray as xr
lazy from odc.geo.xr import xr_zeros

from sdmkit.core.names import list_names, require_names
from sdmkit.data.crs import as_wkt, transformer
from sdmkit.data.rasters import alignment, regions
from sdmkit.data.rasters.grids import Grid
from sdmkit.data.rasters.layers import Layer
from sdmkit.data.rasters.layers_gdal import gdal_layers
from sdmkit.data.rasters.layers_xarray import DECODED, array_layers, file_layers
from sdmkit.data.rasters.sources import Source, find_sources
lazy from sdmkit.data.rasters.layers_table import table_layers


def open_covariates(
    source: Any,
    *,
    categorical: Iterable[Hashable] = (),
    like: Any = None,
    crs: Any = None,
    region: Any = None,
    nodata: Mapping[Hashable, float | None] | None = None,
) -> xr.Dataset:
    """Open rasters as one lazy Dataset on one grid, with a variable per covariate.

    Parameters
    ----------
    source
        A path, folder, glob, zip archive, URL, xarray object or table of x, y and values; a list
        of these; or a mapping from names to them.
    categorical
        The names of the layers whose values are class codes.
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
        For named layers, a stored value that means missing, or None if there is none but what
        the file declares. Either way, no sentinel such as −9999 is then looked for.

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
                layer.attrs["categorical"] = 1
    outline = None
    if region is not None:
        grid, outline = regions.crop(grid, region)
    alignment.require_overlap(layers, grid)
    arrays = alignment.align(layers, grid, alignment.choose_chunks(layers, grid), outline)
    encoding = {"grid_mapping": "spatial_ref", DECODED: True}
    variables = {
        layer.name: xr.Variable((*layer.extra, "y", "x"), array, layer.attrs, encoding)
        for layer, array in zip(layers, arrays, strict=True)
    }
    return xr.Dataset(variables, _extra_coords(layers) | grid.coords())


def _layers(source: Any) -> list[Layer]:
    if isinstance(source, xr.Dataset | xr.DataArray):
        return array_layers(source)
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


def _declare(
    layers: list[Layer], categorical: Iterable[Hashable], nodata: Mapping[Hashable, float | None]
) -> None:
    if not isinstance(nodata, Mapping):
        raise ValueError(f"Expected nodata= to map layer names to values, found {nodata!r}.")
    categorical = [categorical] if isinstance(categorical, str) else list(categorical or ())
    require_names([*categorical, *nodata], [layer.name for layer in layers], "layers")
    for layer in layers:
        if layer.name in categorical:
            layer.attrs["categorical"] = 1
        if layer.name in nodata:
            added = () if (code := nodata[layer.name]) is None else (code,)
            layer.coding = replace(layer.coding, nodata=layer.coding.nodata + added, guess=False)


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


def _grid_like(like: Any, layers: list[Layer], wkt: str | None) -> Grid:
    if isinstance(like, str) and (named := [layer for layer in layers if layer.name == like]):
        return named[0].grid
    if hasattr(type(like), "affine"):  # odc-geo's GeoBox
        like = xr_zeros(like, chunks=(-1, -1))
    grid = like if isinstance(like, Grid) else alignment.common_grid(_layers(like))
    return replace(grid, wkt=grid.wkt or wkt)


def _extra_coords(layers: list[Layer]) -> dict[Any, Any]:
    """The labels of dimensions such as time, on which the layers must agree."""
    coords: dict[Any, Any] = {}
    sizes: dict[Hashable, int] = {}
    for layer in layers:
        differ = [dim for dim, n in layer.extra.items() if sizes.setdefault(dim, n) != n]
        differ += [k for k, v in layer.coords.items() if not coords.setdefault(k, v).equals(v)]
        if differ:
            raise ValueError(
                f"Expected the same {list_names(dict.fromkeys(differ))} in all layers, found "
                f"another in {layer.name!r} of {layer.origin}. Select the steps they share first."
            )
    return coords
