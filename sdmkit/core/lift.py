"""Lift a function of sites to arrays, data frames and lazy rasters.

Models and binarizers are written once, for a block of sites. What comes out of the lift matches
what went in, and labelled results carry ``attrs["scale"]``.
"""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
import pandas as pd

from sdmkit.core.arrays import as_matrix, is_xarray, select_columns, species_of
from sdmkit.core.types import Attrs, Columns, Covariates, Layout, Memory, Predictions, Table
lazy from sdmkit.core import lift_raster


def map_covariates(
    function: Callable[[Columns], np.ndarray],
    data: Covariates,
    *,
    layout: Layout,
    species: Sequence[Hashable],
    attrs: Attrs,
    check: Callable[[Columns], None] | None = None,
    memory: Memory = None,
) -> Predictions:
    """Apply ``function``, from covariate columns to float32 (sites, species).

    ``function`` gives NaN where a covariate is missing. ``check`` sees one sample spread over
    the whole of ``data`` and raises to stop the run; for a raster it runs on compute.

    A Dataset gives a lazy result, in blocks that fit the budget ``memory``, such as ``"2GB"``.
    If ``attrs`` has a ``"model"``, then ``attrs`` and ``species`` name the result in dask's graph,
    so they must differ whenever the values can.
    """
    if is_xarray(data):
        return lift_raster.map_covariates(function, data, layout, species, attrs, check, memory)
    columns = select_columns(data, layout)
    if check is not None:
        check(columns)
    return _label(function(columns), data, species, attrs)


def map_species(
    function: Callable[[np.ndarray], np.ndarray],
    predicted: Predictions,
    *,
    attrs: Attrs,
    outputs: Sequence[str] | None = None,
) -> Predictions:
    """Apply ``function`` to blocks of (sites, all species), which may have any strides.

    It returns float32 of the same shape, or one column for each name in ``outputs``. A raster
    then gives a Dataset with those variables.
    """
    if is_xarray(predicted):
        return lift_raster.map_species(function, predicted, attrs, outputs)
    names = species_of(predicted) if outputs is None else outputs
    return _label(function(as_matrix(predicted)), predicted, names, attrs)


def _label(
    values: np.ndarray, source: Table, names: Sequence[Hashable] | None, attrs: Attrs
) -> Table:
    if not isinstance(source, pd.DataFrame):
        return values
    frame = pd.DataFrame(values, index=source.index, columns=names, copy=False)
    frame.attrs = {**source.attrs, **attrs}
    return frame
