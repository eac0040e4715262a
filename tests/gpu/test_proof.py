"""A GPU is used only once it has given the CPU's answers."""

import numpy as np
import pytest
import torch

import attractor_models
from attractor.specs.base import GPU_COST
from attractor_models import calls, proof
from attractor_models.accel import smo, sweep, twins
from attractor_models.accel.bernoulli import flip_coins
from tests.gpu.simulated import CUDA, SimulatedGpu

CPU = torch.device("cpu")


@pytest.fixture
def gpu(monkeypatch):
    proof.prove.cache_clear()
    with SimulatedGpu():
        yield lambda *checks: monkeypatch.setattr(proof, "triton_checks", lambda: enumerate(checks))
    proof.prove.cache_clear()


def test_triton_runs_only_where_all_its_kernels_were_right(gpu):
    gpu(lambda _: True)
    assert not twins.PROVEN and proof.prove(CUDA) == proof.Verdict() and {CUDA} == twins.PROVEN


def test_without_triton_the_torch_routes_serve(gpu):
    def without_compiler(_):
        raise RuntimeError("Failed to find C compiler.")

    gpu(without_compiler)
    assert proof.prove(CUDA) == (None, "Failed to find C compiler.") and not twins.PROVEN
    patterns = np.eye(6) > 0
    memory = attractor_models.Hopfield(update="async", device="cuda").fit(patterns[:2])
    assert np.array_equal(memory.recall(patterns[:2]), patterns[:2])


def test_a_wrong_kernel_rules_the_device_out(gpu):
    gpu(lambda _: True, lambda _: False)
    assert "does not give the CPU's answer" in proof.prove(CUDA).fault and not twins.PROVEN
    with pytest.raises(ValueError, match="cuda:0 cannot be used: its 1 does not give"):
        attractor_models.KNN(k=1, device="cuda").fit([[0], [1]], [0, 1])
    with pytest.warns(RuntimeWarning, match="The CPU does this work"):
        assert calls.chosen_device("auto", 2 * GPU_COST) == CPU


def test_products_that_lose_digits_rule_it_out(gpu, monkeypatch):
    monkeypatch.setattr(proof, "product", lambda a, b: a.half().float() @ b.half().float().T)
    assert "float32 product" in proof.prove(CUDA).fault


def test_the_checks_catch_a_kernel_that_is_slightly_wrong():
    def stops_early(blocks, variables, goals, limits):
        return smo.in_numba(blocks, variables, 1000 * goals, limits)

    def ignores_the_mask(weights, tie, fields, states, visits):
        return sweep.in_numba(
            weights, tie, fields, states, visits._replace(free=torch.ones_like(visits.free))
        )

    def ignores_the_starts(weights, tie, fields, states, visits):
        return sweep.in_numba(weights, tie, fields, states, visits._replace(starts=0 * visits.starts))

    def draw(states, weights, bias, generator, heat=1):
        return flip_coins((states @ weights + bias) / heat, generator)

    def repeats_itself(states, weights, bias, _):
        return draw(states, weights, bias, torch.Generator().manual_seed(0))

    assert not proof.solves(stops_early, 509, torch.float32, CPU)
    for size in 37, 1021, 4093:
        assert not proof.sweeps(ignores_the_mask, size, CPU) and not proof.sweeps(
            ignores_the_starts, size, CPU
        )
    assert proof.draws(draw, False, CPU) and not proof.draws(repeats_itself, False, CPU)
    assert not proof.draws(lambda *given: draw(*given, heat=1.3), False, CPU)
