"""Plug-ins' mathematics, against the built-in models and brute force."""

import pickle
import runpy
from pathlib import Path

import pytest
import torch

from attractor.errors import InvalidInput
from attractor.specs.parse import parse, parse_model
from attractor_models import registry
from attractor_models.plugins import energy, rule, separation, similarity
from attractor_models.protocols import ModelError
from attractor_models.run import Cues, Run
from attractor_worker.experiments import dispatch
from attractor_worker.experiments.context import Context

EXAMPLES = Path(__file__).parents[2] / "examples/plugins"


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry.PLUGGED_IN, "offers", {})


def spins(*shape, seed=0):
    return torch.randint(2, shape, generator=torch.Generator().manual_seed(seed)).float() * 2 - 1


def flipped(patterns, share, seed=1):
    flips = torch.rand(patterns.shape, generator=torch.Generator().manual_seed(seed)) < share
    return Cues(torch.where(flips, -patterns, patterns))


def erased(patterns, share, seed=1):
    known = torch.rand(patterns.shape, generator=torch.Generator().manual_seed(seed)) >= share
    return Cues(patterns * known, known)


def stored(spec, patterns, seed=0):
    memory = registry.build(parse_model(spec))
    memory.store(patterns, Run(seed=seed))
    return memory


def recalled(spec, patterns, cues, **options):
    return stored(spec, patterns).recall(cues, Run(), clamp=True, **options)


def job(spec):
    return dispatch.run(parse(spec), Context(run=Run()))


@pytest.mark.parametrize("update", ["sync", "async"])
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_the_hebb_rule_as_a_plug_in_recalls_as_the_built_in_one_at_any_scale(update, scale):
    @rule
    def outer(patterns, scale=1.0):
        return scale * patterns.T @ patterns

    patterns = spins(12, 60)
    cues = flipped(patterns, 0.2)
    ours = recalled({"type": "outer", "scale": scale, "update": update}, patterns, cues)
    built_in = recalled({"type": "hebb", "update": update}, patterns, cues)
    assert torch.equal(ours.states, built_in.states)
    assert not torch.equal(ours.states, patterns)


def test_a_rule_s_random_numbers_follow_the_seed_and_leave_torch_s_own_alone():
    @rule
    def noisy(patterns):
        return patterns.T @ patterns + torch.rand(())

    before = torch.get_rng_state()
    first, again, other = (stored("noisy", spins(3, 8), seed).couplings.matrix for seed in (1, 1, 2))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(before, torch.get_rng_state())


def test_lopsided_weights_are_made_symmetric_with_a_warning_and_biases_are_kept():
    @rule
    def lopsided(patterns):
        return (patterns.T @ patterns).triu().numpy(), patterns[0]

    patterns = spins(3, 8)
    memory = stored("lopsided", patterns)
    assert torch.equal(memory.couplings.matrix, (patterns.T @ patterns / 2).fill_diagonal_(0))
    assert torch.equal(memory.couplings.bias, patterns[0])
    assert "not symmetric" in memory.report().warnings[0]


@pytest.mark.parametrize(
    "answer, said",
    [(None, "NoneType"), (torch.ones(3), r"\(8, 8\) is expected"), (torch.ones(8, 8) / 0, "NaN")],
)
def test_a_wrong_answer_names_the_function(answer, said):
    @rule
    def wrong(patterns):
        return answer

    with pytest.raises(ModelError, match=f"The rule 'wrong' of .*{said}"):
        stored("wrong", spins(3, 8))


@pytest.mark.parametrize("update", ["sync", "async"])
def test_a_cubic_energy_as_a_plug_in_recalls_as_the_built_in_one(update):
    @energy
    def power(overlaps, degree=3):
        return overlaps**degree

    patterns = spins(60, 32)
    cues = flipped(patterns, 0.2)
    ours = recalled({"type": "power", "update": update}, patterns, cues)
    built_in = recalled({"type": "dense", "degree": 3, "update": update}, patterns, cues)
    assert torch.equal(ours.states, built_in.states)
    assert not torch.equal(ours.states, patterns)


def test_under_the_epanechnikov_energy_each_neuron_takes_the_lower_energy():
    runpy.run_path(EXAMPLES / "epanechnikov.py")
    patterns = spins(30, 24)
    states = flipped(patterns, 0.15).values

    def total(s):
        return -(1 - 1.5 * (s[:, None] - patterns).square().sum(2).double() / 48).relu().sum(1)

    expected = states.clone()
    for i in range(24):
        other = states.clone()
        other[:, i] *= -1
        expected[total(other) < total(states) - 1e-12, i] *= -1
    spec = {"type": "epanechnikov", "beta": 1.5}
    assert torch.equal(recalled(spec | {"steps": 1}, patterns, Cues(states)).states, expected)
    energies = recalled(spec | {"update": "async"}, patterns, Cues(states), watch=30).energy
    assert torch.allclose(energies[0], total(states)) and (energies.diff(dim=0) <= 1e-12).all()


