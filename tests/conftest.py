import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def missing():
    """Skip a test for want of something, except in CI, which must have everything."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture(scope="session")
def data_dir(missing):
    """The folder of real data."""
    folder = os.environ.get("SDMKIT_DATA")
    if not folder or not Path(folder).is_dir():
        missing("needs the real data: set SDMKIT_DATA to its folder")
    return Path(folder)
