"""Encoders: from inputs (members, sites, inputs) to features (members, sites, features)."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from sdmkit.model.schema import Schema

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "gelu": functional.gelu,
    "silu": functional.silu,
    "tanh": torch.tanh,
    "identity": torch.positive,
}


def uniform(fan_in: int, shape: tuple[int, ...], generator: torch.Generator) -> nn.Parameter:
    """Weights initialised as ``torch.nn.Linear`` does, but from our own generator."""
    bound = fan_in**-0.5
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound, generator=generator))


class ResidualMLP(nn.Module):
    """An input layer, then blocks h + f(Wh + b). All members share one batched product."""

    def __init__(
        self,
        n_inputs: int,
        n_members: int,
        width: int,
        depth: int,
        skips: bool,
        activation: str,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        self.skips, self.activation = skips, activation
        fan_ins = [n_inputs, *[width] * depth][:depth]
        self.weights = nn.ParameterList(
            uniform(n, (n_members, n, width), generator) for n in fan_ins
        )
        self.biases = nn.ParameterList(
            uniform(n, (n_members, 1, width), generator) for n in fan_ins
        )
        # Walking a ParameterList takes as long as a small layer's product.
        self.layers = list(zip(self.weights, self.biases, strict=True))

    def forward(self, hidden: Tensor) -> Tensor:
        for layer, (weight, bias) in enumerate(self.layers):
            output = ACTIVATIONS[self.activation](torch.baddbmm(bias, hidden, weight))
            hidden = hidden + output if layer and self.skips else output
        return hidden


class Members(nn.Module):
    """Ordinary modules side by side, each given its sites in ``site_shape``."""

    def __init__(self, modules: list[nn.Module], site_shape: tuple[int, ...]) -> None:
        super().__init__()
        self.members = nn.ModuleList(modules)
        self.site_shape = site_shape

    @classmethod
    def copies(cls, module: nn.Module, n_members: int, schema: Schema) -> Members:
        """A user's module, which gets cubes as cubes when all covariates have one shape."""
        shapes = {tuple(dims.values()) for dims in schema.layout.values()}
        cube = shapes.pop() if len(shapes) == 1 else ()
        n_covariates = len(schema.layout)
        shape = (n_covariates, *cube) if n_covariates > 1 else cube
        members = [copy.deepcopy(module).cpu() for _ in range(n_members)]
        return cls(members, shape if cube else (schema.width,))

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.stack(
            [
                member(own.reshape(-1, *self.site_shape)).reshape(len(own), -1)
                for member, own in zip(self.members, inputs, strict=True)
            ]
        )
