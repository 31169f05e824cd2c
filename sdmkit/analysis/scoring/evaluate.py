"""Score predictions against surveys, for every species at once."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from sdmkit.analysis.scoring.metrics import (
    DISCRIMINATION,
    METRICS,
    NEED_PROBABILITY,
    NEED_THRESHOLD,
    SpeciesTest,
    Undefined,
)
from sdmkit.binarize.given_thresholds import resolve_thresholds
from sdmkit.binarize.rules import RULES, Rule, RuleLike, resolve_rule
from sdmkit.core.arrays import is_xarray
from sdmkit.core.checks import require_option
from sdmkit.core.names import as_list, list_names
from sdmkit.core.scales import is_probability, scale_of
from sdmkit.core.types import Predictions
from sdmkit.data.pairing import Observations, Pair, PerSpecies, pair_species, per_species
from sdmkit.data.sites.sites import Sites

type Metrics = str | Iterable[str] | None
#: A rule that chooses thresholds, or the thresholds themselves.
type Threshold = RuleLike | PerSpecies

ABUNDANCE_CLASSES = ("rare", "common", "abundant")
#: Species' columns are made contiguous in tiles that stay in the processor's cache.
BLOCK_SPECIES, TILE_SITES = 64, 256


def evaluate(
    predicted: Predictions,
    observed: Observations | Sites,
    metrics: Metrics = None,
    *,
    threshold: Threshold | None = None,
    by: Literal["species", "abundance"] = "species",
    records: Sites | pd.DataFrame | PerSpecies | None = None,
) -> pd.DataFrame:
    """Score any model's predictions against presence-absence surveys.

    Parameters
    ----------
    predicted
        Sites by species, as an array or a data frame; or a raster, which is read at the surveys.
    observed
        1, 0 or NaN (not surveyed), with a row per survey. Species are matched by name. It can also
        be held-out ``Sites``, where a site without a record counts as an absence.
    metrics
        Any of ``"auc"``, ``"pearson"``, ``"tss"``, ``"omission"`` and ``"boyce"``. Surveys also
        allow ``"f1"`` and ``"prevalence"`` and, for probabilities, ``"brier"``, ``"calibration"``
        and ``"predicted_prevalence"``. By default, all that suit the inputs.
    threshold
        The value from which TSS, omission and F1 count a site as present. It is one number, a
        number for each species by name, or a rule of `SpeciesThreshold`, such as
        ``"percentile-10"``. The default is 0.5 for a presence map, and ``"max-tss"`` otherwise.
        A rule chooses on these same surveys, which makes the scores a little too high.
    by
        ``"abundance"`` averages over the rare, common and abundant thirds of the species.
    records
        The training records, whose numbers rank the species by abundance: ``Sites``, a table with
        a ``species`` column, or a number for each species by name. By default the species are
        ranked by their presences in the surveys.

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
    require_option("by", by, ("species", "abundance"))
    scale = scale_of(predicted)
    suitable = [name for name in METRICS if is_probability(scale) or name not in NEED_PROBABILITY]
    names = resolve_metrics(metrics, DISCRIMINATION if isinstance(observed, Sites) else suitable)
    if not set(names) <= set(DISCRIMINATION):
        require_surveys(observed)
    pair = paired(predicted, observed)
    if threshold is None:
        threshold = 0.5 if scale == "presence" else "max-tss"
    thresholds = resolve_threshold(threshold, pair.species, scale)
    tests = species_tests(pair.predicted, pair.observed, thresholds)
    table = score_tests(tests, pair.species, names, scale)
    if records is not None:
        table.insert(1, "records", _count_each(records, pair.species))
    return by_abundance(table) if by == "abundance" else table


def by_abundance(scores: pd.DataFrame) -> pd.DataFrame:
    """Mean scores of the rare, common and abundant thirds of the species.

    Species are ranked by ``records``, or else by ``presences``. Those with equal numbers are in
    the same class. ``fewest`` and ``most`` give the range of those numbers in each class, and
    ``n_scored`` counts its species that have a value for the first metric.

    Parameters
    ----------
    scores
        From :func:`evaluate` or :func:`cross_validate`. Folds are averaged for each species first.
    """
    metrics = [name for name in scores.columns if name in METRICS]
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


