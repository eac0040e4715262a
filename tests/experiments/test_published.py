"""The papers' protocols in `examples/` against plain torch, and capacity on real data."""

from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from attractor import InvalidInput
from attractor.specs.parse import parse
from attractor_worker.experiments import dispatch
from attractor_worker.experiments.context import Context

pytestmark = pytest.mark.usefixtures("one_thread")
EXAMPLES = Path(__file__).parents[2] / "examples"


def run(spec):
    return dispatch.run(parse(spec), Context())


def example(name, count, **changes):
    """On the first 8x8 digits, all of which are stored and cued, so that each subset is the same set."""
    spec = yaml.safe_load((EXAMPLES / f"{name}.yaml").read_text())
    return spec | {"data": {"rows": count}, "counts": count, "cued": count, "trials": 2} | changes


def digits(count):
    return (
        torch.tensor(run({"kind": "recall", "data": {"rows": count}, "model": "nearest"}).arrays["stored"])
        / 16
    )


def test_universal_hopfield_networks():
    x, points = digits(80), run(example("universal-hopfield", 80, success={"sse": 1.25})).tables["recall"]
    cues = x * (torch.arange(64) < 32)
    similarities = [
        -torch.cdist(cues, x, compute_mode="donot_use_mm_for_euclid_dist"),
        -torch.cdist(cues, x, p=1),
        torch.cosine_similarity(cues[:, None], x, dim=2),
        cues @ x.T,
    ]
    rates = [int(((x[each.argmax(1)] - x).square().sum(1) <= 1.25).sum()) / 80 for each in similarities]
    # Which of two equally similar patterns wins depends on their order, which each trial draws.
    assert points.column("success") == pytest.approx(rates, abs=1.01 / 80) and len(set(rates)) > 2
    assert points.column("nearest") == pytest.approx([rates[0]] * 4, abs=1.01 / 80)


def test_bayespcn_masks():
    x, output = digits(20).double(), run(example("bayespcn-mask", 20))
    rates = []
    for hidden in 2, 4, 6:
        known = torch.arange(64) % 8 < 8 - hidden
        answers = torch.where(known, x, x[:, known] @ torch.linalg.pinv(x[:, known]) @ x)
        rates.append(float(((answers - x).square().mean(1) <= 0.005).double().mean()))
    points = output.tables["recall"]
    assert points.column("success")[:3] == pytest.approx(rates) and rates[0] == 1 > rates[2]
    assert points.column("damage") == [0.25, 0.5, 0.75] * 2 and set(points.column("memory_bytes")) == {
        20 * 64 * 4
    }
    labels = [series.label for series in output.figures["capacity"].series]
    assert labels == ["linear, P=20", "softmax, P=20", "nearest pattern, P=20"]


@pytest.mark.parametrize("success", [{"mse": 0.02}, {"sse": 1.3}, {"cosine": 0.96}, 0.95])
def test_bayespcn_noise_under_each_criterion(success):
    damage = example("bayespcn-noise", 10)["damage"] | {"sigma": 0.4}
    output = run({"kind": "recall", "model": "linear", "damage": damage, "success": success, "trials": 20})
    x, cues = digits(10).repeat(20, 1), torch.tensor(output.arrays["cues"]) / 16
    assert (cues - x).std() == pytest.approx(0.4, abs=0.01) and cues.min() < -0.5
    answers = cues @ torch.linalg.pinv(x[:10]) @ x[:10]
    passed = {
        "mse": (answers - x).square().mean(1) <= 0.02,
        "sse": (answers - x).square().sum(1) <= 1.3,
        "cosine": torch.cosine_similarity(answers, x) >= 0.96,
        "overlap": torch.cosine_similarity(2 * answers - 1, 2 * x - 1) >= 0.95,
    }[next(iter(success)) if isinstance(success, dict) else "overlap"]
    assert output.tables["outcomes"].column("success") == passed.tolist() and 0 < passed.sum() < 200
    low, high = output.intervals["success_rate"]
    assert low < output.metrics["success_rate"] == int(passed.sum()) / 200 < high


@pytest.mark.parametrize(
    ("model", "fill", "level"), [("nearest", 0.25, 4), ("dense", 0, 0), ("dense", 1, 16)]
)
@pytest.mark.parametrize("damage", ["mask", "erase"])
def test_a_filled_cue_hides_where_it_was_damaged(model, fill, level, damage):
    told, filled = (
        run(
            {"kind": "recall", "model": model, "damage": {"type": damage, "fill": each}, "explain": False}
        ).arrays
        for each in (None, fill)
    )
    assert "known" not in filled and np.array_equal(
        filled["cues"], np.where(told["known"], told["cues"], level)
    )


def test_capacity_on_a_data_set_has_working_defaults(lab):
    job = lab.run({"kind": "capacity", "data": {"rows": 60}, "trials": 2, "damage": "mask"})
    points = {(row["model"], row["patterns"]): row for row in job.table("recall").records()}
    assert sorted(points)[:6] == [("linear", count) for count in (2, 5, 10, 20, 50, 60)]
    assert (
        points["linear", 10]["success"]
        == points["softmax", 60]["success"]
        == 1
        > points["linear", 60]["success"]
    )
    assert job.result.metrics["measured_count"] < 50 and job.figure("size").startswith(b"\x89PNG")


def test_capacity_is_measured_for_sequences_too():
    spec = {"kind": "capacity", "models": "hebb", "association": "sequence", "counts": [10, 150], "trials": 2}
    assert run(spec).tables["recall"].column("success") == [1, 0]


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"data": {"rows": 50}, "counts": [51]}, "counts"),
        ({"data": "digits", "neurons": 64}, "neurons"),
        ({"levels": [0.1, 2]}, "levels"),
        ({"levels": [0.1], "damage": "none"}, "levels"),
        ({"success": {"mse": 1, "sse": 1}}, "success"),
        ({"association": "pairs"}, "association"),
    ],
)
def test_a_capacity_job_that_cannot_work_is_refused(lab, spec, field):
    with pytest.raises(InvalidInput, match=field):
        lab.submit({"kind": "capacity", **spec})
