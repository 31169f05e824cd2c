import csv
import json
import re

import dask
import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray
import xarray as xr
from affine import Affine
from hypothesis import given, settings
from hypothesis import strategies as st

import sdmkit as sdm
from sdmkit.analysis.maps.richness import range_sizes, richness
from sdmkit.data.results.names import safe_names

NAMES = ["Abies alba", "Erica × darleyensis", '=a/b, "c" <&>']
ENDINGS = [".zarr", ".tif", ".nc"]
every_format = pytest.mark.parametrize("ending", ENDINGS)


@pytest.fixture(scope="module")
def study():
    return sdm.simulate(3, 10, shape=(45, 70))


@pytest.fixture(scope="module")
def probability(study):
    values = study.probability().compute().assign_coords(species=NAMES)
    return values.assign_attrs(model="0123e4").chunk(y=20, x=32)


@pytest.fixture(scope="module")
def ranges(probability):
    return sdm.MaxExp().transform(probability)


def assert_same(found, expected):
    assert found.rio.crs == expected.rio.crs
    xr.testing.assert_equal(found.drop_vars("spatial_ref"), expected.drop_vars("spatial_ref"))


@pytest.mark.parametrize("ending", [*ENDINGS, ""])
def test_results_come_back_lazy_and_labelled(tmp_path, probability, ranges, ending):
    for result in (probability, ranges):
        path = sdm.write(result, tmp_path / f"{result.name}{ending}", per_species=not ending)
        with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
            found = sdm.open_result(path)
        assert found.chunks and found.dtype == np.float32
        assert found.attrs == {**result.attrs, "sdmkit_version": sdm.__version__}
        assert_same(found, result)
    assert len(list(tmp_path.iterdir())) == 2


@every_format
def test_gdal_sees_the_grid_and_nodata_of_a_flipped_slice(tmp_path, ranges, ending):
    part = ranges[:, 4:40:2, 7:]
    with rasterio.open(sdm.write(part[:, ::-1].T, tmp_path / f"r{ending}")) as file:
        assert (file.crs, file.nodata, file.dtypes[0]) == ("EPSG:3035", 255, "uint8")
        assert file.xy(0, 0) == (part.x[0], part.y[0]) and file.res == (1000, 2000)
        np.testing.assert_array_equal(file.read(), part.fillna(255))
        named = json.loads(file.tags()["NC_GLOBAL#sdmkit_species"]) if ending == ".nc" else None
        assert (named or list(file.descriptions)) == NAMES


@pytest.mark.parametrize("ending", [".zarr", ".nc"])
def test_species_can_be_variables(tmp_path, ranges, ending):
    ranges = ranges.assign_coords(species=["x", "Abies alba", "a/b"])
    path = sdm.write(ranges, tmp_path / f"r{ending}", per_species=True)
    with xr.open_dataset(path) as plain:
        assert set(plain) == {"x_2", "Abies_alba", "a_b"} and plain["a_b"].long_name == "a/b"
    assert_same(sdm.open_result(path), ranges)
    assert sdm.open_result(path).attrs == {**ranges.attrs, "sdmkit_version": sdm.__version__}


@every_format
def test_plain_xarray_sees_the_scale_and_the_sea(tmp_path, ranges, ending):
    path = sdm.write(ranges, tmp_path / f"r{ending}")
    found = xr.open_dataarray(path, engine="rasterio" if ending == ".tif" else None)
    assert found.attrs["scale"] == "presence" and found.rio.crs == "EPSG:3035"
    np.testing.assert_array_equal(found, ranges)


@pytest.mark.parametrize(("n_species", "interleave"), [(2, "PIXEL"), (17, "BAND")])
def test_a_geotiff_has_named_bands_and_true_overviews_before_its_data(
    tmp_path, n_species, interleave
):
    values = np.random.default_rng(0).integers(2, size=(n_species, 1300, 40)).astype(bool)
    coords = {"species": [f"é{i}" for i in range(n_species)], "y": -np.arange(1300), "x": range(40)}
    path = sdm.write(xr.DataArray(values, coords).chunk(y=333), tmp_path / "r.tif")
    with rasterio.open(path) as file:
        assert list(file.descriptions) == coords["species"] and file.overviews(1) == [2, 4]
        assert file.profile["compress"] == "deflate"
        structure = file.tags(ns="IMAGE_STRUCTURE")
        assert (structure.get("LAYOUT"), structure["INTERLEAVE"]) == ("COG", interleave)
        headers, starts = (
            [int(file.get_tag_item(item, "TIFF", bidx=1, ovr=level)) for level in (None, 0, 1)]
            for item in ("IFD_OFFSET", "BLOCK_OFFSET_0_0")
        )
    assert max(headers) < starts[2] < starts[1] < starts[0]
    with rasterio.open(path, overview_level=1) as file:
        np.testing.assert_array_equal(file.read(), values[:, ::4, ::4])


