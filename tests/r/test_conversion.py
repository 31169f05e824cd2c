"""Objects cross intact, as R itself sees them."""

import subprocess

import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr

import sdmkit as sdm
from sdmkit.r import DismoMaxent, from_r, to_r, write_maxent
from sdmkit.r.transfer import rasters

#: Three layers on a projected grid whose cells, like the grid, are not square.
RASTER = """
  x <- terra::rast(
    nrows = 6, ncols = 9, nlyrs = 3, crs = "EPSG:3035", vals = c(NA, 2:162) + 0,
    extent = terra::ext(4000000, 4009000, 3000000, 3003000), names = c("a", "b", "c")
  )
  saved <- function(x, ending = ".tif", ...) terra::writeRaster(x, tempfile(fileext = ending), ...)
  part <- terra::ext(4002000, 4007000, 3000500, 3002000)
"""
VARIANTS = {
    "in memory": "x",
    "file": "saved(x)",
    "subset": "saved(x)[[c(3, 1)]]",
    "renamed": "setNames(saved(x), c('c', 'température', 'a b'))",
    "window": "x <- saved(x); terra::window(x) <- part; x",
    "window in memory": "terra::window(x) <- part; x",
    "mixed": "w <- saved(x)[[2]]; terra::window(w) <- part; c(terra::crop(x[[1]], part), w)",
    "scaled": "saved(x, datatype = 'INT2S', scale = 0.5, offset = 10)",
    "rescaled": "x <- saved(x); terra::scoff(x) <- cbind(1:3, 5); x",
    "flagged": "x <- saved(x); terra::NAflag(x) <- 60; x",
    "scaled and flagged": "x <- saved(x, scale = 0.5); terra::NAflag(x) <- 60; x",
    "moved": "x <- terra::shift(saved(x), 250, -70); terra::crs(x) <- 'EPSG:3857'; x",
    "grd": "saved(x, '.grd')",
    "raster stack": "raster::stack(terra::sources(saved(x)))[[2:3]]",
}


@pytest.fixture(scope="module")
def world():
    world = sdm.simulate(2, 200, shape=(24, 36), n_layers=3)
    return world, sdm.sample_sites(world.records, world.cube, background="random", n_background=300)


def assert_as_terra_sees_it(R, cube, raster):
    raster = R("if (inherits(x, 'SpatRaster')) x else terra::rast(x)", x=raster)
    assert list(cube.data_vars) == list(R("names(x)", x=raster))
    cells = np.array(R("as.vector(terra::values(x)) + 0", x=raster))
    np.testing.assert_array_equal(cube.to_dataarray().to_numpy().ravel(), cells)
    np.testing.assert_allclose(cube.x, R("terra::xFromCol(x)", x=raster), rtol=1e-12)
    np.testing.assert_allclose(cube.y, R("terra::yFromRow(x)", x=raster), rtol=1e-12)
    theirs = pyproj.CRS(R("terra::crs(x)", x=raster)[0])
    assert theirs.equals(cube.rio.crs.to_wkt(), ignore_axis_order=True)


@pytest.mark.parametrize("variant", VARIANTS)
def test_rasters_from_r(R, variant):
    raster = R(RASTER + VARIANTS[variant])
    assert_as_terra_sees_it(R, from_r(raster), raster)


@pytest.mark.parametrize("file", ["south-up.tif", "cube.nc"])
def test_files_that_terra_turns_over(R, tmp_path, file):
    cube = from_r(R(RASTER + "x"))
    flipped = cube.isel(y=slice(None, None, -1)).drop_encoding().rio.write_crs("EPSG:3035")
    if file.endswith(".nc"):
        flipped.to_netcdf(tmp_path / file)
    else:
        flipped.rio.to_raster(tmp_path / file)
    raster = R("terra::rast(path)", path=str(tmp_path / file))
    assert_as_terra_sees_it(R, from_r(raster), raster)


def test_a_file_is_handed_over_by_path(R):
    from sdmkit.r import session

    raster = R(RASTER + "x <- saved(x)[[c(3, 1)]]; terra::window(x) <- part; x")
    sources = session.call("pack", raster)["sources"]
    assert {source["path"] for source in sources} == set(R("terra::sources(x)", x=raster))
    assert R("terra::window(x)", x=raster)[0]


@pytest.mark.parametrize("most", [2**26, 0], ids=["in memory", "through a file"])
def test_rasters_to_r(R, world, monkeypatch, most):
    monkeypatch.setattr(rasters, "MOST_IN_MEMORY", most)
    cube = world[0].cube
    raster = to_r(cube)
    assert_as_terra_sees_it(R, cube, raster)
    assert R("terra::inMemory(x)", x=raster)[0] == bool(most)
    factors = [bool(layer.attrs.get("categorical")) for layer in cube.values()]
    assert list(R("terra::is.factor(x)", x=raster)) == factors and any(factors)

    truth = world[0].probability().assign_coords(species=["Épicéa commun", "NA"])
    back = from_r(R("x[[2:1]]", x=to_r(truth)))
    assert back.attrs["scale"] == "probability"
    xr.testing.assert_equal(back.drop_vars("spatial_ref"), truth[::-1].drop_vars("spatial_ref"))


