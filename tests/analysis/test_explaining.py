import numpy as np
import pandas as pd
import pytest
import xarray as xr

import sdmkit as sdm


@pytest.fixture(scope="module")
def common(study_sites):
    return study_sites.species[study_sites.counts.sum(axis=0) >= 300]


def test_curves_peak_at_the_true_optimum():
    study = sdm.simulate(4, 40_000, shape=(80, 80), n_layers=3, richness=0.2, bias=0)
    sites = sdm.sample_sites(study.records, study.cube, background="random")
    model = sdm.DeepMaxent(random_state=0, progress=False).fit(sites)
    for options in ({}, {"at": "records"}, {"kind": "partial"}):
        curves = sdm.response_curves(model, sites, output="link", **options)
        peaks = curves.loc[curves.groupby(["species", "covariate"])["response"].idxmax()]
        found = peaks.merge(study.niches.dropna(), on=["species", "covariate"])
        errors = (found["value"] - found["optimum"]).abs() / found["breadth"]
        assert len(errors) == 12
        assert errors.median() < 0.3


def test_curves_are_the_models_own_predictions(study_sites, fitted):
    table, name = study_sites.covariates, fitted.species_[1]
    options = {"species": name, "covariates": "temperature", "n_points": 3}
    partial = sdm.response_curves(fitted, study_sites, kind="partial", n_sites=10**6, **options)
    marginal = sdm.response_curves(fitted, at={"env3": 0.5}, **options)
    typical = {**table.drop(columns="soil").mean(), "soil": table.soil.mode()[0], "env3": 0.5}
    assert partial["value"].iloc[[0, -1]].tolist() == table.temperature.agg(["min", "max"]).tolist()
    for i, value in enumerate(partial["value"]):
        for curves, rows in ((partial, table), (marginal, pd.DataFrame([typical]))):
            expected = fitted.predict(rows.assign(temperature=value), check_units=False)[name]
            assert curves["response"][i] == pytest.approx(expected.mean(), rel=1e-3)


def test_curves_show_where_the_data_lie(study_sites, fitted):
    curves = sdm.response_curves(fitted, study_sites, extend=0.25)
    totals = curves.groupby(["covariate", "species"])[["sites", "records"]].sum()
    assert (totals["sites"] == len(study_sites)).all()
    assert totals.loc["soil", "records"].tolist() == study_sites.counts.sum(axis=0).tolist()
    soil = curves[(curves.covariate == "soil") & (curves.species == "sp01")]
    counted = study_sites.covariates.soil.value_counts().rename(index=str)
    assert dict(zip(soil.category, soil.sites, strict=True)) == counted.to_dict()
    one = curves[(curves.covariate == "temperature") & (curves.species == "sp01")]
    beyond = one[~one.in_range & (one.value > one.value.median())]
    assert len(beyond) > 5
    assert beyond["response"].to_numpy() == pytest.approx(beyond["response"].iloc[0], rel=1e-4)


@pytest.mark.parametrize("data", ["all sites", "sampled sites", "surveys"])
def test_importance_finds_the_true_drivers(study, study_sites, fitted, common, data):
    layers = [name for name in study.cube if name != "soil"]
    given = (study.cube, study.surveys) if data == "surveys" else (study_sites,)
    n_sites = 1000 if data == "sampled sites" else 10**6
    table = sdm.importance(
        fitted, *given, species=common, covariates=layers, n_repeats=2, n_sites=n_sites
    )
    for name, own in table.groupby("species"):
        drivers = set(study.niches.covariate[study.niches.species == name])
        assert set(own.nlargest(2, "importance").covariate) <= drivers
        assert own.percent[own.covariate.isin(drivers)].sum() > 70
        assert own.percent.sum() == pytest.approx(100)


def test_shuffling_every_covariate_leaves_chance(study_sites, fitted, common):
    groups = {"all": list(study_sites.covariates)}
    table = sdm.importance(fitted, study_sites, species=common, covariates=groups)
    present = pd.DataFrame(study_sites.counts.toarray() > 0, columns=study_sites.species)
    auc = sdm.evaluate(fitted.predict(study_sites, species=common), present, "auc")["auc"]
    assert table["importance"].tolist() == pytest.approx((auc - 0.5).tolist(), abs=0.03)


def test_a_covariate_with_extra_dimensions_is_held_and_shuffled_whole():
    rng = np.random.default_rng(0)
    rain, heat = rng.normal(size=(400, 12)), rng.normal(size=400)
    X = xr.Dataset({"rain": (("site", "month"), rain), "heat": ("site", heat)})
    sites = sdm.Sites(X, (rain[:, [3]] > 1).astype(int), ["fern"])
    model = sdm.DeepMaxent(steps=60, random_state=0).fit(sites)
    assert set(sdm.response_curves(model, sites, at="records").covariate) == {"heat"}
    assert sdm.importance(model, sites, n_repeats=1).percent[0] > 90


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "partial"}, "Expected Sites"),
        ({"covariates": "snow"}, "'snow'"),
        ({"species": "yeti"}, "'yeti'"),
        ({"at": "median"}, "'median'"),
        ({"n_points": 1}, "n_points"),
    ],
)
def test_bad_options_are_named(fitted, options, message):
    with pytest.raises(ValueError, match=message):
        sdm.response_curves(fitted, **options)
