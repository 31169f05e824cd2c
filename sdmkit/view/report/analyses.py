"""The analyses behind a report."""

from contextlib import suppress
from dataclasses import dataclass, field
from math import isqrt
from typing import Any

import dask
import numpy as np
import pandas as pd
import xarray as xr

from sdmkit.analysis.explaining.mess import mess
from sdmkit.analysis.maps.change import change_areas, range_change
from sdmkit.analysis.maps.richness import range_sizes, richness
from sdmkit.analysis.scoring.cross_validate import (
    cross_validate,
    describe_folds,
    fingerprint,
    identify,
)
from sdmkit.analysis.scoring.evaluate import count_records, evaluate
from sdmkit.analysis.scoring.folds import Split, as_splits
from sdmkit.binarize import FixedThreshold, MaxExp
from sdmkit.binarize.base import Binarizer
from sdmkit.binarize.rules import RuleLike, resolve_rule
from sdmkit.core.names import list_names, require_names
from sdmkit.data.rasters.areas import has_areas
from sdmkit.data.rasters.covariates import open_covariates
from sdmkit.data.rasters.grids import Grid, grid_of
from sdmkit.data.sites.sites import Sites
from sdmkit.model.inputs import covariates_at
from sdmkit.view.plot.pixels import Layers, change_codes, coarsen, stride

#: Beyond these sizes, ten more fits are too long a wait to start unasked.
AUTO_CV_SPECIES, AUTO_CV_SITES = 200, 100_000
#: The longest side of a map, and the most predictions behind all maps together.
MAP_PIXELS, MAP_VALUES = 500, 200_000_000


