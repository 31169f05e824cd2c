"""Scores of a presence prediction, as functions of (tp, fp, fn, tn)."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

#: A function of (tp, fp, fn, tn), written for arrays or for single numbers.
type ScoreFunction = Callable[..., ArrayLike]
#: ``"f1"``, ``"f2"``, any other ``"f<beta>"``, ``"jaccard"``, ``"tss"``, or a function.
type ScoreLike = str | ScoreFunction

#: Scores that differ by less than this are equally good.
TIE = 1e-12


@dataclass(frozen=True)
class Score:
    """A score that can be called on arrays of tp, fp, fn and tn.

    ``family`` is ``"f"``, ``"jaccard"``, ``"tss"`` or ``"custom"``. ``miss_weight`` is F-beta's β².
    """

    name: str
    family: str
    empty_score: float
    miss_weight: float = 1.0
    function: ScoreFunction | None = None

    def __call__(self, *confusion: ArrayLike) -> np.ndarray:
        counts: Sequence[np.ndarray] = [np.asarray(count, np.float64) for count in confusion]
        tp, fp, fn, tn = counts
        if self.family == "tss":
            return tp / np.maximum(tp + fn, 1) + tn / np.maximum(tn + fp, 1) - 1
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.function is not None:
                counts = np.broadcast_arrays(*counts)
                values = _call_custom(self.function, counts)
            else:
                hits = (1 + self.miss_weight) * tp if self.family == "f" else tp
                values = hits / (hits + self.miss_weight * fn + fp)
        if np.isfinite(values).all():
            return values
        if np.isinf(values).any():
            at = tuple(int(n[np.isinf(values)][0]) for n in counts)
            raise ValueError(
                f"Expected a finite score, but {self.name} is infinite at (tp, fp, fn, tn) = {at}."
            )
        return np.where(np.isnan(values), self.empty_score * (tp + fp + fn == 0), values)


def resolve_score(score: ScoreLike, empty_score: float = 1.0) -> Score:
    """The score that a name or a function stands for."""
    if not isinstance(empty_score, Real) or not 0 <= empty_score <= 1:
        raise ValueError(f"Expected empty_score between 0 and 1, found {empty_score!r}.")
    empty_score = float(empty_score)
    if callable(score):
        return Score(getattr(score, "__name__", "score"), "custom", empty_score, function=score)
    name = str(score).lower()
    if not is_score_name(name):
        raise ValueError(
            "Expected the score 'f1', 'f2', another F-beta such as 'f0.5', 'jaccard', 'tss', or a "
            f"function of (tp, fp, fn, tn), found {score!r}."
        )
    if name in ("jaccard", "tss"):
        return Score(name, name, empty_score)
    beta = float(name[1:])
    return Score(name, "f", empty_score, beta**2)


def is_score_name(name: str) -> bool:
    is_f_beta = re.fullmatch(r"f\d*\.?\d+", name) is not None and float(name[1:]) > 0
    return is_f_beta or name in ("jaccard", "tss")


def require_average(average: str) -> None:
    if average not in ("samples", "macro"):
        raise ValueError(
            f"Expected average 'samples' (a score per site) or 'macro' (a score per species), "
            f"found {average!r}."
        )


def _call_custom(function: ScoreFunction, counts: Sequence[np.ndarray]) -> np.ndarray:
    def on_numbers(*numbers: float) -> ArrayLike:
        try:
            return function(*numbers)
        except ZeroDivisionError:
            return np.nan

    try:
        values = np.asarray(function(*(np.array(n) for n in counts)), np.float64)
        if values.shape == counts[0].shape:
            return values
    except TypeError, ValueError:
        pass  # Written for single numbers, with `if` or `math`. A real fault raises again below.
    return np.vectorize(on_numbers, otypes=[np.float64])(*counts)
