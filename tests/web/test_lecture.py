import html
import json
import math
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_digits

from attractor import InvalidInput
from attractor.lecture import Course, Lecture, page
from attractor.lecture.readings.drift import ending
from attractor.lecture.readings.random_field import random_field
from attractor.lecture.steps import drift, first_steps
from attractor.plan import plan
from attractor.plan.builtin import BUILTIN
from attractor.plan.lookup import Lookup
from attractor.specs.parse import parse

PIXELS, LABELS = load_digits(return_X_y=True)
SPINS = np.where(PIXELS > 8, 1, -1)
COURSE = Course(BUILTIN["digits"], rows=600)


@pytest.fixture(scope="module")
def given(lab, tmp_path_factory):
    """The command's page, and its jobs by step."""
    out = tmp_path_factory.mktemp("lecture") / "new" / "lecture.html"
    command = [sys.executable, "-m", "attractor", "lecture", "--json", "--rows", "600", "--out", str(out)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return out, {step: lab.jobs.get(job["id"]) for step, job in json.loads(done.stdout).items()}


def chapter(text, name):
    inside = re.search(rf'id="{name}">(.*?)<details>', text, re.DOTALL)[1]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", inside)).split())


def said(given, name):
    return chapter(given[0].read_text("utf-8"), name)


def write_only(names, course, jobs):
    """The page with only these chapters."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(page, "CHAPTERS", [each for each in page.CHAPTERS if each.name in names])
        return page.write(Lecture(course, {step: job.spec for step, job in jobs.items()}, jobs, 1))


def with_result(job, **fields):
    return job.model_copy(update={"result": job.result.model_copy(update=fields)})


def split(job, rows):
    """Its training and test rows, among the first so many."""
    test = job.array("test_index")
    return np.setdiff1d(np.arange(rows), test), test


def hebb_weights(stored):
    return stored.T @ stored - len(stored) * np.eye(stored.shape[1], dtype=int)


def settle(fields, states):
    """Synchronous updates, in which a tie keeps its value. Gives the states, and which are at rest."""

    def update(states):
        inputs = fields(states)
        return np.where(np.abs(inputs) < 1e-9, states, np.sign(inputs))

    for _ in range(30):
        states = update(states)
    return states, (update(states) == states).all(1)


def test_the_page_stands_alone_and_has_every_chapter(given, visitor):
    visitor.set_viewport_size({"width": 360, "height": 700})
    visitor.goto(given[0].as_uri())
    assert visitor.locator(".chapter").count() == len(page.CHAPTERS)
    assert visitor.locator(".problem, script").count() == 0
    assert visitor.locator(".chapter:not(#why):not(:has(img, svg))").count() == 0
    assert visitor.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert visitor.evaluate("document.documentElement.scrollWidth") <= 360


def test_each_step_has_a_spec_that_repeats_it(lab, given):
    out, jobs = given
    found = re.findall(r'<pre class="spec"[^>]*>(.*?)</pre>', out.read_text("utf-8"), re.DOTALL)
    specs = {spec["name"]: spec for spec in (json.loads(html.unescape(text)) for text in found)}
    assert {name: parse(spec).model_dump(mode="json") for name, spec in specs.items()} == {
        job.name: job.spec for job in jobs.values()
    }
    for step in ("drift", "margin_bounds"):
        assert lab.run(specs[jobs[step].name]).result.metrics == jobs[step].result.metrics


def test_the_classroom_account_stands_beside_the_measurement(given):
    text, jobs = given[0].read_text("utf-8"), given[1]
    for step, classroom in (("linear_svm", "87.22%"), ("classroom_svm", "97.56%")):
        assert re.search(
            rf"{jobs[step].result.metrics['accuracy']:.2%} \S+ to \S+ {classroom}", chapter(text, "svm")
        )
    assert all(told in chapter(text, "hebb") for told in ("2 2 of 2", "3 0 of 3", "10 0 of 10"))
    assert "not linearly separable" in chapter(text, "why")
    assert "rank 10" in chapter(text, "why")
    assert "separability is not the cause. The pictures are too alike" in chapter(text, "why")


def test_four_pixels_have_the_distribution_of_the_formula(given):
    field = random_field(given[1]["four_pixels"])
    assert field.image[0] != field.image[1]
    # With one pattern E = (4 - m^2) / 2, and |m| is 4, 2 and 0 for 2, 8 and 6 states.
    assert [state.energy for state in field.states] == [-6] * 2 + [0] * 8 + [2] * 6
    assert list(field.states[0].pixels) == field.image
    assert field.states[0].probability == pytest.approx(
        math.exp(6) / (2 * math.exp(6) + 8 + 6 * math.exp(-2))
    )


def test_the_drift_that_is_told_is_the_one_that_is_drawn(given):
    found, job = drift(given[1]), given[1]["drift"]
    assert found.label != found.reached_label
    assert job.array("path_memories")[:2].tolist() == [found.cue, found.reached]
    assert job.array("path_overlap")[-1, 0, :2].tolist() == pytest.approx([found.own_overlap, found.overlap])


def test_the_drift_is_told_by_rows_and_follows_hebb_s_update(given):
    found, text = drift(given[1]), said(given, "drift")
    weights, own, other = hebb_weights(SPINS[found.stored]), SPINS[found.cue], SPINS[found.reached]
    states = [own * (np.arange(64) < 32)]
    while len(states) < 2 or (states[-1] != states[-2]).any():
        fields = weights @ states[-1]
        states.append(np.where(fields, np.sign(fields), np.where(states[-1], states[-1], -1)))
    for row, picture in ((found.cue, own), (found.reached, other)):
        overlaps = " ".join(f"{state @ picture / 64:.2f}" for state in states[:-1])
        assert f"overlap with row {row} {overlaps} " in text
    assert not (SPINS[found.stored] == states[-1]).all(1).any() and "it is a spurious state" in text
    majority = np.sign(SPINS[found.stored].sum(0))
    assert f"with them {(states[-1] == majority)[majority != 0].mean():.0%} of the time" in text
    # The job's own figures of the path number the cue, and would call this row "cue 0".
    assert not re.search(
        r"cue \d", re.search('id="drift">.*?<details>', given[0].read_text("utf-8"), re.S)[0]
    )


def test_a_last_state_is_named_for_what_it_is():
    stored = np.random.default_rng(0).choice([-1, 1], (3, 200))
    damaged = stored[0] * np.where(np.arange(200) < 5, -1, 1)
    states = [stored[0], -stored[0], np.sign(stored.sum(0)), damaged]
    assert [ending(state, stored) for state in states] == ["stored", "negative", "spurious", "unsettled"]


def test_the_margin_s_bounds_and_support_vectors_are_told_as_they_are(lab, given):
    jobs, text = given[1], said(given, "margin")
    fit, bounds = jobs["hard_margin"].result.metrics, jobs["margin_bounds"].result.metrics
    allowed = 4 * (bounds["radius"] / fit["margin"]) ** 2
    assert float(re.search(r"4R²\|w\|², allows (\d+\.\d)", text)[1]) == pytest.approx(allowed, abs=0.06)
    assert ("it says nothing here" in text) == (allowed >= bounds["rows"])

    for pair_rows in (6, 357):  # The figure has room for 24.
        data = {"classes": [3, 8], "rows": pair_rows}
        svm = lab.run({"kind": "classify", "data": data, "model": {"kernel": "linear", "C": 0.1}})
        count = svm.result.metrics["support_vectors"]
        text = chapter(write_only(["margin"], COURSE, jobs | {"hard_margin": svm}), "margin")
        assert (count > 24) == (pair_rows > 24) == (f"24 of the {count} support vectors" in text)
        assert (count <= 24) == (f"All {count} support vectors. These rows alone" in text)


def test_hebb_s_two_capacities_are_told_apart(given):
    text = said(given, "why")
    assert f"lets a few pixels be wrong, and would allow about {0.137906 * 64:.0f} patterns" in text
    assert f"exactly stable, and would allow about {64 / (2 * math.log(64)):.0f}." in text


def test_the_projection_rule_s_shortfall_is_put_down_to_damage_by_a_measurement(given):
    jobs, text = given[1], said(given, "rules")
    rows = [row for row in jobs["random_patterns"].table("recall").records() if row["model"] == "projection"]
    falling = [row for row in rows if 0.4 <= row["load"] <= 0.6][::-1]
    half = np.interp(0.5, [row["success"] for row in falling], [row["load"] for row in falling])
    assert f"exactly stable 0.995 {half:.3f}" in text
    assert "Without damage, at a load of 0.95, 100% of its cues succeed. So it still holds" in text


def test_only_rows_that_rest_on_a_stored_picture_are_said_to_reach_one(given):
    jobs, text = given[1], said(given, "exemplar")
    train, test = split(jobs["hebb_exemplar"], len(SPINS))
    stored = SPINS[train]

    def reached(weights):
        states, at_rest = settle(lambda states: states @ weights, SPINS[test])
        return (at_rest & ((states @ stored.T).max(1) == 64)).sum()

    count = reached(hebb_weights(stored))
    assert (f"{count:,} of the" if count else "happens for none of the") + f" {len(test):,} test rows" in text
    answers = np.unique(jobs["hebb_exemplar"].array("predictions"))
    assert (f"given the class {answers[0]}," if len(answers) == 1 else f"name {len(answers)} of") in text
    projection = np.linalg.pinv(stored) @ stored
    assert f"brings {reached(projection - np.diag(projection.diagonal())):,} rows to rest" in text


def test_binarising_is_blamed_only_for_its_own_part_of_the_gap(given):
    jobs, text = given[1], said(given, "exemplar")
    train, test = split(jobs["dense_exemplar"], COURSE.rows)

    def nearest_row_accuracy(rows):
        distances = ((rows[test, None] - rows[train]) ** 2).sum(2)
        tied = distances == distances.min(1, keepdims=True)
        return (np.where(tied, LABELS[train], 10).min(1) == LABELS[test]).mean()

    def change(before, after):
        verb = "gains" if after > before else "loses"
        return "changes nothing" if before == after else f"{verb} {100 * abs(after - before):.2f} points"

    grey, binary = nearest_row_accuracy(PIXELS), nearest_row_accuracy(SPINS)
    dense = (jobs["dense_exemplar"].array("predictions") == LABELS[test]).mean()
    assert f"by itself {change(grey, binary)}" in text
    assert f"binary pictures {change(binary, dense)}" in text

    def dense_fields(states):
        """Each pattern votes with the weight exp(4 x . s), the neuron's own term left out."""
        stored, overlaps = SPINS[train], states @ SPINS[train].T
        weights = np.exp(4.0 * (overlaps - overlaps.max(1, keepdims=True)))
        return np.cosh(4) * (weights @ stored) - np.sinh(4) * states * weights.sum(1, keepdims=True)

    states, at_rest = settle(dense_fields, SPINS[test])
    reached = (at_rest & ((states @ SPINS[train].T).max(1) == 64)).sum()
    assert f"{reached} come to rest on a stored picture, and {(~at_rest).sum()} swing" in text


def test_a_failed_completion_is_captioned_and_drawn_as_it_is(given):
    jobs, text = given[1], said(given, "sign_layers")
    recalled = np.where(jobs["clean_sign_layers_cued"].array("recalled") > 8, 1, -1)
    wrong = (recalled != SPINS[:20]).sum(1)
    assert f"whole pictures alone {(wrong == 0).sum()} of 20" in text
    rows = [int(row) for row in re.search(r"row ([\d ]+) stored", text)[1].split()]
    captions = " ".join(f"{wrong[row]} wrong" if wrong[row] else "exact" for row in rows)
    assert wrong[rows].any() and f"trained on whole pictures {captions} trained" in text

    source, drawn = given[0].read_text("utf-8"), np.full((8, 8), -1)
    outline = re.search(rf'"The recall of row {rows[0]}".*?<path d="(.*?)"', source, re.DOTALL)[1]
    for start, line, end in re.findall(r"M(\d+) (\d+)H(\d+)", outline):
        drawn[int(line), int(start) : int(end)] = 1
    assert (drawn.ravel() == recalled[rows[0]]).all()


@pytest.mark.parametrize("alike", [False, True])
def test_the_conclusions_follow_the_user_s_own_pictures(lab, alike):
    """Hebb's rule holds ten pictures of noise. No rule holds two that differ in just one pixel."""
    pictures = np.random.default_rng(0).integers(2, size=(200, 16, 16), dtype=np.uint8) * 255
    if alike:
        first, second = Course(COURSE.data.model_copy(update={"name": "mine", "rows": 200})).some(2)
        pictures[second] = pictures[first]
        pictures[second, -1, -1] ^= 255
    course = Course(lab.datasets.add(pictures, f"noise {alike}", labels=np.arange(200) % 2))
    steps = ["hebb_1", "hebb_2", "hebb_3", "hebb_10", "free_hebb", "separability", "hebb_capacity"]
    jobs = {step: lab.submit(first_steps(course)[step]) for step in steps}
    source = write_only(["hebb", "why"], course, {step: job.wait() for step, job in jobs.items()})
    hebb, why = chapter(source, "hebb"), chapter(source, "why")
    assert "separability is not the cause" not in why
    assert ("recalls every cue" in hebb) == ("So they do not fail" in why) == (not alike)
    assert ("failure in the table comes with 2 stored" in hebb) == ("holds for 1 neuron," in why) == alike


def test_a_machine_that_loses_to_independent_pixels_is_not_praised(given):
    jobs = given[1]
    metrics = jobs["likelihood"].result.metrics
    gain = metrics["log_likelihood"] - jobs["likelihood"].result.baselines["independent"]["log_likelihood"]
    assert f"is worth {gain:.2f} nats" in said(given, "rbm")
    worse = with_result(jobs["likelihood"], metrics=metrics | {"log_likelihood": -1000.0})
    assert "has learned nothing" in chapter(write_only(["rbm"], COURSE, jobs | {"likelihood": worse}), "rbm")


def test_a_warning_stands_once_in_each_chapter_that_quotes_its_job(given):
    warning = "Rows of <one> subject are on both sides."
    warned = {step: with_result(given[1][step], warnings=[warning]) for step in ("tuned_svm", "linear_svm")}
    source = write_only(["svm", "knn", "pca"], COURSE, given[1] | warned)
    assert chapter(source, "svm").count(warning) == 1
    assert f"Warning from linear svm, tuned svm. {warning}" in chapter(source, "svm")
    assert f"Warning from tuned svm. {warning}" in chapter(source, "knn")
    assert warning not in chapter(source, "pca")


@pytest.mark.parametrize("rarest", [2000, 6])
def test_the_search_sees_no_test_row_of_the_svm_that_it_tunes(lab, rarest):
    pictures = np.random.default_rng(0).integers(256, size=(4000, 4, 4), dtype=np.uint8)
    course = Course(lab.datasets.add(pictures, f"{rarest} rare", labels=1 * (np.arange(4000) < rarest)))
    steps = first_steps(course)
    # Which rows a job gets depends only on its data and seed, so a quicker model serves.
    searched, tuned = (
        lab.run({"kind": "classify", "model": "knn", "data": steps[step]["data"], "folds": 3})
        for step in ("svm_search", "rbf_svm")
    )
    assert set(tuned.array("test_index")) <= set(searched.array("test_index"))
    assert 4000 - searched.result.metrics["tested"] <= 3000


def test_a_failed_step_costs_only_its_own_chapter(lab, given):
    jobs, course = given[1], Course(BUILTIN["digits"])
    failed = lab.submit({"kind": "represent", "model": {"type": "rbm", "epochs": 10_000}}).cancel()
    kept = {step: job for step, job in jobs.items() if step != "likelihood"} | {"rbm": failed}
    text = page.write(Lecture(course, {step: job.spec for step, job in kept.items()}, kept, 1))
    assert text.count("missing a result") == 1
    assert "rbm: It was cancelled. likelihood: It builds on a step" in chapter(text, "rbm")


@pytest.mark.parametrize("data", BUILTIN)
def test_every_built_in_set_can_be_lectured_on(data):
    for spec in first_steps(Course(BUILTIN[data])).values():
        assert spec["kind"] == "sweep" or plan(parse(spec), Lookup()).cost >= 0


def test_a_set_that_is_sorted_by_class_is_sampled_from_all_over():
    added = BUILTIN["mnist"].model_copy(update={"name": "mine"})
    course = Course(added, rows=1000)
    assert course.training() == {"name": "mine", "per_class": 100}
    assert course.some(10)[:3] == course.some(3)
    assert len({row // 6000 for row in course.some(10)}) > 3


def test_unfit_data_is_refused():
    course = Course(BUILTIN["digits"])
    for change in ({"shape": None}, {"classes": []}, {"rows": 50}):
        with pytest.raises(InvalidInput, match="images in two or more classes"):
            replace(course, data=course.data.model_copy(update=change))
    with pytest.raises(InvalidInput, match="at least 4 images of each class, and 9 has 3"):
        replace(course, data=course.data.model_copy(update={"counts": [200] * 9 + [3]}))
    with pytest.raises(InvalidInput, match="rows: "):
        replace(course, rows=10)
