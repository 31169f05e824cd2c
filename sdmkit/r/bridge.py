"""What the R package calls, in the process of ``worker.py``.

Every call takes and returns plain values and keeps nothing. So R's objects can be saved, and any
worker can answer any call. maxnet and maxent.jar run in the R that called, without rpy2.
"""

import warnings
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin

import sdmkit as sdm
from sdmkit.core.arrays import is_xarray, species_of
from sdmkit.core.names import list_names, require_names
from sdmkit.core.types import Covariates, Predictions, Settings, Table
from sdmkit.data.sites.sites import Sites
from sdmkit.model.base import SpeciesModel
from sdmkit.r.inputs import (
    SITE_OPTIONS,
    configured,
    make_folds,
    make_sites,
    surveys_for,
    unpack,
    without_nodata,
)
from sdmkit.r.maxent.estimators import DismoMaxent, Maxnet
from sdmkit.r.transfer.legends import Legend, translate_categories, unpack_legend
from sdmkit.r.transfer.models import pack_model
from sdmkit.r.transfer.tables import Packed, category_text, pack_sites, pack_table
from sdmkit.r.transfer.values import Plain
lazy from sdmkit.model.deepmaxent.estimator import DeepMaxent
lazy from sdmkit.r.transfer.rasters import as_result, pack_raster

BINARIZERS = {
    "maxexp": "MaxExp",
    "sse": "SSE",
    "topk": "TopK",
    "fixed": "FixedThreshold",
    "global": "GlobalThreshold",
    "prevalence": "PrevalenceThreshold",
    "conformal": "ConformalThreshold",
    "species": "SpeciesThreshold",
}
#: Remedies in Python's words, and in R's.
WORDING = {
    "the model's predict_proba instead of predict": 'predict(type = "probability") or calibrate()',
    "Use predict_proba,": 'Predict with type = "probability" or "cloglog",',
    "check_units=False": "check_units = FALSE",
    "overwrite=True": "overwrite = TRUE",
    "the category dtype": "the class factor",
    "Give open_covariates the right crs=": "Set the raster's CRS with terra::crs",
}


def call(function: str, arguments: Packed, output: Packed | None, call_r: Callable) -> Packed:
    """Run a function of this module, and report its warnings and its error as values.

    ``output`` says where a raster goes: see :func:`sdmkit.r.transfer.rasters.pack_raster`.
    ``call_r`` runs a function in the R that called.
    """
    if function in ("cross_validate", "compare"):
        arguments = {**arguments, "call_r": call_r}
    outcome: Packed = {}
    with warnings.catch_warnings(record=True) as caught:
        try:
            outcome["value"] = _pack(globals()[function](**arguments), output)
        except Exception as error:
            outcome = {"error": _reworded(error), "kind": type(error).__name__}
    return outcome | {"warnings": list(dict.fromkeys(_reworded(w.message) for w in caught))}


def sample_sites(request: Packed) -> Packed:
    _require_site_options(request)
    sites, legends = make_sites(request)
    return pack_sites(sites) | {"legends": legends}


def describe_sites(sites: Packed) -> str:
    return repr(unpack(sites))


def fit(request: Packed) -> Packed:
    model = _estimator("deepmaxent", _settings(request), request, None)
    sites, legends = make_sites(request)
    records = pd.DataFrame({"species": sites.species, "records": sites.counts.sum(axis=0)})
    return pack_model(model.fit(sites)) | {
        "legends": legends,
        "account": repr(sites).splitlines()[1:],
        "records": pack_table(records),
        "dropped": pack_table(sites.dropped),
    }


def predict(
    model: Packed, data: Plain, output: str, species: Plain, rename: Plain, **options: Plain
) -> Predictions:
    fitted, data = _facing(model, data, rename)
    return fitted.predict(data, output, species=_species(fitted, species), **options)


def calibrate_model(
    model: Packed, data: Plain, rename: Plain, observed: Plain, richness: Plain
) -> Packed:
    fitted, data = _facing(model, data, rename)
    observed = surveys_for(observed, data, fitted.species_)
    fitted.calibrate(data, observed, richness=richness)
    fitted.schema_.covariates.update(unpack(model).schema_.covariates)  # as before translation
    return pack_model(fitted)


def calibrate_predictions(
    predicted: Plain, observed: Plain, at_surveys: Plain, options: Plain
) -> Predictions:
    calibration = configured(sdm.Calibration, options or {})
    return _transform(calibration, predicted, observed, at_surveys, learns=True)


def binarize(
    predicted: Plain, method: str, observed: Plain, at_surveys: Plain, options: Plain
) -> Predictions:
    binarizer = configured(getattr(sdm, BINARIZERS[method]), options or {})
    if binarizer.learns and observed is None:
        raise ValueError(f"Expected observed=: the method {method!r} learns from surveys.")
    return _transform(binarizer, predicted, observed, at_surveys, binarizer.learns)


def species_thresholds(predicted: Plain, observed: Plain, rule: str) -> pd.DataFrame:
    predicted = _predictions(predicted)
    fitted = sdm.SpeciesThreshold(rule).fit(predicted, _surveys(observed, predicted))
    thresholds = fitted.thresholds_
    return _from_one(
        pd.DataFrame({"species": thresholds.index, "threshold": thresholds.to_numpy()})
    )


def evaluate(predicted: Plain, observed: Plain, **options: Plain) -> pd.DataFrame:
    predicted = _predictions(predicted)
    return _from_one(sdm.evaluate(predicted, _surveys(observed, predicted), **options))


