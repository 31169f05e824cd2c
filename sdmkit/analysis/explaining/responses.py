"""How suitability changes along each covariate."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from sdmkit.analysis.samples import (
    Columns,
    columns_at,
    predict_columns,
    require_sites,
    some_rows,
    species_blocks,
)
from sdmkit.core.checks import require_count
from sdmkit.core.names import choose_names, require_names
from sdmkit.data.sites.sites import Sites
from sdmkit.model.schema import Categorical, Continuous


def response_curves(
    model: Any,
    sites: Sites | None = None,
    *,
    species: Any = None,
    covariates: Any = None,
    kind: Literal["marginal", "partial"] = "marginal",
    at: Literal["mean", "records"] | Mapping[Hashable, Any] = "mean",
    output: str = "cloglog",
    n_points: int = 50,
    extend: float = 0.0,
    clamp: bool = True,
    n_sites: int = 200,
    random_state: int | np.random.Generator | None = 0,
) -> pd.DataFrame:
    """Each species' response to each covariate, over that covariate's training range.

    Parameters
    ----------
    model
        Any of our estimators, fitted.
    sites
        The training sites. With them the table also says where the data lie.
    species, covariates
        Names; by default all. A covariate with extra dimensions has no curve.
    kind
        ``"marginal"`` holds the other covariates fixed. ``"partial"`` (partial dependence)
        averages over their values at ``n_sites`` of ``sites``, drawn with ``random_state``.
    at
        Where a marginal curve holds the others: at the ``"mean"`` of the training sites, or at
        the mean of each species' ``"records"`` as Maxent does. Categories take the commonest.
        A mapping sets some covariates and leaves the rest at their mean.
    output
        A scale of ``predict``, or ``"probability"``.
    n_points
        Points along a continuous covariate.
    extend, clamp
        The share of the range to go on beyond each end, and whether the model is clamped there.

    Returns
    -------
    pandas.DataFrame
        A row per ``species``, ``covariate`` and ``value`` or ``category``, with the ``response``
        and whether the value is ``in_range``. With ``sites``, the numbers of ``sites`` and of the
        species' ``records`` that lie nearest each value.

    Examples
    --------
    >>> from sdmkit import DeepMaxent
    >>> X = pd.DataFrame({"warmth": np.linspace(0, 30, 300)})
    >>> Y = pd.DataFrame({"beech": X.warmth.between(8, 12)})
    >>> curves = response_curves(DeepMaxent(random_state=0, progress=False).fit(X, Y), n_points=7)
    >>> float(curves.value[curves.response.idxmax()])
    10.0
    """
    check_is_fitted(model)
    _check_options(sites, kind, at, n_points, extend, n_sites)
    known = model.schema_.covariates
    names = choose_names(species, model.species_, "species")
    plain = [name for name, covariate in known.items() if not covariate.dims]
    if not plain:
        raise ValueError("Expected a covariate with one value at each site, found none.")
    axes = [
        _Axis.of(name, known[name], n_points, extend)
        for name in choose_names(covariates, plain, "covariates")
    ]
    counts = None if sites is None else _counts(sites, names)
    options = {"output": output, "clamp": clamp}
    if kind == "partial":
        rows = some_rows(len(sites), n_sites, np.random.default_rng(random_state))  # type: ignore[arg-type]
        settings = columns_at(model, sites.covariates, rows)  # type: ignore[union-attr]
        responses = np.vstack([_sweep(model, settings, [axis], names, options) for axis in axes])
    elif isinstance(at, str) and at == "records":
        responses = _at_records(model, sites, counts, axes, names, options)
    else:
        settings = _typical(model, {} if isinstance(at, str) else at)
        responses = _sweep(model, settings, axes, names, options)
    table = _tidy(axes, names, responses)
    if sites is not None:
        nearest = sparse.vstack([axis.nearest(sites.covariates) for axis in axes], format="csr")
        table["sites"] = np.tile(nearest.sum(axis=1), len(names))
        table["records"] = (nearest @ counts).toarray().T.ravel()
    table.attrs = {"scale": output, "kind": kind}
    return table


@dataclass(frozen=True, eq=False)
class _Axis:
    """The values that one covariate is taken through."""

    name: Hashable
    covariate: Continuous | Categorical
    values: np.ndarray

    @classmethod
    def of(cls, name: Hashable, covariate: Any, n_points: int, extend: float) -> _Axis:
        if isinstance(covariate, Categorical):
            return cls(name, covariate, np.array(covariate.categories, object))
        low, high = covariate.low.item(), covariate.high.item()
        margin = extend * (high - low)
        return cls(name, covariate, np.unique(np.linspace(low - margin, high + margin, n_points)))

    def describe(self) -> pd.DataFrame:
        category: Any = None
        if isinstance(self.covariate, Categorical):
            value = pd.to_numeric(self.values, errors="coerce").astype(float)
            category = [v if isinstance(v, str) else f"{v:.15g}" for v in self.values]
            inside: Any = True
        else:
            value = self.values
            inside = (value >= self.covariate.low) & (value <= self.covariate.high)
        columns = {"covariate": self.name, "value": value, "category": category, "in_range": inside}
        return pd.DataFrame(columns)

    def nearest(self, covariates: Any) -> sparse.csr_array:
        """Values by sites: 1 at the value that is nearest to each site's."""
        require_names([self.name], covariates, "covariates")
        found = covariates[self.name].to_numpy()
        if isinstance(self.covariate, Categorical):
            places = self.covariate.codes(found)
        else:
            places = np.searchsorted((self.values[1:] + self.values[:-1]) / 2, found)
        known = np.flatnonzero(places >= 0)
        entries = np.ones(len(known), np.int64), (places[known], known)
        return sparse.csr_array(entries, (len(self.values), len(found)))


