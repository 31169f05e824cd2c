import copy
from concurrent.futures import ThreadPoolExecutor

import dask
import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from sklearn.exceptions import NotFittedError

import sdmkit as sdm
from sdmkit.model.threads import sharing_cores


def test_scales_follow_maxents_definitions(study, model):
    raw = model.predict(study.sites, "raw").to_numpy(float)
    np.testing.assert_allclose(raw.sum(0), 1, rtol=1e-4)
    scaled = raw * np.exp(-(raw * np.log(raw)).sum(0))
    truths = {"link": np.log(raw), "cloglog": -np.expm1(-scaled), "logistic": scaled / (1 + scaled)}
    for output, truth in truths.items():
        predicted = model.predict(study.sites, output)
        np.testing.assert_allclose(predicted, truth, atol=1e-4)
        assert predicted.attrs["scale"] == output


def test_a_prediction_depends_on_its_site_alone(study, model):
    whole = model.predict_proba(study.X)
    np.testing.assert_allclose(model.predict_proba(study.X[7:8]), whole[7:8], atol=1e-6)
    shuffled = study.X.sample(frac=1, random_state=0).iloc[:, ::-1].assign(note="unused")
    np.testing.assert_allclose(model.predict_proba(shuffled).sort_index(), whole, atol=1e-6)
    some = model.predict_proba(study.X, species=["sp05", "sp02"])
    np.testing.assert_allclose(some, whole[["sp05", "sp02"]], atol=1e-6)


def test_rasters_stay_lazy_and_agree_with_tables_under_any_chunking(study, model):
    def refuse(*_, **__):
        raise AssertionError("computed")

    with dask.config.set(scheduler=refuse):
        lazy = model.predict(study.cube.chunk(y=17, x=50))
    assert lazy.dims == ("species", "y", "x")
    assert (lazy.isnull() == study.cube["temperature"].isnull()).all()
    at_surveys = sdm.extract(lazy, study.world.surveys)
    np.testing.assert_allclose(at_surveys, model.predict(study.X), atol=1e-5)


def test_a_lazy_result_is_not_changed_by_a_later_calibration(study, model):
    changed = copy.copy(model)
    before = changed.predict_proba(study.cube)
    after = changed.calibrate(richness=6).predict_proba(study.cube)
    before, after = dask.compute(before, after)
    np.testing.assert_array_equal(before, model.predict_proba(study.cube))
    assert after.sum() > before.sum()


def test_missing_and_infinite_covariates_give_nan(study, model):
    X = study.X[:4].astype({"soil": float})
    X.loc[0, "temperature"], X.loc[1, "env3"], X.loc[2, "soil"] = np.nan, np.inf, np.nan
    assert model.predict(X).isna().sum(axis=1).tolist() == [12, 12, 12, 0]
    assert model.predict(X[:0]).shape == (0, 12)
    assert model.predict(X[:1]).isna().all().all()


@pytest.mark.parametrize("name", ["temperature", "soil"])
@pytest.mark.parametrize("code", [-9999, -32768, -3.4e38, 1e20, np.inf])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_nodata_code_is_missing_and_not_an_extreme(study, model, name, code, dtype):
    X = study.X.astype(dtype)
    X.loc[:99, name] = code
    predicted = model.predict(X)
    assert predicted[:100].isna().all().all()
    np.testing.assert_allclose(predicted[100:], model.predict(study.X)[100:], atol=1e-5)


def test_a_depth_within_the_training_range_is_no_nodata_code(quick):
    X = pd.DataFrame({"depth": np.linspace(-11_000, 0, 50)})
    model = quick().fit(X, X["depth"] < -9000)
    assert model.predict(pd.DataFrame({"depth": [-9999.0]})).notna().all().all()


def test_bands_are_matched_by_name_and_other_years_go_in_order(quick, tmp_path):
    values = np.random.default_rng(0).normal(size=(80, 2, 2))
    coords = {"band": ["red", "nir"], "year": [2000, 2001]}
    cube = xr.Dataset({"image": (("site", "band", "year"), values)}, coords)
    Y = values[:, 0, 1] > 0.5
    quick().fit(cube, Y).save(tmp_path / "model.sdm")
    model = sdm.load_model(tmp_path / "model.sdm")
    turned = cube.isel(band=[1, 0], year=[1, 0]).transpose("year", "site", "band")
    for same in turned, cube.assign_coords(year=[2050, 2051]), cube.drop_vars("band"):
        np.testing.assert_array_equal(model.predict(same), model.predict(cube))
        assert model.score(same, Y) == model.score(cube, Y)
    joint = [quick().fit(cube, Y, surveys=(X, Y)).predict_proba(cube) for X in (cube, turned)]
    np.testing.assert_array_equal(*joint)
    with pytest.raises(ValueError, match="Missing labels along 'band': 'nir'"):
        model.predict(cube.assign_coords(band=["red", "blue"]))


