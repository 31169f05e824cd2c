import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sdmkit import read_surveys
from sdmkit.data.records import surveys as module

WIDE = pd.DataFrame(
    {"plot": ["07", "b", "c"], "x": [1, 2, 3], "y": 5, "oak": [1, 0, 1], "fir": [0, 0, 1]}
)
nan = np.nan


def assert_found(surveys, **expected):
    found = surveys.drop(columns="geometry")
    assert list(found) == list(expected)
    assert (found.dtypes == np.float32).all()
    np.testing.assert_array_equal(found.T, list(expected.values()))


def test_wide_tables_pass_over_ids_notes_and_covariates(save):
    table = WIDE.assign(elevation=[310, 250, 95], block=["A", "B", "A"], year=2020, Total=[1, 0, 2])
    path = save(table.to_csv(sep=";"))
    surveys = read_surveys(path)
    assert_found(surveys, oak=[1, 0, 1], fir=[0, 0, 1])
    assert list(surveys.index) == ["07", "b", "c"]
    assert list(surveys.geometry.x) == [1, 2, 3]
    assert list(read_surveys(path, keep="elevation")["elevation"]) == [310, 250, 95]
    assert_found(read_surveys(path, species=["fir"]), fir=[0, 0, 1])
    assert_found(read_surveys(path, species="fir"), fir=[0, 0, 1])


def test_words_blanks_and_repeated_names(save):
    text = "x,y,NA,007,oak,oak \n1,1,yes,TRUE,1,0\n2,1,no,NA,0,0\n,1,no,,0,0\n3,1,,FALSE,,1\n"
    surveys = read_surveys(save(text))
    assert_found(surveys, **{"NA": [1, 0, nan], "007": [1, nan, 0], "oak": [1, 0, 1]})
    assert surveys.attrs["dropped"] == [(None, "no coordinates", 1)]


def test_ticks_and_blanks_are_ambiguous(save):
    path = save("lon,lat,oak,fir\n1,1,x,\n2,1,,1\n")
    with pytest.raises(ValueError, match='blank="absent"'):
        read_surveys(path)
    assert_found(read_surveys(path, blank="absent"), oak=[1, 0], fir=[0, 1])
    assert_found(read_surveys(path, blank="unknown"), oak=[1, nan], fir=[nan, 1])


def test_counts_are_never_passed_over_in_silence():
    for counts, found in (([12, 0, 0.5], [1, 0, 1]), ([12, None, 3], [1, nan, 1])):
        with pytest.raises(ValueError, match=r"'oak'.*abundance=True"):
            read_surveys(WIDE.assign(oak=counts))
        assert_found(
            read_surveys(WIDE.assign(oak=counts), abundance=True), oak=found, fir=[0, 0, 1]
        )


@pytest.mark.parametrize("mistyped", [-9999, "?", "nd"])
def test_a_typing_error_is_named(mistyped):
    with pytest.raises(ValueError, match=r"column 'oak'.*data row 2"):
        read_surveys(WIDE.assign(oak=[1, mistyped, 0]))


def test_a_long_list_of_presences_implies_absences():
    rows = [("p", 1, "oak"), ("p", 1, "fir"), ("q", 2, "oak "), ("q", 2, "oak"), ("r", 3, None)]
    table = pd.DataFrame(rows, columns=["site", "x", "species"]).assign(y=1)
    assert_found(read_surveys(table), fir=[1, 0, 0], oak=[1, 1, 0])
    assert_found(read_surveys(table, blank="unknown"), fir=[1, nan, nan], oak=[1, 1, nan])


def test_a_long_table_with_absences_leaves_the_unlisted_unknown():
    table = pd.DataFrame({"x": [1, 1, 2], "y": 1, "species": [0, 1, 1], "count": [0, 7, 0]})
    assert_found(read_surveys(table), **{"0": [0, nan], "1": [1, 0]})
    assert_found(read_surveys(table, blank="absent"), **{"0": [0, 0], "1": [1, 0]})


