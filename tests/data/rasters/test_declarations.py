"""What files say about their classes, valid ranges, directions and axes is followed."""

import json
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio
import rioxarray
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import sdmkit as sdm

nan = np.nan
FINE = (10, 50, 1 / 3, 1 / 3)
CODES = np.random.default_rng(0).choice(np.uint8([1, 4, 255]), (12, 12))
LEGEND = {"1": "water", "4": "forest", "255": "crops"}


def sidecar(path, content):
    band = f'<PAMRasterBand band="1">{content}</PAMRasterBand>'
    path.with_name(f"{path.name}.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")


def attribute_table(fields, rows):
    definitions = [
        f'<FieldDefn index="{i}"><Name>{name}</Name><Type>{kind}</Type><Usage>{use}</Usage>'
        "</FieldDefn>"
        for i, (name, kind, use) in enumerate(fields)
    ]
    cells = ["".join(f"<F>{cell}</F>" for cell in row) for row in rows]
    lines = [f'<Row index="{i}">{row}</Row>' for i, row in enumerate(cells)]
    return f"<GDALRasterAttributeTable>{''.join(definitions + lines)}</GDALRasterAttributeTable>"


@pytest.mark.parametrize("kind", ["vat", "zipped vat", "rat", "names", "tags", "netcdf", "colours"])
def test_classes_that_a_file_declares_are_not_averaged(raster, tmp_path, kind):
    path = raster("cover.tif", CODES, FINE)
    flags = {"flag_values": np.uint8([1, 4, 255]), "flag_meanings": "water forest crops"}
    if "vat" in kind:
        table = pd.DataFrame({"Value": np.int32([1, 4, 255]), "Count": 9, "Class": LEGEND.values()})
        pyogrio.write_dataframe(table, f"{path}.vat.dbf", driver="ESRI Shapefile")
    if kind == "zipped vat":
        with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
            for name in ("cover.tif", "cover.tif.vat.dbf"):
                archive.write(tmp_path / name, name)
        path = tmp_path / "a.zip"
    elif kind == "rat":
        sidecar(path, attribute_table([("value", 0, 0), ("cover", 2, 0)], LEGEND.items()))
    elif kind == "names":
        names = "".join(f"<Category>{LEGEND.get(str(i), '')}</Category>" for i in range(256))
        sidecar(path, f"<CategoryNames>{names}</CategoryNames>")
    elif kind == "tags":
        with rasterio.open(path, "r+") as file:
            file.update_tags(1, **flags | {"flag_values": "{1,4,255}"})
    elif kind == "colours":
        with rasterio.open(path, "r+") as file:
            file.write_colormap(1, {1: (0, 0, 255), 4: (0, 99, 0), 255: (200, 200, 0)})
    elif kind == "netcdf":
        cube = sdm.open_covariates(path, nodata={"cover": None}).astype("u1")
        cube.assign(cover=cube.cover.assign_attrs(flags)).to_netcdf(path := tmp_path / "a.nc")
    like = raster("grid.tif", np.ones((4, 4), "f4"))
    nodata = {"cover": None} if kind == "colours" else None  # only a label shows that 255 is real
    cover = sdm.open_covariates(path, like=like, nodata=nodata).cover
    blocks = CODES.reshape(4, 3, 4, 3).swapaxes(1, 2).reshape(16, 9)
    assert cover.values.ravel().tolist() == [np.bincount(block).argmax() for block in blocks]
    assert json.loads(cover.attrs.get("legend", "{}")) == ({} if kind == "colours" else LEGEND)


