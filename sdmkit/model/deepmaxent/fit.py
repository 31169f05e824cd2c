"""One fit from start to end: choose the settings, encode the sites, and train."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from sdmkit.core.arrays import is_xarray, select_columns
from sdmkit.core.memory import BLOCK_VALUES, free_memory
from sdmkit.core.types import FilePath, Settings
from sdmkit.data.pairing import pair_species
from sdmkit.data.sites.columns import columns_at
from sdmkit.data.sites.sites import Sites
from sdmkit.model.deepmaxent.buckets import Buckets
from sdmkit.model.deepmaxent.checkpoint import Checkpoint
from sdmkit.model.deepmaxent.devices import seeded, single_precision
from sdmkit.model.deepmaxent.fit_identity import identify_fit
from sdmkit.model.deepmaxent.inference import run_network
from sdmkit.model.deepmaxent.network import Network
from sdmkit.model.deepmaxent.recipe import Recipe
from sdmkit.model.deepmaxent.survey_loss import SurveyTerm
from sdmkit.model.deepmaxent.trainer import Trainer
from sdmkit.model.inputs import Surveys, covariates_at, survey_table
from sdmkit.model.normalisers import Reference
from sdmkit.model.schema import Schema, reading_bytes
from sdmkit.model.units import check_units

#: Enough sites to tell how the members' levels differ, and how covariates are correlated.
SMALL_SAMPLE = 2000


@dataclass(frozen=True)
class Training:
    """All that training produces."""

    recipe: Recipe
    network: Network
    #: (members, species): each member's log intensity less the ensemble's, on average.
    member_offsets: np.ndarray
    history: pd.DataFrame
    interrupted: bool


@single_precision()
def train_network(
    sites: Sites,
    schema: Schema,
    parameters: Settings,
    device: torch.device,
    budget: int,
    surveys: Surveys | None = None,
    checkpoint_path: FilePath | None = None,
) -> Training:
    """Train on clean ``sites`` with an estimator's ``parameters``, within ``budget`` bytes."""
    recipe = Recipe.choose(parameters, sites.counts, schema.width, device)
    _require_memory(recipe, schema, len(sites.species))
    seed = int(np.random.default_rng(parameters["random_state"]).integers(2**62))
    term = None if surveys is None else _survey_term(surveys, sites.species, schema, recipe)
    module = parameters["encoder"] if recipe.encoder == "module" else None
    checkpoint = None
    if checkpoint_path is not None:
        identity = identify_fit(sites, schema, recipe, term, parameters, reading_bytes(budget))
        checkpoint = Checkpoint(checkpoint_path, identity, seed)
        seed = checkpoint.seed
    buckets = Buckets(sites.covariates, schema, budget, reading_bytes(budget), device)
    with closing(buckets):
        network = _new_network(recipe, schema, sites.counts, buckets, module, seed)
        trainer = Trainer(network, recipe, buckets, sites.counts, term, device, seed)
        interrupted = False
        try:
            trainer.run(checkpoint, parameters["progress"])
        except KeyboardInterrupt:
            interrupted = True
        reference = Reference.draw(sites.counts, schema.width, budget).sites
        sample = buckets.take(reference[:: len(reference) // SMALL_SAMPLE + 1]).numpy()
    if term is None:
        never_recorded = np.bincount(sites.counts.indices, minlength=len(sites.species)) == 0
        network.head[:, never_recorded] = 0
    offsets = _member_offsets(network, recipe, sample, device, budget)
    return Training(recipe, network, offsets, trainer.history_frame(), interrupted)


def _new_network(
    recipe: Recipe,
    schema: Schema,
    counts: sparse.csr_array,
    buckets: Buckets,
    module: torch.nn.Module | None,
    seed: int,
) -> Network:
    with seeded(torch.device("cpu"), seed):
        generator = torch.Generator().manual_seed(seed)
        network = Network(recipe, schema, counts.shape[1], module, generator)
    sample = buckets.load(0)
    network.decorrelate(sample[:: len(sample) // (10 * SMALL_SAMPLE) + 1].cpu(), schema)
    if recipe.loss in ("poisson", "bce"):
        # A short run could not walk an intercept this far from 0.
        rates = (np.bincount(counts.indices, minlength=counts.shape[1]) + 0.5) / counts.shape[0]
        network.intercept.data[:] = torch.from_numpy(np.log(rates))
    return network


def _member_offsets(
    network: Network, recipe: Recipe, sample: np.ndarray, device: torch.device, budget: int
) -> np.ndarray:
    n_species = network.head.shape[1]
    size = max(min(BLOCK_VALUES, budget // 64) // (SMALL_SAMPLE * recipe.n_members), 1)
    offsets = []
    for species in np.split(np.arange(n_species), range(size, n_species, size)):
        each = run_network(network, recipe, sample, species, device, each_member=True)
        logits = torch.from_numpy(each.mT)
        offsets.append((logits.logsumexp(-1) - logits.mean(0).logsumexp(-1)).numpy())
    return np.hstack(offsets)


def _survey_term(surveys: Surveys, species: pd.Index, schema: Schema, recipe: Recipe) -> SurveyTerm:
    if not isinstance(surveys, tuple | list) or len(surveys) != 2:
        raise ValueError(
            "Expected surveys=(X, observed): the covariates or the cube, and the surveys; "
            f"found a {type(surveys).__name__}."
        )
    covariates = schema.arrange(covariates_at(*surveys))
    if is_xarray(covariates):
        columns = columns_at(covariates, slice(None), schema.layout)
    else:
        columns = select_columns(covariates, schema.layout)
    check_units(schema, columns)
    columns, complete = schema.complete_sites(columns)
    index = covariates.index if isinstance(covariates, pd.DataFrame) else range(len(complete))
    blank = pd.DataFrame(0, index, species, np.float32)
    observed = pair_species(blank, survey_table(surveys[1], species)).observed[complete]
    if not ((observed == 1).any() and (observed == 0).any()):
        raise ValueError("Expected both presences and absences among the surveys with covariates.")
    per_step = recipe.groups_per_step * recipe.batch_size
    return SurveyTerm(
        np.ascontiguousarray(schema.encode(columns)), observed, recipe.n_members, per_step
    )


def _require_memory(recipe: Recipe, schema: Schema, n_species: int) -> None:
    per_member = recipe.width * (schema.width + n_species + recipe.width * max(recipe.depth - 1, 0))
    per_site = schema.width + 2 * recipe.depth * recipe.width + min(n_species, recipe.batch_size)
    # Weights come with gradients and Adam's two moments.
    needed = (
        16 * recipe.n_members * (per_member + per_site * recipe.batch_size * recipe.groups_per_step)
    )
    free = free_memory()
    if needed > free:
        raise MemoryError(
            f"This network needs about {needed / 1e9:.1f} GB to train, and {free / 1e9:.1f} GB is "
            "free. Lower width, n_members or batch_size."
        )
