import unicodedata
import zipfile
from pathlib import Path

import geopandas
import numpy as np
import openpyxl
import pandas as pd
import pytest
import rdata
from geopandas.testing import assert_geodataframe_equal
from hypothesis import given
from hypothesis import strategies as st

from sdmkit import read_occurrences, read_surveys

FILES = Path(__file__).with_name("files")
TABLE = pd.DataFrame(
    {
        "Species": ["Isoëtes lacustris", "NA", "12"],
        "Lon": [10.25, -3.5, 11],
        "Lat": [45.125, 56.75, 46.5],
    }
)
POINTS = geopandas.GeoDataFrame(
    TABLE[["Species"]], geometry=geopandas.points_from_xy(TABLE["Lon"], TABLE["Lat"]), crs=4326
)


def assert_is_the_table(records):
    assert list(records["species"]) == list(TABLE["Species"])
    np.testing.assert_array_equal(records.get_coordinates(), TABLE[["Lon", "Lat"]])
    assert records.crs == "EPSG:4326"


WRITERS = {
    "a.xlsx": lambda path: TABLE.to_excel(path, startrow=2, startcol=1),
    "a.parquet": TABLE.to_parquet,
    "geo.parquet": POINTS.to_parquet,
    "a.feather": TABLE.to_feather,
    "a.gpkg": POINTS.to_file,
    "a.shp": POINTS.to_file,
    "a.shp.zip": POINTS.to_file,
    "a.geojson": POINTS.to_file,
    "a.csv.xz": TABLE.to_csv,
    "a.csv.bz2": TABLE.to_csv,
    "a.fgb": lambda path: POINTS.to_file(path, SPATIAL_INDEX="NO"),
    "a.rds": lambda path: rdata.write_rds(path, TABLE.astype({"Species": object})),
    "a.RData": lambda path: rdata.write_rda(path, {"a": TABLE.astype({"Species": object}), "n": 1}),
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_is_the_table(read_occurrences(tmp_path / name))


@pytest.mark.parametrize("name", ["records.xls", "tibble.rds", "sf.rds"])
def test_files_of_other_programs(name):
    assert_is_the_table(read_occurrences(FILES / name))
    assert list(read_occurrences(FILES / name, years=(1990, 2020))["species"]) == list(
        TABLE["Species"]
    )


@pytest.mark.parametrize("name", [*WRITERS, "a.xls"])
def test_truncated_and_foreign_files_get_a_clear_error(tmp_path, save, name):
    WRITERS.get(name, lambda path: path.write_bytes((FILES / "records.xls").read_bytes()))(
        tmp_path / name
    )
    whole = (tmp_path / name).read_bytes()
    for content in (whole[: len(whole) // 2], b"<html>Not found</html>", b""):
        with pytest.raises(ValueError, match=f"{name}: Expected"):
            read_occurrences(save(content, name))


def test_the_sheet_or_layer_with_coordinates_is_found_and_two_are_ambiguous(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"About": ["Our records"]}).to_excel(book, sheet_name="Notes")
        TABLE.to_excel(book, sheet_name="2020")
    assert_is_the_table(read_occurrences(tmp_path / "a.xlsx"))
    POINTS[:1].to_file(tmp_path / "a.gpkg", layer="old")
    POINTS.to_file(tmp_path / "a.gpkg", layer="new")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("old.csv", TABLE[:1].to_csv())
        archive.writestr("new.csv", TABLE.to_csv())
    for name, layer in [("a.gpkg", "new"), ("a.zip", "new.csv")]:
        with pytest.raises(ValueError, match=r"'old.*layer="):
            read_occurrences(tmp_path / name)
        assert_is_the_table(read_occurrences(tmp_path / name, layer=layer))


def test_excel_errors_are_not_taken_for_empty_cells_and_charts_are_passed_over(tmp_path):
    book = openpyxl.Workbook()
    book.create_chartsheet().add_chart(openpyxl.chart.BarChart())
    for row in [("x", "y", "oak", "fir"), (1, 2, 1, "#N/A"), (3, 4, 0, 1), (5, 6, 0, 0)]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    np.testing.assert_array_equal(read_surveys(tmp_path / "a.xlsx")["fir"], [np.nan, 1, 0])
    book.active["C2"] = "#REF!"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match="found '#REF!' in data row 1"):
        read_surveys(tmp_path / "a.xlsx", blank="absent")


def test_frames_are_read_and_left_unchanged():
    for frame in (TABLE, POINTS, TABLE.set_index("Species"), pd.DataFrame(POINTS.to_wkt())):
        before = frame.copy()
        assert_is_the_table(read_occurrences(frame, crs=4326))
        pd.testing.assert_frame_equal(frame, before)
        assert frame.attrs == {}


def test_reading_again_changes_nothing():
    table = TABLE.assign(occ=[1, 0, 1], Lat=[1, 2, None], Species="oak")
    for presence in (None, False):
        records = read_occurrences(table, presence=presence)
        again = read_occurrences(records)
        assert_geodataframe_equal(again, records)
        assert again.attrs == records.attrs != {"dropped": []}


def test_names():
    def read(names):
        return list(read_occurrences({"species": names, "x": 1, "y": 2})["species"])

    spellings = ["Isoëtes sp", unicodedata.normalize("NFD", "Isoëtes sp"), "Isoëtes\u00a0 ｓｐ "]
    assert read(spellings) == ["Isoëtes sp"] * 3
    assert read([12.0, np.nan, 7.0]) == ["12", "7"]
    assert read([2**60 + 1, 2**60]) == [str(2**60 + 1), str(2**60)]


def test_a_table_without_species_is_one_species_unless_it_seems_to_hold_several():
    table = pd.DataFrame({"x": [1, 2], "y": [3, 4]})
    assert list(read_occurrences(table)["species"]) == ["species"] * 2
    table["Baum"] = ["Abies alba", "Picea abies"]
    with pytest.raises(ValueError, match="species='Baum'"):
        read_occurrences(table)
    assert list(read_occurrences(table, species="baum")["species"]) == list(table["Baum"])
    assert list(read_occurrences(table, name="conifers")["species"]) == ["conifers"] * 2


@pytest.mark.parametrize(
    "marks",
    [
        {"occurrenceStatus": ["present", "Absent", None]},
        {"pa": [1, 0, 1]},
        {"pr_ab": [True, False, True]},
        {"individualCount": [12, 0, None]},
        {"status": ["present", "absent", "present"]},
    ],
)
def test_absences_are_no_presences(marks):
    with pytest.warns(UserWarning, match=r"No record is left of 'NA' \(absent: 1\)"):
        assert list(read_occurrences(TABLE.assign(**marks)).geometry.x) == [10.25, 11]


def test_columns_that_only_sound_like_presences_are_passed_over():
    assert (
        len(read_occurrences(TABLE.assign(Pb=[0, 1.5, 1], status=["native", "no", "alien"]))) == 3
    )
    with pytest.raises(ValueError, match="found 'maybe' in data row 2"):
        read_occurrences(TABLE.assign(presence=["yes", "maybe", "no"]))


def test_surveys_are_not_taken_for_presences():
    table = pd.DataFrame({"x": [1, 2], "y": [3, 4], "GuloGulo": [0, 1]})
    for surveys in (table, read_surveys(table), read_surveys(table, name="species")):
        with pytest.raises(ValueError, match="read_surveys"):
            read_occurrences(surveys)
    assert list(read_occurrences(table, presence="GuloGulo").geometry.x) == [2]


def test_the_ids_0_and_1_are_names_only_where_the_user_says_so():
    table = pd.DataFrame({"x": [1, 2], "y": 3, "species": np.array([0, 1], np.float32)})
    assert list(read_occurrences(table, species="species")["species"]) == ["0", "1"]
    assert list(read_occurrences(table, presence="species").geometry.x) == [2]
    assert list(read_occurrences(table.assign(species=[1, 2]))["species"]) == ["1", "2"]


def test_surveys_stay_surveys_in_another_dtype_and_in_files(tmp_path):
    surveys = read_surveys(pd.DataFrame({"x": [1, 2], "y": [3, 4], "presence": [0, 1]}))
    surveys.to_parquet(tmp_path / "a.parquet")
    surveys.set_crs(4326).to_file(tmp_path / "a.gpkg")
    for source in (surveys.astype({"species": int}), tmp_path / "a.parquet", tmp_path / "a.gpkg"):
        with pytest.raises(ValueError, match="read_surveys"):
            read_occurrences(source)


def test_crs():
    metres = {"longitude": [262750, 263250], "latitude": [6557250, 6558750]}
    assert read_occurrences(metres).crs is None  # as Maxent's files have it
    assert read_occurrences(metres, crs=25833).crs == "EPSG:25833"
    assert read_occurrences({"x": [1], "y": [2]}).crs is None
    assert read_occurrences(POINTS.to_crs(3035)).crs == "EPSG:3035"
    with pytest.raises(ValueError, match="Leave crs= out"):
        read_occurrences(POINTS, crs=3035)
    with pytest.raises(ValueError, match="Expected a CRS"):
        read_occurrences(TABLE, crs="metres")


def test_swapped_coordinates_are_refused_and_a_typing_error_is_dropped():
    table = pd.DataFrame({"lon": [-20.5] * 5, "lat": [164.2] * 5})
    with pytest.raises(ValueError, match="swapped: pass x='lat', y='lon'"):
        read_occurrences(table)
    records = read_occurrences(table, x="lat", y="lon")
    assert (records.geometry.x[0], records.crs) == (164.2, "EPSG:4326")
    mistyped = read_occurrences({"lon": [7, 7, 7, 350, np.inf], "lat": [45, 145, 46, 47, 1]})
    assert mistyped.attrs["dropped"] == [("species", "impossible coordinates", 2)]


def test_only_points_are_records():
    assert_is_the_table(read_occurrences(POINTS.dissolve("Species", sort=False)))
    with pytest.raises(ValueError, match="a single point"):
        read_occurrences(POINTS.set_geometry(POINTS.to_crs(3035).buffer(10)))


def test_years_come_from_dates_in_any_order():
    dates = ["31/01/1999", "2001-02-03T10:00", "3 Feb 2010", "20200131", ""]
    table = {"x": range(1, 6), "y": 1, "date": dates}
    assert list(read_occurrences(table, years=(2000, 2020)).geometry.x) == [2, 3, 4]
    as_excel_counts = {"x": [1, 2, 3], "y": 1, "date": [36525, 36526, 2005]}
    assert list(read_occurrences(as_excel_counts, years=(2000, None)).geometry.x) == [2, 3]
    for unclear in ("01/02/99", 19000):  # 1952 in Excel, and 2022 in R
        with pytest.raises(ValueError, match="a year of four digits"):
            read_occurrences({"x": [1], "y": 1, "date": unclear}, years=(2000, None))
    with pytest.raises(ValueError, match="max_uncertainty= needs a column"):
        read_occurrences(table, max_uncertainty=10)


coordinate = st.sampled_from([0, 1.5, -80, np.nan, np.inf])


@pytest.mark.filterwarnings("ignore:No record is left")
@given(
    st.lists(
        st.tuples(st.sampled_from(["a", "b ", "", None]), coordinate, coordinate, st.booleans())
    )
)
def test_records_read_are_records_used_and_dropped(rows):
    rows = [("a", 1, 1, True), *rows]
    records = read_occurrences(pd.DataFrame(rows, columns=["species", "lon", "lat", "presence"]))
    good = [(n.strip(), x) for n, x, y, p in rows if n and p and np.isfinite(x + y) and (x or y)]
    assert list(zip(records["species"], records.geometry.x, strict=True)) == good
    for name in ("a", "b", None):
        dropped = sum(n for species, _, n in records.attrs["dropped"] if species == name)
        read = sum(((row[0] or "").strip() or None) == name for row in rows)
        assert (records["species"] == name).sum() + dropped == read


@pytest.mark.parametrize(
    "marks",
    [{"pa": ["1", "0", "?"]}, {"occ": [3, 0, 7]}, {"pa": [1, 0, -9999]}, {"count": [4, 0, "many"]}],
)
def test_one_odd_cell_does_not_turn_absences_into_presences(marks):
    with pytest.raises(ValueError, match=r"a presence or an absence .* presence=False"):
        read_occurrences(TABLE.assign(**marks))
    assert len(read_occurrences(TABLE.assign(**marks), presence=False)) == 3


@pytest.mark.parametrize(
    ("marks", "reason"),
    [
        ({"presence": ["x", None, "x"]}, "presence not stated"),
        ({"pa": [1, None, 1]}, "presence not stated"),
        ({"abundance": [">50", "0", "10-20"]}, "absent"),
    ],
)
def test_blanks_and_zeros_among_estimates_are_no_presences(marks, reason):
    records = read_occurrences(TABLE.assign(Species="oak", **marks))
    assert records.attrs["dropped"] == [("oak", reason, 1)]


@pytest.mark.parametrize("column", ["Species", "specificEpithet"])
def test_epithets_take_their_genus(column):
    genus = ["Abies", "Salix", "Picea", None]
    table = {"Genus": genus, column: ["alba", "alba", "Picea abies", "oak"], "x": 1, "y": 2}
    names = read_occurrences(pd.DataFrame(table))["species"]
    assert list(names) == ["Abies alba", "Salix alba", "Picea abies", "oak"]


def test_degrees_are_not_taken_for_the_metres_of_crs():
    with pytest.raises(ValueError, match="found degrees in 'Lon', 'Lat'"):
        read_occurrences(TABLE, crs="EPSG:3857")


@pytest.mark.parametrize(
    "place",
    [
        {"Longitude (°W)": [75.25], "Latitude (S)": [12.5]},
        {"Longitude (W)": [-75.25], "Latitude (S)": [-12.5]},
        {"lon": [75.25], "E/W": ["W"], "lat": [12.5], "hemisphere": ["S"]},
        {"lat": ["-12:30"], "lon": ["75 15 00 W"], "aspect": ["E"]},
        {"x": ["75°15'W"], "y": ["12°30S"]},
    ],
)
def test_hemispheres_wherever_they_are_written(place):
    records = read_occurrences(pd.DataFrame(place))
    assert (records.geometry.x[0], records.geometry.y[0], records.crs) == (-75.25, -12.5, 4326)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"lon": ["45.5N"] * 2, "lat": ["7.2E"] * 2}, "Expected degrees in column 'lon'"),
        ({"x": 5e5, "y": 5e6, "UTM zone": ["32T", "33T"]}, "UTM zones '32', '33'"),
        ({"x": 1, "y": 1, "absence": [0, 1]}, "marks presences"),
        ({"x": 1, "y": 1, "year": [98, 2001]}, "four digits"),
    ],
)
def test_columns_that_would_be_misread(columns, message):
    with pytest.raises(ValueError, match=message):
        read_occurrences(pd.DataFrame({"species": "oak", **columns}), years=(1990, None))


def test_zero_filled_checklists_and_uncertainty_in_kilometres():
    table = TABLE.assign(Species="oak", species_observed=[True, False, True])
    records = read_occurrences(
        table.assign(**{"Uncertainty (km)": [5, 0, 0.1]}), max_uncertainty=999
    )
    assert list(records.geometry.x) == [11]
