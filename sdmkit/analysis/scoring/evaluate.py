"""Score predictions against surveys, for every species at once."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from sdmkit.analysis.scoring.metrics import (
    DISCRIMINATION,
    MEASURES,
    NEED_PROBABILITY,
    Sample,
    Undefined,
)
from sdmkit.core.arrays import is_xarray
from sdmkit.core.names import list_names, require_names
from sdmkit.core.scales import is_probability, scale_of
from sdmkit.data.pairing import pair_species
from sdmkit.data.sites.sites import Sites

type Metrics = str | Iterable[str] | None

ABUNDANCE_CLASSES = ("rare", "common", "abundant")
#: Species' columns are made contiguous in tiles that stay in the processor's cache.
BLOCK_SPECIES, TILE_SITES = 64, 256


def evaluate(
    predicted: Any,
    observed: Any,
    metrics: Metrics = None,
    *,
    threshold: Any = None,
    by: Literal["species", "abundance"] = "species",
    records: Any = None,
) -> pd.DataFrame:
    """Score any model's predictions against presence-absence surveys.

    Parameters
    ----------
    predicted
        Sites by species, as an array or a data frame; or a raster, which is read at the surveys.
    observed
        1, 0 or NaN (not surveyed), a row per survey. Species are matched by name. Or
        held-out ``Sites``, in which a site without a record stands in for an absence.
    metrics
        Any of ``"auc"``, ``"pearson"``, ``"tss"``, ``"omission"``, ``"boyce"``, ``"prevalence"``
        and, for probabilities, ``"brier"``, ``"calibration"`` and ``"predicted_prevalence"``.
        By default, all that suit the scale of ``predicted``.
    threshold
        The value from which TSS and omission count a site as present: one number, or one for
        each species by name. By default it is 0.5 for a presence map. Otherwise it is the one
        with the highest TSS on these surveys, which flatters that score a little.
    by
        ``"abundance"`` averages over the rare, common and abundant thirds of the species.
    records
        What ranks species by abundance: the training ``Sites``, or a number for each species by
        name. By default, their presences in the surveys.

    Returns
    -------
    pandas.DataFrame
        A row per species, with its ``presences``, ``absences`` and a column per metric. A metric
        that is undefined is NaN, and ``reason`` says why.

    Examples
    --------
    >>> predicted = pd.DataFrame({"oak": [0.9, 0.4, 0.6, 0.1], "elm": [0.2, 0.3, 0.1, 0.4]})
    >>> observed = pd.DataFrame({"elm": [0, 0, 0, 0], "oak": [1, 1, 0, 0]})
    >>> evaluate(predicted, observed, "auc")
      species  presences  absences   auc            reason
    0     oak          2         2  0.75...
    1     elm          0         4   NaN  auc: no presence
    """
    if by not in ("species", "abundance"):
        raise ValueError(f"Expected by='species' or by='abundance', found {by!r}.")
    scale = scale_of(predicted)
    suitable = MEASURES if is_probability(scale) else without_probability()
    names = resolve_metrics(metrics, DISCRIMINATION if isinstance(observed, Sites) else suitable)
    if not set(names) <= set(DISCRIMINATION):
        require_surveys(observed)
    values, answers, species = paired(predicted, observed)
    if threshold is None and scale == "presence":
        threshold = 0.5
    limits = None if threshold is None else per_species(threshold, species, "threshold")
    table = score_samples(samples(values, answers, limits), species, names, scale)
    if records is not None:
        counts = count_records(records) if isinstance(records, Sites) else records
        table.insert(1, "records", per_species(counts, species, "records"))
    return by_abundance(table) if by == "abundance" else table


def by_abundance(scores: pd.DataFrame) -> pd.DataFrame:
    """Mean scores of the rare, common and abundant thirds of the species.

    Species are ranked by ``records``, or else by ``presences``; equal ones share a class.
    ``fewest`` and ``most`` give each class's span, and ``n_scored`` its species that have the
    first metric.

    Parameters
    ----------
    scores
        From :func:`evaluate` or :func:`cross_validate`. Folds are averaged for each species first.
    """
    metrics = [name for name in scores.columns if name in MEASURES]
    count = "records" if "records" in scores else "presences"
    grouped = scores.groupby("species", sort=False, observed=True)
    means = grouped[metrics].mean()
    counts = grouped[count].agg("first" if count == "records" else "sum")
    scored = grouped[["presences", "absences"]].sum().sum(axis=1) > 0
    means, counts = means[scored], counts[scored]
    thirds = ((counts.rank() - 0.5) / max(len(counts), 1) * 3).astype(int)
    classes = pd.Categorical.from_codes(thirds, ABUNDANCE_CLASSES, ordered=True)
    spans = counts.groupby(classes, observed=True).agg(n_species="size", fewest="min", most="max")
    spans.insert(1, "n_scored", means[metrics[0]].groupby(classes, observed=True).count())
    table = spans.join(means.groupby(classes, observed=True).mean())
    return table.rename_axis("abundance").reset_index()


def paired(predicted: Any, observed: Any) -> tuple[np.ndarray, np.ndarray, pd.Index]:
    """Predictions and answers as matching (surveys, species) matrices, and the species."""
    if isinstance(observed, Sites):
        if is_xarray(predicted) and "site" not in predicted.dims:
            raise ValueError("Expected predictions at the sites, from model.predict(sites).")
        observed = pd.DataFrame((observed.counts > 0).toarray(), columns=observed.species)
    pair = pair_species(*map(_as_columns, (predicted, observed)))
    return pair.predicted, pair.observed, pair.species


def require_surveys(observed: Any) -> None:
    if isinstance(observed, Sites):
        raise ValueError(
            "Expected presence-absence surveys, found Sites, whose records tell no prevalence."
        )


def samples(values: np.ndarray, answers: np.ndarray, limits: Any = None) -> Iterator[Sample]:
    """Each species' sample, from (sites, species) matrices and its threshold, if it has one."""
    for first in range(0, values.shape[1], BLOCK_SPECIES):
        blocks = (_rows(matrix[:, first : first + BLOCK_SPECIES]) for matrix in (values, answers))
        for position, (column, answer) in enumerate(zip(*blocks, strict=True), start=first):
            # In the predictions' precision, so that float32(0.7) reaches a threshold of 0.7.
            limit = None if limits is None else values.dtype.type(limits[position])
            yield Sample(column, answer, limit)


