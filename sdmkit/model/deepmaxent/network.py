"""The network: a shared encoder and a linear head per species, for each ensemble member."""

import torch
from torch import Tensor, nn

from sdmkit.model.deepmaxent.encoders import Members, ResidualMLP, uniform
from sdmkit.model.deepmaxent.recipe import Recipe
from sdmkit.model.deepmaxent.resnet import CubeResNet
from sdmkit.model.schema import Continuous, Schema

#: Added to the correlations' eigenvalues, so that a redundant covariate's noise is not blown up.
RIDGE = 0.1


class Network(nn.Module):
    """Logits of every species at a site. A ``generator`` turns on the noise used in training."""

    mixing: Tensor | None

    def __init__(
        self,
        recipe: Recipe,
        schema: Schema,
        n_species: int,
        module: nn.Module | None,
        generator: torch.Generator,
    ) -> None:
        super().__init__()
        self.n_members, self.noise = recipe.n_members, recipe.noise
        self.register_buffer("mixing", torch.eye(schema.width) if recipe.decorrelate else None)
        self.encoder = _encoder(recipe, schema, module, generator).eval()
        with torch.no_grad():
            n_features = self.features(torch.zeros(2, schema.width)).shape[-1]
        self.head = uniform(n_features, (self.n_members, n_species, n_features), generator)
        self.intercept = nn.Parameter(torch.zeros(self.n_members, n_species))

    def decorrelate(self, sample: Tensor, schema: Schema) -> None:
        """Halve, on a log scale, the inequality of the continuous covariates' principal axes.

        Climate layers are so correlated that their contrasts would otherwise be learned last.
        """
        if self.mixing is None:
            return
        continuous = torch.zeros(schema.width, dtype=torch.bool)
        for name, place in schema.slices.items():
            continuous[place] = isinstance(schema.covariates[name], Continuous)
        values = sample[:, continuous].double()
        variances, axes = torch.linalg.eigh(values.T @ values / len(values))
        if variances.sum() > 0:
            gains = (variances + RIDGE) ** -0.25
            gains *= (variances.sum() / (variances * gains**2).sum()).sqrt()
            self.mixing[continuous[:, None] & continuous] = (axes * gains @ axes.T).float().ravel()

    def features(self, inputs: Tensor, generator: torch.Generator | None = None) -> Tensor:
        """(sites, inputs) to (members, sites, features)."""
        if self.mixing is not None:
            inputs = inputs @ self.mixing
        inputs = inputs.expand(self.n_members, -1, -1)
        if generator is not None and self.noise:
            noise = torch.randn(inputs.shape, generator=generator, device=inputs.device)
            inputs = inputs.add(noise, alpha=self.noise)
        # Products of a tensor that repeats by a stride of 0 have been silently wrong on macOS.
        return self.encoder(inputs.contiguous())

    def forward(
        self, inputs: Tensor, species: Tensor | None, generator: torch.Generator | None = None
    ) -> Tensor:
        """(groups, sites, inputs) to (members, groups, species, sites), without intercepts.

        ``species`` (groups, slots) picks each group's own species.
        """
        features = self.features(inputs.flatten(0, 1), generator).unflatten(1, inputs.shape[:2])
        if species is None:
            head = self.head[:, None].expand(-1, len(inputs), -1, -1).contiguous()
        else:
            head = self.head.index_select(1, species.flatten()).unflatten(1, species.shape)
        return (head @ features.mT).float()


def _encoder(
    recipe: Recipe, schema: Schema, module: nn.Module | None, generator: torch.Generator
) -> nn.Module:
    if module is not None:
        return Members.copies(module, recipe.n_members, schema)
    if recipe.encoder == "resnet18":
        members = [CubeResNet(schema, recipe.width) for _ in range(recipe.n_members)]
        return Members(list(members), (schema.width,))
    return ResidualMLP(
        schema.width,
        recipe.n_members,
        recipe.width,
        recipe.depth,
        recipe.skips,
        recipe.activation,
        generator,
    )
