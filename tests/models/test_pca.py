import numpy as np
import pytest
import torch
from sklearn import decomposition

from attractor_models.accel import tuning
from attractor_models.encoders import covariance
from attractor_models.encoders.pca import PCA
from attractor_models.run import Cues, Run


def learned(rows, components=None):
    model = PCA(components=components)
    model.learn(torch.as_tensor(rows), Run())
    return model


def cloud(rows, features, decades=1.0, seed=0):
    random = np.random.default_rng(seed)
    turn = np.linalg.qr(random.normal(size=(features, features)))[0]
    return ((random.normal(size=(rows, features)) * np.logspace(decades, 0, features)) @ turn).astype(
        np.float32
    )


CLOUDS = {
    "tall": lambda: cloud(5000, 200),
    "wide": lambda: cloud(40, 300),
    "far away": lambda: cloud(500, 20) + 1e4,
    "unscaled": lambda: cloud(500, 9) * np.logspace(4, -1, 9, dtype=np.float32),
    "huge": lambda: cloud(500, 20) * np.float32(1e20),
    "whole numbers": lambda: cloud(5000, 200).round().clip(-9, 9),
}


@pytest.mark.parametrize("kind", CLOUDS)
@pytest.mark.parametrize("as_if_large", [False, True])
def test_agrees_with_an_exact_svd(kind, as_if_large, monkeypatch, device):
    monkeypatch.setattr(tuning, "PCA_FLOAT32_FROM", 0 if as_if_large else 2**60)
    rows = CLOUDS[kind]()
    model, peer = learned(torch.tensor(rows, device=device), 8), decomposition.PCA(8, svd_solver="full")
    peer.fit(rows.astype(float))
    np.testing.assert_allclose(model.variances.cpu(), peer.explained_variance_, rtol=1e-4)
    np.testing.assert_allclose(model.axes.cpu(), peer.components_, atol=2e-4)  # signs included
    assert model.report().metrics["explained_variance"] == pytest.approx(peer.explained_variance_ratio_.sum())


@pytest.mark.parametrize("spectrum", ["falling", "flat", "low rank", "repeated", "zero"])
def test_a_few_eigenvectors_of_a_large_matrix_are_exact(spectrum):
    places = torch.arange(1100.0).double()
    values = {
        "falling": 1 / (1 + places),
        "flat": 2 - places / 1100,
        "low rank": (3 - places).relu(),
        "repeated": 1 / (1 + places // 3),
        "zero": 0 * places,
    }[spectrum]
    matrix = values.diag()
    found, vectors = covariance.leading_eigenvectors(matrix, 5)
    torch.testing.assert_close(found, values[:5])
    torch.testing.assert_close(matrix @ vectors, vectors * found)
    torch.testing.assert_close(vectors.T @ vectors, torch.eye(5).double())


def test_signs_do_not_depend_on_the_order_of_rows():
    rows = torch.tensor(cloud(200, 5))
    rows = torch.cat([rows, -rows], 1)  # every component has two largest entries, of opposite signs
    for seed in range(5):
        shuffled = rows[torch.randperm(200, generator=torch.Generator().manual_seed(seed))]
        torch.testing.assert_close(learned(shuffled, 4).axes, learned(rows, 4).axes)


@pytest.mark.parametrize("rows", [torch.ones(5, 3), torch.ones(1, 4), torch.eye(3, 8), torch.eye(4)[:, :1]])
def test_degenerate_rows_come_back_whole(rows):
    model = learned(rows, min(rows.shape))
    torch.testing.assert_close(model.decode(model.encode(rows)), rows)
    known = torch.arange(rows.shape[1]).expand_as(rows) > 0
    assert model.recall(Cues(rows * known, known), Run(), clamp=True).states.isfinite().all()
    assert np.isfinite(model.report().metrics["explained_variance"])


@pytest.mark.parametrize("one_mask", [True, False])
def test_patterns_in_its_span_are_filled_in_exactly(one_mask):
    patterns = torch.tensor(cloud(12, 80))
    known = (
        torch.rand(1 if one_mask else 12, 80, generator=torch.Generator().manual_seed(0)).expand(12, 80) < 0.5
    )
    recalled = learned(patterns).recall(Cues(patterns * known, known), Run(), clamp=False, watch=2)
    torch.testing.assert_close(recalled.states, patterns, atol=1e-4, rtol=0)
    assert recalled.path.shape == (2, 2, 80)


def test_filling_in_is_the_conditional_mean_of_its_gaussian():
    rows = torch.tensor(cloud(400, 10))
    model, known = learned(rows, 3), torch.arange(10) < 4
    peer = decomposition.PCA(3).fit(rows.double())
    centred, noise = rows.double().numpy()[:, :4] - peer.mean_[:4], peer.noise_variance_
    covariance = peer.components_.T * peer.explained_variance_ @ peer.components_ + noise * np.eye(10)
    expected = peer.mean_[4:] + centred @ np.linalg.solve(covariance[:4, :4], covariance[:4, 4:])
    states = model.recall(Cues(rows * known, known.expand(400, 10)), Run(), clamp=True).states
    np.testing.assert_allclose(states[:, 4:], expected, atol=1e-4)
    assert torch.equal(states[:, :4], rows[:, :4])


@pytest.mark.parametrize(("components", "error"), [(2, 43.645), (30, 13.866), (50, 9.004)])
def test_mnist_gives_the_reference_errors(mnist, components, error):
    model, rows = learned(torch.tensor(mnist["x"]) / 255, components), torch.tensor(mnist["test_x"]) / 255
    assert (model.decode(model.encode(rows)) - rows).square().sum(1).mean() == pytest.approx(error, abs=1e-3)
