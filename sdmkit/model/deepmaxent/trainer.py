"""The training loop, the same for every loss, encoder, device and size of data."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor
from tqdm.auto import tqdm

from sdmkit.model.deepmaxent.batches import Batch, Batches, shuffled_rows
from sdmkit.model.deepmaxent.buckets import Buckets
from sdmkit.model.deepmaxent.checkpoint import Checkpoint
from sdmkit.model.deepmaxent.devices import seeded
from sdmkit.model.deepmaxent.losses import LOSSES
from sdmkit.model.deepmaxent.network import Network
from sdmkit.model.deepmaxent.optimiser import Adam
from sdmkit.model.deepmaxent.recipe import Recipe
from sdmkit.model.deepmaxent.survey_loss import SurveyTerm
from sdmkit.model.threads import sharing_cores

#: Training is reported, validated and checkpointed about this often, or once a bucket.
ROUNDS = 25
MAX_VALIDATION_SITES = 20_000
HISTORY = ["step", "epoch", "loss", "validation_loss"]


@dataclass(frozen=True)
class Round:
    """Whole passes over one bucket. Its randomness follows from its number, so it can resume."""

    number: int
    bucket: int
    steps: range


class Trainer:
    """Trains ``network`` in place."""

    def __init__(
        self,
        network: Network,
        recipe: Recipe,
        buckets: Buckets,
        counts: sparse.csr_array,
        surveys: SurveyTerm | None,
        device: torch.device,
        seed: int,
    ) -> None:
        self.network, self.recipe, self.buckets, self.counts = network, recipe, buckets, counts
        self.surveys, self.device, self.seed = surveys, device, seed
        self.loss = LOSSES[recipe.loss]
        self.modules = torch.nn.ModuleList([network] if surveys is None else [network, surveys])
        self.optimiser = Adam(self.modules.to(device), recipe, counts.shape[1])
        self.generator = torch.Generator(device)
        self.held_out = self._hold_out()
        self.history: list[list[float]] = []
        self.best: dict[str, Tensor] = {}

    def run(self, checkpoint: Checkpoint | None, progress: bool) -> None:
        """Train to the end or to an early stop, and leave the network on the CPU, in eval mode."""
        if checkpoint is not None and checkpoint.tensors:
            self._restore(checkpoint)
        # Rounds follow the memory budget, so a resumed run's may differ from the killed one's.
        done = int(self.history[-1][0]) if self.history else 0
        rounds = [
            replace(round_, steps=range(max(round_.steps.start, done), round_.steps.stop))
            for round_ in self._rounds()
            if round_.steps.stop > done
        ]
        validation = self._validation_batches()
        try:
            with tqdm(
                total=self.recipe.steps,
                initial=done,
                desc="Fitting",
                unit="step",
                delay=1,
                disable=not progress,
            ) as bar:
                for round_, batches in self._prefetch(rounds):
                    if self._stalled():
                        break
                    self._record(round_, self._train(round_, batches, bar), validation)
                    if checkpoint is not None:
                        checkpoint.offer(self._state, self.history, last=round_ is rounds[-1])
        finally:
            if self.best:
                self.network.load_state_dict(self.best)
            self.network.cpu().eval().requires_grad_(False)

    def history_frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.history, columns=HISTORY).astype({"step": int})

    def _train(self, round_: Round, batches: Batches, bar: tqdm) -> float:
        seed = int(self._rng("noise", round_.number).integers(2**63))
        self.generator.manual_seed(seed)
        self.network.train()
        total = torch.zeros((), device=self.device)
        with seeded(self.device, seed + 1), torch.enable_grad():
            for step, batch in zip(round_.steps, batches, strict=True):
                loss = self._batch_loss(batch, self.generator)
                self.optimiser.step(loss, step)
                total += loss.detach()
                bar.update()
        mean = total.item() / len(round_.steps) / self.recipe.n_members
        if not (np.isfinite(mean) and self.network.head.isfinite().all()):
            raise ValueError(
                f"The loss became NaN or infinite by step {round_.steps.stop}. The likely cause is "
                f"too high a learning_rate ({self.recipe.learning_rate:g}); others are enormous "
                "counts, or an encoder of your own that returns NaN."
            )
        return mean

    def _batch_loss(self, batch: Batch, generator: torch.Generator | None) -> Tensor:
        """The mean over sites and species, as in the paper, summed over the members."""
        n_sites = batch.inputs.shape[0] * batch.inputs.shape[1]
        half = self.recipe.precision == "bfloat16"
        with torch.autocast(self.device.type, torch.bfloat16) if half else nullcontext():
            logits = self.network(batch.inputs, batch.species, generator)
        if not self.loss.over_sites:
            logits = logits + self.network.intercept[:, None, :, None]
        total = self.loss.total(logits, batch.records)
        if self.surveys is not None and generator is not None:
            total = total + self.surveys(self.network, generator) * n_sites / self.buckets.n_sites
        return total * (1 / n_sites / (1 if self.loss.over_species else self.counts.shape[1]))

    def _rounds(self) -> list[Round]:
        steps, n = self.recipe.steps, self.buckets.n
        per_pass = self.recipe.groups_per_step * self.recipe.batch_size
        pass_steps = (self.buckets.n_sites - len(self.held_out)) / n / per_pass
        # Short rounds cost more than they tell, and long ones need large index arrays.
        wanted = min(max(steps / ROUNDS, 10), (1 << 17) / per_pass) if n == 1 else 0
        length = int(np.ceil(max(round(wanted / pass_steps), 1) * pass_steps))
        # A short remainder joins the last round, as its loss alone would be mostly noise.
        starts = range(0, max(steps - length // 2, 1), length)
        order = shuffled_rows(np.arange(n), (len(starts), 1, 1), self._rng("buckets")).ravel()
        return [
            Round(number, int(order[number]), range(start, stop))
            for number, (start, stop) in enumerate(pairwise([*starts, steps]))
        ]

    def _prefetch(self, rounds: list[Round]) -> Iterator[tuple[Round, Batches]]:
        # Two threads can't safely share Metal's command buffer.
        if self.buckets.n == 1 or not rounds or self.device.type == "mps":
            yield from zip(rounds, map(self._prepare, rounds), strict=True)
            return
        with ThreadPoolExecutor(1) as pool:
            coming = pool.submit(self._prepare, rounds[0])
            for round_, following in zip(rounds, [*rounds[1:], None], strict=True):
                batches = coming.result()
                if following is not None:
                    coming = pool.submit(self._prepare, following)
                yield round_, batches

    def _prepare(self, round_: Round) -> Batches:
        bucket, n = round_.bucket, self.buckets.n
        held_out = self.held_out[self.held_out % n == bucket] // n
        rows = np.delete(np.arange(self.buckets.size(bucket)), held_out)
        size = min(self.recipe.batch_size, len(rows))
        shape = (len(round_.steps), self.recipe.groups_per_step, size)
        rows = shuffled_rows(rows, shape, self._rng("rows", round_.number))
        with sharing_cores():
            inputs = self.buckets.load(bucket)
            return Batches.prepare(inputs, self.counts[bucket::n], rows, self.loss, self.device)

    def _hold_out(self) -> np.ndarray:
        n_sites = self.buckets.n_sites
        size = min(int(np.ceil(self.recipe.validation_fraction * n_sites)), MAX_VALIDATION_SITES)
        held_out = self._rng("validation").choice(n_sites, size, replace=False)
        if size and (size < 2 or not 0 < self.counts[held_out].nnz < self.counts.nnz):
            raise ValueError(
                f"A validation_fraction of {self.recipe.validation_fraction} leaves no records on "
                f"one side: there are {self.counts.nnz} in all. Change it, or set it to 0."
            )
        return held_out

    def _validation_batches(self) -> Batches | None:
        sites = self.held_out
        if not len(sites):
            return None
        size = min(self.recipe.batch_size, len(sites))
        rows = np.resize(np.arange(len(sites)), (-(-len(sites) // size), 1, size))
        inputs = self.buckets.take(sites)
        return Batches.prepare(inputs, self.counts[sites], rows, self.loss, self.device)

    @torch.no_grad()
    def _record(self, round_: Round, loss: float, validation: Batches | None) -> None:
        validation_loss = np.nan
        if validation is not None:
            self.network.eval()
            losses = torch.stack([self._batch_loss(batch, None) for batch in validation])
            validation_loss = losses.mean().item() / self.recipe.n_members
            if all(validation_loss < row[-1] for row in self.history):
                self.best = {k: v.clone() for k, v in self.network.state_dict().items()}
        sites_seen = round_.steps.stop * self.recipe.groups_per_step * self.recipe.batch_size
        epoch = sites_seen / (self.buckets.n_sites - len(self.held_out))
        self.history.append([round_.steps.stop, epoch, loss, validation_loss])

    def _stalled(self) -> bool:
        losses = [row[-1] for row in self.history]
        return bool(self.best) and len(losses) - 1 - int(np.argmin(losses)) >= self.recipe.patience

    def _state(self) -> dict[str, dict[str, Tensor]]:
        return {"now": self.modules.state_dict(), "adam": self.optimiser.state, "best": self.best}

    def _restore(self, checkpoint: Checkpoint) -> None:
        self.modules.load_state_dict(checkpoint.tensors["now"])
        for name, moment in self.optimiser.state.items():
            moment.copy_(checkpoint.tensors["adam"][name])
        self.best, self.history = checkpoint.tensors.get("best", {}), checkpoint.history

    def _rng(self, purpose: str, number: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, number, *purpose.encode()])
