"""How each species' intensity is spread over the training sites, measured once at fit time.

Every output scale is normalised by these figures, so that a prediction never depends on the
other sites predicted with it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from sdmkit.core.memory import BLOCK_VALUES

BINS = 192
#: Sites this far below a species' best, in log intensity, count as equally hopeless.
SPAN = 24.0
#: Above this many recorded sites, or background sites, a random sample stands for them.
MAX_SITES = 30_000


@dataclass(frozen=True)
class Histogram:
    """Weighted values per species, in ``BINS`` equal bins from ``low`` to ``high``."""

    low: np.ndarray
    high: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, values: Tensor, weights: Tensor) -> Histogram:
        """From finite values (species, sites), and weights that broadcast to them."""
        high = values.amax(1, keepdim=True)
        low = values.amin(1, keepdim=True).clamp(min=high - SPAN)
        bins = (values - low).mul_((BINS - 1) / (high - low).clamp(min=1e-12))
        bins = bins.clamp_(0, BINS - 1).round_().long()
        totals = values.new_zeros(len(values), BINS)
        totals.scatter_add_(1, bins, weights.to(values).expand_as(values))
        return cls(*(part.numpy(force=True) for part in (low[:, 0], high[:, 0], totals)))

    @classmethod
    def join(cls, parts: list[Histogram]) -> Histogram:
        columns = zip(*((part.low, part.high, part.weights) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    @property
    def values(self) -> np.ndarray:
        """The centre of each bin, (species, bins)."""
        return np.linspace(self.low.astype(float), self.high.astype(float), BINS, axis=1)


@dataclass(frozen=True)
class Reference:
    """The training sites on which the normalisers are measured, and how many each stands for."""

    sites: np.ndarray
    weights: np.ndarray
    n_recorded: int

    @classmethod
    def draw(cls, counts: sparse.csr_array, n_inputs: int, budget: int) -> Reference:
        """Recorded sites first, then background, as many as ``budget`` bytes allow."""
        most = min(MAX_SITES, budget // (64 * n_inputs) + 1)
        recorded = np.diff(counts.indptr) > 0
        rng = np.random.default_rng(0)
        sites, weights = [], []
        for pool in map(np.flatnonzero, (recorded, ~recorded)):
            size = min(len(pool), most)
            sites.append(np.sort(rng.choice(pool, size, replace=False)))
            weights.append(np.full(size, len(pool) / max(size, 1)))
        return cls(np.concatenate(sites), np.concatenate(weights), len(sites[0]))


@dataclass(frozen=True)
class Normalisers:
    """Per species, of the model's own log intensity over the training sites.

    Attributes
    ----------
    log_total
        The log of the summed intensity. Less this, intensity is Maxent's raw output.
    entropy
        The entropy of that raw distribution.
    log_recorded
        The log of the mean intensity at the sites with a record of any species.
    occupancy
        The share of those sites that hold the species' records.
    histogram
        The log intensity's distribution.
    """

    log_total: np.ndarray
    entropy: np.ndarray
    log_recorded: np.ndarray
    occupancy: np.ndarray
    histogram: Histogram

    @classmethod
    def measure(
        cls,
        log_intensity: Callable[[np.ndarray], Tensor],
        reference: Reference,
        counts: sparse.csr_array,
        budget: int,
    ) -> Normalisers:
        """``log_intensity(species)`` gives (species, reference sites), a few species at a time."""
        n_species = counts.shape[1]
        size = max(min(BLOCK_VALUES, budget // 64) // len(reference.sites), 1)
        figures, histograms = [], []
        for start in range(0, n_species, size):
            values = log_intensity(np.arange(start, min(start + size, n_species)))
            weights = torch.tensor(reference.weights, dtype=values.dtype, device=values.device)
            histograms.append(Histogram.of(values, weights))
            top = values.amax(1, keepdim=True)
            values = (values - top).clamp_(min=-80)
            intensity = values.exp()
            recorded = intensity[:, : reference.n_recorded].mean(1)
            total = intensity.mul_(weights).sum(1)
            entropy = total.log() - intensity.mul_(values).sum(1) / total
            top = top[:, 0]
            figures.append(torch.stack([total.log() + top, entropy, recorded.log() + top]))
        log_total, entropy, log_recorded = torch.cat(figures, 1).numpy(force=True).astype(float)
        occupied = np.bincount(counts.indices, minlength=n_species)
        occupancy = occupied / np.count_nonzero(np.diff(counts.indptr))
        return cls(log_total, entropy, log_recorded, occupancy, Histogram.join(histograms))
