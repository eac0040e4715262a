import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from attractor_worker.models.rbm import RBM, partition
from attractor_worker.models.rbm.likelihood import (
    RISK,
    annealed_log_z,
    independent_bits,
    independent_normals,
    unnormalized,
)
from attractor_worker.models.rbm.machine import Bridge, Machine
from attractor_worker.models.rbm.partition import anneal, exact_log_z, log_mean
from attractor_worker.models.rbm.units import BINARY, GAUSSIAN
from attractor_worker.models.run import Run
from tests.models.boltzmann import all_states, log_z, probabilities, tiny_machine


def exact_samples(machine, count):
    picks = probabilities(machine).multinomial(count, True, generator=torch.Generator().manual_seed(0))
    return all_states(len(machine.weights))[picks].float()


@given(visible=st.integers(1, 8), hidden=st.integers(1, 8), scale=st.sampled_from([0.1, 1, 50]))
def test_exact_log_z_is_the_sum_over_both_layers(visible, hidden, scale):
    machine = tiny_machine(visible, hidden, visible, scale)
    assert exact_log_z(machine, Run()) == pytest.approx(log_z(machine), abs=1e-9)


def test_a_sum_in_many_float32_blocks_agrees(monkeypatch, device):
    machine = tiny_machine(11, 9, device=device)
    monkeypatch.setattr(partition, "_BLOCK_VALUES", 100)
    monkeypatch.setattr(partition, "_FLOAT64_UP_TO", 0)
    assert exact_log_z(machine, Run(device=device)) == pytest.approx(log_z(machine), abs=1e-5)


def test_zero_parameters_give_the_count_of_states():
    machine = Machine(torch.zeros(784, 16), torch.zeros(784), torch.zeros(16))
    assert exact_log_z(machine, Run()) == pytest.approx(800 * math.log(2), abs=1e-4)


def test_a_gaussian_density_integrates_to_one():
    machine, axis = tiny_machine(2, 3, scale=0.7, units=GAUSSIAN), torch.linspace(-12, 12, 241)
    log_p = unnormalized(machine, torch.cartesian_prod(axis, axis), Run()) - exact_log_z(machine, Run())
    assert float(log_p.exp().sum()) * 0.1**2 == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("steps", [1, 3])
def test_weights_are_unbiased_both_ways_however_short_the_schedule(steps):
    machine, run = tiny_machine(4, 3, scale=0.7), Run()
    bridge = Bridge(machine, torch.tensor([0.5, -0.5, 0.0, 1.0]))
    ratio = log_z(machine) - bridge.log_z_at_start()
    forward, reverse = anneal(bridge, 200_000, exact_samples(machine, 200_000), steps, run)
    assert float((forward - ratio).exp().mean()) == pytest.approx(1, abs=0.02)
    assert float((reverse + ratio).exp().mean()) == pytest.approx(1, abs=0.02)
    assert forward.mean() < ratio - 0.02 < ratio + 0.02 < -reverse.mean(), (
        "the logarithms err on opposite sides"
    )


@pytest.mark.parametrize("units", [BINARY, GAUSSIAN], ids=["binary", "gaussian"])
def test_annealing_finds_the_exact_value(units, device):
    machine, run = tiny_machine(30, 10, scale=0.4, units=units, device=device), Run(device=device)
    rbm = RBM(visible="binary" if units is BINARY else "gaussian")
    rbm.load({name: getattr(machine, name) for name in ("weights", "visible_bias", "hidden_bias")})
    rows, truth = rbm.sample(200, run, steps=300), exact_log_z(machine, run)
    runs = annealed_log_z(machine, rows, rows, run, chains=200, temperatures=1000)
    assert runs.forward.value == pytest.approx(truth, abs=0.05)
    assert runs.reverse.value == pytest.approx(truth, abs=0.1)
    assert runs.raise_log_z >= runs.reverse.value
    assert runs.forward.low < runs.forward.value < runs.forward.high
    assert runs.forward.effective_size > runs.shorter.effective_size


def test_the_rigorous_bound_holds_even_for_hopeless_runs():
    machine = tiny_machine(8, 6, scale=2)
    rows, truth = exact_samples(machine, 20), log_z(machine)
    runs = [
        annealed_log_z(machine, rows, rows, Run(seed=seed), chains=2, temperatures=2) for seed in range(100)
    ]
    assert np.mean([run.lower_bound > truth for run in runs]) <= RISK
    assert np.mean([run.forward.value for run in runs]) < truth


def test_the_interval_covers_the_truth_about_as_often_as_it_says():
    generator = torch.Generator().manual_seed(0)
    draws = 1000 + 0.5 * torch.randn(100, 100, dtype=torch.float64, generator=generator)
    estimates = [log_mean(log_weights, Run()) for log_weights in draws]
    assert 88 <= sum(estimate.low < 1000.125 < estimate.high for estimate in estimates) < 100
    assert np.mean([e.effective_size for e in estimates]) == pytest.approx(100 * math.exp(-0.25), rel=0.03)


def test_independent_baselines_match_scipy_and_survive_a_constant_column():
    training = torch.tensor([[0.0, 1, 0], [1, 1, 0], [1, 0, 0]])
    rows = torch.tensor([[1.0, 0, 1], [0, 0, 0]])
    expected = stats.bernoulli([0.6, 0.6, 0.2]).logpmf(rows).sum(1).mean()
    assert independent_bits(training, rows) == pytest.approx(expected)
    expected = stats.norm([2 / 3, 2 / 3, 0], [2**0.5 / 3, 2**0.5 / 3, 0.1]).logpdf(rows).sum(1).mean()
    assert independent_normals(training, rows, torch.full((3,), 0.1)) == pytest.approx(expected)
