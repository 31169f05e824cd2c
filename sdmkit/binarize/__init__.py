"""From any model's predictions to presence and absence."""

from sdmkit.binarize.maxexp.estimators import SSE, MaxExp
from sdmkit.binarize.thresholds import (
    ConformalThreshold,
    FixedThreshold,
    GlobalThreshold,
    PrevalenceThreshold,
    SpeciesThreshold,
    TopK,
)

__all__ = [
    "SSE",
    "ConformalThreshold",
    "FixedThreshold",
    "GlobalThreshold",
    "MaxExp",
    "PrevalenceThreshold",
    "SpeciesThreshold",
    "TopK",
]
