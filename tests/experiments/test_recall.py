"""The recall job, through the SDK."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from scipy import stats

import attractor

OUTCOMES = ["exact", "wrong_memory", "inverse", "spurious", "cycle", "step_limit"]


def recall(lab, **fields):
    return lab.run({"kind": "recall", "explain": False, **fields})


def random(rows, features):
    return {"name": "random", "rows": rows, "features": features}


@pytest.mark.parametrize(
    ("rule", "clamp", "exact"),
    [
        ("hebb", False, [2, 0, 0, 0, 0, 0, 0]),
        ("hebb", True, [2, 0, 0, 0, 0, 0, 0]),
        ("projection", False, [2, 3, 10, 100, 87, 0, 0]),
        ("projection", True, [2, 3, 10, 100, 137, 2, 0]),
    ],
)
def test_first_mnist_digits_from_their_top_halves(lab, reference_data, rule, clamp, exact):
    jobs = [
        recall(lab, data={"name": "mnist", "rows": rows}, model={"rule": rule}, clamp=clamp)
        for rows in (2, 3, 10, 100, 150, 200, 300)
    ]
    assert [job.result.metrics["exact"] for job in jobs] == exact
    assert rule == "hebb" or jobs[5].result.metrics["stable"] == 200


@pytest.mark.parametrize(
    ("rule", "rows", "exact"), [("hebb", 2, 2), ("hebb", 3, 0), ("hebb", 10, 0), ("projection", 10, 10)]
)
def test_small_digits(lab, rule, rows, exact):
    assert recall(lab, data={"rows": rows}, model={"rule": rule}).result.metrics["exact"] == exact


def test_one_matrix_recalls_300_digits(lab, reference_data):
    job = recall(lab, data={"name": "mnist", "rows": 300}, model={"rule": "denoising", "epochs": 200})
    assert job.result.metrics["exact"] >= 285


def test_exponential_memory_comes_near_the_ceiling(lab, mnist):
    by_top = defaultdict(Counter)
    for row, image in enumerate(mnist["x"] > 127):
        by_top[image[:392].tobytes()][image.tobytes()] += 1
        if row == 19_999:
            ceiling = sum(max(images.values()) for images in by_top.values())
    assert sum(max(images.values()) for images in by_top.values()) == 59_409
    # The benchmarks store all 60,000.
    exact = recall(lab, data={"name": "mnist", "rows": 20_000}, model="dense").result.metrics["exact"]
    assert 0.99 * ceiling <= exact <= ceiling


def test_metrics_and_outcomes_follow_from_the_arrays(lab):
    model, damage = {"rule": "hebb", "steps": 3}, {"type": "flip", "fraction": 0.45}
    job = recall(lab, data=random(4, 40), model=model, damage=damage, trials=150, seed=3)
    stored, cues, recalled = (job.array(name).astype(int) for name in ("stored", "cues", "recalled"))
    originals, metrics = np.tile(stored, (150, 1)), job.result.metrics
    assert ((cues != originals).sum(1) == 18).all() and len(np.unique(cues, axis=0)) == 600
    assert metrics["overlap"] == pytest.approx((recalled * originals).mean(), abs=1e-6)
    assert sum(metrics[name] for name in OUTCOMES) == 600 and all(metrics[name] for name in OUTCOMES)

    overlaps = recalled @ stored.T
    for cue, outcome in enumerate(job.table("outcomes").column("outcome")):
        own, best, worst = overlaps[cue, cue % 4], overlaps[cue].max(), overlaps[cue].min()
        if own == 40 or best == 40 or worst == -40:
            assert outcome in (
                "cycle",
                "right memory" if own == 40 else "wrong memory" if best == 40 else "inverse",
            )
        else:
            assert outcome in ("spurious", "cycle", "step limit")
    nearest = stored[(cues @ stored.T).argmax(1)]
    assert job.result.baselines["nearest"]["exact"] == (nearest == originals).all(1).sum()
    assert job.result.baselines["nearest"]["overlap"] == pytest.approx((nearest * originals).mean(), abs=1e-6)
    assert job.result.baselines["cue"]["overlap"] == pytest.approx(0.1, abs=1e-6)


def test_a_hidden_half_filled_from_another_digit_is_a_wrong_memory(lab, mnist):
    job = recall(lab, data={"name": "mnist", "rows": 100}, model={"type": "softmax", "similarity": "dot"})
    x, y = mnist["x"][:100].astype(int), mnist["y"][:100]
    chosen, metrics = (x[:, :392] @ x[:, :392].T).argmax(1), job.result.metrics
    assert (metrics["exact"], metrics["wrong_memory"], metrics["spurious"]) == (67, 33, 0)
    ends = np.array(job.table("outcomes").column("nearest_row"))
    assert np.abs(job.array("recalled") - x[ends].astype(float))[:, 392:].max() <= 1
    assert metrics["same_class"] == (y[ends] == y).sum() and (ends == chosen).mean() > 0.9


def test_the_interval_of_the_exact_rate_counts_patterns_and_not_their_repeats(lab):
    once, repeated = (recall(lab, data={"rows": 20}, trials=trials).result for trials in (1, 50))
    wilson = stats.binomtest(17, 20).proportion_ci(method="wilson")
    assert (once.metrics["exact_rate"], repeated.metrics["exact_rate"]) == (0.85, 0.85)
    assert once.intervals["exact_rate"] == repeated.intervals["exact_rate"] == pytest.approx(tuple(wilson))
    assert (once.baselines["nearest"]["exact_rate"], once.baselines["cue"]["exact_rate"]) == (1, 0)


def test_an_inverted_pattern_is_a_failure(lab):
    metrics = recall(lab, data=random(3, 100), damage={"type": "flip", "fraction": 1}).result.metrics
    assert (metrics["exact"], metrics["inverse"], metrics["overlap"]) == (0, 3, -1)


def test_a_seed_repeats_and_another_differs(lab):
    spec = {"model": {"update": "async", "temperature": 0.4, "steps": 5}, "damage": "erase"}
    first, again, other = (recall(lab, seed=seed, **spec).array("recalled") for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_clamping_holds_what_is_known(lab):
    held, free = (recall(lab, model={"rule": "hebb"}, damage="erase", clamp=clamp) for clamp in (True, False))
    known, cues = held.array("known"), held.array("cues")
    assert np.array_equal(held.array("recalled")[known], cues[known])
    assert not np.array_equal(free.array("recalled")[known], cues[known])


def test_the_path_leads_from_the_cue_to_the_answer(lab):
    job = recall(lab, model={"rule": "hebb", "update": "async"}, damage="flip", watch=3)
    path, stored = job.array("path"), job.array("stored")
    assert np.array_equal(path[0], job.array("cues")[:3]) and np.array_equal(
        path[-1], job.array("recalled")[:3]
    )
    assert np.allclose(job.array("path_overlap"), (path / 8 - 1) @ (stored / 8 - 1).T / 64, atol=1e-6)
    assert (np.diff(job.array("energy"), axis=0) <= 0).all()
    for name in ("recall", "path", "energy", "overlap"):
        assert job.figure(name).startswith(b"\x89PNG")


@pytest.mark.parametrize("model", ["softmax", "nearest"])
def test_grey_patterns_come_back_as_they_were_given(lab, model):
    job = recall(lab, data={"rows": 200}, model=model)
    assert job.result.metrics["exact"] == 200 and job.result.metrics["squared_error"] < 1e-6
    assert job.array("recalled").dtype == np.uint8 and np.array_equal(
        job.array("recalled"), job.array("stored")
    )


def test_grey_recall_is_exact_within_one_level_in_255(lab):
    job = recall(lab, data={"rows": 200}, model={"type": "softmax", "beta": 6})
    errors = (job.array("recalled") - job.array("stored")) / 16
    assert 0 < job.result.metrics["exact"] == (np.abs(errors).max(1) <= 1 / 255).sum() < 200
    assert job.result.metrics["squared_error"] == pytest.approx((errors**2).sum(1).mean(), rel=1e-3)


def test_unseen_rows_as_cues(lab):
    job = recall(lab, data={"test_rows": 100}, model="nearest", cues="test", damage="noise", explain=True)
    metrics = job.result.metrics
    assert (metrics["cues"], metrics["exact"], metrics["wrong_memory"]) == (100, 0, 100)
    assert metrics["same_class"] > 80 and job.result.diagnosis is None
    assert metrics["overlap"] == pytest.approx(job.result.baselines["nearest"]["overlap"])


@pytest.mark.parametrize(
    "values", [np.array([0, 1]), np.array([-1.0, 1.0]), np.uint8([0, 255]), np.array([False, True])]
)
def test_patterns_are_answered_in_their_own_coding(lab, values):
    patterns = values[np.random.default_rng(0).integers(2, size=(5, 60))]
    recalled = recall(lab, data=lab.datasets.add(patterns, name="coded").id).array("recalled")
    assert recalled.dtype == patterns.dtype and np.array_equal(recalled, patterns)


def test_a_table_loses_its_last_columns(lab):
    table = np.random.default_rng(0).normal(size=(30, 6)) * [1, 10, 1000, 1, 5, 0.01] + 50
    job = recall(lab, data=lab.datasets.add(table, name="measurements").id, model="nearest")
    assert job.array("known")[0].tolist() == [True] * 3 + [False] * 3
    assert job.result.metrics["exact"] == 30 and np.allclose(job.array("recalled"), table, atol=1e-3)


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"data": random(3, 64), "damage": "downscale"}, "damage.type"),
        ({"damage": {"type": "downscale", "factor": 9}}, "damage.factor"),
        ({"damage": {"fraction": 1.5}}, "damage.fraction"),
        ({"model": {"rule": "hebbian"}}, "model.rule"),
        ({"model": "svm"}, "model.type"),
        ({"trials": 10**6}, "trials"),
    ],
)
def test_refusals_name_the_field(lab, fields, field):
    with pytest.raises(attractor.InvalidInput) as refusal:
        lab.submit({"kind": "recall", **fields})
    assert refusal.value.field == field
