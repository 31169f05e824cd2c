import numpy as np
import pandas as pd
import pytest

from sdmkit.r import session


@pytest.fixture(scope="session")
def R(missing):
    """Evaluate R code, with keywords as its variables."""
    try:
        session.call("require_maxnet")
        session.call("require_maxent")
        session.call("scratch_file")
    except ImportError as error:
        missing(f"needs the R environment of environment.yml: {error}")
    import rpy2.robjects as robjects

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
