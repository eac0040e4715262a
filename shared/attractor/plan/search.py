"""A search as the list of plain `classify` specs that it chooses among."""

from itertools import product
from typing import Any, NamedTuple

from attractor.errors import InvalidInput
from attractor.specs.base import Sizes
from attractor.specs.classifiers import KNN, SVM, Kernel
from attractor.specs.classify import Classify, Grid, Metric
from attractor.specs.dotted import with_changes
from attractor.specs.parse import parse

_RARE = 0.2  # A class is rare if it has under this share of the rows of the commonest.
_OTHER_RANGES: dict[str, Grid] = {
    "perceptron": {"model.epochs": [1, 3, 10, 30, 100]},
    "mlp": {"model.dropout": [0.0, 0.2], "model.learning_rate": [0.001, 0.003, 0.01]},
}


class Candidate(NamedTuple):
    changes: dict[str, Any]
    spec: Classify

    def refusal(self, error: InvalidInput) -> InvalidInput:
        return _blame(self.changes, error)


def main_metric(spec: Classify, sizes: Sizes) -> Metric:
    """Accuracy hardly notices whether a rare class is found."""
    counts = [count for count in sizes.counts or () if count]
    return spec.metric or (
        "balanced_accuracy" if counts and min(counts) < _RARE * max(counts) else "accuracy"
    )


def search_grid(spec: Classify, metric: Metric, sizes: Sizes, scale: float = 1.0) -> Grid:
    """`sizes` are of a fold's training rows. `scale` is what gamma="scale" comes to on the model's inputs."""
    if spec.search != "auto":
        return spec.search if isinstance(spec.search, dict) else {}
    if isinstance(spec.model, SVM):
        is_weighed = metric != "accuracy" and not spec.model.class_weight
        return _svm_range(spec.model, scale) | (
            {"model.class_weight": [None, "balanced"]} if is_weighed else {}
        )
    if isinstance(spec.model, KNN):
        neighbours = [k for k in (1, 3, 5, 9, 15, 25, 45) if k <= sizes.rows]
        return {"model.k": [*neighbours], "model.weights": ["uniform", "distance"]}
    if spec.model.type not in _OTHER_RANGES:
        message = f'`auto` has no range for {spec.model.type}. List values, as in {{"model.memory": [...]}}.'
        raise InvalidInput(message, field="search")
    return _OTHER_RANGES[spec.model.type]


def _svm_range(model: SVM, scale: float) -> Grid:
    """Smoother models come first, and so win ties."""
    kernel = Kernel(type=model.kernel) if isinstance(model.kernel, str) else model.kernel
    if kernel.type == "linear":
        return {"model.C": [0.001, 0.01, 0.1, 1.0, 10.0, 100.0]}
    grid: Grid = {"model.C": [0.1, 1.0, 10.0, 100.0, 1000.0]}
    if kernel.type == "poly" and not isinstance(model.kernel, Kernel):
        return grid | {"model.degree": [2, 3, 4], "model.coef0": [0.0, 1.0]}
    if any(part.gamma is None and part.type in ("rbf", "poly", "sigmoid") for part in kernel.parts()):
        grid["model.gamma"] = [
            float(f"{min(scale * 2.0**power, 1e12):.3g}") for power in (-5, -3, -1, 0, 1, 3)
        ]
    if kernel.type == "sum" and len(kernel.terms) > 1:
        grid["model.kernel.terms.0.weight"] = [0.1, 1.0, 10.0]
    return grid


def candidates(spec: Classify, grid: Grid) -> list[Candidate]:
    """One for each combination. Their `data` says how to scale, and leaves the selection to `spec`."""
    base = spec.model_dump(mode="json", include={"kind", "model", "features", "metric"})
    base["data"] = spec.data.model_dump(include={"name", "scale", "binarize"})
    found = []
    for values in product(*grid.values()):
        changes = dict(zip(grid, values, strict=True))
        try:
            # A parent is set before its own fields, in whatever order they were listed.
            changed = parse(with_changes(base, dict(sorted(changes.items()))))
        except InvalidInput as error:
            raise _blame(changes, error) from None
        assert isinstance(changed, Classify)
        found.append(Candidate(changes, changed))
    return found


def _blame(changes: dict[str, Any], error: InvalidInput) -> InvalidInput:
    if not changes:
        return error
    setting = ", ".join(f"{field} = {value!r}" for field, value in changes.items())
    return InvalidInput(f"With {setting[:300]}: {error}", field="search")
