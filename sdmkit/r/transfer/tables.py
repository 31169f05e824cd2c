"""Tables and sites as plain values, in the form that ``transfer.R`` reads and writes.

A column crosses as doubles, with NaN for missing, and with its texts listed once. Neither rpy2
nor CBOR then has a missing integer, a missing text or a date to get wrong.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
lazy import geopandas
lazy import pyproj
lazy import xarray as xr
lazy from geopandas import GeoSeries

from sdmkit.core.legends import Legend, legend_of, legend_text
from sdmkit.core.names import list_names
from sdmkit.data.sites.sites import Sites
from sdmkit.r.transfer.values import Plain
lazy from sdmkit.data.rasters.extraction import as_table

type Packed = dict[str, Plain]

DAY = 86_400


def pack_table(table: pd.DataFrame) -> Packed:
    """A data frame, with its scale, its row labels and any points."""
    scale, points = table.attrs.get("scale"), None
    if name := getattr(table, "active_geometry_name", None):
        points = _pack_points(table[name])
        table = pd.DataFrame(table).drop(columns=name)
    labels = table.index
    if labels.is_unique and labels.nlevels == 1 and labels.inferred_type == "string":
        rows = list(labels)
    else:
        rows, table = None, table.reset_index(drop=not any(labels.names), allow_duplicates=True)
    return {
        "packed": "table",
        "names": [str(name) for name in table.columns],
        "columns": [_pack_column(column) for _, column in table.items()],
        "length": len(table),
        "rows": rows,
        "scale": scale,
        "points": points,
    }


def unpack_table(packed: Packed) -> pd.DataFrame:
    """The inverse of :func:`pack_table`."""
    columns = dict(enumerate(map(_unpack_column, packed["columns"])))
    table = pd.DataFrame(columns, pd.RangeIndex(int(packed["length"])), copy=False)
    table.columns = pd.Index(packed["names"], dtype=object)
    if packed["rows"]:
        table.index = pd.Index(packed["rows"])
    if points := packed["points"]:
        x, y = doubles(points["x"]), doubles(points["y"])
        geometry = geopandas.points_from_xy(x, y, crs=points["crs"] or None)
        geometry[np.isnan(x + y)] = None
        table = geopandas.GeoDataFrame(table, geometry=geometry)
    if packed["scale"]:
        table.attrs["scale"] = packed["scale"]
    return table


def pack_sites(sites: Sites) -> Packed:
    """Sites, with their counts as a row per site and species."""
    if any(field is not None for field in (sites.absences, sites.time, sites.effort)):
        raise ValueError("The R package can't hold sites with absences, a time or an effort.")
    entries = sites.counts.tocoo()
    species = pd.Categorical.from_codes(entries.col, sites.species)
    counts = pd.DataFrame({"site": entries.row + 1, "species": species, "records": entries.data})
    legends = {str(name): legend_of(sites.covariates, name) for name in sites.covariates}
    return {
        "packed": "sites",
        "legends": {name: pack_legend(legend) for name, legend in legends.items() if legend},
        "covariates": pack_table(covariate_table(sites.covariates)),
        "counts": pack_table(counts),
        "coords": None if sites.coords is None else pack_table(sites.coords),
        "crs": wkt_of(sites.crs),
        "dropped": pack_table(sites.dropped),
        "background": sites.background,
    }


def unpack_sites(packed: Packed) -> Sites:
    """The inverse of :func:`pack_sites`."""
    covariates, counts = unpack_table(packed["covariates"]), unpack_table(packed["counts"])
    if legends := packed.get("legends"):
        covariates.attrs["legends"] = {name: unpack_legend(each) for name, each in legends.items()}
    species = counts["species"].astype("category").cat
    entries = counts["records"].to_numpy(), (counts["site"].to_numpy(int) - 1, species.codes)
    return Sites(
        covariates,
        sparse.csr_array(entries, (len(covariates), len(species.categories))),
        species.categories,
        packed["coords"] and unpack_table(packed["coords"]),
        pyproj.CRS(packed["crs"]) if packed["crs"] else None,
        unpack_table(packed["dropped"]),
        packed["background"],
    )


def covariate_table(covariates: pd.DataFrame | xr.Dataset) -> pd.DataFrame:
    """The covariates of sites in memory, with one value at each site."""
    if isinstance(covariates, pd.DataFrame):
        return covariates
    if deep := [name for name, layer in covariates.items() if layer.ndim > 1]:
        raise ValueError(
            f"Expected one value at each site for R and Maxent, found further dimensions in "
            f"{list_names(deep)}. Summarise them, or make each step a covariate of its own."
        )
    return as_table(covariates.compute())


def doubles(values: ArrayLike) -> np.ndarray:
    """A copy of R's numbers. Its NA is a signalling NaN, about which NumPy would warn."""
    values = np.asarray(values, np.float64)
    return np.where(np.isnan(values), np.nan, values)