@pytest.mark.parametrize("update", ["sync", "async"])
def test_an_energy_of_finite_reach_completes_cues_that_are_half_unknown(update):
    runpy.run_path(EXAMPLES / "epanechnikov.py")
    patterns = spins(50, 100)
    found = recalled({"type": "epanechnikov", "update": update}, patterns, erased(patterns, 0.5))
    assert torch.equal(found.states, patterns)


def test_minimum_probability_flow_holds_one_pattern_a_neuron_where_hebb_holds_none():
    runpy.run_path(EXAMPLES / "minimum_probability_flow.py")
    patterns = spins(64, 64)
    assert stored("mpf", patterns).are_fixed(patterns, Run()).all()
    assert not stored("hebb", patterns).are_fixed(patterns, Run()).any()


@pytest.mark.parametrize("beta", [None, 2.0])
@pytest.mark.parametrize("own", [("similarity",), ("separation",), ("similarity", "separation")])
def test_a_similarity_and_a_separation_as_plug_ins_recall_as_the_built_in_ones(own, beta):
    @similarity
    def closeness(cues, patterns, units=1.0):
        return -units * (cues[:, None] - patterns).square().sum(2) / 2

    @separation
    def exponential(scores):
        return (scores - scores.amax(1, keepdim=True)).exp()

    patterns = torch.rand(40, 12, generator=torch.Generator().manual_seed(0))
    cues, plain = erased(patterns + 0.1 * spins(40, 12), 0.4), {"type": "softmax", "beta": beta, "steps": 2}
    spec = plain | {role: {"similarity": "closeness", "separation": "exponential"}[role] for role in own}
    if "similarity" in own and not beta:
        spec["units"] = 1000
    expected = recalled(plain, patterns, cues).states
    assert torch.allclose(recalled(spec, patterns, cues).states, expected, atol=2e-3)


def test_arguments_become_checked_fields_of_that_function_alone():
    @rule
    def decaying(patterns, rate=0.5):
        return patterns.T @ patterns

    spec = parse_model({"type": "hopfield", "rule": "decaying", "rate": "0.25"})
    assert spec.rate == 0.25 and pickle.loads(pickle.dumps(spec)) == spec
    for fields, said in [
        ({"rule": "decaying", "rate": "fast"}, "model.rate: .*valid number"),
        ({"rule": "hebb", "rate": 1}, "model.rate: There is no such field"),
        ({"rule": "decayed"}, "model.rule: .*Did you mean 'decaying'"),
    ]:
        with pytest.raises(InvalidInput, match=said):
            parse({"kind": "recall", "model": fields})


def test_names_that_would_mean_two_things_are_refused():
    def hebb(patterns): ...

    def trained(patterns, steps=5): ...

    with pytest.raises(ValueError, match="'hebb' is built in"):
        rule(hebb)
    with pytest.raises(ValueError, match=r"`steps` .* also a field of `hopfield`"):
        rule(trained)


def test_the_diagnosis_tries_remedies_without_a_rule_s_own_fields():
    @rule
    def weak(patterns, share=0.0):
        return (patterns - share).T @ (patterns - share)

    diagnosis = job({"kind": "recall", "model": {"rule": "weak", "share": 0.1}}).diagnosis
    assert "correlation" in [cause.name for cause in diagnosis.causes if cause.found]
    assert diagnosis.remedies[0].metrics["exact_rate"] == 1
    assert diagnosis.remedies[0].changes["model"]["rule"] == "projection"


def test_a_memory_with_a_positive_temperature_and_no_steps_is_planned_and_diagnosed():
    from attractor.plan import plan

    runpy.run_path(EXAMPLES / "mean_shift.py")
    spec = {"kind": "recall", "model": {"type": "mean_shift", "temperature": 50, "steps": None}}
    assert plan(parse(spec), Context().lookup).lane("auto", False) == "cpu"
    diagnosis = job(spec).diagnosis
    assert [cause.name for cause in diagnosis.causes if cause.found] == ["unstable"]
    assert diagnosis.remedies[0].changes == {"model": {"type": "softmax"}}
