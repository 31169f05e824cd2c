"""The package as users get it: outside the checkout, from a wheel or from a git URL."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]


def python(*arguments, **options):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def install(source, folder):
    python("-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", folder, source)
    return {"cwd": folder.parent, "env": {**os.environ, "PYTHONPATH": str(folder)}}


def test_the_demo_runs_from_a_wheel(tmp_path):
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    outside = install(next(tmp_path.glob("*.whl")), tmp_path / "site")
    script = "import sdmkit.cli; print(sdmkit.__file__); sdmkit.cli.main(['demo'])"
    printed = python("-c", script, **outside)
    assert printed.startswith(str(tmp_path / "site"))
    left = {path.name for path in (tmp_path / "sdmkit-demo").iterdir()}
    assert {"model.sdm", "suitability.tif", "ranges.tif", "maps.png", "report.html"} <= left


def test_the_catalog_works_from_a_git_url(tmp_path, data_dir, missing):
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        missing("needs git, and a checkout")
    outside = install(f"git+{ROOT.as_uri()}", tmp_path / "site")
    script = "import sdmkit as s; print(s.__file__, len(s.catalog.load('new-caledonia').records))"
    assert python("-c", script, **outside).split() == [
        str(tmp_path / "site/sdmkit/__init__.py"),
        "57",
    ]


def requirements():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    listed = chain(project["dependencies"], *project["optional-dependencies"].values())
    return {canonicalize_name(each.name): str(each.specifier) for each in map(Requirement, listed)}


def test_the_lower_bounds_are_the_tested_versions():
    lines = (ROOT / "constraints.txt").read_text("utf-8").splitlines()
    pairs = (line.split("==") for line in lines if not line.startswith("#"))
    pins = {canonicalize_name(name): f">={version}" for name, version in pairs}
    assert requirements() == {name: pins.get(name) for name in requirements()}


def test_every_library_that_we_import_is_declared():
    source = "\n".join(path.read_text("utf-8") for path in (ROOT / "sdmkit").rglob("*.py"))
    imported = set(re.findall(r"(?m)^(?:lazy )?(?:import|from) (\w+)", source))
    providers, declared = packages_distributions(), requirements()
    undeclared = [
        module
        for module in imported - sys.stdlib_module_names - {"sdmkit"}
        if declared.keys().isdisjoint(map(canonicalize_name, [module, *providers.get(module, ())]))
    ]
    assert "torch" in imported
    assert undeclared == []


@pytest.mark.parametrize(
    ("python", "found"), [(sys.executable, "is Python 3."), ("no-such-python", "is missing")]
)
def test_make_refuses_an_older_python_before_it_installs(tmp_path, missing, python, found):
    if not shutil.which("make"):
        missing("needs make")
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".python-version").write_text("3.99\n")  # so that this Python is the older one
    command = ["make", "demo", f"PYTHON={python}"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode != 0
    assert f"needs Python 3.99 or newer, but {python} {found}" in result.stderr
    assert not (tmp_path / ".venv").exists()
