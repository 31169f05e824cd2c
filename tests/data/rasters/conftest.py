from collections import Counter

import geopandas as gpd
import numpy as np
import pytest
import rasterio
from rasterio.transform import Affine

from sdmkit.data.rasters import chunk_sizes
from sdmkit.data.rasters.layers_gdal import GdalStore


@pytest.fixture
def raster(tmp_path):
    """Write values as a raster. ``at`` is (west, north, dx, dy)."""

    def write(name, values, at=(10, 50, 1, 1), crs="EPSG:4326", tags=None, **profile):
        bands = np.asarray(values).reshape(-1, *np.shape(values)[-2:])
        west, north, dx, dy = at
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        count, height, width = bands.shape
        profile = {"driver": "GTiff", "transform": Affine(dx, 0, west, 0, -dy, north)} | profile
        with rasterio.open(
            path,
            "w",
            count=count,
            height=height,
            width=width,
            dtype=bands.dtype,
            crs=crs,
            **profile,
        ) as file:
            file.write(bands)
            for tag, value in (tags or {}).items():
                setattr(file, tag, value)
        return path

    return write


@pytest.fixture(scope="session")
def ramp():
    """Values that are their cells' numbers."""
    return lambda height, width: np.arange(height * width, dtype="f4").reshape(height, width)


@pytest.fixture(scope="session")
def records():
    def make(x, y, species="a", crs=None):
        points = gpd.points_from_xy(x, y)
        species = np.broadcast_to(np.array(species, object), len(points))
        return gpd.GeoDataFrame({"species": species}, geometry=points, crs=crs)

    return make


@pytest.fixture
def small_chunks(monkeypatch):
    """Cut rasters into chunks of 16 by 16 cells, so that small ones have many."""
    monkeypatch.setattr(chunk_sizes, "CHUNK_CELLS", 256)


@pytest.fixture
def reads(monkeypatch):
    """Counts the reads of each (file, band, top, left), which still take place."""
    seen, read = [], GdalStore._read

    def counted(self, dataset, band, window):
        seen.append((self.path, band, *(part.start for part in window)))
        return read(self, dataset, band, window)

    monkeypatch.setattr(GdalStore, "_read", counted)
    return lambda: Counter(seen)
