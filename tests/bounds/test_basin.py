import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from attractor_models.bounds.basin import exponential_radius, linear_radius, polynomial_radius
from attractor_models.memories.dense import Dense
from attractor_models.memories.hopfield import Hopfield
from attractor_models.run import Cues, Run
from tests.models.spins import all_states, digit_spins, random_spins, stored

SEEDS = st.integers(0, 10**6)


def radius_of(network, pattern):
    couplings = network.couplings
    return linear_radius(pattern, couplings.matrix, couplings.bias, couplings.tie)


def searched_radius(pattern, states, repaired):
    failures = (states != pattern).sum(1)[~repaired]
    return int(failures.min()) - 1 if len(failures) else len(pattern)


@given(st.sampled_from(["hebb", "clipped", "storkey", "projection", "max_margin"]), st.integers(1, 4), SEEDS)
def test_linear_radius_equals_exhaustive_search(rule, count, seed):
    patterns, states = random_spins(count, 12, seed), all_states(12)
    network = stored(Hopfield(rule=rule, epochs=50), patterns)
    fields = network.couplings.fields(states.to(torch.int8))
    for x in patterns:
        assert radius_of(network, x) == searched_radius(
            x, states, (fields * x > network.couplings.tie).all(1)
        )


@pytest.mark.parametrize("neurons", [2, 9, 10, 101])
def test_one_pattern(neurons):
    patterns = random_spins(1, neurons)
    assert radius_of(stored(Hopfield(rule="hebb"), patterns), patterns[0]) == (neurons - 2) // 2


@pytest.mark.parametrize(
    ("rule", "count", "radius"),
    [("hebb", 2, 57), *[("projection", p, r) for p, r in [(10, 11), (20, 7), (50, 3), (100, 2)]]],
)
def test_first_mnist_image(mnist, rule, count, radius):
    patterns = digit_spins(mnist, count)
    assert radius_of(stored(Hopfield(rule=rule), patterns), patterns[0]) == radius


@given(st.sampled_from([0.3, 1.0, 4.0, 2, 3, 6]), st.integers(1, 5), SEEDS)
def test_dense_radius_never_exceeds_exhaustive_search(setting, count, seed):
    patterns, states = random_spins(count, 12, seed), all_states(12)
    small = patterns.to(torch.int8)
    if isinstance(setting, float):
        memory, radii = Dense(beta=setting, steps=1), exponential_radius(small, small, setting)
    else:
        memory = Dense(energy="polynomial", degree=setting, steps=1)
        radii = polynomial_radius(small, small, setting)
    after = stored(memory, patterns).recall(Cues(states), Run(), clamp=False).states
    for x, radius in zip(patterns, radii, strict=True):
        assert radius <= searched_radius(x, states, (after == x).all(1))


def test_dense_radii_are_not_trivial():
    patterns = random_spins(20, 200).to(torch.int8)
    assert exponential_radius(patterns, patterns, 1.0).min() >= 35
    assert polynomial_radius(patterns, patterns, 6).min() >= 20
