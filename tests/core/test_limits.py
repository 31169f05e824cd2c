"""A job keeps to the memory and the cores that it was given, and refuses absurd sizes at once."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import sdmkit as sdm
from sdmkit.core import memory
from sdmkit.core.cores import usable_cores

GB = 1 << 30
JOB = "system.slice/slurmstepd.scope/job_7"


def assert_limit(limit):
    used = memory.psutil.Process().memory_info().rss
    assert memory.free_memory() == pytest.approx(max(limit - used, 0), abs=GB / 20)


@pytest.fixture
def limit():
    """Half a gigabyte more than this process uses, in whole mebibytes."""
    return (memory.psutil.Process().memory_info().rss + GB // 2) >> 20 << 20


@pytest.mark.parametrize(
    ("own", "limited", "unlimited"),
    [
        (f"0::/{JOB}/step_0/task_0", f"{JOB}/memory.max", f"{JOB}/step_0/task_0/memory.max"),
        ("0::/", "memory.high", "memory.max"),
        (
            "5:cpu:/other\n4:memory:/slurm/job_7/step_0",
            "memory/slurm/job_7/memory.limit_in_bytes",
            "",
        ),
        ("4:memory:/docker/1a2b", "memory/memory.limit_in_bytes", ""),
    ],
)
def test_a_limit_on_any_enclosing_cgroup_counts(
    own, limited, unlimited, limit, tmp_path, monkeypatch
):
    for name, text in {"own": own, limited: limit, unlimited or "other": "max"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    assert_limit(limit)


def test_slurms_memory_counts(limit, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "0")
    assert memory.free_memory() > GB
    monkeypatch.setenv("SLURM_MEM_PER_NODE", str(limit >> 20))
    assert_limit(limit)
    monkeypatch.delenv("SLURM_MEM_PER_NODE")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", str(limit >> 22))
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "4")
    assert_limit(limit)


class CountingThreads(sdm.SpeciesModel):
    def fit_sites(self, sites):
        self.threads_ = [torch.get_num_threads()]

    def log_intensity(self, inputs, species):
        self.threads_.append(torch.get_num_threads())
        return inputs[:, :1] + species


def test_slurms_cores_count(monkeypatch):
    before = torch.get_num_threads()
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    X = pd.DataFrame({"warmth": np.arange(20.0)})
    model = CountingThreads().fit(X, X > 10)
    model.predict(X)
    assert (usable_cores(), set(model.threads_)) == (1, {1})
    assert torch.get_num_threads() == before


CAPPED = """
import resource, psutil, numpy as np, pandas as pd, sdmkit as sdm
from sklearn.model_selection import LeaveOneOut
points = pd.DataFrame(np.random.default_rng(0).random((200_000, 2)), columns=["x", "y"])
sites = sdm.Sites(points, points > 0.5, ["oak", "fir"], coords=points)
simulate, validate, model = sdm.simulate, sdm.cross_validate, sdm.DeepMaxent()
cap = psutil.Process().memory_info().vms + (1 << 30)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for call in [
    lambda: simulate(10**7, 10**7),
    lambda: simulate(5, 10**10),
    lambda: simulate(5, 100, shape=(6_000_000, 8_000_000)),
    lambda: simulate(5, 100, n_layers=10**7),
    lambda: simulate(50_000, 10**6, n_surveys=10**6),
    lambda: validate(model, sites, cv=10**6),
    lambda: validate(model, sites, cv=9000),
    lambda: validate(model, sites, cv=LeaveOneOut()),
    lambda: validate(model, sites, cv=np.arange(len(sites))),
]:
    try:
        call()
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps the address space")
def test_absurd_sizes_are_refused_before_they_fill_memory():
    errors = subprocess.check_output([sys.executable, "-c", CAPPED], text=True).splitlines()
    causes = [
        "n_species",
        "n_records",
        "cells",
        "n_layers",
        "n_surveys",
        "n_splits",
        *["folds"] * 3,
    ]
    assert [cause in error for cause, error in zip(causes, errors, strict=True)] == [True] * 9
