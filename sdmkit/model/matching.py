"""Matching the categories of new data to those of training by their labels."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy import xarray as xr

from sdmkit.core.legends import Legend, category_text, legend_of
from sdmkit.core.missing import is_missing
from sdmkit.core.names import list_names
from sdmkit.core.types import Raster


def match_labels[Data: (pd.DataFrame, Raster)](
    data: Data, name: Hashable, categories: list, trained: Legend
) -> Data:
    """``data`` with the covariate ``name`` in the terms of ``categories`` and their legend."""
    legend = legend_of(data, name)
    is_whole = not isinstance(data, pd.DataFrame) and isinstance(data, xr.DataArray)
    covariate = data if is_whole else data[name]
    if legend:
        if legend == trained:
            return data
        labels: dict = legend
    elif isinstance(covariate, pd.Series) and covariate.dtype.kind == "O":
        labels = {text: text for text in covariate.unique() if isinstance(text, str)}
    else:
        return data
    targets = _targets(name, labels, categories, trained)
    if not targets:
        if labels and not legend:
            _require_codes(name, list(labels), categories)
        return data
    recode = _Recode(targets)
    if isinstance(data, pd.DataFrame):
        data = data.copy(deep=False)
        data[name] = recode(covariate.to_numpy())
        data.attrs["legends"] = {**data.attrs.get("legends", {}), name: None}
        return data
    recoded = xr.apply_ufunc(
        recode, covariate, dask="parallelized", output_dtypes=[recode.dtype], keep_attrs=True
    )
    del recoded.attrs["legend"]
    return recoded if is_whole else data.assign({name: recoded})


def _targets(name: Hashable, labels: Legend, categories: list, trained: Legend) -> dict:
    """The category that each labelled value stands for. Empty if only codes can be matched."""
    by_label: dict[str, list] = {}
    for category in categories:
        label = trained.get(category_text(category), category_text(category))
        by_label.setdefault(_spelling(label), []).append(category)
    if not trained and not any(_spelling(label) in by_label for label in labels.values()):
        return {}
    targets = {}
    for value, label in labels.items():
        found = by_label.get(_spelling(label), [])
        same_code = [category for category in found if category_text(category) == value]
        if len(found) > 1 and not same_code:
            raise ValueError(
                f"Expected one code for the label {label!r} of {name!r}, but the model was fitted "
                f"with {list_names(map(category_text, found))}. Give these classes different "
                "labels, or merge them, and fit again."
            )
        # A new class keeps its label, as its code may have meant another class in training.
        targets[value] = (same_code or found or [label])[0]
    return targets


def _spelling(label: str) -> str:
    """CF's flags have underscores where other legends have spaces."""
    return " ".join(label.replace("_", " ").casefold().split())


def _require_codes(name: Hashable, texts: list[str], categories: list) -> None:
    are_words = np.isnan(pd.to_numeric(texts, errors="coerce").astype(float)).all()
    if are_words and not any(isinstance(category, str) for category in categories):
        raise ValueError(
            f"Expected the codes {list_names(map(category_text, categories))} in {name!r}, found "
            f"the labels {list_names(texts)}, which the model doesn't know. Pass the codes, or fit "
            "the model on a layer that has these labels."
        )


@dataclass(frozen=True)
class _Recode:
    """Replaces the values whose `category_text` is a key of ``targets``."""

    targets: dict

    @property
    def dtype(self) -> type:
        has_text = any(isinstance(target, str) for target in self.targets.values())
        return object if has_text else np.float64

    def __call__(self, values: np.ndarray) -> np.ndarray:
        positions, found = pd.factorize(values.ravel())
        replaced = [self.targets.get(category_text(value), value) for value in found]
        if found.dtype.kind == "f":
            replaced = [
                np.nan if gap else new for new, gap in zip(replaced, is_missing(found), strict=True)
            ]
        dtype = object if values.dtype == object else self.dtype
        return np.array([*replaced, np.nan], dtype)[positions].reshape(values.shape)
