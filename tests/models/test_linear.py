"""The linear memory against NumPy's least squares."""

import numpy as np
import pytest
import torch

from attractor_models.memories.linear import Linear
from attractor_models.run import Cues, Run
from tests.models.spins import stored
from tests.models.test_softmax import DAMAGE

pytestmark = pytest.mark.usefixtures("one_thread")


def draw(count, seed):
    return torch.rand(count, 20, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("count", [1, 6, 15, 50])
@pytest.mark.parametrize("damage", DAMAGE)
def test_the_answer_is_the_shortest_blend_that_fits_best(count, damage, device):
    patterns, cues, memory = draw(count, 0), damage(draw(5, 1)), Linear()
    patterns[-1] = patterns[0]
    memory.store(patterns.to(device), Run(device=device))
    there = Cues(*(part if part is None else part.to(device) for part in cues))
    found, x = memory.recall(there, Run(), clamp=False).states.cpu(), patterns.double().numpy()
    for at, cue in enumerate(cues.values.double().numpy()):
        known = slice(None) if cues.known is None else cues.known[at].numpy()
        assert np.allclose(found[at], np.linalg.lstsq(x[:, known].T, cue[known], 1e-6)[0] @ x, atol=1e-3)


def test_a_ridge_gives_ridge_regression():
    x, cues = draw(6, 0), draw(3, 1)
    expected = cues @ x.T @ torch.linalg.inv(x @ x.T + 2 * torch.eye(6)) @ x
    found = stored(Linear(ridge=2), x).recall(Cues(cues), Run(), clamp=False).states
    assert torch.allclose(found, expected, atol=1e-5)


def test_nothing_known_and_nothing_stored_give_zeros():
    blind = Cues(torch.zeros(2, 20), torch.zeros(2, 20, dtype=torch.bool))
    assert not stored(Linear(), draw(3, 0)).recall(blind, Run(), clamp=True).states.any()
    assert not stored(Linear(), torch.zeros(3, 20)).recall(Cues(draw(2, 0)), Run(), clamp=True).states.any()


def test_the_size_stops_growing_at_one_matrix():
    sizes = [stored(Linear(), draw(count, 0)).size_in_bytes() for count in (10, 100, 1000)]
    assert sizes == [10 * 20 * 4, 20 * 20 * 8, 20 * 20 * 8]
