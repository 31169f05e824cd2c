import csv
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from geopandas.testing import assert_geodataframe_equal

from sdmkit import read_occurrences

pytestmark = pytest.mark.filterwarnings("ignore:No record is left")

DOWNLOAD = """\
gbifID|species|scientificName|locality|occurrenceStatus|decimalLatitude|decimalLongitude|\
coordinateUncertaintyInMeters|year
1|Abies alba|Abies alba Mill.|"Big wood|PRESENT|45.5|7.25|30.0|2001
2|Abies alba|Abies alba Mill.|by the 5" pipe|ABSENT|45.6|7.5||2002
3||Abies Mill.|"|PRESENT|45.7|7.5||2003
4|Picea abies|Picea abies L.||PRESENT|||10|2004
5|Picea abies|Picea abies L.||PRESENT|0.0|0.0|10|2005
6|Picea abies|Picea abies L.|Forêt|PRESENT|0.0|9.5|5000.0|1950
7|Picea abies|Picea abies L.||PRESENT|47.0|8.0||
""".replace("|", "\t")


def total(records):
    return len(records) + sum(rows for *_, rows in records.attrs["dropped"])


@pytest.mark.parametrize(
    ("name", "used", "read"), [("simple-download", 83, 91), ("darwin-core-archive", 69, 470)]
)
def test_real_downloads_agree_with_pandas(data_dir, tmp_path, name, used, read):
    path = data_dir / "gbif" / f"{name}.zip"
    records = read_occurrences(path)
    assert (len(records), total(records), records.crs) == (used, read, "EPSG:4326")

    zipfile.ZipFile(path).extractall(tmp_path)
    file = next(file for file in tmp_path.iterdir() if file.suffix != ".xml")
    raw = pd.read_csv(file, sep="\t", quoting=csv.QUOTE_NONE, index_col="gbifID")
    raw = raw.loc[records["gbifID"]]
    assert list(records["species"]) == list(raw["species"])
    np.testing.assert_allclose(records.geometry.x, raw["decimalLongitude"])
    np.testing.assert_allclose(records.geometry.y, raw["decimalLatitude"])
    assert_geodataframe_equal(read_occurrences(file), records)
    if name == "darwin-core-archive":
        assert_geodataframe_equal(read_occurrences(tmp_path), records)


def test_stray_quotes_swallow_no_row_and_every_row_is_accounted_for(save):
    records = read_occurrences(save(DOWNLOAD), keep="locality")
    assert list(records["gbifID"]) == [1, 6, 7]
    assert list(records["locality"][:2]) == ['"Big wood', "Forêt"]
    assert "scientificName" not in records
    assert records.attrs["dropped"] == [
        ("Abies alba", "absent", 1),
        (None, "no species", 1),
        ("Picea abies", "no coordinates", 1),
        ("Picea abies", "coordinates are 0, 0", 1),
    ]


def test_filters(save):
    path = save(DOWNLOAD)
    recent = read_occurrences(path, years=(2001, None))
    assert (list(recent["gbifID"]), total(recent)) == ([1], 7)
    assert recent.attrs["dropped"][-2:] == [
        ("Picea abies", "no year", 1),
        ("Picea abies", "outside the years", 1),
    ]
    assert list(read_occurrences(path, years=(None, 1950))["gbifID"]) == [6]
    assert list(read_occurrences(path, max_uncertainty=30)["gbifID"]) == [1, 7]
    with pytest.raises(ValueError, match="Expected years="):
        read_occurrences(path, years=(2020, 1990))


def archive(path, meta, **files):
    with zipfile.ZipFile(path / "archive.zip", "w") as zipped:
        zipped.writestr(
            "meta.xml", f'<archive xmlns="http://rs.tdwg.org/dwc/text/">{meta}</archive>'
        )
        for name, content in files.items():
            zipped.writestr(name, content)
    return path / "archive.zip"


def part(tag, kind, files, terms, options="", extra=""):
    dwc = "http://rs.tdwg.org/dwc/terms"
    places = "".join(f"<location>{file}</location>" for file in files)
    fields = "".join(f'<field index="{i}" term="{dwc}/{term}"/>' for i, term in terms.items())
    return f'<{tag} rowType="{dwc}/{kind}" {options}><files>{places}</files>{fields}{extra}</{tag}>'


