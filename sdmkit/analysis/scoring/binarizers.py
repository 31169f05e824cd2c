"""Score presence against surveys, and compare binarizers as the MaxExp paper does."""

import warnings
from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np
import pandas as pd
from sklearn.base import clone

from sdmkit.binarize import thresholds
from sdmkit.binarize.base import Binarizer
from sdmkit.binarize.maxexp.estimators import SSE, MaxExp
from sdmkit.binarize.scores import Score, ScoreLike, require_average, resolve_score
from sdmkit.core.checks import require_binary, require_count
from sdmkit.core.names import require_names
from sdmkit.core.scales import scale_of
from sdmkit.core.types import Predictions, Seed
from sdmkit.data.pairing import Observations, Pair, pair_species

#: Predictions and observations at the same sites.
type Surveyed = tuple[pd.DataFrame, pd.DataFrame]

_SIGNS_AT_ONCE = 2**22


def score_presence(
    presence: Predictions,
    observed: Observations,
    score: ScoreLike = "f1",
    *,
    average: str = "samples",
    empty_score: float = 1.0,
    mean: bool = True,
) -> float | pd.Series:
    """How well predicted presence agrees with surveys.

    Parameters
    ----------
    presence, observed
        0, 1 or NaN, sites by species, matched by name. A NaN on either side is left out.
        ``presence`` may be a raster if ``observed`` has a geometry.
    score, empty_score
        As in `MaxExp`.
    average
        ``"samples"`` scores each site's assemblage, ``"macro"`` each species' map.
    mean
        False gives the Series of those scores instead of their mean.

    Examples
    --------
    >>> score_presence([[1, 1, 0], [0, 0, 0]], [[1, 0, 0], [0, 0, 0]], "jaccard")
    0.75
    """
    scores = _score_each(
        pair_species(presence, observed), resolve_score(score, empty_score), average
    )
    return float(scores.mean()) if mean else scores


