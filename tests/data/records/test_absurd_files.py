"""Small files that would fill the memory, or take very long, are refused."""

import gzip
import subprocess
import sys
import zipfile

import openpyxl
import pytest

READ_UNDER_A_CAP = """
import resource, sys, psutil, sdmkit
read = sdmkit.read_occurrences
cap = psutil.Process().memory_info().vms + (2 << 30)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for path in sys.argv[1:]:
    try:
        print(len(read(path)))
    except (ValueError, MemoryError) as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_absurd_files_are_refused_under_a_memory_cap(tmp_path):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    zipped = {
        "rows.zip": ("a.csv", "lon,lat\n" + "1,2\n" * 30_000_000),
        "long.zip": ("meta.xml", "<archive>" + "<a/>" * 2_000_000),
        "entities.zip": ("meta.xml", f'<!DOCTYPE a [<!ENTITY e0 "ha">{entities}]><a>&e10;</a>'),
    }
    for name, member in zipped.items():
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(*member)
    for name, cell in {"corner.xlsx": "XFD1048576", "far.xlsx": "AD1048576"}.items():
        book = openpyxl.Workbook()
        book.active["A1"] = book.active[cell] = "x"
        book.save(tmp_path / name)
    (tmp_path / "blank.csv.gz").write_bytes(gzip.compress(b"lon,lat\n1,2\n" + b" \n" * 2_000_000))
    (tmp_path / "wide.csv").write_text("lon,lat" + ",a" * 200_000 + "\n")
    expected = {
        "rows.zip": "at most 500-fold",
        "long.zip": "at most 4 MB",
        "entities.zip": "Expected XML",
        "corner.xlsx": "far from its table",
        "far.xlsx": "far from the table",
        "blank.csv.gz": "lines of spaces",
        "wide.csv": "100,000 columns",
    }
    command = [sys.executable, "-c", READ_UNDER_A_CAP, *(tmp_path / name for name in expected)]
    lines = subprocess.check_output(command, text=True).splitlines()
    for line, message in zip(lines, expected.values(), strict=True):
        assert message in line
