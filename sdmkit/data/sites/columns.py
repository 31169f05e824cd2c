"""The covariates of sites as NumPy columns, whether they are in a DataFrame or a lazy Dataset."""

from collections.abc import Iterator
from math import prod

import numpy as np
import pandas as pd
lazy import xarray as xr

from sdmkit.core.cores import dask_threads
from sdmkit.core.names import require_names
from sdmkit.core.types import Columns, Layout

#: A row for each site, or a Dataset along the dimension ``site``.
type SiteCovariates = pd.DataFrame | xr.Dataset


def layout_of(covariates: SiteCovariates) -> Layout:
    """The layout of a DataFrame, or of a Dataset along ``site``."""
    if isinstance(covariates, pd.DataFrame):
        return {name: {} for name in covariates.columns}
    return {
        name: {str(dim): size for dim, size in layer.sizes.items() if dim != "site"}
        for name, layer in covariates.data_vars.items()
    }


def count_sites(covariates: SiteCovariates) -> int:
    return len(covariates) if isinstance(covariates, pd.DataFrame) else covariates.sizes["site"]


def iter_blocks(
    covariates: SiteCovariates, block_bytes: int, layout: Layout | None = None
) -> Iterator[tuple[int, Columns]]:
    """Consecutive blocks of sites, each with the position of its first site.

    A ``layout`` chooses the covariates and orders their dimensions.
    """
    layout = layout_of(covariates) if layout is None else layout
    require_names(layout, covariates, "covariates")
    size = max(block_bytes // (8 * sum(prod(dims.values()) for dims in layout.values())), 1)
    step = size
    if not isinstance(covariates, pd.DataFrame):
        # A stored chunk is decompressed whole, so reads end where chunks do.
        chunk = max(max(covariates[name].chunksizes.get("site", (1,))) for name in layout)
        step = max(size // chunk, 1) * chunk
    n_sites = count_sites(covariates)
    for first in range(0, n_sites, step):
        loaded = columns_at(covariates, slice(first, first + step), layout)
        for start in range(0, min(step, n_sites - first), size):
            yield first + start, {name: loaded[name][start : start + size] for name in layout}


def columns_at(covariates: SiteCovariates, rows: np.ndarray | slice, layout: Layout) -> Columns:
    """The covariates of ``layout`` at some sites, in memory."""
    require_names(layout, covariates, "covariates")
    if isinstance(covariates, pd.DataFrame):
        return {name: covariates[name].iloc[rows].to_numpy() for name in layout}
    loaded = covariates[list(layout)].isel(site=rows).compute(num_workers=dask_threads())
    return {name: loaded[name].transpose("site", *dims).to_numpy() for name, dims in layout.items()}


def is_categorical(covariate: pd.Series | xr.DataArray) -> bool:
    if isinstance(covariate, pd.Series):
        return isinstance(covariate.dtype, pd.CategoricalDtype)
    return bool(covariate.attrs.get("categorical")) and covariate.ndim == 1
