"""A search as the list of plain `classify` specs that it chooses among."""

from itertools import product
from typing import Any, NamedTuple

from attractor.errors import InvalidInput
from attractor.specs.base import Sizes
from attractor.specs.classify import Classify, Grid, Metric
from attractor.specs.dotted import with_changes
from attractor.specs.parse import parse

_RARE = 0.2  # A class is rare if it has under this share of the rows of the commonest.


class Candidate(NamedTuple):
    changes: dict[str, Any]
    spec: Classify

    def refusal(self, error: InvalidInput) -> InvalidInput:
        return _blame(self.changes, error)


def main_metric(spec: Classify, sizes: Sizes) -> Metric:
    """Accuracy hardly notices whether a rare class is found. Under a threshold, only the ranking matters."""
    if spec.threshold:
        return spec.metric or "roc_auc"
    counts = [count for count in sizes.counts or () if count]
    return spec.metric or (
        "balanced_accuracy" if counts and min(counts) < _RARE * max(counts) else "accuracy"
    )


def search_grid(spec: Classify, metric: Metric, sizes: Sizes, scale: float = 1.0) -> Grid:
    """`sizes` are of a fold's training rows. `scale` is what gamma="scale" comes to on the model's inputs."""
    if spec.search != "auto":
        return spec.search if isinstance(spec.search, dict) else {}
    if not (grid := spec.model.search_range(sizes, scale, metric != "accuracy")):
        message = f'`auto` has no range for {spec.model.type}. List values, as in {{"model.FIELD": [...]}}.'
        raise InvalidInput(message, field="search")
    return grid


def candidates(spec: Classify, grid: Grid) -> list[Candidate]:
    """One for each combination. Their `data` says how to scale, and leaves the selection to `spec`."""
    base = spec.model_dump(mode="json", include={"kind", "model", "features", "metric", "threshold"})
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
