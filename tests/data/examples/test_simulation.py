import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from sdmkit import simulate


@pytest.fixture(scope="module")
def study():
    return simulate(40, 40_000, shape=(60, 80), n_surveys=3000)


def at(raster, points):
    where = {axis: xr.DataArray(getattr(points.geometry, axis).to_numpy()) for axis in "xy"}
    return raster.compute().sel(where, method="nearest")


def test_the_landscape_is_a_projected_cube_with_a_sea_and_a_category(study):
    cube = study.cube.compute()
    assert cube.rio.crs == cube.odc.geobox.crs == study.records.crs == "EPSG:3035"
    assert cube.rio.resolution() == (1000, -1000)
    assert float(cube["soil"].isnull().mean()) == pytest.approx(0.2, abs=0.03)
    assert set(np.unique(cube["soil"].fillna(1))) == {1, 2, 3, 4}
    assert cube["soil"].attrs["categorical"] == 1
    assert all(layer.isnull().equals(cube["soil"].isnull()) for layer in cube.values())
    assert float(cube["temperature"].std()) == pytest.approx(4, rel=0.05)
    assert float(xr.corr(cube["env3"], cube["env3"].shift(x=1))) > 0.8


def test_the_seed_decides_everything_and_the_landscape_ignores_the_species():
    first, again, other = (simulate(3, 50, shape=(9, 9), random_state=seed) for seed in (1, 1, 2))
    pd.testing.assert_frame_equal(first.records, again.records)
    pd.testing.assert_frame_equal(first.surveys, again.surveys)
    assert first.cube.equals(simulate(7, 900, shape=(9, 9), random_state=1).cube)
    assert not first.cube.equals(other.cube)


def test_values_do_not_depend_on_the_chunks(monkeypatch, study):
    monkeypatch.setattr("sdmkit.data.examples.virtual_landscape._CHUNK", 37)
    chunked = simulate(1, 1, shape=(60, 80)).cube
    assert chunked["env3"].data.npartitions == 6
    xr.testing.assert_equal(chunked, study.cube)


def test_a_continent_is_lazy():
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        study = simulate(10, 100, shape=(30_000, 40_000), n_layers=2)
        assert study.probability().shape == (10, 30_000, 40_000)
    assert study.cube["temperature"][-3:, -3:].compute().shape == (3, 3)


def test_probability_follows_the_stated_niches(study):
    sites = study.cube.to_dataframe().dropna().iloc[::50]
    found = study.probability(sites)
    for species, niche in study.niches.groupby("species"):
        intensity = study.abundance[species]
        for _, (_, name, optimum, breadth) in niche.iterrows():
            curve = np.exp(-0.5 * ((sites[name] - optimum) / breadth) ** 2)
            intensity *= np.where(sites[name] == optimum, 1, 0.3) if name == "soil" else curve
        np.testing.assert_allclose(found[species], -np.expm1(-intensity), rtol=1e-3, atol=1e-7)


def test_surveys_are_unbiased_draws_that_the_truth_predicts(study):
    truth, observed = at(study.probability(), study.surveys).T, study.surveys[study.species]
    np.testing.assert_allclose(observed.mean(), truth.mean("dim_0"), atol=0.03)
    assert observed.sum(axis=1).mean() == pytest.approx(40**0.5, rel=0.1)
    assert 0.8 < roc_auc_score(observed, truth) < 0.9
    assert abs(float(np.log(at(study.bias, study.surveys)).mean())) < 0.1


def test_records_follow_intensity_times_effort(study):
    weights = (-np.log1p(-study.probability().clip(max=1 - 1e-7)) * study.bias).compute()
    counts = study.records["species"].value_counts(sort=False)
    assert spearmanr(counts, weights.sum(["y", "x"])).statistic > 0.98
    assert counts.min() >= 1 and counts.max() > 5 * counts.median()
    temperature = study.cube["temperature"].compute()
    seen = pd.Series(at(temperature, study.records)).groupby(study.records["species"])
    expected = temperature.weighted(weights.fillna(0)).mean(["y", "x"])
    # Where a probability rounds to 1, it no longer tells the intensity.
    comparable = (counts > 30) & (study.abundance < 15)
    assert comparable.sum() > 25
    assert (abs(seen.mean() - expected.to_numpy()) < 4.5 * seen.sem())[comparable].all()
    assert seen.count().sum() == 40_000


def test_bias_has_the_strength_asked_and_follows_temperature(study):
    effort = np.log(study.bias)
    assert float(effort.std()) == pytest.approx(1, abs=0.05)
    assert 0.1 < float(xr.corr(effort, study.cube["temperature"])) < 0.95
    assert float(simulate(1, 1, shape=(9, 9), bias=0).bias.std()) == 0


def test_the_future_is_warmer_and_otherwise_the_same(study):
    change = (study.future - study.cube).mean().compute()
    assert float(change["temperature"]) == pytest.approx(3)
    assert float(change["precipitation"]) == 0


@pytest.mark.parametrize(
    "options",
    [{"n_layers": 1, "n_soils": 0, "n_surveys": 0}, {"bias": 5, "sea": 0}, {"shape": (2, 2)}],
)
def test_extreme_studies_still_place_every_record(options):
    study = simulate(30, 40, **{"shape": (20, 20), **options})
    assert study.records["species"].nunique() == 30
    assert at(study.cube["temperature"], study.records).notnull().all()


def test_impossible_requests_are_refused():
    with pytest.raises(ValueError, match="n_records to be from 20 to 50,000,000, found 5"):
        simulate(20, 5)
