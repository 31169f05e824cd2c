"""From the ways in which R users pass records and covariates to ``Sites``."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import sdmkit as sdm
from sdmkit.core.arrays import is_xarray
from sdmkit.core.missing import Nodata, mask_column
from sdmkit.core.names import as_list, list_names, require_names
from sdmkit.core.types import Names, Predictions, Settings, Table
from sdmkit.data.records.columns import role_of
from sdmkit.data.records.dropped import MISSING_COVARIATES, dropped_table
from sdmkit.data.records.species import ONLY_SPECIES
from sdmkit.data.sites.sites import Sites
from sdmkit.model.inputs import as_sites
from sdmkit.r.transfer.models import unpack_model
from sdmkit.r.transfer.tables import Packed, doubles, unpack_sites, unpack_table
from sdmkit.r.transfer.values import Plain
lazy from sdmkit.r.transfer.rasters import unpack_raster

READING = {"species", "x", "y", "crs", "name", "presence"}
FILTERS = {"years", "max_uncertainty", "layer", "encoding"}
SAMPLING = {"background", "n_background", "categorical", "covariates", "nodata"}
SITE_OPTIONS = READING | FILTERS | SAMPLING


def unpack(value: Plain) -> Any:
    """What R's ``pack`` made of an object, as ours. Anything else stays as it is."""
    if isinstance(value, np.ndarray):
        return doubles(value)
    kind = value.get("packed") if isinstance(value, dict) else None
    if kind == "raster":
        return unpack_raster(value)
    unpackers = {"table": unpack_table, "sites": unpack_sites, "model": unpack_model}
    return unpackers[kind](value) if kind else value


def unpack_covariates(value: Plain, nodata: Nodata | None) -> Any:
    """R's raster or paths as a cube, with the missing values that ``nodata`` names."""
    if _is_packed(value, "raster"):
        return unpack_raster(value | {"nodata": nodata})
    data = unpack(value)
    return sdm.open_covariates(data, nodata=nodata) if isinstance(data, str | list | dict) else data


def configured[T](kind: type[T], settings: Settings, **if_taken: object) -> T:
    """``kind(**settings)``, with an error that lists the settings if one is misspelled."""
    known = inspect.signature(kind).parameters
    if unknown := [name for name in settings if name not in known]:
        raise ValueError(
            f"Expected settings of {kind.__name__} ({list_names(known, 30) or 'none'}), "
            f"found {list_names(unknown)}."
        )
    return kind(**{**{k: v for k, v in if_taken.items() if k in known}, **settings})


def make_sites(request: Packed) -> Sites:
    """The sites that R's ``site_request`` describes."""
    options = {k: unpack(v) for k, v in (request["options"] or {}).items() if k in SITE_OPTIONS}
    p = unpack(request["p"])
    data = unpack_covariates(request["data"], options.get("nodata"))
    if isinstance(p, Sites):
        _refuse({**options, **({} if data is None else {"data": data})}, set(), "sites")
        return p
    if isinstance(data, pd.DataFrame):
        _refuse(options, {"categorical", "name", "nodata"}, "p and a table of covariates")
        return _from_indicators(p, data, **options)
    if data is None:
        _refuse(options, READING | SAMPLING, "records that carry their covariates")
        return Sites.from_table(p, random_state=request["random_state"], **options)
    _refuse(options, SITE_OPTIONS - {"covariates"}, "a raster")
    options.pop("nodata", None)
    cube = sdm.open_covariates(data, categorical=options.pop("categorical", ()))
    reading = {name: options.pop(name) for name in READING | FILTERS if name in options}
    return sdm.sample_sites(
        sdm.read_occurrences(p, **reading),
        cube,
        random_state=request["random_state"],
        progress=request["progress"],
        **options,
    )


