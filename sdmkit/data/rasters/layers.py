"""A layer: one covariate on its own grid, which reads any window on request."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, Protocol

import numpy as np

from sdmkit.data.rasters.grids import Grid
from sdmkit.data.rasters.nodata import Coding

type Window = tuple[slice, ...]
#: Reads a band's window as stored. A masked array marks cells hidden by a mask band.
type Read = Callable[[int, Window], np.ndarray]

SAMPLE_CELLS = 2**20


class Store(Protocol):
    """Where layers' numbers are kept. It can be pickled, and read from many threads."""

    @property
    def token(self) -> str:
        """Changes when the numbers do."""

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
    #: Whether the store runs south to north, and east to west.
    flipped: tuple[bool, bool] = (False, False)
    extra: dict[Hashable, int] = field(default_factory=dict)
    coords: dict[Hashable, Any] = field(default_factory=dict)
    attrs: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def categorical(self) -> bool:
        return bool(self.attrs.get("categorical"))

    @property
    def dtype(self) -> type:
        # float32 would merge neighbouring codes above 2**24.
        exact = np.can_cast(self.stored_dtype, np.float32)
        return np.float64 if self.categorical and not exact else np.float32

    @property
    def identity(self) -> tuple[Any, ...]:
        """Everything that its values depend on."""
        parts = self.band, self.grid, self.coding, self.flipped, self.categorical, self.extra
        return self.store.token, repr(parts)

    def read(self, read: Read, window: Window) -> np.ndarray:
        """Decoded values of a window of the north-up grid."""
        sizes = self.grid.height, self.grid.width
        stored = [
            slice(size - part.stop, size - part.start) if flip else part
            for part, size, flip in zip(window[-2:], sizes, self.flipped, strict=True)
        ]
        values = self._decode(read, read(self.band, (*window[:-2], *stored)))
        return values[..., :: -1 if self.flipped[0] else 1, :: -1 if self.flipped[1] else 1]

    def read_cells(self, read: Read, rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
        """Decoded values of single cells of the north-up grid."""
        rows = self.grid.height - 1 - rows if self.flipped[0] else rows
        cols = self.grid.width - 1 - cols if self.flipped[1] else cols
        places = zip(rows.tolist(), cols.tolist(), strict=True)
        raw = [read(self.band, (slice(row, row + 1), slice(col, col + 1))) for row, col in places]
        return self._decode(read, np.ma.concatenate(raw)).ravel()

    def _decode(self, read: Read, raw: np.ndarray) -> np.ndarray:
        values = self.coding.decode(np.ma.getdata(raw), self.dtype, partial(self.sample, read))
        if np.ma.is_masked(raw):
            values[np.ma.getmaskarray(raw)] = np.nan
        return values

    def sample(self, read: Read) -> np.ndarray:
        """Stored numbers from across the layer: the same ones whichever chunk asks."""
        if not (kept := _kept_sample(self.store.token, self.band)):
            first = (slice(0, 1),) * len(self.extra)
            parts = [read(self.band, (*first, *window)) for window in self._sample_windows()]
            values = np.concatenate([np.ma.compressed(part) for part in parts])
            values = values[~np.isnan(values)]
            # Thinning bounds what is kept; the ranks hold both extremes and any spike.
            ranks = np.linspace(0, values.size - 1, min(values.size, 2**14)).astype(int)
            kept.append(np.sort(values)[ranks])
        return kept[0]

    def _sample_windows(self) -> list[Window]:
        height, width = self.grid.height, self.grid.width
        if height * width <= SAMPLE_CELLS:
            return [(slice(0, height), slice(0, width))]
        cols = width if self.block[-1] >= width else min(width, 256)
        rows = min(height, max(1, SAMPLE_CELLS // 32 // cols))
        steps = np.arange(32)
        tops = (steps * (height - rows) // 31).tolist()
        lefts = (steps * 13 % 32 * (width - cols) // 31).tolist()
        return [(slice(t, t + rows), slice(x, x + cols)) for t, x in zip(tops, lefts, strict=True)]


@lru_cache(maxsize=256)
def _kept_sample(token: str, band: int) -> list[np.ndarray]:
    """Holds a sample for the process: on a cluster, each task has its own copy of the layer."""
    return []


def read_together(layers: Sequence[Layer], window: Window) -> np.ndarray:
    """A window of layers that share a store, along a new first axis."""
    with layers[0].store.open() as read:
        values = [layer.read(read, window) for layer in layers]
    return values[0][None] if len(values) == 1 else np.stack(values)
