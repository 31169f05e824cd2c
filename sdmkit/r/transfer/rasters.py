"""Rasters as plain values, in the form that ``transfer.R`` reads and writes.

Cells on disk stay there: only the path is sent, with what terra knows and the file does not.
"""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import rasterio
import xarray as xr

from sdmkit.core.legends import legend_of
from sdmkit.core.missing import Coding
from sdmkit.core.names import list_names, require_names
from sdmkit.core.types import Raster
from sdmkit.data.crs import as_wkt
from sdmkit.data.rasters.cube import build_cube
from sdmkit.data.rasters.grids import Grid, grid_of
from sdmkit.data.rasters.layers import Layer
from sdmkit.data.rasters.layers_gdal import gdal_layers
from sdmkit.data.rasters.layers_xarray import array_layers
from sdmkit.data.rasters.sources import Source
from sdmkit.data.results.labels import labelled_dataset
from sdmkit.data.results.write import write
from sdmkit.r.transfer.tables import Packed, doubles, pack_legend, unpack_legend, wkt_of

#: A raster with more values than this reaches R through a file.
MOST_IN_MEMORY = 2**26


def unpack_raster(packed: Packed) -> xr.Dataset:
    """A lazy cube. A factor's labels, by their codes, are in its ``attrs["legend"]``."""
    names, wkt = packed["names"], as_wkt(packed["crs"])
    require_names(dict.fromkeys(names), names, "layers")
    taken = [name for name in names if name in ("x", "y", "spatial_ref")]
    if taken:
        raise ValueError(
            f"Expected no layer called {list_names(taken)}, as the grid is. Rename it."
        )
    require_names(packed.get("nodata") or (), names, "layers")
    grid = _grid(packed["grid"], wkt)
    layers = [*_layers(source, wkt) for source in packed["sources"]]
    for layer, name, legend in zip(layers, names, packed["legends"], strict=True):
        layer.name, layer.attrs = name, dict(layer.attrs)
        layer.coding = layer.coding.with_nodata(name, packed.get("nodata") or {})
        if legend:
            layer.attrs |= {"categorical": 1, "legend": unpack_legend(legend)}
        # In doubt, the layer is what terra shows: a factor or numbers.
        layer.settle_classes(may_stop=False)
    scale = packed["scale"] or " and ".join(sorted(_stored_scales(packed["sources"])))
    return build_cube(layers, grid).assign_attrs({"scale": scale} if scale else {})


def as_result(cube: xr.Dataset) -> xr.DataArray:
    """Take each layer for a species."""
    return cube.to_dataarray("species", cube.attrs.get("scale", "result"))


def pack_raster(raster: Raster, path: str, *, on_disk: bool = False, **options: Any) -> Packed:
    """The cells themselves, or ``path`` once they are written there with these ``options``."""
    dataset = labelled_dataset(raster)
    grid = grid_of(dataset)
    names = _layer_names(dataset)
    packed: Packed = {
        "packed": "raster",
        "names": names,
        "crs": wkt_of(grid.crs),
        "scale": dataset.attrs.get("scale"),
        "legends": [_pack_legend(layer) for layer in getattr(raster, "data_vars", {}).values()],
    }
    if on_disk or not names or len(names) * grid.height * grid.width > MOST_IN_MEMORY:
        return packed | {"path": str(write(raster, path, **options))}
    n_cells = grid.height * grid.width
    parts = [layer.to_numpy().reshape(-1, n_cells) for layer in dataset.compute().values()]
    west, south, east, north = grid.bounds
    return packed | {
        "grid": np.array([west, east, south, north, grid.height, grid.width], np.float64),
        "values": np.concatenate(parts, dtype=np.float64).T,
    }


def _layer_names(dataset: xr.Dataset) -> list[str]:
    """Empty where further dimensions leave it to ``write`` to name the bands."""
    names: Iterable[Hashable] = []
    if "species" in dataset.coords and len(dataset) == 1:
        names = np.atleast_1d(dataset["species"]).tolist()
    elif "species" not in dataset.dims:
        names = dataset.data_vars
    return [str(name) for name in names] if set(dataset.dims) <= {"species", "y", "x"} else []


def _pack_legend(layer: xr.DataArray) -> Packed | None:
    if not layer.attrs.get("categorical") or layer.ndim > 2:
        return None
    return pack_legend(legend_of(layer, layer.name))


def _stored_scales(sources: list[Packed]) -> set[str]:
    """Of files that ``write`` made. terra forgets their tags when it takes some of the layers."""
    scales = set()
    for path in {source["path"] for source in sources if "path" in source}:
        with rasterio.open(path) as file:
            tags = file.tags()
        if "sdmkit_format" in tags and "scale" in tags:
            scales.add(tags["scale"])
    return scales


def _grid(figures: np.ndarray, wkt: str | None) -> Grid:
    west, east, south, north, height, width = figures.tolist()
    dx, dy = (east - west) / width, (north - south) / height
    return Grid(west, north, dx, dy, int(height), int(width), wkt)


def _layers(source: Packed, wkt: str | None) -> list[Layer]:
    grid = _grid(source["grid"], wkt)
    if "values" in source:
        cells = [doubles(v).reshape(grid.height, grid.width) for v in source["values"].T]
        variables = {i: (("y", "x"), values) for i, values in enumerate(cells)}
        return array_layers(xr.Dataset(variables, grid.coords()), "the SpatRaster")
    stored = gdal_layers(Source(source["path"]))
    if (stored[0].grid.height, stored[0].grid.width) != (grid.height, grid.width):
        raise OSError(f"{source['path']} has changed since terra opened it. Open it again.")
    by_band = {layer.band: layer for layer in stored}
    layers = []
    for band, scale, offset, nodata in source["bands"].tolist():
        layer = by_band[int(band)]
        coding = replace(layer.coding, scale=scale, offset=offset)
        if not np.isnan(nodata):  # terra's NAflag
            suspects = Coding.of_type(layer.stored_dtype, declares_nodata=True).suspects
            coding = replace(coding, nodata=(*coding.nodata, nodata), suspects=suspects)
        layers.append(replace(layer, grid=grid, coding=coding))
    return layers
