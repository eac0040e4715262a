import itertools

import numpy as np
import pytest
import torch

from attractor_models import Softmax, SoftmaxLayer

FORMS = list(itertools.product(["euclidean", "dot", "manhattan"], ["softmax", "sparsemax", "max"]))


def rows(*shape, seed=0):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize(("similarity", "separation"), FORMS)
def test_gradients_are_right(similarity, separation):
    layer = SoftmaxLayer(beta=0.4, steps=2, similarity=similarity, separation=separation)
    gaps = torch.eye(3, 4).bool() & (torch.arange(3) > 0)[:, None]
    inputs = rows(3, 4).requires_grad_(), rows(5, 4, seed=1).requires_grad_()
    assert torch.autograd.gradcheck(
        lambda cues, patterns: layer(cues.masked_fill(gaps, torch.nan), patterns), inputs
    )


@pytest.mark.parametrize("fields", [{}, {"beta": 0.1, "steps": 2}], ids=str)
@pytest.mark.parametrize(("similarity", "separation"), FORMS)
def test_it_agrees_with_the_memory(similarity, separation, fields):
    fields = fields | {"similarity": similarity, "separation": separation}
    patterns = rows(20, 12) + 1
    cues = patterns[:6] + 0.3 * rows(6, 12, seed=1)
    cues[:3, 8:] = torch.nan
    for clamp in True, False:
        expected = Softmax(**fields).fit(patterns).recall(cues, clamp=clamp)
        assert np.allclose(SoftmaxLayer(patterns, **fields)(cues, clamp=clamp).detach(), expected, atol=1e-3)


def test_one_step_under_the_dot_product_is_attention():
    cues, patterns = rows(2, 3, 4), rows(5, 4, seed=1)
    attention = torch.nn.functional.scaled_dot_product_attention(cues, patterns[None], patterns[None])
    assert torch.allclose(SoftmaxLayer(beta=0.5, similarity="dot", steps=1)(cues, patterns), attention)


def test_its_patterns_learn_and_are_saved_with_beta():
    start, targets = rows(3, 4), rows(3, 4, seed=1)
    layer = SoftmaxLayer(start, beta=1, steps=1)
    optimizer = torch.optim.Adam(layer.parameters(), 0.1)
    before = (layer(targets) - targets).square().sum().item()
    for _ in range(50):
        optimizer.zero_grad()
        (loss := (layer(targets) - targets).square().sum()).backward()
        optimizer.step()
    assert loss.item() < before / 2 and torch.equal(start, rows(3, 4))
    other = SoftmaxLayer(10 * start, steps=1, trainable=False)
    other.load_state_dict(layer.state_dict())
    assert (
        other.beta == layer.beta
        and torch.equal(other(targets), layer(targets))
        and not list(other.parameters())
    )


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="Did you mean 'beta'"):
        SoftmaxLayer(betta=1)
    with pytest.raises(ValueError, match="holds no patterns"):
        SoftmaxLayer()(rows(1, 3))
    with pytest.raises(ValueError, match="3 values, and the patterns 4"):
        SoftmaxLayer(rows(2, 4))(rows(1, 3))
