"""What the analyses ask of a model and its sites, in plain arrays."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
lazy import xarray as xr

from sdmkit.core.arrays import is_xarray
from sdmkit.core.names import require_names
from sdmkit.data.sites.sites import Sites

type Columns = dict[Hashable, np.ndarray]

#: Predictions held at once.
BLOCK_VALUES = 1 << 24
#: Where sites are sampled: the records kept of each species, and the species that share a sample.
SAMPLED_RECORDS, SAMPLED_SPECIES = 1000, 64


@dataclass(frozen=True, eq=False)
class Block:
    """Some species, the covariates of some sites, and 1, 0 or NaN for each pair.

    ``background`` holds the positions of the rows that are a fair sample of all sites.
    """

    span: slice
    species: pd.Index
    columns: Columns
    answers: np.ndarray
    background: np.ndarray


def record_blocks(
    model: Any, sites: Sites, species: pd.Index, most: int | None, rng: np.random.Generator
) -> Iterator[Block]:
    """Each species' recorded sites beside the others: all, or about ``most`` at random."""
    require_names(species, sites.species, "species in the sites")
    present = sites.counts.tocsc()[:, sites.species.get_indexer(species)] > 0
    background = some_rows(len(sites), most or len(sites), rng)
    if len(background) == len(sites):
        columns = columns_at(model, sites.covariates, background)
        for span in species_blocks(len(species), len(sites)):
            answers = present[:, span].astype(np.float32).toarray()
            yield Block(span, species[span], columns, answers, background)
        return
    for start in range(0, len(species), SAMPLED_SPECIES):
        span = slice(start, start + SAMPLED_SPECIES)
        part = present[:, span]
        recorded = np.split(part.indices, part.indptr[1:-1])
        kept = [own[some_rows(len(own), SAMPLED_RECORDS, rng)] for own in recorded]
        rows = np.unique(np.concatenate([background, *kept]))
        fair = np.searchsorted(rows, background)
        # A row that is here for one species' record is no fair sample for the others.
        answers = np.full((len(rows), len(kept)), np.nan, np.float32, order="F")
        answers[fair] = part[background].toarray()
        for column, own in zip(answers.T, kept, strict=True):
            column[np.searchsorted(rows, own)] = 1
        yield Block(span, species[span], columns_at(model, sites.covariates, rows), answers, fair)


def columns_at(model: Any, covariates: Any, rows: np.ndarray) -> Columns:
    """The model's covariates in some rows of a DataFrame or of a Dataset along ``site``."""
    layout = model.schema_.layout
    require_names(layout, covariates, "covariates")
    if is_xarray(covariates):
        part = covariates[list(layout)].isel(site=rows).compute()
        return {
            name: part[name].transpose("site", *dims).to_numpy() for name, dims in layout.items()
        }
    return {name: covariates[name].iloc[rows].to_numpy() for name in layout}


def predict_columns(model: Any, columns: Columns, output: str, **options: Any) -> np.ndarray:
    """Predictions (sites, species) for rows that are a slice of the data, or made up.

    Such rows may look as if they were in other units, so that check is off.
    """
    layout = model.schema_.layout
    data: Any
    if any(layout.values()):
        data = xr.Dataset({name: (("site", *dims), columns[name]) for name, dims in layout.items()})
    else:
        data = pd.DataFrame(columns, copy=False)
    if output == "probability":
        predicted = model.predict_proba(data, check_units=False, **options)
    else:
        predicted = model.predict(data, output, check_units=False, **options)
    return np.asarray(predicted.transpose("site", "species") if is_xarray(predicted) else predicted)


def require_sites(sites: Any, purpose: str) -> None:
    if not isinstance(sites, Sites):
        raise ValueError(
            f"Expected Sites for {purpose}, found {type(sites).__name__}. "
            "Make them with sample_sites or Sites.from_table."
        )


def some_rows(n_rows: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """All positions if there are at most ``most``, else that many at random, in order."""
    return np.arange(n_rows) if n_rows <= most else np.sort(rng.choice(n_rows, most, replace=False))


def species_blocks(n_species: int, n_sites: int) -> Iterator[slice]:
    """Runs of species whose predictions at this many sites fit in memory."""
    size = max(BLOCK_VALUES // max(n_sites, 1), 1)
    return (slice(start, start + size) for start in range(0, n_species, size))
