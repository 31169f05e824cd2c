"""The package as users get it: outside the checkout, from a wheel or from a git URL."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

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
