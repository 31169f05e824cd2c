"""Models, or settings of one model, scored on the same folds."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from sdmkit.analysis.samples import require_sites
from sdmkit.analysis.scoring.cross_validate import cross_validate, progress_bar
from sdmkit.analysis.scoring.evaluate import Metrics, Threshold, resolve_metrics
from sdmkit.analysis.scoring.folds import Folds, as_splits
from sdmkit.analysis.scoring.metrics import DISCRIMINATION, LOWER_IS_BETTER, METRICS
from sdmkit.core.checks import require_option
from sdmkit.core.names import list_names, require_names
from sdmkit.data.sites.sites import Sites
from sdmkit.model.base import SpeciesModel

#: With fewer pairs than this, the two-sided Wilcoxon test cannot reach p < 0.05.
FEWEST_PAIRS = 6


def compare(
    models: Mapping[Hashable, SpeciesModel | pd.DataFrame],
    sites: Sites | None = None,
    cv: Folds = None,
    metrics: Metrics = None,
    *,
    baseline: Hashable | None = None,
    pair_by: Literal["auto", "species", "fold"] = "auto",
    threshold: Threshold = "max-tss",
    n_jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Score models on the same folds, and test each against a baseline.

    Parameters
    ----------
    models
        Models by name, which are cross-validated on ``sites``. In place of a model you can give
        its table from :func:`cross_validate` or :func:`evaluate`, for the same folds or surveys.
    sites, cv, metrics, threshold, n_jobs, progress
        As for :func:`cross_validate`.
    baseline
        The name of the model that the others are tested against: by default the first.
    pair_by
        The unit of the test: ``"species"``, each averaged over folds, or ``"fold"``, each
        averaged over species. ``"auto"`` takes species where six or more have a score.

    Returns
    -------
    pandas.DataFrame
        A row per ``metric`` and ``model``: the ``mean`` and ``sd`` over ``n`` units, the mean
        ``difference`` from the baseline, the ``p_value`` of a two-sided Wilcoxon signed-rank test,
        and ``p_holm``, corrected for the number of models. Only scores that all models have count.
    """
    if not isinstance(models, Mapping) or len(models) < 2:
        raise ValueError("Expected two or more models by name, such as {'a': first, 'b': second}.")
    require_option("pair_by", pair_by, ("auto", "species", "fold"))
    baseline = next(iter(models)) if baseline is None else baseline
    require_names([baseline], models, "baseline among the models")
    tables = _tables(models, sites, cv, metrics, threshold, n_jobs, progress)
    shared = [name for name in METRICS if all(name in table for table in tables.values())]
    names = resolve_metrics(metrics, [name for name in shared if "prevalence" not in name])
    require_names(names, shared, "metrics in the tables")
    first = tables[baseline]
    if pair_by == "auto":
        few = len(_by_unit(tables, names[0], "species")) < FEWEST_PAIRS
        pair_by = "fold" if few and "fold" in first else "species"
    require_names([pair_by], first.columns, "columns to pair by")
    rows = [_test(_by_unit(tables, name, pair_by), baseline).assign(metric=name) for name in names]
    result = pd.concat(rows, ignore_index=True).assign(paired_by=pair_by)
    return result[["metric", *result.columns.drop("metric")]]


