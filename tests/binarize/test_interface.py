import pickle
import subprocess
import sys

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sdmkit as sdm
from sdmkit.binarize.compiling import kernel
from sdmkit.data.pairing import pair_species

FREE = [sdm.MaxExp(), sdm.MaxExp("tss"), sdm.SSE(), sdm.FixedThreshold(), sdm.TopK(2)]
LEARNING = [
    sdm.TopK(),
    sdm.GlobalThreshold(),
    sdm.PrevalenceThreshold(),
    sdm.ConformalThreshold(),
    sdm.SpeciesThreshold(),
]


@pytest.fixture(scope="module")
def world():
    world = sdm.simulate(n_species=6, n_records=100, shape=(30, 40), n_surveys=200, richness=2)
    raster = world.probability().compute()
    return raster, sdm.extract(raster, world.surveys), world.surveys


def refuse(*args, **kwargs):
    raise AssertionError("computed too soon")


@pytest.mark.parametrize("binarizer", FREE + LEARNING, ids=repr)
def test_rasters_frames_and_arrays_agree(world, binarizer):
    raster, table, surveys = world
    fitted = pickle.loads(pickle.dumps(clone(binarizer).fit(raster, surveys)))
    with dask.config.set(scheduler=refuse):
        lazy = fitted.transform(raster.chunk(species=4, y=16, x=25))
    frame = fitted.transform(table)
    assert lazy.attrs["scale"] == frame.attrs["scale"] == "presence"
    assert "spatial_ref" in lazy.coords
    xr.testing.assert_equal(lazy.isnull(), raster.isnull())
    np.testing.assert_array_equal(sdm.extract(lazy, surveys), frame)
    arrays = table.to_numpy(), surveys[table.columns].to_numpy()
    np.testing.assert_array_equal(clone(binarizer).fit_transform(*arrays), frame)
    assert sdm.score_presence(lazy, surveys) == sdm.score_presence(frame, surveys)


@pytest.mark.parametrize("binarizer", FREE + LEARNING, ids=repr)
def test_pipelines_and_empty_input(world, binarizer):
    _, table, surveys = world
    pipeline = make_pipeline(FunctionTransformer(), clone(binarizer)).set_output(transform="pandas")
    presence = pipeline.fit(table, surveys).transform(table)
    wanted = clone(binarizer).fit_transform(table, surveys)
    pd.testing.assert_frame_equal(presence, wanted, check_names=False)
    assert pipeline.transform(table[:0]).shape == (0, 6)


@pytest.mark.parametrize("binarizer", LEARNING, ids=repr)
def test_species_and_sites_are_matched_by_name(world, binarizer):
    _, table, surveys = world
    with pytest.raises(NotFittedError):
        clone(binarizer).transform(table)
    wanted = clone(binarizer).fit_transform(table, surveys)
    fitted = clone(binarizer).fit(table, surveys.iloc[::-1, ::-1])
    pd.testing.assert_frame_equal(fitted.transform(table.iloc[:, ::-1]), wanted.iloc[:, ::-1])
    with pytest.raises(ValueError, match="stranger"):
        fitted.transform(table.assign(stranger=0.5))
    with pytest.raises(ValueError, match="6 species"):
        fitted.transform(table.to_numpy()[:, :3])
    other = table.copy()
    other.attrs["scale"], table = "link", table.copy()
    table.attrs["scale"] = "cloglog"
    with pytest.raises(ValueError, match="same scale"):
        fitted.fit(table, surveys).transform(other)


def test_one_species_of_a_raster_keeps_its_own_threshold(world):
    raster, table, surveys = world
    fitted = sdm.SpeciesThreshold().fit(table, surveys)
    xr.testing.assert_equal(fitted.transform(raster[3]), fitted.transform(raster)[3])


def test_different_binarizers_do_not_collide_in_one_graph(world):
    raster = world[0]
    binarizers = [*FREE, sdm.MaxExp("f2"), sdm.TopK(3), sdm.FixedThreshold(0.2)]
    binarizers += [sdm.MaxExp(score, average="macro") for score in ("f1", "tss")]
    together = dask.compute(*(b.transform(raster.chunk(y=16)) for b in binarizers))
    for binarizer, found in zip(binarizers, together, strict=True):
        xr.testing.assert_equal(found, binarizer.transform(raster))


def test_details_of_a_raster(world):
    raster = world[0].chunk(species=2)
    richness = sdm.MaxExp().transform(raster).sum("species", min_count=1)
    np.testing.assert_array_equal(sdm.MaxExp().details(raster)["k"], richness)


