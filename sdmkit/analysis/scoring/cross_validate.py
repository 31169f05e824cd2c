"""Cross-validation on presence-only sites."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone
from tqdm.auto import tqdm

from sdmkit.analysis.samples import predict_columns, record_blocks, require_sites
from sdmkit.analysis.scoring.evaluate import (
    Metrics,
    count_records,
    resolve_metrics,
    samples,
    score_samples,
)
from sdmkit.analysis.scoring.folds import SpatialBlockCV, Split, as_splits
from sdmkit.analysis.scoring.metrics import DISCRIMINATION, Sample, Undefined
from sdmkit.core.arrays import is_xarray
from sdmkit.data.sites.sites import Sites
from sdmkit.model.summary import list_settings

#: Training sites that stand for the background when a threshold is chosen.
THRESHOLD_SITES = 20_000
#: Starting processes pays from this many presences times folds. Each holds a copy of the sites.
PARALLEL_PRESENCES, PARALLEL_SITES, MOST_JOBS = 100_000, 200_000, 5


def cross_validate(
    model: Any,
    sites: Sites,
    cv: Any = None,
    metrics: Metrics = None,
    *,
    threshold: str | float = "max-tss",
    n_jobs: int | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Fit a fresh copy of ``model`` on each fold's training sites, and score it on the rest.

    A test site with a record of a species is a presence, and every other one stands in for an
    absence. Scaling, categories and thresholds all come from the training sites alone.

    Parameters
    ----------
    model
        Any of our estimators, fitted or not. It is left as it is.
    sites
        From :func:`sample_sites` or ``Sites.from_table``.
    cv
        A :class:`SpatialBlockCV`, by default the paper's ten folds; a number of spatial folds;
        a scikit-learn splitter; a fold label for each site; or (train, test) pairs of positions.
    metrics
        Any of ``"auc"``, ``"pearson"``, ``"tss"``, ``"omission"`` and ``"boyce"``; by default all.
    threshold
        For TSS and omission: ``"max-tss"`` on the training sites, or the share of training
        presences to omit, such as 0.1 for the usual tenth percentile.
    n_jobs
        Processes that fit folds side by side, or -1 for one on each core. By default up to five
        for data of middling size on a CPU, and otherwise one.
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
    if threshold != "max-tss" and not (isinstance(threshold, Real) and 0 <= threshold < 1):
        raise ValueError(
            f"Expected threshold='max-tss' or a share from 0 to below 1, found {threshold!r}."
        )
    splits = as_splits(cv, sites)
    n_jobs = _count_jobs(model, sites, len(splits)) if n_jobs is None else n_jobs
    # Processes, because a fit seeds torch's global generator and R has one thread.
    run = joblib.Parallel(n_jobs, return_as="generator", max_nbytes=None)
    tables = run(
        joblib.delayed(_run_fold)(fold, clone(model), sites, split, names, threshold)
        for fold, split in enumerate(splits)
    )
    scores = pd.concat(progress_bar(tables, "Folds", progress, len(splits)), ignore_index=True)
    scores.attrs = {"cv": describe_folds(cv, len(splits)), "folds": fingerprint(splits)}
    scores.attrs["estimator"] = identify(model)
    if "threshold" in scores:
        scores.attrs["threshold"] = threshold
    return scores


def progress_bar(items: Any, label: str, shown: bool, total: int | None = None) -> Any:
    return tqdm(items, label, total, disable=not shown, delay=1, leave=False)


def describe_folds(cv: Any, n_folds: int) -> str:
    """The folds in words, for a methods section."""
    if cv is None or isinstance(cv, int | np.integer):
        cv = SpatialBlockCV()
    if not isinstance(cv, SpatialBlockCV):
        return f"{n_folds} folds " + (f"from {cv!r}" if hasattr(cv, "split") else "as given")
    size = "" if cv.block_km is None else f" of {cv.block_km:g} km"
    pattern = "in a checkerboard" if cv.pattern == "checkerboard" else "balanced by presences"
    buffer = f", with a buffer of {cv.buffer_km:g} km" if cv.buffer_km else ""
    return f"{n_folds} folds of spatial blocks{size}, {pattern}{buffer}"


def identify(model: Any) -> str:
    """The model's kind and the settings that shape its scores."""
    incidental = ("device", "memory", "progress", "random_state")
    settings = model.get_params(deep=False).items()
    plain = {name: v for name, v in settings if np.isscalar(v) and name not in incidental}
    return f"{type(model).__name__}({list_settings(plain)})"


def _count_jobs(model: Any, sites: Sites, n_folds: int) -> int:
    worthwhile = sites.counts.nnz * n_folds >= PARALLEL_PRESENCES and len(sites) <= PARALLEL_SITES
    if not worthwhile or is_xarray(sites.covariates) or not model.gains_from_processes:
        return 1
    return min(joblib.cpu_count(), n_folds, MOST_JOBS)


def _run_fold(fold: int, model: Any, sites: Sites, *task: Any) -> pd.DataFrame:
    try:
        table = _score_fold(model, sites, *task)
    except ValueError as error:
        raise ValueError(f"In fold {fold}: {error}") from error
    table.insert(1, "records", count_records(sites).to_numpy())
    table.insert(0, "fold", fold)
    return table


def _fit(model: Any, sites: Sites) -> Any:
    if "progress" in model.get_params():
        model.set_params(progress=False)
    model.fit(sites)
    # In a notebook an interrupted fit returns, half trained. Its scores must not count.
    if model.interrupted_:
        raise KeyboardInterrupt
    return model


def _score_fold(
    model: Any, sites: Sites, split: Split, metrics: Sequence[str], rule: str | float
) -> pd.DataFrame:
    train, test = map(sites.take, split)
    known = np.flatnonzero(train.counts.sum(axis=0))
    train = replace(train, counts=train.counts[:, known], species=sites.species[known])
    fitted = _fit(model, train)
    limits = None
    if {"tss", "omission"} & set(metrics):
        trained = _samples(fitted, train, most=THRESHOLD_SITES)
        limits = np.array([_threshold(sample, rule) for sample in trained])
    table = score_samples(_samples(fitted, test, limits), fitted.species_, metrics, "cloglog")
    table = table.set_index("species").reindex(sites.species.rename("species")).reset_index()
    # R's models fit one species at a time, and leave out any that fails.
    failed = fitted.failed_
    unfitted = table["species"].map(lambda name: failed.get(name, "no training record"))
    presences = (test.counts > 0).sum(axis=0)
    return table.assign(
        presences=presences,
        absences=len(test) - presences,
        reason=table["reason"].fillna(f"{', '.join(metrics)}: " + unfitted.astype(str)),
    )


def _samples(
    model: Any, sites: Sites, limits: np.ndarray | None = None, most: int | None = None
) -> Iterator[Sample]:
    for block in record_blocks(model, sites, model.species_, most, np.random.default_rng(0)):
        values = predict_columns(model, block.columns, "cloglog", species=block.species)
        yield from samples(values, block.answers, None if limits is None else limits[block.span])


def _threshold(sample: Sample, rule: str | float) -> float:
    try:
        if isinstance(rule, str):
            return sample.threshold
        sample.require(absences=False)
        return sample.present[int(rule * sample.n_present + 1e-9)]
    except Undefined:
        return np.nan


def fingerprint(splits: list[Split]) -> str:
    digest = hashlib.sha256()
    for split in splits:
        for rows in split:
            digest.update(np.append(np.sort(rows), -1).astype(np.int64).tobytes())
    return digest.hexdigest()[:16]
