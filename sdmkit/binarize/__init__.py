"""From any model's predictions to presence and absence."""

from sdmkit.binarize.comparison import compare_binarizers, score_presence
from sdmkit.binarize.maxexp import SSE, MaxExp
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
    "compare_binarizers",
    "score_presence",
]
