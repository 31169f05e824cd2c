"""Valid ranges and flags, which NetCDF declares as attributes and GeoTIFF copies as tags."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np

from sdmkit.core.legends import legend_text
from sdmkit.core.missing import HUGE, Coding
from sdmkit.data.rasters.classes import ClassList

type Tags = Mapping[Hashable, object]

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


def numbers_in(tags: Tags, name: str, dtype: np.dtype) -> list[float]:
    """The numbers in an attribute or a tag. They are unsigned if cells of ``dtype`` are."""
    value = tags.get(name, ())
    numbers = np.ravel(np.asarray(value))
    if numbers.dtype.kind not in "iuf":
        return [float(number) for number in _NUMBER.findall(str(value))]
    if numbers.dtype.kind == "i" and dtype.kind == "u" and (numbers < 0).any():
        numbers = numbers.astype(dtype)
    return numbers.astype(float).tolist()


def with_valid_range(coding: Coding, tags: Tags, dtype: np.dtype) -> Coding:
    """The coding of cells stored as ``dtype``, with the limits and the fill flags in ``tags``."""
    limits = numbers_in(tags, "valid_range", dtype)
    lowest = max([-HUGE, *numbers_in(tags, "valid_min", dtype), *limits[:1]])
    highest = min([HUGE, *numbers_in(tags, "valid_max", dtype), *limits[1:2]])
    given = [tags[name] for name in ("valid_range", "valid_min", "valid_max") if name in tags]
    limit_type = np.asarray(given[0]).dtype if given else dtype
    if _is_in_scaled_units((lowest, highest), limit_type, coding, dtype):
        ends = sorted((limit - coding.offset) / coding.scale for limit in (lowest, highest))
        lowest, highest = max(ends[0] - 0.5, -HUGE), min(ends[1] + 0.5, HUGE)
    elif dtype.kind == "f" and limit_type == np.int16:  # left from before the cells were unpacked
        lowest, highest = -HUGE, HUGE
    if not lowest < highest:
        return coding
    coding = replace(coding, valid_range=(lowest, highest))
    if given and (lowest, highest) != (-HUGE, HUGE):
        # The file says which numbers are real, so only the clearest codes are still looked for.
        coding = replace(coding, suspects=tuple(code for code in coding.suspects if code <= -999))
    flags = numbers_in(tags, "flag_values", dtype)
    if flag_list(coding, tags, dtype):
        return coding
    return replace(coding, nodata=(*coding.nodata, *flags)) if "flag_masks" not in tags else coding


def _is_in_scaled_units(
    limits: tuple[float, float], limit_type: np.dtype, coding: Coding, dtype: np.dtype
) -> bool:
    """Limits of the cells' own type refer to stored numbers. In text, only their size can tell."""
    given = [limit for limit in limits if abs(limit) < HUGE]
    if not given or dtype.kind not in "iu" or limit_type.kind in "iu" or not 0 < coding.scale < 1:
        return False
    cells = np.iinfo(dtype)
    can_be_stored = (
        cells.min <= (limit - coding.offset) / coding.scale <= cells.max for limit in given
    )
    return any(limit % 1 for limit in given) or all(can_be_stored)


def flag_list(coding: Coding, tags: Tags, dtype: np.dtype) -> ClassList | None:
    """The flags, if they may be the layer's classes.

    In a quantity, which may have a scale or a range of its own, flags mark gaps such as "cloud".
    """
    flags = numbers_in(tags, "flag_values", dtype)
    lowest, highest = coding.valid_range
    is_scaled = (coding.scale, coding.offset) != (1, 0)
    if is_scaled or "flag_masks" in tags or not any(lowest <= flag <= highest for flag in flags):
        return None
    meanings = tags.get("flag_meanings", "")
    labels = meanings if isinstance(meanings, list) else str(meanings).split()
    legend = legend_text(flags, labels) if len(labels) == len(flags) else None
    return ClassList("flags", tuple(flags), legend)
