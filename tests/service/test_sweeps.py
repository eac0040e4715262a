import numpy as np
import pytest
from scipy import stats

import attractor
from tests.stacks import BOUND, training, until

NOISY = {"kind": "recall", "damage": {"type": "flip", "fraction": 0.25}, "explain": False, "trials": 5}


def test_a_sweep_gives_the_mean_and_interval_of_its_children(lab):
    grid = {"model.rule": ["hebb", "projection"], "data.rows": [3, 10], "seed": [0, 1, 2]}
    sweep = lab.run({"kind": "sweep", "base": NOISY, "grid": grid})
    assert sweep.result.metrics == {"jobs": 12, "succeeded": 12, "failed": 0, "canceled": 0}
    alone = [
        lab.run(NOISY | {"data": {"rows": 10}, "seed": seed}).result.metrics["exact"] for seed in range(3)
    ]
    assert [child.result.metrics["exact"] for child in sweep.children()[-3:]] == alone
    row = sweep.table("results").records()[-1]
    assert (row["model.rule"], row["data.rows"], row["jobs"]) == ("projection", 10, 3)
    interval = stats.t.interval(0.95, 2, np.mean(alone), stats.sem(alone))
    assert [row["exact"], row["exact_low"], row["exact_high"]] == pytest.approx([np.mean(alone), *interval])
    means = sweep.table("results").column("exact")
    assert f"`exact` goes from {min(means):.4g} (model.rule=hebb, " in sweep.result.summary
    assert f" to {max(means):.4g} (model.rule=projection, " in sweep.result.summary
    assert sweep.figure("results").startswith(b"\x89PNG")
    assert sweep.children()[0].id not in [job.id for job in lab.jobs.list()]


def test_one_bad_combination_refuses_the_sweep_and_names_it(lab):
    with pytest.raises(attractor.InvalidInput, match="5000") as refusal:
        lab.submit({"kind": "sweep", "base": NOISY, "grid": {"data.rows": [3, 5000]}})
    assert refusal.value.field == "grid.data.rows"


def test_a_sweep_keeps_going_when_a_child_fails(lab):
    lab.run(training(epochs=1))  # The first run compiles, and the timeout below is for the long child alone.
    sweep = lab.run({"kind": "sweep", "base": training(timeout=4), "grid": {"model.epochs": [100_000, 1]}})
    assert sweep.table("jobs").column("status") == ["failed", "succeeded"]
    assert sweep.result.metrics["failed"] == 1 and "timeout" in sweep.result.notes[0]


def test_a_sweep_shows_partial_results_and_cancels_as_a_whole(lab):
    grid = {"model.epochs": [1, 100_000, 99_999, 99_998, 99_997]}
    sweep = lab.submit({"kind": "sweep", "base": training(), "grid": grid})
    until(lambda: sweep.refresh().progress.fraction == 0.2)
    assert sweep.status == "running"
    assert [error is not None for error in sweep.table("results").column("squared_error")] == [1, 0, 0, 0, 0]
    assert sweep.cancel().status == "canceled"
    assert sweep.table("jobs").column("status") == ["succeeded"] + ["canceled"] * 4
    assert sweep.figure("results", "svg")


def test_a_sweep_of_1000_does_not_starve_a_single_job(lab):
    sweep = lab.submit(
        {"kind": "sweep", "base": NOISY | {"data": {"rows": 5}}, "grid": {"seed": range(1000)}}
    )
    until(lambda: sweep.refresh().progress.fraction > 0)
    single = lab.run(BOUND)
    sweep.cancel()
    overtook = [
        child
        for child in sweep.children()
        if child.started and single.created < child.started < single.started
    ]
    assert len(overtook) <= 4  # The two that were queued, and two that a worker had just drawn.
    sweep.delete()


def test_a_grid_can_number_models_that_the_base_does_not_list(lab):
    base = {"kind": "capacity", "neurons": 20, "loads": 0.1, "trials": 1}
    sweep = lab.run({"kind": "sweep", "base": base, "grid": {"models.0.rule": ["hebb", "storkey"]}})
    rules = [[model["rule"] for model in child.spec["models"]] for child in sweep.children()]
    assert rules == [["hebb"], ["storkey"]]
