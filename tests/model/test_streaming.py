import tracemalloc

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from sdmkit.model.deepmaxent.buckets import Buckets
from sdmkit.model.schema import Schema


@given(st.integers(1, 300), st.integers(2000, 40_000), st.integers(50, 3000))
def test_buckets_hold_every_site_once_on_disk_or_not(n_sites, budget, block_bytes):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(n_sites, 5)))
    schema = Schema.measure(table, block_bytes)
    truth = ((table - table.mean()) / table.std(ddof=0)).fillna(0).to_numpy()
    buckets = Buckets(table, schema, budget, block_bytes, torch.device("cpu"))
    assert buckets.streamed == (4 * table.size > budget / 2)
    for bucket in range(buckets.n):
        np.testing.assert_allclose(buckets.load(bucket), truth[bucket :: buckets.n], atol=1e-4)
    sites = np.random.default_rng(0).permutation(n_sites)[:20]
    np.testing.assert_allclose(buckets.take(sites), truth[sites], atol=1e-4)
    buckets.close()


def test_a_sorted_store_streams_within_its_budget_and_learns_across_chunks(tmp_path, quick):
    rng = np.random.default_rng(0)
    n_sites, budget = 200_000, 4_000_000
    layers = {f"noise{i}": rng.normal(size=n_sites).astype("f4") for i in range(19)}
    # The gradient shows only between chunks, so batches from one chunk could not learn it.
    layers["warmth"] = np.repeat(np.linspace(-2, 2, 100, dtype="f4"), n_sites // 100)
    intensity = np.exp(np.outer(layers["warmth"], [1, -1]) - 3.5)
    Y = sparse.csr_array(rng.poisson(intensity))
    table = pd.DataFrame(layers)
    stored = xr.Dataset({name: ("site", values) for name, values in layers.items()})
    stored.chunk(site=10_000).to_zarr(tmp_path / "sites.zarr", consolidated=False)
    lazy = xr.open_zarr(tmp_path / "sites.zarr", consolidated=False)
    assert lazy.nbytes == 4 * budget

    in_memory = quick(steps=300, n_members=1).fit(table, Y)
    tracemalloc.start()
    streamed = quick(steps=300, n_members=1, memory=budget).fit(lazy, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * budget
    # tracemalloc sees only NumPy's memory, and the encoded sites would be torch's.
    with torch.profiler.profile(profile_memory=True) as profile:
        quick(steps=5, n_members=1, memory=budget).fit(lazy, Y)
    assert max(event.self_cpu_memory_usage for event in profile.events()) < budget
    for model in in_memory, streamed:
        link = model.predict(table[::50], "link")
        slopes = np.polyfit(table["warmth"][::50], link, 1)[0]
        assert slopes == pytest.approx([1, -1], abs=0.15)
