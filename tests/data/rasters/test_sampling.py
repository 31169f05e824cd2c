import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import sdmkit as sdm
from sdmkit.data.rasters import chunk_reading
from sdmkit.data.sites import background_choice
from sdmkit.data.sites import store as site_store
from sdmkit.data.sites.background import auto_background

TILED = {"tiled": True, "blockxsize": 16, "blockysize": 16}
METRES = {"at": (500_000, 6_000_000, 100, 100), "crs": "EPSG:32633"}


@pytest.fixture
def island(raster, ramp):
    """48 by 48 cells from 10°E 50°N that hold their own numbers; the 16 eastern columns are sea."""
    values = ramp(48, 48)
    values[:, 32:] = np.nan
    return raster("a.tif", values, **TILED)


def background_of(sites):
    return sites.coords[sites.counts.sum(axis=1) == 0]


def test_every_record_is_used_or_accounted_for(island, records):
    given = records(
        [10.5, 10.6, 10.7, 12.5, 11.5, 50.5, 99, np.nan, np.inf, 11.5],
        [49.5, 49.5, 49.5, 48.5, 49.5, 49.5, 49, 49, 49, 49.5],
        ["b", "b", "a", "a", "b", "lost", "lost", "a", "a", None],
    )
    given.attrs["dropped"] = [("unread", "absent", 3)]
    before = given.copy()
    with pytest.warns(UserWarning, match="left of 'lost'"):
        sites = sdm.sample_sites(given, island, background="target-group")
    assert list(sites.species) == ["a", "b"] and sites.crs.to_epsg() == 4326
    assert sites.counts.toarray().tolist() == [[1, 2], [0, 1], [1, 0]]
    assert sites.covariates.a.tolist() == [0, 1, 50]
    assert sites.coords.to_numpy().tolist() == [[10.5, 49.5], [11.5, 49.5], [12.5, 48.5]]
    assert sites.dropped.to_numpy().tolist() == [
        ["unread", "absent", 3],
        [None, "no species", 1],
        ["a", "no coordinates", 1],
        ["a", "impossible coordinates", 1],
        ["lost", "outside the raster", 1],
        ["lost", "missing covariates", 1],
    ]
    assert given.equals(before) and given.attrs == before.attrs


def test_target_group_reads_only_recorded_chunks_and_random_each_chunk_once(
    island, records, small_chunks, reads
):
    given = records([10.5, 11.5, 30.5], [49.5, 49.5, 10.5], ["a", "b", "b"])
    sdm.sample_sites(given, island, background="target-group")
    assert {key[2:]: n for key, n in reads().items()} == {(0, 0): 1, (32, 16): 1}
    before = reads()
    sdm.sample_sites(given, island)
    assert list((reads() - before).values()) == [1] * 9


@pytest.mark.parametrize("background", ["random", "bias"])
def test_the_draw_follows_the_seed_alone(island, records, monkeypatch, background):
    cube, given = sdm.open_covariates(island), records([10.5], [49.5])
    options = {"background": cube.a if background == "bias" else background, "n_background": 200}
    first = sdm.sample_sites(given, cube, **options)
    assert len(background_of(first)) == 200
    assert_frame_equal(first.covariates, sdm.extract(cube, first.coords))
    monkeypatch.setattr(chunk_reading, "BATCH_BYTES", 1000)
    assert_frame_equal(
        sdm.sample_sites(given, cube.chunk(7), **options).covariates, first.covariates
    )
    assert not sdm.sample_sites(given, cube, random_state=1, **options).coords.equals(first.coords)


