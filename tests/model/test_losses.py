"""The sparse losses against the paper's equations, written out densely."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import PoissonRegressor

import sdmkit as sdm
from sdmkit.model.deepmaxent.batches import Batches
from sdmkit.model.deepmaxent.losses import LOSSES, survey_loss


def dense_loss(name, z, y):
    """For one batch of (sites, species)."""
    if name == "deepmaxent":
        return -(y * z.log_softmax(0)).sum()
    if name == "equal-weight":
        return -(y / (y.sum(0) + 1e-12) * z.log_softmax(0)).sum()
    if name == "poisson":
        return (z.exp() - y * z).sum()
    if name == "bce":
        present = (y > 0).double()
        return -(present * z.sigmoid().log() + (1 - present) * (1 - z.sigmoid()).log()).sum()
    y = y + 1e-12
    return -(y / y.sum(1, keepdim=True) * z.log_softmax(1)).sum()


@pytest.mark.parametrize("name", LOSSES)
@given(seed=st.integers(0, 999), n_species=st.sampled_from([1, 4, 90]))
def test_loss_and_gradient_follow_the_equations(name, seed, n_species):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(0.7 / n_species, (30, n_species)) * rng.integers(1, 4, (30, n_species))
    logits = torch.tensor(rng.normal(size=counts.shape), requires_grad=True)
    rows = rng.permutation(30).reshape(2, 3, 5)
    batches = Batches.prepare(
        torch.arange(30.0)[:, None], sparse.csr_array(counts), rows, LOSSES[name], "cpu"
    )
    assert (batches.species is not None) == (LOSSES[name].over_sites and n_species == 90)
    ours = 0
    for batch in batches:
        own = logits[batch.inputs[..., 0].long()].mT
        if batch.species is not None:
            own = own.gather(1, batch.species[..., None].expand(-1, -1, 5))
        ours = ours + LOSSES[name].total(own[None], batch.records)
    y = torch.tensor(counts).double()
    truth = sum(dense_loss(name, logits[group], y[group]) for group in rows.reshape(6, 5))
    torch.testing.assert_close(ours, truth, rtol=1e-5, atol=1e-5)
    gradients = [torch.autograd.grad(loss, logits)[0] for loss in (ours, truth)]
    torch.testing.assert_close(*gradients, rtol=1e-5, atol=1e-5)


def test_survey_loss_is_the_bernoulli_likelihood():
    z = torch.tensor([-3.0, 0.5, 1.0, -1.0, 2.0])
    observed = torch.tensor([1.0, 1.0, 0.0, 0.0, torch.nan])
    p = 1 - np.exp(-np.exp(z.numpy()))
    truth = -np.log([p[0], p[1], 1 - p[2], 1 - p[3]]).sum()
    assert survey_loss(z, observed).item() == pytest.approx(truth, rel=1e-5)


@pytest.mark.parametrize("loss", ["deepmaxent", "poisson"])
def test_without_hidden_layers_or_penalty_the_slopes_are_a_poisson_regressions(loss):
    rng = np.random.default_rng(0)
    X = rng.normal([5, -2, 100], [1, 0.5, 20], (600, 3))
    slopes = np.array([[0.8, -0.3], [-0.6, 1.0], [0.0, 0.02]])
    Y = rng.poisson(np.exp((X - X.mean(0)) @ slopes - 1))
    model = sdm.DeepMaxent(
        loss=loss,
        depth=0,
        weight_decay=0,
        noise=0,
        batch_size=600,
        groups_per_step=1,
        steps=400,
        learning_rate=0.05,
        random_state=0,
        progress=False,
    ).fit(X, Y)
    link = model.predict(X, "link")
    fitted = np.linalg.lstsq(np.column_stack([X, np.ones(600)]), link, rcond=None)[0][:3]
    for species in range(2):
        glm = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10).fit(X, Y[:, species])
        np.testing.assert_allclose(fitted[:, species], glm.coef_, atol=2e-4)
        # Appendix A.1: the raw output times the total count is the regression's fitted value.
        expected = model.predict(X, "raw")[:, species] * Y[:, species].sum()
        np.testing.assert_allclose(expected, glm.predict(X), rtol=3e-3)
