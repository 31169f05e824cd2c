"""The state of a run on disk, from which a killed fit resumes."""

import os
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor

from sdmkit.model.tensorfile import grouped, read_file, ungrouped, write_file

KIND = "sdmkit checkpoint"
#: Saving takes at most this share of the run's time.
OVERHEAD = 0.05


class Checkpoint:
    """The checkpoint at ``path`` of the run whose data and settings hash to ``job``.

    ``seed`` becomes the stored run's, so that an unseeded fit resumes too.
    """

    def __init__(self, path: str | os.PathLike[str], job: str, seed: int) -> None:
        self.path, self.job, self.seed = Path(path).expanduser(), job, seed
        self.tensors: dict[str, dict[str, Tensor]] = {}
        self.history: list[list[float]] = []
        self._due = 0.0
        if self.path.exists():
            description, arrays = read_file(self.path, KIND)
            if description["job"] != job:
                raise ValueError(
                    f"The checkpoint {self.path} belongs to a fit with other data or settings. "
                    "Delete it, or give another path."
                )
            self.seed, self.history = description["seed"], description["history"]
            self.tensors = {
                group: {name: torch.tensor(array) for name, array in members.items()}
                for group, members in grouped(arrays).items()
            }

    def offer(
        self,
        state: Callable[[], dict[str, dict[str, Tensor]]],
        history: list[list[float]],
        last: bool,
    ) -> None:
        """Save the state if it is the last, or if a save is due."""
        started = time.monotonic()
        if last or started >= self._due:
            description = {"job": self.job, "seed": self.seed, "history": history}
            write_file(self.path, KIND, description, ungrouped(state()), overwrite=True)
            self._due = started + (time.monotonic() - started) / OVERHEAD