def test_a_small_raster_gives_all_its_valid_cells(island, records):
    sites = sdm.sample_sites(records([10.5], [49.5]), island, background="random")
    assert len(sites) == sites.covariates.a.nunique() == 48 * 32
    assert "all 1,535 other" in sites.background


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857"])
def test_random_cells_are_even_on_the_ground(raster, records, crs):
    at = (0, 80, 0.2, 0.2) if crs == "EPSG:4326" else (0, 15_538_711, 38_846.78, 38_846.78)
    path = raster("a.tif", np.ones((400, 400), "u1"), at, crs)
    sites = sdm.sample_sites(records([5], [5], crs=4326), path, n_background=4000)
    y = sites.coords.y
    sine = np.sin(np.radians(y)) if crs == "EPSG:4326" else np.tanh(y / 6_378_137)
    shares = np.histogram(sine, 4, (0, np.sin(np.radians(80))))[0] / len(sites)
    assert_allclose(shares, 0.25, atol=0.025)


@pytest.mark.parametrize("side", [10, 100, 400])
def test_bias_holds_however_much_of_the_raster_is_drawn(raster, records, side):
    cube = raster("a.tif", np.ones((side, 4 * 25), "u1"), **METRES)
    effort = np.tile(np.repeat(np.float32([1, 4, 0, np.nan]), 25), (side, 1))
    given = records([509_950], [5_999_950])
    sites = sdm.sample_sites(given, cube, background=raster("bias.tif", effort, **METRES))
    draws = np.histogram(background_of(sites).x, 4, (500_000, 510_000))[0]
    assert draws.sum() == 10_000 and sites.counts.sum() == 1
    assert_allclose(draws / 10_000, [0.2, 0.8, 0, 0], atol=0.015)


def test_given_points_add_their_cells(island, records, tmp_path):
    points = pd.DataFrame({"lon": [10.2, 12.5, 12.6, 55, 120], "lat": [49.5] * 5})
    points.to_csv(tmp_path / "points.csv", index=False)
    shapes = records(points.lon, points.lat, crs=4326).to_crs(3857)
    shapes.to_file(tmp_path / "points.gpkg")
    for form in (
        points,
        points.to_numpy(),
        shapes,
        tmp_path / "points.csv",
        tmp_path / "points.gpkg",
    ):
        sites = sdm.sample_sites(records([10.5], [49.5]), island, background=form)
        assert sites.covariates.a.tolist() == [0, 2] and sites.counts.toarray().tolist() == [
            [1],
            [0],
        ]
        assert "5 given points, of which 2 had no covariates" in sites.background


@pytest.mark.parametrize("n_species", [1, 5, 50])
def test_auto_adds_what_the_rule_asks_and_says_so(n_species):
    world = sdm.simulate(n_species=n_species, n_records=1000, shape=(150, 150), n_layers=2)
    sites = sdm.sample_sites(world.records, world.cube)
    recorded = sites.counts[sites.counts.sum(axis=1) > 0]
    assert len(background_of(sites)) == auto_background(recorded)
    assert (
        sites.background.startswith("auto") and f"{recorded.shape[0]:,} cells" in sites.background
    )


def test_auto_judges_by_the_records_that_are_left(island, records, monkeypatch):
    monkeypatch.setattr(
        background_choice, "auto_background", lambda counts: 30 * (counts.shape[1] == 1)
    )
    with pytest.warns(UserWarning, match="'b'"):
        sites = sdm.sample_sites(records([10.5, 55], [49.5, 49.5], ["a", "b"]), island)
    assert len(sites) == 31


def test_one_species_is_no_target_group(island, records):
    with pytest.warns(UserWarning, match="nothing to contrast"):
        sdm.sample_sites(records([10.5], [49.5]), island, background="target-group")