def described(raster, values, kind):
    """A layer of ``values`` whose file has a palette, a type or an attribute table."""
    path = raster("a.tif", np.uint8([values, values]))
    colours = np.random.default_rng(0).integers(0, 255, (len(values), 3)).tolist()
    if kind == "ramp":
        colours = [(0, 5 * i + 9, 0) for i in range(len(values))]
    with rasterio.open(path, "r+") as file:
        if kind in ("ramp", "palette"):
            file.write_colormap(1, dict(zip(values, map(tuple, colours), strict=True)))
        elif kind == "thematic":
            file.update_tags(1, LAYER_TYPE="thematic")
    if kind == "counts":
        sidecar(path, attribute_table([("Value", 0, 5), ("Count", 0, 1)], [(v, 2) for v in values]))
    elif kind == "rgb":
        fields = [("Value", 0, 5), ("R", 0, 6), ("G", 0, 7), ("B", 0, 8)]
        rows = [(value, *colour) for value, colour in zip(values, colours, strict=True)]
        sidecar(path, attribute_table(fields, rows))
    elif "{" in kind or kind == "Unclassified":
        rows = [(v, kind.format(v) if "{" in kind or v == 0 else "") for v in values]
        sidecar(path, attribute_table([("Value", 0, 5), ("Label", 2, 2)], rows))
    return path


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        *[(range(41), kind, False) for kind in ("ramp", "counts", "{} m")],
        *[(range(101), kind, False) for kind in ("{}%", "Tree Cover = {}%", "#00{:02x}00", "{}")],
        (range(101), "Unclassified", False),
        (range(12), "ramp", False),
        *[((10, 20, 30), kind, True) for kind in ("counts", "rgb", "thematic", "#00{:02x}00")],
        *[(range(1, 18), kind, True) for kind in ("palette", "rgb", "thematic", "Class {}")],
        *[(range(41), kind, None) for kind in ("palette", "thematic", "Class {}")],
        (range(1, 9), "counts", None),
        (range(9), "Unclassified", None),
    ],
)
def test_classes_are_told_from_quantities(raster, values, kind, expected):
    path = described(raster, list(values), kind)
    if expected is None:
        with pytest.raises(ValueError, match=r"a\.tif.*categorical="):
            sdm.open_covariates(path)
    else:
        assert bool(sdm.open_covariates(path).a.attrs.get("categorical")) == expected
    for choice in (True, False):
        layer = sdm.open_covariates(path, categorical={"a": choice}).a
        assert layer.attrs["categorical"] == choice
        assert_array_equal(layer[0], values)


@pytest.mark.parametrize("units", ["index", "1", "%"])
def test_flags_are_classes_if_they_cover_the_values(tmp_path, units):
    cover, ice = np.uint8([[10, 20, 30, 10]] * 2), np.uint8([[0, 9, 40, 251], [70, 85, 100, 252]])
    layers = {
        name: (("y", "x"), values, {"flag_values": np.uint8(flags), "units": units})
        for name, values, flags in (("cover", cover, [10, 20, 30]), ("ice", ice, [251, 252]))
    }
    xr.Dataset(layers, {"y": [1, 0], "x": range(4)}).to_netcdf(tmp_path / "a.nc")
    cube = sdm.open_covariates(tmp_path / "a.nc")
    assert [layer.attrs.get("categorical") for layer in cube.values()] == [1, None]
    assert_array_equal(cube.cover, cover)
    assert_array_equal(cube.ice, np.where(ice > 100, nan, ice))
    overruled = sdm.open_covariates(tmp_path / "a.nc", categorical={"cover": False})
    assert_array_equal(overruled.cover, cover)


def test_9999_stops_beside_a_declared_nodata_value(raster):
    path = raster("a.tif", np.float32([[0, 30, 9999]]), nodata=-3.4e38)
    with pytest.raises(ValueError, match=r"nodata={'a': 9999}"):
        sdm.open_covariates(path).load()
    assert_array_equal(sdm.open_covariates(path, nodata={"a": 9999}).a, [[0, 30, nan]])


def test_a_class_that_is_called_no_data_is_missing(raster):
    path = raster("cover.tif", np.uint8([[1, 255]]))
    rows = [(1, "forest"), (255, "No Data")]
    sidecar(path, attribute_table([("Value", 0, 5), ("Class", 2, 2)], rows))
    assert_array_equal(sdm.open_covariates(path).cover, [[1, nan]])


def test_counts_ranges_and_shades_do_not_make_classes(raster):
    values = np.arange(100, dtype="u1").reshape(10, 10)
    counted, ranged, shaded, few = (raster(f"{name}.tif", values) for name in "abcd")
    sidecar(counted, attribute_table([("Value", 0, 5), ("Count", 0, 1)], [(1, 1), (2, 1)]))
    fields = [("from", 0, 3), ("to", 0, 4), ("name", 2, 2)]
    sidecar(ranged, attribute_table(fields, [(0, 49, "low"), (50, 99, "high")]))
    for path, n_colours in ((shaded, 101), (few, 5)):
        with rasterio.open(path, "r+") as file:
            file.write_colormap(1, {i: (0, i + 1, 0) for i in range(n_colours)})
    cube = sdm.open_covariates([counted, ranged, shaded, few], categorical={"d": False})
    assert not any(layer.attrs.get("categorical") for layer in cube.values())


