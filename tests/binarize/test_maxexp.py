import itertools
import math

import numpy as np
import pytest

from sdmkit.binarize import SSE, MaxExp
from sdmkit.binarize.maxexp.quadrature import reciprocal_rule

NAMED = ["f1", "f2", "f0.5", "f10", "jaccard", "tss"]


def ratio(top, bottom, undefined):
    top, bottom = np.broadcast_arrays(top, bottom)
    return np.divide(top, bottom, out=np.full(top.shape, float(undefined)), where=bottom > 0)


def formula(name, empty):
    """The paper's equations 8 to 10."""
    if name == "tss":
        return lambda tp, fp, fn, tn: ratio(tp, tp + fn, 0) + ratio(tn, tn + fp, 0) - 1
    if name == "jaccard":
        return lambda tp, fp, fn, tn: ratio(tp, tp + fp + fn, empty)
    c = float(name[1:]) ** 2
    return lambda tp, fp, fn, tn: ratio((1 + c) * tp, (1 + c) * tp + c * fn + fp, empty)


def awkward(rng, sites, n):
    """Probabilities with zeros, ones, ties and tiny values among them."""
    p = rng.random((sites, n)) ** rng.choice([0.2, 1, 3, 8], (sites, 1))
    special = rng.choice([0, 1, 0.5, 0.25, 0.1, 1e-9, 1e-300, 1 - 1e-9], p.shape)
    p = np.where(rng.random(p.shape) < rng.choice([0, 0.3, 1], (sites, 1)), special, p)
    p[:4] = np.array([[0], [1], [0.2], [1e-12]])
    return p


def enumerate_subsets(p, function):
    """The expected score of every subset (in binary order) at every site."""
    n = p.shape[1]
    sets = np.array(list(itertools.product([0.0, 1.0], repeat=n)))
    chances = np.where(sets[:, None], p, 1 - p).prod(axis=2)
    size, expected = sets.sum(axis=1), []
    for chosen in np.array_split(sets, max(1, len(sets) // 32)):
        tp, k = chosen @ sets.T, chosen.sum(axis=1)[:, None]
        expected.append(function(tp, k - tp, size - tp, n - k - size + tp) @ chances)
    return np.concatenate(expected).T


def recursion_curve(p, function, sizes):
    """The paper's equation 5 at each k of ``sizes``, leaving out chances under 1e-13."""
    p = np.sort(p.astype(float))[::-1]

    def distributions(values):
        chances, found = np.ones(1), [(np.zeros(1), np.ones(1))]
        for q in values:
            chances = np.convolve(chances, [1 - q, q])
            chances[chances < 1e-100] = 0
            counts = np.flatnonzero(chances > 1e-13)
            found.append((counts, chances[counts]))
        return found

    heads, tails = distributions(p), distributions(p[::-1])[::-1]
    curve = []
    for k in sizes:
        (tp, hit), (fn, miss) = heads[k], tails[k]
        curve.append(hit @ function(tp[:, None], k - tp[:, None], fn, len(p) - k - fn) @ miss)
    return np.array(curve)


def check_against_enumeration(binarizer, function, p):
    expected = enumerate_subsets(p, function)
    presence = binarizer.transform(p)
    reached = expected[np.arange(len(p)), presence.astype(int) @ 2 ** np.arange(p.shape[1])[::-1]]
    np.testing.assert_allclose(reached, expected.max(axis=1), rtol=0, atol=2e-7)
    k, reported = binarizer.details(p).T
    np.testing.assert_array_equal(k, presence.sum(axis=1))
    np.testing.assert_allclose(reported, reached, rtol=0, atol=3e-7)


@pytest.mark.parametrize("largest", [2, 3, 12, 30, 250, 5000, 10**6, 10**9])
def test_the_rule_gives_reciprocals(largest):
    nodes, weights = reciprocal_rule(largest)
    a = np.geomspace(1, largest, 2000)
    np.testing.assert_allclose(np.exp(-np.outer(a, nodes)) @ weights, 1 / a, rtol=1e-7)


@pytest.mark.parametrize("name", NAMED)
@pytest.mark.parametrize("empty", [0, 0.5, 1])
@pytest.mark.parametrize("n", [1, 2, 3, 5, 8])
def test_no_subset_does_better(name, empty, n):
    p = awkward(np.random.default_rng(n), 300, n)
    check_against_enumeration(MaxExp(name, empty_score=empty), formula(name, empty), p)


@pytest.mark.parametrize("name", ["f1", "f2", "jaccard", "tss"])
def test_no_subset_of_twelve_does_better(name):
    p = awkward(np.random.default_rng(12), 30, 12)
    check_against_enumeration(MaxExp(name), formula(name, 1), p)


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (lambda tp, fp, fn, tn: 2 * tp / (2 * tp + fp + fn), formula("f1", 1)),
        (lambda tp, fp, fn, tn: tp / (tp + fp + fn) if tp else 0, formula("jaccard", 0)),
        (lambda tp, fp, fn, tn: tn - 3 * fn, lambda tp, fp, fn, tn: tn - 3 * fn),
        (
            lambda tp, fp, fn, tn: tp / math.sqrt((tp + fp) * (tp + fn)),
            lambda tp, fp, fn, tn: (
                ratio(tp, np.sqrt((tp + fp) * (tp + fn)), 0) + (tp + fp + fn == 0)
            ),
        ),
    ],
)
def test_functions_of_arrays_or_numbers_are_exact(function, reference):
    p = awkward(np.random.default_rng(0), 100, 7)
    expected = enumerate_subsets(p, reference)
    chosen = MaxExp(function).transform(p).astype(int) @ 2 ** np.arange(7)[::-1]
    np.testing.assert_allclose(expected[np.arange(100), chosen], expected.max(axis=1), atol=1e-9)


