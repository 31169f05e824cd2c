"""What the analyses ask of a model and its sites, in plain arrays."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy import xarray as xr

from sdmkit.core.arrays import is_xarray
from sdmkit.core.memory import BLOCK_VALUES
from sdmkit.core.names import require_names
from sdmkit.core.types import Columns, Names
from sdmkit.data.sites.sites import Sites
from sdmkit.model.base import SpeciesModel

#: Where sites are sampled: the records kept of each species, and the species that share a sample.
SAMPLED_RECORDS, SAMPLED_SPECIES = 1000, 64


@dataclass(frozen=True, eq=False)
class Block:
    """Some species, the covariates of some sites, and what was ``observed``: 1, 0 or NaN.

    ``span`` is where these species stand among all. ``background`` holds the positions of the rows
    that are a random sample of all sites.
    """

    span: slice
    species: pd.Index
    columns: Columns
    observed: np.ndarray
    background: np.ndarray


def record_blocks(
    model: SpeciesModel, sites: Sites, species: pd.Index, most: int | None, rng: np.random.Generator
) -> Iterator[Block]:
    """Each species' recorded sites beside the others: all, or about ``most`` at random.

    If the sites have true absences, a site that was not surveyed for a species is NaN.
    """
    require_names(species, sites.species, "species in the sites")
    chosen = sites.species.get_indexer(species)
    present = sites.counts.tocsc()[:, chosen] > 0
    surveyed = None if sites.absences is None else present + sites.absences.tocsc()[:, chosen]

    def observed_at(rows: np.ndarray | slice, span: slice) -> np.ndarray:
        observed = present[:, span][rows].astype(np.float32).toarray()
        if surveyed is not None:
            observed[~surveyed[:, span][rows].toarray()] = np.nan
        return observed

    background = some_rows(len(sites), most or len(sites), rng)
    if len(background) == len(sites):
        columns = model.schema_.columns_at(sites.covariates, background)
        for span in species_blocks(len(species), len(sites)):
            yield Block(span, species[span], columns, observed_at(slice(None), span), background)
        return
    for start in range(0, len(species), SAMPLED_SPECIES):
        span = slice(start, start + SAMPLED_SPECIES)
        part = present[:, span]
        recorded = np.split(part.indices, part.indptr[1:-1])
        kept = [own[some_rows(len(own), SAMPLED_RECORDS, rng)] for own in recorded]
        rows = np.unique(np.concatenate([background, *kept]))
        in_background = np.searchsorted(rows, background)
        # A row that is here for one species' record is not a random sample for the others.
        observed = np.full((len(rows), len(kept)), np.nan, np.float32, order="F")
        observed[in_background] = observed_at(background, span)
        for column, own in zip(observed.T, kept, strict=True):
            column[np.searchsorted(rows, own)] = 1
        columns = model.schema_.columns_at(sites.covariates, rows)
        yield Block(span, species[span], columns, observed, in_background)


def predict_columns(
    model: SpeciesModel, columns: Columns, output: str, *, species: Names, clamp: bool = True
) -> np.ndarray:
    """Predictions (sites, species) for rows that are a slice of the data, or made up.

    Such rows may look as if they were in other units, so that check is off.
    """
    layout = model.schema_.layout
    data: pd.DataFrame | xr.Dataset
    if any(layout.values()):
        data = xr.Dataset({name: (("site", *dims), columns[name]) for name, dims in layout.items()})
    else:
        data = pd.DataFrame(columns, copy=False)
    predicted = model.predict(data, output, check_units=False, species=species, clamp=clamp)
    return np.asarray(predicted.transpose("site", "species") if is_xarray(predicted) else predicted)


def require_sites(sites: object, purpose: str) -> Sites:
    if not isinstance(sites, Sites):
        raise ValueError(
            f"Expected Sites for {purpose}, found {type(sites).__name__}. "
            "Make them with sample_sites or Sites.from_table."
        )
    return sites


def some_rows(n_rows: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """All positions if there are at most ``most``, else that many at random, in order."""
    return np.arange(n_rows) if n_rows <= most else np.sort(rng.choice(n_rows, most, replace=False))


def species_blocks(n_species: int, n_sites: int) -> Iterator[slice]:
    """Runs of species whose predictions at this many sites fit in memory."""
    size = max(BLOCK_VALUES // max(n_sites, 1), 1)
    return (slice(start, start + size) for start in range(0, n_species, size))
