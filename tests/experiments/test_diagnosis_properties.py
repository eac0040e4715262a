"""Over loads, memories, data and damage, outcomes and causes agree with what NumPy makes of the arrays."""

import re
from collections import Counter

import numpy as np
import pytest
from scipy.optimize import linprog

from attractor.specs.dotted import with_changes
from attractor.specs.parse import parse
from attractor_worker.experiments import dispatch
from attractor_worker.experiments.context import Context

pytestmark = pytest.mark.usefixtures("one_thread")

MODELS = [
    *({"rule": rule} for rule in ("hebb", "hebb", "clipped", "storkey", "projection", "projection")),
    {"rule": "max_margin", "epochs": 30},
    {"rule": "projection", "update": "async"},
    {"rule": "projection", "steps": 2},
    {"rule": "hebb", "temperature": 0.3, "steps": 5},
    {"type": "dense"},
    {"type": "dense", "degree": 3},
    {"type": "softmax"},
    {"type": "softmax", "similarity": "dot"},
    {"type": "softmax", "beta": 1},
    {"type": "nearest"},
    {"type": "pca", "components": 2},
]
DAMAGE = [
    *({"type": kind, "fraction": share} for kind in ("mask", "erase") for share in (0.3, 0.5, 0.85)),
    *({"type": "flip", "fraction": share} for share in (0.1, 0.3, 0.6)),
    {"type": "noise", "sigma": 0.5},
    {"type": "none"},
]


def run(spec, **changes):
    return dispatch.run(parse(with_changes(spec, changes)), Context())


def drawn_spec(seed):
    draw = np.random.default_rng(seed)
    rows = int(draw.choice([3, 5, 10, 20, 30, 50, 100]))
    data = [
        {"name": "random", "rows": rows, "features": int(draw.choice([12, 40, 64]))},
        {"name": "digits", "rows": draw.choice(1797, rows, replace=False).tolist()},
        {"name": "digits", "rows": [1, 0, *draw.zipf(1.5, rows - 2).clip(max=500).tolist()]},  # Many copies.
    ][draw.integers(3)]
    return {
        "kind": "recall",
        "seed": seed,
        "data": data,
        "model": draw.choice(MODELS),
        "damage": draw.choice(DAMAGE),
        "clamp": bool(draw.random() < 0.8),
    }


class Job:
    """A job's arrays as spins, and what follows from them."""

    def __init__(self, seed):
        self.spec = drawn_spec(seed)
        self.output = output = run(self.spec)
        unit, centre = (1, 0) if self.spec["data"]["name"] == "random" else (8, 1)
        self.stored, self.cues, self.recalled = (
            output.arrays[name].astype(float) / unit - centre for name in ("stored", "cues", "recalled")
        )
        self.known = output.arrays.get("known", np.ones(self.cues.shape, bool))
        self.chosen = ~self.known if self.spec["clamp"] and not self.known.all() else np.ones_like(self.known)
        self.binary = self.spec["model"].get("type", "hopfield") in ("hopfield", "dense")
        self.outcomes = np.array(output.tables["outcomes"].column("outcome"))
        self.failed = self.outcomes != "right memory"
        self.causes = {cause.name: cause for cause in output.diagnosis.causes} if output.diagnosis else {}

    def reaches(self, patterns):
        """(cues, patterns): whether the values that the memory chose are that pattern's."""
        return (np.abs(self.recalled[:, None] - patterns) * self.chosen[:, None]).max(2) <= 2.002 / 255

    def right_with(self, **changes):
        outcomes = run(self.spec, explain=False, **changes).tables["outcomes"].column("outcome")
        return np.array(outcomes) == "right memory"

    def stable(self):
        cold = {"model.temperature": 0} if "temperature" in self.spec["model"] else {}
        return self.right_with(damage={"type": "none"}, **cold)

    def ambiguous(self):
        distances = (np.square(self.cues[:, None] - self.stored) * self.known[:, None]).sum(2)
        differs = (self.stored[:, None] != self.stored).any(2)
        return (differs & (distances <= distances.diagonal()[:, None] + 1e-6)).any(1)


