import numpy as np
import pandas as pd
import pytest

import sdmkit as sdm
from sdmkit.model.schema import Schema
from sdmkit.model.units import check_units

#: Mean and standard deviation of annual temperature in °C.
CLIMATES = {"island": (24, 0.8), "temperate": (9, 4), "near zero": (0.5, 2), "continent": (8, 11)}
UNITS = {
    "°C": lambda t: t,
    "°C × 10": lambda t: t * 10,
    "kelvin": lambda t: t + 273.15,
    "kelvin × 10": lambda t: (t + 273.15) * 10,
}


def climate(name, unit, warming=0.0, n=2000, seed=0):
    rng = np.random.default_rng(seed)
    celsius = rng.normal(*CLIMATES[name], n).clip(-30, 32) + warming
    rest = {"rain": rng.lognormal(7, 0.4, n), "ph": rng.normal(6, 1, n)}
    return pd.DataFrame({"warmth": UNITS[unit](celsius), **rest})


def check(trained, new):
    check_units(Schema.measure(trained, 1 << 20), {k: v.to_numpy() for k, v in new.items()})


@pytest.mark.parametrize("warming", [0, 3])
@pytest.mark.parametrize("name", CLIMATES)
@pytest.mark.parametrize(("old", "new"), [(a, b) for a in UNITS for b in UNITS if a != b])
def test_other_units_are_stopped(name, old, new, warming):
    with pytest.raises(ValueError, match="'warmth' seems to be in other units"):
        check(climate(name, old), climate(name, new, warming, seed=1))


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("name", CLIMATES)
def test_other_climates_places_and_crops_go_through(name, unit):
    trained = climate(name, unit)
    for warming in -10, -5, 0, 2, 4, 8:
        new = climate(name, unit, warming, seed=1)
        by_warmth = new.sort_values("warmth")
        for part in new, new[:1], new[:12], by_warmth[:150], by_warmth[900:1100], by_warmth[-150:]:
            check(trained, part)
    # Another place differs in its other layers too.
    for elsewhere in {"temperate", "continent"} - {name}:
        new = climate(elsewhere, unit, seed=2)
        if name != "near zero":  # which a continent's climate resembles, times 10
            check(trained, new.assign(rain=new["rain"] / 3))


#: West, east, south and north.
REGIONS = {
    "Alps": (5, 16, 44, 49),
    "Amazon": (-72, -52, -10, 2),
    "Australia": (115, 152, -38, -14),
    "Sahara": (-10, 30, 18, 29),
    "Scandinavia": (6, 30, 60, 70),
    "Siberia": (95, 140, 58, 72),
    "world": (-180, 180, -90, 90),
}


@pytest.fixture(scope="module")
def real(data_dir):
    cube = sdm.catalog.load("past-climate").cube[["BIO1", "BIO10", "BIO12"]]
    cells = cube.to_dataframe().dropna().reset_index()

    def layers(region, convert=UNITS["°C"], time=0):
        west, east, south, north = REGIONS[region]
        inside = cells.x.between(west, east) & cells.y.between(south, north) & (cells.time == time)
        table = cells.loc[inside, list(cube)]
        return table.assign(BIO1=convert(table["BIO1"]), BIO10=convert(table["BIO10"]))

    return layers


@pytest.mark.parametrize("home", REGIONS)
def test_a_real_climate_far_away_or_in_the_ice_age_goes_through(real, home):
    for convert in UNITS.values():
        for elsewhere in REGIONS:
            check(real(home, convert), real(elsewhere, convert))
        check(real(home, convert), real(home, convert, time=-20_000))


@pytest.mark.parametrize("home", REGIONS)
def test_other_units_than_celsius_are_stopped_far_away_too(real, home):
    for unit in "°C × 10", "kelvin", "kelvin × 10":
        for elsewhere in REGIONS:
            with pytest.raises(ValueError, match=r"'BIO10?' seems to be in other units"):
                check(real(home), real(elsewhere, UNITS[unit]))


@pytest.mark.parametrize("home", ["Alps", "Australia", "Siberia", "world"])
def test_fahrenheit_and_rain_per_second_are_stopped(real, home):
    trained = real(home)
    with pytest.raises(ValueError, match=r"'BIO10?' seems to be in other units"):
        check(trained, real(home, lambda t: 1.8 * t + 32))
    with pytest.raises(ValueError, match="'BIO12' seems to be in other units"):
        check(trained, trained.assign(BIO12=trained["BIO12"] / 365 / 86_400))


@pytest.mark.parametrize("name", ["elev", "rain", "hoehe", "lluvia", "bio1", "temperatur", "x"])
def test_a_name_plays_no_part(name):
    rng = np.random.default_rng(0)

    def place(values, warmth, ph):
        others = {"warmth": rng.normal(*warmth, 500), "ph": rng.normal(*ph, 500)}
        return pd.DataFrame({name: values, **others})

    lowland, mountain = ((10, 0.5), (7, 0.2)), ((2, 3), (5, 0.8))
    check(place(rng.uniform(0, 200, 500), *lowland), place(rng.uniform(900, 2900, 500), *mountain))
    check(place(rng.uniform(0, 40, 500), *lowland), place(rng.uniform(150, 500, 500), *mountain))
    celsius = place(rng.uniform(20, 27, 500), *lowland)
    for tenths in place(rng.uniform(90, 160, 500), *mountain), celsius * [10, 1, 1]:
        with pytest.raises(ValueError, match=f"'{name}' seems to be in other units"):
            check(celsius, tenths)


def test_a_raster_in_other_units_stops_the_write(study, model, tmp_path):
    tenths = study.cube.assign(temperature=study.cube["temperature"] * 10).chunk(y=30)
    with pytest.raises(ValueError, match="other units"):
        sdm.write(model.predict(tenths), tmp_path / "map.tif")
    assert not (tmp_path / "map.tif").exists()
    assert model.predict(tenths, check_units=False).notnull().any()
    assert model.predict(study.world.future).notnull().any()


def test_real_future_climate_goes_through_but_not_in_degrees(data_dir, quick):
    mammals = sdm.catalog.load("world-mammals")
    model = quick().fit(sdm.sample_sites(mammals.records, mammals.cube))
    assert model.predict(mammals.future).notnull().any()
    with pytest.raises(ValueError, match="'bio11' seems to be in other units"):
        model.predict(mammals.future.assign(bio11=mammals.future["bio11"] / 10)).compute()
