"""Adam with the L2 penalty in the gradient, and the learning-rate schedule."""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from sdmkit.model.deepmaxent.recipe import Recipe

WARM_UP = 0.1


class Adam:
    """The state that torch's functional Adam needs.

    ``torch.optim.Adam`` imports the compiler on first use, which takes longer than a small fit.
    """

    def __init__(self, module: nn.Module, recipe: Recipe, n_species: int) -> None:
        self.recipe = recipe
        # The loss is a mean over species, so a fixed epsilon would swamp a large flora's gradients.
        self.epsilon = 1e-8 / n_species
        self.parameters = {k: p for k, p in module.named_parameters() if p.requires_grad}
        self._moments = {
            name: (torch.zeros_like(p), torch.zeros_like(p), torch.zeros((), device=p.device))
            for name, p in self.parameters.items()
        }
        self.state = {
            f"{name}.{kind}": moment
            for name, moments in self._moments.items()
            for kind, moment in zip(("mean", "square", "step"), moments, strict=True)
        }

    @torch.no_grad()
    def step(self, loss: Tensor, step: int) -> None:
        found = torch.autograd.grad(loss, list(self.parameters.values()), allow_unused=True)
        by_decay: dict[float, list[list[Tensor]]] = {}
        for (name, parameter), gradient in zip(self.parameters.items(), found, strict=True):
            if gradient is not None:
                decay = 0.0 if name.endswith("intercept") else self.recipe.weight_decay
                tensors = [parameter, _laid_out_like(parameter, gradient), *self._moments[name]]
                by_decay.setdefault(decay, []).append(tensors)
        for decay, group in by_decay.items():
            parameters, gradients, means, squares, steps = map(list, zip(*group, strict=True))
            adam(
                parameters,
                gradients,
                means,
                squares,
                [],
                steps,
                fused=True,
                lr=self._rate(step),
                beta1=0.9,
                beta2=0.999,
                weight_decay=decay,
                eps=self.epsilon,
                amsgrad=False,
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