@pytest.mark.parametrize(
    "tags", [{"valid_range": "0, 100"}, {"valid_range": "{0,100}"}, {"valid_max": "100"}]
)
@pytest.mark.parametrize("band", [0, 1])
def test_a_valid_range_in_geotiff_tags(raster, tags, band):
    path = raster("lai.tif", np.uint8([[0, 58, 100], [250, 254, 255]]), tags={"scales": [0.1]})
    with rasterio.open(path, "r+") as file:
        file.update_tags(band, **tags)
    for source in (path, rioxarray.open_rasterio(path)):
        assert_allclose(sdm.open_covariates(source).lai, [[0, 5.8, 10], [nan] * 3])


def test_a_range_that_was_copied_from_other_units_is_ignored(raster):
    path = raster("heat.tif", np.float32([[280, 300]]))
    with rasterio.open(path, "r+") as file:
        file.update_tags(1, valid_range="7500, 65535")
    assert_array_equal(sdm.open_covariates(path).heat, [[280, 300]])


@pytest.mark.parametrize(
    "attrs",
    [
        {"valid_range": np.int16([0, 100])},
        {"valid_range": np.int64([0, 100])},
        {"valid_range": np.float32([0, 10])},
        {"flag_values": np.int16([250, 254]), "flag_meanings": "town water"},
    ],
)
@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
def test_fill_codes_of_a_packed_variable(tmp_path, attrs, name):
    layer = ("y", "x"), np.int16([[0, 100], [250, 254]]), attrs | {"scale_factor": 0.1}
    data, path = xr.Dataset({"a": layer}, {"y": [1, 0], "x": [0, 1]}), tmp_path / name
    data.to_netcdf(path) if name == "a.nc" else data.to_zarr(path, consolidated=False)
    assert_allclose(sdm.open_covariates(path).a, [[0, 10], [nan, nan]])
    sdm.write(sdm.open_covariates(path), tmp_path / "again.nc")
    assert "categorical" not in sdm.open_covariates(tmp_path / "again.nc").a.attrs
    if name == "a.nc":
        with xr.open_dataset(path) as opened:
            assert_allclose(sdm.open_covariates(opened).a, [[0, 10], [nan, nan]])
            assert sdm.open_covariates(opened + 273).a[0].count() == 2


@pytest.mark.parametrize(
    ("name", "pair", "expected"),
    [
        ("aspect", (350, 20), 5),
        ("Aspect_30m", (-170, 160), 175),
        ("wind_dir", (6.2, 0.3), 0.3 - (0.3 + 2 * np.pi - 6.2) / 2),
        ("melt_doy", (360, 15), 5),
        ("aspect", (-1, 200), 200),
        ("aspect_sin", (-100, 100), 0),
        ("aspect", (-1, 0.5), -0.25),
        ("rain", (350, 20), 185),
        ("aspect_deg", (300, 20), 340),
        ("aspect_srtm", (350, 20), 5),
        ("soil_bearing_capacity", (20, 300), 160),
        ("bearing_capacity", (10, 350), 180),
        ("aspect_sd", (5, 200), 102.5),
        ("snowmelt_doy", (20, 230), 125),
    ],
)
def test_directions_are_averaged_round_the_circle(raster, name, pair, expected):
    path = raster(f"{name}.tif", np.tile(np.float32(pair), (4, 2)), (10, 50, 0.5, 0.5))
    cube = sdm.open_covariates(path, like=raster("grid.tif", np.ones((2, 2), "f4")))
    assert_allclose(cube[name], expected, atol=1e-3)


def test_a_layer_that_may_hold_directions_stops(raster):
    path = raster("sd_aspect.tif", np.tile(np.float32([5, 200]), (4, 2)), (10, 50, 0.5, 0.5))
    like = raster("grid.tif", np.ones((2, 2), "f4"))
    with pytest.raises(ValueError, match=r"sd_aspect\.tif.*mapping"):
        sdm.open_covariates(path, like=like).load()
    assert_allclose(sdm.open_covariates({"spread": path}, like=like).spread, 102.5)


def test_directions_are_interpolated_round_the_circle(raster):
    path = raster("aspect.tif", np.float32([[350, 10]] * 2))
    like = raster("grid.tif", np.ones((4, 4), "f4"), (10, 50, 0.5, 0.5))
    assert_allclose(sdm.open_covariates(path, like=like).aspect[0], [350, 355, 5, 10], atol=0.1)


@pytest.mark.parametrize(
    "word", ["-nan", "NaN", "NAN", "-nan(ind)", "-1.#IND", "1.#QNAN0", "-inf", "Infinity", "--"]
)
@pytest.mark.parametrize("header", ["", "NODATA_value {}\r\n"])
def test_every_spelling_of_nan_in_a_text_grid(tmp_path, word, header):
    text = "ncols 3\nnrows 2\nxllcorner 9\nyllcorner 9\ncellsize 1\n" + header + "{} 0 7\n7 {} 7\n"
    (tmp_path / "a.asc").write_text(text.replace("{}", word))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(tmp_path / "a.asc", "a.asc")
    for name in ("a.asc", "a.zip"):
        assert_array_equal(sdm.open_covariates(tmp_path / name).a, [[nan, 0, 7], [7, nan, 7]])


