"""How many cores a job may use."""

import os
from typing import Any

import joblib
lazy import dask


def usable_cores() -> int:
    """The cores of this process, within the limits of its container and of its Slurm task."""
    # Slurm does not always bind a task to its cores, and then only this variable tells.
    granted = os.environ.get("SLURM_CPUS_PER_TASK", "")
    cores = joblib.cpu_count()
    return min(cores, max(int(granted), 1)) if granted.isdecimal() else cores


def dask_threads() -> int:
    return dask.config.get("num_workers", None) or usable_cores()


def compute(*lazy_values: object) -> tuple[Any, ...]:
    """``dask.compute``, on no more threads than the job has cores. A cluster keeps its own."""
    return dask.compute(*lazy_values, num_workers=dask_threads())