def test_misplaced_records_are_explained(raster, island, records):
    rng = np.random.default_rng(0)
    near = rng.uniform(0, 4, (2, 50))
    local = raster("local.tif", np.ones((4, 4), "u1"))
    land = np.full((18, 36), np.nan, "f4")
    land[3:6, 4:21] = 1
    world = raster("world.tif", land, at=(-180, 90, 10, 10))
    around_origin = {"values": np.ones((9, 9), "u1"), "at": (-45e3, 45e3, 1e4, 1e4)}
    europe = 10 + near[0], 46 + near[1]
    for cube, given, message in [
        (local, records(*europe[::-1]), "swapped"),
        (world, records(*europe[::-1], crs=4326), "swapped"),
        (world, records(40 + near[1], -130 + 15 * near[0]), "swapped"),
        (raster("m.tif", crs=3857, **around_origin), records(*europe), "degrees. Give them"),
        (raster("n.tif", crs=None, **around_origin), records(*europe, crs=4326), "open_covariates"),
        (world, records(near[0] * 1e5 + 1e3, near[1] + 6e6), "metres"),
        (world, records(near[0] * 1e5 + 1e3, near[1]), "metres"),
        (local, records(near[0] - 70, near[1]), "overlap.*x 10 to 14.*all outside"),
        (island, records([55], [49.5]), "missing covariates, most often 'a'"),
        (island, records([], []), "found none"),
    ]:
        with pytest.raises(ValueError, match=message):
            sdm.sample_sites(given, cube)


def test_records_from_a_wider_area_are_merely_dropped(raster, records):
    rng = np.random.default_rng(0)
    given = records(rng.uniform(-180, 180, 5000), rng.uniform(-90, 90, 5000))
    with pytest.warns(UserWarning, match=r"Only \d+ of 5,000"):
        sites = sdm.sample_sites(given, raster("a.tif", np.ones((20, 20), "u1")))
    assert sites.counts.sum() + sites.dropped.records.sum() == 5000


def test_bad_backgrounds_are_refused(island, records):
    cube = sdm.open_covariates(island)
    for options, message in [
        ({"background": "randon"}, "'target-group'.*'randon'"),
        ({"background": "target-group", "n_background": 5}, "draws no cells"),
        ({"n_background": -1}, "whole number"),
        ({"background": cube.a - 50}, "negative"),
        ({"background": cube.a * 0}, "above 0"),
        ({"background": cube.assign(b=cube.a)}, "one layer"),
        ({"background": [(55, 49.5)]}, "cells with covariates"),
        ({"background": 1000}, "n_background"),
    ]:
        with pytest.raises(ValueError, match=message):
            sdm.sample_sites(records([10.5], [49.5]), cube, **options)


@pytest.mark.parametrize("stored", [False, True])
def test_extra_dimensions_pass_through_from_zarr(tmp_path, records, monkeypatch, stored):
    monkeypatch.setattr(site_store, "CHUNK_SITES", 8)
    values = np.random.default_rng(0).random((6, 4, 21, 12, 12), "f4")
    values[5, 3, 20, 0, 1] = np.nan
    coords = {"band": list("abcdef"), "year": range(2000, 2021), "y": range(12), "x": range(12)}
    dims = ("band", "season", "year", "y", "x")
    data = xr.Dataset({"landsat": (dims, values), "soil": (("y", "x"), np.eye(12))}, coords)
    data = data.assign_coords(band=data.band.astype(object))
    data.chunk(band=3, y=6, x=6).to_zarr(tmp_path / "cube.zarr", consolidated=False)
    cube = sdm.open_covariates(tmp_path / "cube.zarr", categorical=["soil"])
    store = tmp_path / "sites.zarr" if stored else None
    sites = sdm.sample_sites(records([2, 1, 7], [0, 0, 9]), cube, n_background=98, store=store)
    found = sites.covariates
    assert found.landsat.dims == ("site", *dims[:3]) and found.soil.attrs["categorical"] == 1
    assert found.band.values.tolist() == list("abcdef") and sites.dropped.records.sum() == 1
    x, y = sites.coords.to_numpy(int).T
    assert_array_equal(found.landsat, np.moveaxis(values[..., y, x], -1, 0))
    assert found.chunksizes.get("site") == ((8,) * 12 + (4,) if stored else None)