def test_an_archive_is_read_by_its_meta_xml_and_not_by_its_header(tmp_path):
    meta = part(
        "core",
        "Occurrence",
        ["a", "b"],
        {2: "decimalLongitude", 1: "decimalLatitude", 0: "scientificName"},
        'encoding="ISO-8859-1" fieldsTerminatedBy=";" ignoreHeaderLines="1"',
        '<field index="0" term="x/scientificName" default="Abies alba"/>',
    )
    first = 'name;x;y;spare\n"Isoëtes; aff.";45;7;1\n'.encode("latin-1")
    records = read_occurrences(archive(tmp_path, meta, a=first, b="name;x;y\n;46;8\n"))
    assert list(records["species"]) == ["Isoëtes; aff.", "Abies alba"]
    assert list(records.geometry.x) == [7, 8]


def test_occurrences_take_their_place_from_their_sampling_event(tmp_path):
    events = {1: "decimalLongitude", 2: "decimalLatitude"}
    meta = part("core", "Event", ["e"], events, extra='<id index="0"/>')
    found = {0: "scientificName", 2: "occurrenceStatus"}
    meta += part("extension", "Occurrence", ["o"], found, extra='<coreid index="1"/>')
    rows = "oak,e2,present\nfir,e1,present\noak,e1,absent\nfir,e9,present\n"
    records = read_occurrences(archive(tmp_path, meta, e="e1,7,45\ne2,8,46\n", o=rows))
    assert list(zip(records["species"], records.geometry.x, strict=True)) == [
        ("oak", 8),
        ("fir", 7),
    ]
    assert records.attrs["dropped"] == [("oak", "absent", 1), ("fir", "no coordinates", 1)]


@pytest.mark.parametrize(
    ("meta", "message"),
    [
        (part("core", "Taxon", ["a"], {0: "taxonID"}), "checklist"),
        (part("core", "Occurrence", ["../a"], {0: "species"}), "in the archive"),
        (
            part("core", "Occurrence", ["a"], {10**9: "species"}),
            "columns in .a., as meta.xml says, found 1",
        ),
        ("<core", "Expected XML"),
    ],
)
def test_unusable_archives(tmp_path, meta, message):
    with pytest.raises(ValueError, match=message):
        read_occurrences(archive(tmp_path, meta, a="1\n"))


def test_a_download_of_many_blocks_gives_the_records_of_its_parts(save):
    header, body = DOWNLOAD.split("\n", 1)
    text = f"{header}\n{body * 15_000}\n{body * 15_000}"  # over 10 MB
    records = read_occurrences(save(text), keep="locality")
    assert (list(records["gbifID"]), total(records)) == ([1, 6, 7] * 30_000, 210_000)
    assert list(records.geometry.x) == [7.25, 9.5, 8] * 30_000
    assert list(records["species"]) == ["Abies alba", "Picea abies", "Picea abies"] * 30_000
    with pytest.raises(ValueError, match="found 'north' in data row 210001"):
        read_occurrences(save(text + body.replace("45.5", "north")))
    with pytest.raises(ValueError, match="Pass the file's encoding"):
        read_occurrences(save(text.encode() + body.encode().replace(b"Picea", b"\xffcea")))


def test_the_unwanted_columns_of_a_download_are_not_decoded(save):
    path = save(DOWNLOAD.encode().replace(b"Big wood", b"\xff"))
    assert list(read_occurrences(path, encoding="utf-8")["gbifID"]) == [1, 6, 7]
    with pytest.raises(ValueError, match="Pass the file's encoding"):
        read_occurrences(path, encoding="utf-8", keep="locality")


def test_the_unwanted_columns_of_a_download_are_not_held_in_memory(tmp_path):
    header, body = DOWNLOAD.split("\n", 1)
    rows = body.replace("\n", ("\t" + "x" * 100) * 200 + "\n")
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as zipped:
        with zipped.open("a.csv", "w") as file:
            file.write((header + "\tremarks" * 200 + "\n").encode())
            for _ in range(3000):
                file.write(rows.encode())
        size = zipped.getinfo("a.csv").file_size
    code = """
import sys, pyarrow, sdmkit
print(len(sdmkit.read_occurrences(sys.argv[1])), pyarrow.default_memory_pool().max_memory())
"""
    output = subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.zip"], text=True)
    n_records, peak = map(int, output.split())
    assert n_records == 9000
    assert peak < size / 4
