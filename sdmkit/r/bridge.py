"""What the R package calls, in the process of ``worker.py``.

Every call takes and returns plain values and keeps nothing. So R's objects can be saved, and any
worker can answer any call. maxnet and maxent.jar run in the R that called, without rpy2.
"""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin

import sdmkit as sdm
from sdmkit.core.arrays import is_xarray, species_of
from sdmkit.core.missing import Nodata
from sdmkit.core.names import list_names, reword_mappings
from sdmkit.core.types import Covariates, Predictions, Settings, Table
from sdmkit.data.sites.sites import Sites
from sdmkit.model.base import SpeciesModel
from sdmkit.model.inputs import renamed
from sdmkit.r.inputs import (
    SITE_OPTIONS,
    configured,
    make_folds,
    make_sites,
    surveys_for,
    unpack,
    unpack_covariates,
    without_nodata,
)
from sdmkit.r.maxent.estimators import DismoMaxent, Maxnet
from sdmkit.r.transfer.models import pack_model
from sdmkit.r.transfer.tables import Packed, pack_sites, pack_table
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
    return pack_sites(make_sites(request))


def describe_sites(sites: Packed) -> str:
    return repr(unpack(sites))


def fit(request: Packed) -> Packed:
    model = _estimator("deepmaxent", _settings(request), request, None)
    sites = make_sites(request)
    records = pd.DataFrame({"species": sites.species, "records": sites.counts.sum(axis=0)})
    return pack_model(model.fit(sites)) | {
        "account": repr(sites).splitlines()[1:],
        "records": pack_table(records),
        "dropped": pack_table(sites.dropped),
    }


def predict(
    model: Packed, data: Plain, output: str, species: Plain, rename: Plain, **options: Plain
) -> Predictions:
    fitted, data = _facing(model, data, rename, options.pop("nodata", None))
    return fitted.predict(data, output, species=_species(fitted, species), **options)


def calibrate_model(
    model: Packed, data: Plain, rename: Plain, observed: Plain, richness: Plain
) -> Packed:
    fitted, data = _facing(model, data, rename)
    observed = surveys_for(observed, data, fitted.species_)
    fitted.calibrate(data, observed, richness=richness)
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
    folds, sites = make_folds(cv, request), make_sites(request)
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
    folds, sites = make_folds(cv, request), make_sites(request)
    return sdm.compare(estimators, sites, folds, progress=request["progress"], **options)


def response_curves(model: Packed, species: Plain, **options: Plain) -> pd.DataFrame:
    fitted = unpack(model)
    return sdm.response_curves(fitted, species=_species(fitted, species), **options)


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
    return reword_mappings(text, _as_r_list)


def _as_r_list(keyword: str, mapping: dict) -> str:
    values = {None: "NA"} | {value: repr(value) for value in mapping.values() if value is not None}
    entries = ", ".join(f"`{name}` = {values[value]}" for name, value in mapping.items())
    return f"{keyword} = c({entries})"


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


def _facing(
    model: Packed, data: Plain, rename: dict | None, nodata: Nodata | None = None
) -> tuple[DeepMaxent, Covariates]:
    """The model, and the covariates under the names that it knows."""
    data = unpack_covariates(data, nodata)
    data = data.covariates if isinstance(data, Sites) else data
    if nodata and isinstance(data, pd.DataFrame):  # the model itself knows the customary codes
        data = without_nodata(data, dict.fromkeys(data) | dict(nodata))
    return unpack(model), renamed(data, rename)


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
