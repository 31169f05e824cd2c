"""How much memory a job can count on."""

import os
from collections.abc import Iterator
from pathlib import Path

import psutil
lazy from dask.utils import parse_bytes

#: How many predictions to hold at once, where a job takes its species a few at a time.
BLOCK_VALUES = 1 << 23
_SLURM_VARIABLES = ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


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
    """Bytes still to be had, within the limits of the machine, the process and the job."""
    process = psutil.Process()
    used = process.memory_info()
    free = [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS"):  # Linux and FreeBSD
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit >= 0:
            free.append(limit - used.vms)
    free += [limit - used.rss for limit in (*_cgroup_limits(), *_slurm_limits())]
    return max(min(free), 0)


def _cgroup_limits() -> Iterator[int]:
    """The limits of this process's control group and of every group above it.

    Slurm sets the limit on a job's group and runs the process in a group below. dask and psutil
    read only the top group.
    """
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            root, names = CGROUP_ROOT, ["memory.max", "memory.high"]
        elif "memory" in controllers.split(","):  # version 1
            root, names = CGROUP_ROOT / controllers, ["memory.limit_in_bytes"]
        else:
            continue
        own = Path(group.lstrip("/"))
        for file in (root / folder / name for folder in (own, *own.parents) for name in names):
            limit = file.read_text().strip() if os.access(file, os.R_OK) else "max"
            if limit.isdecimal():
                yield int(limit)


def _slurm_limits() -> Iterator[int]:
    """What the job asked for. Slurm gives mebibytes, and 0 for all of the node's memory."""
    per_node, per_core, cores = (
        int(text) if text.isdecimal() else 0
        for text in (os.environ.get(f"SLURM_{name}", "") for name in _SLURM_VARIABLES)
    )
    yield from (mebibytes << 20 for mebibytes in (per_node, per_core * cores) if mebibytes)