def paired(predicted: Predictions, observed: Observations | Sites) -> Pair:
    """As `pair_species`, but it also takes ``Sites``, and a vector for one species."""
    if isinstance(observed, Sites):
        if is_xarray(predicted) and "site" not in predicted.dims:
            raise ValueError("Expected predictions at the sites, from model.predict(sites).")
        observed = pd.DataFrame((observed.counts > 0).toarray(), columns=observed.species)
    return pair_species(_as_columns(predicted), _as_columns(observed))


def require_surveys(observed: Observations | Sites) -> None:
    if isinstance(observed, Sites):
        raise ValueError(
            "Expected presence-absence surveys, found Sites. Records have no true absences, so "
            f"they allow only {list_names(DISCRIMINATION)}."
        )


def resolve_threshold(given: Threshold, species: pd.Index, scale: str | None) -> Rule | np.ndarray:
    """The meaning of every ``threshold=``: a text or a function is a rule, a number a cut-off."""
    if isinstance(given, str) or callable(given):
        return resolve_rule(given)
    return resolve_thresholds(given, species, scale)


def species_tests(
    predicted: np.ndarray, observed: np.ndarray, thresholds: Rule | np.ndarray = RULES["max-tss"]
) -> Iterator[SpeciesTest]:
    """A test for each column of two (sites, species) matrices."""
    for first in range(0, predicted.shape[1], BLOCK_SPECIES):
        block = slice(first, first + BLOCK_SPECIES)
        columns = zip(_as_rows(predicted[:, block]), _as_rows(observed[:, block]), strict=True)
        for position, (values, seen) in enumerate(columns, start=first):
            threshold = thresholds if isinstance(thresholds, Rule) else thresholds[position]
            yield SpeciesTest(values, seen, threshold)


def score_tests(
    tests: Iterable[SpeciesTest], species: pd.Index, metrics: Sequence[str], scale: str | None
) -> pd.DataFrame:
    """A row of scores for each species."""
    numbers = [*metrics, "threshold"] if NEED_THRESHOLD.intersection(metrics) else list(metrics)
    rows = [_score(test, metrics, scale) for test in tests]
    table = pd.DataFrame(rows, columns=["presences", "absences", *numbers, "reason"])
    table.insert(0, "species", np.asarray(species))
    return table.astype(dict.fromkeys(numbers, np.float64))


def resolve_metrics(metrics: Metrics, default: Iterable[str]) -> list[str]:
    chosen = default if metrics is None else as_list(metrics)
    names = list(dict.fromkeys(str(name).lower() for name in chosen))
    unknown = [name for name in names if name not in METRICS]
    if unknown or not names:
        raise ValueError(
            f"Expected metrics among {list_names(METRICS)}, found {list_names(unknown) or 'none'}."
        )
    return names


def count_records(sites: Sites) -> pd.Series:
    return pd.Series(sites.counts.sum(axis=0), sites.species)


def _count_each(records: Sites | pd.DataFrame | PerSpecies, species: pd.Index) -> np.ndarray:
    if isinstance(records, Sites):
        return per_species(count_records(records), species, "records")
    if isinstance(records, pd.DataFrame) and "species" in records:
        return per_species(records["species"].value_counts(), species, "records")
    return per_species(records, species, "records")


def _as_columns(data: Observations) -> Observations:
    """One species may come as a vector."""
    if is_xarray(data):
        return data
    if isinstance(data, pd.Series) and data.name is not None:
        return data.to_frame()
    return np.asarray(data)[:, None] if np.ndim(data) == 1 else data


def _as_rows(block: np.ndarray) -> np.ndarray:
    """The transpose, contiguous. Copying in tiles is five times as fast as ascontiguousarray."""
    if block.T.flags.c_contiguous:
        return block.T
    rows = np.empty(block.shape[::-1], block.dtype)
    for start in range(0, len(block), TILE_SITES):
        rows[:, start : start + TILE_SITES] = block[start : start + TILE_SITES].T
    return rows


def _score(test: SpeciesTest, metrics: Sequence[str], scale: str | None) -> dict[str, float | str]:
    row: dict[str, float | str] = {"presences": test.n_present, "absences": test.n_absent}
    undefined: dict[str, list[str]] = {}
    for name in metrics:
        try:
            if name in NEED_PROBABILITY and not is_probability(scale):
                raise Undefined(f"{scale} is not a probability")
            row[name] = METRICS[name](test)
            if name in NEED_THRESHOLD:
                row["threshold"] = test.threshold
        except Undefined as reason:
            undefined.setdefault(str(reason), []).append(name)
    row["reason"] = "; ".join(f"{', '.join(names)}: {why}" for why, names in undefined.items())
    return row
