"""A layer: one covariate on its own grid, which reads any window on request."""

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, Protocol

import dask.array as da
import numpy as np
import xarray as xr

from sdmkit.core.legends import parse_legend
from sdmkit.core.missing import Coding
from sdmkit.data.rasters.classes import ClassList
from sdmkit.data.rasters.grids import Grid
from sdmkit.data.snapshots import Snapshot

type Window = tuple[slice, ...]
#: Reads a band's window, without its scale. A masked array marks cells hidden by a mask band.
type Read = Callable[[int, Window], np.ndarray]

#: To judge a suspect code, this many cells are read, in this many windows.
SAMPLE_CELLS, SAMPLE_WINDOWS = 2**20, 32
#: The most values of such a sample that are kept.
KEPT_VALUES = 2**14


class Store(Protocol):
    """Where layers' numbers are kept. It can be pickled, and read from many threads."""

    @property
    def token(self) -> str:
        """Changes when the numbers do."""

    @property
    def snapshot(self) -> Snapshot | None:
        """The state of the file that we opened. A caller's own xarray object has none."""

    def open(self) -> AbstractContextManager[Read]: ...


@dataclass(eq=False)
class Layer:
    """A covariate of shape (*extra, y, x), stored in pieces of shape ``block``."""

    name: Hashable
    origin: str
    grid: Grid
    store: Store
    stored_dtype: np.dtype
    block: tuple[int, ...]
    coding: Coding
    band: int = 0
    #: Whether reading this band decodes the store's other bands too.
    interleaved: bool = False
    #: Whether the store's rows, and its columns, run against those of ``grid``.
    south_up: bool = False
    east_to_west: bool = False
    #: The sizes of the dimensions beside y and x.
    extra: dict[Hashable, int] = field(default_factory=dict)
    coords: dict[Hashable, xr.Variable] = field(default_factory=dict)
    attrs: dict[Hashable, Any] = field(default_factory=dict)
    class_list: ClassList | None = None

    @property
    def categorical(self) -> bool:
        return bool(self.attrs.get("categorical"))

    @property
    def dtype(self) -> type:
        # float32 would merge neighbouring codes above 2**24.
        exact = np.can_cast(self.stored_dtype, np.float32)
        return np.float64 if self.categorical and not exact else np.float32

    @property
    def identity(self) -> tuple[str, str]:
        """Everything that its values depend on."""
        directions = self.south_up, self.east_to_west
        # The name and the attributes say how it is resampled, and what its codes stand for.
        meaning = self.name, self.attrs
        parts = self.band, self.grid, self.coding, directions, meaning, self.extra
        return self.store.token, repr(parts)

    def north_up[Array: (np.ndarray, da.Array)](self, values: Array) -> Array:
        """Values in the order of the store, turned to the order of the grid."""
        if self.south_up:
            values = values[..., ::-1, :]
        return values[..., ::-1] if self.east_to_west else values

    def read(self, read: Read, window: Window) -> np.ndarray:
        """Decoded values of a window of the north-up grid."""
        *leading, rows, cols = window
        stored = read(self.band, (*leading, *self._in_store(rows, cols)))
        return self.north_up(self.decode(read, stored))

    def read_cells(self, read: Read, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """Decoded values of single cells of the north-up grid."""
        stored = [
            read(self.band, self._in_store(slice(row, row + 1), slice(col, col + 1)))
            for row, col in zip(rows.tolist(), cols.tolist(), strict=True)
        ]
        return self.decode(read, np.ma.concatenate(stored)).ravel()

    def _in_store(self, rows: slice, cols: slice) -> Window:
        if self.south_up:
            rows = slice(self.grid.height - rows.stop, self.grid.height - rows.start)
        if self.east_to_west:
            cols = slice(self.grid.width - cols.stop, self.grid.width - cols.start)
        return rows, cols

    def decode(self, read: Read, stored: np.ndarray) -> np.ndarray:
        """Values of some stored numbers. ``read`` gives others, by which a code is judged."""
        callers_own = self.store.snapshot is None
        sample = partial(self._sample, read)
        # What lies under a mask is no code of the layer.
        numbers = np.ma.filled(stored, 0)
        coding = self.coding.with_legend(parse_legend(self.attrs.get("legend")))
        try:
            values = coding.decode(numbers, self.dtype, self.name, sample, copy=callers_own)
        except ValueError as error:
            raise ValueError(f"In {self.origin}: {error}") from None
        if np.ma.is_masked(stored):
            values[np.ma.getmaskarray(stored)] = np.nan
        return values

    def settle_classes(self, *, may_stop: bool = True) -> None:
        """Follow the file's list of classes, unless the values or the caller say otherwise."""
        listed = self.class_list
        if listed and not self.categorical:
            holds_classes = listed.holds_classes(self._distinct_codes(listed.codes or ()))
            if holds_classes is None and "categorical" not in self.attrs:
                if not may_stop:
                    return
                raise ValueError(
                    f"Expected {self.origin} to show whether {self.name!r} holds classes or a "
                    f"quantity, found {listed.evidence} and values that fit both. Pass "
                    f"categorical=[{self.name!r}] for classes, or "
                    f"categorical={{{self.name!r}: False}} for a quantity."
                )
            if holds_classes:
                self.attrs.setdefault("categorical", 1)
            else:
                self.coding = listed.in_quantity(self.coding)
        if not self.categorical:
            # After scaling or averaging, the flags would no longer refer to the values.
            self.attrs.pop("flag_values", None)
        elif listed and listed.legend:
            self.attrs.setdefault("legend", listed.legend)

    def _distinct_codes(self, listed: tuple[float, ...]) -> np.ndarray:
        """The stored numbers in a sample, without any that may mean nodata and is not listed."""
        with self.store.open() as read:
            found = np.unique(self._sample(read)).astype(np.float64)
        lowest, highest = self.coding.valid_range
        gaps = [*self.coding.nodata, *(set(self.coding.suspects) - set(listed))]
        return found[(found >= lowest) & (found <= highest) & ~np.isin(found, gaps)]

    def value_range(self) -> tuple[float, float]:
        """The lowest and the highest value in a sample from across the layer."""
        with self.store.open() as read:
            values = self.decode(read, self._sample(read).copy())
        values = values[~np.isnan(values)]
        return (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)

    def _sample(self, read: Read) -> np.ndarray:
        """Stored numbers from across the layer: the same ones whichever chunk asks."""
        kept = _kept_sample(self.store.token, self.band)
        if not kept:
            first_step = (slice(0, 1),) * len(self.extra)
            parts = [read(self.band, (*first_step, *window)) for window in self._sample_windows()]
            values = np.concatenate([np.ma.compressed(part) for part in parts])
            values = np.sort(values[~np.isnan(values)])
            # Evenly spaced ranks include both extremes, and any very frequent number.
            ranks = np.linspace(0, values.size - 1, min(values.size, KEPT_VALUES)).astype(int)
            kept.append(values[ranks])
        return kept[0]

    def _sample_windows(self) -> list[Window]:
        height, width = self.grid.height, self.grid.width
        if height * width <= SAMPLE_CELLS:
            return [(slice(0, height), slice(0, width))]
        # The windows ignore how the layer is stored, so that its chunks don't change its values.
        cols = min(width, max(512, SAMPLE_CELLS // SAMPLE_WINDOWS // height))
        rows = min(height, max(1, SAMPLE_CELLS // SAMPLE_WINDOWS // cols))
        windows: list[Window] = []
        for down in range(SAMPLE_WINDOWS):
            across = down * 13 % SAMPLE_WINDOWS  # so that they don't all lie on the diagonal
            top = down * (height - rows) // (SAMPLE_WINDOWS - 1)
            left = across * (width - cols) // (SAMPLE_WINDOWS - 1)
            windows.append((slice(top, top + rows), slice(left, left + cols)))
        return windows


@lru_cache(maxsize=256)
def _kept_sample(token: str, band: int) -> list[np.ndarray]:
    """Holds a sample for the process: on a cluster, each task has its own copy of the layer."""
    return []
