"""R's Maxent models as estimators, and conversions to and from R's objects."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