def _check_options(sites: Any, kind: str, at: Any, n_points: int, extend: float, n: int) -> None:
    if kind not in ("marginal", "partial"):
        raise ValueError(f"Expected kind 'marginal' or 'partial', found {kind!r}.")
    named = at if isinstance(at, str) else None
    if named not in ("mean", "records") and not isinstance(at, Mapping):
        raise ValueError(f"Expected at='mean', 'records' or values by covariate, found {at!r}.")
    if kind == "partial" and named != "mean":
        raise ValueError("Expected no at= for partial dependence, which holds nothing fixed.")
    if sites is not None or kind == "partial" or named == "records":
        require_sites(sites, "these curves")
    require_count("n_points", n_points, 2)
    require_count("n_sites", n)
    if not 0 <= extend < np.inf:
        raise ValueError(f"Expected extend to be 0 or more, found {extend!r}.")


def _counts(sites: Sites, species: pd.Index) -> sparse.csc_array:
    require_names(species, sites.species, "species in the sites")
    return sites.counts.tocsc()[:, sites.species.get_indexer(species)]


def _typical(model: Any, given: Mapping[Hashable, Any]) -> Columns:
    """One site with the mean of each covariate, or its commonest category."""
    require_names(given, model.schema_.covariates, "covariates in at=")
    settings = {}
    for name, covariate in model.schema_.covariates.items():
        if isinstance(covariate, Categorical):
            commonest = covariate.categories[covariate.shares.argmax()]
            settings[name] = np.array([given.get(name, commonest)], object)
        else:
            shape = (1, *covariate.dims.values())
            value = given.get(name, covariate.mean.reshape(shape))
            settings[name] = np.broadcast_to(np.asarray(value, np.float64), shape)
    return settings


def _at_records(
    model: Any, sites: Any, counts: Any, axes: list[_Axis], species: pd.Index, options: dict
) -> np.ndarray:
    recorded = np.unique(counts.indices)
    columns, counts = columns_at(model, sites.covariates, recorded), counts[recorded]
    responses = np.full((sum(len(axis.values) for axis in axes), len(species)), np.nan)
    for position in np.flatnonzero(np.diff(counts.indptr)):
        own = slice(*counts.indptr[position : position + 2])
        rows, weights = counts.indices[own], counts.data[own]
        typical = {}
        for name, covariate in model.schema_.covariates.items():
            if isinstance(covariate, Categorical):
                codes, labels = pd.factorize(columns[name][rows])
                typical[name] = labels[np.bincount(codes, weights).argmax()]
            else:
                typical[name] = np.average(columns[name][rows], 0, weights)
        settings = _typical(model, typical)
        responses[:, [position]] = _sweep(model, settings, axes, species[[position]], options)
    return responses


def _sweep(
    model: Any, settings: Columns, axes: list[_Axis], species: pd.Index, options: dict
) -> np.ndarray:
    """The mean response (points, species) over the sites in ``settings``, along each axis."""
    n_sites = len(next(iter(settings.values())))
    n_points = sum(len(axis.values) for axis in axes)
    columns = {}
    for name, values in settings.items():
        parts = [
            np.repeat(axis.values, n_sites)
            if axis.name == name
            else np.concatenate([values] * len(axis.values))
            for axis in axes
        ]
        columns[name] = np.concatenate(parts)
    means = []
    for span in species_blocks(len(species), n_points * n_sites):
        predicted = predict_columns(model, columns, species=species[span], **options)
        means.append(predicted.T.reshape(-1, n_points, n_sites).mean(axis=2, dtype=np.float64))
    return np.vstack(means).T


def _tidy(axes: list[_Axis], species: pd.Index, responses: np.ndarray) -> pd.DataFrame:
    points = pd.concat([axis.describe() for axis in axes], ignore_index=True)
    table = points.iloc[np.tile(points.index, len(species))].reset_index(drop=True)
    table.insert(0, "species", np.repeat(np.asarray(species), len(points)))
    table.insert(4, "response", responses.T.ravel())
    return table
