"""One fit from start to end: settings, encoding, training, and the normalisers."""

import os
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import sparse
lazy from dask.utils import parse_bytes

from sdmkit.core.arrays import is_xarray, select_columns
from sdmkit.core.memory import free_memory
from sdmkit.data.pairing import pair_species
from sdmkit.data.sites.sites import Sites
from sdmkit.model.base import covariates_at, survey_table
from sdmkit.model.deepmaxent.buckets import BUCKETS_IN_BUDGET, Buckets
from sdmkit.model.deepmaxent.checkpoint import Checkpoint
from sdmkit.model.deepmaxent.devices import choose_device, seeded, single_precision
from sdmkit.model.deepmaxent.inference import NetworkLink
from sdmkit.model.deepmaxent.network import Network
from sdmkit.model.deepmaxent.recipe import Recipe
from sdmkit.model.deepmaxent.survey_loss import SurveyTerm
from sdmkit.model.deepmaxent.trainer import Trainer
from sdmkit.model.normalisers import BLOCK_VALUES, MAX_SITES, Levels, Reference
from sdmkit.model.schema import Schema, iter_blocks
from sdmkit.model.tensorfile import digest, ungrouped
from sdmkit.model.units import check_units

#: Enough sites to tell how the members' levels differ, and how covariates are correlated.
SMALL_SAMPLE = 2000
LEAST_MEMORY = 1_000_000
#: Larger blocks of covariates are read no faster.
BLOCK_BYTES = 1 << 26


@dataclass(frozen=True)
class Fit:
    """All that a fit produces."""

    species: pd.Index
    schema: Schema
    recipe: Recipe
    network: Network
    levels: Levels
    #: (members, species): each member's log intensity less the ensemble's, on average.
    member_offsets: np.ndarray
    history: pd.DataFrame
    interrupted: bool

    def fingerprint(self) -> str:
        description, arrays = self.schema.describe()
        return digest(
            [description, asdict(self.recipe)],
            ungrouped({"schema": arrays, "network": self.network.state_dict()}),
        )


