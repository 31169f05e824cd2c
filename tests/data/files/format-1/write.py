"""The script that wrote this folder, kept as a record: ``python write.py FOLDER``.

It ran at commit e542462 (sdmkit 0.1.0), on Python 3.11 and that commit's constraints.txt:
xarray 2026.9.0, zarr 3.1.6, numcodecs 0.16.6, rasterio 1.4.4 with GDAL 3.10.3, pyproj 3.7.2 with
PROJ 9.5.1, NumPy 2.4.6 and torch 2.13.0. Never write the files anew: they stand for those that
users have stored.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rioxarray  # noqa: F401
import xarray as xr

import sdmkit as sdm

SPECIES = ["Quercus robur", "Æsculus × carnea", "银杏"]


def on_grid(values, crs="EPSG:3035", **labels):
    """Four rows and five columns, of which the second cell in the first row is sea."""
    values = np.array(values, np.float32)
    values[..., 0, 1] = np.nan
    west, north, step = (4_000_000, 3_000_000, 1000) if crs == "EPSG:3035" else (-10, 45, 0.25)
    centres = {"y": north - step * (np.arange(4) + 0.5), "x": west + step * (np.arange(5) + 0.5)}
    return xr.DataArray(values, labels | centres, [*labels, "y", "x"]).rio.write_crs(crs)


def counting(*leading):
    return np.arange(np.prod([*leading, 4, 5])).reshape(*leading, 4, 5)


def write_results(folder):
    presence = on_grid(counting(3) % 7 < 3, species=SPECIES).assign_attrs(scale="presence")
    many = on_grid(counting(17) / 512, species=[f"sp{n}" for n in range(17, 0, -1)])
    years = on_grid(counting(3, 2) / 128, "EPSG:4326", species=SPECIES, year=[2050, 2090])
    results = {
        "presence": presence,
        "many": many.assign_attrs(scale="cloglog"),
        "years": years.assign_attrs(scale="probability"),
    }
    for name, result in results.items():
        for ending in ".tif", ".zarr", ".nc":
            sdm.write(result, folder / f"{name}{ending}")
        if name != "many":
            for ending in "", ".zarr", ".nc":
                sdm.write(result, folder / f"{name}-per-species{ending}", per_species=True)
    sdm.write(presence, folder / "presence.parquet")
    table = pd.DataFrame([[0.25, 0.5, 1], [np.nan] * 3], ["plot A", "plot Ø"], SPECIES)
    table.attrs["scale"] = "probability"
    sdm.write(table, folder / "table.parquet")


def write_covariates_sites_and_model(folder):
    layers = {"température": on_grid(counting() / 4 - 2), "soil": on_grid(counting() % 3 * 10)}
    cube = sdm.open_covariates(xr.Dataset(layers), categorical=["soil"])
    for ending in ".tif", ".zarr", ".nc":
        sdm.write(cube, folder / f"cube{ending}")

    rain = on_grid(counting(2) ** 2 % 11, season=["wet", "dry"])
    cube = sdm.open_covariates(xr.Dataset({**layers, "rain": rain}), categorical=["soil"])
    rows, columns = np.divmod([0, 2, 3, 7, 9, 11, 14, 18, 19], 5)
    places = gpd.points_from_xy(cube.x[columns], cube.y[rows], crs="EPSG:3035")
    records = gpd.GeoDataFrame({"species": np.repeat(SPECIES, 3)}, geometry=places)
    sites = sdm.sample_sites(records, cube, background="target-group", store=folder / "sites.zarr")

    # The model in tests/model/files has neither an extra dimension nor categories as codes.
    settings = {"width": 4, "n_members": 2, "steps": 100, "learning_rate": 0.03}
    model = sdm.DeepMaxent(**settings, weight_decay=1e-3, random_state=0).fit(sites)
    model.save(folder / "model.sdm")
    predicted = {"cloglog": model.predict(cube), "probability": model.predict_proba(cube)}
    table = xr.Dataset(predicted).drop_vars("spatial_ref").to_dataframe(["species", "y", "x"])
    table.to_csv(folder / "model.csv")


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        write_results(Path(scratch))
        write_covariates_sites_and_model(Path(scratch))
        shutil.make_archive(target / "files", "zip", scratch)
