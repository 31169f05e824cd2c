"""Species distribution modelling with DeepMaxent and MaxExp."""

from sdmkit import _inside_r
lazy import sdmkit.r as r
lazy from sdmkit.analysis.explaining.collinearity import collinearity
lazy from sdmkit.analysis.explaining.importance import importance
lazy from sdmkit.analysis.explaining.mess import mess
lazy from sdmkit.analysis.explaining.responses import response_curves
lazy from sdmkit.analysis.maps.change import change_areas, range_change
lazy from sdmkit.analysis.maps.richness import range_sizes, richness
lazy from sdmkit.analysis.scoring.binarizers import compare_binarizers, score_presence
lazy from sdmkit.analysis.scoring.compare import compare, tune
lazy from sdmkit.analysis.scoring.cross_validate import cross_validate
lazy from sdmkit.analysis.scoring.evaluate import by_abundance, evaluate
lazy from sdmkit.analysis.scoring.folds import SpatialBlockCV
lazy from sdmkit.binarize import (
    SSE,
    ConformalThreshold,
    FixedThreshold,
    GlobalThreshold,
    MaxExp,
    PrevalenceThreshold,
    SpeciesThreshold,
    TopK,
)
lazy from sdmkit.data.examples import catalog
lazy from sdmkit.data.examples.simulation import simulate
lazy from sdmkit.data.rasters.accessible import accessible_area
lazy from sdmkit.data.rasters.areas import cell_areas
lazy from sdmkit.data.rasters.covariates import open_covariates
lazy from sdmkit.data.rasters.extraction import extract
lazy from sdmkit.data.records.occurrences import read_occurrences
lazy from sdmkit.data.records.surveys import read_surveys
lazy from sdmkit.data.records.thinning import thin
lazy from sdmkit.data.results.open import open_result
lazy from sdmkit.data.results.write import write
lazy from sdmkit.data.sites.from_cube import sample_sites
lazy from sdmkit.data.sites.sites import Sites
lazy from sdmkit.model.base import SpeciesModel
lazy from sdmkit.model.calibration import Calibration
lazy from sdmkit.model.deepmaxent.estimator import DeepMaxent, load_model
lazy from sdmkit.view import plot
lazy from sdmkit.view.describe import describe
lazy from sdmkit.view.report.report import report

__version__ = "0.2.0"

__all__ = [
    "SSE",
    "Calibration",
    "ConformalThreshold",
    "DeepMaxent",
    "FixedThreshold",
    "GlobalThreshold",
    "MaxExp",
    "PrevalenceThreshold",
    "Sites",
    "SpatialBlockCV",
    "SpeciesModel",
    "SpeciesThreshold",
    "TopK",
    "accessible_area",
    "by_abundance",
    "catalog",
    "cell_areas",
    "change_areas",
    "collinearity",
    "compare",
    "compare_binarizers",
    "cross_validate",
    "describe",
    "evaluate",
    "extract",
    "importance",
    "load_model",
    "mess",
    "open_covariates",
    "open_result",
    "plot",
    "r",
    "range_change",
    "range_sizes",
    "read_occurrences",
    "read_surveys",
    "report",
    "response_curves",
    "richness",
    "sample_sites",
    "score_presence",
    "simulate",
    "thin",
    "tune",
    "write",
]

_inside_r.shield_torch()
