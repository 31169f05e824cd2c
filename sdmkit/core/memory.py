"""How much memory a job can count on."""

from pathlib import Path

import psutil
lazy from dask.utils import parse_bytes

#: How many predictions to hold at once, where a job takes its species a few at a time.
BLOCK_VALUES = 1 << 23
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def parse_budget(memory: int | str, least: int) -> int:
    """A budget such as ``"2GB"`` in bytes. One below ``least`` probably lacks its unit."""
    try:
        budget = parse_bytes(memory) if isinstance(memory, str) else int(memory)
    except ValueError:
        raise ValueError(f"Expected memory such as '2GB' or '500MB', found {memory!r}.") from None
    if budget < least:
        raise ValueError(
            f"Expected memory of at least {least / 1e6:g} MB, found {budget:,} bytes. "
            "Give the unit, as in '2GB'."
        )
    return budget


def free_memory() -> int:
    """Bytes still to be had, under the machine's, the process's and its container's limits."""
    process = psutil.Process()
    used = process.memory_info()
    free = [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS"):  # Linux and FreeBSD
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit >= 0:
            free.append(limit - used.vms)
    container_limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    if container_limit.isdigit():
        free.append(int(container_limit) - used.rss)
    return max(min(free), 0)
