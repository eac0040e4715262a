"""The default RBM chooses its length and penalty on held-out training rows."""

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.datasets import load_digits, load_iris

from attractor.specs import rbm as specs
from attractor.specs.base import Sizes
from attractor_models.encoders.rbm import RBM, trials
from attractor_models.encoders.rbm.likelihood import annealed_log_z
from attractor_models.encoders.rbm.partition import exact_log_z
from attractor_models.run import Run
from attractor_worker.data.rows import Rows
from attractor_worker.data.splits import learning
from tests.models.test_training import Shelf, Stop

pytestmark = pytest.mark.usefixtures("one_thread")

BITS = torch.tensor(load_digits().data > 8).float()


@pytest.fixture
def brief(monkeypatch):
    monkeypatch.setattr(trials, "searched_updates", lambda _: 320)


def learned(rows, run=None, **fields):
    rbm = RBM(**fields)
    rbm.learn(rows, run or Run(device=rows.device))
    return rbm


def exact_likelihood(rbm, rows):
    return float(rbm.scores(rows, Run()).mean()) - exact_log_z(rbm.machine, Run(device=rows.device))


def coins(training, rows):
    return stats.bernoulli((training.sum(0) + 1) / (len(training) + 2)).logpmf(rows).sum(1).mean()


def noise(count, width):
    generator = torch.Generator().manual_seed(0)
    rates = 0.1 + 0.8 * torch.rand(width, generator=generator)
    return torch.bernoulli(rates.expand(count, -1), generator=generator)


def test_dna_is_likelier_than_under_independent_columns(reference_data):
    with np.load(reference_data / "density" / "dna.npz") as file:
        training, test = (torch.tensor(file[name]).float() for name in ("train_data", "test_data"))
    rbm = learned(training)
    runs = annealed_log_z(rbm.machine, training, test, Run(), chains=50, temperatures=2000)
    worst = float(rbm.scores(test, Run()).mean()) - max(runs.forward.value, runs.reverse.value)
    assert worst > coins(training, test) + 5
    assert rbm.report().warnings == []


def test_independent_bits_get_the_likelihood_of_independent_bits():
    training, test = noise(900, 500).split([400, 500])
    rbm = learned(training)
    assert exact_likelihood(rbm, test) == pytest.approx(coins(training, test), abs=1e-3)
    assert "The model is therefore independent columns" in rbm.report().warnings[0]
    assert len(rbm.encode(test).unique(dim=0)) == len(test), "the codes still tell rows apart"


def test_copies_of_noise_do_not_pass_for_structure(brief):
    training, test = noise(400, 100).split([100, 300])
    copied = training.repeat(4, 1)
    run = learning(Rows(copied.numpy(), None, np.arange(400)), Run())
    rbm = learned(copied, run, hidden=16, steps=1, learning_rate=0.1)
    assert exact_likelihood(rbm, test) == pytest.approx(coins(copied, test), abs=1e-3)


@pytest.mark.parametrize("count", [1, 3, 10, 25])
def test_a_tiny_set_with_constant_columns_ends_no_worse_than_independent_pixels(count, brief):
    rbm = learned(BITS[:count], hidden=12, steps=1)
    assert exact_likelihood(rbm, BITS[1000:]) > coins(BITS[:count], BITS[1000:]) - 1e-3


def test_a_few_patterns_that_repeat_by_nature_are_learned(brief):
    rows = BITS[:4].repeat(50, 1)
    assert exact_likelihood(learned(rows, hidden=12, steps=1), rows) > coins(rows, rows) + 5


def test_gaussian_units_beat_or_equal_independent_normals(brief, device):
    generator = torch.Generator().manual_seed(0)
    iris = torch.tensor(load_iris().data).float()[torch.randperm(150, generator=generator)]
    for rows, least in (iris, 1), (torch.randn(150, 30, generator=generator), -0.3):
        training, test = rows.split([100, 50])
        normals = stats.norm(training.mean(0), training.std(0, correction=0)).logpdf(test).sum(1).mean()
        rbm = learned(training.to(device), hidden=12, steps=1, visible="gaussian", learning_rate=0.05)
        assert exact_likelihood(rbm, test.to(device)) > normals + least


def test_what_is_given_is_not_searched_for(brief):
    def metrics(**fields):
        return learned(BITS[:300], hidden=8, steps=1, **fields).report().metrics

    assert metrics(weight_decay=0.002)["weight_decay"] == 0.002
    assert metrics(epochs=70, validation=0.2)["epochs"] == 70
    assert "validation_log_likelihood" not in metrics(epochs=3)
    plain, spelled = (
        learned(BITS[:300], epochs=3, **f) for f in ({}, {"weight_decay": 1e-4, "validation": 0})
    )
    torch.testing.assert_close(plain.state(), spelled.state(), atol=0, rtol=0)


def test_a_memory_holds_no_pattern_out():
    first, second = RBM(hidden=8, epochs=5), RBM(hidden=8, epochs=5, validation=0.5)
    first.store(BITS[:40], Run())
    second.store(BITS[:40], Run())
    torch.testing.assert_close(first.state(), second.state(), atol=0, rtol=0)


def test_a_search_that_is_interrupted_ends_exactly_as_an_unbroken_one(brief, device):
    rows, fields, counter, seen = BITS[:200].to(device), {"hidden": 24, "steps": 1}, Shelf(), []
    run = Run(
        device=device, checkpoints=counter, on_progress=lambda fraction, _: seen.append(round(fraction, 9))
    )
    whole = learned(rows, run, **fields)
    assert seen == sorted(seen) and len(counter.saved) >= 4

    run = Run(device=device, checkpoints=Shelf(stop_at=counter.offers // 2))
    with pytest.raises(Stop):
        learned(rows, run, **fields)
    resumed = learned(rows, run, **fields)
    torch.testing.assert_close(resumed.state(), whole.state(), atol=0, rtol=0)
    assert resumed.report().metrics == whole.report().metrics


def test_the_planned_cost_follows_the_updates_that_a_search_takes():
    updates, fields, sizes = [], {"hidden": 8, "steps": 1}, Sizes(rows=500, features=64)
    counter = Shelf()
    counter.offer = lambda name, _: updates.append(name)
    learned(BITS[:500], Run(checkpoints=counter), **fields)
    one_update = specs.RBM(epochs=1, **fields).training_cost(sizes) / 5
    assert 0.5 < specs.RBM(**fields).training_cost(sizes) / (len(updates) * one_update) < 2
