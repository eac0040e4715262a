"""Changes to a failed recall job, run within a small budget of work."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from attractor.records.result import Remedy
from attractor.specs.base import Sizes
from attractor.specs.damage import Downscale, Erase, Flip, Mask, Noise
from attractor.specs.dotted import with_changes
from attractor.specs.recall import Recall
from attractor_models.protocols import ModelError
from attractor_worker.data.arrays import Array
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.recall.retrieval import Retrieval, retrieve

BUDGET = 4e10  # In operations. It comes to a few tenths of a second.
MOST_CUES = 256
SAMPLE = 64  # The patterns that are cued again, where a job has more cues than that.
_MOST_LISTED = 1000  # The most row numbers that one remedy lists.


@dataclass
class Budget:
    left: float = BUDGET
    passed_over: list[str] = field(default_factory=list)

    def affords(self, cost: float) -> bool:
        """Whether the budget covers this cost. If it does, the cost is deducted."""
        if cost > self.left:
            return False
        self.left -= cost
        return True

    def affords_attempt(self, spec: Recall, sizes: Sizes, *, stores: bool = True) -> bool:
        cues = min(spec.cued or sizes.rows, sizes.rows) * spec.trials
        storing = 100.0 * sizes.rows * sizes.features + spec.model.training_cost(sizes) if stores else 0.0
        return self.affords(storing + cues * spec.model.answer_cost(sizes))


class Remedies(NamedTuple):
    """Those that were run, best first.

    `sampled`: they were cued from patterns that failed, unless they change which patterns are stored.
    `before`: the share of those patterns' cues that the job itself recalled.
    """

    tested: list[Remedy]
    sampled: bool
    before: float


def smaller(retrieval: Retrieval) -> Recall:
    """The job with no paths, and with fewer cues if it has many."""
    cued = min(len(retrieval.originals), SAMPLE)
    fewer = {"trials": SAMPLE // cued, "cued": cued}
    return retrieval.spec.model_copy(
        update={"watch": 0} | (fewer if len(retrieval.exact) > MOST_CUES else {})
    )


def remedies(
    retrieval: Retrieval, causes: set[str], distinct: Array, budget: Budget, context: Context
) -> Remedies:
    """`distinct` are the positions of the stored patterns that copy no earlier one."""
    found: list[Remedy] = []
    base, sample, before = smaller(retrieval).model_dump(), None, retrieval.exact_rate
    enough = 2  # Remedies that recall every cue, after which no more are tried.
    if len(retrieval.exact) > MOST_CUES:
        enough = 1
        failed = retrieval.sources[~retrieval.exact].unique()
        sample = failed[:: -(-len(failed) // SAMPLE)]
        before = float(retrieval.exact.view(retrieval.spec.trials, -1)[:, sample].double().mean())
    for description, changes in _candidates(retrieval, causes, distinct):
        if sum(remedy.metrics["exact_rate"] == 1 for remedy in found) >= enough:
            break
        spec, selection = Recall.model_validate(with_changes(base, changes)), retrieval.selection
        if "data.rows" in changes:
            rows = changes["data.rows"]
            kept = np.arange(rows) if isinstance(rows, int) else distinct[: len(rows)]
            selection = replace(selection, train=selection.train.take(kept))
        stored = retrieval if all(_keeps_the_memory(retrieval, name) for name in changes) else None
        if not budget.affords_attempt(spec, selection.sizes, stores=stored is None):
            budget.passed_over.append(description)
            continue
        try:
            again = retrieve(spec, selection, context, None if "data.rows" in changes else sample, stored)
        except ModelError:  # Such as PCA with fewer patterns than components. That is no remedy.
            continue
        found.append(Remedy(description=description, changes=changes, metrics=again.metrics()))
    found.sort(key=lambda remedy: -remedy.metrics["exact_rate"])
    return Remedies(found, sample is not None, before)


def _keeps_the_memory(retrieval: Retrieval, field: str) -> bool:
    """Whether a job with this field changed would store the same memory."""
    if field.startswith("damage."):
        return retrieval.spec.model.stores_directly()
    return field == "clamp" or field.removeprefix("model.") in retrieval.spec.model.recall_settings


def _candidates(
    retrieval: Retrieval, causes: set[str], distinct: Array
) -> Iterator[tuple[str, dict[str, Any]]]:
    """The least change first: a setting, then a stronger memory, then an easier task."""
    spec, model = retrieval.spec, retrieval.spec.model
    yield from model.other_settings(causes)
    if causes != {"ambiguous"}:
        if not spec.clamp and retrieval.cues.known is not None:
            yield "the known values clamped", {"clamp": True}
        if "duplicates" in causes and len(distinct) <= _MOST_LISTED and spec.data.name != "random":
            yield "each pattern stored once", _only(retrieval, distinct)
        binary = retrieval.coder.coding in ("spin", "bit")
        yield from model.stronger_memories(causes, retrieval.coder.binarize if binary else None)

    match spec.damage:
        case Mask(fraction=fraction) | Erase(fraction=fraction) | Flip(fraction=fraction) if fraction:
            yield "half the damage", {"damage.fraction": fraction / 2}
        case Noise(sigma=sigma) if sigma:
            yield "half the noise", {"damage.sigma": sigma / 2}
        case Downscale(factor=factor) if factor > 1:
            yield "smaller blocks", {"damage.factor": factor // 2}
    if causes & {"load", "basin"} and (half := len(distinct) // 2):
        if spec.data.name == "random" or not (isinstance(spec.data.rows, list) or spec.data.sample):
            yield "half the patterns", {"data.rows": len(retrieval.patterns) // 2}
        elif half <= _MOST_LISTED:
            yield "half the patterns", _only(retrieval, distinct[:half])


def _only(retrieval: Retrieval, positions: Array) -> dict[str, Any]:
    """The changes that store only these of the patterns."""
    rows = {"data.rows": retrieval.selection.train.index[positions].tolist()}
    return rows | {"data.sample": False} if retrieval.spec.data.sample else rows
