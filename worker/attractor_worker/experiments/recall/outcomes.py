"""What became of each cue.

A memory is judged by the values that it chose. Under the clamp those are only the hidden ones: a cue whose
hidden half is filled in from another stored pattern has reached that memory, whatever the other half is.
"""

import torch
from torch import Tensor

from attractor_models.preprocessing.comparison import (
    CYCLE,
    INVERSE,
    RIGHT,
    SPURIOUS,
    STEP_LIMIT,
    WRONG,
    compare,
)
from attractor_models.protocols import Ending
from attractor_models.run import Cues, Run, shared, take
from attractor_models.search import blocks
from attractor_worker.experiments.recall.retrieval import Retrieval


def outcomes(retrieval: Retrieval, run: Run) -> tuple[Tensor, Tensor]:
    """Each cue's index in OUTCOMES, and the stored pattern that it reached or else ended nearest to."""
    endings, nearest = retrieval.recall.endings, retrieval.sources.clone()
    kinds = torch.where(endings == Ending.STEP_LIMIT, STEP_LIMIT, SPURIOUS)
    kinds[endings == Ending.CYCLE] = CYCLE
    kinds[retrieval.exact] = RIGHT
    elsewhere = (~retrieval.exact | (retrieval.spec.cues == "test")).nonzero()[:, 0]
    if len(elsewhere):
        nearest[elsewhere] = retrieval.search.nearest(
            Cues(retrieval.recall.states.index_select(0, elsewhere)), run
        )

    failed = ((kinds == SPURIOUS) | (kinds == STEP_LIMIT)).nonzero()[:, 0]
    if not len(failed):
        return kinds, nearest
    answers = _chosen_values(retrieval, failed)
    reached = _equal(answers, nearest[failed], retrieval)
    if answers.known is not None and not reached.all():
        # The clamped values draw the whole state towards its own pattern, so search again without them.
        rest = (~reached).nonzero()[:, 0]
        matched, patterns = _matches(take(answers, rest), retrieval, run)
        reached[rest[matched]], nearest[failed[rest[matched]]] = True, patterns
    if retrieval.coder.coding in ("spin", "bit"):
        negatives = torch.add(*retrieval.coder.levels(failed.device)) - answers.values
        kinds[failed[_matches(Cues(negatives, answers.known), retrieval, run)[0]]] = INVERSE
    kinds[failed[reached]] = WRONG
    return kinds, nearest


def _chosen_values(retrieval: Retrieval, which: Tensor) -> Cues:
    """The final states of these cues. If a clamp held some values, `known` marks the others."""
    states, known = retrieval.recall.states.index_select(0, which), retrieval.cues.known
    if not retrieval.spec.clamp or known is None or known[0].all():
        return Cues(states)
    masks = shared(known)
    return Cues(states, ~masks if len(masks) == 1 else ~masks[which])


def _matches(answers: Cues, retrieval: Retrieval, run: Run) -> tuple[Tensor, Tensor]:
    """The positions of the answers that equal a stored pattern where they are known, and those patterns."""
    suspects = _suspects(answers, retrieval, run)
    if not len(suspects):
        return suspects, suspects
    values, known = take(answers, suspects)
    answers = Cues(values if known is None else values * known, known)
    patterns = retrieval.search.nearest(answers, run)
    same = _equal(answers, patterns, retrieval)
    return suspects[same], patterns[same]


def _suspects(answers: Cues, retrieval: Retrieval, run: Run) -> Tensor:
    """The answers that may match. A checksum clears nearly all binary ones without a search."""
    (count, width), masks = answers.values.shape, None if answers.known is None else shared(answers.known)
    if retrieval.coder.coding not in ("spin", "bit") or (masks is not None and len(masks) > 1):
        return torch.arange(count, device=run.device)
    largest = max(2, (1 << 23) // width)  # The sum stays exact in float32.
    key = torch.randint(largest, (width,), generator=run.generator(), device=run.device).float()
    key = key if masks is None else key * masks[0]
    return torch.isin(answers.values @ key, retrieval.patterns @ key).nonzero()[:, 0]


def _equal(answers: Cues, patterns: Tensor, retrieval: Retrieval) -> Tensor:
    """Whether each answer equals the stored pattern at its place in `patterns`, wherever it is known."""
    same = []
    for part in blocks(answers.values):
        (values, known), rows = take(answers, part), retrieval.patterns.index_select(0, patterns[part])
        same.append(
            compare(values if known is None else values.where(known, rows), rows, retrieval.coder).same
        )
    return torch.cat(same)
