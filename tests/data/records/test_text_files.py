"""Delimited text as people save it gives the clean file's records, or an error with the cause."""

import csv
import gzip
import io
import re
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdmkit import read_occurrences
from sdmkit.data.records import delimited, text_layout
from sdmkit.data.records.columns import find_coordinates, is_bookkeeping
from sdmkit.data.records.reader import read_table

HEADER = "species,lon,lat\n"
BODY = "Abies alba,10.25,45.125\nIsoëtes lacustris,-3.5,56.75\nAbies alba,11.5,-46.5\n"
CLEAN = HEADER + BODY
RECORDS = [
    ("Abies alba", 10.25, 45.125),
    ("Isoëtes lacustris", -3.5, 56.75),
    ("Abies alba", 11.5, -46.5),
]
FRENCH = CLEAN.replace(",", ";").replace(".", ",")
NUMBERED = "".join(f'"{n}",{line}\n' for n, line in enumerate(BODY.splitlines(), 1))


def triples(records):
    return list(zip(records["species"], records.geometry.x, records.geometry.y, strict=True))


def requoted(text, separator=",", **options):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, **options).writerows(csv.reader(io.StringIO(text)))
    return out.getvalue()


SPELLINGS = {
    "semicolons and decimal commas": FRENCH,
    "tabs and decimal commas": FRENCH.replace(";", "\t"),
    "quoted decimal commas": 'species,lon,lat\nAbies alba,"10,25","45,125"\n'
    'Isoëtes lacustris,"-3,5","56,75"\nAbies alba,"11,5","-46,5"\n',
    "pipes": CLEAN.replace(",", "|"),
    "write.table": '"species" "lon" "lat"\n"1" "Abies alba" 10.25  45.125\n'
    '"2" "Isoëtes lacustris"  -3.5 56.75 \n "3" "Abies alba" 11.5 -46.5\n',
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": "Title\r\r" + CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": 'Plots of 5" trees, 2020\n\n' + CLEAN,
    "padded title": "Field season;;\r\n;;\r\n" + FRENCH,
    "excel's separator line": "sep=;\n" + FRENCH,
    "two header rows": "what,where,where\n" + CLEAN,
    "a row of units": HEADER + ",(°E),degrees\n" + BODY,
    "joined files": CLEAN.replace("\nIso", f"\n{HEADER}Iso"),
    "wrapped header": 'species,"Longitude\n(°)","Latitude\n(°)"\n' + BODY,
    "empty rows": HEADER + "\n,,\n  \n" + BODY + ",,\n,,,,\n\n",
    "comments": "# exported\n" + HEADER + "# checked\n" + BODY,
    "row names without a header cell": HEADER + NUMBERED,
    "row names with one": '"",' + HEADER + NUMBERED,
    "row names called X": "X,species,x,y\n" + NUMBERED,
    "a separator after each row": HEADER + BODY.replace("\n", ",\n"),
    "a separator after the header": "species,lon,lat,\n" + BODY,
    "all quoted": requoted(CLEAN, quoting=csv.QUOTE_ALL),
    "quoted between tabs": "species\tlon\tlat\n" + requoted(BODY, "\t", quoting=csv.QUOTE_ALL),
    "spaces after separators": requoted(CLEAN, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "stray spaces": CLEAN.replace("Abies alba,11.5", " Abies\u00a0 alba\u200b , 11.5 "),
    "typographic numbers": CLEAN.replace("-", "−").replace("10", "１０"),
    "degrees and minutes": "species;lon;lat\nAbies alba;10°15'E;45º07′30″N\n"
    "Isoëtes lacustris;W 3,5;56.75°\nAbies alba;11°30';46°30'S\n",
    "capitals": " Scientific Name ,POINT_X,POINT_Y\n" + BODY,
    "darwin core terms": "scientificName,decimalLongitude,decimalLatitude\n" + BODY,
    "biomod2's names": "SPECIES,X_WGS84,Y_WGS84\n" + BODY,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_give_the_clean_records(save, spelling):
    records = read_occurrences(save(SPELLINGS[spelling]))
    assert triples(records) == RECORDS
    assert records.attrs["dropped"] == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16", "utf-32"])
def test_encodings(save, encoding):
    assert triples(read_occurrences(save("Relevés\n" + FRENCH, encoding=encoding))) == RECORDS


def test_another_encoding_is_named(save):
    path = save(HEADER + "Пихта белая,1,2\n", encoding="cp1251")
    assert list(read_occurrences(path, encoding="cp1251")["species"]) == ["Пихта белая"]
    with pytest.raises(ValueError, match="Pass the file's encoding"):
        read_occurrences(path, encoding="utf-8")
    with pytest.raises(ValueError, match="Expected an encoding"):
        read_occurrences(path, encoding="russian")


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *[("jedle bělokorá", "cp1250"), ("jeřáb ptačí", "cp1250"), ("jodła", "cp1250")],
        *[("Дуб", "cp1251"), ("Οξιά", "cp1253"), ("银杏", "gbk"), ("スギ", "cp932")],
        ("Chamaecyparis pisiféra", "mac_roman"),
    ],
)
def test_names_in_another_code_page_are_not_garbled(save, name, encoding):
    for text in (f"{HEADER}{name},1,2\n", f"lon,lat,{name}\n1,2,1\n"):
        with pytest.raises(ValueError, match=r"garbled name .* encoding="):
            read_table(save(text, encoding=encoding))
        assert name in read_table(save(text, encoding=encoding), encoding=encoding).to_csv()


