"""Give the processes that tests start, such as workers and kernels, pytest's warning filters."""

import pytest


def pytest_configure(config):
    options = [_as_option(*line.split(":")) for line in config.getini("filterwarnings")]
    patch = pytest.MonkeyPatch()
    patch.setenv("PYTHONWARNINGS", ",".join(filter(None, options)))
    config.add_cleanup(patch.undo)


def _as_option(action, message="", category="", module=""):
    if "." in category:  # naming a library's class would import it into every process
        return None
    # pytest takes both as patterns, and Python does so between slashes.
    message, module = (f"/{pattern}/" if pattern else "" for pattern in (message, module))
    return f"{action}:{message}:{category}:{module}"