def test_a_long_table_with_an_unrecognised_column_of_zeros_is_ambiguous():
    long = WIDE.melt(["plot", "x", "y"], var_name="species")
    assert_found(read_surveys(long), fir=[0, 0, 1], oak=[1, 0, 1])
    long = long.rename(columns={"value": "Deckung"})
    with pytest.raises(ValueError, match="presence='Deckung'"):
        read_surveys(long)
    assert_found(read_surveys(long, presence="Deckung"), fir=[0, 0, 1], oak=[1, 0, 1])
    with pytest.raises(ValueError, match="a column per species"):
        read_surveys(WIDE.assign(species=[1, 0, 2]))


def test_visits_on_other_dates_are_other_surveys():
    table = pd.DataFrame({"x": 1, "y": 1, "species": ["oak", "fir"], "date": ["1 May", "2 May"]})
    assert_found(read_surveys(table), fir=[0, 1], oak=[1, 0])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (WIDE[:0], "no rows"),
        (WIDE[["x", "y"]], "a column of 0 and 1"),
        (WIDE[["x", "y"]].assign(species=None), "names in the species column"),
        (WIDE.assign(x=None), "no coordinates: 3"),
        (WIDE.assign(Baum=["Abies alba", "Picea abies", "Abies alba"]), "species='Baum'"),
    ],
)
def test_unusable_tables(table, message):
    with pytest.raises(ValueError, match=message):
        read_surveys(table)


def test_a_long_table_too_large_to_widen_is_refused(monkeypatch):
    monkeypatch.setattr(module, "free_memory", lambda: 1 << 20)
    with pytest.raises(MemoryError, match="1,000 surveys of 1,000 species"):
        read_surveys({"x": range(1000), "y": 1, "species": range(1000)})


def test_real_surveys(data_dir):
    norway = read_surveys(data_dir / "norway-grassland/occurrence_PA.csv")
    assert norway["species"].value_counts().to_dict() == {0: 76, 1: 46}
    path = data_dir / "world-mammals/species/mammals_table.csv"
    assert_found(read_surveys(path), **pd.read_csv(path).iloc[:, 3:].to_dict("list"))


shapes = st.tuples(st.integers(1, 8), st.integers(1, 5))


@given(arrays(np.float32, shapes, elements=st.sampled_from([0, 1, nan])), st.randoms())
def test_wide_and_long_files_give_the_same_matrix(tmp_path_factory, found, random):
    found[0, 0] = 0
    wide = pd.DataFrame(found).add_prefix("species ")
    table = wide.assign(lon=np.arange(len(wide)) + 0.5, lat=45)
    long = table.melt(["lon", "lat"], var_name="taxon", value_name="presence")
    long = long.sample(frac=1, random_state=random.randrange(100))
    path = tmp_path_factory.getbasetemp() / "surveys.csv"
    for form in (table, long):
        form.to_csv(path, sep=";", decimal=",")
        surveys = read_surveys(path)
        assert_found(surveys.iloc[np.argsort(surveys.geometry.x)], **wide.to_dict("list"))


def test_coordinates_typed_once_for_a_plot_hold_for_all_its_species():
    table = {"plot": list("aabb"), "x": [1, nan, 2, nan], "y": [5, nan, 6, nan]}
    table = pd.DataFrame(table).assign(species=["oak", "fir", "ash", "oak"])
    assert_found(read_surveys(table), ash=[0, 1], fir=[1, 0], oak=[1, 1])
    with pytest.raises(ValueError, match="merged cells"):
        read_surveys(table.assign(plot=["a", None, "b", None]))


def test_the_user_hears_of_surveys_left_out():
    with pytest.warns(UserWarning, match=r"Left out rows \(no coordinates: 1\)"):
        assert len(read_surveys(WIDE.assign(x=[1, nan, 3]))) == 2


def test_dashes_and_cover_classes():
    table = WIDE.assign(oak=["r", "2a", "."], fir=["+", "-", "-"])
    with pytest.raises(ValueError, match='blank="absent"'):
        read_surveys(table)
    assert_found(read_surveys(table, blank="absent"), oak=[1, 1, 0], fir=[1, 0, 0])
