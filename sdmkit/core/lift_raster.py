"""The xarray side of the lift: dimensions, coordinates and labels around one task a block."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.base import tokenize

from sdmkit.core import blocks
from sdmkit.core.axes import grid_dims
from sdmkit.core.lift_graph import all_missing, apply_to_layers, single_node
from sdmkit.core.names import list_names, require_names
from sdmkit.core.types import Columns, Layout


def map_covariates(
    function: Callable[[Columns], np.ndarray],
    cube: Any,
    layout: Layout,
    species: Sequence[Hashable],
    attrs: Mapping[str, Any],
    check: Callable[[Columns], None] | None,
    memory: int | str | None,
) -> xr.DataArray:
    if isinstance(cube, xr.DataArray):
        if [cube.name] != list(layout):
            raise ValueError(
                f"Expected a Dataset with the covariates {list_names(layout)}, found a DataArray. "
                "Pass it through open_covariates, or use .to_dataset(dim) to split its layers."
            )
        cube = cube.to_dataset()
    require_names(layout, cube.data_vars, "covariates")
    sizes = _site_sizes(cube, layout)
    layers = {
        name: mask_nodata(cube[name]).variable.transpose(*sizes, *own, missing_dims="ignore")
        for name, own in layout.items()
    }
    # Pickles of torch's tensors differ between processes, and resuming needs keys that don't.
    identity = (attrs.get("model", function), dict(attrs), list(species))
    values = apply_to_layers(function, identity, layers, sizes, len(species), check, memory)
    coords = {"species": list(species), **_site_coords(cube, next(iter(layout)), sizes)}
    return xr.DataArray(values, coords, ("species", *sizes), _name(attrs), dict(attrs))


def _site_sizes(cube: xr.Dataset, layout: Layout) -> dict[Hashable, int]:
    """The dimensions that pass through to the result, with the grid's last."""
    dims: dict[Hashable, None] = {}
    for name, own in layout.items():
        found = cube[name].sizes
        if any(found.get(dim) != size for dim, size in own.items()):
            raise ValueError(
                f"Expected covariate {name!r} to have the dimensions {dict(own)} at each site, "
                f"as in training, found {dict(found)}."
            )
        dims |= dict.fromkeys(dim for dim in found if dim not in own)
    if "species" in dims or not dims:
        raise ValueError(
            f"Expected covariates along sites or a grid, found dimensions {list(dims)}. Select "
            "single cells with lists, as in .isel(x=[0]), and rename any dimension 'species'."
        )
    grid = grid_dims(dims)
    order = [dim for dim in dims if dim not in grid] + grid
    return {dim: cube.sizes[dim] for dim in order}


def _site_coords(cube: xr.Dataset, layer: Hashable, sizes: Mapping[Hashable, int]) -> dict:
    coords = {
        name: coord.variable
        for name, coord in cube.coords.items()
        if set(coord.dims) <= set(sizes) and name != "species"
    }
    # A NetCDF file opened by xarray keeps its CRS in a data variable of any name.
    mapping = {**cube[layer].attrs, **cube[layer].encoding}.get("grid_mapping")
    if mapping in cube.variables:
        coords.pop(mapping, None)
        coords["spatial_ref"] = cube.variables[mapping]
    return coords


