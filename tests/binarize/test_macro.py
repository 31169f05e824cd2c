import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import expit

from sdmkit.binarize import FixedThreshold, MaxExp
from sdmkit.binarize.maxexp import by_species

SCORES = ["f1", "f2", "jaccard", "tss"]


def refuse(*args, **kwargs):
    raise AssertionError("computed too soon")


@pytest.fixture(scope="module")
def maps():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(2, 90, 100))
    layers = [expit(2 * noise + centre) for centre in (-25, -14, -10, -8, -5, -2, 3, 12)]
    layers += [np.round(expit(noise), 1), 0.3 + 1e-4 * noise, noise > 1]
    layers += [np.full_like(noise, value) for value in (0, 1, 0.2, np.nan)]
    values = np.array(layers, np.float32)
    values[..., :30, :45] = np.nan
    species = [f"s{i}" for i in range(len(values))]
    return xr.DataArray(
        values, {"species": species}, ("species", "time", "y", "x"), attrs={"scale": "probability"}
    )


@pytest.mark.parametrize("score", [*SCORES, lambda tp, fp, fn, tn: tp / (tp + fp + 2 * fn)])
def test_a_species_over_its_known_sites_is_like_a_site_over_species(score):
    frame = pd.DataFrame(np.random.default_rng(1).random((60, 3)) ** 3, columns=list("abc"))
    frame.iloc[::7, 1] = np.nan
    binarizer = MaxExp(score, average="macro")
    presence, details = binarizer.transform(frame), binarizer.details(frame)
    assert presence.isna().equals(frame.isna())
    assert presence.attrs == {"scale": "presence", "average": "macro"}
    for name in frame:
        row = frame[name].dropna().to_numpy()[None]
        np.testing.assert_array_equal(presence[name].dropna(), MaxExp(score).transform(row)[0])
        np.testing.assert_allclose(details.loc[name], MaxExp(score).details(row)[0], atol=2e-7)


def test_a_small_raster_stays_lazy_and_each_time_is_its_own_map(maps):
    binarizer = MaxExp(average="macro")
    with dask.config.set(scheduler=refuse):
        lazy = binarizer.transform(maps.chunk(species=4, y=30, x=45))
    assert lazy.attrs == {"scale": "presence", "average": "macro"}
    assert lazy.dims == maps.dims
    table = maps[:, 1].to_numpy().reshape(len(maps), -1).T
    np.testing.assert_array_equal(
        lazy[:, 1].to_numpy().reshape(len(maps), -1).T, binarizer.transform(table)
    )


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("empty", [0, 1])
def test_histograms_reach_the_score_of_sorting(maps, monkeypatch, score, empty):
    binarizer = MaxExp(score, empty_score=empty, average="macro")
    wanted = binarizer.details(maps)
    monkeypatch.setattr(by_species, "_MOST_GATHERED", 0)
    chunked = maps.chunk(species=8, y=45, x=45).transpose("y", "species", "x", "time")
    found, presence = binarizer.details(chunked), binarizer.transform(chunked)
    assert presence.chunks == chunked.chunks
    xr.testing.assert_allclose(found.expected_score, wanted.expected_score, rtol=0, atol=3e-7)
    presence = presence.compute()
    xr.testing.assert_equal(presence.isnull(), chunked.isnull())
    np.testing.assert_array_equal(presence.sum(["y", "x"], min_count=1), found.k)
    np.testing.assert_allclose(found.k[2:7], wanted.k[2:7], atol=1)


@pytest.mark.parametrize("most_gathered", [0, 2**25])
def test_its_thresholds_give_the_same_ranges(maps, monkeypatch, most_gathered):
    monkeypatch.setattr(by_species, "_MOST_GATHERED", most_gathered)
    binarizer, present = MaxExp(average="macro"), maps.isel(time=0).chunk(y=45)
    thresholds = binarizer.thresholds(present)
    assert thresholds[["s0", "s10", "s11"]].tolist() == [np.inf, 1, np.inf]
    assert np.isnan(thresholds["s14"])
    xr.testing.assert_equal(
        FixedThreshold(thresholds).transform(present), binarizer.transform(present)
    )
    if most_gathered:
        table = present.stack(site=["y", "x"]).T.to_pandas()
        np.testing.assert_array_equal(binarizer.thresholds(table), thresholds)


def test_thresholds_belong_to_one_map_of_the_macro_form(maps):
    with pytest.raises(ValueError, match="dimension 'time'"):
        MaxExp(average="macro").thresholds(maps)
    with pytest.raises(ValueError, match="average='macro'"):
        MaxExp().thresholds(maps.isel(time=0))


def test_values_out_of_range_stop_the_scan(maps, monkeypatch):
    monkeypatch.setattr(by_species, "_MOST_GATHERED", 0)
    with pytest.raises(ValueError, match="between 0 and 1"):
        MaxExp(average="macro").transform((maps * 100).chunk())


def test_a_function_on_a_huge_map_is_refused_at_once():
    huge = xr.DataArray(da.zeros((2, 10**4, 10**4)), dims=("species", "y", "x"))
    with dask.config.set(scheduler=refuse), pytest.raises(ValueError, match="Named scores"):
        MaxExp(lambda tp, fp, fn, tn: tp, average="macro").transform(huge)
