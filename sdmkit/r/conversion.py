"""Our objects as R's, and R's as ours."""

import re
from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted
lazy from rpy2 import robjects

from sdmkit.core.arrays import is_xarray
from sdmkit.core.legends import category_text
from sdmkit.core.names import require_names
from sdmkit.core.types import Raster
from sdmkit.data.sites.sites import Sites
from sdmkit.model.base import SpeciesModel
from sdmkit.model.deepmaxent.estimator import DeepMaxent
from sdmkit.model.schema import Categorical, Schema
from sdmkit.r import session
from sdmkit.r.maxent.estimators import DismoMaxent, Maxnet, RModel
from sdmkit.r.transfer import tables
from sdmkit.r.transfer.models import pack_model, unpack_model
from sdmkit.r.transfer.values import RObject
lazy from sdmkit.r.transfer.rasters import as_result, pack_raster, unpack_raster

type Convertible = pd.DataFrame | pd.Series | Raster | Sites | SpeciesModel

#: How ``objects.R`` writes a character of a category that R's parser could take for code.
ESCAPE = re.compile(r"\\U\{([0-9a-f]+)\}")


def to_r(value: Convertible) -> RObject:
    """An R object, for rpy2 or a ``%%R`` cell.

    Parameters
    ----------
    value
        A DataFrame becomes a ``data.frame``, and points an ``sf`` one. A cube or a result becomes
        a ``SpatRaster``, through a temporary file if it is large. ``Sites`` and ``DeepMaxent``
        become the objects of the R package sdmkit. ``Maxnet`` and ``DismoMaxent`` become lists,
        by species, of R's own ``maxnet`` and ``MaxEnt`` objects.
    """
    with session.LOCK:
        if isinstance(value, RModel):
            converted = _export(value)
        else:
            converted = session.call("unpack", _pack(value), convert=False)
        # By hand: rpy2's converters would turn a data.frame straight back once pandas2ri is loaded.
        if is_xarray(value):
            return robjects.RS4(converted)
        is_table = "data.frame" in converted.rclass
        return robjects.DataFrame(converted) if is_table else robjects.ListVector(converted)


def from_r(value: RObject, sites: Sites | None = None) -> Convertible:
    """The inverse of :func:`to_r`.

    Parameters
    ----------
    value
        A ``data.frame``, matrix, ``sf`` or ``SpatVector`` of points, ``SpatRaster``, or sites or
        a model of the R package sdmkit. A raster gives a lazy cube, or a result along ``species``
        if it is labelled with a scale. A ``maxnet`` or ``MaxEnt`` object, or a list of them by
        species, gives a fitted ``Maxnet`` or ``DismoMaxent``.
    sites
        For those two kinds of model: the sites that they were fitted on. Probabilities and the
        check of units need them.
    """
    with session.LOCK:
        if not isinstance(value, session.interface().Sexp):
            raise ValueError(f"Expected an R object, found {type(value).__name__}.")
        packed = session.call("pack_object", value)
    if packed["packed"] == "peers":
        return _import(packed, sites)
    if packed["packed"] == "raster":
        cube = unpack_raster(packed)
        return as_result(cube) if "scale" in cube.attrs else cube
    unpackers = {"table": tables.unpack_table, "sites": tables.unpack_sites, "model": unpack_model}
    return unpackers[packed["packed"]](packed)


def _pack(value: Convertible) -> tables.Packed:
    if is_xarray(value):
        return pack_raster(value, session.call("scratch_file"))
    if isinstance(value, pd.DataFrame | pd.Series):
        return tables.pack_table(value.to_frame() if isinstance(value, pd.Series) else value)
    if isinstance(value, Sites):
        return tables.pack_sites(value)
    if isinstance(value, DeepMaxent):
        return pack_model(value)
    raise ValueError(f"Expected a table, raster, Sites or model, found {type(value).__name__}.")


def _export(model: RModel) -> RObject:
    check_is_fitted(model)
    species = [str(name) for name in model.species_]
    covariates = {}
    for alias, name in model.r_names_.items():
        covariate = model.schema_.covariates[name]
        categories = covariate.categories if isinstance(covariate, Categorical) else []
        covariates[alias] = {
            "name": str(name),
            "levels": list(map(category_text, categories)),
        }
    return session.call("export_peers", species, model.r_objects_, covariates, convert=False)


def _import(packed: tables.Packed, sites: Sites | None) -> RModel:
    if not isinstance(sites, Sites):
        raise ValueError("Expected the Sites that the model was fitted on: from_r(model, sites).")
    fits, covariates = packed["fits"], tables.covariate_table(sites.covariates)
    species = _species(packed["species"], sites.species)
    spellings = session.call("spellings", [str(name) for name in covariates])
    ours = dict(zip(spellings, covariates, strict=True))
    used = list(dict.fromkeys(name for fit in fits for name in fit["variables"]))
    require_names(used, ours, "covariates in the sites")
    table = covariates[[ours[name] for name in used]]
    factors = {ours[name]: "category" for fit in fits for name in fit["factors"]}
    schema = Schema.measure(table.astype(factors))

    def name_of(text: str) -> Hashable:
        if text not in ours:
            raise ValueError(f"Expected Maxent's usual features, found the term {text!r}.")
        return ours[text]

    def code_of(text: str, category: str) -> int:
        category = ESCAPE.sub(lambda found: chr(int(found[1], 16)), category)
        (code,) = schema.codes(name_of(text), np.array([category], object))
        if code < 0:
            raise ValueError(f"Expected the category {category!r} of {text!r} in the sites.")
        return int(code)

    kind = Maxnet if packed["kind"] == "maxnet" else DismoMaxent
    formulas = [kind.read_formula(fit, name_of, code_of) for fit in fits]
    fitted_on = replace(sites, covariates=table).select(species)
    return kind.from_formulas(fitted_on, schema, formulas, [fit["object"] for fit in fits])


def _species(names: list[str], known: pd.Index) -> list[Hashable]:
    if not names:
        if len(known) > 1:
            raise ValueError("Expected a list of models, named by species, for several species.")
        return list(known)
    ours = {str(name): name for name in known}
    require_names(names, ours, "species in the sites")
    return [ours[name] for name in names]