@pytest.mark.parametrize(
    "cells",
    ["NODATA_value NA\n0 1\n2 3", "NA 1\n2 3", "1 #N/A\n2 3", "1 2\n3 ?", "1 . \n2 3", "1 -\n2 3"],
)
def test_other_words_in_a_text_grid_stop(tmp_path, cells):
    (tmp_path / "a.asc").write_text(
        f"ncols 2\nnrows 2\nxllcorner 9\nyllcorner 9\ncellsize 1\n{cells}"
    )
    with pytest.raises(ValueError, match=r"numbers in .*a\.asc"):
        sdm.open_covariates(tmp_path / "a.asc").load()


@pytest.mark.parametrize("axis", [np.arange(4.0), np.arange(1.0, 5), np.arange(-2, 0, 0.5)])
def test_axes_that_are_no_places(axis):
    rows, cols = np.mgrid[:4, :4]
    data = xr.Dataset({"a": (("y", "x"), 4.0 * rows + cols)}, {"y": axis, "x": axis})
    lon, lat = 20 + cols + 0.3 * rows, 50 + rows - 0.3 * cols
    with pytest.raises(ValueError, match=r"curvilinear.*nav_lon"):
        sdm.open_covariates(data.assign(nav_lon=(("y", "x"), lon), nav_lat=(("y", "x"), lat)))
    beside = data.assign_coords(lon=("x", [20, 21, 22, 23]), lat=("y", [50, 51, 52, 53]))
    assert sdm.extract(beside, [(21, 52)]).a.item() == 9
    own = data.assign(lon=data.x + 0 * data.a, lat=data.y + 0 * data.a)
    assert list(sdm.open_covariates(own)) == ["a", "lon", "lat"]


@pytest.mark.parametrize(("cube_crs", "bias_crs"), [("EPSG:4326", None), (None, "EPSG:4326")])
def test_a_bias_file_and_a_cube_share_their_crs(raster, ramp, records, cube_crs, bias_crs):
    cube = raster("a.tif", ramp(6, 6), crs=cube_crs)
    bias = raster("bias.tif", np.ones((2, 2), "f4"), (12.2, 48.1, 1, 1), crs=bias_crs)
    sites = sdm.sample_sites(records([10.5], [49.5]), cube, background=bias, n_background=99)
    assert set(sites.covariates.a) == {0, 14, 15, 20, 21}


CAPPED = """
import resource, sys, pandas as pd, pytest, sdmkit as sdm
huge, globe, small = sys.argv[1:]
sdm.open_covariates(small).load()
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
for options in ({"source": huge}, {"source": small, "like": huge}):
    with pytest.raises(ValueError, match="at most .* found 6,000,000 by 8,000,000"):
        sdm.open_covariates(**options)
assert sdm.open_covariates(huge, region=(10, 49.99, 10.01, 50)).sizes == {"y": 1000, "x": 1000}
assert sdm.open_covariates(globe).sizes["x"] == 1_440_000
records = pd.DataFrame({"species": "a", "x": [10.5], "y": [49.5]})
with pytest.raises(ValueError, match="n_background of at most"):
    sdm.sample_sites(records, small, background=small, n_background=10**8)
with pytest.raises(ValueError, match="n_background of at most"):
    sdm.sample_sites(records, globe, n_background=10**8)
assert len(sdm.sample_sites(records, small, background="random", n_background=10**8)) == 16
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the limit on memory.")
def test_absurd_sizes_are_refused_before_they_fill_memory(raster, ramp, tmp_path):
    grids = {
        "huge.vrt": (8_000_000, 6_000_000, "10,1e-5,0,50,0,-1e-5"),
        "globe.vrt": (1_440_000, 720_000, "-180,0.00025,0,90,0,-0.00025"),
    }
    for name, (width, height, transform) in grids.items():
        (tmp_path / name).write_text(
            f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}"><SRS>EPSG:4326</SRS>'
            f'<GeoTransform>{transform}</GeoTransform><VRTRasterBand dataType="Byte" band="1"/>'
            "</VRTDataset>"
        )
    paths = [*(tmp_path / name for name in grids), raster("a.tif", ramp(4, 4))]
    subprocess.run([sys.executable, "-c", CAPPED, *paths], check=True, timeout=300)
