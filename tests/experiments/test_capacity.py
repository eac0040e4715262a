import numpy as np
import pytest

import attractor
from attractor_worker.experiments.rates import rate_over_groups


def test_hebb_fails_near_its_critical_load_and_projection_does_not(lab):
    models = [{"rule": "hebb"}, {"rule": "projection"}]
    spec = {"models": models, "neurons": [100, 400], "loads": [0.05, 0.12, 0.2, 0.3], "trials": 4}
    job = lab.run({"kind": "capacity", **spec})
    edges = {(row["model"], row["neurons"]): row for row in job.table("capacity").records()}
    assert (
        0.13 < edges["hebb", 400]["measured_load"] < 0.18
        and edges["projection", 400]["measured_load"] is None
    )
    assert edges["hebb", 400]["theory_load"] == pytest.approx(0.137906, abs=1e-6)

    assert job.result.metrics["measured_load"] == edges["hebb", 100]["measured_load"]

    trials = job.table("trials").records()
    assert len(trials) == 2 * 2 * 4 * 4 == job.result.metrics["networks"]
    for point in job.table("recall").records():
        own = [row for row in trials if all(row[key] == point[key] for key in ("model", "neurons", "load"))]
        assert point["success"] == pytest.approx(np.mean([row["successes"] / row["cues"] for row in own]))
        assert point["low"] <= point["success"] <= point["high"] and point["low"] < point["high"]
    assert job.result.basis["hebb"].kind == "replica estimate" and "0.95" in job.result.notes[-2]
    assert b"replica critical load" in job.figure("capacity", format="json")
    assert job.figure("capacity").startswith(b"\x89PNG") and job.figure("overlap").startswith(b"\x89PNG")


def test_exact_success_is_set_beside_the_theory_of_exact_recall(lab):
    models = [{"rule": "hebb"}, {"type": "dense", "energy": "polynomial"}, "dense", "softmax"]
    spec = {
        "models": models,
        "neurons": 100,
        "loads": [0.03, 2, 8],
        "trials": 2,
        "success": "exact",
        "damage": "none",
    }
    job = lab.run({"kind": "capacity", **spec})
    assert set(job.result.basis) == {"most_exact", "polynomial", "exponential"}
    assert all(row["successes"] == row["exact"] for row in job.table("trials").records())
    assert 2 < job.table("capacity").records()[1]["measured_load"] < 8


def test_the_interval_covers_the_true_rate_when_cues_fail_together():
    draws = np.random.default_rng(0)
    intervals = [rate_over_groups(draws.binomial(50, draws.beta(2.1, 0.9, 10)), 50) for _ in range(500)]
    assert 0.92 < np.mean([low <= 0.7 <= high for _, low, high in intervals]) < 0.995


def test_too_many_networks_are_refused(lab):
    with pytest.raises(attractor.InvalidInput, match="networks"):
        lab.submit({"kind": "capacity", "trials": 10_000})


def test_the_interval_covers_where_a_few_groups_are_large():
    draws, sizes = np.random.default_rng(0), np.array([1] * 110 + [11] * 10)
    rates = [rate_over_groups(sizes * draws.integers(0, 2, 120), sizes) for _ in range(500)]
    assert np.mean([rate.low < 0.5 < rate.high for rate in rates]) > 0.93
