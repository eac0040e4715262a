import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from attractor_models.bounds.separability import separability
from attractor_models.memories.hopfield.rules import span
from attractor_models.run import Run
from tests.models.spins import digit_spins, random_spins


def has_weights(x, neuron, bias):
    inputs = np.hstack([np.delete(x, neuron, 1), np.full((len(x), 1), float(bias))])
    signed = inputs * x[:, [neuron]]
    return linprog(np.zeros(inputs.shape[1]), -signed, -np.ones(len(x)), bounds=(None, None)).success


@given(
    st.integers(1, 16), st.integers(1, 7), st.booleans(), st.sampled_from([0, 1, 50]), st.integers(0, 10**6)
)
def test_agrees_with_a_search_for_weights_and_proves_each_failure(count, neurons, bias, rounds, seed):
    patterns = random_spins(count, neurons, seed)
    x = patterns.double().numpy()
    found = separability(patterns, Run(), bias=bias, rounds=rounds)
    failing = [i for i in range(neurons) if not has_weights(x, i, bias)]
    assert [witness.neuron for witness in found.witnesses] == failing
    assert found.separable == neurons - len(failing)
    for neuron, rows, weights in found.witnesses:
        signed = np.array(weights) * x[rows, neuron]
        assert min(weights) > 0 and np.allclose(np.delete(signed @ x[rows], neuron), 0)
        assert not bias or abs(signed.sum()) < 1e-9


def test_exclusive_or_needs_all_four_patterns():
    patterns = torch.tensor([[-1.0, -1, -1], [-1, 1, 1], [1, -1, 1], [1, 1, -1]])
    found = separability(patterns, Run())
    assert found.separable == 0 and found.witnesses[2].patterns == [0, 1, 2, 3]


def test_an_allowance_leaves_neurons_undecided():
    found = separability(random_spins(60, 10), Run(), programs=3)
    assert (found.separable, found.undecided, len(found.witnesses)) == (0, 7, 3)


def test_the_linear_program_copes_with_thousands_of_real_images(mnist):
    found = separability(
        digit_spins(mnist, 2500)[:, [400, *range(400), *range(401, 784)]], Run(), rounds=0, programs=1
    )
    assert (found.separable, found.witnesses) == (1, [])


def test_ten_digits_are_separable_and_correlated(mnist):
    patterns = digit_spins(mnist, 10)
    assert separability(patterns, Run()) == (784, 0, []) and len(span(patterns)) == 10
    overlaps = patterns @ patterns.T / 784
    assert round(float(overlaps.sum() - 10) / 90, 2) == 0.68
