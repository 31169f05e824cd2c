"""R's factor rasters have both codes and labels, and terra hands out now one, now the other.

A model fitted on such a raster knows the codes, so that its file suits the same raster in Python.
Before it predicts, its categories are put in the terms of the data at hand.
"""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd

from sdmkit.core.arrays import is_xarray
from sdmkit.core.names import list_names
from sdmkit.core.types import Raster
from sdmkit.model.schema import Categorical, Label, Schema
from sdmkit.r.transfer.tables import Packed, category_text

#: From a category's code to its label.
type Legend = Mapping[Label, str]


def pack_legend(legend: Legend) -> Packed:
    return {"codes": np.array(list(legend), np.float64), "labels": list(legend.values())}


def unpack_legend(packed: Packed) -> Legend:
    codes, labels = np.ravel(packed["codes"]).tolist(), np.ravel(packed["labels"]).tolist()
    return dict(zip(codes, labels, strict=True))


def translate_categories(
    schema: Schema, trained: Mapping[str, Legend], data: pd.DataFrame | Raster
) -> None:
    """Rename the categories of ``schema``, in place, to the codes or labels that ``data`` uses."""
    for name, covariate in schema.covariates.items():
        if not isinstance(covariate, Categorical) or name not in data:
            continue
        legend, current = trained.get(str(name), {}), _legend_of(data[name])
        labels = [
            legend.get(category, category_text(category)) for category in covariate.categories
        ]
        used = {value: label for value, label in current.items() if label in labels}
        if not (used or legend or is_xarray(data)):
            _require_codes(name, covariate, current)
        if not used or current == legend:
            continue
        values = {label: value for value, label in used.items()}
        _require_unique(name, [label for label in labels if label in values], list(used.values()))
        covariate.categories = [values.get(label, f"no {i}") for i, label in enumerate(labels)]


def _legend_of(covariate: pd.Series | Raster) -> Legend:
    """The label of each value, which is spelled as the model spells categories."""
    if is_xarray(covariate):
        return covariate.attrs.get("legend", {})
    if isinstance(covariate, pd.DataFrame) or covariate.dtype.kind in "biuf":
        return {}
    labels = covariate.dropna().unique().tolist()
    numbers = pd.to_numeric(labels, errors="coerce").astype(float).tolist()
    return {text if np.isnan(n) else n: text for n, text in zip(numbers, labels, strict=True)}


def _require_codes(name: Hashable, covariate: Categorical, found: Legend) -> None:
    """A model file has a factor layer's codes alone, and would take every label for a new class."""
    labels = [value for value in found if isinstance(value, str)]
    if labels and not any(isinstance(category, str) for category in covariate.categories):
        raise ValueError(
            f"Expected the codes {list_names(map(category_text, covariate.categories))} in "
            f"{name!r}, found the labels {list_names(labels)}. Pass the raster itself to predict, "
            "or keep the model with saveRDS, which keeps its labels."
        )


def _require_unique(name: Hashable, *lists: list[str]) -> None:
    for labels in map(pd.Index, lists):
        if not labels.is_unique:
            raise ValueError(
                f"Expected one code for each label of {name!r}, found several for "
                f"{list_names(labels[labels.duplicated()].unique())}. Merge them with terra::subst."
            )
