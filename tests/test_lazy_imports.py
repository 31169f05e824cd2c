"""A lazy import fails only when it is used, and works in some places only once it has been used."""

import ast
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import sdmkit

PACKAGE = Path(sdmkit.__file__).parent
TREES = {path: ast.parse(path.read_text("utf-8")) for path in sorted(PACKAGE.rglob("*.py"))}
FUNCTIONS = ast.FunctionDef | ast.Lambda


def lazy_statements(tree):
    return [statement for statement in tree.body if getattr(statement, "is_lazy", False)]


def bound_names(statement):
    return [alias.asname or alias.name.partition(".")[0] for alias in statement.names]


def cases():
    for path, tree in TREES.items():
        parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
        module = ".".join(parts).removesuffix(".__init__")
        for statement in lazy_statements(tree):
            marks = [pytest.mark.r] * ("rpy2" in ast.unparse(statement))
            for name in bound_names(statement):
                yield pytest.param(module, name, marks=marks)


@pytest.mark.parametrize(("module", "name"), list(cases()))
def test_every_lazy_import_resolves(module, name):
    assert "lazy_import" not in type(getattr(importlib.import_module(module), name)).__name__


def functions_read_from_outside(tree):
    """numba reads a kernel's globals directly, and so does dask's pickler a nested function's."""
    for function in filter(lambda node: isinstance(node, FUNCTIONS), ast.walk(tree)):
        decorators = map(ast.unparse, getattr(function, "decorator_list", ()))
        if any(word in text for text in decorators for word in ("kernel", "numba", "intrinsic")):
            yield function
        yield from (n for n in ast.walk(function) if n is not function and isinstance(n, FUNCTIONS))


def test_no_kernel_or_nested_function_uses_a_lazy_name():
    found = set()
    for path, tree in TREES.items():
        lazy_names = {*bound_names(statement) for statement in lazy_statements(tree)}
        for function in functions_read_from_outside(tree):
            used = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
            found |= {(path.name, function.lineno, name) for name in used & lazy_names}
    assert found == set()


def test_the_public_names_are_listed_without_being_loaded():
    script = (
        "import sys, sdmkit\n"
        "assert set(sdmkit.__all__) <= set(dir(sdmkit))\n"
        "assert set(sdmkit.r.__all__) <= set(dir(sdmkit.r))\n"
        "assert 'numpy' not in sys.modules\n"
        "assert sdmkit.catalog.load and sdmkit.plot.ranges\n"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("package", [sdmkit, sdmkit.r], ids=lambda package: package.__name__)
def test_all_lists_every_lazy_name(package):
    statements = lazy_statements(TREES[Path(package.__file__)])
    assert set(package.__all__) == {*bound_names(statement) for statement in statements}
