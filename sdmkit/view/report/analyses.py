"""The analyses behind a report."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from math import isqrt
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from sdmkit.analysis.explaining.mess import mess
from sdmkit.analysis.maps.change import KINDS, percent_change, range_change
from sdmkit.analysis.maps.richness import range_sizes, richness
from sdmkit.analysis.scoring.cross_validate import (
    cross_validate,
    describe_folds,
    fingerprint,
    identify,
)
from sdmkit.analysis.scoring.evaluate import count_records, evaluate
from sdmkit.analysis.scoring.folds import Folds, Split, as_splits
from sdmkit.binarize import FixedThreshold, MaxExp
from sdmkit.binarize.base import Binarizer
from sdmkit.binarize.rules import Rule, RuleLike, resolve_rule
from sdmkit.core.cores import compute
from sdmkit.core.names import list_names, require_names
from sdmkit.core.types import FilePath, Raster
from sdmkit.data.rasters.areas import has_areas
from sdmkit.data.rasters.covariates import open_covariates
from sdmkit.data.rasters.grids import Grid, grid_of
from sdmkit.data.sites.sites import Sites
from sdmkit.model.base import SpeciesModel
from sdmkit.model.inputs import covariates_at
from sdmkit.view.plot.pixels import Layers, as_raster, change_codes, coarsen, stride

#: Folds, False for none, or "auto" for the default folds if the data are small enough.
type ReportFolds = Folds | Literal["auto", False]
#: A cube, or anything that `open_covariates` accepts.
type CubeSource = Raster | FilePath | Iterable[FilePath] | Mapping[str, Raster | FilePath]

#: Beyond these sizes, ten more fits take so long that they run only on request.
AUTO_CV_SPECIES, AUTO_CV_SITES = 200, 100_000
#: The longest side of a map, and the most predictions behind all maps together.
MAP_PIXELS, MAP_VALUES = 500, 200_000_000


@dataclass
class SurveyTest:
    """Probabilities at the surveys, what was found there, and the scores under a threshold rule."""

    predicted: pd.DataFrame
    observed: pd.DataFrame
    scores: pd.DataFrame
    rule: Rule


@dataclass
class Validation:
    """Scores on folds and on surveys. ``skipped`` says why there are none on folds."""

    scores: pd.DataFrame | None = None
    splits: list[Split] | None = None
    skipped: str = ""
    surveys: SurveyTest | None = None

    @property
    def survey_scores(self) -> pd.DataFrame | None:
        return None if self.surveys is None else self.surveys.scores

    def cross_validate(
        self, model: SpeciesModel, sites: Sites, cv: ReportFolds, rule: RuleLike, progress: bool
    ) -> None:
        automatic = isinstance(cv, str) and cv == "auto"
        if cv is False:
            self.skipped = "it was not asked for"
        elif automatic and (len(sites.species) > AUTO_CV_SPECIES or len(sites) > AUTO_CV_SITES):
            self.skipped = "data of this size are refitted only on request. Pass cv= or scores="
        else:
            cv = None if automatic else cv
            try:
                splits = as_splits(cv, sites)
                self.scores = cross_validate(
                    model, sites, splits, threshold=rule, progress=progress
                )
            except ValueError as error:
                if not automatic:
                    raise
                self.skipped = f"the default folds do not suit these sites. {error}".rstrip(".")
            else:
                self.splits, self.scores.attrs["cv"] = splits, describe_folds(cv, len(splits))

    def adopt(
        self, scores: pd.DataFrame, model: SpeciesModel, sites: Sites, cv: ReportFolds
    ) -> None:
        """Take the user's scores. Their folds are kept too, if the same ones can be made again."""
        columns = getattr(scores, "columns", ())
        needed = ["fold", "species", "records"]
        require_names(needed, columns, "columns of scores from cross_validate")
        require_names(scores["species"].unique(), sites.species, "species of scores in the sites")
        scored = scores.attrs.get("estimator")
        if scored not in (None, identify(model)):
            raise ValueError(f"Expected scores of {identify(model)}, found those of {scored}.")
        if not np.allclose(count_records(sites).loc[scores["species"]], scores["records"]):
            raise ValueError("Expected scores on these sites, found other numbers of records.")
        self.scores = scores
        with suppress(ValueError):  # The map of folds is an extra.
            folds = scores["fold"].nunique() if isinstance(cv, str | bool) else cv
            splits = as_splits(folds, sites)
            self.splits = splits if fingerprint(splits) == scores.attrs.get("folds") else None

    def score_surveys(
        self,
        model: SpeciesModel,
        sites: Sites,
        surveys: pd.DataFrame,
        cube: xr.Dataset | None,
        rule: RuleLike,
    ) -> None:
        if not isinstance(surveys, pd.DataFrame):
            raise ValueError(f"Expected a table from read_surveys, found {type(surveys).__name__}.")
        if cube is None and not set(model.schema_.covariates) <= set(surveys.columns):
            raise ValueError("Expected cube=, or surveys with a column for each covariate.")
        covariates = covariates_at(surveys if cube is None else cube, surveys)
        predicted = model.predict_proba(covariates)
        # A covariate of 0 and 1 would be taken for a species.
        observed = surveys.drop(columns=list(model.schema_.covariates), errors="ignore")
        scores = evaluate(predicted, observed, threshold=rule, records=sites)
        self.surveys = SurveyTest(predicted, observed, scores, resolve_rule(rule))