def map_species(
    function: Callable[[np.ndarray], np.ndarray],
    predicted: Any,
    attrs: Mapping[str, Any],
    outputs: Sequence[str] | None,
) -> xr.DataArray | xr.Dataset:
    predicted = as_species_array(predicted)
    dims = predicted.dims
    if "species" not in dims:
        predicted = predicted.expand_dims("species")
    source = whole_species(predicted.transpose("species", ...))
    width = len(source) if outputs is None else len(outputs)
    if source.chunks is None:
        values = _apply(source.to_numpy(), function, width)
    else:
        token = tokenize(function, width)
        axes = list(range(source.ndim))
        values = da.blockwise(
            _apply,
            axes,
            *(source.data, axes, single_node(f"function-{token}", function), None, width, None),
            adjust_chunks={0: width},
            name=f"species-{tokenize(token, source.data.name)}",
            meta=np.empty((0,) * source.ndim, np.float32),
        )
    labels = {**predicted.attrs, **attrs}
    if outputs is None:
        result = xr.DataArray(values, source.coords, source.dims, _name(labels), labels)
        return result.transpose(*dims) if "species" in dims else result.squeeze("species")
    coords = {name: c.variable for name, c in source.coords.items() if "species" not in c.dims}
    variables = {name: (source.dims[1:], values[i], labels) for i, name in enumerate(outputs)}
    return xr.Dataset(variables, coords, labels)


def as_species_array(predicted: xr.DataArray | xr.Dataset) -> xr.DataArray:
    """The array of species in ``predicted``, with any declared nodata value as NaN."""
    if isinstance(predicted, xr.Dataset):
        found = [array for array in predicted.values() if "species" in array.dims]
        if len(found) != 1:
            raise ValueError(
                "Expected one variable with a 'species' dimension, found the variables "
                f"{list_names(predicted.data_vars)}. Select one."
            )
        predicted = found[0]
    if "species" not in {*predicted.dims, *predicted.coords}:
        raise ValueError(
            f"Expected a 'species' dimension, found {list_names(predicted.dims)}. "
            "Open a stored result with open_result, or rename the dimension."
        )
    return mask_nodata(predicted)


def mask_nodata(array: xr.DataArray) -> xr.DataArray:
    """Apply the nodata value, scale and offset that a reader such as rioxarray only declared."""
    attrs = dict(array.attrs)
    declared = [attrs.pop(key, None) for key in ("_FillValue", "missing_value", "nodata")]
    codes = [code for found in declared for code in np.ravel([found]).tolist() if pd.notna(code)]
    gain, offset = attrs.pop("scale_factor", 1), attrs.pop("add_offset", 0)
    scaled = (gain, offset) != (1, 0)
    if (codes or scaled) and array.chunks is None and array.size > 64 * blocks.MOST_CELLS:
        array = array.chunk("auto")  # it may be a file that was opened and not yet read
    for code in codes:
        array = array.where(array != code)
    if scaled:
        array = array * gain + offset
    return array.drop_attrs(deep=False).assign_attrs(attrs)


def whole_species(predicted: xr.DataArray) -> xr.DataArray:
    """Chunk so that each block holds every species, and still fits in memory.

    An array that is not chunked and is no larger than a block stays as it is.
    """
    cells = blocks.block_cells(predicted.sizes["species"] * predicted.dtype.itemsize)
    chunks = {dim: predicted.chunksizes.get(dim, (size,)) for dim, size in predicted.sizes.items()}
    if predicted.chunks is None:
        if predicted.size <= cells * predicted.sizes["species"]:
            return predicted
    elif len(chunks["species"]) == 1:
        return predicted
    del chunks["species"]
    block = blocks.block_shape([max(sizes) for sizes in chunks.values()], cells)
    return predicted.chunk({"species": -1, **dict(zip(chunks, block, strict=True))})


def _apply(
    block: np.ndarray, function: Callable[[np.ndarray], np.ndarray], width: int
) -> np.ndarray:
    if all_missing(block):
        return np.full((width, *block.shape[1:]), np.nan, np.float32)
    sites = np.moveaxis(block, 0, -1).reshape(-1, len(block))
    if sites.dtype not in (np.float32, np.float64):
        sites = sites.astype(np.result_type(sites.dtype, np.float32))
    values = np.asarray(function(sites), np.float32)
    return np.moveaxis(values.reshape(*block.shape[1:], width), -1, 0)


def _name(attrs: Mapping[str, Any]) -> str:
    return attrs.get("scale") or "result"
