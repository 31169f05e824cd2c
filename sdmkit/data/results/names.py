"""The endings of paths, and species' names as the names of bands, files and variables."""

import itertools
import re
import unicodedata
from collections.abc import Hashable, Iterable

import numpy as np
import xarray as xr

#: The format that a path's ending stands for.
FORMATS = {
    ".zarr": "zarr",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".nc": "netcdf",
    ".csv": "csv",
    ".parquet": "parquet",
}
#: GDAL and the TIFF format allow no more.
MOST_BANDS = 65_535
_DEVICE_NAMES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def safe_names(species: Iterable[Hashable], reserved: Iterable[Hashable] = ()) -> list[str]:
    """A name for each species that is safe, and distinct, on any file system and in any shell.

    >>> safe_names(["Abies alba", "abies/alba", "../x", "NUL"])
    ['Abies_alba', 'abies_alba_2', 'x', '_NUL']
    """
    names, taken = [], {str(name).casefold() for name in reserved}
    for name in species:
        text = re.sub(r"[^\w.-]+", "_", unicodedata.normalize("NFKC", str(name)))
        text = text[:50].strip("._-") or "species"
        stem = f"_{text}" if _DEVICE_NAMES.match(text) else text
        options = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        names.append(next(option for option in options if option.casefold() not in taken))
        taken.add(names[-1].casefold())
    return names


def band_names(array: xr.DataArray, named: bool) -> list[str]:
    """The labels of each (y, x) plane, after the array's own name if ``named``."""
    dims = array.dims[:-2]
    if "species" in array.coords and "species" not in dims:
        dims = ("species", *dims)
    own = [[str(array.name)]] if named or not dims else []
    return [" | ".join(labels) for labels in itertools.product(*own, *_texts(array, dims))]


def _texts(array: xr.DataArray, dims: Iterable[Hashable]) -> Iterable[list[str]]:
    for dim in dims:
        values = np.atleast_1d(array[dim])
        if values.dtype.kind == "M":
            values = np.datetime_as_string(values, unit="auto")
        yield [str(value) for value in values]