def pack_legend(legend: Legend) -> Packed:
    return {"codes": np.array(list(legend), np.float64), "labels": list(legend.values())}


def unpack_legend(packed: Packed) -> str:
    """R's codes and labels as the text of an attribute."""
    labels = [label or "" for label in np.ravel(packed["labels"]).tolist()]
    return legend_text(np.ravel(packed["codes"]).tolist(), labels)


def wkt_of(crs: Any) -> str:
    return crs.to_wkt() if hasattr(crs, "to_wkt") else str(crs or "")


def _pack_points(geometry: GeoSeries) -> Packed:
    if others := set(geometry.geom_type.dropna()) - {"Point"}:
        raise ValueError(f"Expected points, found {list_names(others)}. Save them as a GeoPackage.")
    return {"x": geometry.x.to_numpy(), "y": geometry.y.to_numpy(), "crs": wkt_of(geometry.crs)}


def _pack_column(column: pd.Series) -> Packed:
    column = column.infer_objects()
    content = pd.api.types.infer_dtype(column) if column.dtype == object else None
    if content == "date" or column.dtype.kind == "M":
        return _pack_times(pd.to_datetime(column))
    if isinstance(column.dtype, pd.CategoricalDtype):
        kind = "ordered" if column.cat.ordered else "factor"
        return _pack_texts(kind, column.cat.codes.to_numpy(), column.cat.categories)
    if column.dtype.kind not in "biuf" and content != "boolean":
        return _pack_texts("text", *pd.factorize(column))
    values = column.to_numpy(np.float64, na_value=np.nan)
    if column.dtype.kind not in "iu":
        return {"type": "double" if column.dtype.kind == "f" else "logical", "values": values}
    largest = np.nanmax(np.abs(values), initial=0)
    if largest >= 2**53:  # such ids would be rounded
        return _pack_texts("text", *pd.factorize(column))
    return {"type": "integer" if largest < 2**31 else "double", "values": values}


def _pack_texts(kind: str, codes: np.ndarray, texts: pd.Index) -> Packed:
    values = np.where(codes < 0, np.nan, codes + 1.0)
    return {"type": kind, "values": values, "levels": [str(text) for text in texts]}


def _pack_times(times: pd.Series) -> Packed:
    zone = times.dt.tz
    elapsed = times - pd.Timestamp(0, unit="s", tz=zone and "UTC")
    seconds = elapsed.dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
    if zone is None and not (seconds % DAY > 0).any():
        return {"type": "date", "values": seconds / DAY}
    return {"type": "time", "values": seconds, "zone": getattr(zone, "key", "UTC")}


def _unpack_column(packed: Packed) -> ArrayLike:
    kind, values = packed["type"], doubles(packed["values"])
    missing = np.isnan(values)
    if kind in ("text", "factor", "ordered"):
        codes = np.where(missing, 0, values).astype(int) - 1
        texts = pd.Categorical.from_codes(codes, packed["levels"], ordered=kind == "ordered")
        return pd.Series(texts, dtype=object).infer_objects() if kind == "text" else texts
    if kind in ("date", "time"):
        times = pd.to_datetime(np.rint(values * (DAY if kind == "date" else 1) * 1e6), unit="us")
        return times if kind == "date" else times.tz_localize("UTC").tz_convert(packed["zone"])
    whole, nullable = {"integer": (np.int64, "Int64"), "logical": (bool, "boolean")}.get(
        kind, (np.float64, "float64")
    )
    return pd.Series(values).astype(nullable if missing.any() else whole)
