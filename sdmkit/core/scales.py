"""The scales that a result can be on."""

from typing import Any

SUITABILITY_SCALES = ("cloglog", "logistic", "raw", "link")


def scale_of(predicted: Any) -> str | None:
    """A suitability scale, ``"probability"``, ``"presence"`` and so on; None if unlabelled."""
    return getattr(predicted, "attrs", {}).get("scale")
