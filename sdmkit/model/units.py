"""Stop a prediction whose covariates are in other units, or other codes, than at training.

Clamping would turn such a layer into a constant and give a smooth, wrong map. A warmer climate
shifts a layer by a few degrees; other units stretch it by a power of ten or move it by 273.
"""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
import pandas as pd

from sdmkit.data.lifting import Columns, list_names
from sdmkit.model.schema import QUANTILES, Categorical, Continuous, Schema, as_numbers

KELVIN = 273.15
SAMPLE_SITES = 5000
FACTORS = (10.0, 100.0, 1000.0, 0.1, 0.01, 0.001)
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
    # A crop narrows every layer; other units narrow one while the rest keep their spread.
    stretches = [comparison.stretch for comparison in comparisons.values()]
    same_extent = bool(stretches) and np.median(stretches) > 0.6
    for name, comparison in comparisons.items():
        if cause := comparison.kelvin() or comparison.factor(same_extent) or comparison.gross():
            raise ValueError(
                f"Covariate {name!r} seems to be in other units than at training ({cause}): "
                f"expected about {_span(comparison.old)}, found {_span(comparison.new)}. {REMEDY}"
            )


class _Comparison:
    """One covariate's new values beside its training values."""

    def __init__(self, trained: Continuous, values: np.ndarray) -> None:
        self.low, self.high = trained.low.min(), trained.high.max()
        self.old, self.new = trained.quantiles, np.quantile(values, QUANTILES)
        self.spread = np.ptp(self.old) or self.high - self.low
        self.stretch = np.ptp(self.new) / self.spread
        self.growth = np.abs(self.new).max() / (np.abs(self.old).max() or self.spread)
        self.outside = np.mean((values < self.low) | (values > self.high))
        self.distance = max(self.low - self.new[-1], self.new[0] - self.high, 0) / self.spread
        self.n_values = len(values)

    def kelvin(self) -> str | None:
        if self.outside < 0.4 or not (self.distance > 1 or self.stretch < 0.3 or self.stretch > 3):
            return None
        for new_unit, new in _as_celsius(self.new).items():
            for old_unit, old in _as_celsius(self.old).items():
                one_in_kelvin = ("kelvin" in new_unit) != ("kelvin" in old_unit)
                alike = np.ptp(new) < 4 * np.ptp(old) and abs(new[2] - old[2]) < 15 + np.ptp(old)
                # A narrow run of values near 290 is kelvin only if it is not a slice of the old.
                if one_in_kelvin and alike and self.outside > 0.9:
                    return f"{new_unit} against {old_unit}"
        return None

    def factor(self, same_extent: bool) -> str | None:
        if 0.25 < self.growth < 4:
            return None
        merely_shifted = 1 / 3 < self.stretch < 3 or self.n_values < 10
        out_of_range = self.outside > 0.4 and (self.distance > 10 or not merely_shifted)
        misfits = {f: np.abs(self.new / f - self.old).mean() / self.spread for f in FACTORS}
        factor = min(misfits, key=lambda f: misfits[f])
        converted = self.new / factor
        fits = converted[0] > self.low - self.spread and converted[-1] < self.high + self.spread
        matches = misfits[factor] < 0.2 and 0.6 < self.stretch / factor < 1.6
        same_way = (factor > 1) == (self.growth > 1)
        if same_way and (
            (out_of_range and fits) or (matches and same_extent and self.n_values >= 100)
        ):
            return f"about {factor:g} times the training values"
        return None

    def gross(self) -> str | None:
        far = self.distance > 20 and not 0.25 < self.growth < 4
        return "all of it far outside the training range" if far else None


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
