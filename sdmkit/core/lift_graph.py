"""The dask graph from covariate layers to a block of species for each block of cells.

A *tile* gathers one chunk of every layer, which is thus read once however many results use it.
It is cut into *blocks* small enough for the species to fit in memory. A *gate*, on which every
block waits, checks a sample from a few tiles.
"""

import itertools
import math
import statistics
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.base import tokenize
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode

from sdmkit.core import blocks
from sdmkit.core.types import Columns

_SAMPLE_CELLS = 4096
#: With fewer valid cells than this the gate has seen too little, and tiles check themselves.
_ENOUGH_CELLS = 256
_PROBES = (4, 16)

type Check = Callable[[Columns], None]
#: A step along dimensions such as time, to its number of valid cells and a sample of them.
type Samples = dict[tuple[int, ...], tuple[int, Columns]]


class Tile:
    """Layers on the same ``shape`` of sites, each followed by its own dimensions."""

    def __init__(self, shape: tuple[int, ...], layers: dict[Hashable, np.ndarray]) -> None:
        self.shape = shape
        self.layers = {} if any(all_missing(layer) for layer in layers.values()) else layers

    def __sizeof__(self) -> int:  # a cluster decides by this what to move and what to spill
        return 100 + sum(layer.nbytes for layer in self.layers.values())

    def columns(self) -> Columns:
        sites = math.prod(self.shape)
        return {
            name: layer.reshape(sites, *layer.shape[len(self.shape) :])
            for name, layer in self.layers.items()
        }


def all_missing(values: np.ndarray) -> bool:
    # The first value settles most cases without a pass over the rest.
    return bool(pd.isna(values.flat[:1]).all() and pd.isna(values).all())


def single_node(name: str, value: Any) -> Delayed:
    """``value`` as one key of the graph, which a cluster sends to each worker once."""
    return Delayed(name, HighLevelGraph.from_collections(name, {name: DataNode(name, value)}))


