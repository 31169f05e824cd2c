"""The paper's losses, for logits (members, groups, species, sites) and sparse records.

Each returns a sum over the batch and the members. None builds dense targets.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus


@dataclass(frozen=True)
class Records:
    """The records of a batch: positions in one member's flattened logits, and weights."""

    positions: Tensor
    weights: Tensor

    def total(self, values: Tensor) -> Tensor:
        return (values.flatten(1).index_select(1, self.positions) * self.weights).sum()


def _deepmaxent(logits: Tensor, records: Records) -> Tensor:
    return -records.total(logits.log_softmax(-1))


def _poisson(logits: Tensor, records: Records) -> Tensor:
    return logits.exp().sum() - records.total(logits)


def _bce(logits: Tensor, records: Records) -> Tensor:
    return softplus(logits).sum() - records.total(logits)


def _cross_entropy(logits: Tensor, records: Records) -> Tensor:
    log_shares = logits.log_softmax(-2)
    _, n_groups, n_species, n_sites = logits.shape
    group, site = records.positions // (n_species * n_sites), records.positions % n_sites
    background = torch.ones(n_groups, n_sites, device=logits.device)
    background[group, site] = 0
    # The paper adds a small count everywhere, so a background site asks for equal shares.
    return -records.total(log_shares) - (log_shares.mean(-2) * background).sum()


def _shares(counts: np.ndarray, owners: np.ndarray) -> np.ndarray:
    _, owner = np.unique(owners, return_inverse=True)
    return counts / np.bincount(owner, counts)[owner]


@dataclass(frozen=True)
class Loss:
    """A loss, and what the trainer has to know of it."""

    total: Callable[[Tensor, Records], Tensor]
    #: From each record's count, site and (softmax group, species) pair to its weight.
    weigh: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    #: With a softmax over sites, a species without a record in the group adds exactly nothing.
    over_sites: bool = False
    #: With a softmax over species, the loss is a mean over sites alone.
    over_species: bool = False


LOSSES = {
    "deepmaxent": Loss(_deepmaxent, lambda counts, site, pair: counts, over_sites=True),
    "equal-weight": Loss(
        _deepmaxent, lambda counts, site, pair: _shares(counts, pair), over_sites=True
    ),
    "poisson": Loss(_poisson, lambda counts, site, pair: counts),
    "bce": Loss(_bce, lambda counts, site, pair: np.ones_like(counts)),
    "cross-entropy": Loss(
        _cross_entropy, lambda counts, site, pair: _shares(counts, site), over_species=True
    ),
}


def survey_loss(log_intensity: Tensor, observed: Tensor) -> Tensor:
    """The presence-absence likelihood of p = 1 − exp(−intensity). NaN is not surveyed."""
    # Beyond these bounds p is 0 or 1 in float32; the straight-through term keeps the gradient.
    bounded = log_intensity + (log_intensity.clamp(-20, 4) - log_intensity).detach()
    intensity = bounded.exp()
    return (intensity * (observed == 0) - (-torch.expm1(-intensity)).log() * (observed == 1)).sum()
