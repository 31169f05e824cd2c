"""Seeded virtual landscapes and species, for which the truth is known."""

import math
from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import xarray as xr

from sdmkit.core.lift import map_covariates
from sdmkit.core.types import Covariates, Layout, Memory, Predictions, Seed
from sdmkit.data.examples.virtual_landscape import CRS, Landscape
from sdmkit.data.examples.virtual_species import Niches


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """A virtual study, made by :func:`simulate`.

    Attributes
    ----------
    cube
        Lazy covariates: ``temperature``, ``precipitation``, ``env3`` and so on, and the
        categorical ``soil``. The sea is NaN.
    future
        The same, warmer.
    bias
        The lazy raster of sampling effort behind the records.
    records
        Presence records: ``species`` and ``geometry``.
    surveys
        Unbiased surveys: a 0/1 column per species, and ``geometry``.
    species
        The species' names.
    niches
        A row for each species and each ``covariate`` that truly drives it, with the ``optimum``
        and the ``breadth`` (a standard deviation) in that covariate's units.
    abundance
        Each species' expected number of individuals in a cell at its optimum.
    """

    cube: xr.Dataset
    future: xr.Dataset
    bias: xr.DataArray
    records: gpd.GeoDataFrame
    surveys: gpd.GeoDataFrame
    species: pd.Index
    niches: pd.DataFrame
    abundance: pd.Series
    _truth: Niches

    def probability(self, data: Covariates | None = None, *, memory: Memory = None) -> Predictions:
        """The true probability of presence, for ``data`` or else for ``cube``.

        Like a model's ``predict_proba``, it takes a data frame, an array or a Dataset.
        """
        layout: Layout = {name: {} for name in self.cube.data_vars}
        return map_covariates(
            self._truth,
            self.cube if data is None else data,
            layout=layout,
            species=list(self.species),
            attrs={"scale": "probability"},
            memory=memory,
        )

    def __repr__(self) -> str:
        return (
            f"<Simulation: {len(self.species):,} species, {len(self.records):,} records, "
            f"{len(self.surveys):,} surveys, {len(self.cube)} layers of "
            f"{self.cube.sizes['y']:,} x {self.cube.sizes['x']:,} cells>"
        )


def simulate(
    n_species: int = 20,
    n_records: int = 5000,
    *,
    shape: tuple[int, int] = (200, 200),
    n_layers: int = 6,
    n_soils: int = 4,
    n_surveys: int = 1000,
    richness: float | None = None,
    bias: float = 1.0,
    sea: float = 0.2,
    warming: float = 3.0,
    random_state: Seed = 0,
) -> Simulation:
    """Make a virtual landscape with species, biased records and unbiased surveys.

    Parameters
    ----------
    n_species, n_records
        Every species gets at least one record; the rest follow a long-tailed abundance.
    shape
        Rows and columns. Rasters are lazy, so any size is cheap until it is computed.
    n_layers
        Continuous covariates. Up to three of them drive each species.
    n_soils
        Classes of the categorical layer ``soil``; 0 leaves that layer out.
    n_surveys
        Presence-absence surveys, placed evenly at random on land.
    richness
        Mean number of species in a cell. By default the square root of ``n_species``, but at
        most a fifth of them.
    bias
        Standard deviation of the logarithm of sampling effort, from 0 (even) to 5. Effort is
        partly correlated with temperature.
    sea
        The share of cells that are missing.
    warming
        Degrees added to ``temperature`` in the future. Its standard deviation is 4.
    random_state
        The same seed gives the same study. The landscape does not depend on the species.

    Examples
    --------
    >>> study = simulate(5, 300, shape=(40, 60))
    >>> study
    <Simulation: 5 species, 300 records, 1,000 surveys, 7 layers of 40 x 60 cells>
    >>> study.probability(study.future).shape
    (5, 40, 60)
    """
    _require("n_species", n_species, 1, 100_000)
    _require("n_records", n_records, n_species, 50_000_000)
    _require("each side of shape", min(shape), 2)
    _require("the number of cells", math.prod(map(int, shape)), 4, 10**11)
    _require("n_layers", n_layers, 1, 200)
    _require("n_soils", n_soils, 0, 1000)
    _require("n_surveys", n_surveys, 0, min(10**9 // n_species, 10_000_000))
    _require("bias", bias, 0, 5)
    _require("sea", sea, 0, 0.95)
    richness = min(n_species**0.5, n_species / 5) if richness is None else richness
    _require("richness", richness, 1e-6, 0.8 * n_species)

    for_land, for_niches, for_records, for_surveys = np.random.default_rng(random_state).spawn(4)
    landscape = Landscape.random(shape, n_layers, n_soils, sea, bias, for_land)
    land = landscape.land_cells(int(np.clip(4 * n_records, 2**18, 2**22)), for_land)
    truth = Niches.random(n_species, landscape, land, richness, for_niches)
    digits = max(2, len(str(n_species)))
    species = pd.Index([f"sp{i + 1:0{digits}}" for i in range(n_species)], name="species")

    codes, rows = truth.draw_records(n_records, land, for_records)
    records = pd.DataFrame({"species": pd.Categorical.from_codes(codes, list(species))})
    surveyed = land.iloc[for_surveys.choice(len(land), n_surveys, replace=n_surveys > len(land))]
    surveys = pd.DataFrame(truth.draw_surveys(surveyed, for_surveys), columns=list(species))
    cube = xr.Dataset({name: landscape.raster(name) for name in landscape.names})
    return Simulation(
        cube=cube,
        future=cube.assign(temperature=cube["temperature"] + np.float32(warming)),
        bias=landscape.raster("effort"),
        records=_at_cells(records, landscape, land.index[rows], for_records),
        surveys=_at_cells(surveys, landscape, surveyed.index, for_surveys),
        species=species,
        niches=truth.describe(species),
        abundance=pd.Series(truth.abundance, species, name="abundance"),
        _truth=truth,
    )


def _at_cells(
    table: pd.DataFrame, landscape: Landscape, cells: pd.Index, rng: np.random.Generator
) -> gpd.GeoDataFrame:
    jitter = rng.uniform(-0.49, 0.49, (2, len(cells))) * landscape.geobox.affine.a
    x, y = landscape.centres(cells.to_numpy()) + jitter
    located = gpd.GeoDataFrame(table, geometry=gpd.points_from_xy(x, y), crs=CRS)
    located.attrs["dropped"] = []
    return located


def _require(name: str, value: float, least: float, most: float = np.inf) -> None:
    if not least <= value <= most:
        bounds = f"at least {least:g}" if most == np.inf else f"from {least:,} to {most:,}"
        raise ValueError(f"Expected {name} to be {bounds}, found {value:,}.")
