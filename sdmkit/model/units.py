"""Stop a prediction whose covariates are in other units, or other codes, than at training.

Clamping would turn such a layer into a constant and give a smooth, wrong map. A warmer climate
shifts a layer by a few degrees; other units stretch it by a power of ten or move it by 273.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sdmkit.data.lifting import Columns, list_names
from sdmkit.model.schema import QUANTILES, Categorical, Continuous, Schema, as_numbers

KELVIN = 273.15
SAMPLE_SITES = 5000
#: Degrees by which another period's climate may differ.
WARMING = 6.0
REMEDY = "Convert the layer, or pass check_units=False if it is right."


def check_units(schema: Schema, columns: Columns) -> None:
    """Raise if a covariate in ``columns`` is best explained by other units."""
    found: dict[Hashable, tuple[Continuous, np.ndarray]] = {}
    for name, covariate in schema.covariates.items():
        values = columns[name][:: len(columns[name]) // SAMPLE_SITES + 1]
        if isinstance(covariate, Categorical):
            _check_categories(name, covariate, values[pd.notna(values)])
            continue
        values = as_numbers(name, values)
        values = values[np.isfinite(values)]
        if values.size and np.isfinite(covariate.scale).any():
            found[name] = covariate, values.astype(np.float64)
    comparisons = {name: _Comparison(*pair) for name, pair in found.items()}
    matches = {name: comparison.match() for name, comparison in comparisons.items()}
    alike = {name: bool(matches[name]) or 0.5 < c.stretch < 2 for name, c in comparisons.items()}
    for name, comparison in comparisons.items():
        # A crop or another place changes the spread of most layers, and so explains a match away.
        same_place = sum(alike.values()) - alike[name] >= 0.6 * (len(alike) - 1)
        if cause := (same_place and matches[name]) or comparison.out_of_range():
            raise ValueError(
                f"Covariate {name!r} seems to be in other units than at training ({cause}): "
                f"expected about {_span(comparison.old)}, found {_span(comparison.new)}. {REMEDY}"
            )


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
        self.growth = np.abs(self.new).max() / np.abs(self.old).max()
        self.outside = np.mean((values < low) | (values > high))
        self.gap = max(low - self.new[-1], self.new[0] - high, 0)
        self.distance, self.n_values = self.gap / spread, len(values)

    def match(self) -> str | None:
        """A conversion under which the new values are distributed as the old ones were."""
        if self.n_values < 100:
            return None
        for reading in [*self._temperatures(), *self._factors()]:
            spread, shift = np.ptp(reading.old), abs(reading.new[2] - reading.old[2])
            # Inside the training range the values may well be right, so the match must be close.
            warming = reading.warming if self.gap else min(reading.warming, 0.4 * spread)
            old, new = (q[[4, 3, 2]] - q[[0, 1, 0]] for q in (reading.old, reading.new))
            if ((0.7 * old < new) & (new < 1.4 * old)).all() and shift < 0.15 * spread + warming:
                return reading.cause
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
        factor = 10.0 ** np.clip(np.round(np.log10(self.growth or 1)), -3, 3)
        cause = f"about {factor:g} times the training values"
        return [] if factor == 1 else [_Reading(cause, self.old, self.new / factor)]

    def _temperatures(self) -> list[_Reading]:
        return [
            _Reading(f"as {new_unit} is to {old_unit}", old, new, WARMING)
            for old_unit, old in _as_celsius(self.old).items()
            for new_unit, new in _as_celsius(self.new).items()
            if new_unit != old_unit
        ]


def _as_celsius(quantiles: np.ndarray) -> dict[str, np.ndarray]:
    """The readings of a layer as a temperature that occurs on Earth."""
    readings = {
        "°C": quantiles,
        "kelvin": quantiles - KELVIN,
        "°C × 10": quantiles / 10,
        "kelvin × 10": quantiles / 10 - KELVIN,
    }
    return {unit: t for unit, t in readings.items() if t[0] > -70 and t[-1] < 60}


def _check_categories(name: Hashable, trained: Categorical, values: np.ndarray) -> None:
    new = trained.codes(values) < 0
    if len(values) >= 30 and new.mean() > 0.8:
        raise ValueError(
            f"Covariate {name!r} seems to be coded differently than at training: expected "
            f"{list_names(trained.categories, 6)}, found mostly "
            f"{list_names(pd.unique(values[new]), 6)}. {REMEDY}"
        )


def _span(quantiles: np.ndarray) -> str:
    return f"{quantiles[0]:.4g} to {quantiles[-1]:.4g}"
