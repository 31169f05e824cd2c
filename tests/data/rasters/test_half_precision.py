"""GDAL gives 16-bit floats as they are since 3.11, where it used to widen them."""

import numpy as np
import pytest
import rasterio
import xarray as xr
from affine import Affine

import sdmkit as sdm


def as_tiff(values, folder):
    profile = {"height": 2, "width": 3, "count": 1, "transform": Affine(1, 0, 10, 0, -1, 50)}
    with rasterio.open(folder / "rain.tif", "w", dtype="float32", nbits=16, **profile) as file:
        file.write(values.astype(np.float32), 1)
    return folder / "rain.tif"


def as_array(values, folder):
    return xr.DataArray(values, {"y": [49.5, 48.5], "x": [10.5, 11.5, 12.5]}, name="rain")


@pytest.mark.parametrize("source", [as_tiff, as_array])
@pytest.mark.parametrize("infinite", [np.inf, -np.inf])
def test_an_infinite_value_is_missing(tmp_path, source, infinite):
    values = np.array([[infinite, 0.5, np.nan], [-3, 4, 65504]], np.float16)
    cube = sdm.open_covariates(source(values, tmp_path))
    np.testing.assert_array_equal(cube["rain"], [[np.nan, 0.5, np.nan], [-3, 4, 65504]])
