"""What a model was given, what it chose and what it learned from, in a few lines."""

from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator

from sdmkit.core.names import list_names
from sdmkit.core.summary import Summary
from sdmkit.core.types import Settings
lazy from sdmkit.model.contract import ModelContract


def summarise(model: ModelContract) -> Summary:
    """The summary of a model, fitted or not."""
    given, chosen = settings_of(model, model.settings_)
    if not model.__sklearn_is_fitted__():
        return Summary(type(model).__name__, {"settings": list_settings(given)})
    covariates = model.schema_.covariates
    lines = {
        "species": f"{len(model.species_):,}: {list_names(model.species_, 5)}",
        "failed": list_names(model.failed_),
        "covariates": f"{len(covariates):,}: {list_names(covariates, 20)}",
        "categorical": list_names(model.schema_.categorical),
        **model.fitted_on_,
        "settings": list_settings(given),
        "chosen": list_settings(chosen),
        "training": _describe_training(model.history_, model.interrupted_),
        "probabilities": "their level is a guess from the records; calibrate() corrects it"
        if model.calibration_ == "records"
        else f"calibrated on {model.calibration_}",
    }
    return Summary(type(model).__name__, lines)


def settings_of(
    estimator: BaseEstimator, used: Settings = frozendict()
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings that were given, and those of ``used`` that were chosen from the data."""
    asked = estimator.get_params(deep=False)
    automatic = {name for name in used if isinstance(asked[name], str) and asked[name] == "auto"}
    given = {
        name: used.get(name, value)
        for name, value in asked.items()
        if name not in automatic and name not in ("progress", "memory") and value is not None
    }
    return given, {name: value for name, value in used.items() if name in automatic}


def list_settings(settings: Settings) -> str:
    return ", ".join(
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in settings.items()
    )


def _describe_training(history: pd.DataFrame | None, interrupted: bool) -> str:
    if history is None or history.empty:
        return ""
    last = history.iloc[-1]
    end = "INTERRUPTED after " if interrupted else ""
    return f"{end}{last['step']:,.0f} steps, {last['epoch']:,.1f} epochs, loss {last['loss']:.4g}"
