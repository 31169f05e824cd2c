import numpy as np
import pyproj
import pytest
from affine import Affine
from odc.geo.geobox import GeoBox
from odc.geo.xr import xr_zeros

from sdmkit.data.rasters.areas import cell_areas

EARTH_KM2 = 510_065_621.7


def raster(shape, size, west, north, crs):
    return xr_zeros(GeoBox(shape, Affine(size, 0, west, 0, -size, north), crs), dims=("y", "x"))


def outline_km2(grid, row, column):
    """The geodesic area within a cell's densely sampled outline."""
    step, flat = np.linspace(0, 1, 50), np.zeros(50)
    across, down = np.r_[step, flat + 1, 1 - step, flat], np.r_[flat, step, flat + 1, 1 - step]
    box = grid.odc.geobox
    # No datum, so that PROJ needs no shift grid.
    degrees = "+proj=longlat +ellps=WGS84"
    to_degrees = pyproj.Transformer.from_crs(box.crs.proj, degrees, always_xy=True)
    lon, lat = to_degrees.transform(*(box.affine @ (column + across, row + down)))
    return abs(pyproj.Geod(ellps="WGS84").polygon_area_perimeter(lon, lat)[0]) / 1e6


def test_a_world_grid_sums_to_the_earth():
    world = raster((60, 120), 3, -180, 90, 4326)
    assert float(cell_areas(world).sum()) == pytest.approx(EARTH_KM2, rel=1e-8)


@pytest.mark.parametrize(
    "grid",
    [
        (0.1, 5, 75, 4326),
        (0.1, 0, 60, 4807),  # grads
        (10_000, 0, 12e6, 3857),
        (5000, -1e6, 1e6, 3413),  # across the pole
        (1000, 6e6, 2e6, 2227),  # feet
        (20_000, -5e6, 9e6, "ESRI:54009"),  # its corners are off the globe
    ],
)
def test_cells_have_their_geodesic_area(grid):
    cells = raster((600, 400), *grid)
    areas = cell_areas(cells).to_numpy()
    assert np.isfinite(areas).all()
    for row, column in [(3, 250), (199, 200), (599, 399)]:
        assert areas[row, column] == pytest.approx(outline_km2(cells, row, column), rel=2e-4)


def test_chunks_and_direction_do_not_matter():
    cells = raster((30, 20), 1e5, 0, 9e6, 3857)
    flipped = cell_areas(cells[::-1].chunk(7))
    assert flipped.chunks == cells.chunk(7).chunks
    np.testing.assert_array_equal(flipped[::-1], cell_areas(cells))


def test_without_a_crs_there_is_no_area():
    with pytest.raises(ValueError, match="CRS"):
        cell_areas(raster((3, 3), 1, 0, 0, None))
