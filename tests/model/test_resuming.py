import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import sdmkit as sdm
from sdmkit.model.deepmaxent.optimiser import Adam


@pytest.fixture(autouse=True)
def ctrl_c_is_heard():
    """A shell starts its background jobs with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


class Interrupting(torch.nn.Linear):
    """An encoder that presses Ctrl-C at one training step."""

    def __init__(self, at):
        super().__init__(10, 16)
        self.steps_left = at

    def forward(self, inputs):
        self.steps_left -= self.training
        if self.training and self.steps_left == 0:
            signal.raise_signal(signal.SIGINT)
        return super().forward(inputs).relu()


def test_an_interrupt_in_a_notebook_leaves_a_usable_model(study, quick, mean_auc, monkeypatch):
    monkeypatch.setattr(sys, "ps1", "In : ", raising=False)
    with pytest.warns(UserWarning, match="Interrupted"):
        model = quick(encoder=Interrupting(150), steps=200, learning_rate=0.02).fit(study.sites)
    assert model.interrupted_
    assert mean_auc(model.predict(study.X), study.observed) > 0.65


def test_an_interrupt_stops_a_script(study, quick, monkeypatch):
    monkeypatch.delattr(sys, "ps1", raising=False)
    model = quick(encoder=Interrupting(5))
    with pytest.raises(KeyboardInterrupt):
        model.fit(study.sites)
    assert np.isfinite(model.predict(study.X)).all().all()


SCRIPT = """
import os, sys, threading, time, numpy as np, sdmkit as sdm
X = np.random.default_rng(0).normal(size=(400, 3))
model = sdm.DeepMaxent(steps=600, validation_fraction=0.2, patience=99, progress=False)

def kill_once_saved():
    while not os.path.exists(sys.argv[1]):
        time.sleep(0.002)
    os._exit(9)

threading.Thread(target=kill_once_saved, daemon=True).start()
model.set_params(random_state=5).fit(X, X > 0.5, checkpoint=sys.argv[1])
"""


def test_a_killed_run_resumes_to_the_same_model(tmp_path):
    from sdmkit.model.tensorfile import read_file

    path = tmp_path / "run.checkpoint"
    assert subprocess.run([sys.executable, "-c", SCRIPT, path]).returncode == 9
    description, _ = read_file(path, "sdmkit checkpoint")
    assert 0 < description["history"][-1][0] < 600

    X = np.random.default_rng(0).normal(size=(400, 3))
    settings = {"steps": 600, "validation_fraction": 0.2, "patience": 99, "progress": False}
    whole = sdm.DeepMaxent(random_state=5, **settings).fit(X, X > 0.5)
    resumed = sdm.DeepMaxent(random_state=5, **settings).fit(X, X > 0.5, checkpoint=path)
    np.testing.assert_allclose(resumed.predict(X), whole.predict(X), atol=1e-4)
    assert resumed.history_["step"].equals(whole.history_["step"])

    with pytest.raises(ValueError, match="another random_state"):
        sdm.DeepMaxent(random_state=6, **settings).fit(X, X > 0.5, checkpoint=path)
    with pytest.raises(ValueError, match="other data or settings"):
        sdm.DeepMaxent(random_state=5, width=8, **settings).fit(X, X > 0.5, checkpoint=path)
    with pytest.raises(ValueError, match="other data or settings"):
        sdm.DeepMaxent(random_state=5, **settings).fit(X, X > 0.6, checkpoint=path)


def test_a_checkpoint_is_refused_for_the_same_values_at_other_sites(quick, tmp_path):
    X = pd.DataFrame({"rain": np.arange(200.0), "soil": pd.Categorical([1, 2] * 100)})
    Y = X[["rain"]] > 150
    quick(steps=5).fit(X, Y, checkpoint=tmp_path / "run")
    for name in X:
        reordered = X.assign(**{name: X[name].array[::-1]})
        with pytest.raises(ValueError, match="other data"):
            quick(steps=5).fit(reordered, Y, checkpoint=tmp_path / "run")


class Encoder(torch.nn.Module):
    def __init__(self, function=torch.relu, seed=0, dropout=0.0, frozen=False):
        super().__init__()
        self.function, self.dropout = function, torch.nn.Dropout(dropout)
        generator = torch.Generator().manual_seed(seed)
        self.weight = torch.nn.Parameter(torch.randn(3, 8, generator=generator), not frozen)

    def forward(self, inputs):
        return self.dropout(self.function(inputs @ self.weight))


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (Encoder(), Encoder(torch.tanh), "computes something else"),
        (Encoder(), Encoder(dropout=0.5), "other data or settings"),
        (Encoder(frozen=True), Encoder(seed=1, frozen=True), "other data or settings"),
        (Encoder(), Encoder(seed=1), "other first weights"),
    ],
)
def test_a_checkpoint_is_refused_for_another_encoder(first, second, cause, quick, tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 3))

    def fit(encoder, **changes):
        model = quick(encoder=encoder, steps=5, **changes)
        return model.fit(X, X > 1, checkpoint=tmp_path / "run").predict(X)

    expected = fit(first)
    with pytest.raises(ValueError, match=cause):
        fit(second)
    np.testing.assert_array_equal(fit(first), expected)
    if cause == "other first weights":
        np.testing.assert_array_equal(fit(second, random_state=None), expected)


def test_an_unseeded_run_resumes_with_its_own_seed(study, quick, tmp_path):
    first, second = (
        quick(random_state=None).fit(study.sites, checkpoint=tmp_path / "run") for _ in range(2)
    )
    assert first.predict(study.X).equals(second.predict(study.X))


@pytest.mark.parametrize("budgets", [(1_000_000, None), (None, 1_000_000)])
def test_a_run_resumed_with_other_memory_takes_each_step_once(
    budgets, quick, tmp_path, monkeypatch
):
    X = np.random.default_rng(0).normal(size=(30_000, 8))
    taken, step = [], Adam.step

    def interrupted_once(optimiser, loss, number):
        if number == 150 and not (tmp_path / "stopped").exists():
            (tmp_path / "stopped").touch()
            raise KeyboardInterrupt
        taken.append(number)
        step(optimiser, loss, number)

    monkeypatch.setattr(Adam, "step", interrupted_once)
    monkeypatch.setattr("sdmkit.model.deepmaxent.checkpoint.OVERHEAD", np.inf)
    first = quick(steps=300, memory=budgets[0])
    with pytest.raises(KeyboardInterrupt):
        first.fit(X, X > 1, checkpoint=tmp_path / "run")
    saved = first.history_["step"].iloc[-1]
    taken.clear()
    quick(steps=300, memory=budgets[1]).fit(X, X > 1, checkpoint=tmp_path / "run")
    assert 0 < saved <= 150
    assert taken == list(range(saved, 300))


def test_training_in_memory_does_not_depend_on_the_budget(quick):
    X = np.random.default_rng(0).normal(size=(5000, 40))
    tight, ample = (quick(steps=20, memory=memory).fit(X, X[:, :2] > 1) for memory in ("4MB", None))
    # A tight budget measures each species' level on fewer sites, which shifts its link as a whole.
    assert np.ptp(tight.predict(X, "link") - ample.predict(X, "link"), axis=0).max() < 1e-3
