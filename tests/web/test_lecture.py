import html
import json
import math
import re
import subprocess
import sys
from dataclasses import replace

import pytest

from attractor import InvalidInput
from attractor.lecture import Course, Lecture, page
from attractor.lecture.readings import random_field
from attractor.lecture.steps import drift, first_steps
from attractor.plan import plan
from attractor.plan.builtin import BUILTIN
from attractor.plan.lookup import Lookup
from attractor.specs.parse import parse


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


def test_the_page_stands_alone_and_has_every_chapter(given, visitor):
    visitor.set_viewport_size({"width": 360, "height": 700})
    visitor.goto(given[0].as_uri())
    assert visitor.locator(".chapter").count() == len(page.CHAPTERS)
    assert visitor.locator(".problem, script").count() == 0
    assert visitor.locator(".chapter:not(#why):not(:has(img))").count() == 0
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
    with pytest.raises(InvalidInput, match="rows: "):
        replace(course, rows=10)
