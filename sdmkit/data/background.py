"""How much random background a set of records needs."""

from __future__ import annotations

from scipy import sparse

#: Maxent's customary number of random background cells.
RANDOM_BACKGROUND = 10_000


def auto_background(counts: sparse.csr_array) -> int:
    """The number of random cells to add to the recorded sites in ``counts``."""
    n_sites, n_species = counts.shape
    return RANDOM_BACKGROUND if n_species == 1 else max(n_sites // 10, 1)
