"""How much random background a set of records needs."""

import math

import numpy as np
from scipy import sparse

#: Maxent's customary number of random background cells.
RANDOM_BACKGROUND = 10_000


def auto_background(counts: sparse.csr_array) -> int:
    """The number of random cells to add to the recorded sites in ``counts``.

    The sites of the other species are a background that shares the sampling bias, but they
    represent the region only if there are many species. The number of species is therefore the
    effective one (the exponential of Shannon's entropy), so that one common species with a few
    rare ones does not count as a target group.
    """
    n_sites = counts.shape[0]
    sites_per_species = np.bincount(sparse.csr_array(counts).indices)
    shares = sites_per_species[sites_per_species > 0] / sites_per_species.sum()
    other_species = math.exp(-(shares * np.log(shares)).sum()) - 1
    wanted = (1.2 * n_sites + 150) / max(other_species, 1e-9)
    fewest, most = 0.05 * n_sites, max(RANDOM_BACKGROUND, 3 * n_sites)
    return math.ceil(min(max(wanted, fewest), most))