def apply_to_layers(
    function: Callable[[Columns], np.ndarray],
    identity: Any,
    layers: dict[Hashable, xr.Variable],
    sizes: dict[Hashable, int],
    n_species: int,
    check: Check | None,
    memory: int | str | None,
) -> da.Array:
    """Lazy (species, *sizes) values of ``function``, which ``identity`` stands for in keys."""
    site_bytes = sum(
        layer.dtype.itemsize * math.prod(n for dim, n in layer.sizes.items() if dim not in sizes)
        for layer in layers.values()
    )
    allowance = blocks.thread_memory(memory)
    chunk = _source_chunk(layers, sizes)
    block = blocks.block_shape(chunk, blocks.block_cells(site_bytes + 4 * n_species, allowance))
    tile = [
        whole if whole == extent else whole - whole % part
        for whole, part, extent in zip(chunk, block, sizes.values(), strict=True)
    ]
    tiles = _tiles(layers, sizes, tile)
    n_probes = int(np.clip(allowance // (site_bytes * math.prod(tile)), *_PROBES))
    if check is not None:
        tiles = _gated(tiles, check, n_probes, identity)
    cut = _cut(tiles, block)
    token = tokenize(identity)
    axes = list(range(1, cut.ndim + 1))
    return da.blockwise(
        _apply,
        (0, *axes),
        *(cut, axes, single_node(f"function-{token}", function), None, n_species, None),
        new_axes={0: n_species},
        name=f"predict-{tokenize(token, cut.name)}",
        meta=np.empty((0,) * (cut.ndim + 1), np.float32),
    )


def _source_chunk(layers: dict[Hashable, xr.Variable], sizes: dict[Hashable, int]) -> list[int]:
    """The chunk that most layers already have, so that few of them are rechunked."""
    default = blocks.block_shape([max(size, 1) for size in sizes.values()], blocks.MOST_CELLS)
    chunk = []
    for dim, size in zip(sizes, default, strict=True):
        found = [max(v.chunksizes[dim]) for v in layers.values() if dim in v.chunksizes]
        chunk.append(max(1, statistics.mode(found)) if found else size)
    return chunk


def _tiles(
    layers: dict[Hashable, xr.Variable], sizes: dict[Hashable, int], tile: Sequence[int]
) -> da.Array:
    # Written out, because dask would fuse a static layer's read into every time step.
    size_of = dict(zip(sizes, tile, strict=True))
    arrays = [v.chunk({dim: size_of.get(dim, -1) for dim in v.dims}).data for v in layers.values()]
    chunks = da.core.normalize_chunks(tuple(tile), tuple(sizes.values()))
    absent = {
        name: tuple(axis for axis, dim in enumerate(sizes) if dim not in layer.dims)
        for name, layer in layers.items()
    }
    name = f"tile-{tokenize(list(absent.items()), [array.name for array in arrays])}"
    tasks = {}
    for index in np.ndindex(*map(len, chunks)):
        place = dict(zip(sizes, index, strict=True))
        shape = tuple(axis[i] for axis, i in zip(chunks, index, strict=True))
        keys = [
            (array.name, *(place.get(dim, 0) for dim in layer.dims))
            for array, layer in zip(arrays, layers.values(), strict=True)
        ]
        tasks[name, *index] = (partial(_gather, shape, absent), *keys)
    return _of_tiles(name, tasks, chunks, arrays)


def _gather(shape: tuple[int, ...], absent: dict[Hashable, tuple], *chunks: np.ndarray) -> Tile:
    layers = {}
    for (name, axes), chunk in zip(absent.items(), chunks, strict=True):
        layer = np.expand_dims(chunk, axes)
        layers[name] = np.broadcast_to(layer, shape + layer.shape[len(shape) :]) if axes else layer
    return Tile(shape, layers)


def _gated(tiles: da.Array, check: Check, n_probes: int, identity: Any) -> da.Array:
    token = tokenize(tiles.name, n_probes, identity)
    name, gate, checker = f"checked-{token}", f"gate-{token}", f"check-{token}"
    leads = _spread(tiles.numblocks[:-2], _PROBES[1])
    places = _spread(tiles.numblocks[-2:], max(n_probes // len(leads), _PROBES[0]))
    samples = {
        (f"sample-{token}", *lead, *at): (partial(_sample, lead=lead), (tiles.name, *lead, *at))
        for lead, at in itertools.product(leads, places)
    }
    saw_all = len(places) == math.prod(tiles.numblocks[-2:])
    tasks: dict[Any, Any] = {checker: DataNode(checker, check)}
    tasks |= samples
    tasks[gate] = (partial(_open_gate, saw_all), checker, *samples)
    for index in np.ndindex(tiles.numblocks):
        tasks[name, *index] = (_pass_gate, (tiles.name, *index), gate)
    return _of_tiles(name, tasks, tiles.chunks, [tiles])


def _spread(grid: tuple[int, ...], count: int) -> list[tuple[int, ...]]:
    """``count`` places spread evenly over ``grid``, by steps of irrational size."""
    if math.prod(grid) <= count:
        return list(np.ndindex(grid))
    steps = np.array([0.618034, 0.414214, 0.732051, 0.236068, 0.316625])
    points = (0.5 + np.outer(np.arange(64 * count), np.resize(steps, len(grid))[::-1])) % 1
    places = (points * grid).astype(int).tolist()
    return list(dict.fromkeys(map(tuple, places)))[:count]


def _sample(tile: Tile, lead: tuple[int, ...] = ()) -> Samples:
    """For each step of a tile, the number of valid cells and some of them in random order."""
    samples: Samples = {}
    for step in np.ndindex(tile.shape[:-2]):
        layers = {name: layer[step] for name, layer in tile.layers.items()}
        valid = np.full(tile.shape[-2:], bool(layers))
        for layer in layers.values():
            valid &= ~pd.isna(layer).reshape(*valid.shape, -1).any(axis=-1)
        cells = np.flatnonzero(valid)
        size = min(len(cells), _SAMPLE_CELLS)
        where = np.unravel_index(np.random.default_rng(0).choice(cells, size, False), valid.shape)
        samples[*lead, *step] = len(cells), {name: layer[where] for name, layer in layers.items()}
    return samples


def _open_gate(saw_all: bool, check: Check, *probes: Samples) -> Check | None:
    """Check the pooled samples, or hand the check on if the probes met almost only sea.

    Steps are checked one by one, since one scenario among many may be the one in kelvin.
    """
    unsure = False
    for step in dict.fromkeys(step for probe in probes for step in probe):
        samples = [probe[step] for probe in probes if step in probe]
        total = sum(count for count, _ in samples)
        if total < _ENOUGH_CELLS and not saw_all:
            unsure = True
        elif total:
            shares = [(math.ceil(_SAMPLE_CELLS * n / total), part) for n, part in samples if n]
            names = shares[0][1]
            check({name: np.concatenate([part[name][:n] for n, part in shares]) for name in names})
    return check if unsure else None


def _pass_gate(tile: Tile, check: Check | None) -> Tile:
    if check is not None:
        _open_gate(True, check, _sample(tile))
    return tile


def _cut(tiles: da.Array, block: tuple[int, ...]) -> da.Array:
    chunks = da.core.normalize_chunks(block, tiles.shape)
    if chunks == tiles.chunks:
        return tiles
    name = f"block-{tokenize(tiles.name, block)}"
    axes = [
        [
            (i, slice(start, start + step))
            for i, size in enumerate(sizes)
            for start in range(0, size, step)
        ]
        for sizes, step in zip(tiles.chunks, block, strict=True)
    ]
    tasks = {}
    for index, parts in zip(np.ndindex(*map(len, axes)), itertools.product(*axes), strict=True):
        source, window = zip(*parts, strict=True)
        tasks[name, *index] = (partial(_window, window), (tiles.name, *source))
    return _of_tiles(name, tasks, chunks, [tiles])


def _window(window: tuple[slice, ...], tile: Tile) -> Tile:
    shape = tuple(len(range(size)[part]) for size, part in zip(tile.shape, window, strict=True))
    return Tile(shape, {name: layer[window] for name, layer in tile.layers.items()})


def _of_tiles(name: str, tasks: dict, chunks: tuple, sources: Sequence[Any]) -> da.Array:
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=sources)
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), object))


def _apply(tile: Tile, function: Callable[[Columns], np.ndarray], n_species: int) -> np.ndarray:
    if not tile.layers:
        return np.broadcast_to(np.float32(np.nan), (n_species, *tile.shape))
    values = np.asarray(function(tile.columns()), np.float32)
    # A view: a site's species stay side by side, as the binarizers want them.
    return np.moveaxis(values.reshape(*tile.shape, n_species), -1, 0)
