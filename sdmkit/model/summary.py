"""What a model was given, what it chose and what it learned from, in a few lines."""

from typing import Any

from sdmkit.core.names import list_names
from sdmkit.core.summary import Summary
from sdmkit.data.sites.sites import Sites


def summarise(model: Any) -> Summary:
    """Of a model or a binarizer, fitted or not."""
    given, chosen = settings_of(model)
    if not hasattr(model, "schema_"):
        return Summary(type(model).__name__, {"settings": list_settings(given)})
    covariates, anchor = model.schema_.covariates, model.calibration_
    lines = {
        "species": f"{len(model.species_):,}: {list_names(model.species_, 5)}",
        "failed": list_names(getattr(model, "failed_", ())),
        "covariates": f"{len(covariates):,}: {list_names(covariates, 20)}",
        "categorical": list_names(n for n, c in covariates.items() if hasattr(c, "categories")),
        **getattr(model, "fitted_on_", {}),
        "settings": list_settings(given),
        "chosen": list_settings(chosen),
        "training": _training(model),
        "probabilities": "their level is a guess from the records; calibrate() anchors it"
        if anchor == "records"
        else f"calibrated on {anchor}",
    }
    return Summary(type(model).__name__, lines)


def account_of(sites: Sites) -> dict[str, str]:
    """What a model keeps of its training sites' summary, as ``fitted_on_``."""
    kept = ("sites", "background", "records", "dropped", "all dropped")
    return {label: text for label, text in sites.summary().lines.items() if label in kept}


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


def _training(model: Any) -> str:
    if model.history_ is None or model.history_.empty:
        return ""
    last = model.history_.iloc[-1]
    end = "INTERRUPTED after " if model.interrupted_ else ""
    return f"{end}{last['step']:,.0f} steps, {last['epoch']:,.1f} epochs, loss {last['loss']:.4g}"
