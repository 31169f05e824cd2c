"""Files that sdmkit 0.1.0 stored, on the libraries of its day, open unchanged.

files/format-1/write.py records how they were made. What they should hold is stated here anew.
"""

import zipfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr

import sdmkit as sdm

ARCHIVE = Path(__file__).parent / "files" / "format-1" / "files.zip"
SPECIES = ["Quercus robur", "Æsculus × carnea", "银杏"]
FORMATS = [".tif", ".zarr", ".nc"]
PER_SPECIES = ["-per-species", "-per-species.zarr", "-per-species.nc"]
CENTRES = {
    3035: {
        "y": [2_999_500, 2_998_500, 2_997_500, 2_996_500],
        "x": [4_000_500, 4_001_500, 4_002_500, 4_003_500, 4_004_500],
    },
    4326: {"y": [44.875, 44.625, 44.375, 44.125], "x": [-9.875, -9.625, -9.375, -9.125, -8.875]},
}
RECORDED_CELLS = [0, 2, 3, 7, 9, 11, 14, 18, 19]


def counting(*leading):
    return np.arange(np.prod([*leading, 4, 5])).reshape(*leading, 4, 5)


def on_grid(values, epsg=3035, **labels):
    values = np.array(values, np.float32)
    values[..., 0, 1] = np.nan
    return xr.DataArray(values, labels | CENTRES[epsg], [*labels, "y", "x"])


PRESENCE = on_grid(counting(3) % 7 < 3, species=SPECIES)
LAYERS = {"température": on_grid(counting() / 4 - 2), "soil": on_grid(counting() % 3 * 10)}
RAIN = on_grid(counting(2) ** 2 % 11, season=["wet", "dry"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="module")
def cube():
    layers = xr.Dataset({**LAYERS, "rain": RAIN})
    return sdm.open_covariates(layers, categorical=["soil"], crs="EPSG:3035")


def assert_same_map(found, expected, epsg=3035):
    xr.testing.assert_equal(found.drop_vars("spatial_ref"), expected)
    assert found.dtype == np.float32
    assert pyproj.CRS(found.rio.crs).to_epsg() == epsg
    transforms = {3035: (1000, 0, 4e6, 0, -1000, 3e6), 4326: (0.25, 0, -10, 0, -0.25, 45)}
    assert found.rio.transform()[:6] == transforms[epsg]


@pytest.mark.parametrize("ending", FORMATS + PER_SPECIES)
def test_a_presence_map_keeps_its_nodata(folder, ending):
    found = sdm.open_result(folder / f"presence{ending}")
    assert_same_map(found, PRESENCE)
    assert found.attrs == {"scale": "presence", "sdmkit_version": "0.1.0"}
    sizes = sdm.range_sizes(found)
    np.testing.assert_allclose(sizes["km2"], PRESENCE.sum(["y", "x"]), rtol=1e-6)


@pytest.mark.parametrize("ending", FORMATS + PER_SPECIES)
def test_a_map_keeps_its_extra_dimension(folder, ending):
    found = sdm.open_result(folder / f"years{ending}")
    expected = on_grid(counting(3, 2) / 128, 4326, species=SPECIES, year=[2050, 2090])
    assert_same_map(found, expected, 4326)
    assert found.attrs["scale"] == "probability"


@pytest.mark.parametrize("ending", FORMATS)
def test_more_species_than_are_interleaved_keep_their_order(folder, ending):
    found = sdm.open_result(folder / f"many{ending}")
    species = [f"sp{n}" for n in range(17, 0, -1)]
    assert_same_map(found, on_grid(counting(17) / 512, species=species))
    assert found.attrs["scale"] == "cloglog"


@pytest.mark.parametrize("ending", FORMATS + PER_SPECIES)
def test_a_stored_map_is_on_the_grid_of_a_new_one(folder, cube, ending):
    """Its CRS was spelt out by an older PROJ, from an older EPSG database."""
    stored = sdm.open_result(folder / f"presence{ending}")
    new = (1 - PRESENCE).assign_coords(spatial_ref=cube["spatial_ref"])
    change = sdm.range_change(stored, new.assign_attrs(scale="presence"))
    expected = sdm.range_change(stored, (1 - stored).assign_attrs(scale="presence"))
    xr.testing.assert_equal(change, expected)


@pytest.mark.parametrize("ending", FORMATS + PER_SPECIES)
def test_a_stored_map_is_known_as_ours(folder, ending):
    with pytest.raises(FileExistsError, match="Pass overwrite=True"):
        sdm.write(PRESENCE, folder / f"presence{ending}", per_species=ending in PER_SPECIES)


def test_a_map_in_parquet(folder):
    found = sdm.open_result(folder / "presence.parquet")
    pd.testing.assert_series_equal(
        found["presence"], PRESENCE.to_series().rename("presence"), check_index_type=False
    )
    assert found.attrs["scale"] == "presence"


def test_a_table_in_parquet(folder):
    found = sdm.open_result(folder / "table.parquet")
    expected = pd.DataFrame([[0.25, 0.5, 1], [np.nan] * 3], ["plot A", "plot Ø"], SPECIES)
    pd.testing.assert_frame_equal(found, expected)
    assert found.attrs == {"scale": "probability"}


@pytest.mark.parametrize("reader", ["open_result", "open_covariates"])
@pytest.mark.parametrize("ending", FORMATS)
def test_covariates_keep_their_categorical_layer(folder, ending, reader):
    found = getattr(sdm, reader)(folder / f"cube{ending}")
    assert set(found) == set(LAYERS)
    for name, expected in LAYERS.items():
        assert_same_map(found[name], expected)
    assert [name for name in found if found[name].attrs.get("categorical")] == ["soil"]


def test_a_store_of_sites_holds_their_covariates(folder):
    found = xr.open_zarr(folder / "sites.zarr", consolidated=False)
    rows, columns = (xr.DataArray(index, dims="site") for index in np.divmod(RECORDED_CELLS, 5))
    expected = xr.Dataset({**LAYERS, "rain": RAIN}).isel(y=rows, x=columns).drop_vars(["y", "x"])
    xr.testing.assert_equal(found, expected.transpose("site", ...))
    assert [name for name in found if found[name].attrs.get("categorical")] == ["soil"]


def test_a_store_of_sites_is_known_as_one(folder, cube):
    records = gpd.GeoDataFrame({"species": ["oak"]}, geometry=gpd.points_from_xy([4e6], [3e6]))
    with pytest.raises(FileExistsError, match="Pass overwrite=True"):
        sdm.sample_sites(records, cube, store=folder / "sites.zarr")


@pytest.mark.parametrize(
    ("method", "scale"), [("predict", "cloglog"), ("predict_proba", "probability")]
)
def test_a_model_keeps_giving_its_maps(folder, cube, method, scale):
    """The expected values are those that 0.1.0 predicted before the model was ever reopened."""
    found = getattr(sdm.load_model(folder / "model.sdm"), method)(cube)
    expected = pd.read_csv(folder / "model.csv")[scale].to_numpy().reshape(3, 4, 5)
    assert found["species"].to_numpy().tolist() == sorted(SPECIES)
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-6)
