import json

import numpy as np
import pytest
from scipy import stats

import attractor
from attractor.main_metric import main_metric
from attractor.records.result import Result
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
    means = sweep.table("results").column("exact_rate")
    assert f"`exact_rate` goes from {min(means):.4g} (model.rule=hebb, " in sweep.result.summary
    assert f" to {max(means):.4g} (model.rule=projection, " in sweep.result.summary
    assert sweep.figure("results").startswith(b"\x89PNG")
    assert sweep.children()[0].id not in [job.id for job in lab.jobs.list()]


def sweep_of(lab, base, grid):
    return lab.run({"kind": "sweep", "base": base, "grid": grid})


def drawn(sweep):
    return json.loads(sweep.figure("results", "json"))


def test_a_sweep_over_the_rows_shows_a_falling_rate(lab):
    sweep = sweep_of(lab, {"kind": "recall", "explain": False}, {"data.rows": [3, 20, 40]})
    (line,) = drawn(sweep)["series"]
    assert drawn(sweep)["y_label"] == "exact_rate" and line["y"] == [1, 17 / 20, 0]
    assert "`exact_rate` goes from 0 (data.rows=40) to 1 (data.rows=3)" in sweep.result.summary
    assert sweep.table("results").columns[:3] == ["data.rows", "jobs", "exact_rate"]
    assert sweep.result.warnings == []


def test_seeds_that_change_nothing_give_a_warning_and_no_false_certainty(lab):
    sweep = sweep_of(lab, {"kind": "recall", "explain": False}, {"data.rows": [3, 20], "seed": [0, 1, 2]})
    (warning,) = sweep.result.warnings
    assert "2 combinations, the seeds changed nothing" in warning and "`data.sample`" in warning
    row = sweep.table("results").records()[1]
    wilson = stats.binomtest(17, 20).proportion_ci(method="wilson")
    assert (row["exact_rate_low"], row["exact_rate_high"]) == pytest.approx(tuple(wilson))
    assert row["overlap_low"] is row["overlap_high"] is None and "over seeds" not in drawn(sweep)["title"]


def test_the_interval_of_a_rate_has_a_width_and_stays_between_0_and_1(lab):
    base = NOISY | {"data": {"rows": 4}, "trials": 1}
    sweep = sweep_of(lab, base, {"damage.fraction": [0.02, 0.4, 0.3], "seed": [0, 1, 2]})
    rows = sweep.table("results").records()
    assert all(0 <= row["exact_rate_low"] < row["exact_rate_high"] <= 1 for row in rows)
    rates = np.reshape(sweep.table("jobs").column("exact_rate"), (3, 3))
    assert (rates[0] == 1).all() and stats.t.interval(0.95, 2, rates[2].mean(), stats.sem(rates[2]))[1] > 1
    assert sweep.result.warnings == []


@pytest.mark.parametrize(
    ("base", "grid", "metric"),
    [
        ({"kind": "recall", "cues": "test", "model": "nearest"}, {"data.rows": [20, 40]}, "overlap"),
        ({"kind": "capacity", "models": "hebb", "trials": 1}, {"neurons": [40, 60]}, "measured_load"),
        ({"kind": "capacity", "neurons": 40, "trials": 1}, {"loads": [0.1, 0.5]}, "success_rate"),
        (
            {"kind": "bound", "bound": {"type": "separability"}},
            {"bound.data.rows": [5, 30]},
            "separable_fraction",
        ),
        ({"kind": "classify", "model": "knn"}, {"data.rows": [50, 100]}, "accuracy"),
    ],
)
def test_each_kind_leads_with_a_rate_or_a_score(lab, base, grid, metric):
    sweep = sweep_of(lab, base, grid)
    assert drawn(sweep)["y_label"] == metric and f"`{metric}`" in sweep.result.summary


def test_a_classifier_s_own_metric_and_an_rbm_s_likelihood_lead(lab):
    finished = lab.run(BOUND)

    def job(spec, **metrics):
        return finished.model_copy(update={"spec": spec, "result": Result(summary="", metrics=metrics)})

    def chose(metric):
        return job({"kind": "classify", "metric": metric}, correct=9, accuracy=0.9, roc_auc=0.8)

    rbm = job({"kind": "represent"}, squared_error=3.0, log_likelihood=-20.0)
    pca = job({"kind": "represent"}, squared_error=2.0)
    assert main_metric([chose("roc_auc")]) == "roc_auc" and main_metric([rbm]) == "log_likelihood"
    # Jobs are compared by what they have in common.
    assert main_metric([chose("roc_auc"), chose("accuracy")]) == "accuracy"
    assert main_metric([rbm, pca]) == "squared_error"


def test_a_sweep_passes_on_each_of_its_children_s_warnings_once(lab):
    base = {"kind": "recall", "explain": False}
    sweep = sweep_of(lab, base, {"damage.fraction": [0, 0.5, 1], "data.rows": [3, 4, 5]})
    slight, hidden = sweep.result.warnings
    assert "too slight" in slight and "hides every value" in hidden
    assert f"Job {sweep.children()[0].id} gave this warning, and 2 more" in slight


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


def test_with_a_sample_each_seed_stores_its_own_rows(lab):
    base = {"kind": "recall", "data": {"rows": 24, "sample": True}, "explain": False}
    sweep = lab.run({"kind": "sweep", "base": base, "grid": {"seed": [0, 1, 2, 3]}})
    assert len({tuple(child.table("outcomes").column("row")) for child in sweep.children()}) == 4
    (row,) = sweep.table("results").records()
    assert row["exact_rate_low"] < row["exact_rate"] < row["exact_rate_high"] and not sweep.result.warnings
