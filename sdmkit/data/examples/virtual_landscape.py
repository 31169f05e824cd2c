"""A virtual landscape: smooth random fields that can be read at any cell, in any order."""

import math
from dataclasses import dataclass, replace
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from affine import Affine
from odc.geo.geobox import GeoBox
from odc.geo.xr import xr_coords

CRS = "EPSG:3035"
_CENTRE = (4_321_000, 3_210_000)
_WAVES = 64
_CHUNK = 512
_UNITS = {"temperature": (10.0, 4.0), "precipitation": (1000.0, 180.0)}
# The fields that are not covariates come first; the continuous layers follow.
_HEIGHT, _SOIL, _EFFORT, _FIRST_LAYER = range(4)


@dataclass(frozen=True, eq=False)
class Landscape:
    """Fields that are each a weighted sum of the same plane waves."""

    shape: tuple[int, int]
    layers: list[str]
    #: Radians per row, radians per column and phase, for each wave.
    waves: np.ndarray
    #: Fields by waves.
    weights: np.ndarray
    #: Each field's value is ``offset + gain * (sum of its waves)``.
    offset: np.ndarray
    gain: np.ndarray
    sea_level: float
    soil_edges: np.ndarray

    @classmethod
    def random(
        cls,
        shape: tuple[int, int],
        n_layers: int,
        n_soils: int,
        sea: float,
        bias: float,
        rng: np.random.Generator,
    ) -> Landscape:
        cycles = np.geomspace(0.7, 24, _WAVES)
        speed, heading = 2 * np.pi * cycles / max(shape), rng.uniform(0, np.pi, _WAVES)
        phase = rng.uniform(0, 2 * np.pi, _WAVES)
        waves = np.stack([speed * np.sin(heading), speed * np.cos(heading), phase])
        weights = _exact(_correlated_weights(n_layers, rng) / np.sqrt(cycles))
        names = [*_UNITS, *(f"env{i + 1}" for i in range(len(_UNITS), n_layers))][:n_layers]
        zeros = np.zeros(len(weights))
        raw = cls(shape, names, waves, weights, zeros, zeros + 1, -np.inf, np.empty(0))
        return raw._standardised(n_soils, sea, bias, rng)

    def _standardised(
        self, n_soils: int, sea: float, bias: float, rng: np.random.Generator
    ) -> Landscape:
        fields = self._at(rng.integers(np.prod(self.shape), size=4096))
        sea_level = np.quantile(fields[:, _HEIGHT], sea, method="lower") if sea else -np.inf
        land = fields[fields[:, _HEIGHT] >= sea_level]
        centre, spread = np.array([(0, 1), (0, 1), (0, bias), *self.units]).T
        gain = spread / np.maximum(land.std(axis=0), 1e-3)
        offset = centre - gain * land.mean(axis=0)
        gain[:_EFFORT], offset[:_EFFORT] = 1, 0
        edges = np.quantile(land[:, _SOIL], np.arange(n_soils) / max(n_soils, 1))
        edges[:1] = -np.inf
        return replace(self, offset=offset, gain=gain, sea_level=sea_level, soil_edges=edges)

    @property
    def units(self) -> list[tuple[float, float]]:
        """The mean and standard deviation over land of each continuous layer."""
        return [_UNITS.get(name, (0.0, 1.0)) for name in self.layers]

    @property
    def names(self) -> list[str]:
        return [*self.layers, "soil"] if len(self.soil_edges) else self.layers

    @property
    def geobox(self) -> GeoBox:
        # Cells shrink once 1 km would stretch the map far beyond its projection's continent.
        size = min(1000, max(1, 5_000_000 // max(self.shape)))
        left = _CENTRE[0] - size * (self.shape[1] // 2)
        top = _CENTRE[1] + size * (self.shape[0] // 2)
        return GeoBox(self.shape, Affine(size, 0, left, 0, -size, top), CRS)

    def raster(self, name: str) -> xr.DataArray:
        """A covariate, or ``"effort"``, as a lazy layer."""
        rows, columns = (da.arange(size, chunks=_CHUNK) for size in self.shape)
        values = da.blockwise(
            partial(_block, self, name),
            *("yx", rows, "y", columns, "x"),
            meta=np.empty((0, 0), np.float32),
            align_arrays=False,
            token=f"simulate-{name}",
        )
        attrs = {"categorical": 1} if name == "soil" else {}
        return xr.DataArray(values, xr_coords(self.geobox), ("y", "x"), name, attrs)

    def land_cells(self, most: int, rng: np.random.Generator) -> pd.DataFrame:
        """Covariates and effort on the land among ``most`` random cells, by flat cell number."""
        total = self.shape[0] * self.shape[1]
        cells = np.arange(total) if total <= most else np.unique(rng.integers(total, size=most))
        parts = []
        for part in np.array_split(cells, math.ceil(len(cells) / 4096)):
            fields = self._at(part)
            land = fields[:, _HEIGHT] >= self.sea_level
            table = {
                name: self._finish(name, fields[land, self._field(name)])
                for name in [*self.names, "effort"]
            }
            parts.append(pd.DataFrame(table, index=part[land]))
        return pd.concat(parts)

    def centres(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = np.divmod(cells, self.shape[1])
        grid = self.geobox.affine
        return grid.c + grid.a * (columns + 0.5), grid.f + grid.e * (rows + 0.5)

    def _field(self, name: str) -> int:
        others = {"soil": _SOIL, "effort": _EFFORT}
        return others[name] if name in others else _FIRST_LAYER + self.layers.index(name)

    def _finish(self, name: str, sums: np.ndarray) -> np.ndarray:
        field = self._field(name)
        values = self.offset[field] + self.gain[field] * sums
        if name == "soil":
            values = np.digitize(values, self.soil_edges)
        return (np.exp(values) if name == "effort" else values).astype(np.float32)

    def _factors(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Tables whose products sum to the waves: cos(a + b) = cos a cos b − sin a sin b."""
        down = np.outer(rows, self.waves[0]) + self.waves[2]
        across = np.outer(columns, self.waves[1])
        return (
            _exact(np.hstack([np.cos(down), -np.sin(down)])),
            _exact(np.hstack([np.cos(across), np.sin(across)])),
        )

    def _at(self, cells: np.ndarray) -> np.ndarray:
        cell_rows, cell_columns = np.divmod(cells, self.shape[1])
        rows, row_of_cell = np.unique(cell_rows, return_inverse=True)
        columns, column_of_cell = np.unique(cell_columns, return_inverse=True)
        down, across = self._factors(rows, columns)
        return (down[row_of_cell] * across[column_of_cell]) @ np.tile(self.weights, 2).T


def _block(landscape: Landscape, name: str, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    down, across = landscape._factors(rows, columns)
    height, sums = (
        (down * np.tile(landscape.weights[field], 2)) @ across.T
        for field in (_HEIGHT, landscape._field(name))
    )
    return np.where(height >= landscape.sea_level, landscape._finish(name, sums), np.nan)


def _correlated_weights(n_layers: int, rng: np.random.Generator) -> np.ndarray:
    weights = rng.normal(size=(_FIRST_LAYER + n_layers, _WAVES))
    # Like bioclimatic layers, the covariates share a few underlying gradients.
    loadings = rng.normal(size=(n_layers, 3))
    loadings /= np.linalg.norm(loadings, axis=1, keepdims=True)
    weights[_FIRST_LAYER:] = 0.7 * (
        weights[_FIRST_LAYER:] + loadings @ rng.normal(size=(3, _WAVES))
    )
    # Recorders favour warm places, and also places that no covariate describes.
    weights[_EFFORT] = 0.8 * weights[_EFFORT] + 0.6 * weights[_FIRST_LAYER]
    return weights


def _exact(values: np.ndarray) -> np.ndarray:
    """Round to 13 binary places, so that sums of triple products are exact in float64.

    A cell then has the same value whatever the order of summation, and so in any block.
    """
    return np.round(values * 2**13) / 2**13
