"""The bounds about memories, through the SDK."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from sklearn.datasets import load_diabetes

import attractor
from attractor.specs.memory_bounds import CapacityBound
from attractor_models.bounds import capacity


def bound(lab, kind, **fields):
    return lab.run({"kind": "bound", "bound": {"type": kind, **fields}})


@pytest.mark.parametrize(
    ("kind", "fields", "metrics"),
    [
        (
            "capacity",
            {},
            {
                "critical_load": 0.137906,
                "critical_overlap": 0.967417,
                "most_exact": 58.82,
                "all_exact": 29.41,
            },
        ),
        ("capacity", {"rule": "storkey"}, {"patterns": 214.74}),
        ("capacity", {"rule": "projection"}, {"patterns": 783}),
        ("capacity", {"rule": "polynomial", "neurons": 100}, {"patterns": 361.9}),
        ("capacity", {"rule": "exponential", "flipped": 0.1, "neurons": 10**6}, {"log_patterns": 184_032}),
        ("capacity", {"rule": "softmax", "neurons": 20, "radius": 3}, {"base": 3.1546}),
        ("mean_field", {"load": 0.05, "temperature": 0.5}, {"overlap": 0.904106, "critical_load": 0.05882}),
        ("mean_field", {"load": 0.2}, {"overlap": 0}),
        (
            "bit_error",
            {"neurons": 100, "patterns": 14},
            {"wrong": 0.00264602, "tie": 0.00049324, "gaussian": 0.003763},
        ),
        ("gardner", {"margin": 1}, {"critical_load": 0.519572}),
        ("cover", {"points": 15, "dimensions": 10}, {"separable_fraction": 0.910217}),
    ],
)
def test_values_come_with_their_basis(lab, kind, fields, metrics):
    result = bound(lab, kind, **fields).result
    assert {name: result.metrics[name] for name in metrics} == pytest.approx(metrics, rel=2e-4)
    assert result.basis and all(basis.assumptions and basis.source for basis in result.basis.values())


def test_a_theory_says_whether_it_applies(lab):
    digits = bound(lab, "capacity", neurons=64, data={"rows": 10}).result
    random = bound(lab, "capacity", data={"name": "random", "rows": 10, "features": 784}).result
    assert (digits.metrics["applies"], random.metrics["applies"]) == (
        0,
        1,
    ) and "does not apply" in digits.summary


def test_a_theory_takes_its_size_from_the_data(lab):
    result = bound(lab, "capacity", data={"rows": 10}).result
    assert result.metrics["patterns"] == pytest.approx(0.137906 * 64, rel=1e-5) and not result.warnings
    assert "10 patterns in 64 neurons" in bound(lab, "bit_error", data={"rows": 10}).result.summary
    assert "have 64 values" in bound(lab, "capacity", neurons=500, data={"rows": 10}).result.warnings[0]


def test_a_formula_for_many_neurons_warns_at_a_few(lab):
    result = bound(lab, "capacity", neurons=10).result
    assert "rough at 10" in result.warnings[0] and "must have no wrong bit" not in result.summary


def test_a_theory_does_not_apply_to_a_table_of_correlated_columns(lab):
    data = lab.datasets.add(load_diabetes().data, name="diabetes").id
    assert bound(lab, "capacity", data={"name": data, "rows": 100}).result.metrics["applies"] == 0


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"type": "capacity", "neurons": 1}, "neurons"),
        ({"type": "capacity", "rule": "exponential", "flipped": 0.5}, "flipped"),
        ({"type": "capacity", "rule": "softmax", "neurons": 10}, "neurons"),
        ({"type": "capacity", "rule": "hebb", "degree": 4}, "degree"),
        ({"type": "capacity", "rule": "polynomial", "neurons": 10, "degree": 9}, "degree"),
        ({"type": "gardner", "margin": -0.1}, "margin"),
        ({"type": "mean_field", "temperature": -1}, "temperature"),
        ({"type": "separability", "data": "mnist"}, "data.rows"),
    ],
)
def test_arguments_out_of_range_are_refused(lab, fields, field):
    with pytest.raises(attractor.InvalidInput) as refusal:
        lab.submit({"kind": "bound", "bound": fields})
    assert refusal.value.field == f"bound.{field}"


@given(st.integers(2, 200), st.floats(0.1, 5), st.floats(0.3, 3), st.floats(1e-4, 1))
def test_the_softmax_bound_is_refused_exactly_where_it_is_void(neurons, beta, radius, failure):
    found = capacity.softmax(neurons, beta, radius, failure)
    try:
        CapacityBound(rule="softmax", neurons=neurons, beta=beta, radius=radius, failure=failure)
    except ValidationError:
        assert found.base < found.least_base * (1 + 1e-9)
    else:
        assert found.base > found.least_base * (1 - 1e-9)


def test_ten_small_digits_are_separable(lab):
    metrics = bound(lab, "separability", data={"rows": 10}).result.metrics
    assert (metrics["separable_neurons"], metrics["rank"]) == (64, 10)


def test_each_witness_can_be_checked_against_the_data(lab):
    job = bound(lab, "separability", data={"rows": 100})
    x = lab.run({"kind": "recall", "data": {"rows": 100}, "explain": False}).array("stored") / 8 - 1
    sums = {}
    for neuron, row, value, weight in job.table("witness").rows:
        assert value == x[row, neuron] and weight > 0
        sums[neuron] = sums.get(neuron, 0) + weight * value * x[row]
    assert 0 < len(sums) == 64 - job.result.metrics["separable_neurons"]
    assert all(np.allclose(np.delete(total, neuron), 0) for neuron, total in sums.items())
    assert job.figure("witness").startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "model",
    [{"rule": "projection"}, {"rule": "max_margin"}, "dense", {"type": "dense", "energy": "polynomial"}],
)
def test_the_measured_basin_is_at_least_the_certified(lab, model):
    saved = lab.run(
        {"kind": "recall", "data": {"name": "random", "rows": 6, "features": 100}, "model": model}
    )
    job = bound(lab, "basin", model=saved.result.model)
    radius, measured = job.array("radius"), job.array("measured")
    assert radius.min() == job.result.metrics["min_radius"] > 0
    assert len(radius) == 6 and (radius <= measured).all() and (measured < 50).all()


def test_a_basin_s_summary_speaks_only_of_the_patterns_that_were_tested(lab):
    saved = lab.run({"kind": "recall", "data": {"name": "random", "rows": 6, "features": 100}}).result.model
    summary = bound(lab, "basin", model=saved, certified=4, measured=2).result.summary
    assert "Each of the first 4 patterns" in summary and "median pattern of the first 2" in summary


def test_an_unstable_pattern_has_no_basin(lab):
    saved = lab.run({"kind": "recall", "model": {"rule": "hebb"}, "explain": False}).result.model
    job = bound(lab, "basin", model=saved)
    assert job.result.metrics["min_radius"] == -1 and "cannot be certified" in job.result.summary


def test_basin_refuses_a_memory_without_a_certificate(lab):
    saved = lab.run({"kind": "recall", "model": "softmax"}).result.model
    with pytest.raises(attractor.InvalidInput, match="hopfield or dense"):
        bound(lab, "basin", model=saved)


def test_a_size_that_is_given_beats_that_of_the_data(lab):
    bound = {"type": "capacity", "neurons": 784, "data": {"rows": 10}}
    result = lab.submit({"kind": "bound", "bound": bound}, wait=60).result
    assert result.metrics["neurons"] == 784 and "not about them" in result.warnings[0]
