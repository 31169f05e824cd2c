import numpy as np
import pandas as pd
import pyproj
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score

import sdmkit as sdm


def square(n=30):
    x, y = np.meshgrid(np.arange(n) + 0.5, np.arange(n) + 0.5)
    return pd.DataFrame({"x": x.ravel(), "y": y.ravel()})


@given(st.integers(0, 100), st.integers(2, 10))
def test_each_site_is_tested_once_and_blocks_stay_whole(seed, n_splits):
    coords = square()
    cv = sdm.SpatialBlockCV(n_splits, random_state=seed)
    splits = list(cv.split(coords))
    assert len(splits) == cv.get_n_splits() == n_splits
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(900))
    assert all(sorted([*train, *test]) == list(range(900)) for train, test in splits)
    blocks = pd.Series(cv.folds(coords)).groupby([coords.x // 6, coords.y // 6])
    assert len(blocks) == 25
    assert (blocks.nunique() == 1).all()


def test_folds_balance_presences_rather_than_sites():
    coords = square(100)
    present = np.random.default_rng(0).random(len(coords)) < coords.x / 100
    folds = sdm.SpatialBlockCV().folds(coords, present)
    loads = np.bincount(folds, present)
    assert loads.max() < 1.2 * loads.min()


def test_the_seed_fixes_the_deal():
    coords, cv = square(), sdm.SpatialBlockCV(random_state=np.random.default_rng(1))
    assert (cv.folds(coords) == cv.folds(coords)).all()
    assert (cv.folds(coords) != sdm.SpatialBlockCV(random_state=2).folds(coords)).any()


@pytest.mark.parametrize("n_splits", [None, 3, 4, 5])
def test_adjoining_squares_of_a_checkerboard_differ(n_splits):
    cv = sdm.SpatialBlockCV(n_splits, n_blocks=(6, 6), pattern="checkerboard")
    board = cv.folds(square()).reshape(30, 30)[::5, ::5]
    assert np.diff(board, axis=0).all() and np.diff(board, axis=1).all()
    assert len(np.unique(board)) == (n_splits or 2)


def test_the_buffer_is_kept_on_the_ground_across_the_date_line():
    rng = np.random.default_rng(0)
    lon, lat = (rng.uniform(170, 190, 400) + 180) % 360 - 180, rng.uniform(60, 70, 400)
    coords = pd.DataFrame({"lon": lon, "lat": lat})
    pairs = np.broadcast_arrays(lon[:, None], lat[:, None], lon, lat)
    km = pyproj.Geod(ellps="WGS84").inv(*pairs)[2] / 1000
    for train, test in sdm.SpatialBlockCV(5, buffer_km=80).split(coords):
        assert train.tolist() == np.flatnonzero(km[test].min(axis=0) > 80).tolist()
    strips = sdm.SpatialBlockCV(2, n_blocks=(1, 4), pattern="checkerboard").folds(coords)
    assert np.count_nonzero(np.diff(strips[np.argsort(lon % 360)])) == 3


def test_blocks_have_the_side_asked_for():
    metres = square(40) * 1000 + [480_000, 5_000_000]
    cv = sdm.SpatialBlockCV(block_km=9.9, pattern="checkerboard", crs="EPSG:32632")
    board = cv.folds(metres).reshape(40, 40)
    assert np.count_nonzero(np.diff(board[20])) == np.count_nonzero(np.diff(board[:, 20])) == 3


def test_a_narrow_area_gets_finer_blocks_unless_they_are_fixed():
    line = np.column_stack([np.arange(100.0)] * 2)
    assert len(np.unique(sdm.SpatialBlockCV().folds(line))) == 10
    with pytest.raises(ValueError, match="10 folds, found one for 5"):
        sdm.SpatialBlockCV(n_blocks=25).folds(line)


def test_scikit_learn_takes_the_coordinates_as_groups():
    coords = square()
    X = np.random.default_rng(0).normal(size=(900, 2))
    y, cv = X[:, 0] > 0, sdm.SpatialBlockCV(3)
    assert cross_val_score(LogisticRegression(), X, y, groups=coords, cv=cv).min() > 0.95
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(LogisticRegression(), {"alpha": [1e9, 1]}, cv=cv)
        assert search.fit(X, y, groups=coords).best_params_ == {"alpha": 1}
    with pytest.raises(ValueError, match="groups="):
        cross_val_score(LogisticRegression(), X, y, cv=cv)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_splits": 1}, "n_splits"),
        ({"n_blocks": 2.5}, "n_blocks"),
        ({"n_blocks": 9, "block_km": 1}, "both"),
        ({"pattern": "stripes"}, "stripes"),
        ({"buffer_km": -1}, "kilometres"),
        ({"buffer_km": 1}, "crs="),
        ({"buffer_km": 9000, "crs": 4326}, "Lower buffer_km"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        list(sdm.SpatialBlockCV(**options).split(square()))
