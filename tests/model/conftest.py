from types import SimpleNamespace

import pytest

import sdmkit as sdm


@pytest.fixture(scope="session")
def study():
    """Twelve virtual species, their sites, and surveys with covariates."""
    world = sdm.simulate(12, 2500, shape=(90, 120), n_surveys=1500, random_state=11)
    cube = world.cube.compute()
    return SimpleNamespace(
        world=world,
        cube=cube,
        sites=sdm.sample_sites(world.records, cube),
        X=sdm.extract(cube, world.surveys),
        observed=world.surveys[list(world.species)],
    )


@pytest.fixture(scope="session")
def model(study):
    """Shared by the tests: copy it before changing it."""
    return sdm.DeepMaxent(random_state=0, progress=False).fit(study.sites)


@pytest.fixture(scope="session")
def quick():
    def make(**changes):
        return sdm.DeepMaxent(**{"steps": 40, "random_state": 0, "progress": False, **changes})

    return make


@pytest.fixture(scope="session")
def mean_auc():
    return lambda predicted, observed: sdm.evaluate(predicted, observed, "auc")["auc"].mean()
