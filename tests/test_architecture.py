"""Imports point one way, with no circles, whether they are lazy or not."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

import sdmkit

PACKAGE = Path(sdmkit.__file__).parent
#: A part may import only parts of a lower layer.
LAYERS = {"core": 0, "data": 1, "model": 2, "binarize": 2, "analysis": 3, "view": 4, "r": 4}
LAYERS |= {"demo": 5, "cli": 6}
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
    if path.parent != PACKAGE or not path.name.startswith("_")
}


def imports_of(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        for name in (name.removeprefix("sdmkit.") for name in names if name.startswith("sdmkit.")):
            imported = name if name in MODULES else name.rpartition(".")[0]
            if imported:
                yield imported


def part_of(module):
    return module.partition(".")[0]


def test_imports_point_to_lower_layers():
    between_parts = {
        (module, imported)
        for module in MODULES
        for imported in imports_of(module)
        if part_of(module) != part_of(imported)
    }
    assert {part_of(module) for module in MODULES} == set(LAYERS)
    assert between_parts
    assert {(m, i) for m, i in between_parts if LAYERS[part_of(i)] >= LAYERS[part_of(m)]} == set()


def test_no_modules_import_each_other_in_a_circle():
    order = graphlib.TopologicalSorter({module: imports_of(module) for module in MODULES})
    assert set(order.static_order()) == set(MODULES)


@pytest.mark.parametrize("name", sdmkit.__all__)
def test_every_public_name_exists_and_is_documented(name):
    assert getattr(sdmkit, name).__doc__


def test_the_import_and_the_help_load_nothing_heavy():
    script = "import sys, sdmkit.cli; print({'numpy', 'pandas', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
