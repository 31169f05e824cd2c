"""Covariates that are strongly correlated with others."""

from collections.abc import Hashable
from dataclasses import dataclass
from math import ceil, prod
from typing import Literal

import numpy as np
import pandas as pd
lazy import xarray as xr

from sdmkit.core.arrays import is_xarray
from sdmkit.core.checks import require_option
from sdmkit.core.missing import is_missing
from sdmkit.core.names import choose_names
from sdmkit.core.types import Covariates, Names
from sdmkit.data.sites.sites import Sites

#: If there are more sites or cells than this, evenly spaced ones are used.
MOST_ROWS = 250_000
#: A covariate with less than this share of its variance to itself is a combination of the others.
_EXACT = 1e-10


@dataclass(frozen=True, eq=False, repr=False)
class Collinearity:
    """The result of :func:`collinearity`.

    Attributes
    ----------
    table
        A row per continuous ``covariate``: its ``vif``, the covariate ``closest`` to it, their
        ``correlation``, and whether to ``keep`` it.
    correlation
        The matrix of correlations.
    keep
        The covariates that are within both limits, and those that were not checked, such as the
        categorical ones. ``cube[result.keep]`` is the reduced cube.
    """

    table: pd.DataFrame
    correlation: pd.DataFrame
    keep: list[Hashable]

    def __repr__(self) -> str:
        return self.table.round(2).to_string(index=False)

    def _repr_html_(self) -> str:
        return self.table.round(2).to_html(index=False, classes="tex2jax_ignore mathjax_ignore")


def collinearity(
    data: Covariates | Sites,
    *,
    covariates: Names = None,
    max_vif: float = 10.0,
    max_correlation: float = 0.7,
    method: Literal["pearson", "spearman"] = "pearson",
) -> Collinearity:
    """Correlations and variance inflation factors (VIF), and a subset without collinearity.

    A covariate is collinear if its VIF is above ``max_vif``, or its correlation with another is
    above ``max_correlation``. The collinear one with the highest VIF is left out, until none is
    left. A constant covariate is never kept.

    Parameters
    ----------
    data
        ``Sites``, a cube, or a table. Rows with a missing value are ignored.
    covariates
        The names to check; by default all.
    method
        ``"spearman"`` works on ranks.

    Examples
    --------
    >>> table = pd.DataFrame({"a": [1, 2, 3, 4], "b": [1, -1, -1, 1], "twice_a": [2, 4, 6, 8]})
    >>> collinearity(table).keep
    ['a', 'b']
    """
    require_option("method", method, ("pearson", "spearman"))
    if not (max_vif >= 1 and 0 < max_correlation <= 1):
        raise ValueError(
            "Expected max_vif of 1 or more and max_correlation from 0 to 1, found "
            f"{max_vif!r} and {max_correlation!r}."
        )
    names, values = _continuous(data.covariates if isinstance(data, Sites) else data, covariates)
    correlation = (values.rank() if method == "spearman" else values).corr()
    varying = values.columns[values.max() > values.min()]
    kept = _reduce(correlation.loc[varying, varying], max_vif, max_correlation)
    others = correlation.mask(np.eye(len(correlation), dtype=bool)).dropna(how="all")
    closest = others.abs().idxmax(axis=1)
    columns = {
        "vif": _vif(correlation.loc[varying, varying]),
        "closest": closest,
        "correlation": pd.Series({name: others.at[name, to] for name, to in closest.items()}),
    }
    table = pd.DataFrame(columns, values.columns).assign(keep=values.columns.isin(kept))
    keep = [name for name in names if name in kept or name not in values]
    return Collinearity(table.rename_axis("covariate").reset_index(), correlation, keep)


def _continuous(data: Covariates, chosen: Names) -> tuple[pd.Index, pd.DataFrame]:
    """The chosen names, and complete rows of those that are plain numbers."""
    if is_xarray(data):
        cube = data if isinstance(data, xr.Dataset) else data.to_dataset()
        names = choose_names(chosen, cube, "covariates")
        values = _sample_cells(cube, names)
    else:
        table = pd.DataFrame(data)
        names = choose_names(chosen, table, "covariates")
        step = len(table) // MOST_ROWS + 1
        values = table[names].select_dtypes(["number", "bool"]).iloc[::step]
    values = values.astype(np.float64)
    values = values[~is_missing(values.to_numpy()).any(axis=1)]
    if len(values) < 3 or not values.shape[1]:
        raise ValueError(
            "Expected continuous covariates at three or more sites, found "
            f"{values.shape[1]} at {len(values)}."
        )
    return names, values


def _sample_cells(cube: xr.Dataset, names: pd.Index) -> pd.DataFrame:
    """Evenly spaced cells of the continuous layers that have no extra dimension."""
    dims = {dim for dim in ("site", "y", "x") if dim in cube.dims}
    plain = [name for name in names if set(cube[name].dims) == dims]
    layers = cube[[name for name in plain if not cube[name].attrs.get("categorical")]]
    n_cells = prod(cube.sizes[dim] for dim in dims)
    step = ceil((n_cells / MOST_ROWS) ** (1 / max(len(dims), 1)))
    sample = layers.thin(dict.fromkeys(layers.dims, step)).transpose(*layers.dims).compute()
    return pd.DataFrame({name: layer.to_numpy().ravel() for name, layer in sample.items()})


def _vif(correlation: pd.DataFrame) -> pd.Series:
    """The diagonal of the inverse, infinite for the covariates that make it singular."""
    variances, axes = np.linalg.eigh(correlation)
    flat = variances < _EXACT
    vif = (axes[:, ~flat] ** 2 / variances[~flat]).sum(axis=1)
    exact = (axes[:, flat] ** 2).sum(axis=1) > _EXACT
    return pd.Series(np.where(exact, np.inf, vif), correlation.index)


def _reduce(correlation: pd.DataFrame, max_vif: float, max_correlation: float) -> pd.Index:
    while True:
        vif = _vif(correlation).round(6)
        strongest = (correlation.abs() - np.eye(len(correlation))).max().round(12)
        collinear = vif[(vif > max_vif) | (strongest > max_correlation)]
        if collinear.empty:
            return correlation.index
        worst = collinear.iloc[::-1].idxmax()  # In a tie, the one that was listed first stays.
        correlation = correlation.drop(index=worst, columns=worst)
