"""Legends: the labels of a categorical covariate's codes.

A layer keeps its legend in ``attrs["legend"]``, and a table keeps those of its columns in
``attrs["legends"]``. Each is JSON text, which every file format can hold.
"""

import json
from collections.abc import Hashable, Iterable

import pandas as pd

from sdmkit.core.types import Raster

#: From a code, as `category_text` spells it, to its label.
type Legend = dict[str, str]


def category_text(category: object) -> str:
    """A category as people write it, so that the code 3.0 is "3"."""
    return category if isinstance(category, str) else f"{category:.15g}"


def legend_text(codes: Iterable[object], labels: Iterable[str]) -> str:
    """The legend as an attribute. A blank label is no label."""
    pairs = zip(codes, labels, strict=True)
    legend = {category_text(code): label.strip() for code, label in pairs if label.strip()}
    return json.dumps(legend, ensure_ascii=False)


def legend_of(data: pd.DataFrame | Raster, name: Hashable) -> Legend:
    """The legend of a column or a layer, which is empty if it has none."""
    if isinstance(data, pd.DataFrame):
        text = data.attrs.get("legends", {}).get(name)
    else:
        text = (data[name] if hasattr(data, "data_vars") else data).attrs.get("legend")
    return parse_legend(text)


def parse_legend(text: object) -> Legend:
    try:
        legend = json.loads(str(text))
    except ValueError:  # other programs may keep any remark under this name
        return {}
    return legend if isinstance(legend, dict) else {}
