"""From a model's log intensity to the scale that the user asked for."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from sdmkit.core.arrays import count_rows
from sdmkit.core.memory import BLOCK_VALUES, free_memory
from sdmkit.core.types import Columns
from sdmkit.data.sites.columns import columns_at
from sdmkit.data.sites.sites import Sites
from sdmkit.model.presence_curves import Curve
from sdmkit.model.schema import Schema
from sdmkit.model.threads import sharing_cores

#: What a model's ``encode`` gives to its ``log_intensity``: an array, unless it overrides that.
type Inputs = Any

#: A model is given at most this many sites at once.
BLOCK_SITES = 1 << 16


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
    """A model's output for any columns of covariates, with NaN where one is missing.

    ``encode`` and ``log_intensity`` are the model's methods. If ``spread`` is true,
    ``log_intensity`` gives every member's values, and the output is their standard deviation.
    """

    schema: Schema
    category_values: Mapping[Hashable, np.ndarray]
    encode: Callable[[Columns, bool], Inputs]
    log_intensity: Callable[[Inputs, np.ndarray], np.ndarray]
    #: Positions in the model's ``species_``, and among the species that it was fitted with.
    species: np.ndarray
    fit_positions: np.ndarray
    curve: Curve
    scale: str
    clamp: bool
    dtype: type[np.floating]
    spread: bool

    def __call__(self, columns: Columns) -> np.ndarray:
        n_sites, n_species = count_rows(columns), len(self.species)
        _require_memory(n_sites, n_species, np.dtype(self.dtype).itemsize)
        result = np.empty((n_species, n_sites), self.dtype)
        size = min(max(BLOCK_VALUES // (2 * max(n_species, self.schema.width)), 64), BLOCK_SITES)
        with sharing_cores():
            for start in range(0, n_sites, size):
                block = {name: values[start : start + size] for name, values in columns.items()}
                self._predict_into(torch.from_numpy(result)[:, start : start + size], block)
        return result.T

    def _predict_into(self, result: Tensor, columns: Columns) -> None:
        columns, complete = self.schema.complete_sites(columns)
        rows = np.flatnonzero(complete)
        if len(rows) == len(complete):
            self._output_into(result, columns)
            return
        result.fill_(torch.nan)
        if len(rows):
            known = result.new_empty(len(result), len(rows))
            self._output_into(known, columns)
            result.index_copy_(1, torch.from_numpy(rows), known)

    def _output_into(self, result: Tensor, columns: Columns) -> None:
        inputs = self.encode(self._as_in_training(columns), self.clamp)
        values = self.log_intensity(inputs, self.fit_positions)
        shape = (count_rows(columns), len(self.species))
        expected = (len(values), *shape) if self.spread else shape
        intensities = checked_intensities(values, expected, self.dtype)
        inverse_link = INVERSE_LINKS[self.scale]
        if self.spread:
            result.copy_(_deviation(inverse_link(apply_curve(self.curve, intensities))))
        else:
            inverse_link(apply_curve(self.curve, intensities, out=result))

    def _as_in_training(self, columns: Columns) -> Columns:
        """A raster's class 3.0 becomes the 3 or "3" that a model's own ``encode`` knows."""
        columns = dict(columns)
        for name, trained in self.category_values.items():
            codes = self.schema.codes(name, columns[name])
            known = codes >= 0
            # A new class could be a word, or a fraction, so it can't always take the training type.
            values = trained[codes] if known.all() else trained.astype(object)[codes]
            values[~known] = columns[name][~known]
            columns[name] = values
        return columns


def category_values(schema: Schema, sites: Sites) -> dict[Hashable, np.ndarray]:
    """For each categorical covariate, a value of the training sites for each category."""
    examples = {}
    for name in schema.categorical:
        values = pd.unique(columns_at(sites.covariates, slice(None), {name: {}})[name])
        _, first = np.unique(schema.codes(name, values), return_index=True)
        examples[name] = values[first]
    return examples


def checked_intensities(values: np.ndarray, shape: tuple[int, ...], dtype: type) -> Tensor:
    """What a model gave, as a tensor (species, sites) that must not be changed in place.

    Torch does the arithmetic that follows, because NumPy's ``expm1`` is many times slower.
    """
    if np.shape(values) != shape:
        raise ValueError(
            f"Expected log_intensity to give an array of shape {shape}, a row for each site and a "
            f"column for each of the species asked for; found {np.shape(values)}."
        )
    tensor = torch.from_numpy(np.require(np.asarray(values).mT, dtype, ["C", "W"]))
    # The maximum is NaN if any value is. In a map, NaN would pass for a missing cell.
    if not tensor.amax() < torch.inf:
        raise ValueError(
            "Expected log intensities that are finite or -inf, found NaN or +inf at sites that "
            "have every covariate. The log odds of a probability of 1 is +inf, so clip it first."
        )
    return tensor


def apply_curve(curve: Curve, values: Tensor, out: Tensor | None = None) -> Tensor:
    """Each species' linear predictor, from values (species, sites), which stay as they are."""
    slope = torch.tensor(curve.slope[:, None], dtype=values.dtype)
    intercept = torch.tensor(curve.intercept[:, None], dtype=values.dtype)
    if (curve.slope == 1).all():
        return torch.add(values, intercept, out=out)
    return torch.mul(values, slope, out=out).add_(intercept)


def _deviation(members: Tensor) -> Tensor:
    # Torch's own std is many times slower across the first dimension.
    squares = members.sub_(members.mean(0)).square_().sum(0)
    return squares.div_(len(members) - 1).sqrt_()


def _require_memory(n_sites: int, n_species: int, itemsize: int) -> None:
    needed = n_sites * n_species * itemsize
    free = free_memory() if needed > 1 << 30 else needed
    if needed > free:
        raise MemoryError(
            f"A table of {n_sites:,} sites by {n_species:,} species needs {needed / 1e9:.1f} GB, "
            f"and {free / 1e9:.1f} GB is free. Predict a lazy raster and write it, or choose "
            "fewer species with species=."
        )
