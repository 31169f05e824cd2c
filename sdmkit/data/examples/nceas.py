"""The tables of the NCEAS benchmark, by region and biological group."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
lazy import geopandas

from sdmkit.core.names import list_names
from sdmkit.data.examples.catalog_file import Entry
from sdmkit.data.records.formats import read_r


def list_groups(entry: Entry) -> list[tuple[str, str]]:
    return [(name, group) for name, region in entry.regions.items() for group in region.groups]


def load_group(
    entry: Entry, region: str | None, group: str | None, find: Callable[[str], Path]
) -> dict[str, Any]:
    """The fields of a `Data` for one group. ``find`` gives the file of a path in the catalog."""
    region, group = _choose(entry, region, group)
    spec = entry.regions[region]
    codes, categorical = spec.groups[group], spec.categorical

    def read(kind: str, code: str = "") -> pd.DataFrame:
        # Only regions with several codes have a file of surveys for each.
        own = f"{region}{kind}_{code}.rds"
        path = own if own in entry.files else f"{region}{kind}.rds"
        return read_r(find(path)).rename(columns=str)

    records = read("train_po").rename(columns={"spid": "species"})
    records = records[records["group"].isin(codes)].reset_index(drop=True)
    covariates = list(records.columns[6:])  # after the site, species, place and group
    species = sorted(records["species"].unique())
    # The rows of a code's two files are the same surveys in the same order.
    surveys = pd.concat(
        [read("test_pa", code).join(read("test_env", code)[covariates]) for code in codes],
        ignore_index=True,
    )
    tables = {
        "records": (records, {"species": pd.CategoricalDtype(pd.Index(species, dtype=str))}),
        "background": (read("train_bg"), {}),
        "surveys": (surveys, dict.fromkeys(species, np.float32)),
    }
    types: dict[str, Any] = dict.fromkeys(covariates, np.float64)
    for name in categorical:
        found = np.concatenate([table[name].to_numpy(np.int64) for table, _ in tables.values()])
        types[name] = pd.CategoricalDtype(np.unique(found))

    fields: dict[str, Any] = {"covariates": covariates, "categorical": categorical, "crs": spec.crs}
    for field, (table, own) in tables.items():
        points = geopandas.points_from_xy(table["x"], table["y"], crs=spec.crs)
        columns = table[[*own, *covariates]].astype(own | types)
        fields[field] = geopandas.GeoDataFrame(columns, geometry=points)
    fields["records"].attrs = {"dropped": []}
    return fields | {"name": f"{entry.name} {region} {group}"}


def _choose(entry: Entry, region: str | None, group: str | None) -> tuple[str, str]:
    pairs = list_groups(entry)
    found = [
        pair
        for pair in pairs
        if pair[0].lower() == str(region).lower()
        and (group is None or pair[1].lower().removesuffix("s") == group.lower().removesuffix("s"))
    ]
    if len(found) != 1:
        raise ValueError(
            f"Expected region= and group= to be one of {list_names(pairs)}, "
            f"found {(region, group)!r}."
        )
    return found[0]
