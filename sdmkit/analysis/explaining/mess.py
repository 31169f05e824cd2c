"""Where conditions lie outside those that a model was fitted on."""

import json
from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
lazy import xarray as xr

from sdmkit.core.arrays import is_xarray
from sdmkit.core.legends import Legend, legend_of
from sdmkit.core.lift import map_covariates
from sdmkit.core.missing import is_missing
from sdmkit.core.names import choose_names, list_names
from sdmkit.core.types import Columns, Covariates, Memory, Names, Table
from sdmkit.data.sites.columns import is_categorical
from sdmkit.data.sites.sites import Sites
from sdmkit.model.schema import Categorical, Schema, as_numbers

OUTPUTS = ("mess", "most_dissimilar")
#: The similarity of a known and of a new category, which have no distance between them.
SAME, DIFFERENT = 100.0, -100.0


def mess(
    data: Covariates | Sites,
    reference: Sites | Table,
    *,
    covariates: Names = None,
    full: bool = False,
    memory: Memory = None,
) -> Table | xr.Dataset:
    """Multivariate environmental similarity (Elith, Kearney and Phillips 2010).

    Each covariate scores 100 at the reference's median and 0 at its extremes. Beyond them the
    score is minus the excess, in percent of the reference's range. A site's similarity is its
    lowest score. A category scores 100 if the reference has it, and −100 if not.

    Parameters
    ----------
    data
        The conditions to judge: a cube, a DataFrame or an array.
    reference
        The training ``Sites``, or a table of their covariates.
    covariates
        The names to use; by default all of the reference's.
    full
        Also give each covariate's own score.
    memory
        The memory that the blocks of a raster may use, such as ``"2GB"``.

    Returns
    -------
    ``mess`` and ``most_dissimilar``, as a lazy Dataset, a DataFrame or two columns. In a DataFrame
    the second holds names. Elsewhere it holds positions from 0 among the covariates, which a
    raster lists as JSON in that variable's ``attrs["covariates"]``.

    Examples
    --------
    >>> reference = pd.DataFrame({"heat": [10, 12, 14, 20], "rain": [5, 6, 7, 9]})
    >>> mess(pd.DataFrame({"heat": [13, 25], "rain": [8, 6]}), reference)
       mess most_dissimilar
    0  50.0            rain
    1 -50.0            heat
    """
    known = _learn(reference, covariates)
    names = list(known)
    taken = [name for name in names if name in OUTPUTS]
    if full and taken:
        raise ValueError(f"Expected no covariate called {list_names(taken)}. Rename it.")
    outputs = [*OUTPUTS, *(names if full else [])]
    classes = Schema({name: each for name, each in known.items() if isinstance(each, Categorical)})
    result = map_covariates(
        _Similarity(known, full),
        classes.arrange(data.covariates if isinstance(data, Sites) else data),
        layout={name: {} for name in names},
        species=outputs,
        attrs={"scale": "similarity"},
        memory=memory,
    )
    if isinstance(result, pd.DataFrame):
        codes = result["most_dissimilar"].fillna(-1).astype(int)
        result["most_dissimilar"] = pd.Categorical.from_codes(codes, names)
    elif is_xarray(result):
        layers = {
            name: result.isel(species=position, drop=True) for position, name in enumerate(outputs)
        }
        listed = json.dumps([str(name) for name in names], ensure_ascii=False)
        layers["most_dissimilar"].attrs = {"scale": "covariate", "covariates": listed}
        result = layers["mess"].to_dataset(name="mess").assign(layers)
    return result


def _learn(reference: Sites | Table, chosen: Names) -> dict[Hashable, np.ndarray | Categorical]:
    """Each covariate's sorted values, or its categories."""
    table = reference.covariates if isinstance(reference, Sites) else reference
    if isinstance(table, np.ndarray):
        table = pd.DataFrame(table)
    if not (isinstance(table, pd.DataFrame) or (is_xarray(table) and "site" in table.dims)):
        raise ValueError(
            f"Expected Sites or a table as the reference, found {type(table).__name__}. "
            "The new conditions come first: mess(future, sites)."
        )
    usable = [name for name in table if table[name].dtype.name != "geometry"]
    known: dict[Hashable, np.ndarray | Categorical] = {}
    for name in choose_names(usable if chosen is None else chosen, usable, "covariates"):
        layer = table[name]
        if layer.ndim > 1:
            raise ValueError(
                f"Expected one value of {name!r} at each site, found more. Use covariates=."
            )
        values = layer.to_numpy()
        if is_categorical(layer):
            values = values[pd.notna(values)]
        else:
            values = as_numbers(name, values)
            # The values of Sites were checked already, and may be real depths of -9999.
            missing = np.isnan(values) if isinstance(reference, Sites) else is_missing(values)
            values = np.sort(values[~missing])
        if not len(values):
            raise ValueError(f"Expected values of {name!r} in the reference, found none.")
        legend = legend_of(table, name)
        known[name] = _categories_of(name, values, legend) if is_categorical(layer) else values
    return known


def _categories_of(name: Hashable, values: np.ndarray, legend: Legend) -> Categorical:
    """As a model would learn them, so that both match categories in the same way."""
    covariate = Schema.measure(pd.DataFrame({name: pd.Categorical(values)})).covariates[name]
    assert isinstance(covariate, Categorical)
    return replace(covariate, legend=legend)


@dataclass(frozen=True, eq=False)
class _Similarity:
    known: dict[Hashable, np.ndarray | Categorical]
    full: bool

    def __call__(self, columns: Columns) -> np.ndarray:
        n_sites = len(next(iter(columns.values())))
        result = np.zeros((2 + self.full * len(self.known), n_sites), np.float32)
        lowest, which = result[:2]
        lowest[:] = np.inf
        for position, (name, reference) in enumerate(self.known.items()):
            scores = _scores(name, columns[name], reference)
            np.putmask(which, scores < lowest, position)
            np.minimum(lowest, scores, out=lowest)
            if self.full:
                result[2 + position] = scores
        result[:, np.isnan(lowest)] = np.nan
        return result.T


def _scores(name: Hashable, values: np.ndarray, reference: np.ndarray | Categorical) -> np.ndarray:
    if isinstance(reference, Categorical):
        scores = np.where(reference.codes(values) < 0, DIFFERENT, SAME)
        return np.where(reference.is_known(values), scores, np.nan)
    values = as_numbers(name, values)
    # In the lower precision, so that a raster's float32 is not novel beside its own copy in text.
    dtype = min(values.dtype, reference.dtype)
    values, reference = values.astype(dtype, copy=False), reference.astype(dtype, copy=False)
    if reference[0] == reference[-1]:
        scores = np.where(values == reference[0], SAME, DIFFERENT)
    else:
        scores = _rank_scores(values, reference)
    scores[is_missing(values, reference[0])] = np.nan
    return scores


def _rank_scores(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The scores of a continuous covariate, whose ``reference`` is sorted."""
    low, high = float(reference[0]), float(reference[-1])
    share_below = np.arange(len(reference) + 1) / len(reference)
    score_by_rank = (200 * np.minimum(share_below, 1 - share_below)).astype(np.float32)
    scores = score_by_rank[np.searchsorted(reference, values, side="right")]
    outside = (values < low) | (values > high)
    novel = values[outside].astype(np.float64)
    with np.errstate(over="ignore"):  # Such values are nodata, which the caller removes.
        scores[outside] = 100 * np.minimum(novel - low, high - novel) / (high - low)
    return scores
