from types import SimpleNamespace

import geopandas as gpd
import numpy as np
import pytest
import torch
import xarray as xr

import sdmkit as sdm


@pytest.fixture(scope="module")
def seasons(tmp_path_factory):
    """A Zarr cube of band × season × year per cell, and two species that follow its seasonality."""
    rng = np.random.default_rng(0)
    contrast = rng.normal(size=(12, 14))
    values = rng.normal(0, 0.3, (2, 4, 3, 12, 14))
    values[0] += np.array([1, -1, 1, -1])[:, None, None, None] * contrast
    values[..., 0, 0] = np.nan
    cube = xr.Dataset(
        {"landsat": (("band", "season", "year", "y", "x"), values.astype("f4"))},
        {"y": np.arange(12.0)[::-1], "x": np.arange(14.0)},
    )
    path = tmp_path_factory.mktemp("cube") / "cube.zarr"
    cube.to_zarr(path, consolidated=False)
    rows, columns = np.nonzero(np.abs(contrast) > 0.5)
    records = gpd.GeoDataFrame(
        {"species": np.where(contrast[rows, columns] > 0, "seasonal", "reversed")},
        geometry=gpd.points_from_xy(columns, 11 - rows),
    )
    cube = sdm.open_covariates(path, crs="EPSG:3035")
    sites = sdm.sample_sites(records, cube, background="random")
    return SimpleNamespace(cube=cube, sites=sites, contrast=contrast)


def own_module():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Conv2d(2, 4, 2), torch.nn.Dropout(0.1), torch.nn.ReLU())


@pytest.mark.parametrize("encoder", ["mlp", "resnet18", "own"])
def test_cubes_go_from_zarr_through_fit_save_and_predict(seasons, quick, encoder, tmp_path):
    settings = {
        "mlp": {},
        "resnet18": {"encoder": "resnet18", "steps": 12, "batch_size": 24, "groups_per_step": 1},
        "own": {"encoder": own_module(), "learning_rate": 0.02},
    }[encoder]
    model = quick(**settings).fit(seasons.sites)
    link = model.predict(seasons.cube, "link").compute()
    assert link.dims == ("species", "y", "x")
    assert link.isnull().sum() == 2
    difference = (link.sel(species="seasonal") - link.sel(species="reversed")).to_numpy().ravel()
    assert np.corrcoef(difference[1:], seasons.contrast.ravel()[1:])[0, 1] > 0.6

    model.save(tmp_path / "model")
    loaded = sdm.load_model(tmp_path / "model", encoder=own_module() if encoder == "own" else None)
    window = {"y": slice(2, 4), "x": slice(5, 8)}
    again = loaded.predict(seasons.cube.isel(window), "link")
    np.testing.assert_allclose(again, link.isel(window), atol=1e-4)


def test_a_users_module_is_copied_seeded_and_asked_for_at_loading(seasons, quick, tmp_path):
    module = own_module()
    before = module[0].weight.clone()
    first, second = (quick(encoder=module, n_members=2).fit(seasons.sites) for _ in range(2))
    assert torch.equal(module[0].weight, before)
    np.testing.assert_array_equal(first.predict(seasons.cube), second.predict(seasons.cube))
    first.save(tmp_path / "model")
    with pytest.raises(ValueError, match="encoder="):
        sdm.load_model(tmp_path / "model")
    with pytest.raises(ValueError, match="do not fit"):
        sdm.load_model(tmp_path / "model", encoder=torch.nn.Conv2d(2, 3, 1))


def test_the_resnet_needs_cubes(study, quick):
    with pytest.raises(ValueError, match="extra dimensions"):
        quick(encoder="resnet18").fit(study.sites)