@pytest.fixture(scope="module")
def jobs():
    return [Job(seed) for seed in range(150)]


@pytest.fixture(scope="module")
def diagnosed(jobs):
    return [job for job in jobs if job.failed.any()]


def test_the_jobs_meet_every_outcome_and_every_cause(jobs):
    assert len({outcome for job in jobs for outcome in job.outcomes}) == 6
    found = Counter(name for job in jobs for name, cause in job.causes.items() if cause.found)
    assert len(found) == 10 and min(found.values()) >= 2


def test_an_outcome_follows_from_the_values_that_the_memory_chose(jobs):
    for job in jobs:
        reached, ended = job.reaches(job.stored), job.outcomes != "cycle"
        own, other, inverse = reached.diagonal(), reached.any(1), job.reaches(-job.stored).any(1) & job.binary
        assert np.array_equal(~job.failed, own & ended), job.spec
        assert np.array_equal(job.outcomes == "wrong memory", other & ~own & ended), job.spec
        assert np.array_equal(job.outcomes == "inverse", inverse & ~other & ended), job.spec

        table = job.output.tables["outcomes"]
        ends = [table.column("row").index(row) for row in table.column("nearest_row")]
        assert reached[range(len(ends)), ends][other & ended].all(), job.spec
        if "label" in table.columns:
            labels = np.array(table.column("label"))
            assert job.output.metrics["same_class"] == (labels[ends] == labels).sum()


def test_a_cycle_is_named_and_its_remedy_is_run(diagnosed):
    for job in diagnosed:
        cycle, cycling = job.causes["cycle"], job.outcomes == "cycle"
        assert (cycle.found, cycle.metrics["cues"]) == (cycling.any(), job.output.metrics["cycle"])
        if job.spec["model"] == {"rule": "hebb"}:
            fields = job.recalled @ (job.stored.T @ job.stored - len(job.stored) * np.eye(job.cues.shape[1]))
            assert np.array_equal(((fields * job.recalled < 0) & job.chosen).any(1), cycling), job.spec
        if cycle.found and job.binary:
            (remedy,) = [r for r in job.output.diagnosis.remedies if r.changes == {"model.update": "async"}]
            again = run(job.spec, explain=False, **remedy.changes).metrics
            assert (again["cycle"], again["exact"]) == (0, remedy.metrics["exact"]), job.spec


def test_causes_count_the_cues_that_they_describe(diagnosed):
    for job in diagnosed:
        stable, ambiguous = job.stable(), job.ambiguous()
        assert stable.sum() == job.output.metrics["stable"], job.spec
        moving, thermal = job.outcomes == "step limit", np.zeros_like(stable)
        if "temperature" in job.spec["model"]:
            moving, thermal = thermal, job.right_with(**{"model.temperature": 0})
        expected = {
            "ambiguous": ambiguous,
            "temperature": thermal,
            "step_limit": moving,
            "basin": stable & ~ambiguous & ~moving & ~thermal,
            "unstable": ~stable & ~ambiguous & ~thermal,
        }
        for name, cues in expected.items():
            count = (cues & job.failed).sum()
            if cause := job.causes.get(name):
                assert (cause.found, cause.metrics["cues"]) == (count > 0, count), (name, job.spec)
                assert re.search(rf"\b({count or 'none'}|The only|No)\b", cause.evidence)
            else:
                assert not count or name == "unstable", (name, job.spec)


def is_separable(patterns, neuron):
    inputs = patterns.copy()
    inputs[:, neuron] = 1  # The bias takes the neuron's own place.
    margins = inputs * patterns[:, [neuron]]
    return linprog(np.zeros(inputs.shape[1]), -margins, -np.ones(len(inputs)), bounds=(None, None)).success


