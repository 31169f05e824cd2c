"""Cross-validation on presence-only sites."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

import joblib
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from tqdm.auto import tqdm

from sdmkit.analysis.samples import predict_columns, record_blocks, require_sites
from sdmkit.analysis.scoring.evaluate import (
    Metrics,
    Threshold,
    count_records,
    resolve_metrics,
    resolve_threshold,
    score_tests,
    species_tests,
)
from sdmkit.analysis.scoring.folds import Folds, SpatialBlockCV, Split, as_splits
from sdmkit.analysis.scoring.metrics import DISCRIMINATION, NEED_THRESHOLD, SpeciesTest, Undefined
from sdmkit.binarize.rules import Rule
from sdmkit.core.arrays import is_xarray
from sdmkit.core.cores import usable_cores
from sdmkit.data.sites.sites import Sites
from sdmkit.model.base import SpeciesModel
from sdmkit.model.summary import list_settings

#: The most training sites that serve as background, for a rule that can use a sample of them.
THRESHOLD_SITES = 20_000
#: Processes save time from this many presences times folds. Each holds a copy of the sites.
PARALLEL_PRESENCES, PARALLEL_SITES, MOST_JOBS = 100_000, 200_000, 5


def cross_validate(
    model: SpeciesModel,
    sites: Sites,
    cv: Folds = None,
    metrics: Metrics = None,
    *,
    threshold: Threshold = "max-tss",
    n_jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Fit a fresh copy of ``model`` on each fold's training sites, and score it on the rest.

    A test site with a record of a species is a presence, and every other test site counts as
    an absence. Scaling, categories and thresholds all come from the training sites alone.

    Parameters
    ----------
    model
        Any species model, fitted or not. It is not changed.
    sites
        From :func:`sample_sites` or ``Sites.from_table``.
    cv
        A :class:`SpatialBlockCV`, by default the paper's ten folds; a number of spatial folds;
        a scikit-learn splitter; a fold label for each site; or (train, test) pairs of positions.
    metrics
        Any of ``"auc"``, ``"pearson"``, ``"tss"``, ``"omission"`` and ``"boyce"``; by default all.
    threshold
        For TSS and omission. A rule of `SpeciesThreshold`, such as ``"max-tss"`` or
        ``"percentile-10"``, chooses thresholds on each fold's training sites. A number, or one
        for each species by name, is a fixed cut-off on the cloglog scale.
    n_jobs
        Processes that fit folds side by side, or -1 for one on each core. The default is up
        to five for data of medium size on a CPU, and one otherwise.
    progress
        Whether a long run shows a progress bar.

    Returns
    -------
    pandas.DataFrame
        A row per ``fold`` and ``species``, with the columns of :func:`evaluate`, on the cloglog
        scale. ``records`` counts each species' records in all of ``sites``.
    """
    require_sites(sites, "cross_validate")
    names = resolve_metrics(metrics, DISCRIMINATION)
    thresholds = resolve_threshold(threshold, sites.species, "cloglog")
    splits = as_splits(cv, sites)
    n_jobs = _count_jobs(model, sites, len(splits)) if n_jobs is None else n_jobs
    # Processes, because a fit seeds torch's global generator and R has one thread.
    run = joblib.Parallel(n_jobs, return_as="generator", max_nbytes=None)
    tables = run(
        joblib.delayed(_run_fold)(fold, clone(model), sites, split, names, thresholds)
        for fold, split in enumerate(splits)
    )
    scores = pd.concat(progress_bar(tables, "Folds", progress, len(splits)), ignore_index=True)
    scores.attrs = {"cv": describe_folds(cv, len(splits)), "folds": fingerprint(splits)}
    scores.attrs["estimator"] = identify(model)
    if "threshold" in scores:
        scores.attrs["threshold"] = _describe_threshold(thresholds)
    return scores


def progress_bar[T](
    items: Iterable[T], label: str, shown: bool, total: int | None = None
) -> Iterable[T]:
    return tqdm(items, label, total, disable=not shown, delay=1, leave=False)


def describe_folds(cv: Folds, n_folds: int) -> str:
    """The folds in words, for a methods section."""
    if cv is None or isinstance(cv, int | np.integer):
        cv = SpatialBlockCV()
    if not isinstance(cv, SpatialBlockCV):
        source = f"from {cv!r}" if hasattr(cv, "split") else "as given"
        return f"{n_folds} folds {source}"
    size = "" if cv.block_km is None else f" of {cv.block_km:g} km"
    pattern = "in a checkerboard" if cv.pattern == "checkerboard" else "balanced by presences"
    buffer = f", with a buffer of {cv.buffer_km:g} km" if cv.buffer_km else ""
    return f"{n_folds} folds of spatial blocks{size}, {pattern}{buffer}"