def score_samples(
    each: Iterable[Sample], species: pd.Index, metrics: Sequence[str], scale: str | None
) -> pd.DataFrame:
    """A row of scores for each species' sample."""
    columns = ["presences", "absences", *metrics]
    if {"tss", "omission"} & set(metrics):
        columns.append("threshold")
    rows = [_score(sample, metrics, scale) for sample in each]
    table = pd.DataFrame(rows, columns=[*columns, "reason"])
    table.insert(0, "species", np.asarray(species))
    return table.astype(dict.fromkeys(columns[2:], np.float64))


def resolve_metrics(metrics: Metrics, default: Iterable[str]) -> list[str]:
    chosen = default if metrics is None else [metrics] if isinstance(metrics, str) else metrics
    names = list(dict.fromkeys(str(name).lower() for name in chosen))
    unknown = [name for name in names if name not in MEASURES]
    if unknown or not names:
        raise ValueError(
            f"Expected metrics among {list_names(MEASURES)}, found {list_names(unknown) or 'none'}."
        )
    return names


def without_probability() -> list[str]:
    return [name for name in MEASURES if name not in NEED_PROBABILITY]


def count_records(sites: Sites) -> pd.Series:
    return pd.Series(sites.counts.sum(axis=0), sites.species)


def per_species(given: Any, species: pd.Index, what: str) -> np.ndarray:
    """One number for each species, from one for all, a mapping by name, or a list in order."""
    if is_xarray(given) and "species" in given.indexes:
        given = given.to_series()
    if isinstance(given, pd.Series | dict):
        named = pd.Series(given)
        require_names(species, named.index, f"species in {what}")
        given = named[species]
    try:
        return np.broadcast_to(np.asarray(given, np.float64), len(species))
    except TypeError, ValueError:
        raise ValueError(
            f"Expected {what} as one number, or one for each of the {len(species)} species, "
            f"found {type(given).__name__} of shape {np.shape(given)}."
        ) from None


def _as_columns(data: Any) -> Any:
    """One species may come as a vector."""
    if is_xarray(data):
        return data
    if isinstance(data, pd.Series) and data.name is not None:
        return data.to_frame()
    return np.asarray(data)[:, None] if np.ndim(data) == 1 else data


def _rows(block: np.ndarray) -> np.ndarray:
    if block.T.flags.c_contiguous:
        return block.T
    rows = np.empty(block.shape[::-1], block.dtype)
    for start in range(0, len(block), TILE_SITES):
        rows[:, start : start + TILE_SITES] = block[start : start + TILE_SITES].T
    return rows


def _score(sample: Sample, metrics: Sequence[str], scale: str | None) -> dict[str, Any]:
    row: dict[str, Any] = {"presences": sample.n_present, "absences": sample.n_absent}
    undefined: dict[str, list[str]] = {}
    for name in metrics:
        try:
            if name in NEED_PROBABILITY and not is_probability(scale):
                raise Undefined(f"{scale} is not a probability")
            row[name] = MEASURES[name](sample)
            if name in ("tss", "omission"):
                row["threshold"] = sample.threshold
        except Undefined as reason:
            undefined.setdefault(str(reason), []).append(name)
    row["reason"] = "; ".join(f"{', '.join(names)}: {why}" for why, names in undefined.items())
    return row