@single_precision()
def fit_network(
    sites: Sites,
    parameters: Mapping[str, Any],
    surveys: tuple[Any, Any] | None,
    checkpoint_path: str | os.PathLike[str] | None,
) -> Fit:
    """Train on clean ``sites`` with an estimator's ``parameters``."""
    device, budget = choose_device(parameters["device"]), _budget(parameters["memory"])
    block_bytes = min(budget // BUCKETS_IN_BUDGET, BLOCK_BYTES)
    schema = Schema.measure(sites.covariates, block_bytes)
    recipe = Recipe.choose(parameters, sites.counts, schema.width, device)
    _require_memory(recipe, schema, len(sites.species))
    seed = int(np.random.default_rng(parameters["random_state"]).integers(2**62))
    term = None if surveys is None else _survey_term(surveys, sites.species, schema, recipe)
    checkpoint = None
    if checkpoint_path is not None:
        job = _job(sites, schema, recipe, term, parameters)
        checkpoint = Checkpoint(checkpoint_path, job, seed)
        seed = checkpoint.seed
    module = parameters["encoder"] if recipe.encoder == "module" else None
    with closing(Buckets(sites.covariates, schema, budget, block_bytes, device)) as buckets:
        network = _new_network(recipe, schema, sites.counts, buckets, module, seed)
        trainer = Trainer(network, recipe, buckets, sites.counts, term, device, seed)
        interrupted = False
        try:
            trainer.run(checkpoint, parameters["progress"])
        except KeyboardInterrupt:
            interrupted = True
        reference = Reference.draw(sites.counts, min(MAX_SITES, budget // (64 * schema.width) + 1))
        inputs = buckets.take(reference.sites)
    never_recorded = np.bincount(sites.counts.indices, minlength=len(sites.species)) == 0
    if term is None:
        network.head[:, never_recorded] = 0

    def logits(species: np.ndarray, rows: Any = slice(None), each: bool = False) -> torch.Tensor:
        link = NetworkLink(network, recipe, schema, species, parameters["device"], each_member=each)
        return link.logits(inputs[rows])

    block_values = min(BLOCK_VALUES, budget // 64)
    levels = Levels.measure(logits, reference, sites.counts, block_values)
    some = slice(None, None, len(inputs) // SMALL_SAMPLE + 1)
    size = max(block_values // (SMALL_SAMPLE * recipe.n_members), 1)
    blocks = np.split(np.arange(len(sites.species)), range(size, len(sites.species), size))
    offsets = np.hstack([_member_offsets(logits(block, some, True)) for block in blocks])
    history = trainer.history_frame()
    return Fit(sites.species, schema, recipe, network, levels, offsets, history, interrupted)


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


def _member_offsets(logits: torch.Tensor) -> np.ndarray:
    return (logits.logsumexp(-1) - logits.mean(0).logsumexp(-1)).numpy(force=True)


def _survey_term(surveys: Any, species: pd.Index, schema: Schema, recipe: Recipe) -> SurveyTerm:
    if not isinstance(surveys, tuple | list) or len(surveys) != 2:
        raise ValueError(
            "Expected surveys=(X, observed): the covariates or the cube, and the surveys; "
            f"found a {type(surveys).__name__}."
        )
    covariates = covariates_at(*surveys)
    if is_xarray(covariates):
        _, columns = next(iter_blocks(schema.arrange(covariates), 1 << 62, schema.layout))
    else:
        columns = select_columns(covariates, schema.layout)
    check_units(schema, columns)
    inputs, known = schema.encode(columns)
    index = covariates.index if isinstance(covariates, pd.DataFrame) else range(len(inputs))
    blank = pd.DataFrame(0, index, species, np.float32)
    observed = pair_species(blank, survey_table(surveys[1], species)).observed[known]
    if not ((observed == 1).any() and (observed == 0).any()):
        raise ValueError("Expected both presences and absences among the surveys with covariates.")
    per_step = recipe.groups_per_step * recipe.batch_size
    return SurveyTerm(inputs[known], observed, recipe.n_members, per_step)


def _job(
    sites: Sites,
    schema: Schema,
    recipe: Recipe,
    term: SurveyTerm | None,
    parameters: Mapping[str, Any],
) -> str:
    """What a checkpoint must share with a fit to be its own."""
    description, arrays = schema.describe()
    # Sums differ in their last bits with the size of the blocks; ranges and quantiles do not.
    exact = {name: a for name, a in arrays.items() if not name.endswith(("mean", "scale"))}
    counts = {name: getattr(sites.counts, name) for name in ("data", "indices", "indptr")}
    surveys = {} if term is None else dict(term.named_buffers())
    seed = parameters["random_state"]
    settings = [asdict(recipe), int(seed) if isinstance(seed, int | np.integer) else None]
    return digest(
        [description, settings, list(map(str, sites.species))],
        ungrouped({"schema": exact, "counts": counts, "surveys": surveys}),
    )


def _budget(memory: int | str | None) -> int:
    if memory is None:
        return free_memory() // 2
    if isinstance(memory, str):
        memory = parse_bytes(memory)
    if memory < LEAST_MEMORY:
        raise ValueError(f"Expected memory of at least 1 MB, such as '2GB'; found {memory} bytes.")
    return int(memory)


def _require_memory(recipe: Recipe, schema: Schema, n_species: int) -> None:
    per_member = recipe.width * (schema.width + n_species + recipe.width * max(recipe.depth - 1, 0))
    per_site = schema.width + 2 * recipe.depth * recipe.width + min(n_species, recipe.batch_size)
    # Weights come with gradients and Adam's two moments.
    needed = (
        16 * recipe.n_members * (per_member + per_site * recipe.batch_size * recipe.groups_per_step)
    )
    if needed > (free := free_memory()):
        raise MemoryError(
            f"This network needs about {needed / 1e9:.1f} GB to train, and {free / 1e9:.1f} GB is "
            "free. Lower width, n_members or batch_size."
        )
