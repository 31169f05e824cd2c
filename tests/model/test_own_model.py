"""A subclass that uses only documented names gets everything, and its mistakes are caught."""

import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client
from sklearn.linear_model import LogisticRegression, Ridge

import sdmkit as sdm


class Quadratic(sdm.SpeciesModel):
    def fit_sites(self, sites):
        inputs = self.encode(sites.columns())
        recorded = (sites.counts > 0).toarray()
        self.fits_ = [LogisticRegression().fit(self.terms(inputs), y) for y in recorded.T]

    def log_intensity(self, inputs, species):
        terms = self.terms(inputs)
        return np.column_stack([self.fits_[i].decision_function(terms) for i in species])

    def terms(self, inputs):
        return np.hstack([inputs, inputs**2])


class Given(sdm.SpeciesModel):
    """The log intensity of species i is function(warmth, i), in the covariate's own units."""

    def __init__(self, function=lambda warmth, species: warmth * (species + 1)):
        self.function = function

    def fit_sites(self, sites):
        pass

    def encode(self, columns, clamp=True):
        return columns["warmth"]

    def log_intensity(self, inputs, species):
        return self.function(inputs[:, None], species)


@pytest.fixture
def gradient():
    warmth = np.linspace(-1, 1, 50)
    counts = np.column_stack([warmth > 0, warmth > 0.5]).astype(int)
    return sdm.Sites(pd.DataFrame({"warmth": warmth}), counts, ["oak", "olive"])


def test_every_scale_follows_from_the_log_intensity(gradient):
    model = Given().fit(gradient)
    intensity = np.exp(np.outer(gradient.covariates["warmth"], [1, 2]))
    raw = intensity / intensity.sum(axis=0)
    scaled = raw * np.exp(-(raw * np.log(raw)).sum(axis=0))
    truth = {"raw": raw, "link": np.log(raw), "cloglog": 1 - np.exp(-scaled)}
    truth["logistic"] = scaled / (1 + scaled)
    for scale, values in truth.items():
        np.testing.assert_allclose(model.predict(gradient, scale), values, rtol=1e-5)
    np.testing.assert_allclose(model.predict(gradient, "raw", species="olive"), raw[:, 1:], 1e-5)
    probability = model.calibrate(richness=0.7).predict(gradient, "probability")
    assert probability.equals(model.predict_proba(gradient))
    assert probability.sum(axis=1).mean() == pytest.approx(0.7, abs=0.01)


def test_a_subclass_recovers_virtual_species_in_tables_rasters_and_folds(study, mean_auc):
    model = Quadratic().fit(study.sites).calibrate(study.X, study.observed)
    probability = model.predict_proba(study.X)
    assert mean_auc(probability, study.observed) > 0.75
    np.testing.assert_allclose(probability.mean(), study.observed.mean(), atol=0.03)
    mapped = model.predict_proba(study.cube.chunk(40))
    np.testing.assert_allclose(sdm.extract(mapped, study.world.surveys), probability, atol=1e-5)
    assert (mapped[0].isnull() == study.cube["temperature"].isnull()).all()
    assert sdm.cross_validate(model, study.sites, cv=3)["auc"].mean() > 0.65


def test_a_subclass_maps_on_a_cluster(gradient):
    class DefinedInANotebook(Given):
        pass

    model = DefinedInANotebook().fit(gradient)
    cube = xr.Dataset({"warmth": (("y", "x"), gradient.columns()["warmth"].reshape(5, 10))})
    with Client(n_workers=1, threads_per_worker=2, dashboard_address=None, host="127.0.0.1"):
        mapped = model.predict(cube.chunk(y=2)).compute()
    np.testing.assert_allclose(mapped.values.reshape(2, -1).T, model.predict(gradient), 1e-6)


def test_a_model_never_sees_a_missing_value(gradient):
    seen = []
    model = Given(lambda warmth, species: seen.extend(warmth.flat) or warmth + species)
    model.fit(gradient)
    seen.clear()
    table = pd.DataFrame({"warmth": [np.nan, -9999, 0.5, -3.4e38, np.inf]})
    assert model.predict(table)["oak"].isna().tolist() == [True, True, False, True, True]
    assert model.predict(table[:2]).isna().all(axis=None)
    assert seen == [0.5]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda warmth, species: (warmth + species).T, r"shape \(50, 2\)"),
        (lambda warmth, species: warmth, r"shape \(50, 2\)"),
        (lambda warmth, species: np.where(warmth > 0.9, np.nan, species), "NaN or"),
        (lambda warmth, species: np.where(warmth > 0.9, np.inf, species), "NaN or"),
        (lambda warmth, species: warmth * [1, 2], "ignores that order"),
        (lambda warmth, species: warmth - warmth.mean() + species, "depends on the other sites"),
        (lambda warmth, species: np.where(species, -np.inf, warmth), "none for 'olive'"),
    ],
)
def test_wrong_intensities_are_errors(gradient, function, message):
    with pytest.raises(ValueError, match=message):
        Given(function).fit(gradient)


def test_an_intensity_of_zero_is_allowed(gradient):
    model = Given(lambda warmth, species: np.where(warmth > 0, species, -np.inf)).fit(gradient)
    np.testing.assert_allclose(model.predict(gradient, "raw")["oak"], [0] * 25 + [0.04] * 25, 1e-6)
    assert model.predict_proba(gradient)["oak"].round(6).gt(0).sum() == 25


def test_the_array_that_a_model_returns_is_not_changed(gradient):
    kept = np.asfortranarray(np.random.default_rng(0).random((50, 2), np.float32))
    before = kept.copy()
    model = Given().fit(gradient)
    model.set_params(function=lambda warmth, species: kept).predict(gradient)
    np.testing.assert_array_equal(kept, before)


