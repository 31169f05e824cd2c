"""The methods of a study in the ODMAP protocol's terms, its software and its citations."""

import platform
from importlib.metadata import version

import pandas as pd

import sdmkit
from sdmkit.analysis.scoring.metrics import METRICS
from sdmkit.binarize.base import Binarizer
from sdmkit.core.names import list_names
from sdmkit.core.summary import Summary
from sdmkit.data.rasters.grids import describe_bounds
from sdmkit.data.records.dropped import list_reasons
from sdmkit.data.sites.sites import Sites
from sdmkit.model.base import SpeciesModel
from sdmkit.model.deepmaxent.estimator import DeepMaxent
from sdmkit.model.summary import list_settings, settings_of
from sdmkit.view.describe import describe
from sdmkit.view.report.analyses import Maps, Validation

OPEN = "(for the authors to fill in)"
LIBRARIES = ("torch", "numpy", "scipy", "pandas", "scikit-learn", "xarray", "dask", "rasterio")
CITATIONS = {
    "DeepMaxent": "Ryckewaert, M., Marcos, D., Botella, C., Servajean, M., Bonnet, P. and Joly, A. "
    "(2024). Applying the maximum entropy principle to neural networks enhances multi-species "
    "distribution models. arXiv:2412.19217.",
    "MaxExp": "Gigot-Léandri, S., Morand, G., Joly, A., Munoz, F., Mouillot, D., Botella, C. and "
    "Servajean, M. (2026). How to optimize multispecies set predictions in presence-absence "
    "modeling? arXiv:2602.11771.",
    "MESS": "Elith, J., Kearney, M. and Phillips, S. (2010). The art of modelling range-shifting "
    "species. Methods in Ecology and Evolution 1: 330-342.",
    "Boyce": "Hirzel, A. H., Le Lay, G., Helfer, V., Randin, C. and Guisan, A. (2006). Evaluating "
    "the ability of habitat suitability models to predict species presences. Ecological Modelling "
    "199: 142-152.",
    "ODMAP": "Zurell, D. et al. (2020). A standard protocol for reporting species distribution "
    "models. Ecography 43: 1261-1277.",
}


def software() -> str:
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    return f"sdmkit {sdmkit.__version__} on Python {platform.python_version()}, with {libraries}."


def citations(model: SpeciesModel, validation: Validation, maps: Maps | None) -> list[str]:
    """Those of the methods that were used."""
    used = {kind.__name__ for kind in type(model).__mro__} | {"ODMAP"}
    if maps is not None:
        used |= {type(maps.binarizer).__name__, "MESS"}
    if "boyce" in _metrics(validation.scores) + _metrics(validation.survey_scores):
        used.add("Boyce")
    own = f"The sdmkit developers. sdmkit, version {sdmkit.__version__}."
    known = [text for name, text in CITATIONS.items() if name in used]
    return [own, *filter(None, [model.citation]), *known]


def odmap(
    model: SpeciesModel, sites: Sites, validation: Validation, maps: Maps | None, sources: list[str]
) -> list[Summary]:
    """ODMAP's five sections. An item that the run cannot tell is marked as open."""
    sections = {
        "Overview": _overview(model, sites, maps),
        "Data": _data(model, sites, validation, sources),
        "Model": _model(model, maps),
        "Assessment": {
            "Performance statistics": _performance(validation),
            "Plausibility checks": "Marginal response curves. Expert judgement: " + OPEN,
        },
        "Prediction": _prediction(model, maps),
    }
    return [
        Summary(title, {item: text or OPEN for item, text in items.items()})
        for title, items in sections.items()
    ]


def binarizer_name(binarizer: Binarizer) -> str:
    return f"{type(binarizer).__name__}({list_settings(settings_of(binarizer)[0])})"


def _overview(model: SpeciesModel, sites: Sites, maps: Maps | None) -> dict[str, str]:
    extent = resolution = ""
    if maps is not None:
        extent, resolution = str(maps.grid), f"{maps.grid.dx:.6g} × {maps.grid.dy:.6g}"
        resolution += "" if maps.grid.crs is None else f" ({maps.grid.crs.axis_info[0].unit_name})"
    elif sites.coords is not None:
        points = sites.coords[["x", "y"]]
        extent = f"The sites span {describe_bounds(*points.min(), *points.max())}"
    return {
        "Authorship": "",
        "Model objective": "",
        "Focal taxon": describe(model).lines["species"],
        "Location": "",
        "Spatial extent": extent,
        "Spatial resolution": resolution,
        "Temporal extent": "",
        "Observation type": "",
        "Response data type": "Occurrence records, contrasted with a background of sites",
        "Hypotheses and assumptions": "",
        "Modelling techniques": type(model).__name__,
        "Software": software(),
        "Code and data availability": "",
    }


def _data(
    model: SpeciesModel, sites: Sites, validation: Validation, sources: list[str]
) -> dict[str, str]:
    about, scores, surveys = describe(sites).lines, validation.scores, validation.surveys
    folds = "None" if scores is None else scores.attrs.get("cv", "Cross-validation")
    return {
        "Data sources": " ".join(sources),
        "Taxonomic reference system": "",
        "Sampling design": "",
        "Sample size": f"Records: {about['records']}. Sites: {about['sites']}",
        "Data cleaning": list_reasons(sites.dropped) or "No record was left out here",
        "Background data": sites.background,
        "Validation data": folds,
        "Test data": "None" if surveys is None else f"{len(surveys.predicted):,} surveys",
        "Predictor variables": list_names(model.schema_.covariates, 200),
        "Coordinate reference system": about.get("crs", ""),
    }


def _model(model: SpeciesModel, maps: Maps | None) -> dict[str, str]:
    given, chosen = settings_of(model, model.settings_)
    about = describe(model).lines
    ensemble = f"An ensemble of {model.n_members_} members"
    if isinstance(model, DeepMaxent):
        ensemble += ", whose log intensities are averaged"
    tuning = "Settings tuned by cross-validation"
    return {
        "Variable pre-selection": "",
        "Multicollinearity": "See the covariates' VIFs under Data",
        "Model settings": list_settings(given | chosen),
        "Model selection": "" if model.tuning_ is None else tuning,
        "Model ensembles": ensemble if model.n_members_ > 1 else "None",
        "Variable importance": "The decrease in training AUC when a covariate is permuted",
        "Probabilities": about["probabilities"],
        "Threshold selection": "None" if maps is None else binarizer_name(maps.binarizer),
    }


def _prediction(model: SpeciesModel, maps: Maps | None) -> dict[str, str]:
    if maps is None:
        return {"Prediction unit": "", "Uncertainty quantification": ""}
    novel = (f"{maps.novel_percent(period):.1f}% of {period} cells" for period in maps.novelty)
    spread = "The standard deviation between the ensemble's members"
    return {
        "Prediction unit": "Cloglog suitability; presence and absence; species richness",
        "Extrapolation": "Covariates are clamped to their training range" if model.clamps else "",
        "Novel environments": f"MESS is negative in {' and '.join(novel)}" if maps.novelty else "",
        "Algorithmic uncertainty": spread if "ensemble spread" in maps.layers else "",
        "Scenarios": "" if "future" in maps.richness else "None",
    }


def _performance(validation: Validation) -> str:
    tables = {"held-out records": validation.scores, "surveys": validation.survey_scores}
    parts = [
        f"On {data}: {', '.join(_metrics(table))}"
        for data, table in tables.items()
        if table is not None
    ]
    return ". ".join(parts) or "None"


def _metrics(table: pd.DataFrame | None) -> list[str]:
    return [] if table is None else [name for name in table.columns if name in METRICS]
