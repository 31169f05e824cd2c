"""Plots, notebook summaries and the report."""

import lazy_loader

# A summary must not pay for importing matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=["plot"])
