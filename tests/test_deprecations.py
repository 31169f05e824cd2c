"""Our own use of anything deprecated fails the tests, wherever it runs."""

import subprocess
import sys
import warnings

import numpy as np
import pytest
import rioxarray  # noqa: F401
import xarray as xr


@pytest.mark.parametrize(
    "warning",
    [
        DeprecationWarning("old"),
        PendingDeprecationWarning("old"),
        FutureWarning("old"),
        np.exceptions.VisibleDeprecationWarning("old"),
        UserWarning("Use the new one.\nThis one is deprecated."),
    ],
    ids=lambda warning: type(warning).__name__,
)
def test_each_kind_of_deprecation_is_an_error(warning):
    with pytest.raises(type(warning)):
        warnings.warn(warning, stacklevel=1)


def test_what_a_library_is_excused_for_still_fails_in_our_code():
    with pytest.raises(FutureWarning):
        xr.Dataset({"rain": 1}).to_array()


def test_rioxarray_is_excused(tmp_path):
    cells = {"y": [1.0, 0.0], "x": [5.0, 6.0]}
    cube = xr.Dataset({"rain": (("y", "x"), np.ones((2, 2)))}, cells)
    cube.rio.write_crs(4326).rio.to_raster(tmp_path / "cube.tif")


@pytest.mark.parametrize(
    ("arguments", "fails"),
    [
        ("'old', DeprecationWarning", True),
        ("'old', FutureWarning", True),
        ("'This is deprecated.'", True),
        ("'No record is left.'", False),
    ],
)
def test_a_subprocess_fails_on_a_deprecation_too(arguments, fails):
    code = f"import warnings; warnings.warn({arguments})"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert bool(done.returncode) == fails
    assert "Invalid -W option" not in done.stderr
