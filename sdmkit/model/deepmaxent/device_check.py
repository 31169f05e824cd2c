"""Trust a GPU only after it has trained and run a small network as the CPU does."""

import threading
import warnings
from functools import cache

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from sdmkit.core.callers import OWN_FILES
from sdmkit.data.sites.sites import Sites
from sdmkit.model.deepmaxent.devices import choose_device, gains_from_bfloat16, taking_turns
from sdmkit.model.deepmaxent.fit import train_network
from sdmkit.model.deepmaxent.inference import run_network
from sdmkit.model.schema import Schema

CPU = torch.device("cpu")
#: It has no noise, because each kind of device has its own random numbers.
TRIAL = frozendict(
    loss="deepmaxent",
    encoder="mlp",
    width=16,
    depth=2,
    skips=True,
    activation="relu",
    noise=0.0,
    steps=3,
    learning_rate=0.05,
    schedule="constant",
    validation_fraction=0.0,
    patience=1,
    progress=False,
    random_state=0,
)
#: The largest difference from the CPU's logits that rounding explains, relative to their size.
TOLERANCE = frozendict(float32=0.02, bfloat16=0.2)

_ONE_TRIAL_AT_A_TIME = threading.Lock()


def trusted_device(name: str) -> torch.device:
    """The device to work on. If it fails its trial, ``"auto"`` gives the CPU."""
    device = choose_device(name)
    if device.type == "cpu":
        return device
    with _ONE_TRIAL_AT_A_TIME:
        fault = fault_of(device)
    if fault is None:
        return device
    problem = f"The device {device} failed a small trial fit: {fault}."
    if name != "auto":
        raise RuntimeError(f"{problem} Pass device='cpu', or try another version of torch.")
    warnings.warn(f"{problem} The CPU is used instead.", skip_file_prefixes=OWN_FILES)
    return CPU


@cache
def fault_of(device: torch.device) -> str | None:
    """What is wrong with the device's results, or None. It is tried once in a process."""
    expected = _trial_logits(CPU, "float32")
    try:
        for precision in ["float32", "bfloat16"] if gains_from_bfloat16(device) else ["float32"]:
            with taking_turns(device):
                found = _trial_logits(device, precision)
            difference = np.linalg.norm(found - expected) / np.linalg.norm(expected)
            if not difference < TOLERANCE[precision]:
                return f"in {precision}, its results differ from the CPU's by {difference:.0%}"
    except Exception as error:  # a driver or a missing kernel can raise anything
        return f"{type(error).__name__}: {str(error).strip().partition('\n')[0]}"
    return None


@torch.inference_mode(False)
def _trial_logits(device: torch.device, precision: str) -> np.ndarray:
    rng = np.random.default_rng(0)
    covariates = rng.normal(size=(256, 4))
    counts = rng.poisson(np.exp(covariates @ rng.normal(size=(4, 6)) / 2 - 2))
    sites = Sites(pd.DataFrame(covariates), sparse.csr_array(counts, dtype=np.float32), range(6))
    schema = Schema.measure(sites.covariates)
    training = train_network(sites, schema, {**TRIAL, "precision": precision}, device, 1 << 26)
    inputs = schema.encode(sites.columns())
    return run_network(training.network, training.recipe, inputs, np.arange(6), device)
