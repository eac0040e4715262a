import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from attractor_models.accel import tuning
from attractor_models.encoders.rbm import RBM, independent, likelihood, partition, sampling
from attractor_models.encoders.rbm.bridge import Bridge
from attractor_models.encoders.rbm.floor import log_z_floor
from attractor_models.encoders.rbm.likelihood import (
    RISK,
    annealed_log_z,
)
from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.marginals import unnormalized
from attractor_models.encoders.rbm.partition import anneal, exact_log_z, log_mean
from attractor_models.encoders.rbm.subspace import Subspace
from attractor_models.encoders.rbm.units import BINARY, GAUSSIAN
from attractor_models.run import Run
from attractor_worker.experiments.bound.likelihood.annealed import _doubts
from tests.models.boltzmann import (
    all_states,
    log_weights,
    log_z,
    machine_with_a_hidden_well,
    parameters,
    places,
    probabilities,
    tiny_machine,
)


def exact_samples(machine, count):
    picks = probabilities(machine).multinomial(count, True, generator=torch.Generator().manual_seed(0))
    return all_states(len(machine.weights))[picks].float()


@given(visible=st.integers(1, 8), hidden=st.integers(1, 8), scale=st.sampled_from([0.1, 1, 50]))
def test_exact_log_z_is_the_sum_over_both_layers(visible, hidden, scale):
    machine = tiny_machine(visible, hidden, visible, scale)
    assert exact_log_z(machine, Run()) == pytest.approx(log_z(machine), abs=1e-9)


def test_a_sum_in_many_float32_blocks_agrees(monkeypatch, device):
    machine = tiny_machine(11, 9, device=device)
    monkeypatch.setattr(tuning, "FLOAT64_VALUES", 100)
    monkeypatch.setattr(partition, "_FLOAT64_UP_TO", 0)
    assert exact_log_z(machine, Run(device=device)) == pytest.approx(log_z(machine), abs=1e-5)


def test_zero_parameters_give_the_count_of_states():
    machine = Machine(torch.zeros(784, 16), torch.zeros(784), torch.zeros(16))
    assert exact_log_z(machine, Run()) == pytest.approx(800 * math.log(2), abs=1e-4)


def test_a_gaussian_density_integrates_to_one():
    machine, axis = tiny_machine(2, 3, scale=0.7, units=GAUSSIAN), torch.linspace(-12, 12, 241)
    log_p = unnormalized(machine, torch.cartesian_prod(axis, axis), Run()) - exact_log_z(machine, Run())
    assert float(log_p.exp().sum()) * 0.1**2 == pytest.approx(1, abs=1e-4)


@given(hidden=st.integers(1, 6), more=st.integers(1, 40), is_singular=st.booleans())
def test_a_wide_gaussian_machine_has_the_log_z_of_its_subspace_and_the_rest(hidden, more, is_singular):
    machine = tiny_machine(hidden + more, hidden, more, 0.5, GAUSSIAN)
    machine.weights[:, 0] *= not is_singular
    subspace = Subspace(machine)
    found = exact_log_z(subspace.machine, Run()) + subspace.log_z_outside
    assert found == pytest.approx(exact_log_z(machine, Run()), abs=1e-4)


def test_samples_that_are_drawn_in_the_subspace_have_the_exact_moments(monkeypatch):
    machine = tiny_machine(6, 2, scale=0.6, units=GAUSSIAN)
    exact = sampling.draw(machine, [], 20_000, 1, Run())
    monkeypatch.setattr(sampling, "is_summable", lambda each: len(each.weights) == 2)
    lifted = sampling.draw(machine, [], 20_000, 1, Run(seed=1))
    torch.testing.assert_close(lifted.mean(0), exact.mean(0), atol=0.04, rtol=0)
    torch.testing.assert_close(lifted.T.cov(), exact.T.cov(), atol=0.06, rtol=0)


@pytest.mark.parametrize("steps", [1, 3])
@pytest.mark.parametrize("is_compiled", [True, False])
def test_weights_are_unbiased_both_ways_however_short_the_schedule(steps, is_compiled, monkeypatch):
    monkeypatch.setattr(partition, "is_compiled", lambda _: is_compiled)
    machine, run = tiny_machine(4, 3, scale=0.7), Run()
    bridge = Bridge(machine, torch.tensor([0.5, -0.5, 0.0, 1.0]))
    ratio = log_z(machine) - bridge.log_z_at_start()
    forward, reverse, _ = anneal(bridge, 200_000, exact_samples(machine, 200_000), steps, run)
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
    assert np.mean([run.lower_bound > truth + 1e-5 for run in runs]) <= RISK
    assert np.std([run.unraised for run in runs]) > 0.2, "the runs are indeed poor"


def test_the_interval_covers_the_truth_about_as_often_as_it_says():
    generator = torch.Generator().manual_seed(0)
    draws = 1000 + 0.5 * torch.randn(100, 100, dtype=torch.float64, generator=generator)
    estimates = [log_mean(draw, Run()) for draw in draws]
    assert 88 <= sum(estimate.low < 1000.125 < estimate.high for estimate in estimates) < 100
    assert np.mean([e.effective_size for e in estimates]) == pytest.approx(100 * math.exp(-0.25), rel=0.03)