def tune(
    model: SpeciesModel,
    sites: Sites,
    grid: Mapping[str, Sequence[object]] | Sequence[Mapping[str, Sequence[object]]],
    cv: Folds = None,
    metric: str = "auc",
    *,
    threshold: Threshold = "max-tss",
    n_jobs: int | None = None,
    progress: bool = True,
) -> SpeciesModel:
    """Choose settings by spatial cross-validation, and fit the best on all of ``sites``.

    The best score was used to choose the settings, so it overestimates accuracy a little.

    Parameters
    ----------
    model
        The estimator whose settings are varied. It is not changed.
    grid
        The values to try for each parameter, such as ``{"width": [32, 128]}``, or a list of grids.
    metric
        The one to optimise, averaged over folds and then over species.
    sites, cv, threshold, n_jobs, progress
        As for :func:`cross_validate`.

    Returns
    -------
    A new fitted model. Its ``tuning_`` has a row for each combination, the best first.
    """
    require_sites(sites, "tune")
    require_option("metric", metric, DISCRIMINATION)
    try:
        settings = list(ParameterGrid(grid))
    except TypeError as error:
        raise ValueError(f"Expected a list of values for each parameter: {error}") from None
    candidates: dict[Hashable, SpeciesModel] = {
        number: clone(model).set_params(**chosen) for number, chosen in enumerate(settings)
    }
    tables = _tables(candidates, sites, cv, metric, threshold, n_jobs, progress)
    scores = _by_unit(tables, metric, "species")
    if scores.empty:
        raise ValueError(f"Expected a {metric} for some species in some fold, found none.")
    table = pd.DataFrame(settings).assign(**{metric: scores.mean()})
    table = table.sort_values(metric, ascending=metric in LOWER_IS_BETTER, kind="stable")
    best = candidates[table.index[0]].fit(sites)
    best.tuning_ = table.reset_index(drop=True)
    return best


def _tables(
    models: Mapping[Hashable, SpeciesModel | pd.DataFrame],
    sites: Sites | None,
    cv: Folds,
    metrics: Metrics,
    threshold: Threshold,
    n_jobs: int | None,
    progress: bool,
) -> dict[Hashable, pd.DataFrame]:
    tables = dict(models)
    unscored = [name for name, model in models.items() if not isinstance(model, pd.DataFrame)]
    if unscored:
        sites = require_sites(sites, "cross-validating the models")
        splits = as_splits(cv, sites)
        wanted = resolve_metrics(metrics, DISCRIMINATION)
        for name in progress_bar(unscored, "Models", progress):
            tables[name] = cross_validate(
                models[name],
                sites,
                splits,
                wanted,
                threshold=threshold,
                n_jobs=n_jobs,
                progress=progress,
            )
    _require_same_sites(tables)
    return tables


def _keyed(table: pd.DataFrame) -> pd.DataFrame:
    require_names(["species", "presences", "absences"], table.columns, "columns of scores")
    return table.set_index([key for key in ("fold", "species") if key in table])


def _require_same_sites(tables: Mapping[Hashable, pd.DataFrame]) -> None:
    counts = [_keyed(table)[["presences", "absences"]] for table in tables.values()]
    folds = {table.attrs["folds"] for table in tables.values() if "folds" in table.attrs}
    same = len(folds) <= 1 and len({tuple(part.index.names) for part in counts}) == 1
    if same:
        shared = pd.concat(counts, axis=1, join="inner").to_numpy().reshape(-1, len(counts), 2)
        same = len(shared) > 0 and bool((shared == shared[:, :1]).all())
    if not same:
        raise ValueError(
            f"Expected {list_names(tables)} to be scored on the same species and the same folds "
            "or surveys, found different ones. Leave out sites that only some models predict."
        )


def _by_unit(tables: Mapping[Hashable, pd.DataFrame], metric: str, unit: str) -> pd.DataFrame:
    """Units by models: the means of the scores that every model has."""
    columns = [_keyed(table)[metric] for table in tables.values()]
    scores = pd.concat(columns, axis=1).set_axis(pd.Index(tables, tupleize_cols=False), axis=1)
    return scores.dropna().groupby(level=unit).mean()


def _test(scores: pd.DataFrame, baseline: Hashable) -> pd.DataFrame:
    # Rounding keeps floating-point noise from breaking ties between equal differences.
    differences = scores.sub(scores[baseline], axis=0).round(12)
    p_values = pd.Series(np.nan, scores.columns)
    for position, (name, gaps) in enumerate(differences.items()):
        if name != baseline and len(gaps):
            p_values.iloc[position] = wilcoxon(gaps).pvalue if gaps.any() else 1.0
    ordered = p_values.dropna().sort_values()
    holm = (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1)
    columns = {"mean": scores.mean(), "sd": scores.std(), "n": len(scores)}
    columns |= {"difference": differences.mean(), "p_value": p_values, "p_holm": holm}
    return pd.DataFrame(columns, scores.columns).rename_axis("model").reset_index()
