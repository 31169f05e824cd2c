"""The model file. docs/model-format.md describes it."""

import os
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import torch

import sdmkit
from sdmkit.model.deepmaxent.devices import seeded, single_precision
from sdmkit.model.deepmaxent.fit import Fit
from sdmkit.model.deepmaxent.network import Network
from sdmkit.model.deepmaxent.recipe import Recipe
from sdmkit.model.normalisers import Histogram, Levels
from sdmkit.model.presence_curves import Curve
from sdmkit.model.schema import Schema, plain
from sdmkit.model.tensorfile import grouped, read_file, ungrouped, write_file
lazy from sdmkit.model.deepmaxent.estimator import DeepMaxent

KIND = "sdmkit model"
#: Parameters that belong to the machine or the session, not to the model.
LOCAL = ("device", "memory", "progress")


def save_model(model: DeepMaxent, path: str | os.PathLike[str], overwrite: bool) -> None:
    fit = model._fit
    covariates, statistics = fit.schema.describe()
    parameters = {
        name: plain(value) if np.isscalar(value) else None
        for name, value in model.get_params(deep=False).items()
        if name not in LOCAL
    }
    description = {
        "sdmkit_version": sdmkit.__version__,
        "species": [plain(name) for name in fit.species],
        "covariates": covariates,
        "parameters": parameters,
        "recipe": asdict(fit.recipe),
        "calibration": model.calibration_,
        "fitted_on": model.fitted_on_,
        "interrupted": fit.interrupted,
        "history": list(fit.history.columns),
    }
    groups = {
        "network": fit.network.state_dict(),
        "covariates": statistics,
        "levels": {name: a for name, a in vars(fit.levels).items() if name != "histogram"},
        "histogram": vars(fit.levels.histogram),
        "curve": vars(model._curve),
        "members": {"offsets": fit.member_offsets},
        "history": {name: column.to_numpy() for name, column in fit.history.items()},
    }
    write_file(path, KIND, description, ungrouped(groups), overwrite=overwrite)


def load_model(
    path: str | os.PathLike[str], *, encoder: torch.nn.Module | None = None, device: str = "auto"
) -> DeepMaxent:
    """Read a model written by :meth:`DeepMaxent.save`, whatever device it was trained on.

    Parameters
    ----------
    path
        The file. It holds numbers and names only, so loading it never runs code.
    encoder
        For a model fitted with a module of your own: a module of the same architecture.
    device
        Where the model will predict.
    """
    description, arrays = read_file(path, KIND)
    groups, parameters = grouped(arrays), description["parameters"]
    recipe = Recipe(**description["recipe"])
    if (recipe.encoder == "module") != (encoder is not None):
        raise ValueError(
            f"{path} was fitted with a module of your own, whose code it does not hold: pass one "
            "of the same architecture as encoder=."
            if encoder is None
            else f"{path} has the built-in encoder {recipe.encoder!r}: leave encoder= out."
        )
    species = pd.Index(description["species"])
    schema = Schema.restore(description["covariates"], groups["covariates"])
    model = DeepMaxent(**parameters, device=device)
    model.encoder = recipe.encoder if encoder is None else encoder
    model._adopt(
        Fit(
            species,
            schema,
            recipe,
            _network(recipe, schema, len(species), encoder, groups["network"]),
            Levels(**groups["levels"], histogram=Histogram(**groups["histogram"])),
            groups["members"]["offsets"],
            pd.DataFrame(groups["history"], columns=description["history"]),
            description["interrupted"],
        )
    )
    model._curve, model.calibration_ = Curve(**groups["curve"]), description["calibration"]
    model.fitted_on_ = description["fitted_on"]
    return model


def _network(
    recipe: Recipe, schema: Schema, n_species: int, module: Any, weights: dict[str, np.ndarray]
) -> Network:
    with seeded(torch.device("cpu"), 0), single_precision():
        network = Network(recipe, schema, n_species, module, torch.Generator())
    try:
        network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    except RuntimeError as error:
        detail = " ".join(str(error).split())[:300]
        raise ValueError(f"The stored weights do not fit this encoder: {detail}") from None
    return network.eval().requires_grad_(False)