def identify(model: SpeciesModel) -> str:
    """The model's kind and the settings that affect its scores, with those of inner estimators."""
    incidental = ("device", "memory", "progress", "random_state")
    settings: dict[str, object] = {}
    for name, value in model.get_params(deep=True).items():
        if isinstance(value, BaseEstimator):
            settings[name] = type(value).__name__
        elif (np.isscalar(value) or isinstance(value, tuple)) and name.split("__")[
            -1
        ] not in incidental:
            settings[name] = value
    return f"{type(model).__name__}({list_settings(settings)})"


def _describe_threshold(thresholds: Rule | np.ndarray) -> str:
    """A sentence for a methods section."""
    if isinstance(thresholds, Rule):
        return f"On the training sites, each threshold {thresholds.aim}."
    if (thresholds == thresholds[0]).all():
        return f"The threshold is {thresholds[0]:g} on the cloglog scale."
    return "Each species' threshold was given on the cloglog scale."


def _count_jobs(model: SpeciesModel, sites: Sites, n_folds: int) -> int:
    worthwhile = sites.counts.nnz * n_folds >= PARALLEL_PRESENCES and len(sites) <= PARALLEL_SITES
    if not worthwhile or is_xarray(sites.covariates) or not model.gains_from_processes:
        return 1
    return min(usable_cores(), n_folds, MOST_JOBS)


def _run_fold(
    fold: int,
    model: SpeciesModel,
    sites: Sites,
    split: Split,
    metrics: Sequence[str],
    thresholds: Rule | np.ndarray,
) -> pd.DataFrame:
    try:
        table = _score_fold(model, sites, split, metrics, thresholds)
    except ValueError as error:
        raise ValueError(f"In fold {fold}: {error}") from error
    table.insert(1, "records", count_records(sites).to_numpy())
    table.insert(0, "fold", fold)
    return table


def _fit(model: SpeciesModel, sites: Sites) -> SpeciesModel:
    if "progress" in model.get_params():
        model.set_params(progress=False)
    model.fit(sites)
    # In a notebook an interrupted fit returns, half trained. Its scores must not count.
    if model.interrupted_:
        raise KeyboardInterrupt
    return model


def _score_fold(
    model: SpeciesModel,
    sites: Sites,
    split: Split,
    metrics: Sequence[str],
    thresholds: Rule | np.ndarray,
) -> pd.DataFrame:
    train, test = map(sites.take, split)
    train = train.select(sites.species[train.counts.sum(axis=0) > 0])
    fitted = _fit(model, train)
    if not isinstance(thresholds, Rule):
        thresholds = thresholds[sites.species.get_indexer(fitted.species_)]
    elif NEED_THRESHOLD.intersection(metrics):
        most = None if thresholds.uses_prevalence else THRESHOLD_SITES
        thresholds = np.array(
            [_threshold(each) for each in _tests(fitted, train, thresholds, most)]
        )
    table = score_tests(_tests(fitted, test, thresholds), fitted.species_, metrics, "cloglog")
    table = table.set_index("species").reindex(sites.species.rename("species")).reset_index()
    failed = fitted.failed_
    unfitted = table["species"].map(lambda name: failed.get(name, "no training record"))
    presences = (test.counts > 0).sum(axis=0)
    return table.assign(
        presences=presences,
        absences=len(test) - presences if test.absences is None else test.absences.sum(axis=0),
        reason=table["reason"].fillna(f"{', '.join(metrics)}: " + unfitted.astype(str)),
    )


def _tests(
    model: SpeciesModel, sites: Sites, thresholds: Rule | np.ndarray, most: int | None = None
) -> Iterator[SpeciesTest]:
    for block in record_blocks(model, sites, model.species_, most, np.random.default_rng(0)):
        predicted = predict_columns(model, block.columns, "cloglog", species=block.species)
        own = thresholds if isinstance(thresholds, Rule) else thresholds[block.span]
        yield from species_tests(predicted, block.observed, own)


def _threshold(test: SpeciesTest) -> float:
    try:
        return test.threshold
    except Undefined:
        return np.nan


def fingerprint(splits: list[Split]) -> str:
    digest = hashlib.sha256()
    for split in splits:
        for rows in split:
            digest.update(np.append(np.sort(rows), -1).astype(np.int64).tobytes())
    return digest.hexdigest()[:16]
