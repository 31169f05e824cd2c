"""The xarray side of the lift: one task for each block of cells, with coordinates and labels."""

import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.base import tokenize

from sdmkit.core import blocks
from sdmkit.core.axes import grid_dims
from sdmkit.core.decoding import decode_variable
from sdmkit.core.names import list_names, require_names
from sdmkit.core.sample_check import Check, after_check
from sdmkit.core.stacks import Layers, SiteSizes, StackContents, stack_layers, usual_chunk
from sdmkit.core.types import Attrs, Columns, Layout, Memory, Raster


def map_covariates(
    function: Callable[[Columns], np.ndarray],
    cube: Raster,
    layout: Layout,
    species: Sequence[Hashable],
    attrs: Attrs,
    check: Check | None,
    memory: Memory,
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
    key = tokenize(attrs.get("model", function), dict(attrs), list(species))
    values = _map_blocks(function, key, layers, sizes, len(species), check, memory)
    coords = {"species": list(species), **_site_coords(cube, next(iter(layout)), sizes)}
    return xr.DataArray(values, coords, ("species", *sizes), _name(attrs), dict(attrs))


def _map_blocks(
    function: Callable[[Columns], np.ndarray],
    key: str,
    layers: Layers,
    sizes: SiteSizes,
    n_species: int,
    check: Check | None,
    memory: Memory,
) -> da.Array:
    """Lazy values (species, *sites). Each chunk is read once, and cut into blocks that fit."""
    if 0 in sizes.values():
        return da.empty((n_species, *sizes.values()), dtype=np.float32, chunks=-1)
    contents, allowance = StackContents.of(layers, sizes), blocks.thread_memory(memory)
    cell_bytes = contents.n_rows * contents.dtype.itemsize + 4 * n_species
    stored = usual_chunk(layers, sizes)
    block = blocks.block_shape(stored, blocks.block_cells(cell_bytes, allowance))
    # A chunk holds whole blocks, so that no block needs two chunks.
    chunk = [
        size if size == extent else size - size % part
        for size, part, extent in zip(stored, block, sizes.values(), strict=True)
    ]
    stack = stack_layers(layers, sizes, chunk)
    if check is not None:
        stack = after_check(stack, contents, check, key, allowance)
    stack = stack.rechunk((-1, *block), method="tasks")
    return _map_with_shared(partial(_predict_block, function, contents), key, stack, n_species)


def _predict_block(
    function: Callable[[Columns], np.ndarray],
    contents: StackContents,
    block: np.ndarray,
    n_species: int,
) -> np.ndarray:
    columns, shape = contents.columns(block), block.shape[1:]
    if any(_all_missing(values) for values in columns.values()):
        return np.broadcast_to(np.float32(np.nan), (n_species, *shape))
    return _species_first(function(columns), shape)


def _map_with_shared(function: Callable, key: str, source: da.Array, width: int) -> da.Array:
    """``function(block, width)`` of each block, where it replaces the first axis."""
    token = tokenize(key, source.name, width)
    # As a task of its own, a large model is sent to each worker of a cluster only once.
    shared = dask.delayed(function, name=f"function-{token}", traverse=False)
    return da.map_blocks(
        operator.call,
        *(shared, source, width),
        chunks=((width,), *source.chunks[1:]),
        name=f"species-{token}",
        meta=np.empty((0,) * source.ndim, np.float32),
    )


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
    predicted: Raster,
    attrs: Attrs,
    outputs: Sequence[str] | None,
) -> xr.DataArray | xr.Dataset:
    predicted = as_species_array(predicted)
    dims = predicted.dims
    if "species" not in dims:
        predicted = predicted.expand_dims("species")
    source = whole_species(predicted.transpose("species", ...))
    width = len(source) if outputs is None else len(outputs)
    values: np.ndarray | da.Array
    if source.chunks is None:
        values = _transform_block(function, source.to_numpy(), width)
    else:
        transform = partial(_transform_block, function)
        values = _map_with_shared(transform, tokenize(function), source.data, width)
    labels = {**predicted.attrs, **attrs}
    if outputs is None:
        result = xr.DataArray(values, source.coords, source.dims, _name(labels), labels)
        return result.transpose(*dims) if "species" in dims else result.squeeze("species")
    coords = {name: c.variable for name, c in source.coords.items() if "species" not in c.dims}
    variables = {name: (source.dims[1:], values[i], labels) for i, name in enumerate(outputs)}
    return xr.Dataset(variables, coords, labels)


def as_species_array(predicted: Raster) -> xr.DataArray:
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
    codes = [code for found in declared for code in np.ravel([found]) if pd.notna(code)]
    coding = {key: attrs.pop(key) for key in ("scale_factor", "add_offset") if key in attrs}
    if not codes and (coding.get("scale_factor", 1), coding.get("add_offset", 0)) == (1, 0):
        return array.drop_attrs(deep=False).assign_attrs(attrs)
    decoded = decode_variable(array.variable, coding | {"missing_value": codes or None})
    return xr.DataArray(decoded, array.coords, name=array.name, attrs=attrs)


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


def _transform_block(
    function: Callable[[np.ndarray], np.ndarray], block: np.ndarray, width: int
) -> np.ndarray:
    if _all_missing(block):
        return np.full((width, *block.shape[1:]), np.nan, np.float32)
    sites = np.moveaxis(block, 0, -1).reshape(-1, len(block))
    if sites.dtype not in (np.float32, np.float64):
        sites = sites.astype(np.result_type(sites.dtype, np.float32))
    return _species_first(function(sites), block.shape[1:])


def _species_first(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A view (species, *shape) of values (sites, species)."""
    values = np.asarray(values, np.float32)
    return np.moveaxis(values.reshape(*shape, values.shape[-1]), -1, 0)


def _all_missing(values: np.ndarray) -> bool:
    # The first value settles most cases without a pass over the rest.
    return bool(pd.isna(values.flat[:1]).all() and pd.isna(values).all())


def _name(attrs: Attrs) -> str:
    return attrs.get("scale") or "result"
