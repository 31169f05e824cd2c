"""From a model's log intensity to the scale that the user asked for."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sdmkit.core.memory import free_memory
from sdmkit.core.types import Columns
from sdmkit.model.deepmaxent.devices import sharing_cores
from sdmkit.model.presence_curves import Curve

#: From covariates to a new tensor (species, sites) of log intensity, NaN at a missing site.
type Link = Callable[[Columns], Tensor]

BLOCK_VALUES, BLOCK_SITES = 1 << 22, 1 << 16


def _cloglog(linear: Tensor) -> Tensor:
    # Below −87 the exponential is subnormal in float32, which processors handle very slowly.
    return linear.clamp_(min=-87).exp_().neg_().expm1_().neg_()


#: Each scale's inverse link, applied in place.
INVERSE_LINKS: dict[str, Callable[[Tensor], Tensor]] = {
    "cloglog": _cloglog,
    "probability": _cloglog,
    "logistic": torch.sigmoid_,
    "raw": torch.exp_,
    "link": torch.positive,
}


@dataclass(frozen=True, eq=False)
class Predictor:
    """A model's output for a block of sites. It is a snapshot: later changes to the model, such
    as a calibration, do not reach a lazy result that holds it.

    If ``member_offsets`` (members, species) is given, ``link`` gives each member's log intensity,
    and the output is their standard deviation.
    """

    link: Link
    curve: Curve
    scale: str
    n_inputs: int
    dtype: type = np.float32
    member_offsets: np.ndarray | None = None

    def __call__(self, columns: Columns) -> np.ndarray:
        n_sites, n_species = len(next(iter(columns.values()))), len(self.curve.slope)
        _require_memory(n_sites, n_species, np.dtype(self.dtype).itemsize)
        result: np.ndarray = np.empty((n_species, n_sites), self.dtype)
        size = min(max(BLOCK_VALUES // max(n_species, self.n_inputs), 64), BLOCK_SITES)
        with sharing_cores():
            for start in range(0, n_sites, size):
                block = {name: values[start : start + size] for name, values in columns.items()}
                torch.from_numpy(result)[:, start : start + size] = self._output(self.link(block))
        return result.T

    def _output(self, values: Tensor) -> Tensor:
        def column(figures: np.ndarray) -> Tensor:
            return torch.tensor(figures[..., None], dtype=values.dtype, device=values.device)

        if self.member_offsets is not None:
            values -= column(self.member_offsets)
        if (self.curve.slope != 1).any():
            values *= column(self.curve.slope)
        values = INVERSE_LINKS[self.scale](values.add_(column(self.curve.intercept)))
        return values if self.member_offsets is None else _deviation(values)


def _deviation(members: Tensor) -> Tensor:
    # Torch's own std is many times slower across the first dimension.
    squares = members.sub_(members.mean(0)).square_().sum(0)
    return squares.div_(len(members) - 1).sqrt_()


def _require_memory(n_sites: int, n_species: int, itemsize: int) -> None:
    needed = n_sites * n_species * itemsize
    if needed > 1 << 30 and needed > (free := free_memory()):
        raise MemoryError(
            f"A table of {n_sites:,} sites by {n_species:,} species needs {needed / 1e9:.1f} GB, "
            f"and {free / 1e9:.1f} GB is free. Predict a lazy raster and write it, or choose "
            "fewer species with species=."
        )
