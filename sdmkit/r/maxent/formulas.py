"""Fitted maxnet and Maxent models as sums of terms, evaluated without R.

R has one thread and is absent from most dask workers, so it only fits. Its coefficients are read
as data: no text from a model is ever evaluated.
"""

import math
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sdmkit.core.arrays import count_rows
from sdmkit.core.types import Columns
from sdmkit.model.schema import Categorical, Schema, as_numbers
from sdmkit.r.transfer.values import Plain

type Span = tuple[float, float]
#: From a covariate's name in R to ours; and from that name and a category in R to its position.
type NameOf = Callable[[str], Hashable]
type CodeOf = Callable[[str, str], int]

EVERYTHING = (-math.inf, math.inf)


@dataclass(frozen=True)
class Ramp:
    """``weight`` times a product of covariates, held within ``always`` or ``clamped``."""

    covariates: tuple[Hashable, ...]
    weight: float
    always: Span
    clamped: Span

    def __call__(self, columns: Columns, clamp: bool) -> np.ndarray:
        first, *rest = (columns[name] for name in self.covariates)
        values = np.clip(math.prod(rest, start=first), *(self.clamped if clamp else self.always))
        values *= self.weight
        return values


@dataclass(frozen=True)
class Step:
    """``weight`` where a covariate, or a category's position, lies within ``span``."""

    covariate: Hashable
    weight: float
    span: Span

    def __call__(self, columns: Columns, clamp: bool) -> np.ndarray:
        values = columns[self.covariate]
        return self.weight * ((values >= self.span[0]) & (values <= self.span[1]))


@dataclass(frozen=True)
class Formula:
    """One species' link: the logarithm of its raw output."""

    terms: tuple[Ramp | Step, ...]
    intercept: float
    entropy: float
    ranges: dict[Hashable, Span]

    def link(self, columns: Columns, clamp: bool, out: np.ndarray) -> None:
        if clamp:
            columns = {**columns, **{k: columns[k].clip(*span) for k, span in self.ranges.items()}}
        out[:] = self.intercept
        for term in self.terms:
            out += term(columns, clamp)


@dataclass(frozen=True, eq=False)
class FormulaInputs:
    """Covariates in their own units and categories by position, which formulas clamp themselves."""

    columns: Columns
    clamp: bool

    @classmethod
    def of(cls, columns: Columns, schema: Schema, clamp: bool) -> FormulaInputs:
        numbers = {
            name: covariate.codes(columns[name])
            if isinstance(covariate, Categorical)
            else as_numbers(name, columns[name]).astype(np.float64)
            for name, covariate in schema.covariates.items()
        }
        return cls(numbers, clamp)

    def links(self, formulas: Sequence[Formula]) -> np.ndarray:
        """An array of sites by formulas."""
        links = np.empty((len(formulas), count_rows(self.columns)))
        for link, formula in zip(links, formulas, strict=True):
            formula.link(self.columns, self.clamp, link)
        return links.T


def read_maxnet(fit: Mapping[str, Plain], name_of: NameOf, code_of: CodeOf) -> Formula:
    """From what ``describe_maxnet`` in ``peers.R`` takes from a maxnet object."""
    terms: list[Ramp | Step] = []
    intercept = fit["alpha"]
    for text, (beta, low, high) in zip(fit["terms"], fit["figures"].tolist(), strict=True):
        if found := re.fullmatch(r"hinge\((.+)\):(.+):(.+)", text):
            knots = float(found[2]), float(found[3])
            slope = beta / (knots[1] - knots[0])
            terms.append(Ramp((name_of(found[1]),), slope, knots, knots))
            intercept -= slope * knots[0]
        elif found := re.fullmatch(r"thresholds\((.+)\):(.+)", text):
            terms.append(Step(name_of(found[1]), beta, (float(found[2]), math.inf)))
        elif found := re.fullmatch(r"categorical\((.+?)\):(.*)", text):
            code = code_of(found[1], found[2])
            terms.append(Step(name_of(found[1]), beta, (code, code)))
        else:
            factors = re.sub(r"^I\((.+)\^2\)$", r"\1:\1", text).split(":")
            terms.append(Ramp(tuple(map(name_of, factors)), beta, EVERYTHING, (low, high)))
    spans = map(tuple, fit["ranges"].tolist())
    ranges = dict(zip(map(name_of, fit["covariates"]), spans, strict=True))
    return Formula(tuple(terms), intercept, fit["entropy"], ranges)


def read_lambdas(fit: Mapping[str, Plain], name_of: NameOf, code_of: CodeOf) -> Formula:
    """From the lines of Maxent's ``.lambdas`` file: feature, weight, minimum and maximum."""
    rows = [[cell.strip() for cell in line.split(",")] for line in fit["lambdas"]]
    totals = {row[0]: float(row[1]) for row in rows if len(row) == 2}
    intercept = -totals["linearPredictorNormalizer"] - math.log(totals["densityNormalizer"])
    terms: list[Ramp | Step] = []
    ranges = {}
    for text, *figures in (row for row in rows if len(row) == 4):
        weight, low, high = map(float, figures)
        if not set(text) & set("()'`^*"):
            ranges[name_of(text)] = low, high
        if weight == 0 or low == high:
            continue
        if found := re.fullmatch(r"\((.+)<(.+)\)", text):
            above = math.nextafter(float(found[1]), math.inf)
            terms.append(Step(name_of(found[2]), weight, (above, math.inf)))
        elif found := re.fullmatch(r"\((.+)=(.+)\)", text):
            code = code_of(found[1], found[2])
            terms.append(Step(name_of(found[1]), weight, (code, code)))
        else:
            # A feature runs from 0 to 1 over its range. ` marks a falling hinge, ' a rising one.
            start, end = (high, low) if text[0] == "`" else (low, high)
            always = {"'": (low, math.inf), "`": (-math.inf, high)}.get(text[0], EVERYTHING)
            factors = re.sub(r"^(.+)\^2$", r"\1*\1", text.lstrip("'`")).split("*")
            slope = weight / (end - start)
            terms.append(Ramp(tuple(map(name_of, factors)), slope, always, (low, high)))
            intercept -= slope * start
    return Formula(tuple(terms), intercept, totals["entropy"], ranges)
