"""Check a sample of a lazy raster's cells before any of its blocks is used."""

import itertools
import math
from collections.abc import Callable

import dask
import dask.array as da
import numpy as np
import pandas as pd
from dask.base import tokenize

from sdmkit.core.stacks import StackContents
from sdmkit.core.types import Columns

SAMPLE_CELLS = 4096
#: If the sampled chunks have fewer valid cells than this, every chunk is checked by itself.
ENOUGH_CELLS = 256
#: The sampled chunks stay in memory until the check is done, so their number follows the budget.
FEWEST_CHUNKS, MOST_CHUNKS = 4, 16

#: It raises an error to stop the run.
type Check = Callable[[Columns], None]
#: For each step along dimensions such as time: its number of valid cells, and some of them.
type Samples = dict[tuple[int, ...], tuple[int, np.ndarray]]


def after_check(
    stack: da.Array, contents: StackContents, check: Check, check_key: str, memory: int
) -> da.Array:
    """The same values as ``stack``, each chunk of which waits for ``check`` to pass."""
    affordable = memory // (stack.itemsize * math.prod(stack.chunksize))
    n_chunks = int(np.clip(affordable, FEWEST_CHUNKS, MOST_CHUNKS))
    token = tokenize(stack.name, n_chunks, check_key)
    # Without optimising, the chunks keep their keys, and so are read only once.
    chunks = stack.to_delayed(optimize_graph=False)[0]
    steps = _spread_over(chunks.shape[:-2], MOST_CHUNKS)
    places = _spread_over(chunks.shape[-2:], max(n_chunks // len(steps), FEWEST_CHUNKS))
    samples = [
        dask.delayed(_sample)(chunks[*step, *place], step, dask_key_name=f"sample-{token}-{number}")
        for number, (step, place) in enumerate(itertools.product(steps, places))
    ]
    saw_all = len(places) == math.prod(chunks.shape[-2:])
    shared_check = dask.delayed(check, name=f"check-{check_key}", traverse=False)
    shared_contents = dask.delayed(contents, name=f"contents-{token}", traverse=False)
    settled = dask.delayed(_check_samples)(
        shared_check, shared_contents, samples, saw_all, dask_key_name=f"settled-{token}"
    )
    arguments = (stack, shared_check, shared_contents, settled)
    return da.map_blocks(_checked, *arguments, name=f"checked-{token}", meta=stack)


def _spread_over(grid: tuple[int, ...], count: int) -> list[tuple[int, ...]]:
    """``count`` places spread evenly over ``grid``, by steps of irrational size."""
    if math.prod(grid) <= count:
        return list(np.ndindex(grid))
    steps = np.array([0.618034, 0.414214, 0.732051, 0.236068, 0.316625])
    points = (0.5 + np.outer(np.arange(64 * count), np.resize(steps, len(grid))[::-1])) % 1
    places = (points * grid).astype(int).tolist()
    return list(dict.fromkeys(map(tuple, places)))[:count]


def _sample(chunk: np.ndarray, chunk_step: tuple[int, ...] = ()) -> Samples:
    """The valid cells that it gives are in random order."""
    samples: Samples = {}
    for step in np.ndindex(chunk.shape[1:-2]):
        cells = chunk[:, *step].reshape(len(chunk), -1)
        valid = np.flatnonzero(~pd.isna(cells).any(axis=0))
        chosen = np.random.default_rng(0).choice(valid, min(len(valid), SAMPLE_CELLS), False)
        samples[*chunk_step, *step] = len(valid), cells[:, chosen]
    return samples


def _check_samples(
    check: Check, contents: StackContents, by_chunk: list[Samples], saw_all: bool
) -> bool:
    """Check the pooled samples. Return False if they were almost all sea, and so told too little.

    Steps are checked one by one, since one scenario among many may be the one in kelvin.
    """
    settled = True
    for step in dict.fromkeys(itertools.chain(*by_chunk)):
        samples = [chunk[step] for chunk in by_chunk if step in chunk]
        n_valid = sum(count for count, _ in samples)
        if n_valid < ENOUGH_CELLS and not saw_all:
            settled = False
        elif n_valid:
            shares = [cells[:, : math.ceil(SAMPLE_CELLS * n / n_valid)] for n, cells in samples]
            check(contents.columns(np.hstack(shares)))
    return settled


def _checked(chunk: np.ndarray, check: Check, contents: StackContents, settled: bool) -> np.ndarray:
    if not settled:
        _check_samples(check, contents, [_sample(chunk)], saw_all=True)
    return chunk