@pytest.mark.parametrize("compression", ["deflate", "zstd", "none"])
@pytest.mark.parametrize("shape", [(1, 1), (3, 1027), (515, 513)])
def test_a_geotiff_of_any_size_has_the_compression_asked_for(tmp_path, compression, shape):
    values = np.random.default_rng(0).random(shape, np.float32)
    result = xr.DataArray(values, {"y": -np.arange(shape[0]), "x": np.arange(shape[1])})
    result = result.rio.write_crs(3035).rio.write_transform(Affine(1, 0, -0.5, 0, -1, 0.5))
    with rasterio.open(sdm.write(result, tmp_path / "r.tif", compression=compression)) as file:
        assert file.profile.get("compress", "none") == compression
        np.testing.assert_array_equal(file.read(1), values)


def test_a_crs_that_geotiff_cannot_hold_lies_beside_the_file(tmp_path, ranges):
    rotated = "+proj=ob_tran +o_proj=longlat +o_lat_p=39.25 +o_lon_p=0 +lon_0=18 +datum=WGS84"
    result = ranges.assign_coords(y=ranges.y / 1e6, x=ranges.x / 1e6).rio.write_crs(rotated)
    with rasterio.open(sdm.write(result, tmp_path / "r.tif")) as file:
        assert file.crs == result.rio.crs
    assert sorted(path.name for path in tmp_path.iterdir()) == ["r.tif", "r.tif.aux.xml"]


@pytest.mark.parametrize("name", ["my map", "a:b", 'the "best"', "été"])
def test_a_zarr_array_of_any_name_is_written(tmp_path, ranges, name):
    path = sdm.write(ranges.rename(name), tmp_path / "r.zarr")
    assert_same(sdm.open_result(path), ranges)
    with rasterio.open(path) as file:
        assert list(file.descriptions) == NAMES


cuts = st.lists(st.integers(2, 40), min_size=1, max_size=3).map(tuple)


@settings(max_examples=12)
@given(cuts, cuts, cuts, st.sampled_from([*ENDINGS, ""]))
def test_any_chunking_is_stored_alike(tmp_path_factory, species, rows, columns, ending):
    chunks = {"species": species if ending else species[:1], "y": rows, "x": columns}
    coords = {dim: np.arange(sum(sizes)) for dim, sizes in chunks.items()}
    values = np.random.default_rng(0).random([len(axis) for axis in coords.values()], np.float32)
    result = xr.DataArray(values, {**coords, "y": -coords["y"]})
    path = tmp_path_factory.mktemp("any") / f"r{ending}"
    found = sdm.open_result(sdm.write(result.chunk(chunks), path, per_species=not ending))
    xr.testing.assert_equal(found.drop_vars("spatial_ref"), result)


@every_format
def test_extra_dimensions_and_a_lone_species_survive(tmp_path, ranges, ending):
    time = pd.Index(pd.to_datetime(["2030", "2060"]), name="time")
    both = xr.concat([ranges, 1 - ranges], time).transpose("species", ...)
    both = both.assign_coords(lead=time.to_series().diff().fillna(pd.Timedelta(0)).to_xarray())
    for name, result in {"both": both, "one": both.isel(species=1, time=0)}.items():
        assert_same(sdm.open_result(sdm.write(result, tmp_path / f"{name}{ending}")), result)


@every_format
def test_years_before_the_present_stay_numbers(tmp_path, ranges, ending):
    time = xr.Variable("time", [-20_000, 0], {"units": "years since 1950-01-01"})
    past = ranges.expand_dims(time=2, axis=1).assign_coords(time=time)
    assert_same(sdm.open_result(sdm.write(past, tmp_path / f"r{ending}")), past)


@every_format
def test_a_cube_keeps_its_categories(tmp_path, study, ending):
    cube = study.cube.assign(soil=study.cube["soil"].astype(float) + 2**30)
    path = sdm.write(cube, tmp_path / f"cube{ending}")
    for found in (sdm.open_result(path), sdm.open_covariates(path)):
        assert_same(found, cube)
        assert [name for name in found if found[name].attrs.get("categorical")] == ["soil"]


@every_format
def test_bytes_and_floats_share_a_file(tmp_path, ranges, ending):
    both = xr.Dataset({"ranges": ranges, "count": richness(ranges) * 300})
    assert_same(sdm.open_result(sdm.write(both, tmp_path / f"r{ending}")), both)


@pytest.mark.parametrize("ending", [".zarr", ".nc"])
def test_sites_and_sums_are_stored(tmp_path, ranges, ending):
    sites = ranges.isel(x=xr.DataArray([1, 9], dims="site"), y=xr.DataArray([2, 7], dims="site"))
    for i, result in enumerate([sites, range_sizes(ranges), range_sizes(ranges[0])]):
        found = sdm.open_result(sdm.write(result, tmp_path / f"{i}{ending}"))
        xr.testing.assert_equal(found, result)


def test_declared_nodata_never_becomes_a_value(tmp_path, ranges):
    raw = rioxarray.open_rasterio(sdm.write(ranges, tmp_path / "r.tif"))
    np.testing.assert_array_equal(sdm.open_result(sdm.write(raw, tmp_path / "r.zarr")), ranges)