@pytest.mark.parametrize("binarizer", [sdm.MaxExp(), sdm.MaxExp(average="macro"), sdm.SSE()])
@pytest.mark.parametrize("scale", ["cloglog", "logistic", "raw", "link"])
def test_suitability_is_refused(world, binarizer, scale):
    raster, frame = world[0].assign_attrs(scale=scale), world[1].copy()
    frame.attrs["scale"] = scale
    for data in (raster, raster.to_dataset(name="suitability"), frame):
        with pytest.raises(ValueError, match="predict_proba"):
            binarizer.transform(data)


@pytest.mark.parametrize("binarizer", [*FREE[:4], sdm.MaxExp(average="macro")], ids=repr)
@pytest.mark.parametrize("value", [-1e-9, 1.0001, -9999, np.inf])
def test_values_outside_the_unit_range_are_refused(binarizer, value):
    with pytest.raises(ValueError, match="between 0 and 1"):
        binarizer.transform([[0.5, 0.5, 0.5], [np.nan, value, 0.2]])


def test_a_percentage_is_no_threshold_for_probabilities(world):
    with pytest.raises(ValueError, match="threshold between 0 and 1"):
        sdm.FixedThreshold(50).transform(world[0])
    assert sdm.FixedThreshold(50).transform([[49, 51]]).tolist() == [[0, 1]]


@pytest.mark.parametrize("binarizer", FREE, ids=repr)
def test_a_masked_value_stays_missing(binarizer):
    masked = np.ma.masked_equal([[0.9, 0.8, 0.1], [0.0, 0.0, 0.0]], 0)
    assert np.isnan(binarizer.transform(masked)[1]).all()


@pytest.mark.parametrize(
    ("binarizer", "message"),
    [
        (sdm.MaxExp("auc"), "jaccard"),
        (sdm.MaxExp(empty_score=2), "empty_score"),
        (sdm.MaxExp(average="micro"), "macro"),
        (sdm.MaxExp(n_jobs=0), "n_jobs"),
        (sdm.MaxExp(lambda tp, fp, fn, tn: tp / fp), "infinite"),
        (sdm.TopK(3), "whole number"),
        (sdm.FixedThreshold("half"), "number"),
        (sdm.SpeciesThreshold("best"), "kappa"),
    ],
)
def test_bad_settings_are_explained(binarizer, message):
    with pytest.raises(ValueError, match=message):
        binarizer.fit_transform([[0.5, 0.2]], [[1, 1]])


def test_pairing_explains_what_does_not_match():
    p = pd.DataFrame({"a": [0.1, 0.2], "b": [0.3, 0.4]}, index=[5, 6])
    for observed, message in [
        (pd.DataFrame({"c": [0, 1]}), "Missing species"),
        (pd.DataFrame({"a": [0, 3]}), "clip"),
        (pd.DataFrame({"a": [0, 1, 1]}), "same sites"),
        (pd.DataFrame({"a": [0, 1]}, index=[6, 7]), "reset_index"),
        (pd.DataFrame({"a": [np.nan, np.nan]}), "found none"),
    ]:
        with pytest.raises(ValueError, match=message):
            pair_species(p, observed)
    with pytest.warns(UserWarning, match="left out: 'B'.$"):
        pair = pair_species(p, pd.DataFrame({"B": [1, 0], "rain": [3, 9], "a": [0, 1]}))
    np.testing.assert_array_equal(pair.observed, [[0, np.nan], [1, np.nan]])


def test_a_later_run_on_arrays_compiles_nothing_and_needs_no_heavy_library():
    sdm.MaxExp().transform([[0.5, 0.2]])
    code = (
        "import sys, sdmkit, numba.core.event as event;"
        "event.register('numba:compile', compiled := event.RecordingListener());"
        "sdmkit.MaxExp().transform([[0.5, 0.2]]);"
        "assert not compiled.buffer;"
        "sdmkit.GlobalThreshold().fit([[0.5]], [[1]]);"
        "print(sorted({'dask', 'xarray', 'rasterio', 'zarr', 'torch'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_a_kernel_compiles_where_nothing_can_be_cached():
    assert kernel(eval("lambda x: x + 1"))(1) == 2  # No file, so numba has nowhere for a cache.


def test_on_a_cluster(world, monkeypatch):
    from distributed import Client

    monkeypatch.setattr("sdmkit.binarize.maxexp.by_species._MOST_GATHERED", 0)
    raster = world[0].chunk(species=4, y=16)
    binarizers = [sdm.MaxExp(), sdm.TopK(2), sdm.MaxExp(average="macro")]
    wanted = [binarizer.transform(raster).compute() for binarizer in binarizers]
    with Client(n_workers=1, threads_per_worker=2, dashboard_address=None):
        for binarizer, presence in zip(binarizers, wanted, strict=True):
            xr.testing.assert_equal(binarizer.transform(raster).compute(), presence)
