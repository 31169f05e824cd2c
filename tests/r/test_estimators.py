"""R's models against the same models called in R."""

import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import sdmkit as sdm
from sdmkit.r import DismoMaxent, Maxnet, from_r, session, to_r

pytestmark = pytest.mark.filterwarnings("ignore:.*never seen in training")

#: Our scales, and maxnet's names for them.
TYPES = {"cloglog": "cloglog", "logistic": "logistic", "raw": "exponential", "link": "link"}


@pytest.fixture(scope="module")
def elsewhere(study):
    """Sites beyond the training range, one of them on a new soil."""
    X = study[0].iloc[:200]
    soil = pd.Categorical([7, *X.soil[1:]])
    return X.assign(warmth=X.warmth * 1.8 - 9, rain=X.rain * 1.3 - 300, soil=soil)


@pytest.fixture(scope="module")
def world():
    world = sdm.simulate(3, 300, shape=(30, 40), n_layers=3, n_surveys=200)
    return world, sdm.sample_sites(world.records, world.cube, background="random", n_background=300)


@pytest.mark.parametrize(
    ("classes", "regmult", "add"), [("default", 1, True), ("lqpt", 0.5, False)]
)
def test_maxnet_equals_maxnet_in_r(R, study, elsewhere, classes, regmult, add):
    X, Y = study
    model = Maxnet(classes=classes, regmult=regmult, addsamplestobackground=add).fit(X, Y[["oak"]])
    code = (
        "maxnet::maxnet(Y$oak, X, maxnet::maxnet.formula(Y$oak, X, classes), m, addsamples = add)"
    )
    fit = R(code, X=to_r(X), Y=to_r(Y), classes=classes, m=regmult, add=add)
    for clamp in (True, False):
        for output, kind in TYPES.items():
            code = "predict(fit, new, clamp = clamp, type = kind)[, 1]"
            expected = R(code, fit=fit, new=to_r(elsewhere), clamp=clamp, kind=kind)
            found = model.predict(elsewhere, output, clamp=clamp)["oak"]
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    ("settings", "args"),
    [
        ({}, "pictures=false"),
        (
            {"classes": "qpht", "regmult": 0.5},
            "nolinear threshold noautofeature betamultiplier=0.5",
        ),
    ],
)
def test_dismo_maxent_equals_the_jar(R, study, elsewhere, settings, args):
    X, Y = study
    model = DismoMaxent(**settings).fit(X, Y[["oak"]])
    code = "dismo::maxent(X, Y$oak, args = strsplit(args, ' ')[[1]], path = tempfile())"
    fit = R(code, X=to_r(X), Y=to_r(Y), args=args)
    for clamp in (True, False):
        for output in ("cloglog", "logistic", "raw"):
            flags = {"form": f"outputformat={output}", "clamp": f"doclamp={clamp}".lower()}
            code = "dismo::predict(fit, new, args = c(form, clamp))"
            expected = R(code, fit=fit, new=to_r(elsewhere), **flags)
            found = model.predict(elsewhere, output, clamp=clamp)["oak"]
            np.testing.assert_allclose(found, expected, rtol=2e-5)  # the jar works in float32


@pytest.mark.parametrize("kind", [Maxnet, DismoMaxent])
def test_models_go_to_r_and_come_back(R, study, elsewhere, kind):
    X, Y = study
    names = {"warmth": "mean temp (°C)", "rain": "v0001"}
    X, new = X.rename(columns=names), elsewhere.rename(columns=names)
    model = kind(classes="lqp").fit(X, Y)
    fits = to_r(model)
    code = "as.vector(dismo::predict(fits$fir, data.frame(new), type = 'cloglog'))"
    np.testing.assert_allclose(R(code, fits=fits, new=to_r(new)), model.predict(new).fir, rtol=2e-5)
    back = from_r(fits, sdm.Sites(X, Y.to_numpy(), Y.columns))
    pd.testing.assert_frame_equal(back.predict_proba(new), model.predict_proba(new))
    with pytest.raises(ValueError, match="Sites that the model was fitted on"):
        from_r(fits)


def test_names_never_become_code(R, study):
    X, Y = study
    code = 'assign("touched", 1, globalenv())'
    soils = X.soil.cat.rename_categories(['a") + (' + code + ') + c("', f"b):{code}", "é\\"])
    odd = X.assign(soil=soils).rename(columns={"rain": f"I({code})"})
    model = Maxnet(classes="lq").fit(odd, Y.rename(columns={"oak": f"`); {code} #"}))
    expected = Maxnet(classes="lq").fit(X, Y).predict(X).to_numpy()
    np.testing.assert_allclose(model.predict(odd), expected, atol=1e-8)
    in_r = R("predict(fits[[1]], new, type = 'cloglog')[, 1]", fits=to_r(model), new=to_r(odd))
    np.testing.assert_allclose(in_r, expected[:, 0], atol=1e-8)
    assert not R("exists('touched')")[0]


