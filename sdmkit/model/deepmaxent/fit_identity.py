"""What a fit must share with a checkpoint to resume from it. Nothing here depends on the node."""

import hashlib
from dataclasses import asdict, dataclass
from numbers import Integral

import numpy as np
import torch
from torch import nn

from sdmkit.core.types import Settings
from sdmkit.data.sites.columns import iter_blocks
from sdmkit.data.sites.sites import Sites
from sdmkit.model.deepmaxent.devices import seeded
from sdmkit.model.deepmaxent.encoders import Members
from sdmkit.model.deepmaxent.recipe import Recipe
from sdmkit.model.deepmaxent.survey_loss import SurveyTerm
from sdmkit.model.schema import Categorical, Schema, as_numbers
from sdmkit.model.tensorfile import digest, ungrouped


@dataclass(frozen=True)
class FitIdentity:
    #: A hash of the sites, in their order, and of the settings.
    job: str
    #: What the user's encoder computes with standard weights. Processors round it differently.
    encoder_outputs: list[float]
    #: A hash of the seed and of the encoder's first weights, or None if the fit has no seed.
    start: str | None

    def difference_from(self, stored: FitIdentity) -> str | None:
        """Why the stored fit is another one, or None if it is the same."""
        if self.job != stored.job:
            return "other data or settings"
        ours, theirs = np.array(self.encoder_outputs), np.array(stored.encoder_outputs)
        if not np.allclose(ours, theirs, atol=1e-4 * np.abs(ours).max(initial=0), equal_nan=True):
            return "an encoder that computes something else"
        if self.start not in (None, stored.start):
            return (
                "another random_state, or other first weights in its encoder. To go on from the "
                "checkpoint's own start, pass random_state=None"
            )
        return None


def identify_fit(
    sites: Sites,
    schema: Schema,
    recipe: Recipe,
    surveys: SurveyTerm | None,
    parameters: Settings,
    block_bytes: int,
) -> FitIdentity:
    module = parameters["encoder"] if recipe.encoder == "module" else nn.Identity()
    weights = dict(module.named_parameters())
    frozen = {name: weight for name, weight in weights.items() if not weight.requires_grad}
    # The precision follows the processor, and changes only the rounding.
    settings = asdict(recipe) | {"precision": None, "module": repr(module)}
    covariates, _ = schema.describe()
    description = [covariates, _hash_rows(sites, schema, block_bytes), settings]
    arrays = {
        "counts": {name: getattr(sites.counts, name) for name in ("data", "indices", "indptr")},
        "surveys": {} if surveys is None else dict(surveys.named_buffers()),
        "frozen": frozen,
    }
    job = digest([*description, list(map(str, sites.species))], ungrouped(arrays))
    seed, first_weights = parameters["random_state"], ungrouped({"module": module.state_dict()})
    start = digest(int(seed), first_weights) if isinstance(seed, Integral) else None
    outputs = _standard_outputs(module, schema) if recipe.encoder == "module" else []
    return FitIdentity(job, outputs, start)


def _hash_rows(sites: Sites, schema: Schema, block_bytes: int) -> list[str]:
    """A hash of each covariate, which does not depend on the size of the blocks."""
    hashes = {name: hashlib.sha256() for name in schema.covariates}
    for _, columns in iter_blocks(sites.covariates, block_bytes, schema.layout):
        for name, covariate in schema.covariates.items():
            if isinstance(covariate, Categorical):
                values = covariate.codes(columns[name])
            else:
                values = as_numbers(name, columns[name])
            hashes[name].update(np.ascontiguousarray(values, np.float64).data)
    return [each.hexdigest() for each in hashes.values()]


@torch.no_grad()
def _standard_outputs(module: nn.Module, schema: Schema) -> list[float]:
    """A module's printed form leaves out whatever its ``forward`` does with plain functions."""
    rng = np.random.default_rng(0)
    encoder = Members.copies(module, 1, schema).eval()
    for weight in encoder.parameters():
        fan_in = weight[0].numel() if weight.ndim else 1
        weight.copy_(torch.tensor(rng.uniform(-1, 1, weight.shape) / fan_in**0.5))
    inputs = torch.tensor(rng.normal(size=(1, 8, schema.width)), dtype=torch.float32)
    with seeded(torch.device("cpu"), 0):
        outputs = encoder(inputs).flatten()
    return outputs[:: len(outputs) // 256 + 1].tolist()
