"""Let torch work in a Python that runs inside R, as with ``reticulate::import("sdmkit")``.

Linux binds a library's calls to the first definition that the process has. R has loaded a BLAS
already, so torch would mix that with the one that it ships, and crash in the first fit.
"""

import ctypes
import importlib
import os
import sys


def shield_torch() -> None:
    """Inside R, load torch now, bound to its own libraries. Elsewhere, do nothing."""
    if not hasattr(os, "RTLD_DEEPBIND") or not hasattr(ctypes.CDLL(None), "R_NilValue"):
        return
    flags = sys.getdlopenflags()
    sys.setdlopenflags(flags | os.RTLD_DEEPBIND)
    try:
        importlib.import_module("torch")
    finally:
        sys.setdlopenflags(flags)