def test_separability_is_found_only_for_unstable_patterns_that_no_weights_suit(diagnosed):
    for job in diagnosed:
        if (cause := job.causes.get("separability")) and cause.found:
            assert job.output.metrics["stable"] < job.output.metrics["stored"], job.spec
            assert not is_separable(job.stored, int(re.search(r"For neuron (\d+)", cause.evidence)[1]))
        elif cause and "separable_neurons" in cause.metrics:
            assert cause.metrics["separable_neurons"] == job.stored.shape[1] and is_separable(job.stored, 11)


def test_load_and_correlation_follow_the_rates_that_they_cite(diagnosed):
    for job in (job for job in diagnosed if {"load", "correlation"} <= job.causes.keys()):
        load, alike, rate = job.causes["load"], job.causes["correlation"], 1 - job.failed.mean()
        distinct = np.unique(job.stored, axis=0)
        count, neurons = distinct.shape
        overlaps = np.abs(distinct @ distinct.T / neurons)[np.triu_indices(count, 1)]
        assert alike.metrics["mean_overlap"] == pytest.approx(overlaps.mean(), abs=1e-5)
        assert load.metrics["load"] == len(job.stored) / neurons
        if (random := load.metrics.get("random_exact")) is None:
            assert job.ambiguous()[job.failed].all() and not load.found and not alike.found
            continue
        single = load.metrics.get("single_exact", 1)
        thermal = (
            "temperature" in job.causes and job.causes["temperature"].metrics["cues"] == job.failed.sum()
        )
        assert load.found == (single - random >= (1 - rate) / 2 - 1e-9 and not thermal), job.spec
        assert f"{random:.0%}" in load.evidence
        if alike.found:
            assert overlaps.mean() > alike.metrics["chance_overlap"] and (random > rate or rate == 0)
        else:
            assert random - rate < 0.1 * (1 - rate), job.spec
        if count >= 30 and job.spec["damage"]["type"] != "mask":  # A mask depends on the pictures' shape.
            data = {"name": "random", "rows": count, "features": neurons}
            assert job.right_with(data=data, seed=1000).mean() == pytest.approx(random, abs=0.35), job.spec


def test_duplicates_are_found_only_where_there_are_some(diagnosed):
    for job in (job for job in diagnosed if "duplicates" in job.causes):
        cause, repeats = job.causes["duplicates"], len(job.stored) - len(np.unique(job.stored, axis=0))
        assert cause.metrics["duplicates"] == repeats and (repeats or not cause.found)
        if job.spec["model"] == {"rule": "hebb"} and "cues" in cause.metrics:
            distinct, states = np.unique(job.stored, axis=0), job.cues * job.known
            weights = distinct.T @ distinct - len(distinct) * np.eye(distinct.shape[1])
            for _ in range(100):
                before, fields = states, states @ weights
                new = np.where(fields == 0, np.where(states > 0, 1, -1), np.sign(fields))
                states = np.where(job.chosen, new, states)
            mended = ((states == job.stored) & (before == job.stored)).all(1) & job.failed & ~job.ambiguous()
            assert cause.metrics["cues"] == mended.sum() and (mended.any() or not cause.found), job.spec


def test_the_summary_names_what_was_found_and_a_remedy_that_does_better(diagnosed):
    for job in diagnosed:
        diagnosis, cues = job.output.diagnosis, len(job.failed)
        found = [name for name, cause in job.causes.items() if cause.found]
        assert found and re.findall(r"\((\w+)\)", diagnosis.summary) == found
        assert f"failed for {job.failed.sum()} of {cues} cues" in diagnosis.summary
        best = max(diagnosis.remedies, key=lambda remedy: remedy.metrics["exact_rate"], default=None)
        if best and best.metrics["exact_rate"] > job.output.metrics["exact_rate"]:
            again = run(job.spec, explain=False, **best.changes).metrics
            assert f"With {best.description}, {again['exact']} of {again['cues']} cues" in diagnosis.summary
        else:
            assert "With " not in diagnosis.summary