def cross_validate(
    request: Packed, model: str, cv: Plain, call_r: Callable, **options: Plain
) -> pd.DataFrame:
    estimator = _estimator(model, _settings(request), request, call_r)
    folds, (sites, _) = make_folds(cv, request), make_sites(request)
    scores = sdm.cross_validate(estimator, sites, folds, progress=request["progress"], **options)
    labelled = isinstance(folds, np.ndarray)
    return scores.assign(fold=np.unique(folds)[scores["fold"]] if labelled else scores["fold"] + 1)


def compare(
    request: Packed, models: Plain, cv: Plain, call_r: Callable, **options: Plain
) -> pd.DataFrame:
    _require_site_options(request)
    estimators = {}
    for name, settings in models.items():
        settings = dict(settings or {})
        estimators[name] = _estimator(settings.pop("model", name), settings, request, call_r)
    folds, (sites, _) = make_folds(cv, request), make_sites(request)
    return sdm.compare(estimators, sites, folds, progress=request["progress"], **options)


def response_curves(model: Packed, species: Plain, **options: Plain) -> pd.DataFrame:
    fitted = unpack(model)
    curves = sdm.response_curves(fitted, species=_species(fitted, species), **options)
    legends = _legends(model).items()
    known = {
        (name, category_text(code)): text for name, pairs in legends for code, text in pairs.items()
    }
    labels = [
        known.get(pair, pair[1])
        for pair in zip(curves["covariate"], curves["category"], strict=True)
    ]
    return curves.assign(category=labels)


def save_model(model: Packed, path: str, overwrite: bool) -> None:
    unpack(model).save(path, overwrite=overwrite)


def load_model(path: str) -> Packed:
    return pack_model(sdm.load_model(path))


def _pack(value: object, output: Packed | None) -> Plain:
    if is_xarray(value) and output:
        return pack_raster(value, **output)
    if isinstance(value, np.ndarray):
        return value.astype(np.float64)
    return pack_table(value) if isinstance(value, pd.DataFrame) else value


def _reworded(problem: Exception | str) -> str:
    text = str(problem) or type(problem).__name__
    for ours, theirs in WORDING.items():
        text = text.replace(ours, theirs)
    return text


def _settings(request: Packed) -> Settings:
    """The options that are not about the sites."""
    return {k: v for k, v in (request["options"] or {}).items() if k not in SITE_OPTIONS}


def _require_site_options(request: Packed) -> None:
    if unknown := _settings(request):
        raise ValueError(
            f"Expected options among {list_names(sorted(SITE_OPTIONS), 30)}, "
            f"found {list_names(unknown)}."
        )


def _estimator(
    name: str, settings: Settings, request: Packed, call_r: Callable | None
) -> SpeciesModel:
    kinds = {"deepmaxent": sdm.DeepMaxent, "maxnet": Maxnet, "maxent": DismoMaxent}
    if name not in kinds:
        raise ValueError(f"Expected a model among {list_names(kinds)}, found {name!r}.")
    kind: type = kinds[name]
    if call_r and name != "deepmaxent":
        # A subclass, because scikit-learn's clone keeps only the parameters of an instance.
        kind = type(kind.__name__, (kind,), {"call_r": staticmethod(call_r)})
    shared = {key: request[key] for key in ("random_state", "progress")}
    return configured(kind, settings, **shared)


def _from_one(table: pd.DataFrame) -> pd.DataFrame:
    """Species without names go by their columns, which R counts from 1."""
    unnamed = "species" in table and table["species"].dtype.kind == "i"
    return table.assign(species=table["species"] + 1) if unnamed else table


def _legends(model: Packed) -> dict[str, Legend]:
    return {name: unpack_legend(legend) for name, legend in (model["legends"] or {}).items()}


def _facing(
    model: Packed, data: Plain, rename: Mapping[str, str] | None
) -> tuple[DeepMaxent, Covariates]:
    """The model and the covariates, in the same names and codes."""
    fitted, data = unpack(model), unpack(data)
    if isinstance(data, str | list | dict):
        data = sdm.open_covariates(data)
    data = data.covariates if isinstance(data, Sites) else data
    data = without_nodata(data) if isinstance(data, pd.DataFrame) else data
    if isinstance(data, pd.DataFrame) or is_xarray(data):
        require_names(rename or (), data, "covariates to rename")
        data = data.rename(rename) if is_xarray(data) else data.rename(columns=rename or {})
        translate_categories(fitted.schema_, _legends(model), data)
    return fitted, data


def _species(model: SpeciesModel, chosen: Plain) -> list | None:
    """R knows every species by a text, and the model may know it by a number."""
    known = {str(name): name for name in model.species_}
    return None if chosen is None else [known.get(name, name) for name in chosen]


def _predictions(predicted: Plain) -> Predictions:
    predicted = unpack(predicted)
    is_table = isinstance(predicted, pd.DataFrame | np.ndarray)
    return predicted if is_table else as_result(predicted)


def _surveys(observed: Plain, predicted: Predictions) -> Table | None:
    species = species_of(predicted)
    return surveys_for(observed, predicted, () if species is None else species)


def _transform(
    step: TransformerMixin, predicted: Plain, observed: Plain, at_surveys: Plain, learns: bool
) -> Predictions:
    predicted = _predictions(predicted)
    if learns:
        known = predicted if at_surveys is None else _predictions(at_surveys)
        step.fit(known, _surveys(observed, known))
    return step.transform(predicted)