def test_a_renamed_layer_replaces_the_one_of_its_new_name(study, model):
    for data in study.X, study.cube:
        warmer = data["temperature"] + 2
        predicted = model.predict(data.assign(future=warmer), rename={"future": "temperature"})
        np.testing.assert_array_equal(predicted, model.predict(data.assign(temperature=warmer)))


def test_habitat_codes_that_read_as_one_number_stay_apart(quick):
    X = pd.DataFrame({"habitat": pd.Categorical(["5.1", "5.10", "5.2"] * 20)})
    model = quick(steps=150).fit(X, X["habitat"] == "5.10")
    predicted = model.predict(X[:3]).iloc[:, 0]
    assert predicted[1] > 2 * predicted[0]
    stored = pd.DataFrame({"habitat": np.float32([5.1, 5.2])})
    np.testing.assert_allclose(model.predict(stored).iloc[:, 0], predicted[[0, 2]], atol=1e-6)


def test_covariates_are_matched_by_name(study, model):
    renamed = study.X.rename(columns={"temperature": "bio1"})
    with pytest.raises(ValueError, match="Missing covariates: 'temperature'"):
        model.predict(renamed)
    assert model.predict(renamed, rename={"bio1": "temperature"}).equals(model.predict(study.X))
    with pytest.raises(ValueError, match="Missing species: 'dodo'"):
        model.predict(study.X, species="dodo")
    with pytest.raises(ValueError, match=r"'cloglog'.*found 'suitability'"):
        model.predict(study.X, "suitability")
    with pytest.raises(NotFittedError):
        sdm.DeepMaxent().predict(study.X)


def test_categories_agree_in_any_spelling_and_a_new_one_is_neutral(study, quick):
    model = quick(depth=0).fit(study.sites)
    X = study.X[:20]
    as_text = X.assign(soil=X["soil"].astype(int).astype(str).astype("category"))
    assert model.predict(as_text).equals(model.predict(X))
    shares = study.sites.covariates["soil"].value_counts(normalize=True)
    average = sum(share * model.predict(X.assign(soil=s), "link") for s, share in shares.items())
    with pytest.warns(UserWarning, match=r"'soil' has categories never seen in training \(99\)"):
        np.testing.assert_allclose(model.predict(X.assign(soil=99), "link"), average, atol=1e-4)
    with pytest.raises(ValueError, match="'soil' seems to be coded differently"):
        model.predict(study.X.assign(soil=99))


def test_clamping_holds_covariates_at_their_training_range(study, model):
    hottest = study.sites.covariates["temperature"].max()
    edge, beyond = (study.X[:5].assign(temperature=hottest + extra) for extra in (0, 5))
    np.testing.assert_allclose(model.predict(beyond), model.predict(edge), atol=1e-5)
    assert not np.allclose(model.predict(beyond, clamp=False), model.predict(edge), atol=1e-3)


def test_spread_is_the_deviation_between_normalised_members(study, quick):
    few = study.sites.take(slice(None, None, 3))
    model = quick(n_members=3).fit(few)
    inputs = torch.tensor(
        model.schema_.encode({k: v.to_numpy() for k, v in few.covariates.items()})
    )
    members = model.network_(inputs[None], None)[:, 0].log_softmax(-1)
    np.testing.assert_allclose(model.predict_spread(few, "link"), members.std(0).T, atol=1e-4)
    spread = model.predict_spread(study.cube)
    assert spread.attrs["scale"] == "spread of cloglog"
    assert 0 < spread.mean() < 0.2
    with pytest.raises(ValueError, match="n_members"):
        quick(n_members=1).fit(few).predict_spread(few)


def test_a_pools_thread_uses_one_core_and_leaves_the_rest_alone():
    def threads():
        before = torch.get_num_threads()
        with sharing_cores():
            inside = torch.get_num_threads()
        return inside, torch.get_num_threads() - before

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(threads).result() == (1, 0)
    assert threads() == (torch.get_num_threads(), 0)


def test_a_table_too_large_for_memory_is_refused_before_it_starts(quick):
    model = quick().fit(np.arange(5.0)[:, None], np.eye(5))
    sites = np.broadcast_to(np.float32(1), (10**11, 1))
    with pytest.raises(MemoryError, match="lazy raster"):
        model.predict(sites)


def test_frames_keep_their_index(study, model):
    X = study.X[:3].set_axis(pd.Index(["a", "b", "c"], name="plot"))
    assert model.predict(X).index.equals(X.index)
