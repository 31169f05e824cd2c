"""The one rule for which numbers are missing values, for tables, rasters and every model."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from sdmkit.core.legends import Legend, category_text
from sdmkit.core.names import as_list

#: No measurement is this large. It covers ±3.4e38, −1.7e308, 1e20 and NetCDF's default fill.
HUGE = 1e19
#: The codes that programs write for nodata.
NODATA_CODES = (-9999, -9999.9, -32767, -32768, -99999, -999999, -(2**31), -(2**31) + 1)
#: Numbers that some files use for nodata without declaring it, and others as real values.
SUSPECT_LOWS = (-999, -999.9)
SUSPECT_CODES = (9999, *SUSPECT_LOWS)
_NO_DATA = re.compile(r"no[ _-]?data|(missing|fill)([ _]?(value|data))?", re.IGNORECASE)

#: The argument ``nodata=``: by layer or column, the stored values that mean missing, or None.
type Nodata = Mapping[Hashable, float | Iterable[float] | None]
#: Gives stored numbers from across a layer. It is called only when a block holds a suspect code.
type Sample = Callable[[], np.ndarray]


def is_missing(values: np.ndarray, lowest: float = np.inf) -> np.ndarray:
    """Where numbers are NaN, infinite, huge, or a code for nodata.

    If real values are known to reach down to ``lowest``, as depths of the sea or coordinates may,
    then a code above it is a real value too. If they stay far above −999, that is a code as well.
    """
    missing = ~is_ordinary(values)
    codes = is_nodata_code(values)
    if codes.any():
        missing |= codes & (values < lowest)
    if SUSPECT_LOWS[0] / 2 < lowest < np.inf:
        for code in SUSPECT_LOWS:
            missing |= values == code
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


def mask_column(values: np.ndarray, name: Hashable, nodata: Nodata | None = None) -> np.ndarray:
    """A table's whole column of numbers as float64, with NaN for missing, as in a raster."""
    numbers = values if values.dtype.kind == "f" else values.astype(np.float64)
    coding = Coding().with_nodata(name, nodata or {})
    return coding.decode(numbers, np.float64, name, numbers.view)


@dataclass(frozen=True)
class Coding:
    """How the stored numbers of a layer or a column become values.

    Codes and the valid range refer to stored numbers, so the scale and the offset come last.
    """

    #: Always missing. These are Python numbers, which NumPy compares in the array's own
    #: precision, so that they are rounded as the file's writer rounded them.
    nodata: tuple[float, ...] = ()
    #: Undeclared codes, which are judged by the other values.
    suspects: tuple[float, ...] = (*NODATA_CODES, *SUSPECT_CODES)
    valid_range: tuple[float, float] = (-HUGE, HUGE)
    scale: float = 1.0
    offset: float = 0.0

    @classmethod
    def of_type(cls, dtype: np.dtype, *, declares_nodata: bool) -> Coding:
        """With the codes that may mean nodata in a layer that is stored as ``dtype``."""
        # Merged and converted files often keep a second code, but seldom the end of their type.
        if declares_nodata or dtype.kind not in "iu":
            return cls()
        lowest = (-128,) if dtype == np.int8 else ()
        return cls(suspects=(*cls.suspects, np.iinfo(dtype).max, *lowest))

    def with_nodata(self, name: Hashable, nodata: Nodata) -> Coding:
        """If ``nodata=`` has an entry for ``name``, it adds its codes and ends the search."""
        if not isinstance(nodata, Mapping):
            raise ValueError(f"Expected nodata= to map names to values, found {nodata!r}.")
        if name not in nodata:
            return self
        given = nodata[name]
        try:
            codes = as_list(given)
            numbers = tuple(np.array([code for code in codes if code is not None], float).tolist())
        except TypeError, ValueError:
            raise ValueError(
                f"Expected a number, a list of numbers or None as nodata= of {name!r}, "
                f"found {given!r}."
            ) from None
        return replace(self, nodata=self.nodata + numbers, suspects=())

    def with_legend(self, legend: Legend) -> Coding:
        """A code with a label is a real class, unless the label says that it is missing."""
        if not legend:
            return self
        gaps = [float(code) for code, label in legend.items() if _NO_DATA.fullmatch(label)]
        suspects = [code for code in self.suspects if category_text(code) not in legend]
        return replace(self, nodata=(*self.nodata, *gaps), suspects=tuple(suspects))

    def decode(
        self,
        stored: np.ndarray,
        dtype: DTypeLike,
        name: Hashable,
        sample: Sample,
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
                self._mask(values, stored, name, sample)
        return values

    def _mask(self, values: np.ndarray, stored: np.ndarray, name: Hashable, sample: Sample) -> None:
        # The two extremes rule out most codes, without a pass over the cells for each of them.
        low, high = np.fmin.reduce(stored, axis=None), np.fmax.reduce(stored, axis=None)
        lowest, highest = self._limits(stored.dtype)
        is_declared = self.valid_range != (-HUGE, HUGE)
        if is_declared and stored.dtype.kind == "f" and (low < lowest or high > highest):
            # A range that no cell lies in was copied from a file in other units.
            found = sample()
            if not ((found >= lowest) & (found <= highest)).any():
                replace(self, valid_range=(-HUGE, HUGE))._mask(values, stored, name, sample)
                return
        if low < lowest:
            np.putmask(values, stored < lowest, np.nan)
        if high > highest:
            np.putmask(values, stored > highest, np.nan)
        for code in self.nodata:
            if low <= code <= high and abs(code) < HUGE:
                np.putmask(values, stored == code, np.nan)
        for code in self.suspects:
            if low <= code <= high and lowest <= code <= highest and code not in self.nodata:
                found = stored == code
                if found.any() and self._means_nodata(code, name, sample()):
                    np.putmask(values, found, np.nan)

    def _limits(self, dtype: np.dtype) -> np.ndarray:
        """The valid range, rounded as float32 cells are. In float16, HUGE would be infinite."""
        return np.array(self.valid_range, np.float32 if dtype == np.float32 else np.float64)

    def _means_nodata(self, code: float, name: Hashable, sample: np.ndarray) -> bool:
        """A code is real if other values come close to it. If they don't, it must be a sure one."""
        lowest, highest = self._limits(sample.dtype)
        others = sample[(sample >= lowest) & (sample <= highest)]
        for known in self.nodata + self.suspects:
            others = others[others != known]
        low, high = (float(others.min()), float(others.max())) if others.size else (0.0, 0.0)
        if low < code < high:
            # Among real values, a code is far more frequent than the numbers near it.
            near = int((np.abs(others - np.float64(code)) < 0.01 * abs(code)).sum())
            return code < 0 and int((sample == code).sum()) > max(10 * near, 10)
        gap = max(low - code, code - high)
        if code in NODATA_CODES or code >= 2**31 - 1:
            return gap > 0.01 * abs(code)
        if code <= -999 and gap > -code / 2:
            return True
        is_mask = code == 255 and low == high == 0
        if is_mask or gap <= 0.1 * (high - low):
            return False
        rest = f"the other values run from {low:g} to {high:g}" if others.size else "little else"
        raise ValueError(
            f"Expected {name!r} to declare its missing values, found {code:g}, which may be a "
            f"code for nodata or a real value, and {rest}. Pass nodata={{{name!r}: {code:g}}} if "
            f"it means missing, or nodata={{{name!r}: None}} if it is real."
        )
