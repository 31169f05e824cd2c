"""GBIF's Parquet downloads: a folder occurrence.parquet of numbered parts, the first one empty."""

import shutil

import pandas as pd
import pytest

from sdmkit import read_occurrences
from sdmkit.data.records import parquet

ROWS = pd.DataFrame(
    {
        "gbifid": ["1", "2", "3", "4"],
        "species": ["Abies alba", "Abies alba", "Picea abies", "Picea abies"],
        "occurrencestatus": ["PRESENT", "ABSENT", "PRESENT", "PRESENT"],
        "decimallatitude": 46.5,
        "decimallongitude": [7.0, 8, 9, 10],
        "coordinateuncertaintyinmeters": [10, None, None, 5000],
        "issue": [["COORDINATE_ROUNDED"], [], [], []],
    }
)


@pytest.fixture
def parts(tmp_path):
    folder = tmp_path / "download" / "occurrence.parquet"
    folder.mkdir(parents=True)
    (folder.parent / "citation.txt").write_text("GBIF.org")
    (folder / "000000").touch()
    ROWS[:2].to_parquet(folder / "000001", index=False)
    ROWS[2:].to_parquet(folder / "000002", index=False)
    return folder


def ways_in(parts):
    return parts, parts.parent, shutil.make_archive(str(parts.parent), "zip", parts.parent)


def test_the_zip_its_folders_and_one_part(parts, tmp_path):
    for source in (*ways_in(parts), shutil.copytree(parts, tmp_path / "renamed")):
        records = read_occurrences(source, max_uncertainty=100)
        assert list(records.geometry.x) == [7, 9]
        assert [reason for _, reason, _ in records.attrs["dropped"]] == [
            "absent",
            "coordinates too uncertain",
        ]
        assert "issue" not in records
    assert list(read_occurrences(parts / "000002").geometry.x) == [9, 10]


@pytest.mark.parametrize("name", ["000001", "000002"])
def test_a_truncated_part_is_an_error(parts, name):
    (parts / name).write_bytes((parts / name).read_bytes()[:-100])
    for source in (*ways_in(parts), parts / name):
        with pytest.raises(ValueError, match=f"whole parquet file.*{name}"):
            read_occurrences(source)


def test_another_empty_part_is_an_error(parts):
    (parts / "000002").write_bytes(b"")
    with pytest.raises(ValueError, match="000002"):
        read_occurrences(parts)


def test_a_column_in_the_names_of_folders_is_read(tmp_path):
    ROWS.to_parquet(tmp_path / "a.parquet", partition_cols=["species"])
    assert list(read_occurrences(tmp_path / "a.parquet")["species"]) == list(ROWS["species"][1:])


def test_too_many_rows_are_refused_before_they_are_read(parts, monkeypatch):
    monkeypatch.setattr(parquet, "free_memory", lambda: 1000)
    for source in ways_in(parts):
        with pytest.raises(MemoryError, match="4 rows"):
            read_occurrences(source)
