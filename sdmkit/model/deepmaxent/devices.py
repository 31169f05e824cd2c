"""On which device and in what precision the network runs."""

import re
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

_GENERATORS, _METAL = threading.RLock(), threading.RLock()


def choose_device(device: str) -> torch.device:
    """The device named, or for ``"auto"`` the best that this process has."""
    gpus = [f"cuda:{i}" for i in range(torch.cuda.device_count() * torch.cuda.is_available())]
    kinds = ["cuda"] * bool(gpus) + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    name = kinds[0] if device == "auto" else re.sub("^(cpu|mps):0$", r"\1", str(device))
    if name not in kinds + gpus:
        raise ValueError(
            f"Expected a device that this machine has ({', '.join(kinds + gpus)}) or 'auto', "
            f"found {device!r}."
        )
    # Each thread has its own current GPU, and all of them must mean this thread's.
    return torch.device(name, torch.cuda.current_device()) if name == "cuda" else torch.device(name)


def taking_turns(device: torch.device) -> AbstractContextManager[object]:
    """One thread at a time on Apple's GPU, which aborts the process if two use it at once."""
    return _METAL if device.type == "mps" else nullcontext()


def gains_from_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies bfloat16 natively. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("amx_bf16"))


def fits_on(device: torch.device, n_bytes: int) -> bool:
    """Whether ``n_bytes`` can stay on the device and leave room to train."""
    if device.type == "cuda":
        return n_bytes < torch.cuda.mem_get_info(device)[0] / 2
    return device.type == "cpu" or n_bytes < torch.mps.recommended_max_memory() / 2


@contextmanager
def seeded(device: torch.device, seed: int) -> Iterator[None]:
    """Seed torch's own generators, which dropout and layers' initialisers use, then restore."""
    gpus = [] if device.type == "cpu" else [device]
    # Without the lock, one thread would restore what another had seeded.
    with _GENERATORS, torch.random.fork_rng(gpus, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if gpus:
            state = torch.Generator(device).manual_seed(seed).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        yield


@contextmanager
def single_precision() -> Iterator[None]:
    """Make new tensors float32, whatever default the session has chosen."""
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(default)
