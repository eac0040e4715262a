"""Each cause of failure is found where it was planted, and nowhere else."""

import numpy as np
import pytest

from attractor.specs.dotted import with_changes

HEBB = {"rule": "hebb"}


def diagnosis(lab, **fields):
    return lab.run({"kind": "recall", **fields}).result.diagnosis


def verdicts(found):
    return {cause.name: cause.found for cause in found.causes}


def guilty(found):
    return {cause.name for cause in found.causes if cause.found}


def cause(found, name):
    return next(cause for cause in found.causes if cause.name == name)


def random(rows, features):
    return {"name": "random", "rows": rows, "features": features}


def spins(rows, features):
    return np.random.default_rng(0).choice(np.int8([-1, 1]), (rows, features))


def test_ten_digits_under_hebb_fail_by_correlation(lab, reference_data):
    found = diagnosis(lab, data={"name": "mnist", "rows": 10}, model=HEBB)
    assert guilty(found) == {"correlation"} and {"load", "separability"} <= set(verdicts(found))
    assert found.causes[1].metrics["mean_overlap"] == pytest.approx(0.68, abs=0.005)
    best = found.remedies[0]
    assert (best.changes, best.metrics["exact"], best.metrics["cues"]) == (
        {"model.rule": "projection"},
        10,
        10,
    )


@pytest.mark.parametrize("seed", range(4))
def test_ten_small_digits_fail_by_correlation_whichever_random_patterns_are_drawn(lab, seed):
    assert "load" not in guilty(found := diagnosis(lab, model=HEBB, seed=seed))
    assert "correlation" in guilty(found)


def test_200_random_patterns_fail_by_load(lab):
    assert guilty(diagnosis(lab, data=random(200, 784), model=HEBB)) - {"cycle"} == {"load"}


@pytest.mark.parametrize(
    ("rows", "causes", "cycles"),
    [
        (30, {"correlation", "cycle"}, 30),
        (40, {"load", "cycle"}, 40),
        (50, {"load"}, 0),
        (100, {"load"}, 0),
    ],
)
def test_small_digits_that_are_all_stable_under_projection(lab, rows, causes, cycles):
    result = lab.run({"kind": "recall", "data": {"rows": rows}}).result
    found = result.diagnosis
    assert (result.metrics["stable"], result.metrics["cycle"], result.warnings) == (rows, cycles, [])
    assert guilty(found) == causes | {"ambiguous", "basin"}
    assert cause(found, "cycle").metrics["cues"] == cycles
    assert ({"model.update": "async"} in [remedy.changes for remedy in found.remedies]) == bool(cycles)


def test_a_cycle_s_remedy_is_run_even_where_training_again_would_cost_too_much(lab):
    spec = {
        "data": random(60, 200),
        "model": {"rule": "max_margin"},
        "damage": {"type": "flip", "fraction": 0.4},
    }
    found = diagnosis(lab, **spec)
    (remedy,) = [remedy for remedy in found.remedies if remedy.changes == {"model.update": "async"}]
    again = lab.run(with_changes({"kind": "recall", "explain": False} | spec, remedy.changes)).result.metrics
    assert "cycle" in guilty(found) and (again["cycle"], again["exact"]) == (0, remedy.metrics["exact"])


def test_one_ambiguous_cue_among_many_failures_is_not_missed(lab):
    patterns = spins(600, 200)
    patterns[301, :100] = patterns[7, :100]
    found = diagnosis(lab, data=lab.datasets.add(patterns, name="one shared top").id, model=HEBB)
    assert cause(found, "ambiguous").metrics["examined"] < 600 and "ambiguous" in guilty(found)


def test_copies_unsettle_a_dense_memory_s_neighbouring_pattern(lab):
    patterns = spins(1, 50)[[0, 0, 0, 0]]
    patterns[3, 0] *= -1
    data = lab.datasets.add(patterns, name="neighbours").id
    assert guilty(diagnosis(lab, data=data, model="dense", damage="none")) == {"duplicates", "correlation"}


def test_duplicates(lab):
    patterns = spins(4, 300)[[0, 0, 0, 0, 0, 0, 1, 2, 3]]
    found = diagnosis(
        lab,
        data=lab.datasets.add(patterns, name="repeats").id,
        model=HEBB,
        damage={"type": "flip", "fraction": 0.4},
        trials=5,
    )
    assert "duplicates" in guilty(found) and "load" not in guilty(found)
    assert {"data.rows": [0, 6, 7, 8]} in [remedy.changes for remedy in found.remedies]


