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
    assert guilty(diagnosis(lab, data=random(200, 784), model=HEBB)) == {"load"}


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
    # Projection leaves that neuron without weights, so it cannot be restored in the other patterns either.
    assert guilty(found) == {"separability", "ambiguous", "basin"}
    assert "neuron 99" in next(cause.evidence for cause in found.causes if cause.name == "separability")


def test_a_shared_top_half_is_ambiguous_and_nothing_else(lab):
    patterns = spins(5, 200)
    patterns[4, :100] = patterns[3, :100]
    found = diagnosis(lab, data=lab.datasets.add(patterns, name="shared top").id, model="nearest")
    assert guilty(found) == {"ambiguous"} and found.remedies[0].metrics["exact"] == 5


def test_heavy_damage_leaves_the_basin(lab):
    found = diagnosis(lab, data=random(150, 400), damage={"type": "flip", "fraction": 0.3})
    assert guilty(found) == {"basin"}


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
