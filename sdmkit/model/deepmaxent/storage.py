"""The model file. docs/model-format.md describes it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd
import torch

import sdmkit
from sdmkit.core.types import FilePath, Settings
from sdmkit.model.base import SpeciesModel
from sdmkit.model.deepmaxent.devices import seeded, single_precision
from sdmkit.model.deepmaxent.fit import Training
from sdmkit.model.deepmaxent.network import Network
from sdmkit.model.deepmaxent.recipe import Recipe
from sdmkit.model.normalisers import Histogram, Normalisers
from sdmkit.model.presence_curves import Curve
from sdmkit.model.schema import Schema, plain
from sdmkit.model.tensorfile import grouped, read_file, ungrouped, write_file

KIND = "sdmkit model"
#: Parameters that belong to the machine or the session, not to the model.
LOCAL = ("device", "memory", "progress")


@dataclass(frozen=True)
class StoredModel:
    """All that a model file holds."""

    parameters: Settings
    training: Training
    species: pd.Index
    schema: Schema
    normalisers: Normalisers
    curve: Curve
    calibration: str
    fitted_on: Mapping[str, str]


def write_model(path: FilePath, model: SpeciesModel, training: Training, overwrite: bool) -> None:
    covariates, statistics = model.schema_.describe()
    parameters = {
        name: plain(value) if np.isscalar(value) else None
        for name, value in model.get_params(deep=False).items()
        if name not in LOCAL
    }
    description = {
        "sdmkit_version": sdmkit.__version__,
        "species": [plain(name) for name in model.species_],
        "covariates": covariates,
        "parameters": parameters,
        "recipe": asdict(training.recipe),
        "calibration": model.calibration_,
        "fitted_on": model.fitted_on_,
        "interrupted": training.interrupted,
        "history": list(training.history.columns),
    }
    groups = {
        "network": training.network.state_dict(),
        "covariates": statistics,
        "levels": {name: a for name, a in vars(model.normalisers_).items() if name != "histogram"},
        "histogram": vars(model.normalisers_.histogram),
        "curve": vars(model.curve_),
        "members": {"offsets": training.member_offsets},
        "history": {name: column.to_numpy() for name, column in training.history.items()},
    }
    write_file(path, KIND, description, ungrouped(groups), overwrite=overwrite)


def read_model(path: FilePath, encoder: torch.nn.Module | None) -> StoredModel:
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
    training = Training(
        recipe,
        _network(recipe, schema, len(species), encoder, groups["network"]),
        groups["members"]["offsets"],
        pd.DataFrame(groups["history"], columns=description["history"]),
        description["interrupted"],
    )
    return StoredModel(
        parameters | {"encoder": recipe.encoder if encoder is None else encoder},
        training,
        species,
        schema,
        Normalisers(**groups["levels"], histogram=Histogram(**groups["histogram"])),
        Curve(**groups["curve"]),
        description["calibration"],
        description["fitted_on"],
    )


def _network(
    recipe: Recipe,
    schema: Schema,
    n_species: int,
    module: torch.nn.Module | None,
    weights: dict[str, np.ndarray],
) -> Network:
    with seeded(torch.device("cpu"), 0), single_precision():
        network = Network(recipe, schema, n_species, module, torch.Generator())
    try:
        network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    except RuntimeError as error:
        detail = " ".join(str(error).split())[:300]
        raise ValueError(f"The stored weights do not fit this encoder: {detail}") from None
    return network.eval().requires_grad_(False)
