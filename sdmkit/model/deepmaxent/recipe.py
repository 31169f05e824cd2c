"""The settings of one fit, and the rule by which the automatic ones follow from the data's size."""

from dataclasses import dataclass, fields
from math import ceil, inf, log2
from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from scipy import sparse

from sdmkit.core.types import Settings
from sdmkit.model.deepmaxent.devices import gains_from_bfloat16
from sdmkit.model.deepmaxent.encoders import ACTIVATIONS
from sdmkit.model.deepmaxent.losses import LOSSES

#: The recipe behind Table 2 of the DeepMaxent paper. Its "two hidden layers" follow an input layer.
PAPER = {
    "width": 250,
    "depth": 3,
    "n_members": 1,
    "noise": 0.0,
    "decorrelate": False,
    "batch_size": 250,
    "groups_per_step": 1,
    "epochs": 100,
    "learning_rate": 2e-4,
    "schedule": "constant",
    "weight_decay": 3e-4,
    "precision": "float32",
}

CHOICES = {
    "loss": tuple(LOSSES),
    "encoder": ("mlp", "resnet18", "module"),
    "activation": tuple(ACTIVATIONS),
    "schedule": ("linear", "constant"),
    "precision": ("float32", "bfloat16"),
    "skips": (True, False),
    "decorrelate": (True, False),
}
#: Each number's type, its least value, and a bound that it stays below.
RANGES: dict[str, tuple[Any, float, float]] = {
    "width": (Integral, 1, 16_385),
    "depth": (Integral, 0, 101),
    "n_members": (Integral, 1, 1001),
    "batch_size": (Integral, 2, inf),
    "groups_per_step": (Integral, 1, 4097),
    "steps": (Integral, 1, inf),
    "epochs": (Real, 1e-6, inf),
    "patience": (Integral, 1, inf),
    "noise": (Real, 0, inf),
    "learning_rate": (Real, 1e-12, inf),
    "weight_decay": (Real, 0, inf),
    "validation_fraction": (Real, 0, 1),
}


@dataclass(frozen=True)
class Recipe:
    """Every setting of a fit, with nothing left automatic. See :class:`DeepMaxent`."""

    loss: str
    encoder: str
    width: int
    depth: int
    skips: bool
    activation: str
    n_members: int
    noise: float
    decorrelate: bool
    batch_size: int
    groups_per_step: int
    steps: int
    learning_rate: float
    schedule: str
    weight_decay: float
    precision: str
    validation_fraction: float
    patience: int

    @classmethod
    def choose(
        cls, asked: Settings, counts: sparse.csr_array, n_inputs: int, device: torch.device
    ) -> Recipe:
        """Fill in each ``"auto"`` of an estimator's parameters."""
        chosen = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in asked.items()
            if not (isinstance(value, str) and value == "auto") and value is not None
        }
        if isinstance(chosen.get("encoder"), torch.nn.Module):
            chosen["encoder"] = "module"
        _validate(chosen)
        _fill_in(chosen, counts, n_inputs, device)
        if missing := [field.name for field in fields(cls) if field.name not in chosen]:
            raise ValueError(f"{missing[0]} needs a value, found {asked[missing[0]]!r}.")
        return cls(**{field.name: chosen[field.name] for field in fields(cls)})


def _fill_in(
    chosen: dict[str, Any], counts: sparse.csr_array, n_inputs: int, device: torch.device
) -> None:
    """The rule that docs/fitting.md states."""
    n_sites, n_species = counts.shape
    size = max(counts.nnz / 1000, 0.6)
    is_mlp = chosen.get("encoder") == "mlp"
    chosen.setdefault("n_members", 4 if is_mlp else 1)
    chosen.setdefault("width", 64 if is_mlp else 250)
    chosen.setdefault("decorrelate", is_mlp and n_inputs <= 256)
    chosen.setdefault("learning_rate", min(6e-3 * size**0.3, 0.015) if is_mlp else 1e-3)
    chosen.setdefault("noise", 0.15)
    batch_size = chosen["batch_size"] = min(chosen.get("batch_size", 64), n_sites)
    per_step = max(128, 2 ** round(log2(2 * n_sites**0.5)))
    groups = chosen.setdefault("groups_per_step", max(per_step // batch_size, 1))
    if "epochs" in chosen:
        n_training = n_sites * (1 - chosen.get("validation_fraction", 0))
        chosen.setdefault("steps", ceil(chosen["epochs"] * ceil(n_training / groups / batch_size)))
    # Where sites far outnumber records, this is about five passes over them.
    chosen.setdefault("steps", ceil(125 * max(size, n_sites / 3000) ** 0.5))
    terms = n_sites * (1 if LOSSES[chosen.get("loss", "deepmaxent")].over_species else n_species)
    chosen.setdefault("weight_decay", 20 * n_species / (n_species + 10) / terms)
    # Casting costs more than it saves in a small step.
    large = groups * batch_size >= 1024
    chosen.setdefault(
        "precision", "bfloat16" if large and gains_from_bfloat16(device) else "float32"
    )


def _validate(chosen: Settings) -> None:
    for name, options in CHOICES.items():
        if name in chosen and chosen[name] not in options:
            listed = ", ".join(repr(option) for option in options if option != "module")
            raise ValueError(f"Expected {name} to be one of {listed}; found {chosen[name]!r}.")
    for name, (kind, least, bound) in RANGES.items():
        value = chosen.get(name)
        if name in chosen and not (isinstance(value, kind) and least <= value < bound):
            number = "a whole number" if kind is Integral else "a number"
            below = f" and below {bound:,}" if bound < inf else ""
            raise ValueError(
                f"Expected {name} to be {number} of at least {least:g}{below}; found {value!r}."
            )
