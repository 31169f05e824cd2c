import dask
import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
import xarray as xr
from distributed import Client

import sdmkit as sdm
from sdmkit.data.crs import as_wkt
from sdmkit.data.rasters.grids import Grid


def kilometres(lon, lat, to_lon, to_lat):
    pairs = np.broadcast_arrays(np.ravel(lon)[:, None], np.ravel(lat)[:, None], to_lon, to_lat)
    return pyproj.Geod(ellps="WGS84").inv(*pairs)[2] / 1000


@pytest.fixture(scope="module")
def globe():
    coords = Grid(-180, 90, 2, 2, 90, 180, as_wkt(4326)).coords()
    soil = ("y", "x"), np.ones((90, 180), "f4"), {"categorical": 1}
    return xr.Dataset({"heat": soil[:2], "soil": soil}, coords).chunk(50)


@pytest.mark.parametrize("by_species", [True, False])
def test_thinning_by_distance_leaves_no_clash_and_no_gap(by_species):
    rng = np.random.default_rng(0)
    lon, lat = (rng.normal(180, 1, 600) + 180) % 360 - 180, rng.normal(70, 0.3, 600)
    table = pd.DataFrame({"species": rng.choice(["a", "b"], 600), "lon": lon, "lat": lat})
    records = sdm.read_occurrences(table)
    kept = records.index.isin(sdm.thin(records, distance_km=10, by_species=by_species).index)
    rivals = np.equal.outer(*[table.species.to_numpy(str)] * 2) | (not by_species)
    clashes = (kilometres(lon, lat, lon, lat) < 10) & rivals & ~np.eye(600, dtype=bool)
    assert not clashes[kept][:, kept].any()
    assert clashes[~kept][:, kept].any(axis=1).all()


def test_thinning_by_cell_counts_what_it_drops():
    study = sdm.simulate(6, 6000, shape=(80, 80), bias=0, random_state=1)
    study_sites = sdm.sample_sites(study.records, study.cube)
    before = len(study.records), dict(study.records.attrs)
    sites = sdm.sample_sites(sdm.thin(study.records, study.cube), study.cube)
    assert sites.counts.max() == 1
    assert sites.counts.nnz == study_sites.counts.nnz
    assert set(sites.dropped["reason"]) == {"thinned"}
    assert sites.counts.sum() + sites.dropped["records"].sum() == len(study.records)
    assert (len(study.records), study.records.attrs) == before


def test_thinning_needs_a_rule_and_kilometres_need_a_crs():
    table = pd.DataFrame({"species": "a", "x": [500_000, 500_100, 505_000], "y": 5e6})
    with pytest.raises(ValueError, match="neither"):
        sdm.thin(table)
    with pytest.raises(ValueError, match="crs="):
        sdm.thin(table, distance_km=1)
    assert len(sdm.thin(table, distance_km=1, crs=32632)) == 2


def test_a_buffer_reaches_over_the_date_line_and_the_pole(globe):
    points = pd.DataFrame({"lon": [179.2, 20.3], "lat": [10.1, 86.2]})
    with dask.config.set(scheduler=lambda *args, **kwargs: pytest.fail("computed")):
        area = sdm.accessible_area(globe, points, buffer_km=900)
    km = kilometres(*np.meshgrid(globe.x, globe.y), points.lon, points.lat).min(axis=1)
    assert np.array_equal(area["heat"].notnull().values.ravel(), km <= 900)
    assert area["soil"].attrs["categorical"] == 1
    assert sdm.accessible_area(globe, points, buffer_km=1)["heat"].count() == 2


def test_a_polygon_masks_the_cube_on_its_own_grid(globe):
    area = sdm.accessible_area(globe, gpd.GeoSeries([shapely.box(0, 0, 10, 6)], crs=4326))
    assert area.sizes == globe.sizes
    assert area["soil"].count() == area["soil"].sel(x=slice(0, 10), y=slice(6, 0)).count() == 15
    with pytest.raises(ValueError, match="buffer_km"):
        sdm.accessible_area(globe, pd.DataFrame({"lon": [1], "lat": [2]}))


def test_buffers_of_other_points_stay_apart_on_a_cluster(globe):
    first, second = (pd.DataFrame({"lon": [lon], "lat": [11.0]}) for lon in (21.0, 101.0))
    areas = [sdm.accessible_area(globe, points, 1)["heat"] for points in (first, second)]
    with Client(n_workers=1, threads_per_worker=1, dashboard_address=None):
        areas = dask.compute(*areas)
    assert [area.dropna("x", how="all").x.item() for area in areas] == [21, 101]
