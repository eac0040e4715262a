from fractions import Fraction

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from attractor_models.memories.dense import Dense
from attractor_models.memories.hopfield import Hopfield
from attractor_models.protocols import Ending
from attractor_models.run import Cues, Run
from tests.models.spins import erased, exact, flipped, random_spins, stored, top_half

SEEDS = st.integers(0, 10**6)
LOG_2 = 0.6931471805599453
# Each with its F in exact arithmetic.
ENERGIES = st.sampled_from(
    [
        ({"energy": "polynomial", "degree": 2}, lambda m: m**2),
        ({"energy": "polynomial", "degree": 3}, lambda m: m**3),
        ({"energy": "polynomial", "degree": 6}, lambda m: m**6),
        ({"beta": LOG_2}, lambda m: Fraction(2) ** m),
    ]
)


@given(ENERGIES, st.integers(1, 12), st.sampled_from([0, 0.3]), SEEDS)
def test_a_step_gives_each_neuron_the_value_of_lower_energy(energy, count, unknown, seed):
    fields, f = energy
    patterns, cues = random_spins(count, 11, seed), erased(random_spins(4, 11, seed + 1), unknown, seed)
    found = stored(Dense(**fields, steps=1), patterns).recall(cues, Run(), clamp=False)
    for cue, after in zip(cues.values, found.states, strict=True):
        for i in range(11):
            rest = (patterns @ cue - patterns[:, i] * cue[i]).long().tolist()
            gain = sum(f(m + x) - f(m - x) for m, x in zip(rest, patterns[:, i].long().tolist(), strict=True))
            assert after[i] == (1 if gain > 0 or (gain == 0 and cue[i] > 0) else -1)


@given(ENERGIES, st.integers(1, 30), SEEDS)
def test_energy_never_rises_under_asynchronous_updates(energy, count, seed):
    memory = stored(Dense(**energy[0], update="async"), random_spins(count, 20, seed))
    found = memory.recall(Cues(random_spins(6, 20, seed + 1)), Run(seed=seed), clamp=False, watch=6)
    assert (found.energy.diff(dim=0) <= 1e-9).all() and (found.endings == Ending.SETTLED).all()
    memory.update = "sync"
    assert torch.equal(memory.recall(Cues(found.states), Run(), clamp=False).states, found.states)


@pytest.mark.parametrize("update", ["sync", "async"])
def test_degree_two_is_the_hebb_rule(update):
    patterns, cues = random_spins(12, 50), erased(random_spins(30, 50, 1), 0.3)
    memories = Dense(energy="polynomial", degree=2, update=update), Hopfield(rule="hebb", update=update)
    dense, hebb = (stored(memory, patterns).recall(cues, Run(), clamp=True) for memory in memories)
    assert torch.equal(dense.states, hebb.states)


@pytest.mark.parametrize("update", ["sync", "async"])
@pytest.mark.parametrize("fields", [{"beta": 1.0}, {"beta": 100.0}, {"energy": "polynomial", "degree": 200}])
def test_nothing_overflows(fields, update, device):
    patterns = random_spins(300, 1000).to(device)
    memory = stored(Dense(**fields, update=update), patterns)
    cues = Cues(flipped(patterns[-4:].cpu(), 300).to(device))
    found = memory.recall(cues, Run(device=device), clamp=False, watch=2)
    assert torch.equal(found.states, patterns[-4:]) and found.energy.isfinite().all()


def test_leaving_out_distant_patterns_changes_no_step():
    draws = torch.Generator().manual_seed(0)
    rows = (torch.rand(3050, 60, generator=draws) < torch.rand(3050, 1, generator=draws)) * 2.0 - 1
    x, s = rows[:3000].double(), rows[2950:].double()
    overlaps = s @ x.T
    weights = (2.1 * (overlaps - overlaps.amax(1, keepdim=True))).exp()
    up, down = weights @ (x > 0).double() * (-2.1 * s).exp(), weights @ (x < 0).double() * (2.1 * s).exp()
    clear = (up - down).abs() > 1e-8 * (up + down)
    after = stored(Dense(beta=2.1, steps=1), rows[:3000]).recall(Cues(rows[2950:]), Run(), clamp=False).states
    assert clear.float().mean() > 0.99 and torch.equal(after[clear] > 0, (up > down)[clear])


def test_holds_far_more_patterns_than_neurons():
    patterns = random_spins(3000, 100)
    assert exact(stored(Dense(), patterns), top_half(patterns), patterns) == 3000
