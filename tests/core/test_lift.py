import tracemalloc
import weakref
from collections import Counter

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import rioxarray  # noqa: F401  (it adds .rio)
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from sdmkit import simulate
from sdmkit.core.arrays import species_of
from sdmkit.core.lift import map_covariates, map_species
from sdmkit.core.scales import scale_of

SPECIES = ["sum", "difference"]


def combine(columns):
    return np.stack([columns["a"] + columns["b"], columns["a"] - columns["b"]], axis=1)


def lift(data, function=combine, **options):
    options = {"layout": {"a": {}, "b": {}}, "species": SPECIES, "attrs": {"scale": "x"}} | options
    return map_covariates(function, data, **options)


def expected(cube):
    both = xr.concat([cube.a + cube.b, cube.a - cube.b], "species")
    return both.assign_coords(species=SPECIES).transpose("species", ..., "y", "x")


def random_cube(height=12, width=17):
    values = np.random.default_rng(0).random((2, height, width), np.float32)
    values[0, : height // 3] = np.nan
    coords = {"y": -np.arange(height), "x": np.arange(width)}
    return xr.Dataset({"a": (("y", "x"), values[0]), "b": (("y", "x"), values[1])}, coords)


class Watched:
    """A cube that counts its reads, and the most chunks that were alive at once."""

    def __init__(self, cube, chunk):
        self.reads, self.alive, self.most = Counter(), set(), 0
        self.cube = cube.chunk(chunk)
        for name, layer in self.cube.items():
            layer.data = layer.data.map_blocks(
                self.read, name, name=f"{name}-{id(self)}", meta=layer.data._meta
            )

    def read(self, block, name, block_id=None):
        block = block.copy()
        self.reads[name, block_id] += 1
        self.alive.add((name, block_id))
        weakref.finalize(block, self.alive.discard, (name, block_id))
        self.most = max(self.most, len(self.alive))
        return block


def test_tables_are_matched_by_name_and_arrays_by_position():
    table = pd.DataFrame({"b": [1.0], "other": [9], "a": [5.0]}, index=["here"])
    result = lift(table)
    assert result.to_dict("index") == {"here": {"sum": 6, "difference": 4}}
    assert scale_of(result) == "x" and list(species_of(result)) == SPECIES
    with pytest.warns(UserWarning, match="no column names"):
        assert lift(np.array([[5.0, 1]])).tolist() == [[6, 4]]
    with pytest.raises(ValueError, match="Missing covariates: 'b'"):
        lift(table.drop(columns="b"))


cuts = st.lists(st.integers(1, 9), min_size=1, max_size=4).map(tuple)


@given(cuts, cuts, st.integers(1, 20), st.sampled_from([1, 700, 2000]))
def test_any_chunking_and_budget_give_the_same_result(rows, columns, other, copies):
    cube = random_cube(sum(rows), sum(columns))
    chunked = cube.assign(a=cube.a.chunk(y=rows, x=columns), b=cube.b.T.chunk(other))
    with dask.config.set(scheduler="synchronous", num_workers=1):
        result = lift(
            chunked,
            lambda columns: np.tile(combine(columns), copies),
            species=range(2 * copies),
            memory="1MB",
            check=len,
        )
        np.testing.assert_array_equal(result[-2:], expected(cube))
    assert all(len(set(sizes[:-1])) <= 1 and sizes[-1] <= sizes[0] for sizes in result.chunks)


def test_nothing_is_computed_and_the_grid_survives():
    cube = simulate(1, 1, shape=(20, 30)).cube.rename(env3="a", env4="b")
    in_memory = cube.compute()
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        for data in (cube, in_memory):
            result = map_species(np.negative, lift(data, check=pytest.fail), attrs={"scale": "y"})
            assert result.chunks and result.attrs == {"scale": "y"}
            assert result.odc.geobox == cube.odc.geobox and result.rio.crs == cube.rio.crs


def test_a_crs_in_a_data_variable_survives():
    cube = random_cube().rio.write_crs(3035, grid_mapping_name="crs").reset_coords("crs")
    assert lift(cube).rio.crs == "EPSG:3035"


@pytest.mark.parametrize("scheduler", ["synchronous", "threads"])
def test_each_chunk_is_read_once_and_few_are_held(scheduler):
    watched = Watched(random_cube(200, 150), 10)
    first = lift(watched.cube, check=len)
    second = lift(watched.cube, attrs={"scale": "other"}, check=len)
    total = map_species(np.negative, first, attrs={}).sum() + second.sum()
    total.compute(scheduler=scheduler, num_workers=2)
    assert len(watched.reads) == 600 and set(watched.reads.values()) == {1}
    assert watched.most < 100


def test_static_layers_broadcast_against_time_and_are_read_once():
    cube = random_cube()
    cube["a"] = cube.a + xr.DataArray(np.float32([0, 1, 2]), {"time": [2030, 2060, 2090]})
    watched = Watched(cube, {"time": 1, "y": 5, "x": 9})
    xr.testing.assert_equal(lift(watched.cube, check=len).compute(), expected(cube))
    assert set(watched.reads.values()) == {1}


def test_sites_with_dimensions_of_their_own():
    series = xr.DataArray(np.arange(24.0).reshape(2, 4, 3), dims=("band", "site", "month"))
    sites = xr.Dataset({"a": series}, {"x": ("site", [5, 6, 7, 8])}).chunk(site=3, band=1)
    options = {"layout": {"a": {"month": 3, "band": 2}}, "function": lambda c: c["a"][:, 2]}
    result = lift(sites, **options)
    np.testing.assert_array_equal(result, series.isel(month=2))
    assert result.dims == ("species", "site") and result.x.values.tolist() == [5, 6, 7, 8]
    with pytest.raises(ValueError, match=r"dimensions .* at each site"):
        lift(sites.isel(month=[0]), **options)


def test_an_empty_selection_gives_an_empty_result():
    result = lift(random_cube().chunk(5).isel(x=slice(0)), check=pytest.fail)
    assert result.compute().shape == (2, 12, 0)


def test_empty_blocks_are_skipped():
    sites = []

    def counting(values):
        result = combine(values) if isinstance(values, dict) else values
        sites.append(len(result))
        return result

    cube = random_cube(12, 10)
    result = map_species(counting, lift(cube.chunk(y=4), counting), attrs={"scale": "x"})
    xr.testing.assert_equal(result.compute(), expected(cube))
    assert sites == [40] * 4


def test_thousands_of_species_stay_within_the_budget():
    cube = random_cube(150, 150).chunk()
    with dask.config.set(scheduler="threads", num_workers=2):
        result = lift(cube, lambda c: np.tile(combine(c), 1000), species=range(2000), memory="30MB")
        total = map_species(lambda v: v.sum(1, keepdims=True), result, attrs={}, outputs=["n"])
        tracemalloc.start()
        total = total["n"].compute()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 30e6 < result.nbytes / 5
    np.testing.assert_allclose(total, 2000 * cube.a, atol=0.05)


@pytest.mark.parametrize("memory", ["plenty", 2])
def test_a_budget_needs_a_unit(memory):
    with pytest.raises(ValueError, match="'2GB'"):
        lift(random_cube(), memory=memory)


def test_the_check_sees_one_sample_of_valid_cells_from_all_over():
    y, x = np.mgrid[:600, :600].astype(np.float32)
    cube = xr.Dataset({"a": (("y", "x"), y), "b": (("y", "x"), np.where(y % 2, x, np.nan))})
    seen = []
    lift(cube.chunk(50), check=seen.append).compute()
    (sample,) = seen
    assert 4000 < len(sample["a"]) < 5000 and (sample["a"] % 2 == 1).all()
    assert np.histogram2d(sample["a"], sample["b"], 2, [[0, 600]] * 2)[0].min() > 400


@pytest.mark.parametrize("island", [np.s_[:, :], np.s_[:3, :3]])
def test_the_check_gates_every_block_even_on_a_lone_island(island):
    def refuse(columns):
        raise ValueError("wrong units")

    cube = xr.full_like(random_cube(100, 100), np.nan)
    cube.a[island] = cube.b[island] = 1
    result = lift(cube.chunk(10), lambda _: pytest.fail("predicted"), check=refuse)
    with pytest.raises(ValueError, match="wrong units"):
        result[:, :2, :2].compute()


def test_keys_follow_the_model_its_labels_and_the_cube():
    def key(cube, function=combine, **attrs):
        return lift(cube, function, attrs=attrs).data.name

    cube = random_cube()
    assert key(cube, model="m") == key(cube.copy(deep=True), len, model="m")
    others = [key(cube, model="n"), key(cube, model="m", clamped=0), key(cube + 1, model="m")]
    assert len({key(cube, model="m"), key(cube), key(cube, len), *others}) == 6


@pytest.mark.parametrize("chunks", [None, {"species": 1, "x": 5}, {"y": 7}])
def test_map_species_sees_all_species_and_keeps_the_order_of_dimensions(chunks):
    source = expected(random_cube()).transpose("y", "species", "x")
    source = source.chunk(chunks) if chunks else source
    result = map_species(lambda values: values[:, ::-1], source, attrs={})
    assert result.dims == source.dims
    np.testing.assert_array_equal(result, source[:, ::-1])


def test_map_species_makes_small_blocks_of_a_large_raster_chunked_by_species():
    source = xr.DataArray(
        da.zeros((1000, 900, 900), chunks=(1, -1, -1)), dims=("species", "y", "x")
    )
    result = map_species(np.negative, source, attrs={})
    assert result.data.numblocks[0] == 1 and np.prod(result.data.chunksize) * 8 <= 2**26


def test_map_species_on_one_species_a_dataset_and_declared_nodata():
    source = xr.DataArray(np.uint8([[1, 255]]), {"species": ["oak"]}, ("species", "x"), "v")
    source.attrs["_FillValue"] = 255
    for data in (source, source.to_dataset(), source.sel(species="oak")):
        assert list(species_of(data)) == ["oak"]
        result = map_species(np.negative, data, attrs={})
        np.testing.assert_array_equal(result.squeeze(), [-1, np.nan])
    with pytest.raises(ValueError, match="open_result"):
        map_species(np.negative, source.rename(species="band"), attrs={})


def test_declared_nodata_and_scale_are_applied_as_in_training():
    attrs = {"_FillValue": 255, "scale_factor": 0.5, "add_offset": -10}
    cube = xr.Dataset({"t": (("y", "x"), np.array([[40, 255]], "u1"), attrs)})
    found = map_covariates(
        lambda columns: columns["t"][:, None], cube, layout={"t": {}}, species=["a"], attrs={}
    )
    np.testing.assert_array_equal(found, [[[10, np.nan]]])


@pytest.mark.parametrize("chunks", [{}, {"step": 1, "y": 20}, {"step": 5, "x": 20}])
def test_one_step_in_other_units_is_caught_among_many(chunks):
    def check(columns):
        if np.median(columns["t"]) > 200:
            raise ValueError("kelvin")

    def run(values):
        cube = xr.Dataset({"t": (("step", "y", "x"), values)}).chunk(chunks)
        options = {"layout": {"t": {}}, "species": ["a"], "attrs": {}, "check": check}
        return map_covariates(lambda columns: columns["t"][:, None], cube, **options).compute()

    values = np.full((12, 100, 40), 10.0)
    np.testing.assert_array_equal(run(values)[0], values)
    values[7] += 273
    with pytest.raises(ValueError, match="kelvin"):
        run(values)