def test_western_names_and_foreign_notes_pass(save):
    names = ["Épicéa", "Blåbær", "Rødgran", "Mélèze", "Jääleinikki", "Algodão", "Salix × rubens"]
    rows = "".join(f"{name},1,2,Ïèõòà\n" for name in names)
    records = read_occurrences(save("species,x,y,note\n" + rows, encoding="cp1252"))
    assert list(records["species"]) == names


def test_compressed_files(save, tmp_path):
    assert triples(read_occurrences(save(gzip.compress(CLEAN.encode()), "a.csv.gz"))) == RECORDS
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("README.txt", "Records of 2020")
        archive.writestr("__MACOSX/data/._a.csv", b"\0\5")
        archive.writestr("data/a.csv", CLEAN.encode("utf-16"))
    assert triples(read_occurrences(tmp_path / "a.zip")) == RECORDS


def test_a_totals_row_is_no_record(save):
    with pytest.warns(UserWarning, match="left out as a total"):
        assert triples(read_occurrences(save(CLEAN + "Total,18.25,55.375\n"))) == RECORDS


def test_a_species_called_na_and_numeric_ids_stay(save):
    records = read_occurrences(save(HEADER + "NA,1,2\n007,1,2\n7,1,2\n1e3,1,2\nNone,1,2\n"))
    assert list(records["species"]) == ["NA", "007", "7", "1e3", "None"]


def test_r_tells_a_missing_name_from_the_name_na(save):
    records = read_occurrences(save('"species","lon","lat"\n"NA",1,2\nNA,3,4\n"NA",NA,4\n'))
    assert triples(records) == [("NA", 1, 2)]
    assert records.attrs["dropped"] == [(None, "no species", 1), ("NA", "no coordinates", 1)]


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("x;y\n1,234;2,500\n", [1.234, 2.5]),
        ("x;y\n262.750;6.557.250,5\n", [262750, 6557250.5]),
        ("x;y\n262 750;6\u00a0557\u00a0250,5\n", [262750, 6557250.5]),
        ("x;y\n1.234;2.500\n", [1.234, 2.5]),
        ('x,y\n"262,750","6,557,250.5"\n', [262750, 6557250.5]),
        ("x\ty\n1,234\t2,5\n", [1.234, 2.5]),
        ("lon\tlat\n1,234\t2,500\n", [1.234, 2.5]),
    ],
)
def test_the_table_settles_its_decimal_mark(save, text, numbers):
    assert triples(read_occurrences(save(text))) == [("species", *numbers)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty file"),
        ("\n ,, \n\n", "empty file"),
        (HEADER, "no rows"),
        (HEADER.strip(), "no rows"),
        (BODY, "Expected coordinates"),
        (b"\x89PNG\0\0\0\1", "binary data"),
        (CLEAN + "Abies al", "3 cells in data row 4, found 1.*cut short"),
        (CLEAN + "Abies alba,10,25,45,5\n", "found 5.*needs quotes"),
        (CLEAN + "Abies alba,about 10,45\n", "column 'lon', found 'about 10' in data row 4"),
        (CLEAN + "Abies alba,10°75',45\n", "Expected degrees"),
        (CLEAN + "Abies alba,75.5 O,45\n", "Expected degrees"),  # oeste, or Ost
        ("x\ty\n1,234\t2,500\n", "decimals or thousands"),
        ("x;y\n1,5;2\n1.5;3\n", "Expected a number in column 'x'"),
        ('x,y,note\n1,2,"tall\n3,4,short\n5,6,old"\n', "stray quote"),
        ('x,y,note\n1,2,"tall\n3,4,short\n', "stray quote"),
        ("species,lon,LON,lat\na,1,2,3\n", "one longitude column"),
    ],
)
def test_errors_name_the_file_and_the_cause(save, content, message):
    with pytest.raises(ValueError, match=rf"table\.csv: .*{message}") as error:
        read_occurrences(save(content))
    assert "\n" not in str(error.value)


