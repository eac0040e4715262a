"""Each innermost loop gives the same answer in numba, in torch and in Triton."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_iris
from sklearn.svm import SVC

from attractor_models import proof
from attractor_models.accel import smo, sweep
from attractor_models.classifiers.svm import SVM, dispatch
from attractor_models.classifiers.svm.at_once import train_at_once
from attractor_models.encoders.rbm.machine import Machine
from attractor_models.run import Run

pytest.importorskip("triton")

from attractor_models.accel import bernoulli_triton, smo_triton, sweep_triton

CHECKS = dict(proof.triton_checks())


@pytest.mark.parametrize("name", CHECKS)
def test_every_variant_passes_the_check_that_a_worker_makes(name, device):
    assert CHECKS[name](device)


@pytest.mark.parametrize("size", [2, 3, 33, 513])
@pytest.mark.parametrize("form", [smo.in_torch, smo_triton.in_triton])
def test_smo_on_odd_sizes(form, size, device):
    assert proof.solves(form, size, torch.float32, device)


@pytest.mark.parametrize("size", [9, 31, 100, 1025])
@pytest.mark.parametrize("form", [sweep.in_torch, sweep_triton.in_triton])
def test_a_sweep_on_odd_sizes(form, size, device):
    assert proof.sweeps(form, size, device)


@pytest.mark.parametrize("form", [smo.in_torch, smo_triton.in_triton])
def test_smo_stops_at_each_problem_s_limit_and_on_nan(form, device):
    ids = torch.arange(6, device=device).expand(3, 6)
    target = (1 - 2 * (ids % 2)).double()
    gradient = target.float() * torch.tensor([[1], [1], [torch.nan]], device=device)
    variables = smo.Variables(torch.zeros_like(target), gradient, target.clamp(max=0), target.clamp(min=0))
    blocks = smo.Blocks(torch.eye(6, device=device).flatten(), 6 * ids, ids)
    goals, limits = torch.full((3,), 1e-3, device=device).double(), torch.tensor([0, 2, 9], device=device)
    assert form(blocks, variables, goals, limits).tolist() == [0, 2, 0]
    assert variables.beta.abs().sum(1).tolist() == [0, 4, 0]


@pytest.mark.parametrize("fields", [{"kernel": "rbf", "C": 30}, {"kernel": "linear", "C": 0.3}], ids=str)
def test_the_svm_finds_scikit_learn_s_solution(fields, device, monkeypatch):
    x, y = (each[::3][:47] for each in load_iris(return_X_y=True))
    monkeypatch.setattr(dispatch, "train", train_at_once)
    monkeypatch.setattr(smo, "in_numba", None)
    ours, theirs = SVM(tol=1e-4, **fields), SVC(tol=1e-6, decision_function_shape="ovo", **fields).fit(x, y)
    rows = torch.tensor(x, dtype=torch.float32, device=device)
    ours.fit(rows, torch.tensor(y, device=device), Run(device=device))
    assert not ours.report().warnings and sorted(ours.support) == sorted(theirs.support_)
    np.testing.assert_allclose(ours.pair_decisions(rows, Run()), theirs.decision_function(x), atol=2e-3)


def test_gibbs_steps_reach_the_distribution_that_enumeration_gives(device, monkeypatch):
    calls, draw = [], bernoulli_triton.in_triton
    monkeypatch.setattr(bernoulli_triton, "in_triton", lambda *given: calls.append(1) or draw(*given))
    # The interpreter's tensors are on the CPU, which has a loop of its own.
    monkeypatch.setattr("attractor_models.encoders.rbm.machine.is_compiled", lambda _: False)
    values = torch.randn(11, generator=torch.Generator().manual_seed(0)).to(device)
    rbm, count = Machine(values[:6].view(3, 2), values[6:9], values[9:]), 999
    states = torch.cartesian_prod(*[torch.arange(2.0, device=device)] * 3)
    chances = rbm.free_energy(states).neg().softmax(0)
    drawn = rbm.gibbs(values.new_zeros(count, 2), 4, torch.Generator(device).manual_seed(0))[0]
    found = (drawn[:, None] == states).all(2).double().mean(0)
    assert len(calls) == 7 and ((found - chances).abs() < 4 * (chances / count).sqrt()).all()