def test_a_store_is_replaced_only_on_request_and_only_by_a_whole_one(island, records, tmp_path):
    given, store = records([10.5], [49.5]), tmp_path / "out" / "sites.zarr"
    first = sdm.sample_sites(given, island, n_background=20, store=store)
    expected = sdm.sample_sites(given, island, n_background=20).covariates.a
    with pytest.raises(FileExistsError, match="overwrite=True"):
        sdm.sample_sites(given, island, store=store)
    with pytest.raises(FileExistsError, match="not a store of sites"):
        sdm.sample_sites(given, island, store=store.parent, overwrite=True)
    with pytest.raises(ValueError, match="missing covariates"):
        sdm.sample_sites(records([55], [49.5]), island, store=store, overwrite=True)
    assert_array_equal(first.covariates.a, expected)
    assert len(sdm.sample_sites(given, island, n_background=5, store=store, overwrite=True)) == 6
    assert list(store.parent.iterdir()) == [store]


def test_counts_stay_sparse(raster, records):
    rng = np.random.default_rng(0)
    path = raster("a.tif", np.ones((400, 400), "u1"), at=(10, 50, 0.01, 0.01))
    given = records(*rng.uniform((10, 46), (14, 50), (100_000, 2)).T, np.arange(100_000) % 10_000)
    tracemalloc.start()
    sites = sdm.sample_sites(given, path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (sites.counts.sum(axis=0) == 10).all() and peak < 100e6


def test_a_cluster_of_processes_gives_the_same_sites(
    island, raster, ramp, records, small_chunks, monkeypatch
):
    layers = [
        island,
        raster("b.tif", ramp(24, 24), (10, 50, 2, 2)),
        raster("c.asc", ramp(48, 48), driver="AAIGrid"),
    ]
    cube = sdm.open_covariates(layers, region=(10, 10, 50, 50))
    given = records([10.5, 30.5], [49.5, 20.5])
    expected = sdm.sample_sites(given, cube, n_background=50)
    large = raster("d.tif", [ramp(600, 600)] * 2, (10, 50, 0.1, 0.1), tiled=True)
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster):
        found = sdm.sample_sites(given, cube, n_background=50)
        monkeypatch.setattr(chunk_reading, "CELL_COST", 1)  # so that cells are read one by one
        assert sdm.extract(large, [(10.15, 49.85)]).to_numpy().tolist() == [[601, 601]]
    assert_frame_equal(found.covariates, expected.covariates)


def test_real_records_on_grids_without_a_crs(data_dir):
    folder = data_dir / "norway-grassland"
    classes = [path.stem for path in (folder / "EV_categorical").iterdir()]
    cube = sdm.open_covariates(folder, categorical=classes)
    sites = sdm.sample_sites(folder / "occurrence_PO.csv", cube)
    assert sites.counts.sum() == 1059 and sites.covariates.notna().all(axis=None)
    assert set(sites.covariates.select_dtypes("category")) == set(classes)


def test_records_in_degrees_say_that_a_raster_without_a_crs_is_too(raster, records):
    path = raster("a.tif", np.ones((160, 160), "u1"), at=(200, 80, 0.5, 0.5), crs=None)
    sites = sdm.sample_sites(records([-150], [5], crs=4326), path, n_background=2000)
    assert sites.crs.to_epsg() == 4326
    assert (sites.coords.y < 40).mean() == pytest.approx(0.653, abs=0.03)


def test_points_that_never_met_the_reader_lose_their_absences_and_stray_spaces(island, records):
    given = records([10.5, 11.5, 12.5], [49.5] * 3, ["fox", "fox ", "fox"])
    assert sdm.sample_sites(given, island).counts.sum(axis=0).tolist() == [3]
    sites = sdm.sample_sites(given.assign(presence=[1, 1, 0]), island)
    assert sites.counts.sum() == 2 and sites.dropped.reason.tolist() == ["absent"]


def test_a_geodataframe_is_read_like_any_table(island, records):
    given = records([10.5, 11.5, 0], [49.5, 49.5, 0], ["oak", "oak ", "oak"])
    sites = sdm.sample_sites(given.astype({"species": "category"}), island)
    assert list(sites.species) == ["oak"]
    assert sites.dropped.to_numpy().tolist() == [["oak", "coordinates are 0, 0", 1]]
