"""DeepMaxent as plain values: its model file, and what the R package prints of it."""

import json
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from sdmkit.model.deepmaxent.estimator import DeepMaxent, load_model
from sdmkit.model.schema import Categorical
from sdmkit.r.transfer.tables import Packed, pack_table, unpack_legend


def pack_model(model: DeepMaxent) -> Packed:
    with TemporaryDirectory() as folder:
        path = Path(folder, "model")
        model.save(path)
        stored = bytearray(path.read_bytes())
    return {
        "packed": "model",
        "file": stored,
        "species": [str(name) for name in model.species_],
        "covariates": pack_table(_covariates(model)),
        "calibration": model.calibration_,
        "settings": {
            name: f"{value:.4g}" if isinstance(value, float) else str(value)
            for name, value in asdict(model.recipe_).items()
        },
        "history": pack_table(model.history_),
    }


def unpack_model(packed: Packed) -> DeepMaxent:
    with TemporaryDirectory() as folder:
        path = Path(folder, "model")
        path.write_bytes(packed["file"])
        model = load_model(path)
    # Version 0.1.0 kept the labels beside the file, in the objects that saveRDS stored.
    for name, legend in (packed.get("legends") or {}).items():
        covariate = model.schema_.covariates[name]
        if isinstance(covariate, Categorical):
            covariate.legend = json.loads(unpack_legend(legend))
    return model


def _covariates(model: DeepMaxent) -> pd.DataFrame:
    rows = [
        {"covariate": str(name), "categories": len(covariate.categories)}
        if isinstance(covariate, Categorical)
        else {"covariate": str(name), "min": covariate.low.min(), "max": covariate.high.max()}
        for name, covariate in model.schema_.covariates.items()
    ]
    return pd.DataFrame(rows, columns=["covariate", "min", "max", "categories"])
