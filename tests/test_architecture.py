"""Imports point one way, wherever in a module they stand."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import sdmkit

PACKAGE = Path(sdmkit.__file__).parent
MAY_IMPORT = {
    "data": set(),
    "binarize": {"data"},
    "model": {"data"},
    "analysis": {"data", "binarize", "model"},
    "view": {"data", "binarize", "model", "analysis"},
    "r": {"data", "binarize", "model", "analysis"},
}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        yield from (name.split(".")[1] for name in names if name.startswith("sdmkit."))


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_imports_point_one_way(part):
    modules = list((PACKAGE / part).rglob("*.py"))
    allowed = MAY_IMPORT[part] | {part, "core", "__version__"}
    assert modules
    assert {(m.name, i) for m in modules for i in imported_parts(m) if i not in allowed} == set()


@pytest.mark.parametrize("name", sdmkit.__all__)
def test_every_public_name_exists_and_is_documented(name):
    assert getattr(sdmkit, name).__doc__


def test_the_import_and_the_help_load_nothing_heavy():
    script = "import sys, sdmkit.cli; print({'numpy', 'pandas', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
