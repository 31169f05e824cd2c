import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

import sdmkit as sdm


def draw(seed, n=200, levels=None, dtype=np.float64):
    rng = np.random.default_rng(seed)
    predicted = rng.beta(1, 2, (n, 3))
    observed = (rng.random((n, 3)) < predicted).astype(float)
    observed[:2] = [[0], [1]]
    return (np.round(predicted * levels) / levels if levels else predicted).astype(dtype), observed


def boyce_by_definition(values, present):
    low, high = values.min(), values.max()
    ratios = []
    for step in range(101):
        start = low + 0.9 * (high - low) * step / 100
        inside = (values >= start) & ((values <= start + 0.1 * (high - low)) | (step == 100))
        if inside.any():
            ratios.append(inside[present].sum() / inside.sum())  # P/E, but for a constant
    return stats.spearmanr(ratios, range(len(ratios))).statistic


@given(st.integers(0, 1000), st.sampled_from([None, 3, 20]), st.sampled_from(["f4", "f8"]))
def test_metrics_agree_with_scikit_learn_and_scipy(seed, levels, dtype):
    predicted, observed = draw(seed, levels=levels, dtype=dtype)
    observed[5:20, 0] = predicted[30:40, 1] = np.nan
    for i, row in sdm.evaluate(predicted, observed).iterrows():
        known = ~np.isnan(predicted[:, i] + observed[:, i])
        p, y = predicted[known, i].astype(float), observed[known, i]
        false_alarms, hits, _ = reference.roc_curve(y, p)
        assert (row.presences, row.absences) == (y.sum(), len(y) - y.sum())
        assert row.auc == pytest.approx(reference.roc_auc_score(y, p))
        assert row.pearson == pytest.approx(stats.pearsonr(p, y).statistic)
        assert row.brier == pytest.approx(reference.brier_score_loss(y, p))
        assert row.tss == pytest.approx((hits - false_alarms).max())
        assert row.omission == pytest.approx(1 - reference.recall_score(y, p >= row.threshold))
        assert row.f1 == pytest.approx(reference.f1_score(y, p >= row.threshold))
        assert (row.prevalence, row.predicted_prevalence) == pytest.approx((y.mean(), p.mean()))


@pytest.mark.parametrize("seed", range(5))
def test_boyce_and_calibration_follow_their_definitions(seed):
    predicted, observed = draw(seed)
    for i, row in sdm.evaluate(predicted, observed).iterrows():
        p, y = predicted[:, i], observed[:, i]
        found, expected = calibration_curve(y, p, n_bins=10, strategy="quantile")
        assert row.calibration == pytest.approx(np.abs(found - expected).mean())
        assert row.boyce == pytest.approx(boyce_by_definition(p, y == 1))


def test_boyce_keeps_the_top_window():
    # Only the top window holds the best site, and only that site holds the species.
    values = np.linspace(0.1, 0.7, 50).astype(np.float32)
    row = sdm.evaluate(values, values == values.max(), "boyce").iloc[0]
    assert row.boyce == pytest.approx(stats.spearmanr([0] * 100 + [1], range(101)).statistic)


def test_a_given_threshold_counts_its_own_value_as_present():
    predicted = pd.DataFrame({"a": [0.7, 0.2, 0.9, 0.1], "b": [0.3, 0.2, 0.1, 0.4]}, dtype="f4")
    observed = pd.DataFrame({"a": [1, 1, 0, 0], "b": [1, 1, 0, 0]})
    scores = sdm.evaluate(predicted, observed, ["tss", "omission"], threshold={"b": 0.2, "a": 0.7})
    assert scores[["tss", "omission"]].to_numpy().tolist() == [[0, 0.5], [0.5, 0]]


def test_a_rule_chooses_the_threshold_on_the_surveys():
    predicted, observed = np.arange(1, 41) / 40, np.arange(1, 41) % 2 == 0
    row = sdm.evaluate(predicted, observed, "omission", threshold="percentile-10").iloc[0]
    assert (row.threshold, row.omission) == (6 / 40, 0.1)


def test_a_presence_map_is_scored_as_it_stands():
    wrong = pd.DataFrame({"a": [0.0, 0, 1, 1]})
    wrong.attrs["scale"] = "presence"
    assert sdm.evaluate(wrong, 1 - wrong, "tss")["tss"].item() == -1


