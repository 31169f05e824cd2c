"""The xarray side of the lift: one lazy task for each block of cells."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from sdmkit.data.lifting import Columns, Layout, require_names


def map_covariates(
    function: Callable[[Columns], np.ndarray],
    cube: Any,
    layout: Layout,
    species: Sequence[Hashable],
    attrs: Mapping[str, Any],
    check: Callable[[Columns], None] | None,
) -> xr.DataArray:
    require_names(layout, cube.data_vars, "covariates")
    shapes = [tuple(sizes.values()) for sizes in layout.values()]

    def block(*layers: np.ndarray) -> np.ndarray:
        cells = layers[0].shape[: layers[0].ndim - len(shapes[0])]
        flat = [layer.reshape(-1, *shape) for layer, shape in zip(layers, shapes, strict=True)]
        return function(dict(zip(layout, flat, strict=True))).reshape(*cells, len(species))

    result = xr.apply_ufunc(
        block,
        *(cube[name] for name in layout),
        input_core_dims=[list(sizes) for sizes in layout.values()],
        output_core_dims=[["species"]],
        dask="parallelized",
        output_dtypes=[np.float32],
        dask_gufunc_kwargs={"output_sizes": {"species": len(species)}},
        keep_attrs="drop_conflicts",
    )
    result.attrs = dict(attrs)
    return result.assign_coords(species=list(species)).transpose("species", ...)


def map_species(
    function: Callable[[np.ndarray], np.ndarray],
    predicted: Any,
    attrs: Mapping[str, Any],
    outputs: Sequence[str] | None,
) -> xr.DataArray | xr.Dataset:
    width = predicted.sizes["species"] if outputs is None else len(outputs)
    dim = "species" if outputs is None else "output"

    def block(values: np.ndarray) -> np.ndarray:
        return function(values.reshape(-1, values.shape[-1])).reshape(*values.shape[:-1], width)

    result = xr.apply_ufunc(
        block,
        predicted.chunk(species=-1) if predicted.chunks else predicted,
        input_core_dims=[["species"]],
        output_core_dims=[[dim]],
        dask="parallelized",
        output_dtypes=[np.float32],
        dask_gufunc_kwargs={"output_sizes": {dim: width}},
        keep_attrs=True,
    ).assign_attrs(attrs)
    if outputs is None:
        return result.transpose(*predicted.dims)
    return result.assign_coords(output=list(outputs)).to_dataset("output")
