"""How much memory a job can count on."""

from pathlib import Path

import psutil

#: How many predictions to hold at once, where a job takes its species a few at a time.
BLOCK_VALUES = 1 << 23
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def free_memory() -> int:
    """Bytes still to be had, under the machine's, the process's and its container's limits."""
    process = psutil.Process()
    used = process.memory_info()
    free = [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) >= 0:
        free.append(limit - used.vms)
    if _CONTAINER_LIMIT.exists() and (text := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        free.append(int(text) - used.rss)
    return max(min(free), 0)
