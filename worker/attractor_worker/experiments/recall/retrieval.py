"""Store, damage, recall: the part of a recall job that remedies and capacity trials run too."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from attractor.plan.builtin import random_record
from attractor.records.result import Metrics
from attractor.specs.base import MemorySpec
from attractor.specs.data import Data
from attractor.specs.recall import Recall
from attractor_models import protocols
from attractor_models.building import build_memory
from attractor_models.memories.pairs import Pairs
from attractor_models.memories.stored_patterns import StoredPatterns
from attractor_models.preprocessing.coder import Coder
from attractor_models.preprocessing.comparison import compare
from attractor_models.preprocessing.damage import corrupter
from attractor_models.protocols import Ending, KnowsFixedPoints, Memory
from attractor_models.run import Cues, Run
from attractor_models.search import Patterns, search_of
from attractor_worker.data.builtin import random_patterns
from attractor_worker.data.rows import Rows
from attractor_worker.data.selection import Selection
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.recall.coding import coded, coded_targets, fit_coder
from attractor_worker.experiments.recall.success import Score, score

_STABILITY_TERMS = 1e10  # The operations spent on testing the stability of patterns that gave no cue.


@dataclass(frozen=True, kw_only=True)
class Retrieval:
    """With n rows cued, cue k was made from row k mod n of `originals`, and should give that of `expected`.

    Where patterns recall themselves, the targets are the patterns, and `target_coder` is `coder`.
    """

    spec: Recall
    selection: Selection
    coder: Coder
    model: Memory
    patterns: Tensor  # (P, N)
    originals: Tensor  # (n, N)
    cues: Cues  # (C, N)
    recall: protocols.Recall
    target_coder: Coder
    targets: Tensor  # (P, M)
    expected: Tensor  # (n, M)

    @cached_property
    def comparison(self) -> Score:
        return score(self.recall.states, self.expected, self.sources, self.target_coder, self.spec.success)

    @cached_property
    def sources(self) -> Tensor:
        return torch.arange(len(self.cues.values), device=self.patterns.device) % len(self.originals)

    @cached_property
    def exact(self) -> Tensor:
        """A cycle that passes through the pattern has not recalled it."""
        return self.comparison.same & (self.recall.endings != Ending.CYCLE)

    @property
    def succeeded(self) -> Tensor:
        return self.exact if self.spec.success == "exact" else self.comparison.succeeded

    @cached_property
    def search(self) -> Patterns:
        if isinstance(self.model, Pairs) and self.model.patterns is self.patterns:
            return search_of(self.model.memory, self.patterns)
        return search_of(self.model, self.patterns)

    @cached_property
    def of_targets(self) -> "Retrieval":
        """The same answers, seen as a recall of the targets from cues that held none of their values."""
        if self.spec.association == "auto":
            return self
        cues = Cues(self.recall.states)
        return replace(
            self, coder=self.target_coder, patterns=self.targets, originals=self.expected, cues=cues
        )

    @property
    def pattern_bytes(self) -> int:
        """What it takes to keep every pattern and target: a byte for a binary value, and else four."""
        values = self.patterns.numel() + (self.spec.association == "pairs") * self.targets.numel()
        return values * (1 if self.coder.coding in ("spin", "bit") else 4)

    @property
    def exact_rate(self) -> float:
        return int(self.exact.sum()) / len(self.exact)

    def metrics(self) -> Metrics:
        scored = self.comparison._replace(same=self.exact, succeeded=self.succeeded)
        return {"cues": len(self.exact), **scored.metrics()}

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
    model = with_settings(stored.model, spec.model) if stored else build_memory(spec.model, spec.association)
    with context.timed("data"):
        if stored:
            coder, patterns = stored.coder, stored.patterns
            target_coder, targets = stored.target_coder, stored.targets
        else:
            coder = target_coder = fit_coder(spec, selection, model)
            encode = partial(coded, coder) if isinstance(model, StoredPatterns) else coder.encode
            patterns = targets = encode(selection.train.x, run.part("train rows"))
            if spec.association == "pairs":
                target_coder, targets = coded_targets(spec, selection, model.coding, run.part("targets"))
        if spec.cues == "test" and selection.test:
            originals = coder.encode(selection.test.x[: spec.cued], run.part("test rows"))
        else:
            keys = patterns[:-1] if spec.association == "sequence" else patterns
            originals = keys[: spec.cued] if cued is None else keys[cued]
        corrupt = corrupter(spec.damage, coder, run.device)
        repeated = originals.repeat(spec.trials, 1) if spec.trials > 1 else originals
        cues = corrupt(repeated, run.part("damage").generator())

    sizes = selection.sizes
    training = spec.model.training_cost(sizes)
    share = training / (training + len(repeated) * spec.model.answer_cost(sizes))
    if not stored:
        with context.timed("store"):
            pairs = {"targets": targets} if spec.association == "pairs" else {}
            model.store(patterns, replace(run.part("store", 0, share), corrupt=corrupt), **pairs)
    targets = model.targets if isinstance(model, Pairs) else targets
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
        target_coder=target_coder,
        targets=targets,
        expected=originals if spec.association == "auto" else targets[: len(originals)],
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
    selection = random_selection(rows, features, shape, context.run)
    return retrieve(spec.model_copy(update={"data": selection.spec}), selection, context)


def random_selection(rows: int, features: int, shape: tuple[int, ...] | None, run: Run) -> Selection:
    data = Data(name="random", rows=rows, features=features, scale="none")
    record = random_record(data).model_copy(update={"shape": shape})
    x = random_patterns(rows, features, run.part("random").seed).x
    return Selection(record, data, Rows(x, None, np.arange(rows)), None, [])
