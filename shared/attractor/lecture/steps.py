"""The lecture as ordinary specs. Most can run at once; a few need an earlier step's result."""

import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from attractor.client.job import Job
from attractor.errors import InvalidInput
from attractor.lecture.readings.drift import Drift, clearest_drift
from attractor.plan.builtin import BUILTIN
from attractor.records.base import Label
from attractor.records.dataset import DatasetRecord

Spec = dict[str, Any]

ROWS = 60_000
LEAST_ROWS = 200
RULES = ["hebb", "clipped", "storkey", "projection", "max_margin", "denoising"]
_SEARCHED_ROWS = 3000
_FOLDS = 3
_FEW = 30  # Rows of each class, where a plane is to separate two classes with room to spare.
_TWO_BY_TWO_SEED = 1  # Its pattern has ink and background in the top row, which is the cue.


@dataclass(frozen=True)
class Course:
    """The data, and the most rows of it that any model trains on."""

    data: DatasetRecord
    rows: int = ROWS
    seed: int = 0

    def __post_init__(self) -> None:
        data = self.data
        if not data.shape or len(data.classes) < 2 or data.rows < LEAST_ROWS:
            raise InvalidInput(
                f"The lecture needs at least {LEAST_ROWS} images in two or more classes, and "
                f"{data.name!r} is not such a set. Use `digits` or `mnist`.",
                field="data",
            )
        least = _FOLDS if data.test_rows else _FOLDS + 1
        for label, count in zip(data.classes, data.counts, strict=True):
            if 0 < count < least:
                raise InvalidInput(
                    f"The lecture needs at least {least} images of each class, and {label!r} has {count}. "
                    "Add the set again without that class, or with more of it.",
                    field="data",
                )
        if self.rows < LEAST_ROWS:
            raise InvalidInput(f"The lecture needs at least {LEAST_ROWS} rows.", field="rows")

    @property
    def large(self) -> bool:
        return self.data.features > 100

    @property
    def pair(self) -> list[Label]:
        """Two classes to tell apart: of digits, two that are easily confused, and else the commonest."""
        sizes = dict(zip(self.data.classes, self.data.counts, strict=True))
        if self.data.classes == list(range(10)) and min(sizes[3], sizes[8]) > _FEW:
            return [3, 8]
        return sorted(sizes, key=lambda label: -sizes[label])[:2]

    @property
    def counts(self) -> list[int]:
        """Numbers of patterns to store."""
        return [2, 3, 10, *([50, 150] if self.large else [20, 40])]

    @property
    def rbm_epochs(self) -> int:
        """At least ten, and on a small set enough to show the machine 150,000 pictures."""
        return max(10, 150_000 // min(self.rows, self.data.rows))

    @property
    def unrolled(self) -> int:
        """Patterns for the sign layers: enough for their training to make a difference."""
        return 100 if self.large else 20

    def select(self, **fields: Any) -> Spec:
        return {"name": self.data.name} | fields

    def training(self, most: int | None = None) -> Spec:
        rows = min(self.rows, most or self.rows)
        if rows >= self.data.rows:
            return self.select()
        if self.data.name in BUILTIN:
            return self.select(rows=rows)
        return self.select(per_class=max(rows // len(self.data.classes), _FEW))

    @property
    def selected(self) -> int:
        """The rows that `training` selects. In a set without test rows, some of them are then held out."""
        data = self.training()
        if "per_class" in data:
            return sum(min(count, data["per_class"]) for count in self.data.counts)
        return int(data.get("rows", self.data.rows))

    def searched(self) -> Spec:
        """The rows for the SVM's search. None of them may be a test row of the SVM that it tunes.

        A smaller selection would be split afresh. So the search selects the same rows, and holds more out.
        """
        if self.data.test_rows:
            return self.training(_SEARCHED_ROWS)
        # The rarest class must keep a row for each fold, with one to spare for rounding.
        kept = max(_SEARCHED_ROWS * 4 // 5, self.selected * (_FOLDS + 1) // min(self.data.counts))
        is_fewer = kept < self.selected * 4 // 5  # By default, a fifth is held out.
        return self.training() | ({"test_rows": self.selected - kept} if is_fewer else {})

    def some(self, count: int) -> int | list[int]:
        """Selects `count` rows to store. An added set may be sorted by class, so it is sampled at random."""
        if self.data.name in BUILTIN:
            return count
        return random.Random(0).sample(range(self.data.rows), LEAST_ROWS)[:count]

    def name(self, step: str) -> str:
        """The name of the step's job, and of the model that it saves."""
        return f"lecture on {self.data.name[:100]}: {step.replace('_', ' ')}"

    def named(self, steps: Mapping[str, Spec]) -> dict[str, Spec]:
        seed = {"seed": self.seed} if self.seed else {}
        return {step: {"kind": s["kind"], "name": self.name(step), **seed, **s} for step, s in steps.items()}

    def classify(self, model: Spec, **fields: Any) -> Spec:
        return {"kind": "classify", "data": self.training(), "model": model} | fields

    def represent(self, model: Spec) -> Spec:
        return {"kind": "represent", "data": self.training(), "model": model}

    def recall(self, rows: int | list[int], model: Spec, **fields: Any) -> Spec:
        """From the top half, which is the default damage."""
        data = self.select(rows=self.some(rows) if isinstance(rows, int) else rows)
        return {"kind": "recall", "data": data, "model": model, "explain": False, "watch": 0} | fields


def first_steps(course: Course) -> dict[str, Spec]:
    return course.named(_classifiers(course) | _margin(course) | _memories(course) | _networks(course))


def later_steps(course: Course, jobs: Mapping[str, Job]) -> dict[str, Spec]:
    """Those that build on a first step. Where it failed, they are left out."""
    steps: dict[str, Spec] = {}
    if result := jobs["svm_search"].result:
        best = {field: result.metrics[f"best_{field}"] for field in ("C", "gamma")}
        steps["tuned_svm"] = course.classify({"type": "svm", "kernel": "rbf", **best})
    if jobs["hard_margin"].result:
        steps["margin_bounds"] = _bound("generalization", model=course.name("hard_margin"))
    if found := drift(jobs):
        rows = list(dict.fromkeys([found.cue, found.reached, *found.stored]))
        steps["drift"] = course.recall(rows, _hopfield("hebb"), clamp=False, cued=2, watch=1)
    if jobs["rbm"].result:
        fewer = {"data": course.training() | {"test_rows": 2000}} if course.data.test_rows > 2000 else {}
        effort = {"chains": 100, "temperatures": 3000}
        steps["likelihood"] = _bound("likelihood", model=course.name("rbm"), **fewer, **effort)
    if jobs["clean_sign_layers"].result:
        cues = {"data": course.select(rows=course.some(course.unrolled)), "damage": {"type": "mask"}}
        steps["clean_sign_layers_cued"] = {"kind": "apply", "model": course.name("clean_sign_layers"), **cues}
    return course.named(steps)


def drift(jobs: Mapping[str, Job]) -> Drift | None:
    return clearest_drift(jobs["free_hebb"].children())


def _classifiers(course: Course) -> dict[str, Spec]:
    def exemplar(memory: Spec, **fields: Any) -> Spec:
        return course.classify({"type": "exemplar", "memory": memory}, **fields)

    rbf, code = {"type": "svm", "kernel": "rbf"}, {"type": "pca", "components": 30 if course.large else 12}
    # Where the test rows come out of the selection, all but about one of each class are held out.
    held_out = {"test_rows": course.data.rows - len(course.data.classes)}
    one_each = course.select(**({"per_class": 1} if course.data.test_rows else held_out))
    black_and_white = course.training() | {"binarize": "threshold"}
    return {
        "linear_svm": course.classify({"type": "svm", "kernel": "linear", "C": 1}),
        "rbf_svm": course.classify(rbf | {"C": 1, "gamma": "auto"}),
        "classroom_svm": course.classify(rbf | {"C": 1000, "gamma": 0.01}),
        "svm_search": course.classify(rbf, data=course.searched(), search="auto", folds=_FOLDS),
        "1_neighbour": course.classify({"type": "knn", "k": 1}),
        "binary_neighbour": course.classify({"type": "knn", "k": 1}, data=black_and_white),
        "3_neighbours": course.classify({"type": "knn", "k": 3}),
        "pca_plane": course.represent({"type": "pca", "components": 2}),
        "pca": course.represent(code),
        "neighbours_in_pca": course.classify({"type": "knn", "k": 3}, features=code),
        "hebb_exemplar": exemplar(_hopfield("hebb"), data=one_each),
        "projection_exemplar": exemplar(_hopfield("projection"), data=one_each),
        "nearest_exemplar": exemplar({"type": "nearest"}, data=one_each),
        "dense_exemplar": exemplar({"type": "dense"}),
    }


def _margin(course: Course) -> dict[str, Spec]:
    counts = dict(zip(course.data.classes, course.data.counts, strict=True))
    held_out = max(sum(counts[label] for label in course.pair) - 2 * _FEW, 2)
    few = {"per_class": _FEW} if course.data.test_rows else {"test_rows": held_out}
    data = course.select(classes=course.pair, **few)
    svm = course.classify({"type": "svm", "kernel": "linear", "C": 10_000}, data=data)
    perceptron = course.classify({"type": "perceptron"}, data=data)
    seeds = {"seed": list(range(course.seed, course.seed + 10))}
    return {
        "hard_margin": svm,
        "hard_margins": {"kind": "sweep", "base": svm, "grid": seeds},
        "perceptrons": {"kind": "sweep", "base": perceptron, "grid": seeds},
    }


def _memories(course: Course) -> dict[str, Spec]:
    hebb, ten = _hopfield("hebb"), course.select(rows=course.some(10))
    four = {"name": "random", "rows": 1, "features": 4}
    counts = {"data.rows": [*map(course.some, course.counts)]}
    free = course.recall(10, hebb, clamp=False, watch=10)
    undamaged = {"models": ["projection"], "loads": [0.95], "damage": {"type": "none"}}
    return {
        "four_pixels": course.recall(1, hebb, data=four, seed=_TWO_BY_TWO_SEED),
        **{f"hebb_{count}": course.recall(count, hebb) for count in (1, 2, 3)},
        "hebb_10": course.recall(10, hebb, explain=True),
        "free_hebb": {
            "kind": "sweep",
            "base": free,
            "grid": {"data.rows": [*map(course.some, range(3, 11))]},
        },
        "separability": _bound("separability", data=ten),
        "hebb_capacity": _bound("capacity", rule="hebb", neurons=course.data.features),
        "projection_10": course.recall(10, _hopfield("projection")),
        "rules": {"kind": "sweep", "base": course.recall(10, hebb), "grid": {"model.rule": RULES} | counts},
        "dense_memory": {"kind": "sweep", "base": course.recall(10, {"type": "dense"}), "grid": counts},
        "random_patterns": {"kind": "capacity", "neurons": 200, "trials": 5},
        "undamaged_patterns": {"kind": "capacity", "neurons": 200, "trials": 2, **undamaged},
    }


def _networks(course: Course) -> dict[str, Spec]:
    width = 256 if course.large else 128
    signs = {"type": "sign_network", "layers": [width] * 4}
    rbm = {"type": "rbm", "hidden": 256 if course.large else 32}
    return {
        "rbm": course.represent(rbm | {"epochs": course.rbm_epochs}),
        "rbm_memory": course.recall(10, rbm | {"epochs": 1000}),
        "sign_layers": course.recall(course.unrolled, signs),
        "clean_sign_layers": course.recall(course.unrolled, signs, damage={"type": "none"}),
        "sigmoid_network": course.classify(
            {"type": "mlp", "layers": [500, 300] if course.large else [128, 64]}
        ),
    }


def _hopfield(rule: str) -> Spec:
    return {"type": "hopfield", "rule": rule}


def _bound(type: str, **fields: Any) -> Spec:
    return {"kind": "bound", "bound": {"type": type, **fields}}
