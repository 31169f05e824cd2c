"""Adam with the L2 penalty in the gradient, and the learning-rate schedule."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from sdmkit.model.recipe import Recipe

WARM_UP = 0.1


class Adam:
    """Torch's fused kernel, called directly.

    ``torch.optim.Adam`` imports the compiler on first use, which takes longer than a small fit.
    """

    def __init__(self, module: nn.Module, recipe: Recipe, n_species: int) -> None:
        self.recipe = recipe
        # The loss is a mean over species, so a fixed epsilon would swamp a large flora's gradients.
        self.epsilon = 1e-8 / n_species
        self.parameters = {k: p for k, p in module.named_parameters() if p.requires_grad}
        self.state: dict[str, Tensor] = {}
        for name, parameter in self.parameters.items():
            self.state[f"{name}.mean"] = torch.zeros_like(parameter)
            self.state[f"{name}.square"] = torch.zeros_like(parameter)
            self.state[f"{name}.step"] = torch.zeros((), device=parameter.device)

    @torch.no_grad()
    def step(self, loss: Tensor, step: int) -> None:
        found = torch.autograd.grad(loss, list(self.parameters.values()), allow_unused=True)
        gradients = {k: g for k, g in zip(self.parameters, found, strict=True) if g is not None}
        intercepts = [name for name in gradients if name.endswith("intercept")]
        weights = [name for name in gradients if name not in intercepts]
        for names, decay in (weights, self.recipe.weight_decay), (intercepts, 0.0):
            if names:
                self._update(names, gradients, decay, self._rate(step))

    def _update(
        self, names: list[str], gradients: dict[str, Tensor], decay: float, rate: float
    ) -> None:
        adam(
            [self.parameters[name] for name in names],
            [_laid_out_like(self.parameters[name], gradients[name]) for name in names],
            [self.state[f"{name}.mean"] for name in names],
            [self.state[f"{name}.square"] for name in names],
            [],
            [self.state[f"{name}.step"] for name in names],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=rate,
            weight_decay=decay,
            eps=self.epsilon,
            maximize=False,
        )

    def _rate(self, step: int) -> float:
        if self.recipe.schedule == "constant":
            return self.recipe.learning_rate
        steps = self.recipe.steps
        rising, falling = (step + 1) / (WARM_UP * steps), (steps - step) / ((1 - WARM_UP) * steps)
        return self.recipe.learning_rate * min(rising, falling, 1)


def _laid_out_like(parameter: Tensor, gradient: Tensor) -> Tensor:
    # The fused kernel walks raw memory, and autograd may hand back a transposed gradient.
    if gradient.stride() == parameter.stride():
        return gradient
    return torch.empty_like(parameter).copy_(gradient)
