"""Every ```python block of the manual runs, in order, with one namespace for each page."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def case(page):
    needs_r = any(re.search(r"\bsdm(kit)?\.r\b", block) for block in code_of(page))
    return pytest.param(page, id=page.name, marks=[pytest.mark.r] if needs_r else [])


@pytest.mark.parametrize("page", [case(page) for page in PAGES if code_of(page)])
def test_examples_run(page, request, tmp_path, monkeypatch):
    if any("catalog." in block for block in code_of(page)):
        request.getfixturevalue("data_dir")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    request.addfinalizer(lambda: plt.close("all"))
    namespace = {}
    for number, block in enumerate(code_of(page), 1):
        exec(compile(block, f"{page.name}, block {number}", "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_reference_is_current():
    built = runpy.run_path(str(ROOT / "docs" / "build_api.py"))["page"]()
    assert (ROOT / "docs" / "api.md").read_text("utf-8") == built, "run python docs/build_api.py"