@pytest.mark.parametrize("name", NAMED)
@pytest.mark.parametrize("n", [40, 90, 250])
def test_every_k_of_the_recursion(name, n):
    rng = np.random.default_rng(n)
    p = awkward(rng, 10, n)
    p[-3:] *= np.array([[0.3], [0.06], [0.005]])
    for site, (k, reported) in zip(p, MaxExp(name).details(p), strict=True):
        curve = recursion_curve(site, formula(name, 1), range(n + 1))
        assert curve[int(k)] == pytest.approx(curve.max(), abs=2e-7)
        assert reported == pytest.approx(curve.max(), abs=3e-7)


@pytest.mark.parametrize("name", ["f1", "f2", "jaccard", "tss"])
@pytest.mark.parametrize("centre", [-11, -8, -4])
def test_five_thousand_species_poor_and_rich(name, centre):
    logits = np.random.default_rng(1).normal(centre, 2.5, 5000)
    p = (1 / (1 + np.exp(-logits))).astype(np.float32)
    k, reported = MaxExp(name).details(p[None])[0]
    near = np.clip(np.arange(-25, 26) + int(k), 0, 5000)
    curve = recursion_curve(p, formula(name, 1), [int(k), *near, *range(0, 5001, 125)])
    assert curve[0] == pytest.approx(curve.max(), abs=2e-7)
    assert reported == pytest.approx(curve[0], abs=3e-7)


@pytest.mark.parametrize("name", ["f2", "tss"])
def test_a_function_agrees_with_its_name_on_poor_and_rich_sites(name):
    rng = np.random.default_rng(2)
    p = rng.random((12, 300)) ** np.geomspace(0.3, 200, 12)[:, None]
    np.testing.assert_allclose(
        MaxExp(formula(name, 1)).details(p), MaxExp(name).details(p), rtol=0, atol=3e-7
    )


def test_only_the_papers_convention_fills_a_desert():
    desert = np.full((1, 6), 0.01) * np.arange(1, 7)
    assert MaxExp().transform(desert).sum() == 0
    assert MaxExp(empty_score=0).transform(desert).sum() >= 1


def test_sse_keeps_the_expected_number_and_the_first_of_equals():
    p = np.round(np.random.default_rng(3).random((500, 9)), 1)
    ranks = np.argsort(np.argsort(-p, axis=1, kind="stable"), axis=1)
    clear = np.abs(p.sum(axis=1) % 1 - 0.5) > 0.01
    wanted = ranks < np.round(p.sum(axis=1))[:, None]
    for layout in "CF":
        np.testing.assert_array_equal(SSE().transform(p.copy(layout))[clear], wanted[clear])


@pytest.mark.parametrize("binarizer", [MaxExp(), MaxExp("tss"), SSE()])
def test_layout_threads_and_company_change_nothing(binarizer):
    p = awkward(np.random.default_rng(4), 9000, 37).astype(np.float32)
    p[5, 3] = p[8000] = np.nan
    original = p.copy()
    wanted = binarizer.set_params(n_jobs=1).transform(p)
    assert np.isnan(wanted[[5, 8000]]).all()
    assert np.isnan(wanted).sum() == 2 * 37
    binarizer.set_params(n_jobs=3)
    for same in (p, np.asfortranarray(p), np.repeat(p, 2, axis=1)[:, ::2], p.astype(float)):
        np.testing.assert_array_equal(binarizer.transform(same), wanted)
    np.testing.assert_array_equal(binarizer.transform(p[77:78]), wanted[77:78])
    np.testing.assert_array_equal(p, original)


def test_the_search_goes_past_the_first_decline():
    p = np.array([0.8, 0.31, 0.31, 0.31, 0.31])
    curve = recursion_curve(p, formula("f1", 1), range(6))
    assert curve[2] < curve[1] < curve[5]
    assert MaxExp().transform(p[None]).sum() == 5