def test_tables_cross_intact(R):
    table = R("""data.frame(
        count = c(1L, NA, 3L), `größe` = c(0.1, NA, Inf), seen = c(TRUE, NA, FALSE),
        name = c("Épicéa", NA, "NA"), soil = factor(c("peat", NA, "clay"), c("peat", "x", "clay")),
        cover = ordered(c("low", "high", NA), c("low", "high")),
        day = as.Date(c("1600-03-01", NA, "2024-02-29")),
        time = as.POSIXct(c("2020-07-01 12:00:00.25", NA, "1969-01-01 00:00:00"), "Europe/Paris"),
        row.names = c("a", "b", "c"), check.names = FALSE)""")
    frame = from_r(table)
    assert frame.isna().sum().tolist() == [1] * 8
    first = [1, 0.1, True, "Épicéa", "peat", "low", pd.Timestamp("1600-03-01")]
    assert frame.loc["a"].tolist() == [*first, pd.Timestamp("2020-07-01 10:00:00.25Z")]
    assert frame["name"]["c"] == "NA" and frame["count"].dtype == "Int64"
    assert R("identical(a, b)", a=table, b=to_r(frame))[0]
    assert from_r(R("x[0, ]", x=table)).shape == (0, 8)
    assert R("x$id", x=to_r(pd.DataFrame({"id": [2**60 + 1]})))[0] == str(2**60 + 1)


def test_points_sites_and_deepmaxent_cross(R, world):
    world, sites = world
    points = to_r(world.records)
    for back in (from_r(points), from_r(R("terra::vect(x)", x=points))):
        assert back.geometry.geom_equals(world.records.geometry).all()
        assert back.crs.equals(world.records.crs, ignore_axis_order=True)
        assert list(back["species"]) == list(world.records["species"])
    with pytest.raises(ValueError, match="one point a row"):
        from_r(R("sf::st_buffer(x[1:2, ], 1)", x=points))

    again = from_r(to_r(sites))
    assert repr(again) == repr(sites) and (again.counts != sites.counts).nnz == 0
    model = sdm.DeepMaxent(steps=20, progress=False, random_state=0).fit(sites)
    pd.testing.assert_frame_equal(from_r(to_r(model)).predict(again), model.predict(sites))


def test_r_cells_take_and_give_our_objects(R, world):
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell(user_ns={"cube": world[0].cube, "records": world[0].records})
    shell.run_line_magic("load_ext", "sdmkit.r")
    code = "twice <- cube[[1]] * 2; some <- records[1:5, ]; n <- list(a = 1)"
    shell.run_cell_magic("R", "-i cube,records -o twice,some,n", code)
    (name,) = shell.user_ns["twice"].data_vars
    np.testing.assert_array_equal(shell.user_ns["twice"][name], world[0].cube[name] * 2)
    assert shell.user_ns["some"].geometry.equals(world[0].records.geometry[:5])


def test_maxent_jar_runs_on_the_exported_files(R, world, tmp_path):
    world, sites = world
    soil = next(name for name in world.cube if world.cube[name].attrs.get("categorical"))
    names = {next(iter(world.cube)): f"{soil} depth, é"}
    cube = world.cube.rename(names)
    records = world.records.assign(
        species=world.records.species.cat.rename_categories("../{}".format)
    )
    sites = sdm.sample_sites(records, cube, background="random", n_background=300)
    arguments = write_maxent(tmp_path / "in", sites, cube)
    jar = R("system.file('java', 'maxent.jar', package = 'dismo')")[0]
    flags = ["-z", "-a", "nowarnings", "nopictures", "noplots", "nohinge", "noproduct"]
    command = ["java", "-Djava.awt.headless=true", "-jar", jar, *flags, *arguments]
    subprocess.run([*command, f"outputdirectory={tmp_path}"], check=True, timeout=120)

    written = pd.read_csv(tmp_path / "in" / "names.csv").query("kind == 'species'")
    expected = DismoMaxent(classes="lq").fit(sites).predict(cube)
    for name, stem in zip(written["name"], written["written"], strict=True):
        found = sdm.open_covariates({"map": tmp_path / f"{stem}_layers.asc"})["map"]
        np.testing.assert_allclose(found, expected.sel(species=name), atol=0.01)
        np.testing.assert_allclose(found.y, cube.y)
    with pytest.raises(FileExistsError):
        write_maxent(tmp_path / "in", sites)


def test_maxent_grids_need_square_cells(tmp_path):
    cube = xr.Dataset({"a": (("y", "x"), np.ones((2, 3)))}, {"y": [5, 0], "x": [0, 1, 2]})
    with pytest.raises(ValueError, match="square cells"):
        write_maxent(tmp_path / "in", cube=cube)
    assert not list(tmp_path.iterdir())