def test_a_stale_presence_label_is_not_rounded_away(tmp_path, ranges):
    with pytest.raises(ValueError, match=r"Expected 0, 1 or NaN .* found 0.5"):
        sdm.write((ranges / 2).assign_attrs(scale="presence"), tmp_path / "r.zarr")
    assert_same(sdm.open_result(sdm.write(ranges, tmp_path / "r.zarr")), ranges)


def test_several_results_share_one_pass(tmp_path, probability):
    reads = []

    def read(block):
        reads.append(block.shape)
        return block

    data = probability.data.map_blocks(read, name="read", meta=probability.data._meta)
    ranges = sdm.MaxExp().transform(probability.copy(data=data))
    paths = [tmp_path / name for name in ("r.zarr", "n.tif", "s.csv")]
    sdm.write([ranges, richness(ranges), range_sizes(ranges)], paths)
    assert len(reads) == data.npartitions
    np.testing.assert_array_equal(sdm.open_result(paths[1]), ranges.sum("species", skipna=False))
    np.testing.assert_allclose(pd.read_csv(paths[2])["km2"], ranges.sum(["y", "x"]))


@given(st.lists(st.text() | st.sampled_from(["a", "A", "a_2", "..", "con", "-rf", "é" * 300])))
def test_file_names_are_safe_and_distinct(species):
    names = safe_names(species)
    assert len({name.casefold() for name in names}) == len(species)
    assert all(re.fullmatch(r"\w[\w.-]*", name) and len(name.encode()) < 230 for name in names)
    assert "con" not in names


def test_names_stay_text_in_a_csv(tmp_path):
    names = pd.Index(["=1+1", "@x", "Érica, sp."], name="species")
    table = pd.DataFrame({"-a": [-1.5, 2, np.nan], "b": pd.Categorical(["+1", "x", None])}, names)
    before = table.copy()
    with sdm.write(table, tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [
            ["species", "'-a", "b"],
            ["'=1+1", "-1.5", "'+1"],
            ["'@x", "2.0", "x"],
            ["Érica, sp.", "", ""],
        ]
    pd.testing.assert_frame_equal(table, before)


def test_parquet_keeps_a_tables_scale(tmp_path):
    table = pd.DataFrame({"oak": [0.5]})
    table.attrs["scale"] = "cloglog"
    assert sdm.open_result(sdm.write(table, tmp_path / "t.parquet")).attrs == {"scale": "cloglog"}


def test_mistakes_are_refused_before_any_work(tmp_path, ranges):
    mistakes = {
        "ends in one of": (ranges, tmp_path / "r.png"),
        "found ndarray": (np.zeros(3), tmp_path / "r.tif"),
        "for a data frame": (pd.DataFrame(), tmp_path / "r.tif"),
        "Expected a grid": (range_sizes(ranges), tmp_path / "r.tif"),
        "evenly spaced": (ranges[:, [0, 1, 5]], tmp_path / "r.tif"),
        "values to write": (ranges[:, :0], tmp_path / "r.zarr"),
        "no slash": (ranges.rename("../x"), tmp_path / "r.zarr"),
        "a different path": ([ranges, ranges], [tmp_path / "r.nc"] * 2),
        "a path for each": ([ranges, ranges], tmp_path / "r.nc"),
    }
    for message, arguments in mistakes.items():
        with pytest.raises(ValueError, match=message):
            sdm.write(*arguments)
    assert not list(tmp_path.iterdir())


def test_bands_that_other_software_changed_are_not_mislabelled(tmp_path, ranges):
    path = sdm.write(ranges, tmp_path / "r.tif")
    rasterio.shutil.copy(f"vrt://{path}?bands=3,1", tmp_path / "two.tif")
    assert_same(sdm.open_result(tmp_path / "two.tif"), ranges[[2, 0]])


def test_newer_broken_and_absent_files_get_clear_errors(tmp_path, ranges):
    folder = sdm.write(ranges, tmp_path / "maps", per_species=True)
    (folder / "sdmkit.json").write_text(json.dumps({"sdmkit_format": 2}))
    with pytest.raises(ValueError, match="found 2"):
        sdm.open_result(folder)
    for ending in ENDINGS:
        (tmp_path / f"r{ending}").write_text("no raster")
        with pytest.raises(ValueError, match="Expected a whole result"):
            sdm.open_result(tmp_path / f"r{ending}")
    with pytest.raises(FileNotFoundError):
        sdm.open_result(tmp_path / "absent.zarr")


def test_writing_leaves_gdals_settings_alone(tmp_path, ranges):
    before = rasterio.env.get_gdal_config("GDAL_CACHEMAX")
    sdm.write(ranges, tmp_path / "maps", per_species=True)
    assert rasterio.env.get_gdal_config("GDAL_CACHEMAX") == before


def test_an_empty_map_is_pointed_out(tmp_path, ranges, recwarn):
    sdm.write(ranges.where(ranges.x == ranges.x[40]) * 0, tmp_path / "absent.zarr")
    assert not [warning for warning in recwarn if "missing" in str(warning.message)]
    with pytest.warns(UserWarning, match=r"Every cell of 'presence' in .*r\.zarr is missing"):
        sdm.write(ranges.where(False), tmp_path / "r.zarr")
