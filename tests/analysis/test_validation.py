from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.linear_model import Lasso, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold

import sdmkit as sdm
from sdmkit.analysis.scoring import cross_validate as validation


def quick(**options):
    return sdm.DeepMaxent(**{"steps": 20, "random_state": 0, "progress": False} | options)


@pytest.fixture(scope="module")
def sites(study_sites):
    return study_sites.take(slice(None, None, 4))


def test_a_fold_scores_as_a_fit_on_its_training_sites_alone(sites):
    cv, model = sdm.SpatialBlockCV(3), quick()
    scores = sdm.cross_validate(model, sites, cv, threshold="percentile-10")
    assert not hasattr(model, "species_")
    assert len(scores) == 3 * len(sites.species)
    train, test = map(sites.take, list(cv.split(sites))[1])
    model.fit(train)
    for i, row in enumerate(scores[scores.fold == 1].itertuples()):
        trained = model.predict(train)[row.species][train.counts.toarray()[:, i] > 0]
        predicted, present = model.predict(test)[row.species], test.counts.toarray()[:, i] > 0
        assert row.auc == pytest.approx(roc_auc_score(present, predicted))
        assert (trained < row.threshold).sum() == len(trained) // 10
        assert row.omission == pytest.approx((predicted[present] < row.threshold).mean())


def test_nothing_fitted_depends_on_the_test_sites(sites):
    split = next(sdm.SpatialBlockCV(3).split(sites))
    covariates, counts = sites.covariates.copy(), sites.counts.toarray()
    covariates.loc[split[1], "temperature"] *= 1000
    counts[split[1]] = counts[split[1], ::-1]
    altered = replace(sites, covariates=covariates, counts=counts)
    first, second = (sdm.cross_validate(quick(), each, [split]) for each in (sites, altered))
    assert first["threshold"].tolist() == second["threshold"].tolist()
    assert first["auc"].tolist() != second["auc"].tolist()


def test_sampled_training_sites_give_about_the_same_threshold(sites, monkeypatch):
    split = [next(sdm.SpatialBlockCV(3).split(sites))]
    exact = sdm.cross_validate(quick(), sites, split, threshold="percentile-10")
    monkeypatch.setattr(validation, "THRESHOLD_SITES", 100)
    sampled = sdm.cross_validate(quick(), sites, split, threshold="percentile-10")
    assert sampled["threshold"].tolist() == pytest.approx(exact["threshold"].tolist(), rel=1e-4)


@pytest.mark.parametrize("rule", ["max-tss", "max-kappa", "max-f1", "prevalence", "min-presence"])
def test_a_rule_chooses_on_the_training_sites(sites, rule, monkeypatch):
    if rule in (
        "max-kappa",
        "max-f1",
        "prevalence",
    ):  # A sample of the background would bias these.
        monkeypatch.setattr(validation, "THRESHOLD_SITES", 100)
    split = next(sdm.SpatialBlockCV(3).split(sites))
    scores = sdm.cross_validate(quick(), sites, [split], "omission", threshold=rule)
    train = sites.take(split[0])
    predicted = quick().fit(train).predict(train)
    expected = sdm.SpeciesThreshold(rule).fit(predicted, train.counts > 0).thresholds_
    assert scores["threshold"].tolist() == pytest.approx(expected.tolist(), rel=1e-4)


def test_a_number_is_a_cut_off(sites):
    split = next(sdm.SpatialBlockCV(3).split(sites))
    train, test = map(sites.take, split)
    predicted, present = quick().fit(train).predict(test), test.counts.toarray() > 0
    by_name = pd.Series(np.linspace(0.3, 0.8, 6), sites.species)
    for threshold in (0.6, by_name[::-1]):
        scores = sdm.cross_validate(quick(), sites, [split], "omission", threshold=threshold)
        omitted = predicted.lt(threshold)[sites.species] & present
        assert scores["omission"].tolist() == pytest.approx(list(omitted.sum() / present.sum(0)))
    with pytest.raises(ValueError, match="between 0 and 1"):
        sdm.cross_validate(quick(), sites, [split], threshold=10)


def test_a_species_confined_to_the_test_fold_is_not_scored(sites):
    labels = np.where(sites.coords.x > sites.coords.x.median(), "east", "west")
    counts = sites.counts.toarray()
    counts[labels == "west", 0] = 0
    scores = sdm.cross_validate(quick(), replace(sites, counts=counts), labels, "auc")
    confined = scores[scores.species == sites.species[0]]
    assert confined["reason"].tolist() == ["auc: no training record", "auc: no presence"]
    assert scores["auc"].isna().tolist() == (scores.species == sites.species[0]).tolist()


def test_a_species_that_a_model_leaves_out_keeps_its_reason(sites):
    class Failing(sdm.DeepMaxent):
        def fit(self, X):
            super().fit(replace(X, counts=X.counts[:, 1:], species=X.species[1:]))
            self.failed_ = {X.species[0]: "no convergence"}
            return self

    scores = sdm.cross_validate(Failing(steps=2), sites, 2, "auc")
    assert scores["reason"].tolist() == ["auc: no convergence", *[""] * 5] * 2