def test_undefined_metrics_are_nan_with_a_reason():
    ramp, mixed = [0.1, 0.4, 0.6, 0.9], [0, 1, 0, 1]
    predicted = pd.DataFrame(
        {"never": ramp, "always": ramp, "flat": 0.5, "big": [1, 2, 3, 4], "unseen": ramp}
    )
    observed = pd.DataFrame({"big": mixed, "flat": mixed, "always": 1, "never": 0})
    scores = sdm.evaluate(predicted, observed).set_index("species")
    assert list(scores.index) == list(predicted)
    assert scores["auc"].tolist() == pytest.approx([np.nan, np.nan, 0.5, 0.75, np.nan], nan_ok=True)
    words = ["no presence", "no absence", "constant", "not a probability", "no survey"]
    for (_, row), why in zip(scores.iterrows(), words, strict=True):
        assert why in row.reason
        undefined = row.drop(["threshold", "reason"]).isna()
        assert all(name in row.reason for name in undefined.index[undefined])


def test_suitability_gets_no_brier_score(study, fitted):
    suitability = fitted.predict(study.cube)
    assert "brier" not in sdm.evaluate(suitability, study.surveys)
    asked = sdm.evaluate(suitability, study.surveys, "brier")
    assert asked["brier"].isna().all()
    assert asked["reason"].str.contains("cloglog is not a probability").all()


def test_rasters_and_tables_in_any_order_of_species_agree(study):
    table = study.probability(sdm.extract(study.cube, study.surveys))
    from_table = sdm.evaluate(table, study.surveys[study.species[::-1]])
    pd.testing.assert_frame_equal(sdm.evaluate(study.probability(), study.surveys), from_table)
    one = sdm.evaluate(study.probability().sel(species="sp01"), study.surveys[["sp01", "geometry"]])
    assert (
        one["auc"][0] == from_table["auc"][0] == sdm.evaluate(table.sp01, study.surveys.sp01).auc[0]
    )
    assert from_table["auc"].min() > 0.7
    assert from_table["calibration"].max() < 0.05


def test_abundance_classes_are_thirds_by_records():
    predicted, observed = (np.tile(matrix, 2) for matrix in draw(0))
    records = [500, 1, 30, 2, 40, 600]
    auc = sdm.evaluate(predicted, observed, "auc")["auc"]
    classes = sdm.evaluate(predicted, observed, "auc", by="abundance", records=records)
    assert classes["abundance"].tolist() == ["rare", "common", "abundant"]
    assert classes["most"].tolist() == [2, 40, 600]
    expected = [auc[pair].mean() for pair in ([1, 3], [2, 4], [0, 5])]
    assert classes["auc"].tolist() == pytest.approx(expected)
    points = pd.DataFrame({"species": np.repeat(range(6), records)})
    from_points = sdm.evaluate(predicted, observed, "auc", by="abundance", records=points)
    pd.testing.assert_frame_equal(from_points, classes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": "kappa"}, "found 'kappa'"),
        ({"by": "site"}, "found 'site'"),
        ({"threshold": [0.1, 0.2]}, "each of the 3 species"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        sdm.evaluate(*draw(0), **options)


def test_surveys_that_do_not_match_are_refused():
    predicted, observed = draw(0)
    with pytest.raises(ValueError):
        sdm.evaluate(predicted, observed[:-1])
    with pytest.raises(ValueError):
        sdm.evaluate(observed, predicted)
    with pytest.raises(ValueError, match="species"):
        sdm.evaluate(
            pd.DataFrame(predicted, columns=[*"abc"]), pd.DataFrame(observed, columns=[*"xyz"])
        )


def test_thresholds_in_an_xarray_are_matched_by_name():
    predicted, observed = (pd.DataFrame(matrix, columns=[*"abc"]) for matrix in draw(0))
    limits = pd.Series({"c": 0.3, "a": 0.1, "b": 0.2}).rename_axis("species").to_xarray()
    scores = sdm.evaluate(predicted, observed, "tss", threshold=limits)
    assert scores["threshold"].tolist() == [0.1, 0.2, 0.3]


def test_held_out_records_are_scored_for_discrimination_alone():
    predicted, observed = draw(0)
    sites = sdm.Sites(pd.DataFrame({"rain": range(200)}), 2 * observed[:, ::-1], [*"cba"])
    table = pd.DataFrame(predicted, columns=[*"abc"])
    scores = sdm.evaluate(table, sites)
    expected = reference.roc_auc_score(observed, predicted, average=None)
    assert scores["auc"].tolist() == pytest.approx(expected)
    assert "brier" not in scores
    with pytest.raises(ValueError, match="presence-absence surveys"):
        sdm.evaluate(table, sites, "brier")


def test_a_class_says_how_many_of_its_species_were_scored():
    predicted, observed = (np.tile(matrix, 2) for matrix in draw(0))
    observed[:, 0] = 0
    classes = sdm.evaluate(predicted, observed, "auc", by="abundance", records=range(6))
    assert classes["n_species"].tolist() == [2, 2, 2]
    assert classes["n_scored"].tolist() == [1, 2, 2]
