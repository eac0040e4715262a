"""Changes to a failed recall job, run within a small budget of work."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from attractor.records.result import Remedy
from attractor.specs.damage import Downscale, Erase, Flip, Mask, Noise
from attractor.specs.dotted import with_changes
from attractor.specs.memories import Dense, Hopfield, Nearest, Softmax
from attractor.specs.recall import Recall
from attractor_worker.data.arrays import Array
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.recall.attempt import Attempt, attempt
from attractor_worker.models.protocols import Ending

BUDGET = 4e10  # Operations: a few tenths of a second.
MOST_CUES = 256
SAMPLE = 64  # The patterns that are cued again, where a job has more cues than that.
_MOST_LISTED = 1000  # Row numbers in one remedy.


@dataclass
class Budget:
    left: float = BUDGET
    passed_over: list[str] = field(default_factory=list)

    def affords(self, cost: float) -> bool:
        """If so, the cost is spent."""
        if cost > self.left:
            return False
        self.left -= cost
        return True

    def affords_attempt(self, spec: Recall, tried: Attempt) -> bool:
        sizes = tried.selection.sizes
        cues = min(spec.cued or sizes.rows, sizes.rows) * spec.trials
        recall = cues * spec.model.answer_cost(sizes)
        return self.affords(100.0 * sizes.rows * sizes.features + spec.model.training_cost(sizes) + recall)


def smaller(tried: Attempt) -> Recall:
    """The job with no paths, and with fewer cues if it has many."""
    fewer = {"trials": 1, "cued": min(len(tried.originals), SAMPLE)}
    return tried.spec.model_copy(update={"watch": 0} | (fewer if len(tried.exact) > MOST_CUES else {}))


def remedies(
    tried: Attempt, causes: set[str], distinct: Array, budget: Budget, context: Context
) -> list[Remedy]:
    """Best first. `distinct` are the positions of the stored patterns that copy no earlier one."""
    found: list[Remedy] = []
    base, sample = smaller(tried).model_dump(), None
    enough = 2  # Remedies that recall every cue, after which no more are tried.
    if len(tried.exact) > MOST_CUES:
        enough = 1
        failed = tried.sources[~tried.exact].unique()
        sample = failed[:: -(-len(failed) // SAMPLE)]
    for description, changes in _candidates(tried, causes, distinct):
        if sum(remedy.metrics["exact"] == remedy.metrics["cues"] for remedy in found) >= enough:
            break
        spec, selection = Recall.model_validate(with_changes(base, changes)), tried.selection
        if "data.rows" in changes:
            rows = changes["data.rows"]
            kept = np.arange(rows) if isinstance(rows, int) else distinct[: len(rows)]
            selection = replace(selection, train=selection.train.take(kept))
        if not budget.affords_attempt(spec, tried):
            budget.passed_over.append(description)
            continue
        again = attempt(spec, selection, context, None if "data.rows" in changes else sample)
        metrics = {"cues": len(again.exact), **again.comparison.metrics(), "exact": int(again.exact.sum())}
        found.append(Remedy(description=description, changes=changes, metrics=metrics))
    return sorted(found, key=lambda remedy: -remedy.metrics["exact"] / remedy.metrics["cues"])


def _candidates(tried: Attempt, causes: set[str], distinct: Array) -> Iterator[tuple[str, dict[str, Any]]]:
    """The least change first: a setting, then a stronger memory, then an easier task."""
    spec, model, rows = tried.spec, tried.spec.model, tried.selection.train.index
    if causes != {"ambiguous"}:
        if getattr(model, "temperature", 0):
            yield "zero temperature", {"model.temperature": 0.0}
        if isinstance(model, Hopfield) and model.rule in ("hebb", "clipped", "storkey"):
            yield "the projection rule", {"model.rule": "projection"}
        if not spec.clamp and tried.cues.known is not None:
            yield "the known values clamped", {"clamp": True}
        cycles = (tried.recall.endings == Ending.CYCLE).sum()
        if getattr(model, "update", None) == "sync" and 4 * cycles >= (~tried.exact).sum():
            yield "asynchronous updates", {"model.update": "async"}
        if "duplicates" in causes and len(distinct) <= _MOST_LISTED and spec.data.name != "random":
            yield "each pattern stored once", {"data.rows": rows[distinct].tolist()}
        yield from _stronger_memories(tried, causes)

    match spec.damage:
        case Mask(fraction=fraction) | Erase(fraction=fraction) | Flip(fraction=fraction) if fraction:
            yield "half the damage", {"damage.fraction": fraction / 2}
        case Noise(sigma=sigma) if sigma:
            yield "half the noise", {"damage.sigma": sigma / 2}
        case Downscale(factor=factor) if factor > 1:
            yield "smaller blocks", {"damage.factor": factor // 2}
    if causes & {"load", "basin"} and (half := len(distinct) // 2):
        if not isinstance(spec.data.rows, list):
            yield "half the patterns", {"data.rows": len(rows) // 2}
        elif half <= _MOST_LISTED:
            yield "half the patterns", {"data.rows": rows[distinct[:half]].tolist()}


def _stronger_memories(tried: Attempt, causes: set[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    model = tried.spec.model
    if tried.coder.coding not in ("spin", "bit"):
        if not isinstance(model, Nearest) and model != Softmax():
            yield "the softmax memory with its defaults", {"model": {"type": "softmax"}}
        return
    if model != Dense():
        yield "a dense memory with exponential energy", {"model": {"type": "dense", "energy": "exponential"}}
    if isinstance(model, Hopfield) and model.rule != "denoising" and "separability" not in causes:
        yield "the denoising rule", {"model.rule": "denoising"}
    elif not isinstance(model, Hopfield | Dense):
        yield "a Hopfield network with the projection rule", {"model": {"type": "hopfield"}}
