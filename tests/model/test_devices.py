"""The CUDA and MPS branches, run on a stand-in device. It proves their logic, not their kernels."""

import pickle
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

import sdmkit as sdm
from sdmkit.model.deepmaxent import device_check

stand_in = runpy.run_path(str(Path(__file__).with_name("stand_in.py")))["stand_in"]
pytestmark = pytest.mark.parametrize("kind", ["cuda", "mps"])

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(1500, 4)), columns=list("abcd"))
Y = pd.DataFrame(rng.random((1500, 5)) < 0.05 * np.exp(X[["a"]].to_numpy()), columns=list("vwxyz"))
MANY = pd.DataFrame(rng.random((1500, 300)) < 0.006)
CUBE = xr.Dataset({name: (("y", "x"), rng.normal(size=(40, 30))) for name in X}).chunk(20)
CUBE["a"] = CUBE.a.where(CUBE.b < 1.5)
LOSSES = ("deepmaxent", "equal-weight", "poisson", "bce", "cross-entropy")
SETTINGS = {
    **{loss: {"loss": loss} for loss in LOSSES},
    "validation": {"validation_fraction": 0.2},
    "bfloat16": {"precision": "bfloat16"},
    "linear": {"depth": 0},
    "module": {"encoder": torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.BatchNorm1d(8))},
    "paper": {"n_members": 1, "noise": 0.0, "decorrelate": False, "groups_per_step": 1},
    "one member": {"n_members": 1},
}


@pytest.fixture(autouse=True)
def untried_devices():
    yield
    device_check.fault_of.cache_clear()


def fit_and_predict(settings, Y=Y, X=X, **options):
    model = sdm.DeepMaxent(steps=6, random_state=0, progress=False, **settings).fit(X, Y, **options)
    with ThreadPoolExecutor(2) as pool, dask.config.set(pool=pool):
        lazy = model.predict_proba(CUBE)
        results = [model.predict(X[:600]), lazy.to_numpy(), model.score(X, Y)]
    pickle.dumps((model, lazy))
    if model.n_members_ > 1:
        results.append(model.predict_spread(X[:50], species=Y.columns[[2, 0]]))
    return results


def assert_same_as_on_cpu(kind, settings, *data, memory=8 << 30, **options):
    with stand_in(kind, memory=memory) as gpu:
        assert device_check.trusted_device("auto").type == kind
        gpu.log.clear()
        found = fit_and_predict(settings, *data, **options)
    assert {"_fused_adam_", "addmm_"} <= {operation for _, operation, _ in gpu.log}
    assert dict(gpu.hazards) == {}
    expected = fit_and_predict({**settings, "device": "cpu"}, *data, **options)
    for on_device, on_cpu in zip(found, expected, strict=True):
        np.testing.assert_allclose(on_device, on_cpu, rtol=2e-2, atol=1e-3)


@pytest.mark.parametrize("case", SETTINGS)
def test_every_kind_of_fit(kind, case):
    assert_same_as_on_cpu(kind, SETTINGS[case])


def test_many_species(kind):
    assert_same_as_on_cpu(kind, {}, MANY)


def test_streamed_sites(kind):
    large = [pd.concat([table] * 24, ignore_index=True) for table in (Y, X)]
    assert_same_as_on_cpu(kind, {"memory": "1MB", "validation_fraction": 0.1}, *large)


def test_sites_too_large_for_the_device(kind):
    assert_same_as_on_cpu(kind, {}, memory=100)


def test_surveys(kind):
    assert_same_as_on_cpu(kind, {}, surveys=(X[:300], Y[:300].astype(float)))


def test_a_resnet_meets_no_hazard(kind):
    cubes = np.random.default_rng(0).normal(size=(100, 2, 2, 2))
    with stand_in(kind) as gpu:
        model = sdm.DeepMaxent(encoder="resnet18", steps=1, batch_size=8, groups_per_step=1)
        assert np.isfinite(model.fit(cubes, cubes[:, 0, 0] > 0).predict(cubes)).all()
    assert gpu.log and dict(gpu.hazards) == {}


def test_a_checkpoint_resumes_on_a_node_without_the_device_or_bfloat16(kind, tmp_path):
    model = sdm.DeepMaxent(steps=6, groups_per_step=16, random_state=0, progress=False)
    with stand_in(kind, bfloat16=True):
        first = model.fit(X, Y, checkpoint=tmp_path / "run").predict(X)
        assert (model.recipe_.precision == "bfloat16") == (kind == "cuda")
    again = model.set_params(device="cpu").fit(X, Y, checkpoint=tmp_path / "run").predict(X)
    np.testing.assert_allclose(again, first, atol=1e-5)


def wrong_product(bias, left, right, baddbmm=torch.baddbmm):
    return baddbmm(bias, left if left.device.type == "cpu" else left.flip(1), right)


def missing_kernel(bias, left, right, baddbmm=torch.baddbmm):
    if left.device.type != "cpu":
        raise RuntimeError("no kernel image is available")
    return baddbmm(bias, left, right)


@pytest.mark.parametrize(
    ("fault", "cause"), [(wrong_product, "differ"), (missing_kernel, "kernel")]
)
def test_a_faulty_device_is_not_used(kind, fault, cause, monkeypatch):
    model = sdm.DeepMaxent(steps=6, random_state=0, progress=False, device="cpu")
    expected = model.fit(X, Y).predict(X)
    monkeypatch.setattr(torch, "baddbmm", fault)
    with stand_in(kind) as gpu:
        with pytest.warns(UserWarning, match=f"{cause}.*The CPU is used"):
            found = model.set_params(device="auto").fit(X, Y).predict(X)
        gpu.log.clear()
        for use in model.set_params(device=kind).predict, lambda X: model.fit(X, Y):
            with pytest.raises(RuntimeError, match=f"{cause}.*device='cpu'"):
                use(X)
    assert gpu.log == [], "the trial runs once"
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_the_stand_in_refuses_what_a_device_would(kind):
    with stand_in(kind):
        there = torch.ones(3, device=kind)
        for wrong in (
            lambda: there + torch.ones(3),
            lambda: there.numpy(),
            lambda: pickle.dumps(there),
            lambda: there.index_select(0, torch.tensor([0])),
            lambda: torch.randn(3, generator=torch.Generator(), device=kind),
            *([lambda: there.double()] if kind == "mps" else []),
        ):
            with pytest.raises((TypeError, RuntimeError)):
                wrong()
