"""Cosine similarity, the sparse separations, and the shortcut for cues that plainly belong to one pattern."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

from attractor_models import SoftmaxLayer
from attractor_models.accel import tuning
from attractor_models.memories.separations import entmax, sparsemax
from attractor_models.memories.softmax import Softmax
from attractor_models.run import Cues, Run
from tests.models.spins import stored
from tests.models.test_softmax import DAMAGE, SEEDS, similarities, smooth

pytestmark = pytest.mark.usefixtures("one_thread")
SIMILARITIES = ["dot", "euclidean", "manhattan", "cosine"]


def entmax_by_root(row, alpha):
    def weights(threshold):
        return np.maximum((alpha - 1) * (row - row.max()) - threshold, 0) ** (1 / (alpha - 1))

    return weights(brentq(lambda threshold: weights(threshold).sum() - 1, -1.001, 0, xtol=1e-14))


def weights_by_formula(scores, similarity, separation):
    if separation == "entmax":
        return torch.tensor(np.array([entmax_by_root(2 * row, 1.5) for row in scores.numpy()]))
    if separation == "polynomial":
        powers = (scores.relu() if similarity in ("dot", "cosine") else -1 / scores) ** 4
        return powers / powers.sum(1, keepdim=True)
    least = scores.topk(3).values[:, -1:] if separation == "topk" else -torch.inf
    return (2 * scores).where(scores >= least, -torch.inf).softmax(1)


@given(SEEDS, st.sampled_from([1.01, 1.2, 1.5, 1.9]), st.sampled_from([0.1, 1, 30]))
def test_entmax_solves_for_its_threshold(seed, alpha, scale):
    logits = scale * torch.randn(3, 40, generator=torch.Generator().manual_seed(seed))
    expected = [entmax_by_root(row, alpha) for row in logits.double().numpy()]
    assert np.allclose(entmax(logits, alpha), expected, atol=2e-5)
    assert torch.allclose(entmax(logits, 2), sparsemax(logits), atol=1e-5)


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("separation", ["softmax", "entmax", "topk", "polynomial"])
def test_a_step_matches_the_formula_in_the_memory_and_the_layer(similarity, separation, device):
    fields = {"beta": 2, "similarity": similarity, "separation": separation, "k": 3, "degree": 4, "steps": 1}
    patterns = smooth(30, 12)
    memory = Softmax(**fields)
    memory.store(patterns.to(device), Run(device=device))
    for damage in DAMAGE:
        cues = damage(smooth(7, 12, 1))
        weights = weights_by_formula(similarities(cues, patterns, similarity), similarity, separation)
        expected = (weights @ patterns.double()).float()
        there = Cues(*(part if part is None else part.to(device) for part in cues))
        assert torch.allclose(memory.recall(there, Run(), clamp=False).states.cpu(), expected, atol=1e-4)
        if device.type == "cpu":
            given = cues.values if cues.known is None else cues.values.where(cues.known, torch.nan)
            assert torch.allclose(SoftmaxLayer(patterns, **fields)(given, clamp=False), expected, atol=1e-4)


@pytest.mark.parametrize("separation", ["entmax", "topk", "polynomial"])
def test_the_layer_has_the_true_gradient(separation):
    values = smooth(9, 4).double()
    layer = SoftmaxLayer(beta=3, similarity="cosine", separation=separation, k=2, steps=1)
    assert torch.autograd.gradcheck(layer, (values[:2].requires_grad_(), values[2:].requires_grad_()))


@pytest.mark.parametrize("separation", ["entmax", "topk"])
def test_no_step_raises_the_energy(separation):
    memory = stored(Softmax(beta=0.7, separation=separation), smooth(40, 12))
    energy = memory.recall(Cues(smooth(8, 12, 1)), Run(), clamp=False, watch=8).energy
    assert len(energy) > 2 and (energy.diff(dim=0) <= 1e-5).all() and (energy[-1] < energy[0]).all()


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("steps", [1, 10])
def test_one_search_gives_what_the_steps_would(similarity, steps, monkeypatch):
    draws = torch.Generator().manual_seed(0)
    patterns = torch.nn.functional.normalize(torch.randn(300, 64, generator=draws))
    patterns[1:20:2] = patterns[:20:2] + 0.002 * torch.randn(10, 64, generator=draws)  # These are blended.
    patterns[20] = 0.9 * patterns[21]  # By the dot product, this one slides on to the next.
    cues = Cues(patterns[:60] + torch.linspace(0.2, 0, 60)[:, None] * torch.randn(60, 64, generator=draws))
    memory = stored(Softmax(similarity=similarity, steps=steps), patterns)
    stepped = memory.recall(cues, Run(), clamp=True, watch=2)
    monkeypatch.setattr(tuning, "SCREEN_FROM_PATTERNS", 0)
    monkeypatch.setattr(tuning, "SELECTIVE_WINDOW", 10)
    found = memory.recall(cues, Run(), clamp=True, watch=2)
    assert torch.allclose(found.states, stepped.states, atol=1e-4) and found.path.shape == stepped.path.shape
    assert torch.equal(found.endings, stepped.endings) and torch.equal(found.steps[22:], stepped.steps[22:])
