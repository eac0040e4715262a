"""The theory of independent fair patterns, against published values, enumeration and simulation."""

import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import linprog

from attractor_models.bounds import capacity, cover, gardner, mean_field
from attractor_models.bounds.bit_error import bit_error
from attractor_models.memories.dense import Dense
from attractor_models.memories.hopfield import Hopfield
from attractor_models.run import Cues, Run
from tests.models.spins import flipped, random_spins, stored


def test_hebb_critical_point():
    assert mean_field.critical() == approx((0.137906, 0.967417), abs=1e-6)


@pytest.mark.parametrize(
    ("load", "temperature", "overlap"),
    [
        (0.10, 0, 0.9979993),
        (0.13, 0, 0.9872119),
        (0.05, 0.3, 0.991165),
        (0.05, 0.5, 0.904106),
        (0.1, 0.2, 0.989085),
        (0.14, 0, 0),
        (0.06, 0.5, 0),
        (0.001, 1.0, 0),
        (0, 0, 1),
    ],
)
def test_retrieval_overlap(load, temperature, overlap):
    assert mean_field.overlap(load, temperature) == approx(overlap, abs=1e-6)


@pytest.mark.parametrize(("temperature", "load"), [(0.1, 0.13505), (0.3, 0.10333), (0.5, 0.05882)])
def test_retrieval_boundary(temperature, load):
    assert mean_field.critical(temperature)[0] == approx(load, abs=1e-5)


def test_boundary_bends_back_near_zero_temperature():
    assert mean_field.critical(0.02)[0] > mean_field.critical(0.0)[0] > mean_field.critical(0.06)[0]


@given(st.floats(0.01, 0.999))
def test_without_load_the_overlap_is_that_of_a_magnet(temperature):
    m = mean_field.overlap(0.0, temperature)
    assert m > 0.05 and m == approx(math.tanh(m / temperature))


@given(st.floats(0, 1), st.floats(0, 1.5))
def test_overlap_is_positive_exactly_inside_the_boundary(load, temperature):
    edge, least = mean_field.critical(temperature)
    m = mean_field.overlap(load / 5, temperature)
    assert least - 1e-6 <= m <= 1 + 1e-12 if load / 5 <= edge and temperature < 1 else m == 0


def test_clipping_lowers_the_critical_load_to_a_tenth():
    assert mean_field.critical(0.0, mean_field.CLIPPING)[0] == approx(0.102, abs=1e-3)


def test_glauber_dynamics_reach_the_mean_field_overlap():
    patterns = random_spins(20, 1000)
    network = stored(Hopfield(rule="hebb", update="async", temperature=0.6, steps=15), patterns)
    states = network.recall(Cues(patterns), Run(), clamp=False).states
    assert float((states * patterns).mean()) == approx(mean_field.overlap(0.02, 0.6), abs=0.02)


def test_counts_of_patterns():
    assert (capacity.hebb_most_exact(784), capacity.hebb_all_exact(784)) == approx((58.820, 29.410), abs=1e-3)
    assert capacity.storkey(784) == approx(214.74, abs=5e-3)
    assert math.exp(capacity.log_polynomial(100, 3)) == approx(361.9, abs=0.05)
    assert math.exp(capacity.log_polynomial(784, 2)) == approx(capacity.hebb_most_exact(784))
    assert [capacity.exponential_rate(rho) for rho in (0, 0.1)] == approx([0.346574, 0.184032], abs=1e-6)


@pytest.mark.parametrize(("neurons", "flips"), [(30, 3), (40, 6)])
def test_exponential_rate_lies_between_repairing_all_cues_and_failing_on_some(neurons, flips):
    def all_repaired(rate, seed):
        patterns = random_spins(round(math.exp(rate * neurons)), neurons, seed)
        memory = stored(Dense(beta=1.0, steps=1), patterns)
        return torch.equal(memory.recall(Cues(flipped(patterns, flips)), Run(), clamp=False).states, patterns)

    rate = capacity.exponential_rate(flips / neurons)
    assert sum(all_repaired(0.6 * rate, seed) for seed in range(10)) >= 9
    assert sum(all_repaired(1.3 * rate, seed) for seed in range(10)) <= 1


@pytest.mark.parametrize(("radius", "dimensions", "base"), [(3, 20, 3.1546), (1, 75, 1.371878)])
def test_softmax_bound(radius, dimensions, base):
    found = capacity.softmax(dimensions, 1.0, radius, 0.001)
    assert found.base == approx(base, abs=1e-4) and found.base >= found.least_base
    assert math.exp(found.log_patterns) == approx(0.001**0.5 * found.base ** ((dimensions - 1) / 4))


def test_softmax_bound_is_void_in_few_dimensions():
    found = capacity.softmax(10, 1.0, 1.0, 0.001)
    assert found.base < found.least_base


def test_bit_error_values():
    assert bit_error(100, 14)[:2] == approx((0.00264602, 0.00049324), abs=1e-8)
    assert bit_error(100, 14).gaussian == approx(0.003763, abs=1e-6)


@pytest.mark.parametrize(("neurons", "count"), [(2, 1), (3, 2), (4, 3), (3, 4), (5, 3), (2, 5)])
def test_bit_error_equals_enumeration(neurons, count):
    x = np.array(list(itertools.product([-1, 1], repeat=neurons * count))).reshape(-1, count, neurons)
    margins = x[:, 0, 0] * np.einsum("ep,epj,ej->e", x[:, :, 0], x[:, :, 1:], x[:, 0, 1:])
    assert bit_error(neurons, count)[:2] == approx(((margins < 0).mean(), (margins == 0).mean()))


def test_gardner_values():
    assert [gardner.critical_load(k) for k in (0, 0.5, 1)] == approx([2, 0.961205, 0.519572], abs=1e-6)


def test_cover_values():
    assert cover.separable_fraction(4, 3) * 2**4 == approx(14)
    assert cover.separable_fraction(15, 10) == approx(0.910217, abs=1e-6)
    assert cover.separable_fraction(2 * 10**6, 10**6) == approx(0.5)


@pytest.mark.parametrize(("points", "dimensions"), [(3, 3), (5, 1), (5, 2), (6, 3)])
def test_cover_counts_the_labellings_that_a_linear_program_can_give(points, dimensions):
    x = np.random.default_rng(0).normal(size=(points, dimensions))
    separable = [
        linprog(
            np.zeros(dimensions), -x * np.array(y)[:, None], -np.ones(points), bounds=(None, None)
        ).success
        for y in itertools.product([-1, 1], repeat=points)
    ]
    assert cover.separable_fraction(points, dimensions) == approx(np.mean(separable))
