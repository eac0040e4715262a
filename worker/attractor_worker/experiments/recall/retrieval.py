"""Store, damage, recall: the part of a recall job that remedies and capacity trials run too."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from attractor.plan.builtin import random_record
from attractor.records.result import Metrics
from attractor.specs.base import MemorySpec
from attractor.specs.data import Data
from attractor.specs.recall import Recall
from attractor_models import protocols
from attractor_models.preprocessing.coder import Coder
from attractor_models.preprocessing.comparison import Comparison, compare
from attractor_models.preprocessing.damage import corrupter
from attractor_models.protocols import Ending, KnowsFixedPoints, Memory
from attractor_models.registry import build
from attractor_models.run import Cues, Run
from attractor_models.search import Patterns, search_of
from attractor_worker.data.builtin import random_patterns
from attractor_worker.data.rows import Rows
from attractor_worker.data.selection import Selection
from attractor_worker.experiments.context import Context

_STABILITY_TERMS = 1e10  # Spent on stored patterns that no cue was made from.


@dataclass(frozen=True, kw_only=True)
class Retrieval:
    """With n rows cued, cue k was made from row k mod n of `originals`."""

    spec: Recall
    selection: Selection
    coder: Coder
    model: Memory
    patterns: Tensor  # (P, N)
    originals: Tensor  # (n, N)
    cues: Cues  # (C, N)
    recall: protocols.Recall
    comparison: Comparison

    @cached_property
    def sources(self) -> Tensor:
        return torch.arange(len(self.cues.values), device=self.patterns.device) % len(self.originals)

    @cached_property
    def exact(self) -> Tensor:
        """A cycle that passes through the pattern has not recalled it."""
        return self.comparison.same & (self.recall.endings != Ending.CYCLE)

    @cached_property
    def search(self) -> Patterns:
        return search_of(self.model, self.patterns)

    @property
    def exact_rate(self) -> float:
        return int(self.exact.sum()) / len(self.exact)

    def metrics(self) -> Metrics:
        return {"cues": len(self.exact), **self.comparison._replace(same=self.exact).metrics()}

    def unharmed(self) -> bool:
        """Whether the damage left every cue whole."""
        if self.cues.known is not None:
            return bool(self.cues.known[0].all())  # Every cue has as many values hidden.
        return all(
            torch.equal(trial, self.originals) for trial in self.cues.values.split(len(self.originals))
        )

    def stable(self, run: Run) -> Tensor:
        """Which of the first stored patterns stay as they are: those cued, and more if that is cheap."""
        cued = len(self.originals) if self.spec.cues == "stored" else 1
        patterns = self.patterns[: max(cued, int(_STABILITY_TERMS / self.patterns.numel()))]
        if isinstance(self.model, KnowsFixedPoints):
            return self.model.are_fixed(patterns, run)
        found = self.model.recall(Cues(patterns), run, clamp=False)
        return compare(found.states, patterns, self.coder).same & (found.endings != Ending.CYCLE)


def retrieve(
    spec: Recall,
    selection: Selection,
    context: Context,
    cued: Tensor | None = None,
    stored: Retrieval | None = None,
) -> Retrieval:
    """`cued` names the stored patterns to make cues from, in place of the first few.

    `stored` is an earlier retrieval whose memory learned what this one would, and is used again.
    """
    run = context.run
    model = with_settings(stored.model, spec.model) if stored else build(spec.model)
    with context.timed("data"):
        if stored:
            coder, patterns = stored.coder, stored.patterns
        else:
            coder = Coder.fit(selection.record, selection.train.x, spec.data, model.coding)
            patterns = coder.encode(selection.train.x, run.part("train rows"))
        if spec.cues == "test" and selection.test:
            originals = coder.encode(selection.test.x[: spec.cued], run.part("test rows"))
        else:
            originals = patterns[: spec.cued] if cued is None else patterns[cued]
        corrupt = corrupter(spec.damage, coder, run.device)
        repeated = originals.repeat(spec.trials, 1) if spec.trials > 1 else originals
        cues = corrupt(repeated, run.part("damage").generator())

    sizes = selection.sizes
    training = spec.model.training_cost(sizes)
    share = training / (training + len(repeated) * spec.model.answer_cost(sizes))
    if not stored:
        with context.timed("store"):
            model.store(patterns, replace(run.part("store", 0, share), corrupt=corrupt))
    with context.timed("recall"):
        watch = min(spec.watch, len(repeated))
        found = model.recall(cues, run.part("recall", share, 1), clamp=spec.clamp, watch=watch)
    return Retrieval(
        spec=spec,
        selection=selection,
        coder=coder,
        model=model,
        patterns=patterns,
        originals=originals,
        cues=cues,
        recall=found,
        comparison=compare(found.states, repeated, coder),
    )


def with_settings(memory: Memory, spec: MemorySpec) -> Memory:
    """The same stored memory, with those of the spec's fields that only say how it recalls."""
    changed = copy.copy(memory)
    for name in spec.recall_settings:
        setattr(changed, name, getattr(spec, name))
    return changed


def retrieve_random(
    spec: Recall, rows: int, features: int, shape: tuple[int, ...] | None, context: Context
) -> Retrieval:
    """The same model and damage on independent fair patterns."""
    data = Data(name="random", rows=rows, features=features, scale="none")
    record = random_record(data).model_copy(update={"shape": shape})
    x = random_patterns(rows, features, context.run.part("random").seed).x
    selection = Selection(record, data, Rows(x, None, np.arange(rows)), None, [])
    return retrieve(spec.model_copy(update={"data": data}), selection, context)
