"""``%load_ext sdmkit.r``: ``%%R`` cells that take and give our objects."""

from collections.abc import Callable
from typing import Any

import pandas as pd
import xarray as xr
lazy from rpy2.robjects.conversion import Converter

from sdmkit.data.sites.sites import Sites
from sdmkit.model.base import SpeciesModel
from sdmkit.r import session
from sdmkit.r.conversion import from_r, to_r
from sdmkit.r.transfer.values import RObject

CONVERTED = {"data.frame", "SpatRaster", "SpatVector", "sdm_sites", "deepmaxent"}
#: These stay R's, for ``from_r`` to take with their sites. rpy2 would drop a list's class.
KEPT = {"maxnet", "MaxEnt"}


def load_ipython_extension(ipython: Any) -> None:
    """Load rpy2's ``%%R``, with :func:`to_r` behind ``-i`` and :func:`from_r` behind ``-o``."""
    r = session.interface()
    ipython.extension_manager.load_extension("rpy2.ipython")
    magics = ipython.magics_manager.registry["RMagics"]
    ours, usual = Converter("sdmkit"), magics.options.converter

    def incoming(fallback: Callable[[RObject], object]) -> Callable[[RObject], object]:
        def convert(value: RObject) -> object:
            if CONVERTED & set(value.rclass):
                return from_r(value)
            items = list(value)[:1] if isinstance(value, r.ListSexpVector) else []
            kept = any(KEPT & set(getattr(item, "rclass", ())) for item in (value, *items))
            return value if kept else fallback(value)

        return convert

    for kind in (pd.DataFrame, xr.Dataset, xr.DataArray, Sites, SpeciesModel):
        ours.py2rpy.register(kind, to_r)
    for kind in (r.ListSexpVector, r.SexpS4):
        ours.rpy2py.register(kind, incoming(usual.rpy2py.dispatch(kind)))
    magics.options.converter = usual + ours
