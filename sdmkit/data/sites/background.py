"""How much random background a set of records needs."""

import math

import numpy as np
from scipy import sparse

#: Maxent's customary number of random background cells.
RANDOM_BACKGROUND = 10_000


def auto_background(counts: sparse.csr_array) -> int:
    """The number of random cells to add to the recorded sites in ``counts``.

    The other species' sites are a background that shares the sampling bias, but it stands for
    the region only if they are many. Species count by their records (the exponential of Shannon's
    entropy), so that a few strays beside one common species do not pass for a target group.
    """
    n_sites = counts.shape[0]
    occupied = np.bincount(sparse.csr_array(counts).indices)
    shares = occupied[occupied > 0] / occupied.sum()
    others = math.exp(-(shares * np.log(shares)).sum()) - 1
    wanted = max((1.2 * n_sites + 150) / max(others, 1e-9), 0.05 * n_sites)
    return math.ceil(min(wanted, max(RANDOM_BACKGROUND, 3 * n_sites)))
