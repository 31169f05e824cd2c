"""How many cores a model uses inside one task."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Use one core when called from a pool's thread: dask already runs one task per core."""
    if threading.current_thread() is threading.main_thread():
        yield
        return
    # Torch sets a thread's OpenMP limit on first use, which would undo ours. The limit is
    # per thread, unlike torch.set_num_threads.
    torch.get_num_threads()
    with _openmp().limit(limits=1):
        yield


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")