def test_a_lazy_map_is_not_changed_by_a_later_fit(gradient):
    class FitsItsArgument(sdm.SpeciesModel):
        def __init__(self, learner):
            self.learner = learner

        def fit_sites(self, sites):
            self.learner.fit(self.encode(sites.columns()), sites.counts.toarray())

        def log_intensity(self, inputs, species):
            return self.learner.predict(inputs)[:, species]

    model = FitsItsArgument(Ridge()).fit(gradient)
    cube = xr.Dataset({"warmth": ("site", gradient.columns()["warmth"])})
    first, expected = model.predict(cube), model.predict(gradient)
    second = model.fit(replace(gradient, counts=gradient.counts[::-1])).predict(cube)
    np.testing.assert_allclose(first.T, expected, 1e-6)
    assert first.attrs["model"] != second.attrs["model"]
    assert np.abs(first - second).max() > 0.3


def test_a_setting_that_changes_after_the_fit_gives_another_lazy_map(gradient):
    model = Given().fit(gradient)
    cube = xr.Dataset({"warmth": ("site", gradient.columns()["warmth"])})
    first = model.predict(cube)
    second = model.set_params(function=lambda warmth, species: -warmth + species).predict(cube)
    assert np.abs(first - second).max() > 0.3


def test_categories_reach_a_models_own_encode_as_in_training():
    class BySoil(sdm.SpeciesModel):
        def fit_sites(self, sites):
            pass

        def encode(self, columns, clamp=True):
            return columns["soil"].astype(str)

        def log_intensity(self, inputs, species):
            return (inputs == "3")[:, None] + 0.0 * species

    table = pd.DataFrame({"soil": pd.Categorical([1, 3] * 10)})
    model = BySoil().fit(table, table == 3)
    cube = xr.Dataset({"soil": ("site", np.float32([1, 3, 7]))})
    with pytest.warns(UserWarning, match="never seen"):
        link = model.predict(cube, "link").to_numpy()[0]
    np.testing.assert_allclose(link - link[0], [0, 1, 0], atol=1e-6)
    assert "clamped" not in model.predict(table).attrs


def test_the_same_fit_has_the_same_fingerprint(gradient):
    assert Quadratic().fit(gradient).fingerprint_ == Quadratic().fit(gradient).fingerprint_


def test_a_failed_fit_leaves_the_earlier_one_whole(gradient):
    model = Quadratic().fit(gradient)
    before = model.predict(gradient)
    everywhere = np.column_stack([np.ones(50), gradient.counts[:, [0]].toarray()])
    with pytest.raises(ValueError, match="class"):
        model.fit(gradient.covariates * 5, everywhere)
    assert model.predict(gradient).equals(before)


def test_species_that_fail_are_named_and_left_out(gradient):
    class Picky(Given):
        def fit_sites(self, sites):
            assert list(sites.species) == ["oak", "olive"]
            self.failed_["oak"] = "too common"

    counts = np.column_stack([np.zeros(50), gradient.counts.toarray()])
    sites = replace(gradient, counts=counts, species=["dodo", "oak", "olive"])
    with pytest.warns(UserWarning, match="could not fit 'dodo', 'oak'"):
        model = Picky().fit(sites)
    assert model.failed_ == {"dodo": "no record", "oak": "too common"}
    assert model.predict(sites).equals(Given().fit(gradient).predict(gradient, species="olive"))
    assert model.score(sites) == pytest.approx(model.score(sites.select("olive")))
    with pytest.raises(ValueError, match="too common"):
        model.predict(sites, species="oak")


def test_an_incomplete_or_unpicklable_subclass_is_refused(gradient):
    with pytest.raises(TypeError, match="log_intensity"):
        type("Half", (sdm.SpeciesModel,), {"fit_sites": print})()
    with pytest.raises(TypeError, match="pickled"):
        type("Locked", (Given,), {"fit_sites": _keep_a_lock})().fit(gradient)


def _keep_a_lock(self, sites):
    self.lock_ = threading.Lock()


def test_absences_and_effort_are_never_ignored(gradient):
    surveyed = replace(gradient, absences=gradient.counts.toarray() == 0)
    with pytest.raises(ValueError, match="DeepMaxent can't use the absences"):
        sdm.DeepMaxent().fit(surveyed)
    with pytest.raises(ValueError, match="Given can't use the effort"):
        Given().fit(replace(gradient, effort=np.ones(50)))


def test_a_model_of_surveys_is_calibrated_and_scored_where_they_were_made():
    class OfSurveys(Given):
        uses_absences = True

    rng = np.random.default_rng(0)
    warmth = rng.uniform(-2, 2, 4000)
    truth = 1 - np.exp(-np.exp(warmth - 2))
    present, visited = rng.random(4000) < truth, np.arange(4000) % 4 == 0
    table = pd.DataFrame({"warmth": warmth})
    counts, absences = (present & visited)[:, None], (~present & visited)[:, None]
    sites = sdm.Sites(table, counts.astype(int), ["oak"], absences=absences)
    model = OfSurveys().fit(sites)
    assert np.abs(model.predict_proba(table)["oak"] - truth).mean() < 0.03
    scores = sdm.cross_validate(model, sites, cv=np.arange(4000) // 2000)
    assert scores["absences"].sum() == absences.sum()
    first_fold = sites.take(slice(2000))
    expected = sdm.evaluate(model.predict(first_fold), first_fold.observed())
    assert scores["auc"][0] == pytest.approx(expected["auc"][0], abs=1e-4)