@dataclass
class Maps:
    """Everything drawn from the rasters, at every ``step``-th cell of ``grid``."""

    grid: Grid
    step: int
    binarizer: Binarizer
    layers: dict[str, Layers] = field(default_factory=dict)
    #: By period: the richness, and the result of `mess`.
    richness: dict[str, xr.DataArray] = field(default_factory=dict)
    novelty: dict[str, xr.Dataset] = field(default_factory=dict)
    areas: pd.DataFrame = field(default_factory=pd.DataFrame)

    @classmethod
    def compute(
        cls,
        model: SpeciesModel,
        sites: Sites,
        cube: xr.Dataset,
        future: CubeSource | None,
        binarizer: Binarizer,
        shown: pd.Index,
    ) -> Maps:
        pixels = min(MAP_PIXELS, isqrt(MAP_VALUES // len(model.species_)))
        maps = cls(grid_of(cube), stride(cube, pixels), binarizer)
        cubes = {"present": cube}
        if future is not None:
            cubes["future"] = open_cube(model, future, like=cube)
        # The covariates are sampled first, so that the size of the raster does not matter.
        samples = {period: _sample(model, each, pixels) for period, each in cubes.items()}
        probability = {
            period: as_raster(model.predict_proba(each)) for period, each in samples.items()
        }
        rule = _for_all_periods(binarizer, probability["present"])
        ranges = {period: as_raster(rule.transform(each)) for period, each in probability.items()}
        change = None if future is None else range_change(ranges["present"], ranges["future"])
        layers = _species_layers(model, samples, ranges["present"], change, shown)
        plain = [name for name, dims in model.schema_.layout.items() if not dims]
        novelty = {
            period: mess(each, sites, covariates=plain) for period, each in samples.items() if plain
        }
        # Uncalibrated probabilities may be far too low to add up.
        summed = ranges if model.calibration_ == "records" else probability
        totals = {period: richness(each) for period, each in summed.items()}
        areas = _areas(ranges["present"], change) if has_areas(maps.grid) else {}
        # In one run, so that each period is predicted only once.
        layers, maps.richness, maps.novelty, areas = compute(layers, totals, novelty, areas)
        maps.layers = {label: Layers.of(layer, pixels) for label, layer in layers.items()}
        for label, values in areas.items():
            maps.areas[label] = values.to_series().round().astype("Int64")
        return maps

    def novel_percent(self, period: str) -> float:
        similarity = self.novelty[period]["mess"].to_numpy()
        return 100 * (similarity < 0).sum() / max(np.isfinite(similarity).sum(), 1)


def open_cube(
    model: SpeciesModel, source: CubeSource, like: xr.Dataset | None = None
) -> xr.Dataset:
    """Files do not say which layers are categories, and those must not be interpolated."""
    return open_covariates(source, categorical=model.schema_.categorical, like=like)


def _for_all_periods(binarizer: Binarizer, present: xr.DataArray) -> Binarizer:
    """The macro form would lower its thresholds for a worse future, and so hide a decline."""
    if isinstance(binarizer, MaxExp) and binarizer.average == "macro":
        return FixedThreshold(binarizer.thresholds(present))
    return binarizer


def _species_layers(
    model: SpeciesModel,
    samples: Mapping[str, xr.Dataset],
    ranges: xr.DataArray,
    change: xr.Dataset | None,
    shown: pd.Index,
) -> dict[str, xr.DataArray]:
    """The lazy maps of the species that are shown. Their units have been checked already."""
    present = samples["present"]
    layers = {
        "suitability": model.predict(present, species=shown, check_units=False),
        "range": ranges.sel(species=list(shown)),
    }
    if model.n_members_ > 1:
        layers["ensemble spread"] = model.predict_spread(present, species=shown, check_units=False)
    if change is not None:
        future = samples["future"]
        layers["future suitability"] = model.predict(future, species=shown, check_units=False)
        layers["range change"] = change_codes(change).sel(species=list(shown))
    return {label: as_raster(layer) for label, layer in layers.items()}


def _areas(ranges: xr.DataArray, change: xr.Dataset | None) -> dict[str, xr.DataArray]:
    areas = {"range km²": range_sizes(ranges)["km2"]}
    if change is not None:
        areas["range change %"] = percent_change(*(change[f"{kind}_km2"] for kind in KINDS))
    return areas


def _sample(model: SpeciesModel, cube: xr.Dataset, pixels: int) -> xr.Dataset:
    layout = model.schema_.layout
    require_names(layout, cube.data_vars, "covariates")
    own = {"y", "x"}.union(*layout.values())
    others = [dim for dim in cube[list(layout)].dims if dim not in own]
    if others:
        raise ValueError(
            f"Expected a cube of one time, found the dimension {list_names(others)}. "
            "Select along it first, with .sel() or .isel()."
        )
    return coarsen(cube[list(layout)], pixels).compute()
