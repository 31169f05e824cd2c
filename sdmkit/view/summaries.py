"""What a model or a result is, in a few lines."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sdmkit.data.lifting import is_xarray, list_names, scale_of, species_of
from sdmkit.data.sites import Sites
from sdmkit.view.pages import render

SCALES = {
    "cloglog": "suitability from 0 to 1; it does not compare across species",
    "logistic": "suitability from 0 to 1; it does not compare across species",
    "raw": "relative intensity, which sums to 1 over the training sites",
    "link": "the logarithm of relative intensity",
    "probability": "probability of presence, comparable across species",
    "presence": "1 present, 0 absent, NaN unknown",
    "richness": "species in each cell",
    "similarity": "below 0 where conditions are novel",
}


@dataclass(frozen=True, repr=False)
class Summary:
    """Labelled lines that print as text, and as a table in a notebook."""

    title: str
    lines: dict[str, str]

    def __repr__(self) -> str:
        rows = (f"  {label:<14}{text}" for label, text in self.lines.items())
        return "\n".join([self.title, *rows])

    def _repr_html_(self) -> str:
        return render("summary.html", summary=self)


def describe(item: Any) -> Summary:
    """Say what sites, a model or a result hold, and what the defaults chose. It computes nothing.

    Examples
    --------
    >>> import sdmkit as sdm
    >>> describe(sdm.simulate(2, 10, shape=(30, 40)).probability()).lines["grid"]
    '30 × 40 cells of 1000 × 1000'
    """
    if isinstance(item, Sites):
        title, lines = "Sites", item._summary()
    elif hasattr(item, "get_params"):
        title, lines = type(item).__name__, _of_model(item)
    elif is_xarray(item) or isinstance(item, pd.DataFrame):
        title, lines = "Raster" if is_xarray(item) else "Table", _of_result(item)
    else:
        raise ValueError(f"Expected Sites, a model or a result, found {type(item).__name__}.")
    return Summary(title, {label: text for label, text in lines.items() if text})


def model_bundle(model: Any) -> dict[str, str]:
    """A model's ``_repr_mimebundle_``."""
    summary = describe(model)
    return {"text/plain": repr(summary), "text/html": summary._repr_html_()}


def settings_of(model: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings that the model was given, and those that it chose from the data."""
    asked = model.get_params(deep=False)
    used = vars(model.recipe_) if hasattr(model, "recipe_") else {}
    automatic = {name for name in used if isinstance(asked[name], str) and asked[name] == "auto"}
    given = {
        name: used.get(name, value)
        for name, value in asked.items()
        if name not in automatic and name not in ("progress", "memory") and value is not None
    }
    return given, {name: value for name, value in used.items() if name in automatic}


def list_settings(settings: dict[str, Any]) -> str:
    return ", ".join(
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in settings.items()
    )


def _of_model(model: Any) -> dict[str, str]:
    given, chosen = settings_of(model)
    if not hasattr(model, "schema_"):
        return {"settings": list_settings(given)}
    covariates = model.schema_.covariates
    anchor = model.calibration_
    return {
        "species": f"{len(model.species_):,}: {list_names(model.species_, 5)}",
        "failed": list_names(getattr(model, "failed_", ())),
        "covariates": f"{len(covariates):,}: {list_names(covariates, 20)}",
        "categorical": list_names(n for n, c in covariates.items() if hasattr(c, "categories")),
        "settings": list_settings(given),
        "chosen": list_settings(chosen),
        "training": _training(model),
        "probabilities": "their level is a guess from the records; calibrate() anchors it"
        if anchor == "records"
        else f"calibrated on {anchor}",
    }


def _training(model: Any) -> str:
    if not len(getattr(model, "history_", ())):
        return ""
    last = model.history_.iloc[-1]
    end = "INTERRUPTED after " if model.interrupted_ else ""
    return f"{end}{last['step']:,.0f} steps, {last['epoch']:,.1f} epochs, loss {last['loss']:.4g}"


def _of_result(result: Any) -> dict[str, str]:
    scale, species = scale_of(result), species_of(result)
    lines = {
        "scale": f"{scale}: {SCALES[scale]}" if scale in SCALES else scale or "",
        "species": "" if species is None else f"{len(species):,}: {list_names(species, 5)}",
    }
    if is_xarray(result):
        lines |= _of_raster(result)
    else:
        incomplete = np.count_nonzero(result.isna().any(axis=1))
        lines["sites"] = f"{len(result):,}, of which {incomplete:,} have missing values"
    clamping = {1: "covariates held within their training range", 0: "off"}
    lines["clamping"] = clamping.get(result.attrs.get("clamped"), "")
    return lines | {"model": result.attrs.get("model", "")}


def _of_raster(raster: Any) -> dict[str, str]:
    from dask.utils import format_bytes

    from sdmkit.data.grids import grid_of

    lines = {"layers": list_names(getattr(raster, "data_vars", ()), 20)}
    if {"y", "x"} <= set(raster.dims):
        grid = grid_of(raster)
        lines["grid"] = f"{grid.height:,} × {grid.width:,} cells of {grid.dy:.6g} × {grid.dx:.6g}"
        lines["extent"] = str(grid)
    others = {dim: n for dim, n in raster.sizes.items() if dim not in ("species", "y", "x")}
    state = "not computed yet: use write() or .compute()" if raster.chunksizes else "in memory"
    lines["other axes"] = ", ".join(f"{dim}: {size:,}" for dim, size in others.items())
    return lines | {"size": f"{format_bytes(raster.nbytes)}, {state}"}
