"""The one way this package compiles a loop."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, free of the GIL so that any threads can share the work."""
    # Sums may be reordered, so that they vectorise; NaN keeps its meaning.
    jit = partial(
        numba.njit, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"}
    )
    try:
        return jit(function, cache=True)
    except RuntimeError:  # Neither the install folder nor the home folder can hold a cache.
        return jit(function)


def read_only(values: np.ndarray) -> np.ndarray:
    """A locked view. Numba would compile a kernel again for each kind it meets."""
    view = values.view()
    view.flags.writeable = False
    return view
