import copy

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import sdmkit as sdm


def cloglog(linear):
    return -np.expm1(-np.exp(linear))


def test_with_many_surveys_it_is_each_species_own_cloglog_regression():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(40_000, 3))
    observed = rng.random(z.shape) < cloglog(z * [0.5, 1.0, 1.6] + [-2.0, -0.5, -1.0])
    curve = sdm.Calibration(scale="link").fit(z, observed).curve_
    for species, (x, y) in enumerate(zip(z.T, observed.T, strict=True)):

        def deviance(theta, x=x, y=y):
            intensity = np.exp(theta[0] * x + theta[1])
            return intensity[~y].sum() - np.log(-np.expm1(-intensity[y])).sum()

        best = minimize(deviance, [1, 0]).x
        assert [curve.slope[species], curve.intercept[species]] == pytest.approx(best, abs=0.01)


def test_surveys_bring_probabilities_close_to_the_truth(study, model):
    truth = study.world.probability(study.X)
    calibrated = copy.copy(model).calibrate(study.X[:500], study.observed[:500])
    errors = [((m.predict_proba(study.X) - truth) ** 2).mean().mean() for m in (model, calibrated)]
    assert errors[1] < 0.8 * errors[0]
    total = calibrated.predict_proba(study.X).sum().sum()
    assert total == pytest.approx(truth.sum().sum(), rel=0.08)
    assert calibrated.predict(study.X).equals(model.predict(study.X))


def test_a_cube_with_surveys_or_columns_in_any_order_give_the_same(study, model):
    expected = copy.copy(model).calibrate(study.X, study.observed).predict_proba(study.X)
    for X, observed in (study.cube, study.world.surveys), (study.X, study.observed.iloc[:, ::-1]):
        again = copy.copy(model).calibrate(richness=1).calibrate(X, observed)
        np.testing.assert_allclose(again.predict_proba(study.X), expected, atol=1e-5)


def test_species_are_matched_by_name_when_only_they_have_names(study, quick):
    Y = pd.DataFrame(study.sites.counts.toarray(), columns=study.sites.species)
    X, backwards = study.X.to_numpy(float), study.observed.iloc[:, ::-1]
    model = quick().fit(study.sites.covariates.to_numpy(float), Y)
    probability = model.calibrate(X, backwards).predict_proba(X)
    np.testing.assert_allclose(probability.mean(0), study.observed.mean(), atol=0.02)

    named = pd.DataFrame(model.predict(X), columns=Y.columns).iloc[:, ::-1]
    calibration = sdm.Calibration().fit(model.predict(X), study.observed)
    np.testing.assert_allclose(calibration.transform(named).mean(), backwards.mean(), atol=0.02)
    assert list(calibration.get_feature_names_out()) == list(Y)


def test_one_species_surveys_may_be_flat(study, quick):
    seen = study.observed["sp01"]
    model = quick().fit(study.X, seen)
    for observed in seen, seen.rename("present"), seen.to_numpy():
        probability = model.calibrate(richness=0.9).calibrate(study.X, observed)
        assert probability.predict_proba(study.X)["sp01"].mean() == pytest.approx(
            seen.mean(), abs=0.01
        )


def test_a_dataset_a_single_map_and_declared_nodata_can_be_calibrated(study, model):
    raster = model.predict(study.cube, "logistic").compute()
    expected = sdm.Calibration(richness=2).fit_transform(raster)
    for same in raster.to_dataset(), raster.fillna(-1).assign_attrs(_FillValue=-1):
        np.testing.assert_array_equal(sdm.Calibration(richness=2).fit_transform(same), expected)
    single = sdm.Calibration(richness=0.2).fit_transform(raster[0])
    assert float(single.mean()) == pytest.approx(0.2, abs=0.002)


def test_unsurveyed_and_unseen_species_get_a_sensible_level(study, model):
    observed = study.observed.drop(columns="sp03").assign(sp04=0)[:100]
    mean = copy.copy(model).calibrate(study.X[:100], observed).predict_proba(study.X).mean()
    assert 0.4 < mean["sp03"] / study.observed["sp03"].mean() < 2.5
    assert 1e-3 < mean["sp04"] < 0.05


@pytest.mark.parametrize("richness", [0.2, 4, 11])
def test_a_known_richness_is_met(study, model, richness):
    for X in None, study.X, study.cube:
        calibrated = copy.copy(model).calibrate(X, richness=richness)
        sites = study.sites if X is None else X
        total = sdm.richness(calibrated.predict_proba(sites))
        assert float(np.nanmean(total)) == pytest.approx(richness, rel=0.01)


@pytest.mark.parametrize("scale", ["cloglog", "logistic", "raw", "link"])
def test_any_models_output_can_be_calibrated(study, model, scale):
    predicted = model.predict(study.X, scale)
    calibration = sdm.Calibration().fit(predicted, study.observed)
    probability = calibration.transform(predicted.iloc[:, ::-1])
    assert probability.attrs["scale"] == "probability"
    pd.testing.assert_series_equal(
        probability.mean()[::-1],
        study.observed.mean(),
        atol=0.02,
        check_names=False,
        check_dtype=False,
    )
    raster = calibration.transform(model.predict(study.cube, scale))
    at_surveys = sdm.extract(raster, study.world.surveys)
    np.testing.assert_allclose(at_surveys, probability.iloc[:, ::-1], atol=2e-3)


def test_bad_calibrations_are_refused(study, model):
    model = copy.copy(model)
    for arguments, richness, message in [
        ((), None, "richness="),
        ((), 12, "below the 12 species"),
        ((study.X, study.observed * 0), None, "presences and absences"),
        ((study.X, study.observed.add_prefix("other ")), None, "species"),
        ((study.X, study.observed[:10]), None, "10"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.calibrate(*arguments, richness=richness)
    with pytest.raises(ValueError, match="scale="):
        sdm.Calibration(richness=1).fit([[0.5, 3.0]])
    fitted = sdm.Calibration(richness=1).fit(model.predict(study.X))
    with pytest.raises(ValueError, match="'cloglog' scale"):
        fitted.transform(model.predict(study.X, "raw"))
