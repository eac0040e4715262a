"""Likelihoods and samples where the modes lie far apart, and the tests of samples."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.linalg import hadamard
from scipy.spatial.distance import cdist

from attractor_models.encoders.rbm import RBM, sampling, trials
from attractor_models.encoders.rbm.balance import balanced
from attractor_models.encoders.rbm.bridge import Bridge
from attractor_models.encoders.rbm.likelihood import annealed_log_z
from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.partition import anneal, exact_log_z, summed_terms
from attractor_models.encoders.rbm.sample_quality import PairCorrelations, adversarial_accuracy
from attractor_models.encoders.rbm.units import BINARY, numbered_states
from attractor_models.encoders.rbm.whitening import Whitening
from attractor_models.run import Run
from tests.models.boltzmann import log_z, tiny_machine

pytestmark = pytest.mark.usefixtures("one_thread")

SHARES = torch.tensor([0.55, 0.25, 0.14, 0.06])


def nearest(rows, centres):
    return torch.cdist(rows.cpu().float(), centres).argmin(1)


def true_shares(machine, centres):
    hidden = numbered_states(BINARY, torch.arange(1 << len(machine.hidden_bias)), len(machine.hidden_bias))
    modes = nearest(machine.decode(hidden.float()), centres)
    return modes.bincount(torch.cat(list(summed_terms(machine, Run()))).softmax(0))


def clustered(seed, depth=1.0):
    """Three hidden units hold each of four patterns, which differ in half their bits."""
    centres = torch.tensor(hadamard(64)[np.random.default_rng(seed).choice(64, 4, replace=False)]).float()
    weights = (depth * torch.tensor([1.6, 1.0, 1.3, 0.9])[:, None] * centres).repeat(3, 1).T.contiguous()
    alone, machine = torch.eye(4).repeat(1, 3), Machine(weights, torch.zeros(64), torch.zeros(12))
    masses = BINARY.log_partition(machine.visible_fields(alone)) - SHARES.log()
    empty = BINARY.log_partition(torch.zeros(1, 64))
    machine.hidden_bias.copy_(((empty + 8 - masses) / 3).repeat(3))
    return machine, centres.relu()


@pytest.mark.parametrize(("seed", "has_rows"), [(0, True), (1, False)], ids=["with rows", "weights alone"])
def test_far_apart_modes_get_their_true_mass(seed, has_rows, monkeypatch):
    machine, centres = clustered(seed)
    run, shares = Run(seed=seed), true_shares(machine, centres)
    assert shares.min() > 0.01
    rows = centres.repeat(25, 1)
    stuck = machine.gibbs(machine.hidden_fields(rows), 300, run.generator())[0]
    assert (nearest(stuck, centres) == nearest(rows, centres)).float().mean() > 0.95, "Gibbs chains stay put"

    monkeypatch.setattr(sampling, "is_summable", lambda _: False)
    samples = sampling.draw(machine, [rows] if has_rows else [], 2000, 400, run, trained=rows)
    torch.testing.assert_close(
        nearest(samples, centres).bincount().double() / 2000, shares, atol=0.03, rtol=0
    )
    known = stuck if has_rows else torch.rand(100, 64, generator=run.generator()).round()
    runs = annealed_log_z(machine, known, known, run, chains=200, temperatures=500)
    assert not has_rows or runs.reverse.value == pytest.approx(runs.unraised, abs=0.3)
    assert runs.is_from_modes and runs.unraised == pytest.approx(exact_log_z(machine, run), abs=0.1)


def test_samples_go_on_from_the_training_chains_where_the_weights_are_noise():
    machine = tiny_machine(200, 100, scale=2)
    chains = machine.gibbs(torch.zeros(50, 100), 20, torch.Generator().manual_seed(0))[0]
    by_weight, from_chains = (
        sampling.draw(machine, [chains], 100, 4, Run(), each) for each in (None, chains)
    )
    assert len(nearest(from_chains, chains).unique()) > 40 > len(nearest(by_weight, chains).unique())


def test_training_gives_each_cluster_its_share_and_nears_the_true_likelihood(monkeypatch):
    monkeypatch.setattr(trials, "searched_updates", lambda _: 800)
    centres, generator = clustered(0)[1], torch.Generator().manual_seed(0)
    modes = SHARES.multinomial(2000, True, generator=generator)
    rows = (centres[modes] - (torch.rand(2000, 64, generator=generator) < 0.05).float()).abs()
    rbm = RBM(hidden=12, steps=2)
    rbm.learn(rows[:1500], Run())
    torch.testing.assert_close(true_shares(rbm.machine, centres).float(), SHARES, atol=0.04, rtol=0)
    entropy = stats.entropy(SHARES) + 64 * stats.bernoulli(0.05).entropy()
    assert rbm.log_likelihoods(rows[1500:], Run()).mean() > -entropy - 1


def test_balancing_moves_the_modes_shares_to_those_of_the_rows(device):
    machine, centres = clustered(0)
    rows, run = centres.repeat(25, 1), Run(device=device)
    rows = machine.gibbs(machine.hidden_fields(rows), 1, torch.Generator().manual_seed(0))[0].to(device)
    there = Machine(
        *(part.to(device) for part in (machine.weights, machine.visible_bias, machine.hidden_bias))
    )
    found = replace(machine, hidden_bias=balanced(there, rows, None, rows, 30, run).hidden_bias.cpu())
    assert true_shares(found, centres).tolist() == pytest.approx([0.25] * 4, abs=0.06)


def test_weights_from_a_mixture_are_unbiased_however_short_the_schedule(device):
    machine, chains = tiny_machine(4, 3, scale=0.7, device=device), 100_000
    bases = torch.tensor([[2.0, -2, 0, 1], [-1, 1, 2, -2]], device=device)
    bridge = Bridge(machine, bases).sharing(torch.tensor([0.7, 0.3], device=device), chains)
    forward = anneal(bridge, chains, None, 3, Run(device=device))[0]
    assert float((forward + bridge.log_z_at_start() - log_z(machine)).exp().mean()) == pytest.approx(
        1, abs=0.02
    )


def test_pair_correlations_match_numpy_with_weights_and_leave_out_pairs_within_a_column(device):
    generator = torch.Generator().manual_seed(0)
    rows, samples = (torch.rand(80, 3, generator=generator) @ torch.randn(3, 7, generator=generator)).split(
        40
    )
    weights, columns = torch.rand(40, generator=generator), torch.tensor([0, 0, 0, 1, 2, 2, 3])
    is_pair = (columns[:, None] < columns).numpy()
    expected = np.corrcoef(np.cov(rows.T, aweights=weights)[is_pair], np.cov(samples.T)[is_pair])[0, 1]
    pairs = PairCorrelations(
        *(x.to(device) for x in (rows, weights, columns)), Run(device=device).generator()
    )
    assert pairs.pearson(samples.to(device)) == pytest.approx(expected, abs=1e-5)
    assert pairs.pearson(torch.ones(5, 7, device=device)) == 0


def test_adversarial_accuracy_matches_brute_force_and_tells_copies_from_strangers(device):
    generator = torch.Generator().manual_seed(0)
    rows, alike = torch.rand(400, 14, generator=generator).round().split(200)
    shares = []
    for own, other in (rows, alike), (alike, rows):
        within = (cdist(own, own, "cityblock") + np.diag([np.inf] * 200)).min(1)
        shares.append(np.mean(np.sign(cdist(own, other, "cityblock").min(1) - within) + 1) / 2)
    rows, alike = rows.to(device), alike.to(device)
    assert adversarial_accuracy(alike, rows) == pytest.approx(np.mean(shares))
    assert adversarial_accuracy(rows, rows) < 0.05 and adversarial_accuracy(alike + 3, rows) == 1


def test_whitening_evens_out_the_strongest_directions_and_leaves_the_others(device):
    generator = torch.Generator().manual_seed(0)
    rows = torch.randn(1000, 40, generator=generator) * torch.tensor([10.0, 5] + [1] * 38)
    shrunk = Whitening(rows.to(device), Run(device=device).generator()).apply(torch.eye(40, device=device))
    assert shrunk.diag()[:2].tolist() == pytest.approx([1 / 100, 1 / 25], rel=0.3)
    assert shrunk.diag()[2:].min() > 0.85 and torch.linalg.eigvalsh(shrunk.cpu()).min() > 0
