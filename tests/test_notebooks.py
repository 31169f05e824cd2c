import re
from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def needs_r(path):
    return "sdm.r." in path.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "path", [pytest.param(p, id=p.stem, marks=[pytest.mark.r] * needs_r(p)) for p in NOTEBOOKS]
)
def test_it_runs_without_a_warning(path, tmp_path, request):
    notebook = nbformat.read(path, as_version=4)
    code = "\n".join(cell.source for cell in code_cells(notebook))
    if "sdm.catalog." in code:
        request.getfixturevalue("data_dir")
    folder = {"metadata": {"path": str(tmp_path)}}
    nbclient.NotebookClient(notebook, timeout=600, resources=folder).execute()
    printed = (out.get("text", "") for cell in code_cells(notebook) for out in cell.outputs)
    assert [text for text in printed if re.search(r"\w+Warning", text)] == []


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_is_stored_with_small_outputs_and_no_local_path(path):
    text = path.read_text(encoding="utf-8")
    cells = code_cells(nbformat.reads(text, as_version=4))
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert len(text) < 500_000
    assert '"stderr"' not in text
    assert not re.search(r"(?<![\w+/])/(home|Users|tmp|work|root)/|site-packages", text)
