import numpy as np
import pandas as pd
import pytest
lazy from rpy2 import robjects


@pytest.fixture(scope="session")
def R(working_r):
    """Evaluate R code, with keywords as its variables."""

    def run(code, **variables):
        return robjects.r(f"function({', '.join(variables)}) {{ {code} }}")(**variables)

    return run


@pytest.fixture(scope="session")
def study():
    """Covariates of 500 sites, some of them alike, and two species."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"warmth": rng.normal(12, 4, 500), "rain": rng.uniform(300, 2000, 500)})
    X["soil"] = pd.Categorical(rng.choice([2, 5, 30], 500))
    X.iloc[-40:] = X.iloc[:40].to_numpy()
    niches = {
        "oak": 2 * (X.warmth > 12) - ((X.rain - 900) / 400) ** 2 + (X.soil == 5) - 1,
        "fir": -X.warmth / 2 + 3 - (X.soil == 30),
    }
    return X, (pd.DataFrame(niches) > rng.logistic(size=(500, 2))).astype(int)
