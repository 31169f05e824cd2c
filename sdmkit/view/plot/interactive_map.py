"""An interactive map with a species picker, in HTML that needs no network."""

import base64
import io
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.colors import to_hex
from PIL import Image

from sdmkit.core.files import atomic_write
from sdmkit.core.types import FilePath, Names, Predictions
from sdmkit.view.pages import render
from sdmkit.view.plot import style
from sdmkit.view.plot.maps import aspect
from sdmkit.view.plot.pixels import Layers, RecordPoints, as_raster, change_codes, record_positions

#: Shades of a continuous layer. A pixel holds its shade's position plus 1, or 0 if it is missing.
SHADES = 101
MOST_SPECIES = 50


@dataclass(frozen=True, repr=False)
class InteractiveMap:
    """A page that shows itself in a notebook. Its text is ``html``."""

    html: str

    def save(self, path: FilePath, overwrite: bool = False) -> Path:
        """Write the page to one HTML file."""
        with new_page(path, overwrite) as draft:
            draft.write_text(self.html, encoding="utf-8")
        return Path(path).expanduser()

    def __repr__(self) -> str:
        return "<InteractiveMap: show it in a notebook, or .save('map.html')>"

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" style="width: 100%; height: 560px; border: 0"'
        return f'<iframe title="Map" {frame} srcdoc="{escape(self.html)}"></iframe>'


def interactive(
    result: Predictions | Mapping[str, Predictions],
    species: Names = None,
    records: RecordPoints | None = None,
    *,
    max_pixels: int = 600,
) -> InteractiveMap:
    """A map to pan and zoom, with a species picker and the value under the pointer.

    Parameters
    ----------
    result
        A raster of species or a `range_change`; or several by name, such as
        ``{"suitability": suitability, "range": ranges}``, to switch between.
    species
        The names to offer; by default the first fifty.
    records
        Records or ``Sites`` to draw. The page then contains the pixel of each record.
    max_pixels
        A raster with more cells than this on a side is drawn from every n-th cell.
    """
    if isinstance(result, xr.Dataset) or not isinstance(result, Mapping):
        result = {"map": result}
    layers, names = {}, None
    for label, item in result.items():
        if isinstance(item, xr.Dataset) and "stable" in item:
            raster = change_codes(item)
        else:
            raster = as_raster(item)
        if "species" in raster.dims:
            wanted = species if names is None else names
            names = style.few(wanted, raster.get_index("species"), "species", MOST_SPECIES)
            raster = raster.sel(species=list(names))
        layers[str(label)] = Layers.of(raster, max_pixels)
    return InteractiveMap(render("map.html", maps=map_data(layers, records)))


def map_data(layers: Mapping[str, Layers], records: RecordPoints | None) -> dict[str, object]:
    """What the page's script draws: the grid, an image for each layer and species, and records."""
    if not layers:
        raise ValueError("Expected at least one raster to map, found none.")
    first = max(layers.values(), key=lambda layer: len(layer.names))
    grid = first.grid
    for label, layer in layers.items():
        if layer.values.shape[1:] != first.values.shape[1:] or layer.grid.offset_in(grid) != (0, 0):
            raise ValueError(f"Expected all maps on one grid, found {label!r} on another.")
    cells = []
    for rows, columns in [] if records is None else record_positions(records, first.names, grid):
        inside = (rows >= 0) & (rows < grid.height) & (columns >= 0) & (columns < grid.width)
        numbers = rows[inside].astype(int) * grid.width + columns[inside].astype(int)
        cells.append(np.unique(numbers).tolist())
    return {
        "species": [str(name) for name in first.names],
        "shape": [grid.height, grid.width],
        "bounds": grid.bounds,
        "stretch": aspect(grid.in_degrees, *grid.bounds[1::2]) * grid.dy / grid.dx,
        "layers": [{"name": label, **_encode(layer)} for label, layer in layers.items()],
        "records": cells,
    }


def data_url(png: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


@contextmanager
def new_page(path: FilePath, overwrite: bool) -> Iterator[Path]:
    """Claim an HTML file's path, and give a draft that takes its place once it is whole."""
    target = Path(path).expanduser().absolute()
    if target.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"Expected a path that ends in .html, found {os.fspath(path)!r}.")
    with atomic_write(target, overwrite=overwrite) as draft:
        yield draft


def _encode(layers: Layers) -> dict[str, object]:
    classes = layers.classes
    if classes is not None:
        codes, colours, labels = layers.values, list(classes.values()), list(classes)
    else:
        low, high = layers.limits
        codes = np.rint((layers.values - low) / (high - low) * (SHADES - 1)).clip(0, SHADES - 1)
        colours = [to_hex(colour) for colour in colormaps["viridis"](np.linspace(0, 1, SHADES))]
        labels = [f"{value:.3g}" for value in np.linspace(low, high, SHADES)]
    images = []
    for pixels in np.nan_to_num(codes + 1).astype(np.uint8):
        png = io.BytesIO()
        Image.fromarray(pixels).save(png, "png")
        images.append(data_url(png))
    kind = {"classes": classes is not None, "label": layers.label}
    return {**kind, "colours": colours, "labels": labels, "images": images}
