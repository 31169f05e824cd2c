"""Names for the kinds of value that pass between layers. Naming a library does not load it."""

import os
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

lazy import numpy as np
lazy import pandas as pd
lazy import pyproj
lazy import xarray as xr

type FilePath = str | os.PathLike[str]
type Raster = xr.DataArray | xr.Dataset
#: A row for each site.
type Table = np.ndarray | pd.DataFrame
#: A column or a layer for each covariate.
type Covariates = Table | Raster
#: A column or a layer for each species.
type Predictions = Table | Raster
#: A coordinate reference system, in a form that ``pyproj.CRS`` accepts.
type Crs = pyproj.CRS | str | int
#: One name, several names, or None for all.
type Names = Hashable | Iterable[Hashable] | None
#: The labels of a result, such as its scale.
type Attrs = Mapping[str, Any]
#: Arguments of an estimator, by name.
type Settings = Mapping[str, Any]
type Seed = int | np.random.Generator | None
#: A number of bytes, a text such as ``"2GB"``, or None for the default.
type Memory = int | str | None

#: From a covariate's name to its values, with sites on the first axis.
type Columns = Mapping[Hashable, np.ndarray]
#: From a covariate's name to the dimensions that it has at each site: none for a plain layer.
type Layout = Mapping[Hashable, Mapping[str, int]]
