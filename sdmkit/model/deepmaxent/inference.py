"""Run a trained network on encoded sites, on whichever device the process has."""

import copy
import weakref

import numpy as np
import torch
from torch import Tensor

from sdmkit.model.deepmaxent.devices import taking_turns
from sdmkit.model.deepmaxent.losses import LOSSES
from sdmkit.model.deepmaxent.network import Network
from sdmkit.model.deepmaxent.recipe import Recipe

#: Features computed at once: on a CPU, few enough to stay in its cache.
CPU_FEATURES, GPU_FEATURES = 1 << 17, 1 << 25
#: An encoder that is not our MLP may hold far more per site than its features.
MODULE_SITES = 256

#: Kept outside the model, so that each dask worker makes its own copy for its own GPU.
_GPU_COPIES: weakref.WeakKeyDictionary[Network, dict[torch.device, Network]]
_GPU_COPIES = weakref.WeakKeyDictionary()


def run_network(
    network: Network,
    recipe: Recipe,
    inputs: np.ndarray,
    species: np.ndarray,
    device: torch.device,
    each_member: bool = False,
) -> np.ndarray:
    """The members' mean logits (sites, species), or each member's (members, sites, species)."""
    with taking_turns(device), torch.no_grad():
        network = _on_device(network, device)
        encoded = torch.from_numpy(inputs).to(device)
        chosen = _selection(species)
        if LOSSES[recipe.loss].over_species:
            # A softmax over species leaves a site's own level arbitrary, until it is normalised.
            logits = _logits(network, recipe, encoded, slice(None), each_member)
            logits = logits.log_softmax(-2)[..., chosen, :]
        else:
            logits = _logits(network, recipe, encoded, chosen, each_member)
        return logits.cpu().numpy().mT


def _logits(
    network: Network, recipe: Recipe, inputs: Tensor, species: Tensor | slice, each_member: bool
) -> Tensor:
    heads, intercepts = network.head[:, species], network.intercept[:, species, None]
    n_members, _, n_features = heads.shape
    most = CPU_FEATURES if heads.device.type == "cpu" else GPU_FEATURES
    size = max(most // (n_members * n_features), 256) if recipe.encoder == "mlp" else MODULE_SITES
    start_values = intercepts if each_member else intercepts.mean(0)
    logits = start_values.expand(*start_values.shape[:-1], len(inputs)).clone()
    for sites, block in zip(inputs.split(size), logits.split(size, dim=-1), strict=True):
        features = network.features(sites).mT
        # On Apple's GPU, a product that writes into a strided view can be silently wrong.
        sums = block if block.device.type == "cpu" else block.contiguous()
        for member in range(n_members):
            if each_member:
                sums[member].addmm_(heads[member], features[member])
            else:
                sums.addmm_(heads[member], features[member], alpha=1 / n_members)
        if sums is not block:
            block.copy_(sums)
    return logits


def _selection(species: np.ndarray) -> Tensor | slice:
    """A run of species is a slice, which saves a copy of their weights for every block."""
    is_run = (np.diff(species) == 1).all()
    return slice(species[0], species[-1] + 1) if is_run else torch.tensor(species)


def _on_device(network: Network, device: torch.device) -> Network:
    if device.type == "cpu":
        return network
    copies = _GPU_COPIES.setdefault(network, {})
    if device not in copies:
        copies[device] = copy.deepcopy(network).to(device)
    return copies[device]