def test_damaged_and_missing_files(save, tmp_path):
    with pytest.raises(ValueError, match="damaged"):
        read_table(save(gzip.compress(CLEAN.encode())[:-20], "a.csv.gz"))
    with pytest.raises(ValueError, match="damaged"):
        read_table(save(b"PK\3\4 cut short", "a.zip"))
    with pytest.raises(FileNotFoundError):
        read_table(tmp_path / "nowhere.csv")


def test_a_table_too_large_for_the_memory_is_refused(save, monkeypatch):
    many = (HEADER + BODY * 10_000).encode()
    monkeypatch.setattr(delimited, "free_memory", lambda: 1 << 20)
    for path in (save(many), save(gzip.compress(many), "a.csv.gz")):
        with pytest.raises(MemoryError, match=r"30,000 rows fill it.*Split it"):
            read_table(path)


def test_one_endless_line_is_refused(save):
    for content in (b"a" * (21 << 20), CLEAN.encode() + b"a" * (21 << 20)):
        with pytest.raises(ValueError, match=r"table\.csv: Expected"):
            read_table(save(content))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_a_file_too_large_for_a_memory_cap_is_refused(save):
    path = save(HEADER + BODY * 2_000_000)
    code = """
import resource, sys, psutil, sdmkit
read = sdmkit.read_occurrences
cap = psutil.Process().memory_info().vms + (2 << 30)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
read(sys.argv[1])
"""
    run = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert re.search(r"MemoryError: .* its first [\d,]+ rows fill it", run.stderr)


def test_column_names():
    assert find_coordinates(["Long_DD", "Lat_DD", "x", "y"]) == ("Long_DD", "Lat_DD")
    assert find_coordinates(["east", "north"], "EAST", "north") == ("east", "north")
    assert find_coordinates(["lon", "bio1"]) is None
    assert all(map(is_bookkeeping, ["plot_id", "treeID", "OBJECTID", "Unnamed: 0", "...1"]))
    assert not any(map(is_bookkeeping, ["arid", "humid", "grid", "bio1", "Pb", "Spider monkey"]))


names = st.text('abNAé×.,;"\t \n012', min_size=1, max_size=8).map(lambda text: f"S{text}p")
degrees = st.integers(1, 89_000_000).flatmap(lambda n: st.sampled_from([n / 1e6, -n / 1e6]))


@given(
    rows=st.lists(st.tuples(names, degrees, degrees), min_size=1, max_size=30),
    dialect=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ",")]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    order=st.permutations([0, 1, 2]),
    title=st.sampled_from(["", "Records\r\n\r\n"]),
)
def test_what_the_csv_module_writes_comes_back(
    tmp_path_factory, rows, dialect, encoding, quoting, order, title
):
    separator, mark = dialect
    cells = [[name, *(repr(n).replace(".", mark) for n in numbers)] for name, *numbers in rows]
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, quoting=quoting)
    writer.writerows([row[i] for i in order] for row in [["species", "lon", "lat"], *cells])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes((title + out.getvalue()).encode(encoding))
    assert triples(read_occurrences(path)) == [(" ".join(n.split()), x, y) for n, x, y in rows]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_blocks_end_where_rows_do(save, monkeypatch, encoding):
    for module in (text_layout, delimited):
        monkeypatch.setattr(module, "SAMPLE_BYTES", 200)
    notes = np.random.default_rng(0).choice(["été", 'two\n"lines"', "a, b"], 200)
    table = pd.DataFrame({"note": notes, "x": np.arange(200) / 4, "y": np.arange(200)})
    text = table.to_csv(index=False)
    pd.testing.assert_frame_equal(read_table(save(text, encoding=encoding)), table)
    with pytest.raises(ValueError, match="data row 201"):
        read_table(save(text + "cut,1", encoding=encoding))
