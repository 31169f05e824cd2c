"""Which columns of a table of records are covariates, when the user names none."""

import re
import warnings
from collections.abc import Collection, Hashable
from typing import Literal

import numpy as np
import pandas as pd

from sdmkit.core.names import list_names
from sdmkit.data.records.columns import coordinate_lookalikes, is_bookkeeping, name_key, role_of
from sdmkit.data.records.numbers import share_of_numbers, to_numbers

#: Names that tools give to folds and splits. With fractions, as in ``cv``, they are measurements.
_SPLITS = re.compile(
    r"(part|(spatial|cv)?blocks?|cv|split|set|subset|run|cluster)\d*"
    r"|(is)?(train|training|test|testing|validation|calibration|holdout)|traintest|pa\d+"
)
_WEIGHTS = re.compile(r"(case|sample)?(weights?|wts?)|random")
#: In fewer rows, a measurement may look like a row number by chance.
_FEWEST_NUMBERED_ROWS = 10


def find_covariates(
    table: pd.DataFrame, used: Collection[Hashable], categories: Collection[Hashable]
) -> list[Hashable]:
    """The columns of numbers or categories that are not ``used``, ids, folds, places or dates."""
    paired = coordinate_lookalikes(table.columns)
    has_month = "month" in map(name_key, table.columns)
    kinds: dict[Hashable, str] = {}
    for name, column in table.items():
        if name in categories:
            kinds[name] = "covariate"
        elif name not in used and column.dtype.name != "geometry":
            is_coordinate = name in paired and not is_bookkeeping(name)
            kinds[name] = "unusable" if is_coordinate else _kind(column, has_month)
    found = [name for name in kinds if kinds[name] == "covariate"]
    left_out = [name for name in kinds if kinds[name] == "unusable"]
    doubtful = [name for name in kinds if kinds[name] == "doubtful"]
    if doubtful:
        raise ValueError(
            f"Cannot tell whether to use {list_names(doubtful)} as covariates: such columns may "
            "also be ids, folds, weights or times. List the columns to use in covariates=."
            + (f" The other covariates are {list_names(found)}." if found else "")
        )
    if left_out and found:
        warnings.warn(
            f"Left out {list_names(left_out)} as text, dates, ids, coordinates or empty. Name "
            "covariates in covariates= or categorical= to use them or to quiet this.",
            stacklevel=4,
        )
    return found


def _kind(
    column: pd.Series, has_month: bool
) -> Literal["covariate", "bookkeeping", "unusable", "doubtful"]:
    key, role = name_key(column.name), role_of(column.name)
    is_numeric = column.dtype.kind in "iufb"
    if is_bookkeeping(column.name):
        if not is_numeric or column.nunique() < 2:
            return "bookkeeping"
        if role == "year" or key == "month" or (key == "day" and has_month):
            return "unusable"
        # Such as the length of the day, the time since a fire, or an index of wetness.
        is_measured = role in ("calendar", "clock") or (role == "id" and not _is_whole(column))
        return "doubtful" if is_measured else "bookkeeping"
    if column.dtype.kind in "mM" or column.isna().all():
        return "unusable"
    if role == "visit" and (is_numeric or column.dtype == "category") and column.nunique() > 1:
        return "doubtful"
    if column.dtype == "category":
        if len(column) >= _FEWEST_NUMBERED_ROWS and column.is_unique:
            return "unusable"
        return "doubtful" if _SPLITS.fullmatch(key) else "covariate"
    if not is_numeric:  # where a few cells are typing errors, reading it will name them
        return "covariate" if share_of_numbers(column) >= 0.5 else "unusable"
    if _WEIGHTS.fullmatch(key):
        return "doubtful"
    if not _is_whole(column):
        return "covariate"
    if _SPLITS.fullmatch(key) and column.nunique() <= 20:
        return "doubtful"
    numbers = to_numbers(column)
    if len(numbers) < _FEWEST_NUMBERED_ROWS or not column.is_unique:
        return "covariate"
    if numbers.min() in (0, 1) and np.ptp(numbers) == len(numbers) - 1:
        return "unusable"
    # An id rises from row to row, but so does the elevation in a table that is sorted by it.
    is_serial = np.ptp(numbers) == len(numbers) - 1 or (np.diff(numbers) > 0).all()
    return "doubtful" if is_serial else "covariate"


def _is_whole(column: pd.Series) -> bool:
    numbers = to_numbers(column.dropna())
    return bool((numbers == np.rint(numbers)).all())
