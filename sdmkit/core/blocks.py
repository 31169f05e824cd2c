"""How many cells go in a block, given a memory budget."""

import math
import sys
from collections.abc import Sequence

from sdmkit.core.cores import dask_threads
from sdmkit.core.memory import parse_budget
from sdmkit.core.types import Memory

#: Memory for each thread when the caller sets no budget. It does not depend on the machine, so
#: that a run can be resumed on another one.
_THREAD_MEMORY = 2**29
#: A thread holds several arrays of a block's size: input, output and their temporaries.
_COPIES = 8
#: Larger blocks run no faster, and would leave threads idle on a small raster.
MOST_CELLS = 2**18


def thread_memory(memory: Memory) -> int:
    """Each thread's share, in bytes, of a budget for one process such as ``"2GB"``."""
    if memory is None:
        return _THREAD_MEMORY
    return parse_budget(memory, least=100_000) // _threads()


def _threads() -> int:
    if distributed := sys.modules.get("distributed"):
        try:
            return max(distributed.default_client().nthreads().values(), default=1)
        except ValueError:  # there is no client
            pass
    return dask_threads()


def block_cells(cell_bytes: int, memory: int = _THREAD_MEMORY) -> int:
    """The most cells in a block, for a thread that may use ``memory`` bytes."""
    return max(1, min(MOST_CELLS, memory // (_COPIES * max(cell_bytes, 1))))


def block_shape(chunk: Sequence[int], cells: int) -> tuple[int, ...]:
    """Cut ``chunk`` down to ``cells``: leading axes first, then the last two towards a square."""
    shape = list(chunk)
    while math.prod(shape) > cells:
        leading = [axis for axis, size in enumerate(shape[:-2]) if size > 1]
        axis = leading[0] if leading else shape.index(max(shape))
        shape[axis] = -(-shape[axis] // 2)
    return tuple(_divisor_near(size, whole) for size, whole in zip(shape, chunk, strict=True))


def _divisor_near(size: int, whole: int) -> int:
    """Blocks that divide a chunk evenly never need two chunks at once."""
    return next((each for each in range(size, size // 2, -1) if whole % each == 0), size)
