"""Every ```r block of the manual runs, in order, in one new R process for each page."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page):
    return "".join(re.findall(r"(?ms)^```r\n(.*?)^```", page.read_text("utf-8")))


@pytest.fixture(scope="module")
def library(R, tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    subprocess.run(["R", "CMD", "INSTALL", "-l", folder, ROOT / "r_bridge"], check=True)
    return folder


@pytest.mark.parametrize("page", [*filter(code_of, PAGES)], ids=lambda page: page.name)
def test_r_examples_run(page, library, tmp_path):
    (tmp_path / "page.R").write_text(code_of(page), "utf-8")
    variables = os.environ | {"R_LIBS": str(library), "RETICULATE_PYTHON": sys.executable}
    subprocess.run(["Rscript", "page.R"], cwd=tmp_path, env=variables, check=True, timeout=600)