@pytest.mark.parametrize("kind", [Maxnet, DismoMaxent, sdm.DeepMaxent])
def test_a_code_for_nodata_is_missing_for_every_model(study, kind):
    X, Y = study
    model = kind(progress=False).fit(X, Y[["oak"]])
    table = X.iloc[:6].assign(rain=[-9999, -3.4e38, np.inf, np.nan, *X.rain[4:6]])
    table["soil"] = [*X.soil[:4], -9999, X.soil[5]]
    assert model.predict(table)["oak"].isna().tolist() == [True] * 5 + [False]


def test_a_failed_species_is_reported_and_left_out(R, study):
    X, Y = study
    Y = Y.assign(single=np.arange(len(Y)) == 77, unseen=0)[["single", "oak", "unseen", "fir"]]
    with pytest.warns(UserWarning, match="could not fit 'single', 'unseen'"):
        model = Maxnet(classes="lq").fit(X.assign(constant=1.0), Y)
    assert list(model.failed_) == ["single", "unseen"]
    ranges = sdm.MaxExp("f1").transform(model.predict_proba(X.assign(constant=1.0)))
    assert list(ranges) == ["oak", "fir"] and ranges.notna().all(axis=None) and ranges.any().all()
    assert model.score(X.assign(constant=1.0), Y) > 0.1
    with pytest.raises(ValueError, match=r"No model of 'unseen'.*no record"):
        model.predict(X, species="unseen")
    with pytest.raises(ValueError, match="could fit no species"):
        Maxnet().fit(X, Y[["single"]])


def test_cross_validation_survives_a_failed_species(R, study):
    X, Y = study
    Y = Y.assign(rare=np.isin(np.arange(len(Y)), [70, 71]))
    sites = sdm.Sites(X, Y.to_numpy(int), Y.columns)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        scores = sdm.cross_validate(Maxnet(classes="lq"), sites, np.arange(len(X)) % 2, "auc")
    rare = scores["species"] == "rare"
    assert scores["auc"][rare].isna().all() and scores["reason"][rare].notna().all()
    assert (scores["auc"][~rare] > 0.7).all()


@pytest.mark.filterwarnings("ignore:Maxnet could not fit")
def test_they_go_wherever_deepmaxent_goes_with_a_failed_species(R, world):
    world, clean = world
    fitted, stray = list(clean.species), np.arange(len(clean)) == 5
    counts = np.column_stack([stray, clean.counts.toarray()])
    sites = sdm.Sites(clean.covariates, counts, ["stray", *fitted], clean.coords, clean.crs)
    models = {"maxnet": Maxnet(classes="lq"), "jar": DismoMaxent(classes="lq")}
    folds = np.arange(len(sites)) % 2
    table = sdm.compare(models, sites, folds, "auc")
    pd.testing.assert_frame_equal(table, sdm.compare(models, clean, folds, "auc"))
    assert (table["mean"] > 0.55).all()
    model = pickle.loads(pickle.dumps(models["maxnet"].fit(sites)))
    assert list(model.failed_) == ["stray"]

    model.calibrate(world.cube, world.surveys)
    lazy = model.predict_proba(world.cube.chunk(y=7, x=9))
    with ThreadPoolExecutor(1) as pool, session.LOCK:  # a thread that entered R would wait here
        chunked = pool.submit(lazy.compute, num_workers=4).result(timeout=120)
    assert list(chunked.species) == fitted
    at_sites = sdm.extract(chunked, sites.coords)
    np.testing.assert_allclose(at_sites, model.predict_proba(sites), rtol=1e-6)
    assert (chunked.isnull() == world.cube.to_dataarray().isnull().any("variable")).all()
    for explained in (sdm.response_curves(model, sites), sdm.importance(model, sites)):
        assert set(explained["species"]) == set(fitted) and explained.notna().any().all()


@pytest.mark.parametrize("kind", [Maxnet, DismoMaxent])
def test_fits_from_several_threads_take_turns(R, study, kind):
    X, Y = study
    with ThreadPoolExecutor(3) as pool:
        models = list(pool.map(lambda _: kind(classes="l").fit(X, Y), range(3)))
    for model in models:
        pd.testing.assert_frame_equal(model.predict(X), kind(classes="l").fit(X, Y).predict(X))


def test_bad_settings_and_missing_packages_are_named(R, study):
    for model in (Maxnet(classes="lq+1"), Maxnet(regmult=0), DismoMaxent(args=["replicates=5"])):
        with pytest.raises(ValueError, match="Expected"):
            model.fit(*study)
    with pytest.raises(ValueError, match="not understood"):
        DismoMaxent(args="nonsense=1").fit(*study)
    with pytest.raises(ImportError, match=r'install.packages\("absentPackage"\)'):
        session.call("require_package", "absentPackage")


def test_without_rpy2_the_error_says_how_to_get_it():
    code = "import sys; sys.modules['rpy2'] = None; import sdmkit.r.session as s; s.call('c')"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "ImportError: Could not start R through rpy2" in done.stderr
    assert "pip install rpy2" in done.stderr
    assert "environment.yml" in done.stderr
