"""Run a trained network on blocks of sites, on whichever device the process has."""

import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sdmkit.core.types import Columns
from sdmkit.model.deepmaxent.devices import choose_device, taking_turns
from sdmkit.model.deepmaxent.losses import LOSSES
from sdmkit.model.deepmaxent.network import Network
from sdmkit.model.deepmaxent.recipe import Recipe
from sdmkit.model.schema import Schema

#: Features computed at once: on a CPU, few enough to stay in its cache.
CPU_FEATURES, GPU_FEATURES = 1 << 17, 1 << 25
#: An encoder that is not our MLP may hold far more per site than its features.
MODULE_SITES = 256


@dataclass(eq=False)
class NetworkLink:
    """Logits (species, sites) of the ensemble's mean, or (members, species, sites) of each."""

    network: Network
    recipe: Recipe
    schema: Schema
    species: np.ndarray
    device: str
    clamp: bool = True
    each_member: bool = False
    _placed: tuple[Network, Tensor, Tensor] | None = field(default=None, init=False)

    def __call__(self, columns: Columns) -> Tensor:
        inputs, known = self.schema.encode(columns, self.clamp)
        if known.all():
            return self.logits(torch.from_numpy(inputs))
        logits = self.logits(torch.from_numpy(inputs.T.compress(known, axis=1).T))
        full = logits.new_full((*logits.shape[:-1], len(known)), torch.nan)
        return full.index_copy_(-1, torch.from_numpy(known.nonzero()[0]).to(full.device), logits)

    def logits(self, inputs: Tensor) -> Tensor:
        """From inputs that are already encoded."""
        device = choose_device(self.device)
        with taking_turns(device), torch.no_grad():
            logits = self._logits(inputs, device)
            # What follows happens outside the turn, so it must not be on Apple's GPU.
            return logits.cpu() if device.type == "mps" else logits

    def _logits(self, inputs: Tensor, device: torch.device) -> Tensor:
        network, head, intercept = self._place(device)
        inputs = inputs.to(head.device)
        is_mlp = self.recipe.encoder == "mlp"
        most = CPU_FEATURES if head.device.type == "cpu" else GPU_FEATURES
        size = max(most // (len(head) * head.shape[-1]), 256) if is_mlp else MODULE_SITES
        logits = intercept.expand(*intercept.shape[:-1], len(inputs)).clone()
        for start in range(0, len(inputs), size):
            features = network.features(inputs[start : start + size]).mT
            block = logits[..., start : start + size]
            for member in range(len(head)):
                own = block[member] if self.each_member else block
                own.addmm_(head[member], features[member])
        if self.over_species:
            return logits.log_softmax(-2)[..., torch.as_tensor(self.species), :]
        return logits

    @property
    def over_species(self) -> bool:
        """A softmax over species leaves a site's own level arbitrary, until it is normalised."""
        return LOSSES[self.recipe.loss].over_species

    def _place(self, device: torch.device) -> tuple[Network, Tensor, Tensor]:
        if self._placed is None:
            network = self.network
            if device.type != "cpu":
                network = copy.deepcopy(network).to(device)
            species: Any = slice(None) if self.over_species else torch.as_tensor(self.species)
            head, intercept = network.head[:, species], network.intercept[:, species, None]
            if not self.each_member:
                head, intercept = head / len(head), intercept.mean(0)
            self._placed = network, head, intercept
        return self._placed

    def __getstate__(self) -> dict[str, Any]:
        # Each dask worker places the network on its own device.
        return {**self.__dict__, "_placed": None}
