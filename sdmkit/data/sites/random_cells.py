"""Drawing valid cells by area, in the same pass that reads the recorded cells.

Every cell waits an exponential time at a rate that is its weight, and the first ``n`` to arrive
are the draw (Efraimidis and Spirakis 2006). The time is a hash of the cell's number, so the draw
is the same for any chunking and any scheduler.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import xarray as xr
from tqdm.auto import tqdm

from sdmkit.data.rasters.areas import areas_in, has_areas
from sdmkit.data.rasters.chunk_reading import Blocks, Chunk, ChunkReader
from sdmkit.data.rasters.grids import Grid
from sdmkit.data.sites.store import RowBuffer


@dataclass(frozen=True)
class Cells:
    """Valid cells: their numbers, rows in the buffer, weights and times of arrival."""

    cell: np.ndarray
    row: np.ndarray
    weight: np.ndarray
    time: np.ndarray

    def __len__(self) -> int:
        return self.cell.size

    def __getitem__(self, which: np.ndarray | slice) -> Cells:
        return Cells(*(values[which] for values in vars(self).values()))

    @classmethod
    def join(cls, parts: list[Cells]) -> Cells:
        none = cls(*np.empty((2, 0), np.int64), *np.empty((2, 0)))
        fields = zip(*(vars(part).values() for part in [none, *parts]), strict=True)
        return cls(*map(np.concatenate, fields))


#: Cells, and each layer's values in them.
type Found = tuple[Cells, list[np.ndarray]]


@dataclass(frozen=True)
class _Draw:
    n: int
    seed: int
    biased: bool
    #: Cells that arrive later than this are already beaten.
    deadline: float = np.inf


def scan(
    cube: xr.Dataset,
    grid: Grid,
    cells: np.ndarray,
    buffer: RowBuffer,
    seed: int,
    bias: xr.DataArray | None,
    progress: bool,
    n: int,
) -> tuple[Cells, Cells]:
    """Those of ``cells`` that are valid, and ``n`` valid cells in the order they were drawn.

    Without ``bias`` the draw passes over ``cells``. Their values are added to the buffer.
    """
    layers = [*cube.data_vars.values(), *([] if bias is None else [bias])]
    scanner = ChunkReader((layer.variable for layer in layers), grid)
    chunks = scanner.all_chunks(cells) if n else scanner.chunks_with(cells)
    race = _Race(_Draw(n, seed, bias is not None), buffer)
    bar = tqdm(total=len(chunks), desc="Sampling", unit="chunk", delay=2, disable=not progress)
    with bar:
        for batch in scanner.batches(chunks, race.expected):
            race.enter(scanner.run(partial(_scan_chunk, race.draw), batch))
            bar.update(len(batch))
    leaders = race.leaders
    return Cells.join(race.wanted), leaders[np.lexsort((leaders.cell, leaders.time))[:n]]


class _Race:
    """Keeps the wanted cells, and the earliest arrivals so far."""

    def __init__(self, draw: _Draw, buffer: RowBuffer) -> None:
        self.draw, self.buffer = draw, buffer
        self.wanted: list[Cells] = []
        self.leaders = Cells.join([])
        self._chance = 1.0

    def expected(self, chunk: Chunk) -> float:
        """About the most cells of a chunk that can still be drawn."""
        return min(self.draw.n, self._chance * math.prod(chunk.shape))

    def enter(self, results: list[tuple[Found, Found]]) -> None:
        n = self.draw.n
        times = np.concatenate([self.leaders.time, *(early.time for _, (early, _) in results)])
        if times.size > n:
            self.draw = replace(self.draw, deadline=np.partition(times, n - 1)[n - 1])
        leaders = [self.leaders[self.leaders.time <= self.draw.deadline]]
        for (wanted, values), (early, early_values) in results:
            self.wanted.append(replace(wanted, row=self.buffer.add(values)))
            keep = early.time <= self.draw.deadline
            rows = self.buffer.add([part[keep] for part in early_values])
            leaders.append(replace(early[keep], row=rows))
        self.leaders = Cells.join(leaders)
        if self.leaders:
            self._chance = min(1.0, self.draw.deadline * self.leaders.weight.max())


def _scan_chunk(draw: _Draw, chunk: Chunk, blocks: Blocks) -> tuple[Found, Found]:
    """The chunk's wanted cells that are valid, and its earliest arrivals."""
    layers = blocks[:-1] if draw.biased else blocks
    valid = np.ones(chunk.shape, bool)
    for layer in layers:
        finite = np.isfinite(layer)
        valid &= finite.all(axis=tuple(range(layer.ndim - 2))) if layer.ndim > 2 else finite
    places = chunk.local(chunk.cells)
    cells = chunk.cells[valid.ravel()[places]]
    never = np.broadcast_to(np.inf, cells.shape)
    wanted, early = Cells(cells, cells, never, never), Cells.join([])
    if draw.n:
        weights = np.where(valid, _areas(chunk), 0)
        if not draw.biased:
            weights.ravel()[places] = 0
        elif (blocks[-1][valid] < 0).any():
            raise ValueError(
                f"Expected a bias raster of sampling effort, found {np.nanmin(blocks[-1]):g} in "
                "it. Effort can't be negative: undo any logarithm or centring."
            )
        early = _earliest(draw, chunk, weights * blocks[-1] if draw.biased else weights)
    return (wanted, chunk.values_at(cells, layers)), (
        early,
        chunk.values_at(early.cell, layers),
    )


def _earliest(draw: _Draw, chunk: Chunk, weights: np.ndarray) -> Cells:
    rows, cols = np.ogrid[chunk.rows, chunk.cols]
    possible = weights > 0
    cells, weights = (rows * chunk.grid.width + cols)[possible], weights[possible]
    times = -np.log(_uniform(cells, draw.seed)) / weights
    first = np.flatnonzero(times <= draw.deadline)
    if first.size > draw.n:
        first = first[np.argpartition(times[first], draw.n)[: draw.n]]
    return Cells(cells, cells, weights, times)[first]


def _uniform(cells: np.ndarray, seed: int) -> np.ndarray:
    """The numbers in (0, 1] at these places in a SplitMix64 stream."""
    bits = cells.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return ((bits >> np.uint64(11)).view(np.int64) + 1) * 2.0**-53


def _areas(chunk: Chunk) -> np.ndarray | float:
    grid = chunk.grid
    return areas_in(grid, np.r_[chunk.rows], np.r_[chunk.cols]) if has_areas(grid) else 1.0


def with_replacement(drawn: Cells, n: int, rng: np.random.Generator) -> Cells:
    """``n`` draws in which a cell may repeat, from the first ``n`` cells to arrive.

    Without repeats, a draw of most of a small raster would be even, whatever the weights. So each
    cell goes on arriving at its own rate, until there are ``n`` arrivals in all.
    """
    rates = np.cumsum(drawn.weight)
    repeats = np.concatenate([[0], np.cumsum(rates[:-1] * np.diff(drawn.time))])
    before = np.arange(len(drawn)) + repeats
    distinct = int(np.searchsorted(before, n - 1, side="right"))
    last = distinct - 1
    end = drawn.time[last] + (n - before[last]) / rates[last]
    chances = drawn.weight[:distinct] * (end - drawn.time[:distinct])
    copies = 1 + rng.multinomial(n - distinct, chances / chances.sum())
    return drawn[np.repeat(np.arange(distinct), copies)]
