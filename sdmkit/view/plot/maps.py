"""Maps on matplotlib axes."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, TwoSlopeNorm
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from matplotlib.typing import ColorType

from sdmkit.analysis.maps.richness import richness as sum_species
from sdmkit.analysis.samples import require_sites, some_rows
from sdmkit.analysis.scoring.folds import Folds, as_splits
from sdmkit.core.names import require_names
from sdmkit.core.scales import require_presence_scale
from sdmkit.core.types import Names, Predictions
from sdmkit.data.sites.positions import site_points
from sdmkit.data.sites.sites import Sites
from sdmkit.view.plot import style
from sdmkit.view.plot.pixels import (
    Layers,
    RecordPoints,
    as_raster,
    change_codes,
    coarsen,
    record_positions,
)

MOST_POINTS = 50_000
MARKERS = "o^vsD"


def suitability(
    predicted: Predictions,
    species: Names = None,
    records: RecordPoints | None = None,
    *,
    ax: style.Panels | None = None,
    max_pixels: int = 800,
) -> Axes | np.ndarray:
    """Map suitability, probability, spread or any other layer, a panel for each species.

    Parameters
    ----------
    predicted
        A raster, which may be lazy and of any size.
    species
        A name or names; by default the first twelve.
    records
        Records or ``Sites``, whose points are drawn on each species' map.
    ax
        Axes for each panel; by default those of a new figure.
    max_pixels
        A raster with more cells than this on a side is drawn from every n-th cell.

    Returns
    -------
    The axes, or an array of them if there are several panels.
    """
    return _species_maps(as_raster(predicted), species, records, ax, max_pixels)


def ranges(
    presence: Predictions,
    species: Names = None,
    records: RecordPoints | None = None,
    *,
    ax: style.Panels | None = None,
    max_pixels: int = 800,
) -> Axes | np.ndarray:
    """Map presence and absence. The parameters are those of :func:`suitability`."""
    raster = as_raster(presence)
    require_presence_scale(raster, "a map of ranges")
    return _species_maps(raster.assign_attrs(scale="presence"), species, records, ax, max_pixels)


def change(
    change: xr.Dataset,
    species: Names = None,
    *,
    ax: style.Panels | None = None,
    max_pixels: int = 800,
) -> Axes | np.ndarray:
    """Map the gain, loss and stable range of a `range_change`. See :func:`suitability`."""
    return _species_maps(change_codes(change), species, None, ax, max_pixels)


def richness(result: Predictions, *, ax: Axes | None = None, max_pixels: int = 800) -> Axes:
    """Map the number of species, from presence, probabilities, or their `richness`."""
    raster = as_raster(result)
    if "species" in raster.dims:
        raster = as_raster(sum_species(coarsen(raster, max_pixels)))
    layers = replace(Layers.of(raster, max_pixels), scale="richness")
    (axes,) = _draw(layers, ax, "species", cmap="cividis")
    axes.images[-1].colorbar.locator = MaxNLocator(6, integer=True)  # type: ignore[union-attr]
    return axes


def mess(
    similarity: xr.Dataset,
    layer: Literal["mess", "most_dissimilar"] = "mess",
    *,
    ax: Axes | None = None,
    max_pixels: int = 800,
) -> Axes:
    """Map the result of `mess`: its similarity, or the most dissimilar covariate."""
    require_names({layer, "mess"}, getattr(similarity, "data_vars", ()), "layers of a mess")
    if layer != "most_dissimilar":
        layers = Layers.of(as_raster(similarity[layer]), max_pixels)
        # One extreme cell must not make all the others pale.
        low = np.clip(np.floor(layers.limits[0] / 10) * 10, -100, -10)
        norm = TwoSlopeNorm(0, low, 100)
        # White is taken by 0, so missing cells are grey.
        cmap = colormaps["RdBu"].with_extremes(bad="#aaaaaa")
        (axes,) = _draw(layers, ax, "similarity (novel below 0)", cmap=cmap, norm=norm)
        axes.images[-1].colorbar.set_ticks([low, low / 2, 0, 50, 100])  # type: ignore[union-attr]
        return axes
    names = json.loads(similarity[layer].attrs["covariates"])
    where_novel = as_raster((similarity[layer] + 1) * (similarity["mess"] < 0))
    layers = Layers.of(where_novel, max_pixels)
    found = np.union1d(0, layers.values[np.isfinite(layers.values)]).astype(int)
    dissimilar = [names[code - 1] for code in found[1:]]
    colours: list[ColorType] = list(style.PALETTE)
    if len(dissimilar) > len(colours):
        colours = list(colormaps["viridis"](np.linspace(0, 1, len(dissimilar))))
    classes = {"not novel": style.LIGHT, **dict(zip(dissimilar, colours, strict=False))}
    codes = np.where(np.isnan(layers.values), np.nan, np.searchsorted(found, layers.values))
    return _draw(replace(layers, values=codes), ax, classes=classes)[0]


def folds(sites: Sites, cv: Folds = None, *, ax: Axes | None = None) -> Axes:
    """Map the fold in which each site is tested. ``cv`` is as for `cross_validate`."""
    require_sites(sites, "a map of folds")
    places = site_points(sites).unwrapped()
    splits = as_splits(cv, sites)
    recorded = sites.counts.sum(axis=1) > 0
    (axes,) = style.panels(1, ax, (4.4, 3.4))
    rng, handles = np.random.default_rng(0), []
    size = np.clip(8000 / max(recorded.sum(), 1), 3, 22)
    faint = np.clip(8000 / len(sites), 2, 12)
    for fold, (_, test) in enumerate(splits):
        test = test[some_rows(len(test), MOST_POINTS // len(splits) + 1, rng)]
        colour_cycle = fold // len(style.PALETTE)
        look: style.Look = {
            "color": style.line_style(fold)["color"],
            "marker": MARKERS[colour_cycle % len(MARKERS)],
            "linewidths": 0,
            "rasterized": True,
        }
        others, own = test[~recorded[test]], test[recorded[test]]
        axes.scatter(places.x[others], places.y[others], faint, alpha=0.3, **look)
        handles.append(axes.scatter(places.x[own], places.y[own], size, zorder=3, **look))
    options = {"loc": "upper left", "bbox_to_anchor": (1, 1), "markerscale": 6 / size**0.5}
    style.legend(axes, handles, range(len(splits)), title="fold", **options)
    in_degrees = places.in_degrees
    _frame(axes, aspect(in_degrees, places.y.min(), places.y.max()))
    return axes


def aspect(in_degrees: bool, south: float, north: float) -> float:
    """The length of a unit of y in units of x, in the middle of the map."""
    return 1 / max(np.cos(np.radians((south + north) / 2)), 0.2) if in_degrees else 1.0


def _species_maps(
    raster: xr.DataArray,
    species: Names,
    records: RecordPoints | None,
    ax: style.Panels | None,
    max_pixels: int,
) -> Axes | np.ndarray:
    if species is not None or "species" in raster.dims:
        known = raster.get_index("species") if "species" in raster.dims else pd.Index([])
        raster = raster.isel(species=known.get_indexer(style.few(species, known, "species")))
    layers = Layers.of(raster, max_pixels)
    grid = layers.grid
    positions = [] if records is None else record_positions(records, layers.names, grid)
    axes = _draw(layers, ax, layers.label, layers.classes, cmap="viridis")
    for panel, (rows, columns) in zip(axes, positions, strict=False):
        shown = some_rows(len(rows), MOST_POINTS, np.random.default_rng(0))
        x, y = grid.x(columns[shown] - 0.5), grid.y(rows[shown] - 0.5)
        size = np.clip(2500 / max(len(x), 1), 2, 16)
        panel.scatter(x, y, size, "white", edgecolors="black", linewidths=size**0.5 / 6)
    if "species" in raster.dims:
        for panel, name in zip(axes, layers.names, strict=True):
            panel.set_title(style.literal(name), fontsize="medium", fontstyle="italic")
    return style.returned(axes)


def _draw(
    layers: Layers,
    ax: style.Panels | None,
    label: str = "",
    classes: Mapping[str, ColorType] | None = None,
    **colours: Any,
) -> list[Axes]:
    west, south, east, north = layers.grid.bounds
    stretch = aspect(layers.grid.in_degrees, south, north)
    tallness = np.clip(stretch * (north - south) / (east - west), 0.3, 1.8)
    axes = style.panels(len(layers.values), ax, (3.7 / tallness**0.4, 3.5 * tallness**0.6))
    if classes is not None:
        if not np.isin(layers.values[~np.isnan(layers.values)], range(len(classes))).all():
            raise ValueError("Expected presence as 0, 1 or NaN, found other values.")
        palette = ListedColormap(list(classes.values()))
        colours = {"cmap": palette, "vmin": -0.5, "vmax": len(classes) - 0.5}
    elif "norm" not in colours:
        colours["vmin"], colours["vmax"] = layers.limits
    for panel, values in zip(axes, layers.values, strict=True):
        extent = west, east, south, north
        image = panel.imshow(
            values, extent=extent, origin="upper", interpolation="nearest", **colours
        )
        panel.set(xlim=(west, east), ylim=(south, north))
        _frame(panel, stretch)
    outermost = max(axes, key=lambda panel: panel.get_position(original=True).x1)
    if classes is not None:
        patches = [Patch(color=colour) for colour in classes.values()]
        style.legend(outermost, patches, classes, loc="upper left", bbox_to_anchor=(1, 1))
    else:
        bar = outermost.inset_axes((1.03, 0, 0.04, 1))
        outermost.figure.colorbar(image, cax=bar, label=style.literal(label))
    return axes


def _frame(ax: Axes, stretch: float) -> None:
    ax.set_aspect(stretch)
    ax.locator_params(nbins=4)
    ax.locator_params("x", prune="lower")  # It would run into the lowest label of y.
    ax.ticklabel_format(style="plain", useOffset=False)
    ax.tick_params(labelsize="x-small")
    ax.tick_params("y", labelrotation=90)
    for label in ax.get_yticklabels():
        label.set_verticalalignment("center")
