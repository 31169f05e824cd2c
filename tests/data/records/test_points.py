import numpy as np
import pytest

from sdmkit.data.crs import parse_crs
from sdmkit.data.records.points import Points, looks_swapped

EUROPE, PAST_THE_POLE, PACIFIC = (7, 45), (45, 120), (170, -20)


@pytest.mark.parametrize(
    ("rows", "swapped"),
    [
        ([EUROPE] * 100 + [PAST_THE_POLE] * 2, False),
        ([EUROPE] * 100 + [PAST_THE_POLE] * 3, True),
        ([EUROPE] * 1000 + [PAST_THE_POLE] * 3, False),
        ([PACIFIC] * 20 + [PAST_THE_POLE] * 20, False),
        ([PACIFIC] + [PAST_THE_POLE] * 20, True),
        ([PAST_THE_POLE], True),
    ],
)
def test_latitudes_past_the_poles_are_a_swap_unless_they_are_few(rows, swapped):
    x, y = np.array(rows, float).T
    assert looks_swapped(Points(x, y, parse_crs(4326))) == swapped
    assert not looks_swapped(Points(x, y, parse_crs(3857)))


@pytest.mark.parametrize(
    ("right", "wrong", "far", "swapped"), [(2, 8, 0, True), (4, 6, 0, False), (0, 4, 6, False)]
)
def test_a_swap_must_put_most_points_right(right, wrong, far, swapped):
    x, y = np.array([(1, 5)] * right + [(5, 1)] * wrong + [(9, 9)] * far, float).T
    assert looks_swapped(Points(x, y), lambda points: points.x < 2) == swapped
