import pytest

import sdmkit as sdm


@pytest.fixture(scope="package")
def study():
    return sdm.simulate(6, 6000, shape=(80, 80), bias=0, n_surveys=600, random_state=1)


@pytest.fixture(scope="package")
def study_sites(study):
    return sdm.sample_sites(study.records, study.cube, background="random", progress=False)


@pytest.fixture(scope="package")
def fitted(study_sites):
    return sdm.DeepMaxent(random_state=0, progress=False).fit(study_sites)
