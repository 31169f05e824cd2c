"""From stored numbers to covariate values: codes for nodata, valid ranges, scale and offset."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from sdmkit.core.missing import HUGE, NODATA_CODES, is_ordinary

#: Numbers that files use for nodata without declaring it. The first three can be real values.
SUSPECT_CODES = (9999, -999, -999.9, *NODATA_CODES)

#: Gives stored numbers from across a layer. It is called only when a block holds a suspect code.
type Sample = Callable[[], np.ndarray]


def suspect_codes(dtype: np.dtype, *, declares_nodata: bool) -> tuple[float, ...]:
    """The numbers that may mean nodata in a layer that is stored as ``dtype``."""
    if declares_nodata or dtype.kind not in "iu":
        return SUSPECT_CODES
    lowest = (-128,) if dtype == np.int8 else ()
    return (*SUSPECT_CODES, np.iinfo(dtype).max, *lowest)


@dataclass(frozen=True)
class Coding:
    """What remains to be done to the numbers that a library reads from a layer.

    Codes and the valid range refer to stored numbers, so the scale and the offset come last.
    """

    #: Always missing. These are Python numbers, which NumPy compares in the array's own
    #: precision, so that they are rounded as the file's writer rounded them.
    nodata: tuple[float, ...] = ()
    #: Missing if they stand apart from the layer's other values.
    suspects: tuple[float, ...] = SUSPECT_CODES
    valid_range: tuple[float, float] = (-HUGE, HUGE)
    scale: float = 1.0
    offset: float = 0.0

    def decode(
        self,
        stored: np.ndarray,
        dtype: DTypeLike,
        sample: Sample | None = None,
        *,
        copy: bool = True,
    ) -> np.ndarray:
        """An array of ``dtype`` with NaN for missing. Without ``copy`` it may be ``stored``."""
        with np.errstate(over="ignore", invalid="ignore"):
            if (self.scale, self.offset) == (1, 0):
                values = stored.astype(dtype, copy=copy)
            else:
                values = np.multiply(stored, self.scale, dtype=np.float64)
                values += self.offset
                values = values.astype(dtype, copy=False)
            if stored.size and stored.dtype.kind != "b":
                self._mask(values, stored, sample)
        return values

    def _mask(self, values: np.ndarray, stored: np.ndarray, sample: Sample | None) -> None:
        # The two extremes rule out most codes, without a pass over the cells for each of them.
        low, high = np.fmin.reduce(stored, axis=None), np.fmax.reduce(stored, axis=None)
        # In float16 a Python float as large as HUGE would be infinite.
        lowest, highest = map(np.float64, self.valid_range)
        if low < lowest:
            np.putmask(values, stored < lowest, np.nan)
        if high > highest:
            np.putmask(values, stored > highest, np.nan)
        for code in self.nodata:
            if low <= code <= high and abs(code) < HUGE:
                np.putmask(values, stored == code, np.nan)
        for code in self.suspects:
            if low <= code <= high and code not in self.nodata:
                found = stored == code
                if found.any() and self._means_nodata(code, sample):
                    np.putmask(values, found, np.nan)

    def _means_nodata(self, code: float, sample: Sample | None) -> bool:
        """A code stands apart from the layer's values, while they come close to a real extreme."""
        customary = code in NODATA_CODES
        if sample is None:
            return customary
        values = sample()
        others = values[is_ordinary(values)]
        for known in self.nodata + self.suspects:
            others = others[others != known]
        if others.size == 0:
            return code != 255
        low, high = float(others.min()), float(others.max())
        if low < code < high:
            # Among real values, a code is far more frequent than the numbers near it.
            near = int((np.abs(others - np.float64(code)) < 0.01 * abs(code)).sum())
            return code < 0 and int((values == code).sum()) > max(10 * near, 10)
        gap = max(low - code, code - high)
        if code < 0:
            return gap > (0.01 if customary else 0.5) * -code
        # The top of an integer type is often a saturated reading, or "yes" in a 0/255 mask.
        return gap > (high - low) / 2 and (high > low or code != 255)
