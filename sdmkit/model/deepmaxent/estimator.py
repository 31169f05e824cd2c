"""The DeepMaxent estimator."""

import sys
import warnings
from dataclasses import asdict
from typing import Any, Literal, Self

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted

from sdmkit.core.callers import OWN_FILES
from sdmkit.core.memory import parse_budget
from sdmkit.core.names import list_names
from sdmkit.core.types import Covariates, FilePath, Memory, Seed
from sdmkit.data.sites.sites import Sites
from sdmkit.model.base import SpeciesModel
from sdmkit.model.deepmaxent import storage
from sdmkit.model.deepmaxent.device_check import trusted_device
from sdmkit.model.deepmaxent.fit import Training, train_network
from sdmkit.model.deepmaxent.inference import run_network
from sdmkit.model.deepmaxent.recipe import PAPER
from sdmkit.model.inputs import Counts, Surveys
from sdmkit.model.tensorfile import digest, ungrouped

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
        The budget for training, such as ``"2GB"``; by default half of the free memory.
        Covariates that need more than half of it are streamed from disk. Predicting a raster has
        its own budget, the ``memory`` of :meth:`predict`.
    progress
        Whether a fit that takes over a second shows a progress bar.
    random_state
        The same seed gives the same model on one machine's CPU. Without one, each fit differs.

    Attributes
    ----------
    species_, feature_names_in_
        The species in the order of the output, and the covariates in training order.
    calibration_
        What the level of ``predict_proba`` is based on: "records", "surveys", "richness", or the
        last two.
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

    fits_unrecorded_species = True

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
        memory: Memory = None,
        progress: bool = True,
        random_state: Seed = None,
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

    def fit(  # type: ignore[override]  # it names its options
        self,
        X: Sites | Covariates,
        Y: Counts | None = None,
        *,
        surveys: Surveys | None = None,
        checkpoint: FilePath | None = None,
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
        super().fit(X, Y, surveys=surveys, checkpoint=checkpoint)
        if surveys is not None:
            self.calibrate(*surveys)
        if self.interrupted_:
            if not hasattr(sys, "ps1"):
                raise KeyboardInterrupt
            warnings.warn("Interrupted: the model is usable, but not fully trained.", stacklevel=2)
        return self

    def fit_sites(
        self, sites: Sites, surveys: Surveys | None = None, checkpoint: FilePath | None = None
    ) -> None:
        unrecorded = sites.species[sites.counts.sum(axis=0) == 0]
        if len(unrecorded):
            warnings.warn(
                f"No record of {list_names(unrecorded)}: suitability will be flat, "
                "and the probability of presence 0 unless surveys say otherwise.",
                skip_file_prefixes=OWN_FILES,
            )
        parameters, budget = self.get_params(deep=False), self.memory_budget()
        device = trusted_device(self.device)
        self._keep(
            train_network(sites, self.schema_, parameters, device, budget, surveys, checkpoint)
        )

    def log_intensity(self, inputs: np.ndarray, species: np.ndarray) -> np.ndarray:
        return run_network(
            self.network_, self.recipe_, inputs, species, trusted_device(self.device)
        )

    def member_log_intensities(self, inputs: np.ndarray, species: np.ndarray) -> np.ndarray:
        network, recipe, device = self.network_, self.recipe_, trusted_device(self.device)
        members = run_network(network, recipe, inputs, species, device, each_member=True)
        members -= self.training_.member_offsets[:, None, species]
        return members

    def memory_budget(self) -> int:
        if self.memory is None:
            return super().memory_budget()
        return parse_budget(self.memory, least=1_000_000)

    def fingerprint(self) -> str:
        description, statistics = self.schema_.describe()
        arrays = ungrouped({"schema": statistics, "network": self.network_.state_dict()})
        return digest([description, asdict(self.recipe_)], arrays)

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write the model to one file, for :func:`load_model`.

        ``overwrite=True`` replaces an earlier model at ``path``. No other file is ever replaced.
        """
        check_is_fitted(self)
        storage.write_model(path, self, self.training_, overwrite)

    @property
    def gains_from_processes(self) -> bool:
        # A small network gains little from a second thread, and much from a second process.
        return trusted_device(self.device).type == "cpu"

    def _keep(self, training: Training) -> None:
        self.training_, self.recipe_, self.network_ = training, training.recipe, training.network
        self.history_, self.interrupted_ = training.history, training.interrupted
        self.settings_, self.n_members_ = asdict(training.recipe), training.recipe.n_members


def load_model(
    path: FilePath, *, encoder: torch.nn.Module | None = None, device: str = "auto"
) -> DeepMaxent:
    """Read a model written by :meth:`DeepMaxent.save`, whatever device it was trained on.

    Parameters
    ----------
    path
        The file. It holds numbers and names only, so loading it never runs code.
    encoder
        For a model fitted with a module of your own: a module of the same architecture.
    device
        Where the model will predict.
    """
    stored = storage.read_model(path, encoder)
    model = DeepMaxent(**stored.parameters, device=device)
    model._keep(stored.training)
    model.set_fitted(stored.species, stored.schema, stored.normalisers)
    model.curve_, model.calibration_ = stored.curve, stored.calibration
    model.fitted_on_ = stored.fitted_on
    return model
