"""The page. Its words are in templates/chapters, and every number in them comes from a job."""

import json
from functools import cache
from typing import Any, NamedTuple

from attractor.client.job import Job
from attractor.display import words
from attractor.display.markup import inline, templates
from attractor.lecture import Lecture
from attractor.lecture.readings.completions import completions
from attractor.lecture.readings.drift import clearest_drift, path
from attractor.lecture.readings.random_field import random_field
from attractor.lecture.steps import RULES
from attractor.records.figure import Images


class Chapter(NamedTuple):
    name: str
    title: str
    steps: str
    borrowed: str = ""  # Other chapters' steps that it quotes.

    @property
    def needed(self) -> list[str]:
        return f"{self.steps} {self.borrowed}".split()


CHAPTERS = [
    Chapter("svm", "Linear, RBF and tuned SVMs", "linear_svm rbf_svm classroom_svm svm_search tuned_svm"),
    Chapter("margin", "What the margin gains", "perceptrons hard_margins hard_margin margin_bounds"),
    Chapter("knn", "Nearest neighbours", "1_neighbour 3_neighbours", "tuned_svm"),
    Chapter("pca", "PCA as a concept space", "pca_plane pca neighbours_in_pca", "3_neighbours"),
    Chapter("four_pixels", "Four pixels and their weights", "four_pixels"),
    Chapter("hebb", "One, two and ten stored pictures", "hebb_1 hebb_2 hebb_3 hebb_10"),
    Chapter("drift", "One picture drifts into another", "free_hebb drift"),
    Chapter("why", "Why it fails", "separability hebb_capacity", "hebb_10"),
    Chapter(
        "rules",
        "The rules that mend it",
        "rules dense_memory projection_10 random_patterns undamaged_patterns",
        "hebb_10",
    ),
    Chapter(
        "exemplar",
        "Classifying by recalled exemplar",
        "hebb_exemplar projection_exemplar nearest_exemplar dense_exemplar binary_neighbour",
        "1_neighbour",
    ),
    Chapter("rbm", "The restricted Boltzmann machine", "rbm likelihood rbm_memory"),
    Chapter("sign_layers", "Five sign layers", "sign_layers clean_sign_layers clean_sign_layers_cued"),
    Chapter("sigmoid", "The sigmoid network", "sigmoid_network", "linear_svm tuned_svm 3_neighbours"),
]


def write(lecture: Lecture) -> str:
    """One HTML file that loads nothing. The service must still be running, since it draws the figures."""
    jobs = lecture.jobs
    results = {step: job.result for step, job in jobs.items() if job.result}

    @cache
    def children(step: str) -> list[Job]:
        return jobs[step].children() if jobs[step].kind == "sweep" else []

    def picture(step: str, name: str) -> tuple[str, str]:
        return inline(jobs[step].figure(name, "svg")), results[step].figures[name]

    def described(step: str, name: str) -> Any:
        return json.loads(jobs[step].figure(name, "json"))

    def pictures_in(step: str, name: str) -> int:
        """How many a figure shows, which may be fewer than the job has."""
        if name not in results[step].figures:
            return 0
        figure = Images.model_validate_json(jobs[step].figure(name, "json"))
        return sum(len(strip.pixels) for strip in figure.strips) // (figure.height * figure.width)

    def lacking(chapter: Chapter) -> list[str]:
        """The steps that a chapter needs and that have no result. A drift that was not found is no lack."""
        return [step for step in chapter.needed if step not in results and (step != "drift" or step in jobs)]

    def warnings(chapter: Chapter) -> dict[str, list[str]]:
        """Each warning of the jobs that the chapter quotes, with the steps that gave it."""
        found: dict[str, list[str]] = {}
        for step in (step for step in chapter.needed if step in results):
            for warning in results[step].warnings if step in results else ():  # A sweep has its children's.
                found.setdefault(warning, []).append(step)
        return found

    environment = templates(__package__)
    environment.filters |= {"percent": lambda share: f"{share:.2%}", "counted": words.counted}
    environment.globals |= {
        "course": lecture.course,
        "jobs": jobs,
        "children": children,
        "results": results,
        "measured": {step: result.metrics for step, result in results.items()},
        "picture": picture,
        "pictures_in": pictures_in,
        "described": described,
        "random_field": random_field,
        "completions": completions,
        "drift": clearest_drift(children("free_hebb")),
        "path": path,
        "rules": RULES,
    }
    return environment.get_template("lecture.html").render(
        lecture=lecture, chapters=CHAPTERS, lacking=lacking, warnings=warnings
    )
