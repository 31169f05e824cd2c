import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score, fbeta_score, jaccard_score, recall_score

import sdmkit as sdm


@pytest.fixture(scope="module")
def surveys():
    """Rounded predictions, so that there are ties, and observations drawn from them."""
    rng = np.random.default_rng(0)
    p = np.round(rng.random((80, 5)) ** np.array([1, 2, 3, 4, 6]), 2)
    return p, (rng.random(p.shape) < p).astype(float)


@pytest.fixture(scope="module")
def gappy(surveys):
    p, y = surveys
    return p, np.where(np.random.default_rng(1).random(y.shape) < 0.2, np.nan, y)


@pytest.mark.parametrize("average", ["samples", "macro"])
@pytest.mark.parametrize("empty", [0, 1])
def test_scores_agree_with_scikit_learn(surveys, average, empty):
    p, y = surveys
    said, options = p > 0.4, {"average": average, "zero_division": empty}
    for name, wanted in [
        ("f1", fbeta_score(y, said, beta=1, **options)),
        ("f2", fbeta_score(y, said, beta=2, **options)),
        ("jaccard", jaccard_score(y, said, **options)),
        (
            "tss",
            recall_score(y, said, average=average, zero_division=0)
            + recall_score(1 - y, ~said, average=average, zero_division=0)
            - 1,
        ),
    ]:
        found = sdm.score_presence(said, y, name, average=average, empty_score=empty)
        assert found == pytest.approx(wanted)


def test_what_is_missing_is_not_scored():
    said, seen = [[1, 1], [np.nan, np.nan], [0, 1]], [[1, np.nan], [1, 1], [1, 0]]
    np.testing.assert_array_equal(sdm.score_presence(said, seen, mean=False), [1, np.nan, 0])
    assert sdm.score_presence(said, seen) == 0.5
    with pytest.raises(ValueError, match="Binarize"):
        sdm.score_presence([[0.3]], [[1]])


@pytest.mark.parametrize("score", ["f1", "f2", "jaccard", "tss"])
@pytest.mark.parametrize("average", ["samples", "macro"])
def test_shared_cutoffs_match_a_search_of_all_candidates(gappy, score, average):
    p, y = gappy

    def reached(presence):
        return sdm.score_presence(presence, y, score, average=average)

    found = sdm.GlobalThreshold(score, average=average).fit_transform(p, y)
    assert reached(found) == pytest.approx(max(reached(p >= t) for t in [*np.unique(p), 2]))

    def conformal(level):
        columns = zip(p.T, y.T, strict=True)
        return p >= [np.quantile(v[o == 1], level, method="inverted_cdf") for v, o in columns]

    levels = np.concatenate([np.arange(1, n + 1) / n for n in np.nansum(y, axis=0)]) - 1e-9
    fitted = sdm.ConformalThreshold(score, average=average).fit(p, y)
    np.testing.assert_array_equal(fitted.transform(p), conformal(fitted.level_ - 1e-9))
    assert reached(fitted.transform(p)) == pytest.approx(max(reached(conformal(a)) for a in levels))


@pytest.mark.parametrize("score", ["f1", "f2", "jaccard", "tss"])
def test_top_k_takes_the_best_k(gappy, score):
    p, y = gappy
    ranks = np.argsort(np.argsort(-p, axis=1, kind="stable"), axis=1)
    k = np.argmax([sdm.score_presence(ranks < k, y, score) for k in range(6)])
    np.testing.assert_array_equal(sdm.TopK(score=score).fit_transform(p, y), ranks < k)
    np.testing.assert_array_equal(sdm.TopK(2).transform(10 * p - 5), ranks < 2)


@pytest.mark.parametrize(
    ("binarizer", "objective"),
    [
        (sdm.SpeciesThreshold(), lambda y, s: s[y].mean() + (~s[~y]).mean()),
        (sdm.SpeciesThreshold("equal-sens-spec"), lambda y, s: -abs(s[y].mean() - (~s[~y]).mean())),
        (sdm.SpeciesThreshold("max-kappa"), cohen_kappa_score),
        (sdm.SpeciesThreshold("max-jaccard"), lambda y, s: (y & s).sum() / (y | s).sum()),
        (sdm.SpeciesThreshold("min-presence"), lambda y, s: s[y].all() * (~s).sum()),
        (sdm.SpeciesThreshold("percentile-10"), lambda y, s: (s[y].mean() >= 0.9) * (~s).sum()),
        (sdm.SpeciesThreshold("percentile-37.5"), lambda y, s: (s[y].mean() >= 0.625) * (~s).sum()),
        (sdm.SpeciesThreshold("max-f2"), lambda y, s: fbeta_score(y, s, beta=2)),
        (sdm.PrevalenceThreshold(), lambda y, s: -abs(y.sum() - s.sum())),
    ],
)
def test_each_rule_finds_its_optimum(gappy, binarizer, objective):
    p, y = gappy
    for values, seen, said in zip(p.T, y.T, binarizer.fit_transform(p, y).T, strict=True):
        known = ~np.isnan(seen)
        values, seen = values[known], seen[known] == 1
        best = max(objective(seen, values >= t) for t in np.unique(values))
        assert objective(seen, said[known] == 1) == pytest.approx(best)


