"""Pictures of data, models and results. Each takes ``ax=`` and returns matplotlib axes."""

from sdmkit.view.plot.charts import (
    calibration,
    correlation,
    history,
    importance,
    prevalence,
    response_curves,
    roc,
    scores,
)
from sdmkit.view.plot.interactive_map import interactive
from sdmkit.view.plot.maps import change, folds, mess, ranges, richness, suitability

__all__ = [
    "calibration",
    "change",
    "correlation",
    "folds",
    "history",
    "importance",
    "interactive",
    "mess",
    "prevalence",
    "ranges",
    "response_curves",
    "richness",
    "roc",
    "scores",
    "suitability",
]
