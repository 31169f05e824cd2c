"""Species distribution modelling with DeepMaxent and MaxExp."""

from sdmkit import _inside_r
lazy import sdmkit.r as r
lazy from sdmkit.analysis.change import change_areas, range_change
lazy from sdmkit.analysis.collinearity import collinearity
lazy from sdmkit.analysis.comparison import compare, tune
lazy from sdmkit.analysis.extrapolation import mess
lazy from sdmkit.analysis.folds import SpatialBlockCV
lazy from sdmkit.analysis.importances import importance
lazy from sdmkit.analysis.metrics import by_abundance, evaluate
lazy from sdmkit.analysis.preparation import accessible_area, thin
lazy from sdmkit.analysis.responses import response_curves
lazy from sdmkit.analysis.richness import range_sizes, richness
lazy from sdmkit.analysis.validation import cross_validate
lazy from sdmkit.binarize import (
    SSE,
    ConformalThreshold,
    FixedThreshold,
    GlobalThreshold,
    MaxExp,
    PrevalenceThreshold,
    SpeciesThreshold,
    TopK,
    compare_binarizers,
    score_presence,
)
lazy from sdmkit.data import catalog
lazy from sdmkit.data.covariates import open_covariates
lazy from sdmkit.data.extraction import extract
lazy from sdmkit.data.occurrences import read_occurrences
lazy from sdmkit.data.rasters.areas import cell_areas
lazy from sdmkit.data.results import open_result
lazy from sdmkit.data.sampling import sample_sites
lazy from sdmkit.data.simulation import simulate
lazy from sdmkit.data.sites import Sites
lazy from sdmkit.data.surveys import read_surveys
lazy from sdmkit.data.writing import write
lazy from sdmkit.model.calibration import Calibration
lazy from sdmkit.model.estimator import DeepMaxent
lazy from sdmkit.model.storage import load_model
lazy from sdmkit.view import plot
lazy from sdmkit.view.reporting import report
lazy from sdmkit.view.summaries import describe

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
