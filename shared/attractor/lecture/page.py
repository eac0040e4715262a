"""The page. Its words are in templates/chapters, and every number in them comes from a job."""

from typing import NamedTuple

from attractor.display.markup import inline, templates
from attractor.lecture import Lecture
from attractor.lecture.readings import random_field
from attractor.lecture.steps import RULES, drift


class Chapter(NamedTuple):
    name: str
    title: str
    steps: str
    borrowed: str = ""  # Other chapters' steps that it quotes.


CHAPTERS = [
    Chapter("svm", "Linear, RBF and tuned SVMs", "linear_svm rbf_svm classroom_svm svm_search tuned_svm"),
    Chapter("margin", "What the margin gains", "perceptrons hard_margins hard_margin margin_bounds"),
    Chapter("knn", "Nearest neighbours", "1_neighbour 3_neighbours", "tuned_svm"),
    Chapter("pca", "PCA as a concept space", "pca_plane pca neighbours_in_pca", "3_neighbours"),
    Chapter("four_pixels", "Four pixels and their weights", "four_pixels"),
    Chapter("hebb", "One, two and ten stored pictures", "hebb_1 hebb_2 hebb_3 hebb_10"),
    Chapter("drift", "One picture drifts into another", "free_hebb drift"),
    Chapter("why", "Why it fails", "separability hebb_capacity", "hebb_10"),
    Chapter("rules", "The rules that mend it", "rules dense_memory projection_10 random_patterns"),
    Chapter(
        "exemplar",
        "Classifying by recalled exemplar",
        "hebb_exemplar projection_exemplar nearest_exemplar dense_exemplar",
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

    def picture(step: str, name: str) -> tuple[str, str]:
        return inline(jobs[step].figure(name, "svg")), results[step].figures[name]

    def lacking(chapter: Chapter) -> list[str]:
        """The steps without which it cannot be told. That no cue drifts is a finding, and no lack."""
        needed = f"{chapter.steps} {chapter.borrowed}".split()
        return [step for step in needed if step not in results and (step != "drift" or step in jobs)]

    environment = templates(__package__)
    environment.filters["percent"] = lambda share: f"{share:.2%}"
    environment.globals |= {
        "course": lecture.course,
        "jobs": jobs,
        "results": results,
        "measured": {step: result.metrics for step, result in results.items()},
        "picture": picture,
        "random_field": random_field,
        "drift": drift(jobs),
        "rules": RULES,
    }
    return environment.get_template("lecture.html").render(
        lecture=lecture, chapters=CHAPTERS, lacking=lacking
    )
