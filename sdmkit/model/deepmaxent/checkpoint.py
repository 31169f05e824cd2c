"""The state of a run on disk, from which a killed fit resumes."""

import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor

from sdmkit.core.types import FilePath
from sdmkit.model.deepmaxent.fit_identity import FitIdentity
from sdmkit.model.tensorfile import grouped, read_file, ungrouped, write_file

KIND = "sdmkit checkpoint"
#: Saving takes at most this share of the run's time.
OVERHEAD = 0.05


class Checkpoint:
    """The checkpoint at ``path`` of the fit that has this ``identity``.

    ``seed`` becomes the stored run's, so that an unseeded fit resumes too.
    """

    def __init__(self, path: FilePath, identity: FitIdentity, seed: int) -> None:
        self.path, self.identity, self.seed = Path(path).expanduser(), identity, seed
        self.tensors: dict[str, dict[str, Tensor]] = {}
        self.history: list[list[float]] = []
        self._due = 0.0
        if self.path.exists():
            description, arrays = read_file(self.path, KIND)
            stored = FitIdentity(
                description["job"], description.get("encoder_outputs"), description.get("start")
            )
            difference = identity.difference_from(stored)
            if difference:
                raise ValueError(
                    f"The checkpoint {self.path} belongs to a fit with {difference}. "
                    "To start afresh, delete it or give another path."
                )
            self.identity = stored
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
            description = {**asdict(self.identity), "seed": self.seed, "history": history}
            write_file(self.path, KIND, description, ungrouped(state()), overwrite=True)
            self._due = started + (time.monotonic() - started) / OVERHEAD