def compare_binarizers(
    predicted: Predictions,
    observed: Observations,
    *,
    calibration: float | tuple[Predictions, Observations] = 0.2,
    methods: Mapping[str, Binarizer] | None = None,
    scores: ScoreLike | Sequence[ScoreLike] = ("f1", "f2", "jaccard", "tss"),
    average: str = "samples",
    empty_score: float = 1.0,
    n_permutations: int = 9999,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """The table of methods by scores, with a paired permutation test against the first method.

    Parameters
    ----------
    predicted, observed
        Probabilities and surveys. Sites with a missing prediction are left out for all methods.
    calibration
        The calibration set, on which the methods that learn are fitted. It is a share of the
        surveys, which are drawn at random and not scored, or a separate ``(predicted, observed)``.
        The probabilities are not changed: `Calibration` does that.
    methods
        Binarizers by name, whose settings are kept. The default is the paper's eight methods,
        which are set to maximise the score of each column in turn.
    scores, average, empty_score
        As in `score_presence`.
    n_permutations, random_state
        The number of random sign flips, and the seed of these and of the split.

    Returns
    -------
    DataFrame
        A row per method, a column per score, and a column ``p_<score>``: the one-sided p-value
        for the first method being better than that row's. Sites are paired, or species if macro.
    """
    require_count("n_permutations", n_permutations)
    scores = [scores] if isinstance(scores, str) or callable(scores) else list(scores)
    resolved = [resolve_score(score, empty_score) for score in scores]
    names = [score.name for score in resolved]
    require_names(names, names, "scores")
    rng = np.random.default_rng(random_state)
    fitting, (values, seen) = _split(predicted, observed, calibration, rng)
    means, tests = {}, {}
    for given, score in zip(scores, resolved, strict=True):
        binarizers = _paper_methods(given, empty_score, average) if methods is None else methods
        units = pd.DataFrame(
            {
                name: _score_each(_binarize(binarizer, fitting, values, seen), score, average)
                for name, binarizer in binarizers.items()
            }
        ).dropna()
        means[score.name] = units.mean()
        tests[f"p_{score.name}"] = _test_first_is_better(units, n_permutations, rng)
    return pd.DataFrame(means | tests).rename_axis("method")


def _score_each(pair: Pair, score: Score, average: str) -> pd.Series:
    require_average(average)
    require_binary(pair.predicted, "presence", "Binarize probabilities first, with MaxExp.")
    axis, labels = (1, pair.sites) if average == "samples" else (0, pair.species)
    counts = np.array(
        [
            np.count_nonzero((pair.predicted == said) & (pair.observed == seen), axis=axis)
            for said, seen in ((1, 1), (1, 0), (0, 1), (0, 0))
        ]
    )
    values, scorable = np.full(len(labels), np.nan), counts.any(axis=0)
    values[scorable] = score(*counts[:, scorable])
    return pd.Series(values, labels, name=score.name)


def _paper_methods(score: ScoreLike, empty_score: float, average: str) -> dict[str, Binarizer]:
    methods = [
        MaxExp(score, empty_score=empty_score, average=average),
        SSE(),
        thresholds.FixedThreshold(),
        thresholds.TopK(score=score, empty_score=empty_score),
        thresholds.GlobalThreshold(score, empty_score=empty_score, average=average),
        thresholds.PrevalenceThreshold(),
        thresholds.ConformalThreshold(score, empty_score=empty_score, average=average),
        thresholds.SpeciesThreshold(score if callable(score) else f"max-{score.lower()}"),
    ]
    return {type(method).__name__: method for method in methods}


def _split(
    predicted: Predictions,
    observed: Observations,
    calibration: float | tuple[Predictions, Observations],
    rng: np.random.Generator,
) -> tuple[Surveyed, Surveyed]:
    """Frames of (predicted, observed) to fit on, and to score."""
    values, seen = _complete_sites(predicted, observed)
    if isinstance(calibration, tuple | list) and len(calibration) == 2:
        return _complete_sites(*calibration), (values, seen)
    held = round(float(calibration) * len(values)) if isinstance(calibration, Real) else 0
    if not 0 < held < len(values):
        raise ValueError(
            f"Expected calibration to be (predicted, observed), or a share that leaves some of "
            f"the {len(values)} complete surveys on each side, found {calibration!r:.40}."
        )
    fit = rng.permutation(len(values)) < held
    return (values[fit], seen[fit]), (values[~fit], seen[~fit])


def _complete_sites(predicted: Predictions, observed: Observations) -> Surveyed:
    pair = pair_species(predicted, observed)
    sites = pair.complete_sites()
    values = pd.DataFrame(pair.predicted[sites], columns=pair.species)
    seen = pd.DataFrame(pair.observed[sites], columns=pair.species)
    values.attrs["scale"] = scale_of(predicted)
    return values, seen


def _binarize(
    binarizer: Binarizer, fitting: Surveyed, values: pd.DataFrame, seen: pd.DataFrame
) -> Pair:
    with warnings.catch_warnings():
        # Failing on rare species is part of what the table measures, so it counts as absence.
        warnings.simplefilter("ignore", thresholds.UnlearnedSpeciesWarning)
        presence = np.nan_to_num(np.asarray(clone(binarizer).fit(*fitting).transform(values)))
    return Pair(presence, seen.to_numpy(), seen.columns, seen.index)


def _test_first_is_better(units: pd.DataFrame, n: int, rng: np.random.Generator) -> pd.Series:
    """If two methods were equally good, swapping their scores at a site would not matter."""
    leads = units.to_numpy()[:, :1] - units.to_numpy()[:, 1:]
    as_large, batch = np.ones(leads.shape[1]), max(1, _SIGNS_AT_ONCE // len(leads))
    for start in range(0, n, batch):
        swapped = rng.integers(2, size=(min(batch, n - start), len(leads)), dtype=bool)
        # Each swap takes twice its lead off the total lead. So the total stays as large only if
        # the swapped leads sum to 0 or less.
        as_large += (swapped.astype(np.float64) @ leads <= 1e-9).sum(axis=0)
    return pd.Series(np.r_[np.nan, as_large / (n + 1)], units.columns)
