"""The DeepMaxent estimator."""

import os
import sys
import warnings
from collections.abc import Hashable, Mapping
from typing import Any, Literal, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted

from sdmkit.core.scales import SUITABILITY_SCALES
from sdmkit.model.base import Species, SpeciesModel, require_output
from sdmkit.model.deepmaxent import storage
from sdmkit.model.deepmaxent.devices import choose_device
from sdmkit.model.deepmaxent.fit import Fit, fit_network
from sdmkit.model.deepmaxent.inference import NetworkLink
from sdmkit.model.deepmaxent.recipe import PAPER
from sdmkit.model.inputs import as_sites, require_contrast
from sdmkit.model.outputs import Link
from sdmkit.model.summary import account_of

type Auto = Literal["auto"]


class DeepMaxent(SpeciesModel):
    """One neural Maxent for all species (Ryckewaert et al.).

    Every ``"auto"`` follows from the size of the data; ``recipe_`` shows what was chosen.

    Parameters
    ----------
    loss
        ``"deepmaxent"``, its ``"equal-weight"`` variant, ``"poisson"``, ``"bce"``, or
        ``"cross-entropy"`` over species.
    encoder
        ``"mlp"``; ``"resnet18"`` for per-site cubes; or any ``torch.nn.Module`` from a batch of
        standardised covariates to a batch of features. The module is copied, not changed.
    width, depth, skips, activation
        The MLP's hidden layers. All but the first have a skip connection. ``depth=0`` is a
        log-linear model. Activations: ``"relu"``, ``"gelu"``, ``"silu"``, ``"tanh"``,
        ``"identity"``.
    n_members
        Networks in the ensemble. They train together, and their log intensities are averaged.
    noise
        Standard deviation of the noise added to standardised covariates in training.
    decorrelate
        Whether to weaken the correlations between covariates before the encoder.
    batch_size
        Sites that share one softmax.
    groups_per_step
        Such batches in one step of the optimiser.
    steps, epochs
        The length of training. ``steps`` wins if both are given.
    learning_rate, schedule
        Adam's peak rate, and ``"linear"`` (warm up, then fall to 0) or ``"constant"``.
    weight_decay
        The L2 penalty, against a loss that is a mean over sites and species, as in the paper.
    validation_fraction, patience
        The share of sites held out (at most 20,000), and how many rounds without a better
        validation loss stop the training. The best round's weights are kept.
    precision
        ``"float32"`` or ``"bfloat16"`` in training. Predictions are always float32.
    device
        ``"cpu"``, ``"cuda"``, ``"mps"``, or the best at hand in each process.
    memory
        Budget for the training covariates, such as ``"2GB"``; by default half of the free
        memory. Covariates that need more than half of it are streamed.
    progress
        Whether a fit that takes over a second shows a progress bar.
    random_state
        The same seed gives the same model on one machine's CPU.

    Attributes
    ----------
    species_, feature_names_in_
        The species in the order of the output, and the covariates in training order.
    calibration_
        What anchors ``predict_proba``: "records", "surveys", "richness", or the last two.
    recipe_
        The settings used.
    fitted_on_
        The training sites, their background and the records dropped, in words.
    history_
        A row per round of training: ``step``, ``epoch``, ``loss`` and ``validation_loss``.
    interrupted_
        Whether the fit was interrupted before its end.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"warmth": range(100)})
    >>> Y = pd.DataFrame({"olive": X.warmth > 70, "birch": X.warmth < 40})
    >>> model = DeepMaxent(random_state=0, progress=False).fit(X, Y)
    >>> model.predict(pd.DataFrame({"warmth": [10, 90]})).idxmax(axis=1).tolist()
    ['birch', 'olive']
    """

    def __init__(
        self,
        *,
        loss: str = "deepmaxent",
        encoder: str | torch.nn.Module = "mlp",
        width: int | Auto = "auto",
        depth: int = 2,
        skips: bool = True,
        activation: str = "relu",
        n_members: int | Auto = "auto",
        noise: float | Auto = "auto",
        decorrelate: bool | Auto = "auto",
        batch_size: int | Auto = "auto",
        groups_per_step: int | Auto = "auto",
        steps: int | Auto = "auto",
        epochs: float | None = None,
        learning_rate: float | Auto = "auto",
        schedule: str = "linear",
        weight_decay: float | Auto = "auto",
        validation_fraction: float = 0.0,
        patience: int = 5,
        precision: str = "auto",
        device: str = "auto",
        memory: int | str | None = None,
        progress: bool = True,
        random_state: int | np.random.Generator | None = None,
    ) -> None:
        self.loss = loss
        self.encoder = encoder
        self.width = width
        self.depth = depth
        self.skips = skips
        self.activation = activation
        self.n_members = n_members
        self.noise = noise
        self.decorrelate = decorrelate
        self.batch_size = batch_size
        self.groups_per_step = groups_per_step
        self.steps = steps
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.schedule = schedule
        self.weight_decay = weight_decay
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.precision = precision
        self.device = device
        self.memory = memory
        self.progress = progress
        self.random_state = random_state

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """The published recipe, with any ``changes``. Its penalty suits up to about 50 species."""
        return cls(**{**PAPER, **changes})

    def fit(
        self,
        X: Any,
        Y: Any = None,
        *,
        surveys: tuple[Any, Any] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Fit on ``Sites``, or on covariates ``X`` and counts ``Y``.

        An interrupt leaves the model usable as it stands. In a notebook or console ``fit`` then
        returns with a warning; a script stops as usual.

        Parameters
        ----------
        X
            ``Sites``, a DataFrame (category columns are categorical), an array, or a Dataset
            along ``site``, which may be lazy.
        Y
            Records, sites by species, dense or sparse. Rows without one are background.
        surveys
            ``(X, observed)`` as for :meth:`calibrate`. They join the likelihood, and then
            calibrate the probabilities.
        checkpoint
            A file to which the run is saved as it goes, and from which the same call resumes.
        """
        sites = as_sites(X, Y)
        require_contrast(sites)
        self._adopt(fit_network(sites, self.get_params(deep=False), surveys, checkpoint))
        self.fitted_on_ = account_of(sites)
        if surveys is not None:
            self.calibrate(*surveys)
        if self.interrupted_:
            if not hasattr(sys, "ps1"):
                raise KeyboardInterrupt
            warnings.warn("Interrupted: the model is usable, but not fully trained.", stacklevel=2)
        return self

    def predict_spread(
        self,
        data: Any,
        output: str = "cloglog",
        *,
        species: Species = None,
        rename: Mapping[Hashable, Hashable] | None = None,
        clamp: bool = True,
        check_units: bool = True,
        memory: int | str | None = None,
    ) -> Any:
        """The standard deviation between the ensemble's members, on the scale ``output``.

        That may also be ``"probability"``; the rest is as in :meth:`predict`. Members see the
        same records, so this shows where the network is unsure, not the sampling error.
        """
        require_output(output, (*SUITABILITY_SCALES, "probability"))
        return self._predict(data, output, species, rename, clamp, check_units, memory, True)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model to one file, for :func:`load_model`.

        ``overwrite=True`` replaces an earlier model at ``path``. No other file is ever replaced.
        """
        check_is_fitted(self)
        storage.save_model(self, path, overwrite)

    @property
    def gains_from_processes(self) -> bool:
        # A small network gains little from a second thread, and much from a second process.
        return choose_device(self.device).type == "cpu"

    def _adopt(self, fit: Fit) -> None:
        self._fit = fit
        self.recipe_, self.history_, self.interrupted_ = fit.recipe, fit.history, fit.interrupted
        self.network_, self.n_members_ = fit.network, fit.recipe.n_members
        self._set_fitted(fit.species, fit.schema, fit.levels, fit.fingerprint())

    def _link(self, species: np.ndarray, clamp: bool) -> Link:
        return NetworkLink(self.network_, self.recipe_, self.schema_, species, self.device, clamp)

    def _members(self, species: np.ndarray, clamp: bool) -> tuple[Link, np.ndarray]:
        if self.recipe_.n_members < 2:
            raise ValueError("A spread needs an ensemble: fit with n_members of 2 or more.")
        link = NetworkLink(
            self.network_, self.recipe_, self.schema_, species, self.device, clamp, each_member=True
        )
        return link, self._fit.member_offsets[:, species]
