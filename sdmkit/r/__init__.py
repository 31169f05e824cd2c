"""R's Maxent models as estimators, and conversions to and from R's objects."""

lazy from sdmkit.r.conversion import from_r, to_r
lazy from sdmkit.r.maxent.estimators import DismoMaxent, Maxnet
lazy from sdmkit.r.maxent.export import write_maxent
lazy from sdmkit.r.notebook import load_ipython_extension

__all__ = ["DismoMaxent", "Maxnet", "from_r", "load_ipython_extension", "to_r", "write_maxent"]