def test_independent_baselines_match_scipy_and_survive_a_constant_column():
    training = torch.tensor([[0.0, 1, 0], [1, 1, 0], [1, 0, 0]])
    rows = torch.tensor([[1.0, 0, 1], [0, 0, 0]])
    expected = stats.bernoulli([0.6, 0.6, 0.2]).logpmf(rows).sum(1)
    assert independent.log_likelihoods(BINARY, training, rows).numpy() == pytest.approx(expected)
    expected = stats.norm([2 / 3, 2 / 3, 0], [2**0.5 / 3, 2**0.5 / 3, 2**0.5 / 6]).logpdf(rows).sum(1)
    assert independent.log_likelihoods(GAUSSIAN, training, rows).numpy() == pytest.approx(expected)


@pytest.mark.parametrize("hidden", [2, 4, 7])
def test_the_copying_machine_is_exactly_independent_columns(hidden):
    rows = all_states(4)[[1, 2, 2, 5, 7, 3]].float()  # The first column is constant.
    machine = independent.machine(BINARY, rows, hidden)[0]
    expected = stats.bernoulli((rows.sum(0) + 1) / 8).pmf(all_states(4)).prod(1)
    assert probabilities(machine).numpy() == pytest.approx(expected, rel=1e-5)
    assert exact_log_z(machine, Run()) == pytest.approx(log_z(machine))
    assert len(machine.encode(rows).unique(dim=0)) > 2


def test_the_copying_machine_of_gaussian_units_is_independent_normals():
    rows = 5 + torch.randn(50, 3, generator=torch.Generator().manual_seed(0)) * torch.tensor([1, 1.5, 9])
    machine, center, scale = independent.machine(GAUSSIAN, rows, 2)
    found = -machine.free_energy((rows - center) / scale) - exact_log_z(machine, Run()) - scale.log().sum()
    expected = stats.norm(rows.mean(0), rows.std(0, correction=0)).logpdf(rows).sum(1)
    assert found.numpy() == pytest.approx(expected, abs=1e-3)


@given(seed=st.integers(0, 99), count=st.integers(1, 200), scale=st.sampled_from([0.01, 0.5, 3]))
def test_the_floor_lies_between_the_sum_over_distinct_rows_and_log_z(seed, count, scale):
    machine = tiny_machine(7, 5, seed, scale)
    rows = torch.rand(count, 7, generator=torch.Generator().manual_seed(seed)).round()
    summed = float(log_weights(*parameters(machine))[places(rows).unique()].logsumexp(0))
    assert summed - 1e-4 <= log_z_floor(machine, [rows], Run(), draws=seed) <= log_z(machine) + 1e-4


@pytest.mark.parametrize("units", [BINARY, GAUSSIAN], ids=["binary", "gaussian"])
@pytest.mark.parametrize(("scale", "within"), [(0.01, 0.01), (1, math.inf)])
def test_the_floor_is_close_where_weights_are_small(units, scale, within, device):
    machine = tiny_machine(40, 12, scale=scale, units=units, device=device)
    rows = torch.eye(40, device=device)
    floor = log_z_floor(machine, [rows], Run(device=device))
    assert -1e-3 < exact_log_z(machine, Run(device=device)) - floor < within


def test_the_floor_grows_over_the_walls_of_a_well():
    machine, rows = machine_with_a_hidden_well()
    # Each of 12 more columns is off one time in eight, so no single state holds most of the mass.
    weights = torch.block_diag(machine.weights, 4 * torch.eye(12))
    a, b = torch.zeros(12), torch.full((12,), -2.0)
    machine = Machine(weights, torch.cat([machine.visible_bias, a]), torch.cat([machine.hidden_bias, b]))
    rows, truth = torch.cat([rows, torch.ones(100, 12)], 1), exact_log_z(machine, Run())
    assert log_z_floor(machine, [rows], Run()) < truth - 0.5
    assert log_z_floor(machine, [rows], Run(), draws=1000) == pytest.approx(truth, abs=0.05)


def test_the_floor_finds_a_well_that_annealing_from_the_base_rates_misses(monkeypatch):
    machine, training = machine_with_a_hidden_well()
    monkeypatch.setattr(likelihood, "modes_do_better", lambda *_: False)
    runs = annealed_log_z(machine, training, training[1:], Run(), chains=50, temperatures=300)
    truth = exact_log_z(machine, Run())
    assert runs.unraised < truth - 5
    assert "Annealing missed part of the model" in _doubts(runs)[0]
    figures = [runs.lower_bound, runs.raise_log_z, runs.floor]
    figures += [x for e in (runs.forward, runs.reverse, runs.shorter) for x in (e.value, e.low, e.high)]
    assert figures == pytest.approx([truth] * len(figures), abs=0.01)
