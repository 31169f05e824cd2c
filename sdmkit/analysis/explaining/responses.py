"""How suitability changes along each covariate."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted
lazy import xarray as xr

from sdmkit.analysis.samples import (
    predict_columns,
    require_sites,
    some_rows,
    species_blocks,
)
from sdmkit.core.checks import require_count, require_option
from sdmkit.core.legends import category_text
from sdmkit.core.names import choose_names, require_names
from sdmkit.core.scales import OUTPUT_SCALES
from sdmkit.core.types import Columns, Names, Seed
from sdmkit.data.sites.sites import Sites
from sdmkit.model.base import SpeciesModel
from sdmkit.model.schema import Categorical, Continuous

#: Where a marginal curve holds the other covariates.
type HeldAt = Literal["mean", "records"] | Mapping[Hashable, object]
#: From covariates and some species to their predictions.
type Predict = Callable[[Columns, pd.Index], np.ndarray]


def response_curves(
    model: SpeciesModel,
    sites: Sites | None = None,
    *,
    species: Names = None,
    covariates: Names = None,
    kind: Literal["marginal", "partial"] = "marginal",
    at: HeldAt = "mean",
    output: str = "cloglog",
    n_points: int = 50,
    extend: float = 0.0,
    clamp: bool = True,
    n_sites: int = 200,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Each species' response to each covariate, over that covariate's training range.

    Parameters
    ----------
    model
        Any fitted species model.
    sites
        The training sites. With them the table also says where the data lie.
    species, covariates
        Names; by default all. A covariate with extra dimensions has no curve.
    kind
        ``"marginal"`` holds the other covariates fixed. ``"partial"`` (partial dependence)
        averages over their values at ``n_sites`` of ``sites``, drawn with ``random_state``.
    at
        Where a marginal curve holds the others: at the ``"mean"`` of the training sites, or at
        the mean of each species' ``"records"`` as Maxent does. A categorical covariate is held at
        its most common category.
        A mapping sets some covariates and leaves the rest at their mean.
    output
        The scale, as in ``predict``: a scale of suitability, or ``"probability"``.
    n_points
        Points along a continuous covariate.
    extend, clamp
        How far the curve continues beyond each end, as a share of the range, and whether the model
        is clamped there.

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
    require_option("output", output, OUTPUT_SCALES)
    known = model.schema_.covariates
    names = choose_names(species, model.species_, "species")
    plain = [name for name, covariate in known.items() if not covariate.dims]
    if not plain:
        raise ValueError("Expected a covariate with one value at each site, found none.")
    axes = [
        _Axis.of(name, known[name], n_points, extend)
        for name in choose_names(covariates, plain, "covariates")
    ]

    def predict(columns: Columns, chosen: pd.Index) -> np.ndarray:
        return predict_columns(model, columns, output, species=chosen, clamp=clamp)

    if sites is not None and kind == "partial":
        rows = some_rows(len(sites), n_sites, np.random.default_rng(random_state))
        settings = model.schema_.columns_at(sites.covariates, rows)
        responses = np.vstack([_sweep(predict, settings, [axis], names) for axis in axes])
    elif sites is not None and at == "records":
        responses = _at_records(predict, model, sites, axes, names)
    else:
        settings = _typical(model, {} if isinstance(at, str) else at)
        responses = _sweep(predict, settings, axes, names)
    table = _tidy(axes, names, responses)
    if sites is not None:
        nearest = sparse.vstack([axis.nearest(sites.covariates) for axis in axes], format="csr")
        table["sites"] = np.tile(nearest.sum(axis=1), len(names))
        table["records"] = (nearest @ _counts(sites, names)).toarray().T.ravel()
    table.attrs = {"scale": output, "kind": kind}
    return table


@dataclass(frozen=True, eq=False)
class _Axis:
    """The values that one covariate is taken through."""

    name: Hashable
    covariate: Continuous | Categorical
    values: np.ndarray

    @classmethod
    def of(
        cls, name: Hashable, covariate: Continuous | Categorical, n_points: int, extend: float
    ) -> _Axis:
        if isinstance(covariate, Categorical):
            return cls(name, covariate, np.array(covariate.categories, object))
        low, high = covariate.low.item(), covariate.high.item()
        margin = extend * (high - low)
        return cls(name, covariate, np.unique(np.linspace(low - margin, high + margin, n_points)))

    def describe(self) -> pd.DataFrame:
        if isinstance(self.covariate, Categorical):
            texts = map(category_text, self.values)
            columns = {
                "value": pd.to_numeric(self.values, errors="coerce").astype(float),
                "category": [self.covariate.legend.get(text, text) for text in texts],
                "in_range": True,
            }
        else:
            inside = (self.values >= self.covariate.low) & (self.values <= self.covariate.high)
            columns = {"value": self.values, "category": None, "in_range": inside}
        return pd.DataFrame({"covariate": self.name, **columns})

    def nearest(self, covariates: pd.DataFrame | xr.Dataset) -> sparse.csr_array:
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


def _check_options(
    sites: Sites | None, kind: str, at: HeldAt, n_points: int, extend: float, n_sites: int
) -> None:
    require_option("kind", kind, ("marginal", "partial"))
    named = at if isinstance(at, str) else None
    if named not in ("mean", "records") and not isinstance(at, Mapping):
        raise ValueError(f"Expected at='mean', 'records' or values by covariate, found {at!r}.")
    if kind == "partial" and named != "mean":
        raise ValueError("Expected no at= for partial dependence, which holds nothing fixed.")
    if sites is not None or kind == "partial" or named == "records":
        require_sites(sites, "these curves")
    require_count("n_points", n_points, 2)
    require_count("n_sites", n_sites)
    if not 0 <= extend < np.inf:
        raise ValueError(f"Expected extend to be 0 or more, found {extend!r}.")


def _counts(sites: Sites, species: pd.Index) -> sparse.csc_array:
    require_names(species, sites.species, "species in the sites")
    return sites.counts.tocsc()[:, sites.species.get_indexer(species)]


def _typical(model: SpeciesModel, given: Mapping[Hashable, object]) -> Columns:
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
    predict: Predict, model: SpeciesModel, sites: Sites, axes: list[_Axis], species: pd.Index
) -> np.ndarray:
    counts = _counts(sites, species)
    recorded = np.unique(counts.indices)
    columns = model.schema_.columns_at(sites.covariates, recorded)
    counts = counts[recorded]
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
        responses[:, [position]] = _sweep(predict, settings, axes, species[[position]])
    return responses


def _sweep(predict: Predict, settings: Columns, axes: list[_Axis], species: pd.Index) -> np.ndarray:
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
        predicted = predict(columns, species[span])
        means.append(predicted.T.reshape(-1, n_points, n_sites).mean(axis=2, dtype=np.float64))
    return np.vstack(means).T


def _tidy(axes: list[_Axis], species: pd.Index, responses: np.ndarray) -> pd.DataFrame:
    points = pd.concat([axis.describe() for axis in axes], ignore_index=True)
    table = points.iloc[np.tile(points.index, len(species))].reset_index(drop=True)
    table.insert(0, "species", np.repeat(np.asarray(species), len(points)))
    table.insert(4, "response", responses.T.ravel())
    return table
