import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import sdmkit as sdm


def test_vif_is_that_of_a_regression_and_the_subset_passes_both_limits():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(500, 5)), columns=[*"abcde"])
    table["sum"] = table[[*"abcd"]].sum(axis=1) + rng.normal(0, 0.1, 500)
    table["like_e"] = table.e + rng.normal(0, 0.7, 500)
    result = sdm.collinearity(table.assign(flat=1, soil=pd.Categorical([1, 2] * 250)))
    rows = result.table.set_index("covariate")
    for name in table:
        others = table.drop(columns=name)
        explained = LinearRegression().fit(others, table[name]).score(others, table[name])
        assert rows.vif[name] == pytest.approx(1 / (1 - explained))
    assert rows.closest["e"] == "like_e"
    assert rows.correlation["e"] == pytest.approx(np.corrcoef(table.e, table.like_e)[0, 1])
    assert set(result.keep) - {"e", "like_e"} == {*"abcd", "soil"}
    assert len(result.keep) == 6


def test_collinearity_of_a_cube_with_a_copied_layer(study):
    result = sdm.collinearity(study.cube.assign(copy=study.cube.temperature * 1.0))
    assert np.isinf(result.table.set_index("covariate").vif[["temperature", "copy"]]).all()
    assert result.keep == list(study.cube)