def test_species_that_surveys_cannot_teach_are_named():
    p = pd.DataFrame({"seen": [0.1, 0.9], "unseen": [0.1, 0.9], "unsurveyed": [0.1, 0.9]})
    with pytest.warns(UserWarning) as caught:
        fitted = sdm.SpeciesThreshold().fit(p, pd.DataFrame({"unseen": [0, 0], "seen": [0, 1]}))
    assert [str(w.message).split(": ")[1] for w in caught] == ["'unsurveyed'.", "'unseen'."]
    np.testing.assert_array_equal(fitted.transform(p), [[0, 0, np.nan], [1, 0, np.nan]])


@pytest.mark.parametrize(
    "name",
    [
        *("max_sens_spec", "spec_sens", "no_omission", "tenth_percentile", "kappa", "tss", "f1"),
        *("percentile-0", "percentile-100", "percentile-", "max-auc", 0.1),
    ],
)
def test_an_unknown_rule_is_an_error_that_lists_the_rules(surveys, name):
    with pytest.raises(ValueError, match=r"'max-tss'.*'min-presence'.*'percentile-10'.*'max-f1'"):
        sdm.SpeciesThreshold(name).fit(*surveys)


def test_fixed_thresholds_are_matched_by_name_and_keep_their_scale():
    predicted = pd.DataFrame({"oak": [0.2, 0.6], "elm": [0.2, 0.6]})
    presence = sdm.FixedThreshold({"elm": 0.1, "oak": 0.5}).transform(predicted)
    assert presence.to_dict("list") == {"oak": [0, 1], "elm": [1, 1]}
    with pytest.raises(ValueError, match="Missing species in threshold: 'oak'"):
        sdm.FixedThreshold({"elm": 0.1}).transform(predicted)
    predicted.attrs["scale"] = "cloglog"
    learned = sdm.SpeciesThreshold().fit(predicted, presence).thresholds_
    predicted.attrs["scale"] = "probability"
    with pytest.raises(ValueError, match="chosen on the 'cloglog' scale"):
        sdm.FixedThreshold(learned).transform(predicted)


def test_a_float32_value_reaches_its_own_threshold():
    assert sdm.FixedThreshold(0.7).transform(np.float32([[0.7]])) == 1


def test_the_table_has_each_method_on_each_score():
    rng = np.random.default_rng(2)
    p = rng.random((1500, 12)) ** 6
    y = rng.random(p.shape) < p
    table = sdm.compare_binarizers(p[100:], y[100:], calibration=(p[:100], y[:100]))
    assert table.shape == (8, 8)
    assert (table.iloc[:, :4].idxmax() == "MaxExp").all()
    assert table.loc["FixedThreshold", "p_f2"] == 1 / 10000
    tuned = sdm.GlobalThreshold("tss").fit(p[:100], y[:100]).transform(p[100:])
    assert table.loc["GlobalThreshold", "tss"] == sdm.score_presence(tuned, y[100:], "tss")
    split = [sdm.compare_binarizers(p, y, scores="f1", n_permutations=99) for _ in range(2)]
    pd.testing.assert_frame_equal(*split)


def test_the_p_value_matches_the_exact_permutation_test(surveys):
    from scipy.stats import permutation_test

    p, y = (part[:13] for part in surveys)
    methods = {"a": sdm.FixedThreshold(0.3), "b": sdm.FixedThreshold(0.7), "a2": sdm.SSE()}
    table = sdm.compare_binarizers(p, y, calibration=(p, y), methods=methods, scores="f1")
    a, *others = (sdm.score_presence(m.transform(p), y, mean=False) for m in methods.values())
    for b, found in zip(others, table["p_f1"][1:], strict=True):
        exact = permutation_test(
            (a - b,), np.mean, permutation_type="samples", alternative="greater"
        )
        assert found == pytest.approx(exact.pvalue, abs=0.02)