@dataclass
class Validation:
    """Scores on folds and on surveys. ``skipped`` says why there are none on folds."""

    scores: pd.DataFrame | None = None
    splits: list[Split] | None = None
    skipped: str = ""
    surveys: pd.DataFrame | None = None
    #: What the thresholds on the surveys do, in words.
    survey_rule: str = ""
    #: Probabilities at the surveys, and what was found there.
    predicted: Any = None
    observed: Any = None

    def cross_validate(
        self, model: Any, sites: Sites, cv: Any, rule: RuleLike, progress: bool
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

    def adopt(self, scores: Any, model: Any, sites: Sites, cv: Any) -> None:
        """Take the user's scores, and their folds if ``cv`` or their number gives the very same."""
        columns = getattr(scores, "columns", ())
        needed = ["fold", "species", "records"]
        require_names(needed, columns, "columns of scores from cross_validate")
        require_names(scores["species"].unique(), sites.species, "species of scores in the sites")
        if (scored := scores.attrs.get("estimator")) not in (None, identify(model)):
            raise ValueError(f"Expected scores of {identify(model)}, found those of {scored}.")
        if not np.allclose(count_records(sites).loc[scores["species"]], scores["records"]):
            raise ValueError("Expected scores on these sites, found other numbers of records.")
        self.scores = scores
        with suppress(ValueError):  # The map of folds is an extra.
            splits = as_splits(
                scores["fold"].nunique() if isinstance(cv, str | bool) else cv, sites
            )
            self.splits = splits if fingerprint(splits) == scores.attrs.get("folds") else None

    def score_surveys(
        self, model: Any, sites: Sites, surveys: Any, cube: Any, rule: RuleLike
    ) -> None:
        if not isinstance(surveys, pd.DataFrame):
            raise ValueError(f"Expected a table from read_surveys, found {type(surveys).__name__}.")
        if cube is None and not set(model.schema_.covariates) <= set(surveys.columns):
            raise ValueError("Expected cube=, or surveys with a column for each covariate.")
        self.predicted = model.predict_proba(
            covariates_at(surveys if cube is None else cube, surveys)
        )
        # A covariate of 0 and 1 would pass for a species.
        self.observed = surveys.drop(columns=list(model.schema_.covariates), errors="ignore")
        self.surveys = evaluate(self.predicted, self.observed, threshold=rule, records=sites)
        self.survey_rule = resolve_rule(rule).aim


@dataclass
class Maps:
    """Everything drawn from the rasters, at every ``step``-th cell of ``grid``."""

    grid: Grid
    step: int
    binarizer: Any
    layers: dict[str, Layers] = field(default_factory=dict)
    #: By period: the richness, and the result of `mess`.
    richness: dict[str, Any] = field(default_factory=dict)
    novelty: dict[str, Any] = field(default_factory=dict)
    areas: pd.DataFrame = field(default_factory=pd.DataFrame)

    @classmethod
    def compute(
        cls, model: Any, sites: Sites, cube: Any, future: Any, binarizer: Any, shown: pd.Index
    ) -> Maps:
        pixels = min(MAP_PIXELS, isqrt(MAP_VALUES // len(model.species_)))
        maps = cls(grid_of(cube), stride(cube, pixels), binarizer)
        cubes = {"present": cube}
        if future is not None:
            cubes["future"] = open_cube(model, future, like=cube)
        # The covariates are cut down first, so a continent costs no more predictions than a county.
        small = {period: _sample(model, each, pixels) for period, each in cubes.items()}
        probability = {period: model.predict_proba(each) for period, each in small.items()}
        rule = _for_all_periods(binarizer, probability["present"])
        ranges: dict[str, Any] = {
            period: rule.transform(each) for period, each in probability.items()
        }
        options = {"species": shown, "check_units": False}  # Checked just above.
        layers = {
            "suitability": model.predict(small["present"], **options),
            "range": ranges["present"].sel(species=list(shown)),
        }
        if model.n_members_ > 1:
            layers["ensemble spread"] = model.predict_spread(small["present"], **options)
        change = range_change(*ranges.values()) if future is not None else None
        if change is not None:
            layers["future suitability"] = model.predict(small["future"], **options)
            layers["range change"] = change_codes(change).sel(species=list(shown))
        plain = [name for name, dims in model.schema_.layout.items() if not dims]
        novelty = {p: mess(each, sites, covariates=plain) for p, each in small.items() if plain}
        # Uncalibrated probabilities may be far too low to add up.
        summed = ranges if model.calibration_ == "records" else probability
        totals = {period: richness(each) for period, each in summed.items()}
        sizes = range_sizes(ranges["present"]) if has_areas(maps.grid) else None
        layers, maps.richness, maps.novelty, sizes = dask.compute(layers, totals, novelty, sizes)
        maps.layers = {label: Layers.of(layer, pixels) for label, layer in layers.items()}
        if sizes is not None:
            maps.areas["range km²"] = sizes["km2"].to_series().round().astype("Int64")
            if change is not None:
                percent = change_areas(change).set_index("species")["percent"]
                maps.areas["range change %"] = percent.round().astype("Int64")
        return maps

    def novel_percent(self, period: str) -> float:
        similarity = self.novelty[period]["mess"].to_numpy()
        return 100 * (similarity < 0).sum() / max(np.isfinite(similarity).sum(), 1)


def open_cube(model: Any, source: Any, like: Any = None) -> Any:
    """Files do not say which layers are categories, and those must not be interpolated."""
    return open_covariates(source, categorical=model.schema_.categorical, like=like)


def _for_all_periods(binarizer: Binarizer, present: xr.DataArray) -> Binarizer:
    """The macro form would lower its thresholds for a worse future, and so hide a decline."""
    if isinstance(binarizer, MaxExp) and binarizer.average == "macro":
        return FixedThreshold(binarizer.thresholds(present))
    return binarizer


def _sample(model: Any, cube: Any, pixels: int) -> Any:
    layout = model.schema_.layout
    require_names(layout, cube.data_vars, "covariates")
    own = {"y", "x"}.union(*layout.values())
    if others := [dim for dim in cube[list(layout)].dims if dim not in own]:
        raise ValueError(
            f"Expected a cube of one time, found the dimension {list_names(others)}. "
            "Select along it first, with .sel() or .isel()."
        )
    return coarsen(cube[list(layout)], pixels).compute()
