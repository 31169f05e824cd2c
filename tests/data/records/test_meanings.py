"""A column is read by what it means, and one that could mean two things is an error."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from sdmkit import Sites, open_covariates, read_occurrences, read_surveys, sample_sites

FOUR = pd.DataFrame({"species": "Lacerta agilis", "lon": [11.1, 11.2, 11.3, 11.4], "lat": 46.0})


def kept(table, **options):
    return list(read_occurrences(table, **options).geometry.x)


@pytest.mark.parametrize(
    ("name", "found", "not_found"),
    [
        ("type", "presence", "absence"),
        ("class", "presence", "pseudoabs"),
        ("Point type", "Occurrence", "Pseudo-absence"),
        ("status", "Found", "not found"),
        ("PA", "presence", "background"),
        ("PA", "P", "A"),
        ("estado", "presente", "ausente"),
        ("Präsenz", "ja", "nein"),
        ("Nachweis", "WAHR", "FALSCH"),
        ("présence", "oui", "non"),
        ("occurrenceStatus", "PRESENT.", "ＡＢＳＥＮＴ"),
        ("pa", 1, 0),
        ("P/A", 1, 0),
        ("resp", 1, 0),
        ("Anzahl", 12, 0),
        ("organismQuantity", 0.5, 0),
        ("species", "Lacerta agilis", "background"),
    ],
)
@pytest.mark.filterwarnings("ignore:No record is left")
def test_clear_absences_are_dropped(name, found, not_found):
    assert kept(FOUR.assign(**{name: [found, found, not_found, not_found]})) == [11.1, 11.2]


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("PA", 1, 0),
        ("PA", 1, None),
        ("Pb", 1, 0),
        ("status", "P", "A"),
        ("status", "yes", "no"),
        ("value", 1, 0),
        ("class", 1, 0),
        ("lizard", "present", "absent"),
        ("seed_bug", "present", "absent"),
        ("target", 1, 0),
        ("point_type", "obs", "random"),
        ("statutObservation", "Pr", "No"),
        ("source", "GBIF", "pseudo-absence"),
        ("kind of point", "presence", "available"),
        ("status", "present", "not recorded"),
        ("result", "positive", "negative"),
        ("lizard_presence", 1, 0),
        ("detected", "kyllä", "ei"),
        ("occ", 1, -1),
        ("cover", 12.5, 0),
        ("adult_count", 3, 0),
    ],
)
def test_possible_absences_are_neither_dropped_nor_kept_unasked(name, first, second):
    table = FOUR.assign(**{name: [first, first, second, second]})
    with pytest.raises(ValueError, match=rf"'{name}'.*presence=False"):
        read_occurrences(table)
    assert len(kept(table, presence=False)) == 4


def test_other_columns_raise_no_doubt():
    table = FOUR.assign(captive=[0, 1, 0, 0], canopy=["absent", "open", "dense", "open"])
    table = table.assign(type=["A", "B", "A", "C"], comments_count=[0, 1, 2, 0], PA=1)
    assert len(kept(table.assign(tags=[["a"], [], ["b"], []]))) == 4


def test_a_record_without_flowers_or_young_is_a_presence():
    table = FOUR.assign(flowers=["present", "absent"] * 2, juvenile_count=[0, 2, 0, 1])
    assert len(kept(table)) == len(kept(table.assign(adult_count=[1, 0, 2, 0]))) == 4
    with pytest.raises(ValueError, match="'adult_count'"):
        read_occurrences(table.assign(adult_count=[0, 0, 2, 0]))


def test_pa_marks_the_background_of_one_species_that_has_no_other():
    table = FOUR.assign(PA=[1, 1, 0, 0], rain=[5.5, 9, 7, 8])
    sites = Sites.from_table(table)
    assert list(sites.covariates) == ["rain"]
    assert list(sites.counts.toarray()[:, 0]) == [1, 1, 0, 0]
    with pytest.raises(ValueError, match="presence='PA'"):
        Sites.from_table(table, background=table)


def test_the_table_can_settle_what_pa_means():
    marked = FOUR.assign(PA=[1, 1, 0, 0])
    assert kept(marked.drop(columns="species")) == kept(marked, presence="PA") == [11.1, 11.2]
    assert list(read_surveys(marked)["Lacerta agilis"]) == [1, 1, 0, 0]
    checklists = pd.concat([marked, marked.assign(species="Zootoca vivipara", PA=[0, 0, 0, 1])])
    assert kept(checklists) == [11.1, 11.2, 11.4]
    # Every species of a place has the same value, so it describes the place.
    reserves = pd.DataFrame({"species": ["oak", "fir"] * 6, "x": np.arange(12) // 2, "y": 1})
    for table in (
        reserves.assign(pa=reserves["x"] % 2),
        FOUR.assign(pa=[1, 1, 0, 0], wdpa_id=[7, 7, None, None]),
        FOUR.assign(pa=[1, 1, 0, 0], count=3),
        FOUR.drop(columns="species").assign(status=list("AAPP")),
    ):
        with pytest.raises(ValueError, match="presence=False"):
            read_occurrences(table)


def test_a_count_of_zero_speaks_where_the_status_is_empty():
    table = FOUR.assign(occurrenceStatus=["present", None, None, "absent"], count=[2, 1, 0, 0])
    assert kept(table) == [11.1, 11.2]


@pytest.mark.parametrize("cells", [[1, 1, 0, 0], [True, True, False, False], ["yes", "no"] * 2])
def test_a_species_column_of_yes_and_no_holds_no_names(cells):
    for read in (read_occurrences, Sites.from_table):
        with pytest.raises(ValueError, match="presence='species'"):
            read(FOUR.assign(species=cells, rain=[5.5, 6, 7, 8]))


@pytest.mark.parametrize(
    ("header", "row", "signs"),
    [
        ("lat_deg,lat_min,lat_sec,lon_deg,lon_min,lon_sec", "46,30,36,11,45,0", (1, 1)),
        ("LatD,LonD,LatM,LonM", "-46,11,30.6,45", (1, -1)),
        ("Latitude,min,sec,N/S,Longitude,min,sec,E/W", "46,30,36,S,11,45,,W", (-1, -1)),
        ("lat (°),lat ('),dir,lon (°),lon ('),dir", "46,30.6,N,11,45,W", (-1, 1)),
        ("deg_lat,min_lat,deg_lon,min_lon,hemisphere", "46,30.6,11,45,South", (1, -1)),
        ("lat_dir,lon_dir,note,lat,lon", "S,West,tall,46.51,11.75", (-1, -1)),
        ("lat,lon,hemisphere", "46.51,11.75,NW", (-1, 1)),
        ("lat,lon,lat_min,lon_min", "46.51,11.75,30.6,45", (1, 1)),
        ("lon,lat,population,aspect", "11.75,46.51,S,W", (1, 1)),
        ("lat,dir,lon,dir", "46.51,S,11.75,W", (-1, -1)),
        ("lon,lat,direction", "11.75,46.51,SW", (1, 1)),
        ("lon,lat,ref", "11.75,46.51,S", (1, 1)),
        ("side,lat,lon,direction", "S,46.51,11.75,W", (1, 1)),
        ("lat,lat_min,lon,lon_min,direction", "46,30.6,-11,45,E", (-1, 1)),
    ],
)
def test_the_parts_of_a_coordinate_are_joined(save, header, row, signs):
    records = read_occurrences(save(f"{header}\n{row}\n"))
    np.testing.assert_allclose(records.get_coordinates(), [np.multiply(signs, [11.75, 46.51])])


def test_named_degrees_bring_their_minutes():
    table = {"Breite Grad": [46], "Breite Min": 30, "E_deg": 11, "E_min": 45}
    records = read_occurrences(table, x="E_deg", y="Breite Grad")
    assert records.get_coordinates().to_numpy().tolist() == [[11.75, 46.5]]


def test_a_minimum_is_no_minute():
    table = {"lat": [46], "lon": [11], "lat_min": 45, "lat_max": 47, "lon_min": 9, "lon_max": 12}
    assert read_occurrences(table).get_coordinates().to_numpy().tolist() == [[11, 46]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lat,lat_min,lon,lon_min\n51,30,-0,30\n", "0 has no sign"),
        ("lat,lat_min,lon,lon_min\n51,75,1,30\n", "up to 60"),
        ("lat,lon,E/W\n51.5,3.5,O\n", "E or W"),
        ("x,y,zone\n500000,5000000,32\n400000,5000000,33\n", "UTM zones '32', '33'"),
        ("x,y,Huso\n500000,9900000,36M\n400000,10000,36N\n", "both sides of the equator"),
        ("x,y,EPSG\n500000,5000000,32632\n400000,5000000,32633\n", "EPSG codes"),
    ],
)
def test_coordinates_that_could_be_in_two_places(save, text, message):
    with pytest.raises(ValueError, match=message):
        read_occurrences(save(text))


def test_a_zone_is_checked_against_the_crs_that_is_given_or_assumed():
    table = pd.DataFrame({"x": [500_500.0], "y": 5_000_500.0, "zone": "32T"})
    axes = {"y": [5_001_500.0, 5_000_500], "x": [500_500.0, 501_500]}
    layers = xr.Dataset({"rain": (("y", "x"), [[1.0, 2], [3, 4]])}, axes)
    sites = sample_sites(table, open_covariates(layers, crs=25832), background="random")
    assert list(sites.covariates["rain"][sites.counts.toarray()[:, 0] > 0]) == [3]
    with pytest.raises(ValueError, match="says UTM zone 32"):
        sample_sites(table, open_covariates(layers, crs=25833))
    with pytest.raises(ValueError, match="says UTM zone 32"):
        read_occurrences(table, crs=32633)
    assert read_occurrences(table.assign(epsg=25832)).crs == "EPSG:25832"
    assert len(read_occurrences({"x": [5e5, 6e5], "y": 5e6, "zone": [1, 2]})) == 2


@pytest.mark.parametrize(
    ("columns", "right", "wrong"),
    [
        ({"zone": "33J"}, 32733, 32633),
        ({"zone": "33S"}, 32733, 32633),
        ({"zone": 33, "hemisphere": "S"}, 32733, 32633),
        ({"zone": "33W"}, 32633, 32733),
        ({"zone": "33S", "y": 4e6}, 32633, 32632),  # Sicily is in band S
    ],
)
def test_a_zone_tells_its_hemisphere(columns, right, wrong):
    table = {"x": [5e5], "y": 7.2e6} | columns
    assert read_occurrences(table, crs=right).crs == right
    with pytest.raises(ValueError, match="says UTM zone 33"):
        read_occurrences(table, crs=wrong)


@pytest.mark.parametrize(
    "obscured",
    [
        {"public_positional_accuracy": [8, 27000, 27000, None]},
        {"coordinates_obscured": ["false", "true", "true", "false"]},
        {
            "geoprivacy": [None, "obscured", None, "open"],
            "taxon_geoprivacy": [None, None, "obscured", None],
        },
    ],
)
def test_obscured_records_are_uncertain_unless_the_true_place_is_read(obscured):
    table = FOUR.assign(positional_accuracy=[8, 5, None, None], **obscured)
    assert kept(table, max_uncertainty=1000) == [11.1, 11.4]
    assert len(kept(table, max_uncertainty=30_000)) == 4
    table = table.assign(private_longitude=12.5, private_latitude=46.5)
    assert len(kept(table, x="private_longitude", y="private_latitude", max_uncertainty=10)) == 4


SPELLINGS = {
    "Rana cascadae": [
        *("Rana cascadae Slater, 1939", "rana cascadae", "Rana_cascadae", "RANA CASCADAE"),
        *("Rana Cascadae", "Rana.cascadae", "Rana cascadae (Slater 1939)", "Rana cascadae Slater"),
        *("RANA CASCADAE SLATER, 1939", "Rana (Amerana) cascadae"),
    ],
    "Picea abies": ["Picea abies (L.) H.Karst.", "Picea abies L", "Picea abies (L.) Karst."],
    "Poa alpina": ["Poa alpina Hook. f. & de Wild. ex Á.Löve", "Poa alpina d'Urv. et al., 1829"],
    "Pinus mugo subsp. uncinata": [
        *("Pinus mugo Turra subsp. uncinata (DC.) Domin", "Pinus mugo ssp. uncinata"),
        "Pinus_mugo_uncinata",
    ],
    "Salix × rubens": ["Salix × rubens (Schrank)", "Salix x rubens", "Salix ×rubens"],
    "Carex sp. 1": ["Carex sp. 1", "Carex_sp1"],
    "Oak": ["Oak", "oak"],
}


def test_spellings_are_one_species():
    written = [spelling for spellings in SPELLINGS.values() for spelling in spellings]
    with pytest.warns(UserWarning, match="as one species"):
        records = read_occurrences({"species": written, "x": 1, "y": 2})
    assert list(records["species"]) == [name for name in SPELLINGS for _ in SPELLINGS[name]]
    assert records.attrs["merged_names"] == {name: sorted(SPELLINGS[name]) for name in SPELLINGS}


@pytest.mark.parametrize(
    "name",
    [
        *("Common blue Damselfly", "Canis lupus Dingo", "Pinus mugo Turra"),
        *("Anopheles gambiae Complex", "Rubus fruticosus Agg.", "Rubus fruticosus S.L."),
        *("Empidonax alnorum Hybrid", "Empidonax alnorum (Hybrid)", "Rubus fruticosus L. Agg."),
    ],
)
def test_a_capital_alone_makes_no_author(name, recwarn):
    names = [" ".join(name.split()[:2]), name]
    assert list(read_occurrences({"species": names, "x": 1, "y": 2})["species"]) == names
    could_be_author = name.endswith(("Damselfly", "Dingo", "Turra"))
    assert any("apart" in str(warning.message) for warning in recwarn) == could_be_author


@pytest.mark.filterwarnings("ignore:Kept .* apart")
def test_different_taxa_stay_apart_and_as_written():
    names = [
        *("Salix alba", "Salix alba var. vitellina", "Salix alba subsp. alba", "Salix alba agg."),
        *(
            "Salix alba × Salix fragilis",
            "Salix alba X S. caprea",
            "Salix × alba",
            "Salix cf. alba",
        ),
        *("Salix alba 'Tristis'", "Salix alba L. f. pendula", "Salix alba s.l.", "Salix"),
        *("Salix alba A", "Salix alba B", "Salix alba 2", "Salix alba clade II"),
        *("Carex sp.", "Carex sp. 1", "Carex sp. 2", "Carex sp. Alpha", "Carex sp. A"),
        *("Salmo trutta", "Salmo trutta Lake", "Salmo trutta River", "CAca", "CaCa"),
        *("Esox lucius (Lake)", "Esox lucius (River)"),
        *("Abies_alba", "Larix decidua Mill.", "sp1", "sp01", "1.1", "11", "_"),
    ]
    records = read_occurrences({"species": names, "x": 1, "y": 2})
    assert list(records["species"]) == names


@pytest.mark.filterwarnings("ignore:Read .* as one species")
def test_spellings_are_merged_in_surveys_and_sites():
    names = ["Abies alba Mill.", "Abies_alba", "Picea abies"]
    wide = pd.DataFrame(np.eye(3), columns=names).assign(x=[1, 2, 3], y=1)
    long = pd.DataFrame({"species": names, "x": [1, 2, 3], "y": 1})
    for table in (wide, long):
        assert list(read_surveys(table)["Abies alba"]) == [1, 1, 0]
    assert list(Sites.from_table(long.assign(rain=5)).species) == ["Abies alba", "Picea abies"]


VISITS = pd.DataFrame({"species": ["kingfisher", "heron"], "x": 1, "y": 1, "date": "2020-01-05"})


@pytest.mark.parametrize(
    "name", ["SAMPLING EVENT IDENTIFIER", "checklist_id", "subId", "visit", "Round", "month"]
)
def test_repeated_visits_are_surveys_of_their_own(name):
    surveys = read_surveys(VISITS.assign(site="pond", **{name: [1, 2]}))
    assert surveys[["kingfisher", "heron"]].to_numpy().tolist() == [[1, 0], [0, 1]]


def test_a_time_of_day_may_belong_to_a_visit_or_to_a_sighting():
    camera = VISITS.assign(time=["07:00", "17:30"], plot="a")
    assert len(read_surveys(camera)) == 1
    table = pd.concat([camera, camera.assign(species=["coot", "swan"])])
    with pytest.raises(ValueError, match="site='time'"):
        read_surveys(table)
    with pytest.raises(ValueError, match="site='trip_id'"):
        read_surveys(VISITS.assign(trip_id=[1, 2]))
    assert len(read_surveys(table, site="time")) == 2
    assert len(read_surveys(table, site="plot")) == len(read_surveys(table.assign(eventID=1))) == 1


def test_a_species_listed_twice_shows_two_visits():
    table = pd.concat([VISITS, VISITS.assign(species=["heron", "coot"])])
    for name in ("campaign", "night", "kierros"):
        with pytest.raises(ValueError, match=f"site='{name}'"):
            read_surveys(table.assign(**{name: [1, 1, 2, 2]}))
    for name in ("deployment_id", "Durchgang"):
        assert list(read_surveys(table.assign(**{name: [1, 1, 2, 2]}))["coot"]) == [0, 1]
    birds = table.assign(sex=list("MMFF"), count=[1, 1, 2, 2], mass=[40, 1500, 1700, 800])
    assert len(read_surveys(birds)) == 1


@pytest.mark.parametrize(
    ("species", "name", "cells"),
    [
        (["oak", "fir"], "grazed", [0, 1]),
        (["oak", "fir"], "sex", ["F", "F"]),
        (["oak", "fir"], "stage", ["A", "P"]),
        (["oak", "fir"], "PA", [0, 1]),
        (["oak", "fir"], "near_river", [0, 1]),
        (["Abies alba", "Picea_abies", "Carex"], "limestone", [0, 1]),
        (["sp1", "sp2"], "Limestone", [0, 1]),
        (["Abies alba", "Picea abies"], "Limestone", [0, 1]),
        (["Abies alba", "Picea abies", "Poaceae"], "Deadwood", [0, 1]),
        (["Abies alba", "Picea abies", "Quercus robur"], "Canopy gap", [0, 1]),
        (["Red deer", "Roe deer", "Badger"], "grazed", [0, 1]),
    ],
)
def test_conditions_of_a_plot_are_no_species(species, name, cells):
    table = pd.DataFrame({"x": [1, 2], "y": 1} | {name: [1, 0] for name in species})
    assert list(read_surveys(table))[:-1] == species
    table[name] = cells
    with pytest.raises(ValueError, match=f"found '{name}', which"):
        read_surveys(table)
    assert list(read_surveys(table, species=species))[:-1] == species
    assert list(read_surveys(table, keep=name)[name]) == cells


def test_scientific_names_with_unusual_endings_are_species():
    names = ["Anser anser", "Castor fiber", "Oenanthe oenanthe", "Cyclamen repandum", "Daphne"]
    names += [f"Carex {epithet}" for epithet in ("nigra", "flava", "elata", "alba", "hirta")]
    table = {"x": [1, 2], "y": 1} | {name: [1, 0] for name in names}
    assert list(read_surveys(table))[:-1] == names


SITES = pd.DataFrame({"species": ["oak", "fir"] * 6, "rain": np.sin(np.arange(12))})


@pytest.mark.parametrize(
    "name", [".part", ".part2", "folds", "foldID", "occs.grp", "_allData_RUN1"]
)
def test_folds_are_no_covariates(name):
    assert list(Sites.from_table(SITES.assign(**{name: [1, 2, 3] * 4})).covariates) == ["rain"]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("elev", np.arange(12) ** 2 + 300),
        ("day", np.linspace(8, 16, 12)),
        ("time", [3, 40, 7] * 4),
        ("index", np.linspace(0, 1, 12)),
        ("block", [1, 2, 3] * 4),
        ("train", [True, False] * 6),
        ("weight", [1, 0.01] * 6),
    ],
)
def test_a_column_that_may_be_a_covariate_is_neither_used_nor_dropped_unasked(name, cells):
    table = SITES.assign(**{name: cells})
    with pytest.raises(ValueError, match=f"whether to use '{name}'.*covariates="):
        Sites.from_table(table)
    assert list(Sites.from_table(table, covariates=["rain", name]).covariates[name]) == list(cells)


def test_ordinary_covariates_are_used_and_dates_are_named():
    table = SITES.assign(cv=SITES["rain"] / 2, K=[1, 2] * 6, cover=[0, 40] * 6, N=[0, 2, 5] * 4)
    with pytest.warns(UserWarning, match="Left out 'year', 'month', 'day'"):
        sites = Sites.from_table(
            table.assign(year=[2001, 2002] * 6, month=[1, 2] * 6, day=[3, 4] * 6)
        )
    assert list(sites.covariates) == ["rain", "cv", "K", "cover", "N"]


def test_a_number_that_may_be_a_code_needs_nodata():
    table = SITES.assign(road=[9999, *range(50, 39, -1)])
    with pytest.raises(ValueError, match=r"nodata=\{'road': 9999\}"):
        Sites.from_table(table)
    assert Sites.from_table(table, nodata={"road": 9999}).covariates["road"].max() == 50
    real = Sites.from_table(table, background=table, nodata={"road": None})
    assert (real.covariates["road"] == 9999).sum() == 2
    with pytest.raises(ValueError, match="'roads'"):
        Sites.from_table(table, nodata={"roads": 9999})
