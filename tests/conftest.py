import os
from pathlib import Path

import pytest
from hypothesis import settings

from sdmkit.r import session

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--without-r", action="store_true", help="leave out the tests marked `r`")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--without-r", default=False):
        left_out = [item for item in items if _needs_r(item)]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]


def _needs_r(item):
    return item.get_closest_marker("r") or "r" in item.path.relative_to(item.config.rootpath).parts


@pytest.fixture(scope="session")
def missing():
    """Skip a test for want of something, except in CI, which must have everything."""
    return pytest.fail if os.environ.get("CI") else pytest.skip


@pytest.fixture(scope="session")
def working_r(missing):
    """R with its packages. Under `make test`, R that fails to load is a failure."""
    try:
        for function in ("require_maxnet", "require_maxent", "scratch_file"):
            session.call(function)
    except ImportError as error:
        (pytest.fail if os.environ.get("SDMKIT_REQUIRE_R") else missing)(str(error))


@pytest.fixture(autouse=True)
def _r_where_needed(request):
    if _needs_r(request.node):
        request.getfixturevalue("working_r")


@pytest.fixture(scope="session")
def data_dir(missing):
    """The folder of real data."""
    folder = os.environ.get("SDMKIT_DATA")
    if not folder or not Path(folder).is_dir():
        missing("needs the real data: set SDMKIT_DATA to its folder")
    return Path(folder)
