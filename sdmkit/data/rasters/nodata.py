"""From stored numbers to covariate values: nodata, undeclared sentinels, scale and offset."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

#: No measurement is this large. It covers ±3.4e38, −1.7e308, 1e20 and NetCDF's default fill.
HUGE = 1e19
SENTINELS = (9999, -999, -999.9, -9999, -9999.9, -32767, -32768, -99999, -999999)
INT32_SENTINELS = (-(2**31), -(2**31) + 1)

#: Gives values from across a layer. It is called only when a block holds a sentinel.
type Sample = Callable[[], np.ndarray]


@dataclass(frozen=True)
class Coding:
    """How a layer stores its values. ``guess`` allows undeclared sentinels."""

    nodata: tuple[float, ...] = ()
    scale: float = 1.0
    offset: float = 0.0
    guess: bool = True
    valid: tuple[float, float] = (-HUGE, HUGE)

    def decode(self, raw: np.ndarray, dtype: type, sample: Sample | None = None) -> np.ndarray:
        """A new array of ``dtype`` with NaN for missing."""
        with np.errstate(over="ignore", invalid="ignore"):
            if (self.scale, self.offset) == (1, 0):
                values: np.ndarray = raw.astype(dtype)
            else:
                values = (raw.astype(np.float64) * self.scale + self.offset).astype(dtype)
            if raw.size == 0 or raw.dtype.kind == "b":
                return values
            low, high = np.fmin.reduce(raw, axis=None), np.fmax.reduce(raw, axis=None)
            lowest, highest = self._valid(raw.dtype)
            if low < lowest:
                np.putmask(values, raw < lowest, np.nan)
            if high > highest:
                np.putmask(values, raw > highest, np.nan)
            for code in self._declared(raw.dtype):
                if low <= code <= high and abs(code) < HUGE:
                    np.putmask(values, raw == code, np.nan)
            for code in self._suspects(raw.dtype):
                if low <= code <= high:
                    found = raw == code
                    if found.any() and self._is_sentinel(code, sample):
                        np.putmask(values, found, np.nan)
        return values

    def _valid(self, dtype: np.dtype) -> tuple[float, float]:
        if dtype.kind != "f":
            return self.valid
        # In float16 a wider limit would round to infinity, which would then pass as a value.
        largest = float(np.finfo(dtype).max)
        return max(self.valid[0], -largest), min(self.valid[1], largest)

    def _declared(self, dtype: np.dtype) -> list[float]:
        # Python numbers compare in the array's own precision, as the writer rounded them.
        return [int(c) if dtype.kind != "f" and c % 1 == 0 else float(c) for c in self.nodata]

    def _suspects(self, dtype: np.dtype) -> list[float]:
        if not self.guess:
            return []
        codes: list[float] = [*SENTINELS, *INT32_SENTINELS]
        if dtype.kind in "iu" and not self.nodata:
            codes += [np.iinfo(dtype).max] + ([-128] if dtype == np.int8 else [])
        return [code for code in codes if code not in self.nodata]

    def _is_sentinel(self, code: float, sample: Sample | None) -> bool:
        """A sentinel stands apart from the layer's values; a real extreme is approached by them."""
        customary = code <= -9999
        if sample is None:
            return customary
        values = sample()
        others = values[np.abs(values.astype(np.float64)) < HUGE]
        for known in self._declared(values.dtype) + self._suspects(values.dtype):
            others = others[others != known]
        if others.size == 0:
            return code != 255
        low, high = float(others.min()), float(others.max())
        if low < code < high:
            # Among real values, a sentinel shows as a spike.
            near = int((np.abs(others - np.float64(code)) < 0.01 * abs(code)).sum())
            return code < 0 and int((values == code).sum()) > max(10 * near, 10)
        gap = max(low - code, code - high)
        if code < 0:
            return gap > (0.01 if customary else 0.5) * -code
        # The top of an integer type is often a saturated reading, or "yes" in a 0/255 mask.
        return gap > (high - low) / 2 and (high > low or code != 255)
