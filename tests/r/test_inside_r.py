"""A Python in a process that has R's libraries first, as under reticulate."""

import subprocess
import sys

import pytest

FIT = """
import ctypes, sys
ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
flags = sys.getdlopenflags()
import numpy as np, sdmkit as sdm
X = np.linspace(0, 1, 200)[:, None]
low, high = sdm.DeepMaxent(random_state=0).fit(X, X > 0.8).predict(X)[[0, -1], 0]
assert low < 0.2 and high > 0.8 and sys.getdlopenflags() == flags
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep libraries apart")
def test_torch_keeps_to_its_own_blas(R):
    (library,) = R("file.path(R.home('lib'), 'libR.so')")
    subprocess.run([sys.executable, "-c", FIT, library], check=True)
