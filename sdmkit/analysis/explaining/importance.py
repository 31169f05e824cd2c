"""Permutation importance: how much a model loses when a covariate is shuffled."""

from collections.abc import Hashable, Iterable, Iterator, Mapping

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted
lazy import xarray as xr

from sdmkit.analysis.samples import (
    Block,
    predict_columns,
    record_blocks,
    require_sites,
    species_blocks,
)
from sdmkit.analysis.scoring.cross_validate import progress_bar
from sdmkit.analysis.scoring.evaluate import paired, species_tests
from sdmkit.analysis.scoring.metrics import Undefined, auc
from sdmkit.core.checks import require_count
from sdmkit.core.names import choose_names
from sdmkit.core.types import Columns, Covariates, Names, Seed, Table
from sdmkit.data.pairing import Observations
from sdmkit.data.sites.sites import Sites
from sdmkit.model.base import SpeciesModel
from sdmkit.model.inputs import covariates_at


def importance(
    model: SpeciesModel,
    sites: Sites | Covariates,
    observed: Observations | None = None,
    *,
    species: Names = None,
    covariates: Names | Mapping[Hashable, Names] = None,
    n_repeats: int = 5,
    n_sites: int = 10_000,
    random_state: Seed = 0,
    progress: bool = True,
) -> pd.DataFrame:
    """Permutation importance: the decrease in AUC when a covariate is shuffled among the sites.

    Parameters
    ----------
    model
        Any fitted species model.
    sites
        ``Sites``: the training ones, as in Maxent, or held-out ones. With ``observed``, the
        covariates at those surveys, or the cube.
    observed
        Presence-absence surveys to score against, in place of the records.
    species
        Names; by default all.
    covariates
        Names; by default all. A mapping such as ``{"heat": ["bio1", "bio5"]}`` shuffles each group
        together, which suits covariates that are correlated.
    n_repeats
        Shuffles of each covariate.
    n_sites
        If there are more ``Sites``, this many are drawn, with up to 1,000 records of each species.
    random_state, progress
        The seed of the shuffles, and whether a long run shows a progress bar.

    Returns
    -------
    pandas.DataFrame
        A row per ``species`` and ``covariate``: the mean decrease as ``importance``, its ``sd``
        over the shuffles, and its ``percent`` of that species' positive decreases. They are NaN
        for a species that has no AUC.
    """
    check_is_fitted(model)
    require_count("n_repeats", n_repeats)
    require_count("n_sites", n_sites)
    names = choose_names(species, model.species_, "species")
    groups = _groups(covariates, model.schema_.covariates)
    rng = np.random.default_rng(random_state)
    if observed is None:
        sites = require_sites(sites, "importance without surveys")
        blocks = record_blocks(model, sites, names, n_sites, rng)
    else:
        blocks = _survey_blocks(model, covariates_at(sites, observed), observed, names)
    decreases = np.empty((len(names), len(groups), n_repeats))
    for block in blocks:
        intact = _aucs(model, block, block.columns)
        for position, group in enumerate(progress_bar(groups.values(), "Covariates", progress)):
            for repeat in range(n_repeats):
                donors = np.resize(rng.permutation(block.background), len(block.observed))
                shuffled = {**block.columns} | {name: block.columns[name][donors] for name in group}
                decreases[block.span, position, repeat] = intact - _aucs(model, block, shuffled)
    return _tidy(decreases, names, list(groups))


def _groups(
    chosen: Names | Mapping[Hashable, Names], known: Iterable[Hashable]
) -> dict[Hashable, pd.Index]:
    if not (isinstance(chosen, Mapping) and chosen):
        chosen = {name: [name] for name in choose_names(chosen, known, "covariates")}
    return {label: choose_names(names, known, "covariates") for label, names in chosen.items()}


def _survey_blocks(
    model: SpeciesModel, covariates: Table | xr.Dataset, observed: Observations, names: pd.Index
) -> Iterator[Block]:
    predicted = model.predict(covariates, "link")
    pair = paired(predicted, observed)
    # A survey without covariates would pass its missing values to the others in a shuffle.
    rows = np.flatnonzero(~np.isnan(pair.predicted).all(axis=1))
    if isinstance(covariates, np.ndarray):
        covariates = pd.DataFrame(covariates, columns=list(model.schema_.covariates))
    columns = model.schema_.columns_at(covariates, rows)
    positions = model.species_.get_indexer(names)
    for span in species_blocks(len(names), len(rows)):
        own = pair.observed[np.ix_(rows, positions[span])]
        yield Block(span, names[span], columns, own, np.arange(len(rows)))


def _aucs(model: SpeciesModel, block: Block, columns: Columns) -> np.ndarray:
    values = predict_columns(model, columns, "link", species=block.species)
    scores = []
    for test in species_tests(values, block.observed):
        try:
            scores.append(auc(test))
        except Undefined:
            scores.append(np.nan)
    return np.array(scores)


def _tidy(decreases: np.ndarray, species: pd.Index, labels: list[Hashable]) -> pd.DataFrame:
    index = pd.MultiIndex.from_product([species, labels], names=["species", "covariate"])
    repeats = pd.DataFrame(decreases.reshape(len(index), -1), index)
    positive = decreases.mean(axis=2).clip(min=0)
    totals = positive.sum(axis=1, keepdims=True)
    percent = 100 * positive / np.where(totals == 0, 1, totals)
    columns = {"importance": repeats.mean(axis=1), "sd": repeats.std(axis=1)}
    return pd.DataFrame(columns).assign(percent=percent.ravel()).reset_index()
