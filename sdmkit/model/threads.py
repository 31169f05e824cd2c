"""How many cores a model uses inside one task."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

from sdmkit.core.cores import usable_cores


def sharing_cores() -> AbstractContextManager[None]:
    """Use the job's cores, or only one in a pool's thread, as dask already has a task on each."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    return using_cores(usable_cores() if in_main_thread else 1)


@contextmanager
def using_cores(most: int) -> Iterator[None]:
    # Torch sets a thread's OpenMP limit on first use, which would undo ours, so it is asked first.
    # Our limit is for this thread alone, unlike torch.set_num_threads.
    with _openmp().limit(limits=min(torch.get_num_threads(), most)):
        yield


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")
