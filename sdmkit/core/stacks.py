"""A cube's layers as one dask array, so that each block of cells is one task."""

import math
import statistics
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.base import tokenize

from sdmkit.core import blocks
from sdmkit.core.types import Columns

type Layers = Mapping[Hashable, xr.Variable]
#: The dimensions along which sites lie, such as scenario, y and x, with their sizes.
type SiteSizes = Mapping[Hashable, int]


@dataclass(frozen=True)
class StackContents:
    """The type and the shape at one site of each layer in a stack, in order."""

    layers: dict[Hashable, tuple[np.dtype, tuple[int, ...]]]

    @classmethod
    def of(cls, layers: Layers, sizes: SiteSizes) -> StackContents:
        return cls(
            {
                name: (layer.dtype, tuple(n for dim, n in layer.sizes.items() if dim not in sizes))
                for name, layer in layers.items()
            }
        )

    @property
    def dtype(self) -> np.dtype:
        """A type that holds every layer's values."""
        dtypes = [dtype for dtype, _ in self.layers.values()]
        all_numbers = all(dtype.kind in "biuf" for dtype in dtypes)
        return np.result_type(*dtypes) if all_numbers else np.dtype(object)

    @property
    def n_rows(self) -> int:
        return sum(math.prod(shape) for _, shape in self.layers.values())

    def stack(self, *chunks: np.ndarray) -> np.ndarray:
        """One chunk of each layer, with its own dimensions first, as (rows, *sites)."""
        shapes = [shape for _, shape in self.layers.values()]
        sites = chunks[0].shape[len(shapes[0]) :]
        rows = [
            chunk.reshape(math.prod(shape), *sites)
            for chunk, shape in zip(chunks, shapes, strict=True)
        ]
        return np.concatenate(rows, dtype=self.dtype)

    def columns(self, block: np.ndarray) -> Columns:
        """Each layer of a block of the stack in its own type again, with a row for each site."""
        rows = block.reshape(len(block), -1)
        columns, start = {}, 0
        for name, (dtype, shape) in self.layers.items():
            stop = start + math.prod(shape)
            columns[name] = rows[start:stop].T.reshape(-1, *shape).astype(dtype, copy=False)
            start = stop
        return columns


def usual_chunk(layers: Layers, sizes: SiteSizes) -> list[int]:
    """The chunk that most layers already have, so that few of them are rechunked."""
    default = blocks.block_shape([max(size, 1) for size in sizes.values()], blocks.MOST_CELLS)
    chunk = []
    for dim, size in zip(sizes, default, strict=True):
        found = [max(v.chunksizes[dim]) for v in layers.values() if dim in v.chunksizes]
        chunk.append(max(1, statistics.mode(found)) if found else size)
    return chunk


def stack_layers(layers: Layers, sizes: SiteSizes, chunk: Sequence[int]) -> da.Array:
    """A lazy array (rows, *sites) in chunks of ``chunk`` sites. Each holds every layer."""
    contents = StackContents.of(layers, sizes)
    chunk_of = dict(zip(sizes, chunk, strict=True))
    site_axes = [f"site-{axis}" for axis in range(len(sizes))]
    arguments: list[Any] = []
    for position, layer in enumerate(layers.values()):
        own_axes = [f"own-{position}-{axis}" for axis in range(len(set(layer.dims) - set(sizes)))]
        arguments += [_at_every_site(layer, sizes, chunk_of), (*own_axes, *site_axes)]
    return da.blockwise(
        contents.stack,
        ("row", *site_axes),
        *arguments,
        new_axes={"row": contents.n_rows},
        concatenate=True,
        align_arrays=False,
        name=f"stack-{tokenize(contents.layers, [array.name for array in arguments[::2]])}",
        meta=np.empty((0,) * (len(sizes) + 1), contents.dtype),
    )


def _at_every_site(layer: xr.Variable, sizes: SiteSizes, chunk_of: SiteSizes) -> da.Array:
    """The layer with its own dimensions first, repeated along any that it lacks, such as time."""
    own = [dim for dim in layer.dims if dim not in sizes]
    chunked = layer.chunk({dim: chunk_of.get(dim, -1) for dim in layer.dims})
    array = chunked.set_dims([*own, *sizes]).data
    own_shape = array.shape[: len(own)]
    # Blockwise could broadcast by itself, but would then read the layer again for each step.
    return da.broadcast_to(array, (*own_shape, *sizes.values()), (*own_shape, *chunk_of.values()))
