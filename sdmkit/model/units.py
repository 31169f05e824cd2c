"""Stop a prediction whose covariates are in other units, or other codes, than at training.

Clamping would turn such a layer into a constant and give a smooth, wrong map. A warmer climate
shifts a layer by a few degrees; other units stretch it by a power of ten or move it by 273.
In another place most layers can differ by any amount, so there only a temperature can be judged.
The judgement uses the numbers alone: a layer's name, in whatever language, plays no part.
"""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sdmkit.core.callers import OWN_FILES
from sdmkit.core.names import list_names
from sdmkit.core.types import Columns
from sdmkit.model.schema import QUANTILES, Categorical, Continuous, Schema, as_numbers

KELVIN = 273.15
SAMPLE_SITES = 5000
#: Degrees by which another period's climate may differ, as a rule.
WARMING = 6.0
REMEDY = "Convert the layer, or pass check_units=False if it is right."

#: No two places differ this much in a layer, but rain per second and rain per year do.
IMPOSSIBLE_FACTOR = 1000


def check_units(schema: Schema, columns: Columns) -> None:
    """Raise if a covariate in ``columns`` is best explained by other units."""
    comparisons = {}
    for name, covariate in schema.covariates.items():
        values = columns[name][:: len(columns[name]) // SAMPLE_SITES + 1]
        if isinstance(covariate, Categorical):
            _check_categories(name, covariate, values[covariate.is_known(values)])
            continue
        values = as_numbers(name, values)
        values = values[covariate.is_known(values)]
        if values.size and np.isfinite(covariate.scale).any():
            comparisons[name] = _Comparison(covariate, values.astype(np.float64))
    matches = {name: comparison.match() for name, comparison in comparisons.items()}
    alike = {name: bool(matches[name]) or 0.5 < c.stretch < 2 for name, c in comparisons.items()}
    steady = {name: bool(matches[name]) or c.is_steady for name, c in comparisons.items()}
    for name, comparison in comparisons.items():
        # A crop or another place changes the spread of most layers, and so explains a match away.
        same_place, surely_same_place = _most_others(alike, name), _most_others(steady, name)
        cause = matches[name] if same_place else None
        if surely_same_place or comparison.is_far_off:
            cause = cause or comparison.out_of_range()
        cause = cause or comparison.other_temperature()
        if cause:
            raise ValueError(
                f"Covariate {name!r} seems to be in other units than at training ({cause}): "
                f"expected about {_span(comparison.old)}, found {_span(comparison.new)}. "
                f"{comparison.outside:.0%} of it is outside the training range, which very new "
                f"conditions can also cause. {REMEDY}"
            )


def _most_others(holds: dict[Hashable, bool], name: Hashable) -> bool:
    return sum(holds.values()) - holds[name] >= 0.6 * (len(holds) - 1)


@dataclass(frozen=True)
class _Reading:
    """The old and new quantiles in one unit, if ``cause`` were true."""

    cause: str
    old: np.ndarray
    new: np.ndarray
    #: How far the climate itself may have moved, where the unit is known to be °C.
    warming: float = 0.0


class _Comparison:
    """One covariate's new values beside its training values."""

    def __init__(self, trained: Continuous, values: np.ndarray) -> None:
        low, high = trained.low.min(), trained.high.max()
        self.old, self.new = trained.quantiles, np.quantile(values, QUANTILES)
        if not np.ptp(self.old):
            # Nearly constant at training, so quantiles say nothing: compare the extremes.
            self.old = np.array([low, *self.old[1:-1], high])
            self.new = np.array([values.min(), *self.new[1:-1], values.max()])
        spread = np.ptp(self.old)
        self.stretch = np.ptp(self.new) / spread
        self.is_steady = 0.8 < self.stretch < 1.25 and abs(self.new[2] - self.old[2]) < spread
        self.growth = np.abs(self.new).max() / np.abs(self.old).max()
        self.outside = np.mean((values < low) | (values > high))
        self.gap = max(low - self.new[-1], self.new[0] - high, 0)
        self.distance, self.n_values = self.gap / spread, len(values)
        self.is_far_off = self.growth > 0 and abs(np.log10(self.growth)) > np.log10(
            IMPOSSIBLE_FACTOR
        )
        # Temperatures are multiplied by ten in order to store them as whole numbers.
        self.old_is_whole, self.new_is_whole = not (low % 1 or high % 1), not (values % 1).any()
        self.is_amount = _is_amount(self.old, low) or _is_amount(self.new, values.min())

    def match(self) -> str | None:
        """A conversion under which the new values are distributed as the old ones were."""
        strayed = self.outside > 0.5 and not self.is_amount
        if self.n_values < (20 if strayed else 100):
            return None
        for reading in [*self._temperatures(), *self._factors()]:
            spread, shift = np.ptp(reading.old), abs(reading.new[2] - reading.old[2])
            # Inside the training range the values may well be right, so the match must be close.
            warming = reading.warming if self.gap or strayed else min(reading.warming, 0.4 * spread)
            old, new = _widths(reading.old), _widths(reading.new)
            same_shape = ((0.7 * old < new) & (new < 1.4 * old)).all()
            if same_shape and shift < 0.15 * spread + warming:
                return reading.cause
        return None

    def other_temperature(self) -> str | None:
        """Units that differ wherever on Earth the two sets of values are from."""
        if self.is_amount or self.n_values < 20:
            return None
        old_unit, new_unit = _other_unit(self.old), _other_unit(self.new)
        if new_unit and _is_celsius(self.old) and not self.old_is_whole:
            return f"as {new_unit} is to °C"
        # Inside the training range, values that look like °C may just be a cool part of it.
        if old_unit and _is_celsius(self.new) and not self.new_is_whole and self.outside > 0.5:
            return f"as °C is to {old_unit}"
        return None

    def out_of_range(self) -> str | None:
        """A conversion that brings values from well outside the training range into it."""
        # Scaled about zero, a layer of both signs spills out of its range at both ends.
        if not (self.gap or (self.outside > 0.7 and self.new[0] < self.old[0] < 0)):
            return None
        readings = self._temperatures() if self.gap > 150 and not 0.75 < self.growth < 1.33 else []
        rescaled = not 0.25 < self.growth < 4
        merely_shifted = self.distance < 10 and (1 / 3 < self.stretch < 3 or self.n_values < 10)
        if rescaled and not merely_shifted:
            readings += self._factors()
        for reading in readings:
            margin = np.ptp(reading.old) + reading.warming
            if (
                reading.old[0] - margin < reading.new[0]
                and reading.new[-1] < reading.old[-1] + margin
            ):
                return reading.cause
        return "all of it far outside the range" if rescaled and self.distance > 20 else None

    def _factors(self) -> list[_Reading]:
        power = np.log10(self.growth or 1)
        # So large a factor need not be a power of ten: rain per day or per second is not.
        factor = self.growth if abs(power) > 2.3 else 10.0 ** np.round(power)
        cause = f"about {factor:.3g} times the training values"
        return [] if factor == 1 else [_Reading(cause, self.old, self.new / factor)]

    def _temperatures(self) -> list[_Reading]:
        readings = [
            _Reading(f"as {new_unit} is to {old_unit}", old, new, WARMING)
            for old_unit, old in _as_celsius(self.old).items()
            for new_unit, new in _as_celsius(self.new).items()
            if new_unit != old_unit
        ]
        # °F is so near the other units that a change of climate cannot be allowed for as well.
        if self.outside > 0.5 and not self.is_amount:
            if "°C" in _as_celsius(self.old):
                readings.append(_Reading("as °F is to °C", self.old, (self.new - 32) / 1.8))
            if "°C" in _as_celsius(self.new):
                readings.append(_Reading("as °C is to °F", (self.old - 32) / 1.8, self.new))
        return readings


def _widths(quantiles: np.ndarray) -> np.ndarray:
    """The width of most of a distribution, of its middle half, and of its lower side."""
    p05, p25, median, p75, p95 = quantiles
    return np.array([p95 - p05, p75 - p25, median - p05])


def _as_celsius(quantiles: np.ndarray) -> dict[str, np.ndarray]:
    """The readings of a layer as a temperature that occurs on Earth."""
    readings = {
        "°C": quantiles,
        "kelvin": quantiles - KELVIN,
        "°C × 10": quantiles / 10,
        "kelvin × 10": quantiles / 10 - KELVIN,
    }
    return {unit: t for unit, t in readings.items() if t[0] > -70 and t[-1] < 60}


def _is_amount(quantiles: np.ndarray, lowest: float) -> bool:
    """Rain or slope can come close to zero without passing it. A temperature can't."""
    return bool(lowest >= 0 and quantiles[0] < quantiles[-1] / 4)


def _is_celsius(quantiles: np.ndarray) -> bool:
    coldest, warmest = quantiles[0], quantiles[-1]
    # No layer is both very cold and very hot, but one near freezing in °C × 10 looks like that.
    return bool(coldest > -55 and warmest < 45 and not (coldest < -20 and warmest > 33))


def _other_unit(quantiles: np.ndarray) -> str | None:
    """The units in which values that reach far beyond any in °C would be a temperature."""
    if quantiles[0] > -70 and quantiles[-1] < 100:
        return None
    return " or ".join(_as_celsius(quantiles)) or None


def _check_categories(name: Hashable, trained: Categorical, values: np.ndarray) -> None:
    new = trained.codes(values) < 0
    if not new.any():
        return
    found = list_names(pd.unique(values[new]), 6)
    if len(values) >= 30 and new.mean() > 0.8:
        raise ValueError(
            f"Covariate {name!r} seems to be coded differently than at training: expected "
            f"{list_names(trained.categories, 6)}, found mostly {found}. {REMEDY}"
        )
    warnings.warn(
        f"Covariate {name!r} has categories never seen in training ({found}) at about "
        f"{100 * new.mean():.3g}% of sites. Predictions there rest on the other covariates.",
        skip_file_prefixes=OWN_FILES,
    )


def _span(quantiles: np.ndarray) -> str:
    return f"{quantiles[0]:.4g} to {quantiles[-1]:.4g}"
