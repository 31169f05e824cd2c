"""Checks of arguments and values, which raise an error that says what was expected."""

from collections.abc import Collection

import numpy as np

from sdmkit.core.names import list_names


def require_count(name: str, value: object, least: int = 1) -> None:
    if not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"Expected a whole number from {least} as {name}, found {value!r}.")


def require_option(name: str, value: object, options: Collection[str]) -> None:
    if not (isinstance(value, str) and value in options):
        raise ValueError(f"Expected {name} to be one of {list_names(options)}, found {value!r}.")


def require_unit_range(values: np.ndarray) -> None:
    """Raise unless every value is from 0 to 1, or NaN."""
    lowest = np.fmin.reduce(values, axis=None, initial=0)
    highest = np.fmax.reduce(values, axis=None, initial=0)
    if lowest < 0 or highest > 1:
        raise ValueError(
            f"Expected values between 0 and 1, found {lowest if lowest < 0 else highest:.9g}. "
            "Use predict_proba, rescale percentages, and turn nodata codes into NaN."
        )


def require_binary(values: np.ndarray, kind: str, remedy: str) -> None:
    other = ~is_binary(values)
    if other.any():
        raise ValueError(f"Expected {kind} of 0, 1 or NaN, found {values[other][0]:g}. {remedy}")


def is_binary(values: np.ndarray) -> np.ndarray:
    return (values == 0) | (values == 1) | np.isnan(values)
