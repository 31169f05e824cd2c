"""Drawing valid cells by area, in the same pass that reads the recorded cells.

Each cell gets a random waiting time, which is exponential with the cell's weight as its rate. The
``n`` cells with the shortest times are the draw (Efraimidis and Spirakis 2006). A time depends on
the seed and the cell's number alone, so the draw is the same for any chunks and any scheduler.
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
    """Valid cells: their numbers, rows in the buffer, weights and waiting times."""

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
        if not parts:
            return cls(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0))
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, fields))


@dataclass(frozen=True)
class _Found:
    """The valid cells that one chunk gives, each kind with the values of all layers."""

    wanted: Cells
    wanted_values: list[np.ndarray]
    candidates: Cells
    candidate_values: list[np.ndarray]


@dataclass(frozen=True)
class _Draw:
    n: int
    seed: int
    #: Whether the last block of a chunk is the sampling effort, and not a covariate.
    biased: bool
    #: A cell with a longer time can't be drawn, because ``n`` shorter times are already known.
    longest_time: float = np.inf


def read_and_draw(
    cube: xr.Dataset,
    grid: Grid,
    wanted: np.ndarray,
    buffer: RowBuffer,
    *,
    n: int,
    seed: int,
    bias: xr.DataArray | None,
    progress: bool,
) -> tuple[Cells, Cells]:
    """The ``wanted`` cells that are valid, and ``n`` valid cells in the order they were drawn.

    The values of both are added to the buffer. Without ``bias``, no wanted cell is drawn.
    """
    layers = [*cube.data_vars.values(), *([] if bias is None else [bias])]
    reader = ChunkReader((layer.variable for layer in layers), grid)
    chunks = reader.all_chunks(wanted) if n else reader.chunks_with(wanted)
    kept = _KeptCells(_Draw(n, seed, bias is not None), buffer)
    bar = tqdm(total=len(chunks), desc="Sampling", unit="chunk", delay=2, disable=not progress)
    with bar:
        for batch in reader.batches(chunks, kept.expected_candidates):
            kept.add(reader.run(partial(_search_chunk, kept.draw), batch))
            bar.update(len(batch))
    by_time = np.lexsort((kept.candidates.cell, kept.candidates.time))
    return Cells.join(kept.wanted), kept.candidates[by_time[:n]]


class _KeptCells:
    """The wanted cells, and the candidates with the shortest times, from the chunks read so far."""

    def __init__(self, draw: _Draw, buffer: RowBuffer) -> None:
        self.draw, self.buffer = draw, buffer
        self.wanted: list[Cells] = []
        self.candidates = Cells.join([])
        self._chance = 1.0

    def expected_candidates(self, chunk: Chunk) -> float:
        """About the most cells of a chunk that can still be drawn."""
        return min(self.draw.n, self._chance * math.prod(chunk.shape))

    def add(self, results: list[_Found]) -> None:
        n = self.draw.n
        new_times = [found.candidates.time for found in results]
        times = np.concatenate([self.candidates.time, *new_times])
        if times.size > n:
            self.draw = replace(self.draw, longest_time=np.partition(times, n - 1)[n - 1])
        candidates = [self.candidates[self.candidates.time <= self.draw.longest_time]]
        for found in results:
            self.wanted.append(replace(found.wanted, row=self.buffer.add(found.wanted_values)))
            keep = found.candidates.time <= self.draw.longest_time
            rows = self.buffer.add([values[keep] for values in found.candidate_values])
            candidates.append(replace(found.candidates[keep], row=rows))
        self.candidates = Cells.join(candidates)
        if self.candidates:
            self._chance = min(1.0, self.draw.longest_time * self.candidates.weight.max())


def _search_chunk(draw: _Draw, chunk: Chunk, blocks: Blocks) -> _Found:
    layers = blocks[:-1] if draw.biased else blocks
    valid = np.ones(chunk.shape, bool)
    for layer in layers:
        finite = np.isfinite(layer)
        valid &= finite.all(axis=tuple(range(layer.ndim - 2))) if layer.ndim > 2 else finite
    cells = chunk.cells[valid.ravel()[chunk.local(chunk.cells)]]
    # Wanted cells take no part in the draw. Rows are given when the buffer gets the values.
    unused = np.broadcast_to(np.inf, cells.shape)
    wanted = Cells(cells, row=cells, weight=unused, time=unused)
    candidates = Cells.join([])
    if draw.n:
        effort = blocks[-1] if draw.biased else None
        candidates = _shortest_times(draw, chunk, _weights(chunk, valid, effort))
    return _Found(
        wanted,
        chunk.values_at(wanted.cell, layers),
        candidates,
        chunk.values_at(candidates.cell, layers),
    )


def _weights(chunk: Chunk, valid: np.ndarray, effort: np.ndarray | None) -> np.ndarray:
    weights = np.where(valid, _areas(chunk), 0)
    if effort is None:
        weights.ravel()[chunk.local(chunk.cells)] = 0
        return weights
    if (effort[valid] < 0).any():
        raise ValueError(
            f"Expected a bias raster of sampling effort, found {np.nanmin(effort):g} in "
            "it. Effort can't be negative: undo any logarithm or centring."
        )
    return weights * effort


def _shortest_times(draw: _Draw, chunk: Chunk, weights: np.ndarray) -> Cells:
    rows, cols = np.ogrid[chunk.rows, chunk.cols]
    possible = weights > 0
    cells, weights = (rows * chunk.grid.width + cols)[possible], weights[possible]
    times = -np.log(_uniform(cells, draw.seed)) / weights
    shortest = np.flatnonzero(times <= draw.longest_time)
    if shortest.size > draw.n:
        shortest = shortest[np.argpartition(times[shortest], draw.n)[: draw.n]]
    return Cells(cells, row=cells, weight=weights, time=times)[shortest]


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
    """``n`` draws in which a cell may repeat, from the ``n`` cells with the shortest times.

    Without repeats, a draw of most of a small raster would be even, whatever the weights. So a cell
    that was drawn waits again, at the same rate, until there are ``n`` draws in all.
    """
    # For the moment when each cell is first drawn: the rate of repeats, and the draws before it.
    repeat_rates = np.cumsum(drawn.weight)
    repeats = np.concatenate([[0], np.cumsum(repeat_rates[:-1] * np.diff(drawn.time))])
    draws_before = np.arange(len(drawn)) + repeats
    n_distinct = int(np.searchsorted(draws_before, n - 1, side="right"))
    last = n_distinct - 1
    end_time = drawn.time[last] + (n - draws_before[last]) / repeat_rates[last]
    chances = drawn.weight[:n_distinct] * (end_time - drawn.time[:n_distinct])
    copies = 1 + rng.multinomial(n - n_distinct, chances / chances.sum())
    return drawn[np.repeat(np.arange(n_distinct), copies)]
