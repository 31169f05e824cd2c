"""Let xarray decode the stored numbers of one variable."""

import warnings

import xarray as xr

from sdmkit.core.types import Attrs


def decode_variable(variable: xr.Variable, coding: Attrs) -> xr.Variable:
    """Apply the CF attributes in ``coding``, lazily, and ignore the variable's own."""
    stored = variable.copy(deep=False)
    stored.attrs, stored.encoding = coding, {}
    # xarray would warn that there are several nodata values, which is no fault.
    with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):
        return xr.decode_cf(xr.Dataset({"values": stored})).variables["values"]
