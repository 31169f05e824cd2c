import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sdmkit as sdm


def test_the_default_comes_close_to_the_true_niches(study, model, mean_auc):
    truth = mean_auc(study.world.probability(study.X), study.observed)
    assert mean_auc(model.predict(study.X), study.observed) > truth - 0.08


@pytest.mark.parametrize("n_species", [1, 5, 50])
def test_automatic_background_suits_any_number_of_species(n_species, mean_auc):
    world = sdm.simulate(n_species, 150 * n_species, shape=(150, 150), bias=0.5, random_state=12)
    model = sdm.DeepMaxent(random_state=0, progress=False)
    model.fit(sdm.sample_sites(world.records, world.cube))
    X = sdm.extract(world.cube, world.surveys)
    truth = mean_auc(world.probability(X), world.surveys)
    assert mean_auc(model.predict(X), world.surveys) > truth - 0.08


@pytest.mark.parametrize(
    "changes",
    [
        *({"loss": loss} for loss in ["equal-weight", "poisson", "bce", "cross-entropy"]),
        {"depth": 3, "skips": False, "activation": "gelu", "n_members": 1},
        {"precision": "bfloat16", "n_members": 1, "width": 32},
    ],
    ids=str,
)
def test_every_variant_learns_the_niches(study, quick, mean_auc, changes):
    model = quick(steps=150, **changes).fit(study.sites)
    assert mean_auc(model.predict(study.X), study.observed) > 0.7


