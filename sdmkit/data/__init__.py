"""Records, rasters and the tables made from them."""

import lazy_loader

# `sdmkit.catalog` is looked up as an attribute of this package.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=["catalog"])
