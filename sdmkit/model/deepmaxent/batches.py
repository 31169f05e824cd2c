"""Lay out sites and their sparse records as batches of softmax groups."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from sdmkit.model.deepmaxent.losses import Loss, Records


@dataclass(frozen=True)
class Batch:
    """One step's sites (groups, sites, inputs) and records.

    ``species`` (groups, slots) names the species whose logits each group needs; None means all.
    """

    inputs: Tensor
    species: Tensor | None
    records: Records


@dataclass(frozen=True)
class Batches:
    """Many steps' batches, prepared at once so that a step itself only takes slices."""

    inputs: Tensor
    rows: Tensor
    species: Tensor | None
    records: Records
    record_edges: list[int]

    @classmethod
    def prepare(
        cls,
        inputs: Tensor,
        counts: sparse.csr_array,
        rows: np.ndarray,
        loss: Loss,
        device: torch.device,
    ) -> Batches:
        """Batches of the ``rows`` (steps, groups, sites) of ``inputs`` and ``counts``."""
        n_steps, n_groups, n_sites = rows.shape
        n_species = counts.shape[1]
        drawn = counts[rows.ravel()]
        site = np.repeat(np.arange(rows.size), np.diff(drawn.indptr))
        group = site // n_sites
        pair = group * n_species + drawn.indices
        slot, species = drawn.indices, None
        # Picking out a group's species pays once it saves most of the head's work.
        if loss.over_sites and 3 * drawn.nnz < n_species * n_steps * n_groups:
            slot, table = _recorded_species(pair, n_steps * n_groups, n_species)
            species = torch.as_tensor(table.reshape(n_steps, n_groups, -1), device=device)
        n_slots = n_species if species is None else species.shape[-1]
        positions = (group % n_groups * n_slots + slot) * n_sites + site % n_sites
        weights = loss.weigh(drawn.data, site, pair).astype(np.float32)
        return cls(
            inputs.to(device),
            torch.as_tensor(rows, device=device),
            species,
            Records(*(torch.as_tensor(part, device=device) for part in (positions, weights))),
            drawn.indptr[:: n_groups * n_sites].tolist(),
        )

    def __iter__(self) -> Iterator[Batch]:
        for step, rows in enumerate(self.rows):
            own = slice(*self.record_edges[step : step + 2])
            yield Batch(
                self.inputs.index_select(0, rows.flatten()).view(*rows.shape, -1),
                None if self.species is None else self.species[step],
                Records(self.records.positions[own], self.records.weights[own]),
            )


def shuffled_rows(
    rows: np.ndarray, shape: tuple[int, int, int], rng: np.random.Generator
) -> np.ndarray:
    """An array of ``shape`` filled with one shuffled pass over ``rows`` after another."""
    size = int(np.prod(shape))
    passes = rng.permuted(np.tile(rows, (-(-size // len(rows)), 1)), axis=1)
    return passes.ravel()[:size].reshape(shape)


def _recorded_species(
    pair: np.ndarray, n_groups: int, n_species: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each record's slot in its group, and the species in each slot. Spare slots hold 0."""
    pairs, which = np.unique(pair, return_inverse=True)
    group, species = np.divmod(pairs, n_species)
    slot = np.arange(len(pairs)) - np.searchsorted(group, np.arange(n_groups))[group]
    table = np.zeros((n_groups, slot.max(initial=0) + 1), np.int64)
    table[group, slot] = species
    return slot[which], table
