"""Only sdmkit's own output is replaced, and a refused rename loses neither version."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio.shutil
import rioxarray
import xarray as xr
import zarr
from numpy.testing import assert_array_equal

import sdmkit as sdm

RECORDS = pd.DataFrame({"species": ["oak", "ash"], "x": [500.5, 502.5], "y": [501.5, 503.5]})
MINE = xr.Dataset({"mine": ("plot", [1.0, 2.0])})


def layer(value, name="a"):
    coords = {"y": [503.5, 502.5, 501.5], "x": [500.5, 501.5, 502.5, 503.5]}
    return xr.DataArray(np.full((3, 4), value, "f4"), coords, name=name).rio.write_crs(32633)


def sample(value, path):
    options = {"background": "target-group", "store": path, "overwrite": True}
    return sdm.sample_sites(RECORDS, layer(value), **options)


def write(value, path):
    return sdm.write(layer(value), path, overwrite=True)


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def stored_value(path):
    with xr.open_dataset(path, engine="zarr", consolidated=False) as dataset:
        return np.unique(dataset["a"]).item()


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


ADDITIONS = {
    "group": lambda path: MINE.to_zarr(path, group="plots", mode="a", consolidated=False),
    "empty group": lambda path: zarr.open_group(path, use_consolidated=False).create_group("g"),
    "array": lambda path: MINE.to_zarr(path, mode="a", consolidated=False),
    "file": lambda path: Path(path, "notes.txt").write_text("mine"),
    "hidden file": lambda path: Path(path, ".zenodo.json").write_text("mine"),
    "file in an array": lambda path: Path(path, "a", "notes.txt").write_text("mine"),
}


@pytest.mark.parametrize("addition", ADDITIONS)
@pytest.mark.parametrize("store", [write, sample])
def test_a_store_to_which_something_was_added_is_kept(store, addition):
    store(1, "s.zarr")
    ADDITIONS[addition]("s.zarr")
    before = contents(".")
    with pytest.raises(FileExistsError, match="never replaced"):
        store(2, "s.zarr")
    assert contents(".") == before


@pytest.mark.parametrize("group", [None, "plots"])
def test_a_netcdf_file_to_which_something_was_added_is_kept(group):
    MINE.to_netcdf(write(1, "r.nc"), group=group, mode="a")
    with pytest.raises(FileExistsError, match="never replaced"):
        write(2, "r.nc")


def test_rasters_of_other_software_are_kept_but_broken_files_are_not():
    layer(1).rio.to_raster("a.tif")
    layer(1).to_netcdf("a.nc")
    layer(1).to_zarr("a.zarr", zarr_format=2)
    for name in ("a.tif", "a.nc", "a.zarr"):
        with pytest.raises(FileExistsError, match="never replaced"):
            write(2, name)
    for name in ("a.tif", "a.nc"):
        os.truncate(name, 20)
        assert_array_equal(sdm.open_result(write(2, name)), 2)


def behind_two_vrts(name):
    rasterio.shutil.copy(f"NETCDF:{name}:a" if name == "c.nc" else name, "in.vrt", driver="VRT")
    rasterio.shutil.copy("c.tif", "out.vrt", driver="VRT")
    Path("out.vrt").write_text(Path("out.vrt").read_text().replace("c.tif", "in.vrt"))
    return next(iter(sdm.open_covariates("out.vrt").values()))


def through_a_link(name):
    Path(f"link-{name}").symlink_to(name)
    return sdm.open_covariates(f"link-{name}")["a"]


OPENERS = {
    "covariates": lambda name: sdm.open_covariates(name)["a"],
    "result": sdm.open_result,
    "link": through_a_link,
    "vrt": behind_two_vrts,
    "xarray": lambda name: xr.open_dataset(name, chunks={})["a"],
    "cube of xarray": lambda name: sdm.open_covariates(xr.open_dataset(name))["a"],
    "rioxarray": lambda name: rioxarray.open_rasterio(name, chunks=True)[0],
}


@pytest.mark.parametrize(
    ("opener", "name"),
    [
        *((one, f"c.{end}") for one in list(OPENERS)[:3] for end in ("tif", "nc", "zarr")),
        *((one, f"c.{end}") for one in ("xarray", "cube of xarray") for end in ("nc", "zarr")),
        *[("vrt", "c.tif"), ("vrt", "c.nc"), ("rioxarray", "c.tif")],
    ],
)
def test_an_input_is_not_replaced_by_what_is_made_from_it(opener, name):
    write(1, "c.tif")
    write(1, name)
    result = (OPENERS[opener](name) / 2).rename("cloglog").expand_dims(species=["oak"])
    Path("here").symlink_to(".")
    for spelling in (name, f"here/{name}", Path.cwd() / ".." / Path.cwd().name / name):
        with pytest.raises(FileExistsError, match="from which the result is made"):
            sdm.write(result, spelling, overwrite=True)
    with pytest.raises(FileExistsError, match="from which the result is made"):
        sdm.write([layer(3, "b"), result], [name, "other.tif"], overwrite=True)
    assert_array_equal(sdm.open_result(name), 1)
    assert_array_equal(sdm.open_result(sdm.write(result, "other.tif")), 0.5)


@pytest.mark.parametrize("name", ["c.tif", "c.nc", "c.zarr"])
def test_a_map_in_memory_does_not_replace_its_covariates(name):
    world = sdm.simulate(2, 50, shape=(20, 30))
    sdm.write(world.cube, name)
    probability = world.probability(sdm.open_covariates(name)).compute()
    with pytest.raises(FileExistsError, match="holds covariates"):
        sdm.write(probability, name, overwrite=True)
    assert set(sdm.open_covariates(name)) == set(world.cube)


def test_other_ways_to_write_over_an_input():
    layer(1).to_dataframe()[["a"]].to_csv("c.csv")
    sdm.write(layer(1).expand_dims(species=["oak"]), "maps", per_species=True)
    write(1, "c.zarr")
    before = contents(".")
    for source, path in [("c.csv", "c.csv"), ("maps", "maps"), ("c.zarr", "c.zarr/r.zarr")]:
        result = sdm.open_covariates(source).to_dataarray("species")
        with pytest.raises(FileExistsError, match="from which the result is made"):
            sdm.write(result, path, overwrite=True, per_species=path == "maps")
    with pytest.raises(FileExistsError, match="from which the result is made"):
        sdm.write(sdm.open_result("c.zarr")[:2], "c.zarr", overwrite=True)
    with pytest.raises(FileExistsError, match="never replaced"):
        sdm.sample_sites(RECORDS, "c.zarr", store="c.zarr", overwrite=True)
    assert contents(".") == before


def refuse_renames(monkeypatch, name, times):
    """As Windows does while a program has a file open."""
    refused = []

    def refusing(real):
        def rename(source, target, **options):
            if Path(target) == Path(name).absolute() and len(refused) < times:
                refused.append(source)
                raise PermissionError(13, "Access is denied")
            return real(source, target, **options)

        return rename

    monkeypatch.setattr(os, "rename", refusing(os.rename))
    monkeypatch.setattr(os, "replace", refusing(os.replace))
    return refused


@pytest.mark.parametrize("times", [1, 2])
@pytest.mark.parametrize("store", [write, sample])
def test_a_refused_rename_keeps_both_stores_and_says_where(monkeypatch, store, times):
    store(1, "s.zarr")
    refuse_renames(monkeypatch, "s.zarr", times)
    with pytest.raises(PermissionError) as caught:
        store(2, "s.zarr")
    new, old = re.findall(r"(?:lies|is) at (\S+)\. ", str(caught.value))
    assert (stored_value(new), stored_value(old)) == (2, 1)
    assert Path("s.zarr").exists() == (times == 1)
    store(2, "s.zarr")
    assert stored_value("s.zarr") == 2
    assert not Path("s.zarr.partial").exists()


def test_of_two_outputs_the_error_says_which_is_new(monkeypatch):
    paths = sdm.write([layer(1), layer(1)], ["a.tif", "b.tif"])
    refused = refuse_renames(monkeypatch, "b.tif", 1)
    with pytest.raises(PermissionError, match=r"a\.tif is new; \S+b\.tif is still old"):
        sdm.write([layer(2), layer(2)], paths, overwrite=True)
    found = [sdm.open_result(path).mean().compute().item() for path in (*paths, *refused)]
    assert found == [2, 1, 2]


@pytest.mark.parametrize("store", [write, sample])
def test_a_copy_that_lacks_any_file_is_refused_or_whole(store):
    store(1, "s.zarr")
    whole = sdm.open_result("s.zarr").load()
    for number, file in enumerate(contents("s.zarr")):
        copy = Path(shutil.copytree("s.zarr", f"{number}.zarr"))
        copy.joinpath(*file.parts[1:]).unlink()
        try:
            found = sdm.open_result(copy).load()
        except ValueError as error:
            assert "Expected a whole result" in str(error)
        else:
            xr.testing.assert_identical(found, whole)


def test_half_a_cube_is_refused_but_a_copy_by_xarray_may_leave_out_empty_chunks():
    coast = layer(1).where(layer(1).x > 502).chunk(x=2)
    sdm.write(coast, "c.zarr")
    xr.open_zarr("c.zarr").to_zarr("copy.zarr", zarr_format=2)
    assert not Path("copy.zarr/a/0.0").exists()
    assert_array_equal(sdm.open_result("copy.zarr"), coast)
    Path("c.zarr/a/0.1").unlink()
    with pytest.raises(ValueError, match=r"2 chunks in \S+, found 1"):
        sdm.open_covariates("c.zarr")
