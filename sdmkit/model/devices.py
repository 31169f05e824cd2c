"""Where, in what precision and on how many threads the network runs."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController


def choose_device(device: str) -> torch.device:
    """The device named, or for ``"auto"`` the best that this process has."""
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    kinds = [kind for kind, present in available.items() if present] + ["cpu"]
    if device == "auto":
        return torch.device(kinds[0])
    if str(device).partition(":")[0] not in kinds:
        raise ValueError(
            f"Expected a device that this machine has ({', '.join(kinds)}) or 'auto', "
            f"found {device!r}."
        )
    return torch.device(device)


def gains_from_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 natively. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_amx_tile_supported()


def fits_on(device: torch.device, n_bytes: int) -> bool:
    """Whether ``n_bytes`` can stay on the device and leave room to train."""
    if device.type == "cuda":
        return n_bytes < torch.cuda.mem_get_info(device)[0] / 2
    return device.type == "cpu" or n_bytes < torch.mps.recommended_max_memory() / 2


@contextmanager
def seeded(device: torch.device, seed: int) -> Iterator[None]:
    """Seed torch's own generators, which dropout and layers' initialisers use, then restore."""
    gpus = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(gpus, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if gpus:
            state = torch.Generator(device).manual_seed(seed).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        yield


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
