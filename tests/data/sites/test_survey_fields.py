"""Sites with absences, a time and an effort."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sdmkit import Sites

OBSERVED = pd.DataFrame({"oak": [1, 0, np.nan], "fir": [np.nan, 1, 0]}, dtype=np.float32)


@pytest.fixture
def sites():
    return Sites(
        pd.DataFrame({"rain": [600.0, 700, 800]}),
        OBSERVED.fillna(0),
        OBSERVED.columns,
        absences=(OBSERVED == 0)[["fir", "oak"]],
        time=[1990, 2000, 2010],
        effort=[1.5, 2, 8],
    )


def test_not_surveyed_is_kept_apart_from_absent(sites):
    pd.testing.assert_frame_equal(sites.observed(), OBSERVED)
    assert replace(sites, absences=None).observed().isna().equals(OBSERVED != 1)
    assert sites.summary().lines["time"] == "1990 to 2010"


def test_the_fields_follow_their_sites_and_species(sites):
    part = sites.take([2, 1]).select("fir")
    assert part.observed().to_dict("list") == {"fir": [0, 1]}
    assert part.time.tolist() == [2010, 2000] and part.effort["effort"].tolist() == [8, 2]
    assert part.columns()["rain"].tolist() == [800, 700]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"absences": OBSERVED}, "observed == 0"),
        ({"absences": OBSERVED.notna()}, "both for 'oak', 'fir'"),
        ({"absences": np.zeros((3, 1), bool)}, r"shape \(3, 2\)"),
        ({"time": [1990, 2000]}, "time of 3 sites"),
        ({"time": pd.to_datetime(["2001", None, "2003"])}, "time of every site"),
        ({"effort": [1, np.nan, 2]}, "effort of every site"),
    ],
)
def test_fields_that_do_not_fit_are_refused(sites, fields, message):
    with pytest.raises(ValueError, match=message):
        replace(sites, **fields)