def make_folds(cv: Plain, request: Packed) -> Any:
    """R's ``cv`` as a splitter, or as a label for each of the sites of ``request``."""
    by_row = _is_packed(request["data"], "table")
    if not isinstance(cv, list):
        if by_row:
            raise ValueError(
                "Expected a fold label for each row as cv, such as dismo::kfold(p), since p and "
                "data have no coordinates. For spatial folds, pass the points and the raster."
            )
        return configured(sdm.SpatialBlockCV, cv) if isinstance(cv, dict) else cv
    if by_row:
        nodata = (request["options"] or {}).get("nodata")
        usable = without_nodata(unpack(request["data"]), nodata).notna().all(axis=1).to_numpy()
        if len(cv) != len(usable):
            raise ValueError(
                f"Expected a fold for each of {len(usable):,} rows, found {len(cv):,}."
            )
        return np.array(cv)[usable]
    if not _is_packed(request["p"], "sites"):
        raise ValueError(
            "Expected a number or spatial_blocks() as cv: records are regrouped into sites, which "
            "their labels would not follow. To label the sites, make them with sample_sites()."
        )
    return np.array(cv)


def without_nodata(table: pd.DataFrame, nodata: Nodata | None) -> pd.DataFrame:
    """With NaN for infinities and for the codes, such as −9999, that terra reads as values."""
    require_names(nodata or (), table.columns, "covariates")
    table = table.copy(deep=False)
    for position, (name, column) in enumerate(table.items()):
        if column.dtype.kind in "if":
            values = column.to_numpy(np.float64, na_value=np.nan)
            table.isetitem(position, mask_column(values, name, nodata))
    return table


def surveys_for(
    observed: Plain, predicted: Predictions | None, species: pd.Index | Sequence[str]
) -> Table | None:
    """Surveys with a geometry if ``predicted`` is a raster; else a table, row for row."""
    observed = unpack(observed)
    if observed is None or not (is_xarray(predicted) or isinstance(observed, str)):
        return observed
    wide = [name for name in species if name in getattr(observed, "columns", ())]
    alone = species[0] if len(species) == 1 and not wide else None
    return sdm.read_surveys(observed, species=wide or None, name=alone)


def _is_packed(value: Plain, kind: str) -> bool:
    return isinstance(value, dict) and value.get("packed") == kind


def _refuse(options: Settings, allowed: set[str], form: str) -> None:
    if unusable := [name for name in options if name not in allowed]:
        raise ValueError(
            f"Expected no {list_names(unusable)} with {form}: it would have no effect."
        )


def _from_indicators(
    p: Table,
    data: pd.DataFrame,
    categorical: Names = (),
    name: str = ONLY_SPECIES,
    nodata: Nodata | None = None,
) -> Sites:
    """maxnet's form: a row of covariates for each 1 (presence) or 0 (background) in ``p``."""
    if isinstance(p, np.ndarray) and p.shape[1] == 1:
        p = pd.DataFrame(p, columns=[name])
    if hasattr(p, "geometry") or hasattr(data, "geometry"):
        raise ValueError("Expected a raster with points, or p as 0 and 1 with a plain data frame.")
    require_names(as_list(categorical), data.columns, "covariates")
    if folds := [column for column in data.columns if role_of(column) == "fold"]:
        raise ValueError(
            f"Expected only covariates in data, found the folds {list_names(folds)}. Remove them."
        )
    # terra::extract numbers its rows, which would tell the presences from the background.
    data = without_nodata(data.drop(columns="ID", errors="ignore"), nodata)
    data = data.astype(dict.fromkeys(as_list(categorical), "category")).reset_index(drop=True)
    if len(p) != len(data):
        raise ValueError(f"Expected a p for each of {len(data):,} rows of data, found {len(p):,}.")
    given = as_sites(data[[]], p)
    _refuse_response_in_data(data, given.counts)
    usable = data.notna().all(axis=1).to_numpy()
    lost = zip(given.species, given.counts[~usable].sum(axis=0), strict=True)
    return Sites(
        data[usable].reset_index(drop=True),
        sparse.csr_array(given.counts[usable]),
        given.species,
        dropped=dropped_table([(name, MISSING_COVARIATES, int(n)) for name, n in lost if n]),
        background=f"as given: {usable.sum():,} of {len(data):,} rows have all covariates",
    )


def _refuse_response_in_data(data: pd.DataFrame, counts: sparse.csr_array) -> None:
    for name, column in data.select_dtypes(["number", "bool"]).items():
        values = column.to_numpy(np.float64, na_value=np.nan)
        if np.isin(values, (0, 1)).all() and values.any():
            agreeing = values @ counts
            if ((agreeing == values.sum()) & (agreeing == counts.sum(axis=0))).any():
                raise ValueError(f"Expected only covariates in data, found p in it as {name!r}.")