def test_covariates_on_disk_score_as_those_in_memory(study, tmp_path):
    records = study.records.iloc[::10]
    scores = [
        sdm.cross_validate(quick(), sdm.sample_sites(records, study.cube, store=store), 2, "auc")
        for store in (None, tmp_path / "sites.zarr")
    ]
    pd.testing.assert_frame_equal(*scores, atol=1e-3)


def test_folds_in_processes_score_as_in_one(sites):
    scores = [sdm.cross_validate(quick(), sites, 2, "auc", n_jobs=n) for n in (1, 2)]
    pd.testing.assert_frame_equal(*scores, atol=1e-3)


def test_an_interrupted_fit_stops_the_run(sites):
    class Interrupted(sdm.DeepMaxent):
        def fit(self, X):
            super().fit(X).interrupted_ = True
            return self

    with pytest.raises(KeyboardInterrupt):
        sdm.cross_validate(Interrupted(steps=2), sites, KFold(2))


def test_folds_that_overlap_or_lack_coordinates_are_refused(sites):
    with pytest.raises(ValueError, match="none shared"):
        sdm.cross_validate(quick(), sites, [(np.arange(100), np.arange(99, 200))])
    with pytest.raises(ValueError, match="sites with coordinates"):
        sdm.cross_validate(quick(), replace(sites, coords=None))
    with pytest.raises(ValueError, match="Expected Sites"):
        sdm.cross_validate(quick(), sites.covariates)


def test_compare_scores_estimators_and_their_tables_alike(sites):
    models = {"trained": quick(steps=60), "untrained": quick(steps=1, learning_rate=1e-9)}
    result = sdm.compare(models, sites, 3, "auc")
    tables = {name: sdm.cross_validate(model, sites, 3, "auc") for name, model in models.items()}
    pd.testing.assert_frame_equal(result, sdm.compare(tables))
    assert result["difference"][1] < -0.1
    other = sdm.cross_validate(quick(), sites, sdm.SpatialBlockCV(3, random_state=5), "auc")
    with pytest.raises(ValueError, match="same folds"):
        sdm.compare({"a": tables["trained"], "b": other})


@pytest.mark.parametrize(("n_species", "unit"), [(12, "species"), (2, "fold")])
def test_compare_agrees_with_scipy_on_the_scores_that_all_models_have(n_species, unit):
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([range(8), range(n_species)], names=["fold", "species"])
    auc = pd.DataFrame(rng.normal([0.7, 0.75, 0.71], 0.05, (len(index), 3)), index, [*"abc"])
    auc.iloc[3, 1] = np.nan
    tables = {
        name: column.rename("auc")
        .reset_index()
        .assign(presences=5, absences=9)
        .sample(frac=1, random_state=i)
        for i, (name, column) in enumerate(auc.items())
    }
    result = sdm.compare(tables).set_index("model")
    means = auc.dropna().groupby(unit).mean()
    p_b, p_c = (stats.wilcoxon(means[name], means["a"]).pvalue for name in "bc")
    assert (result["paired_by"] == unit).all()
    assert result["mean"].tolist() == pytest.approx(means.mean().tolist())
    assert result["p_value"].tolist() == pytest.approx([np.nan, p_b, p_c], nan_ok=True)
    assert result["p_holm"][1:].tolist() == pytest.approx([2 * p_b, max(2 * p_b, p_c)])
    assert sdm.compare({"a": tables["a"], "same": tables["a"]})["p_value"][1] == 1


def test_tuning_refits_the_better_setting(sites):
    best = sdm.tune(quick(steps=40), sites, {"learning_rate": [1e-9, 1e-2]}, 2)
    assert best.learning_rate == best.recipe_.learning_rate == 1e-2
    assert best.tuning_["learning_rate"].tolist() == [1e-2, 1e-9]
    assert best.tuning_["auc"].is_monotonic_decreasing


def test_species_without_a_score_do_not_count_as_pairs():
    index = pd.MultiIndex.from_product([range(8), range(6)], names=["fold", "species"])
    table = index.to_frame(index=False).assign(presences=5, absences=9)
    table["auc"] = np.where(table.species == 0, np.nan, 0.6)
    result = sdm.compare({"a": table, "b": table.assign(auc=table.auc + 0.01 * (table.fold + 1))})
    assert result.loc[1, ["paired_by", "n", "p_value"]].tolist() == ["fold", 8, 2 / 2**8]


def test_sites_without_a_fold_are_not_a_fold_of_their_own(sites):
    with pytest.raises(ValueError, match="Expected a fold for"):
        sdm.cross_validate(quick(), sites, np.resize([1, 2, np.nan], len(sites)))


def test_models_that_differ_in_an_inner_estimator_have_different_names():
    class Wrapper(BaseEstimator):
        def __init__(self, inner):
            self.inner = inner

    inner = [Ridge(1.0), Ridge(2.0), Lasso(1.0), Ridge(1.0, random_state=5)]
    names = [validation.identify(Wrapper(each)) for each in inner]
    assert len(set(names)) == 3
    assert names[0] == names[3]