def test_twins_that_differ_in_one_hidden_neuron(lab):
    patterns = spins(4, 100)[[0, 1, 2, 3, 3]]
    patterns[4, -1] *= -1
    found = diagnosis(lab, data=lab.datasets.add(patterns, name="twins").id)
    # Projection leaves that neuron without weights. Every pattern is stable, but nothing restores it.
    assert guilty(found) == {"correlation", "ambiguous", "basin"}
    assert "most similar two overlap by 0.98" in cause(found, "correlation").evidence
    assert "zero at 1 of the 100 neurons" in cause(found, "basin").evidence

    found = diagnosis(lab, data="twins", model=HEBB)
    assert "separability" in guilty(found) and "neuron 99" in cause(found, "separability").evidence


def test_a_shared_top_half_is_ambiguous_and_nothing_else(lab):
    patterns = spins(5, 200)
    patterns[4, :100] = patterns[3, :100]
    found = diagnosis(lab, data=lab.datasets.add(patterns, name="shared top").id, model="nearest")
    assert guilty(found) == {"ambiguous"} and found.remedies[0].metrics["exact"] == 5


def test_heavy_damage_leaves_the_basin(lab):
    found = diagnosis(lab, data=random(1, 400), damage={"type": "flip", "fraction": 0.6})
    assert guilty(found) == {"basin"}


def test_load_is_cleared_where_a_single_pattern_fails_too(lab):
    load = cause(diagnosis(lab, data=random(100, 400), model=HEBB | {"temperature": 0.8}), "load")
    assert not load.found and load.metrics["random_exact"] == load.metrics["single_exact"] == 0


def test_load_is_found_where_it_shrinks_the_basins(lab):
    found = diagnosis(lab, data=random(150, 400), damage={"type": "flip", "fraction": 0.3})
    assert (
        guilty(found) - {"cycle"} == {"load", "basin"} and cause(found, "load").metrics["single_exact"] == 1
    )


def test_a_temperature_is_not_blamed_for_cues_that_fail_without_it(lab):
    model, damage = HEBB | {"temperature": 0.01}, {"type": "flip", "fraction": 0.7}
    assert guilty(diagnosis(lab, data=random(1, 200), model=model, damage=damage)) == {"basin"}


def test_a_remedy_that_the_model_refuses_does_not_fail_the_job(lab):
    model, damage = {"type": "pca", "components": 3}, {"type": "flip", "fraction": 0.1}
    found = diagnosis(lab, data={"rows": 4}, model=model, damage=damage)
    assert "basin" in guilty(found) and "half the patterns" not in [r.description for r in found.remedies]


def test_too_few_steps(lab):
    found = diagnosis(lab, data=random(40, 200), model={"steps": 1}, damage={"type": "flip", "fraction": 0.2})
    assert "step_limit" in guilty(found) and "basin" not in guilty(found)
    assert (found.remedies[0].changes, found.remedies[0].metrics["exact"]) == ({"model.steps": 100}, 40)


def test_heat(lab):
    assert guilty(diagnosis(lab, data=random(5, 200), model=HEBB | {"temperature": 0.7})) == {"temperature"}


def test_a_blurring_memory_is_unstable(lab):
    assert guilty(diagnosis(lab, model={"type": "softmax", "beta": 0.1})) == {"unstable"}


def test_each_remedy_scores_what_a_job_with_its_changes_does(lab):
    spec = {
        "kind": "recall",
        "seed": 3,
        "data": {"rows": 30},
        "model": HEBB,
        "damage": {"type": "flip", "fraction": 0.25},
    }
    remedies = lab.run(spec).result.diagnosis.remedies
    assert len(remedies) >= 3
    for remedy in remedies:
        metrics = lab.run(with_changes(spec, remedy.changes | {"explain": False})).result.metrics
        assert remedy.metrics == {name: metrics[name] for name in remedy.metrics}


def test_success_needs_no_diagnosis_and_it_can_be_turned_off(lab):
    assert diagnosis(lab) is None and diagnosis(lab, model=HEBB, explain=False) is None
