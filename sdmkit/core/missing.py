"""The one rule for which numbers are missing values, for tables, rasters and every model."""

import numpy as np

#: No measurement is this large. It covers ±3.4e38, −1.7e308, 1e20 and NetCDF's default fill.
HUGE = 1e19
#: The codes that programs write for nodata.
NODATA_CODES = (-9999, -9999.9, -32767, -32768, -99999, -999999, -(2**31), -(2**31) + 1)


def is_missing(values: np.ndarray, lowest: float = np.inf) -> np.ndarray:
    """Where numbers are NaN, infinite, huge, or a code for nodata.

    If real values are known to reach down to ``lowest``, as depths of the sea or coordinates may,
    then a code above it is a real value too.
    """
    missing = ~is_ordinary(values)
    codes = is_nodata_code(values)
    if codes.any():
        missing |= codes & (values < lowest)
    return missing


def is_ordinary(values: np.ndarray) -> np.ndarray:
    """Where numbers are finite and of a size that a measurement can have."""
    # A Python float would be compared in float16's own precision, where HUGE is infinite.
    return np.abs(values) < np.float32(HUGE)


def is_nodata_code(values: np.ndarray) -> np.ndarray:
    # Most layers have no value this low, and one comparison is much faster than the search.
    suspect = values <= np.float32(max(NODATA_CODES))
    if suspect.any():
        codes = np.array(NODATA_CODES, np.result_type(values, np.float32))
        suspect[suspect] = np.isin(values[suspect], codes)
    return suspect
