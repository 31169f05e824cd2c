"""Surveys in the fit: a presence-absence likelihood on the intensity that records share."""

import numpy as np
import torch
from torch import Tensor, nn

from sdmkit.model.deepmaxent.losses import survey_loss
from sdmkit.model.deepmaxent.network import Network


class SurveyTerm(nn.Module):
    """Estimates the surveys' whole negative log-likelihood from a random batch of them.

    Each species has its own intercept here, since the records fix only relative intensity.
    """

    inputs: Tensor
    observed: Tensor
    species: Tensor

    def __init__(
        self, inputs: np.ndarray, observed: np.ndarray, n_members: int, batch_size: int
    ) -> None:
        super().__init__()
        species = np.flatnonzero(~np.isnan(observed).all(axis=0))
        observed = observed[:, species].astype(np.float32)
        for name, values in {"inputs": inputs, "observed": observed, "species": species}.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)
        self.batch_size = min(batch_size, len(inputs))
        prevalence = ((observed == 1).sum(0) + 0.5) / (np.isfinite(observed).sum(0) + 1)
        start = torch.tensor(np.log(-np.log1p(-prevalence)), dtype=torch.float32)
        self.intercept = nn.Parameter(start.repeat(n_members, 1))

    def forward(self, network: Network, generator: torch.Generator) -> Tensor:
        n_surveys = len(self.inputs)
        order = torch.randperm(n_surveys, generator=generator, device=self.inputs.device)
        rows = order[: self.batch_size]
        logits = network(self.inputs[None, rows], self.species[None], generator)[:, 0]
        total = survey_loss(logits + self.intercept[..., None], self.observed[rows].T)
        return total * (n_surveys / self.batch_size)
