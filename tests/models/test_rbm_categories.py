"""Categorical and mixed visible units, against sums over every state."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from attractor_models.encoders.rbm import RBM, independent, marginals, samplers, sampling
from attractor_models.encoders.rbm.learning import Learner
from attractor_models.encoders.rbm.likelihood import annealed_log_z
from attractor_models.encoders.rbm.marginals import unnormalized
from attractor_models.encoders.rbm.partition import exact_log_z
from attractor_models.encoders.rbm.units import BIT, REAL, Categorical, units_of
from attractor_models.preprocessing.sequences import neighbours
from attractor_models.run import Cues, Run
from tests.models.boltzmann import all_states, parameters, tiny_machine

pytestmark = pytest.mark.usefixtures("one_thread")

CATEGORIES, MIXED = [0, 0, 0, 1, 1, 2, 2, 2, 2], [BIT, 1, 1, 1, BIT, 3, 3]
each_layout = pytest.mark.parametrize("kinds", [CATEGORIES, MIXED], ids=["categories", "mixed"])


def machine_of(kinds, hidden=3, device="cpu", **options):
    units = units_of(torch.tensor(kinds, device=device))
    return tiny_machine(len(kinds), hidden, units=units, device=device, **options)


def valid_states(kinds):
    """The rows of bits in which each column of categories has exactly one."""
    states, kinds = all_states(len(kinds)), torch.tensor(kinds)
    counts = [states[:, kinds == column].sum(1) for column in kinds[kinds >= 0].unique()]
    return states[(torch.stack(counts) == 1).all(0)]


def joint(states, weights, a, b):
    hidden = all_states(len(b))
    return (states @ weights @ hidden.T + (states @ a)[:, None] + hidden @ b).logsumexp(1)


def distance(samples, kinds, machine):
    states = valid_states(kinds)
    counts = (samples.cpu().double()[:, None] == states).all(2).sum(0)
    assert counts.sum() == len(samples), "every sample is a valid row"
    return float((counts / len(samples) - joint(states, *parameters(machine)).softmax(0)).abs().sum() / 2)


def loaded(machine, kinds):
    rbm, names = RBM(), ("weights", "visible_bias", "hidden_bias")
    kinds = torch.tensor(kinds, device=machine.weights.device)
    rbm.load({name: getattr(machine, name) for name in names} | {"kinds": kinds})
    return rbm


@given(sizes=st.lists(st.integers(1, 30), min_size=1, max_size=300), scale=st.sampled_from([0, 1, 1e3]))
def test_a_layer_s_partition_function_and_means_are_those_of_its_columns(sizes, scale):
    fields = scale * torch.randn(2, sum(sizes), generator=torch.Generator().manual_seed(0))
    units, columns = Categorical(sizes, fields.device), fields.double().split(sizes, 1)
    expected = sum(column.logsumexp(1) for column in columns)
    for dtype in torch.float32, torch.float64:
        torch.testing.assert_close(units.log_partition(fields.to(dtype)), expected, atol=1e-4, rtol=1e-7)
    torch.testing.assert_close(units.mean(fields), torch.cat([c.softmax(1) for c in columns], 1).float())
    assert all(
        (column.sum(1) == 1).all() for column in units.sample(fields, torch.Generator()).split(sizes, 1)
    )


@each_layout
@pytest.mark.parametrize("hidden", [2, 7], ids=["over hidden states", "over visible states"])
def test_exact_log_z_and_exact_samples(kinds, hidden, device):
    machine, run = machine_of(kinds, hidden, device), Run(device=device)
    truth = float(joint(valid_states(kinds), *parameters(machine)).logsumexp(0))
    assert exact_log_z(machine, run) == pytest.approx(truth, abs=1e-9)
    assert distance(loaded(machine, kinds).sample(10_000, run), kinds, machine) < 0.025


@each_layout
def test_gibbs_chains_and_annealing_agree_with_enumeration(kinds, device, monkeypatch):
    machine, run = machine_of(kinds, device=device), Run(device=device)
    chains = machine.gibbs(machine.weights.new_zeros(10_000, 3), 20, run.generator())[0]
    assert distance(chains, kinds, machine) < 0.025
    runs = annealed_log_z(machine, chains, chains, run, chains=400, temperatures=30)
    truth = exact_log_z(machine, run)
    assert [runs.unraised, runs.reverse.value] == pytest.approx([truth, truth], abs=0.1)
    assert runs.floor <= truth + 1e-5
    monkeypatch.setattr(sampling, "is_summable", lambda _: False)
    assert distance(loaded(machine, kinds).sample(6000, run, steps=10), kinds, machine) < 0.035


@each_layout
def test_the_gradient_is_that_of_the_weighted_likelihood(kinds, device):
    machine, states, picks = machine_of(kinds, device=device), valid_states(kinds), [1, 6, 11, 13]
    shares, leaves = torch.tensor([0.1, 0.2, 0.3, 0.4]), [p.requires_grad_() for p in parameters(machine)]
    expected = torch.autograd.grad(-shares.double() @ joint(states, *leaves).log_softmax(0)[picks], leaves)

    rows, weights = states[picks].float().to(device), shares.to(device)
    learner = Learner(machine, rows, samplers.Contrastive(20), False, False, weights)
    learner.backward(torch.zeros(20_000, dtype=torch.long, device=device), Run(device=device).generator())
    found = [part.grad.cpu().double() for part in learner.matrices + learner.biases]
    torch.testing.assert_close(found, list(expected), atol=0.02, rtol=0)


def test_a_density_over_all_three_kinds_of_unit_integrates_to_one():
    kinds, axis = [0, 0, 0, REAL, BIT], torch.linspace(-12, 12, 241)
    rows = torch.tensor(
        [[*c, x, bit] for c in torch.eye(3).tolist() for x in axis.tolist() for bit in (0, 1)]
    )
    training = rows[
        torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))[:50]
    ] * torch.tensor([1, 1, 1, 0.1, 1])
    machine = machine_of(kinds, scale=0.7)
    copying, center, scale = independent.machine(machine.visible, training, 5)
    baseline = independent.log_likelihoods(machine.visible, training, rows)
    assert float(baseline.exp().sum()) * 0.1 == pytest.approx(1, abs=1e-4)
    log_p = -machine.free_energy(rows) - exact_log_z(machine, Run())
    assert float(log_p.exp().sum()) * 0.1 == pytest.approx(1, abs=1e-4)
    copied = -copying.free_energy((rows - center) / scale) - exact_log_z(copying, Run()) - scale.log().sum()
    torch.testing.assert_close(copied.exp(), baseline.exp(), atol=1e-5, rtol=0)


def test_the_baseline_is_independent_categories_with_the_rows_weights():
    states, units = valid_states(CATEGORIES).float(), machine_of(CATEGORIES).visible
    training, weights = states[[0, 0, 5, 17]], torch.tensor([0.5, 0.5, 1, 1])
    chances = torch.cat([counts / counts.sum() for counts in (weights @ training + 1).split([3, 2, 4])])
    expected = (states @ chances.log()).numpy()
    found = independent.log_likelihoods(units, training, states, weights)
    assert found.numpy() == pytest.approx(expected, abs=1e-5)
    copying = independent.machine(units, training, 9, weights)[0]
    assert joint(states.double(), *parameters(copying)).log_softmax(0).numpy() == pytest.approx(
        expected, abs=1e-5
    )


@each_layout
def test_a_gap_is_summed_over_and_an_unseen_category_is_the_least_likely(kinds):
    machine, states = machine_of(kinds, scale=0.4), valid_states(kinds)
    is_own, row = torch.tensor(kinds) == 1, states[7].float()
    alike = states[(states[:, ~is_own] == row[~is_own]).all(1)]
    each = joint(alike, *parameters(machine))
    gap, unseen = unnormalized(machine, torch.stack([row.where(~is_own, torch.nan), row * ~is_own]), Run())
    assert gap == pytest.approx(float(each.logsumexp(0)), abs=1e-5)
    assert unseen == pytest.approx(float(each.min()), abs=1e-5)


@each_layout
@pytest.mark.parametrize(("most_states", "tolerance"), [(512, 1e-4), (0, 0.03)], ids=["exact", "annealed"])
def test_any_pattern_of_gaps_is_summed_over(kinds, most_states, tolerance, device, monkeypatch):
    monkeypatch.setattr(marginals, "_MOST_STATES", most_states)
    machine, states = machine_of(kinds, 6, device, scale=1.5), valid_states(kinds)
    columns = torch.tensor([kind if kind >= 0 else 4 + at for at, kind in enumerate(kinds)])
    gaps = (torch.rand(len(states), 12, generator=torch.Generator().manual_seed(0)) < 0.6)[:, columns]
    agrees = ((states[:, None] == states) | gaps[:, None]).all(2)
    truth = (joint(states, *parameters(machine)) + agrees.log()).logsumexp(1)
    found = unnormalized(machine, states.float().masked_fill(gaps, torch.nan).to(device), Run(device=device))
    assert (found.cpu() - truth).abs().mean() < tolerance


def test_weighted_rows_with_gaps_are_learned_on_any_device(device):
    rows, kinds = valid_states(MIXED).float(), torch.tensor(MIXED)
    rows[::3, kinds == 1] = torch.nan
    rbm = RBM(hidden=3, epochs=3, steps=1, identity=0.7, kinds=kinds)
    rbm.learn(rows.to(device), Run(device=device))
    assert rbm.log_likelihoods(rows.to(device), Run(device=device)).isfinite().all()


def test_a_gaussian_column_that_is_mostly_gaps_keeps_its_spread_and_its_correlation():
    generator = torch.Generator().manual_seed(0)
    is_big = (torch.rand(600, generator=generator) < 0.5).float()
    rows = torch.stack([is_big, 4 * is_big + torch.randn(600, generator=generator)], 1)
    rows[torch.rand(600, generator=generator) < 0.6, 1] = torch.nan
    rbm, run = RBM(hidden=4, epochs=80, steps=2, learning_rate=0.05, kinds=torch.tensor([BIT, REAL])), Run()
    rbm.learn(rows, run)
    bits, values = rbm.sample(4000, run).T
    # With the mean in each gap, the two groups would lie 1.6 apart, and the deviation would be a third less.
    assert float(values[bits == 1].mean() - values[bits == 0].mean()) == pytest.approx(4, abs=0.5)
    assert float(values.std()) == pytest.approx(float(np.nanstd(rows[:, 1].numpy())), rel=0.1)


@each_layout
def test_completion_gives_valid_rows_that_keep_every_known_input(kinds, device):
    states = valid_states(kinds).float().to(device)
    known = (torch.rand(states.shape, generator=torch.Generator().manual_seed(0)) < 0.5).to(device)
    machine = machine_of(kinds, device=device, scale=2)
    found = loaded(machine, kinds).recall(Cues(states * known, known), Run(device=device), clamp=True).states
    assert torch.equal(found * known, states * known) and distance(found, kinds, machine) <= 1


def test_completion_finds_the_category_that_enumeration_prefers():
    states, machine = valid_states(CATEGORIES), machine_of(CATEGORIES, scale=0.5)
    known = (torch.tensor(CATEGORIES) != 2).expand_as(states)
    cues = Cues(states.float() * known, known)
    found = loaded(machine, CATEGORIES).recall(cues, Run(), clamp=True).states.double()
    best = joint(states, *parameters(machine)).view(-1, 4).amax(1).repeat_interleave(4)
    torch.testing.assert_close(joint(found, *parameters(machine)), best)


def test_training_on_weighted_rows_reaches_their_distribution(device):
    states, run = valid_states(CATEGORIES).float().to(device), Run(device=device)
    rows = torch.cat([states[[0]].repeat(90, 1), states[[23]].repeat(10, 1)])
    for identity, share in (0, 0.9), (1, 0.5):
        fields = {"hidden": 2, "epochs": 150, "steps": 5, "learning_rate": 0.04, "weight_decay": 0.01}
        rbm = RBM(identity=identity, kinds=torch.tensor(CATEGORIES), **fields)
        rbm.learn(rows, run)
        chances = rbm.log_likelihoods(states[[0, 23]], run).exp()
        assert chances.sum() > 0.7 and float(chances[0] / chances.sum()) == pytest.approx(share, abs=0.1)


@given(count=st.integers(1, 60), sites=st.integers(1, 10), identity=st.sampled_from([0.3, 0.7, 0.9, 1]))
def test_near_copies_and_their_clusters_match_all_pairs(count, sites, identity):
    x = np.random.default_rng(count).integers(0, 3, (count, sites))
    is_near = (x[:, None] == x).sum(2) >= round(identity * sites, 9)
    found, clusters = neighbours(x, identity, Run()), connected_components(is_near)[1]
    assert np.array_equal(found.counts, is_near.sum(1))
    assert np.array_equal(found.clusters[:, None] == found.clusters, clusters[:, None] == clusters)