def test_paper_is_the_published_recipe(study):
    model = sdm.DeepMaxent.paper(epochs=2, random_state=0, progress=False).fit(study.sites)
    shapes = [tuple(weight.shape[1:]) for weight in model.network_.encoder.weights]
    assert shapes == [(10, 250), (250, 250), (250, 250)]
    assert model.recipe_.steps == 2 * -(-len(study.sites) // 250)
    assert (model.recipe_.learning_rate, model.recipe_.weight_decay) == (2e-4, 3e-4)


def test_a_seed_fixes_the_model_and_global_state_is_left_alone(study, quick):
    state = torch.get_rng_state(), np.random.get_state()[1].copy(), torch.get_num_threads()
    first, again, other = (
        quick(random_state=seed).fit(study.sites).predict(study.X) for seed in (3, 3, 4)
    )
    assert first.equals(again)
    assert not first.equals(other)
    assert torch.equal(state[0], torch.get_rng_state())
    assert (state[1] == np.random.get_state()[1]).all()
    assert state[2] == torch.get_num_threads()


def test_counts_may_be_dense_sparse_or_a_frame_and_stay_unchanged(study, quick):
    X, counts = study.sites.covariates, study.sites.counts
    frame = pd.DataFrame(counts.toarray(), columns=study.sites.species)
    before = X.copy(), counts.copy()
    expected = quick().fit(study.sites).predict(study.X).to_numpy()
    for Y in counts.toarray(), sparse.coo_matrix(counts), frame, frame.astype("Sparse[int]"):
        np.testing.assert_array_equal(quick().fit(X, Y).predict(study.X), expected)
    assert X.equals(before[0])
    assert (counts != before[1]).nnz == 0


def test_counts_whose_labels_disagree_with_the_covariates_are_refused(quick):
    X = pd.DataFrame({"warmth": np.arange(20.0)})
    Y = pd.DataFrame({"olive": X.warmth > 14, "birch": X.warmth < 8})
    for rows in (X, Y[::-1]), (X[::-1], Y), (X[1:11], Y[10:]):
        with pytest.raises(ValueError, match=r"Y.loc\[X.index\]"):
            quick().fit(*rows)
    expected = quick().fit(X[5:], Y[5:]).predict(X)
    labelled = xr.DataArray(Y[5:].T.to_numpy(), {"species": list(Y)}, ("species", "site"))
    for same in Y[5:].reset_index(drop=True), labelled:
        pd.testing.assert_frame_equal(
            quick().fit(X[5:], same).predict(X), expected, check_column_type=False
        )


def test_a_session_in_double_precision_gets_the_same_model(study, quick, tmp_path):
    expected = quick().fit(study.sites).predict(study.X)
    torch.set_default_dtype(torch.float64)
    try:
        quick().fit(study.sites).save(tmp_path / "model.sdm")
        assert sdm.load_model(tmp_path / "model.sdm").predict(study.X).equals(expected)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_scikit_learn_can_clone_pipe_and_tune_it(study, quick):
    X, Y = study.sites.covariates.drop(columns="soil").to_numpy(), study.sites.counts
    assert clone(quick(width=8)).get_params() == quick(width=8).get_params()
    search = GridSearchCV(
        make_pipeline(StandardScaler(), quick()),
        {"deepmaxent__weight_decay": [10.0, 1e-4]},
        cv=KFold(2, shuffle=True, random_state=0),
        error_score="raise",
    ).fit(X, Y)
    assert search.best_params_ == {"deepmaxent__weight_decay": 1e-4}
    assert search.predict(X).shape == Y.shape


def test_score_is_the_mean_gain(study, model):
    raw = model.predict(study.sites, "raw").to_numpy()
    counts = study.sites.counts.toarray()
    gain = (counts * np.log(raw * len(raw))).sum(0) / counts.sum(0)
    assert model.score(study.sites) == pytest.approx(gain.mean(), abs=1e-4)


def test_early_stopping_keeps_the_best_round(study, quick):
    few = study.sites.take(slice(None, None, 8))
    settings = {"weight_decay": 0, "noise": 0, "validation_fraction": 0.3, "schedule": "constant"}
    model = quick(steps=500, patience=2, **settings).fit(few)
    history = model.history_
    assert history["step"].iloc[-1] < 500
    assert history["validation_loss"].idxmin() == len(history) - 3
    assert history["loss"].iloc[-1] < history["loss"].iloc[0]
    patient = quick(steps=500, patience=4, **settings).fit(few)
    assert len(patient.history_) > len(history)
    assert patient.predict(study.X).equals(model.predict(study.X))


def test_surveys_in_the_fit_beat_records_alone(study, quick, mean_auc):
    few = study.sites.take(slice(None, None, 10))
    surveys, held_out = slice(300), slice(300, None)
    alone = quick(steps=200).fit(few)
    joint = quick(steps=200).fit(few, surveys=(study.X[surveys], study.observed[surveys]))
    scores = [
        mean_auc(m.predict(study.X[held_out]), study.observed[held_out]) for m in (alone, joint)
    ]
    assert scores[1] > scores[0] + 0.02
    assert joint.calibration_ == "surveys"


def test_a_nan_loss_is_an_error_that_names_the_cause(study, quick):
    with pytest.raises(ValueError, match=r"NaN.*learning_rate"):
        quick(loss="poisson", learning_rate=1e3).fit(study.sites)


def test_degenerate_data_give_finite_maps(quick):
    X = pd.DataFrame({"warmth": np.arange(50.0), "constant": 7.0})
    Y = pd.DataFrame({"once": X.warmth == 45, "cold": X.warmth < 10, "never": False})
    with pytest.warns(UserWarning, match="No record of 'never'"):
        model = quick(steps=100).fit(X, Y)
    predicted = model.predict(X)
    assert np.isfinite(predicted).all().all()
    assert predicted["cold"][:10].min() > predicted["cold"][30:].max()
    assert predicted["never"].nunique() == 1
    assert model.predict_proba(X)["never"].max() < 1e-6
    assert model.predict(X.assign(constant=8.0), clamp=False).equals(predicted)


X3 = np.arange(6.0).reshape(3, 2)


@pytest.mark.parametrize(
    ("X", "Y", "message"),
    [
        (X3, [1, 1, 1], "no background"),
        (X3[:1], [[2, 5]], "no background"),
        (X3, [0, 0, 0], "at least one record"),
        (X3, [1, -1, 0], "negative or missing"),
        (X3, [1, 0], "for each of the 3 sites"),
        (X3, ["a", "b", "a"], "numbers of records"),
        (X3, np.ma.masked_equal([1, 9, 0], 9), "negative or missing"),
        (np.ma.masked_equal(X3, 4), [1, 0, 0], "missing or infinite"),
        (np.where(X3 == 4, -9999, X3), [1, 0, 0], "-9999, a code for nodata"),
        (np.where(X3 == 4, 3.4e38, X3), [1, 0, 0], "missing or infinite"),
        (X3, None, "sample_sites"),
        (X3 * [np.nan, 1], [1, 0, 0], "missing or infinite"),
        (pd.DataFrame({"soil": list("abc")}), [1, 0, 0], "category dtype"),
        (pd.DataFrame({"id": pd.Categorical(range(1500))}), [1] + [0] * 1499, "1000 categories"),
    ],
)
def test_bad_data_are_refused(quick, X, Y, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(X, Y)


@pytest.mark.parametrize(
    "setting",
    [{"loss": "mse"}, {"width": 0}, {"batch_size": 1}, {"steps": 2.5}, {"device": "tpu"}],
    ids=str,
)
def test_bad_settings_are_refused(quick, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        quick(**setting).fit(X3, [1, 0, 0])


def test_a_network_too_large_for_memory_is_refused_before_it_starts(quick):
    with pytest.raises(MemoryError, match="Lower width"):
        quick(width=16_000, depth=100, n_members=1000).fit(X3, [1, 0, 0])


def test_concurrent_fits_do_not_disturb_each_other(study, quick):
    models, state = [quick(), quick(), quick(random_state=1)], torch.get_rng_state()
    threads = [threading.Thread(target=model.fit, args=[study.sites]) for model in models]
    for step in threading.Thread.start, threading.Thread.join:
        for thread in threads:
            step(thread)
    assert models[0].predict(study.X).equals(models[1].predict(study.X))
    assert torch.equal(state, torch.get_rng_state())


def test_arrays_need_no_gdal_dask_zarr_plotting_or_r():
    script = """
import sys, numpy as np, sdmkit as sdm
X = np.random.default_rng(0).normal(size=(50, 2))
model = sdm.DeepMaxent(steps=5).fit(X, X > 0).calibrate(X, X > 0)
assert sdm.MaxExp().transform(model.predict_proba(X)).shape == (50, 2)
heavy = "rasterio pyogrio pyproj dask xarray zarr matplotlib rpy2 torch._dynamo".split()
print([name for name in heavy if name in sys.modules])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.strip() == "[]", result.stderr
