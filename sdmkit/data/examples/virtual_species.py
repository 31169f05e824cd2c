"""Virtual species: Gaussian niches, and the records and surveys that they give rise to."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from sdmkit.core.types import Columns
from sdmkit.data.examples.virtual_landscape import Landscape

_DRIVERS = 3
_OFF_SOIL = 0.3
_BATCH = 2**19


@dataclass(frozen=True, eq=False)
class Niches:
    """Intensity is ``abundance`` × a Gaussian curve on each driver × a soil preference."""

    layers: list[str]
    #: Species by drivers: positions in ``layers``, then optima and breadths in the layers' units.
    drivers: np.ndarray
    optimum: np.ndarray
    breadth: np.ndarray
    #: The soil that each species prefers, or 0.
    soil: np.ndarray
    abundance: np.ndarray

    @classmethod
    def random(
        cls,
        n_species: int,
        landscape: Landscape,
        land: pd.DataFrame,
        richness: float,
        rng: np.random.Generator,
    ) -> Niches:
        layers = landscape.layers
        order = rng.gumbel(size=(n_species, len(layers)))
        order[:, 0] += np.log(len(layers))  # temperature drives most species
        drivers = np.sort(np.argsort(-order, axis=1)[:, :_DRIVERS], axis=1)
        # Each optimum is a real cell, so no niche lies outside the landscape.
        homes = land.iloc[rng.integers(len(land), size=n_species)]
        optimum = np.take_along_axis(homes[layers].to_numpy(), drivers, axis=1)
        # Curves widen with more drivers and commoner species, so the truth's AUC stays near 0.85.
        typical = (0.34, 0.6, 0.8)[drivers.shape[1] - 1] * (1 + 2.2 * richness / n_species)
        width = typical * rng.lognormal(0, 0.2, drivers.shape)
        breadth = (width * np.array(landscape.units)[drivers, 1]).astype(np.float32)
        soil = np.asarray(homes.get("soil", 0)) * (rng.random(n_species) < 1 / 3)
        niches = cls(layers, drivers, optimum, breadth, soil, rng.lognormal(0, 1.2, n_species))
        sample = niches.intensity(_columns(land.iloc[rng.integers(len(land), size=512)]))

        def excess(log_scale: float) -> float:
            return -np.expm1(-sample * np.float32(np.exp(log_scale))).mean() * n_species - richness

        scale = np.exp(brentq(excess, -40, 60, xtol=0.01))
        return replace(niches, abundance=niches.abundance * scale)

    def __call__(self, columns: Columns) -> np.ndarray:
        """The probability of presence, sites by species."""
        return -np.expm1(-self.intensity(columns))

    def intensity(self, columns: Columns) -> np.ndarray:
        table = self._table(columns)
        result = np.empty((len(table), len(self.soil)), np.float32)
        step = max(1, _BATCH // len(self.soil))
        for start in range(0, len(table), step):
            rows = np.arange(start, min(start + step, len(table)))
            suitability = self._suitability(table, rows[:, None], np.arange(len(self.soil)))
            result[rows] = suitability * self.abundance
        result[np.isnan(table).any(axis=1)] = np.nan
        return result

    def _table(self, columns: Columns) -> np.ndarray:
        layers = [columns[name] for name in self.layers]
        soil = columns.get("soil", np.zeros(len(layers[0])))
        return np.column_stack([np.asarray(layer, np.float32) for layer in [*layers, soil]])

    def _suitability(self, table: np.ndarray, rows: np.ndarray, species: np.ndarray) -> np.ndarray:
        """From 0 to 1, for pairs of a row of ``table`` and a species."""
        values = table[rows[..., None], self.drivers[species]]
        distance = (values - self.optimum[species]) / self.breadth[species]
        curve = np.exp(-0.5 * np.einsum("...i,...i->...", distance, distance))
        soil = self.soil[species]
        return np.where((soil == 0) | (soil == table[rows, -1]), curve, _OFF_SOIL * curve)

    def draw_records(
        self, n_records: int, land: pd.DataFrame, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The species and row of ``land`` of each record, in proportion to intensity × effort."""
        effort = land["effort"].to_numpy(np.float64)
        visits = np.repeat(np.arange(len(land)), rng.multinomial(2**22, effort / effort.sum()))
        seen = self.intensity(_columns(land.iloc[rng.choice(visits, 512)])).sum(0, np.float64)
        counts = 1 + rng.multinomial(n_records - len(seen), seen / seen.sum())
        species = np.repeat(np.arange(len(seen)), counts)
        table = self._table(_columns(land))
        batches = np.array_split(species, math.ceil(n_records / _BATCH))
        rows = [self._place(batch, table, visits, effort, rng) for batch in batches]
        return species, np.concatenate(rows)

    def _place(
        self,
        species: np.ndarray,
        table: np.ndarray,
        visits: np.ndarray,
        effort: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Rejection sampling, whose cost follows the records and not cells × species."""
        rows = np.empty(len(species), np.int64)
        waiting = np.arange(len(species))
        for _ in range(1000):
            rows[waiting] = tried = rng.choice(visits, len(waiting))
            suitability = self._suitability(table, tried, species[waiting])
            waiting = waiting[rng.random(len(waiting)) >= suitability]
            if not len(waiting):
                break
        # What is left lives where recorders hardly go: weigh every cell for these few.
        for one in np.unique(species[waiting]):
            weights = effort * self._suitability(table, np.arange(len(table)), one)
            left = waiting[species[waiting] == one]
            rows[left] = rng.choice(len(table), len(left), p=weights / weights.sum())
        return rows

    def draw_surveys(self, sites: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
        probability = self(_columns(sites))
        return (rng.random(probability.shape, np.float32) < probability).astype(np.int8)

    def describe(self, species: pd.Index) -> pd.DataFrame:
        """A row for each species and driver."""
        curves = pd.DataFrame(
            {
                "species": species.repeat(self.drivers.shape[1]),
                "covariate": np.array(self.layers)[self.drivers.ravel()],
                "optimum": self.optimum.ravel(),
                "breadth": self.breadth.ravel(),
            }
        )
        soils = pd.DataFrame({"species": species, "covariate": "soil", "optimum": self.soil})
        table = pd.concat([curves, soils[self.soil > 0]])
        return table.sort_values("species", kind="stable", ignore_index=True)


def _columns(table: pd.DataFrame) -> Columns:
    return {name: column.to_numpy() for name, column in table.items()}
