"""Lift a function of sites to arrays, data frames and lazy rasters.

Models and binarizers are written once, for a block of sites. What comes out of the lift matches
what went in, and labelled results carry ``attrs["scale"]``.
"""

import sys
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

lazy from sdmkit.data import lifting_xarray

#: Covariate name to its values, with sites on the first axis.
type Columns = Mapping[Hashable, np.ndarray]
#: Covariate name to the dimensions and sizes it has at each site: empty for a plain layer.
type Layout = Mapping[Hashable, Mapping[str, int]]

SUITABILITY_SCALES = ("cloglog", "logistic", "raw", "link")


def map_covariates(
    function: Callable[[Columns], np.ndarray],
    data: Any,
    *,
    layout: Layout,
    species: Sequence[Hashable],
    attrs: Mapping[str, Any],
    check: Callable[[Columns], None] | None = None,
    memory: int | str | None = None,
) -> Any:
    """Apply ``function``, from covariate columns to float32 (sites, species).

    ``function`` gives NaN where a covariate is missing. ``check`` sees one sample spread over
    the whole of ``data`` and raises to stop the run; for a raster it runs on compute.

    A Dataset gives a lazy result, in blocks that fit the budget ``memory``, such as ``"2GB"``.
    If ``attrs`` has a ``"model"``, then ``attrs`` and ``species`` name the result in dask's graph,
    so they must differ whenever the values can.
    """
    if is_xarray(data):
        return lifting_xarray.map_covariates(function, data, layout, species, attrs, check, memory)
    columns = select_columns(data, layout)
    if check is not None:
        check(columns)
    return _label(function(columns), data, species, attrs)


def map_species(
    function: Callable[[np.ndarray], np.ndarray],
    predicted: Any,
    *,
    attrs: Mapping[str, Any],
    outputs: Sequence[str] | None = None,
) -> Any:
    """Apply ``function`` to blocks of (sites, all species), which may have any strides.

    It returns float32 of the same shape, or one column for each name in ``outputs``. A raster
    then gives a Dataset with those variables.
    """
    if is_xarray(predicted):
        return lifting_xarray.map_species(function, predicted, attrs, outputs)
    names = species_of(predicted) if outputs is None else outputs
    return _label(function(as_matrix(predicted)), predicted, names, attrs)


def select_columns(data: Any, layout: Layout) -> Columns:
    """The covariates of ``layout`` from a data frame, by name, or from a bare array, in order."""
    if isinstance(data, pd.DataFrame):
        require_names(layout, data.columns, "covariates")
        return {name: data[name].to_numpy() for name in layout}
    values = _unmasked(data)
    shapes = [tuple(sizes.values()) for sizes in layout.values()]
    if shapes == [values.shape[1:]] and values.ndim > 2:
        return dict.fromkeys(layout, values)
    if values.ndim != 2 or shapes != [()] * values.shape[1]:
        raise ValueError(
            f"Expected an array of sites by {len(layout)} covariates ({list_names(layout)}), "
            f"found shape {values.shape}."
        )
    if list(layout) != list(range(len(layout))):
        warnings.warn(
            f"An array has no column names, so its columns are taken as {list_names(layout)}.",
            stacklevel=4,
        )
    return dict(zip(layout, values.T, strict=True))


def as_matrix(predicted: Any) -> np.ndarray:
    """Floating-point (sites, species) values of a table or array, without a needless copy."""
    if isinstance(predicted, pd.DataFrame):
        single = (predicted.dtypes == np.float32).all()
        return predicted.to_numpy(np.float32 if single else np.float64, na_value=np.nan)
    values = _unmasked(predicted)
    if values.ndim != 2:
        raise ValueError(
            f"Expected an array of sites by species, found shape {values.shape}. "
            "Use [:, None] for one species, or [None, :] for one site."
        )
    return values if values.dtype in (np.float32, np.float64) else values.astype(np.float64)


def species_of(predicted: Any) -> pd.Index | None:
    """The species that label a result, or None for a bare array."""
    if isinstance(predicted, pd.DataFrame):
        return predicted.columns
    if is_xarray(predicted) and "species" in predicted.coords:
        return pd.Index(np.atleast_1d(predicted["species"]), name="species")
    return None


def scale_of(predicted: Any) -> str | None:
    """A suitability scale, ``"probability"``, ``"presence"`` and so on; None if unlabelled."""
    return getattr(predicted, "attrs", {}).get("scale")


def is_xarray(data: Any) -> bool:
    # Whoever holds an xarray object has imported xarray; the others shouldn't pay for it.
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(data, xarray.Dataset | xarray.DataArray)


def require_names(wanted: Iterable[Hashable], found: Iterable[Hashable], kind: str) -> None:
    """Raise unless each wanted name is found exactly once."""
    times = pd.Series(list(found), dtype=object).value_counts().to_dict()
    wanted = list(wanted)
    if missing := [name for name in wanted if name not in times]:
        raise ValueError(
            f"Missing {kind}: {list_names(missing)}. Found: {list_names(times)}. "
            "They are matched by name, so rename any that are called something else."
        )
    if repeated := [name for name in wanted if times[name] > 1]:
        raise ValueError(f"Repeated {kind}: {list_names(repeated)}. Keep one of each.")


def list_names(names: Iterable[Hashable], most: int = 12) -> str:
    """Names for a one-line message."""
    texts = [repr(name.item() if isinstance(name, np.generic) else name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def _unmasked(data: Any) -> np.ndarray:
    """An array with NaN where ``data`` is masked, as rasterio's nodata is."""
    if isinstance(data, np.ma.MaskedArray):
        return np.ma.filled(data.astype(np.result_type(data, np.float32)), np.nan)
    return np.asarray(data)


def _label(values: np.ndarray, source: Any, names: Any, attrs: Mapping[str, Any]) -> Any:
    if not isinstance(source, pd.DataFrame):
        return values
    frame = pd.DataFrame(values, index=source.index, columns=names, copy=False)
    frame.attrs = {**source.attrs, **attrs}
    return frame
