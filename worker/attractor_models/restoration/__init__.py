"""Recall from cues of unknown origin: matching, occlusion detection and alignment around a memory."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from attractor.display.words import counted
from attractor.specs.damage import DamageSpec
from attractor_models.preprocessing.coder import Coder
from attractor_models.preprocessing.comparison import compare
from attractor_models.preprocessing.conform import Conversion
from attractor_models.preprocessing.damage import corrupter
from attractor_models.preprocessing.examples import Examples, Log
from attractor_models.preprocessing.framing.reframing import Reframed, reframe
from attractor_models.protocols import Encoder, Ending, Memory, Recall
from attractor_models.restoration.alignment import MOST_VALUES, Aligner
from attractor_models.restoration.matcher import NONE, Matcher, Matches
from attractor_models.restoration.occlusion import mark_occlusions
from attractor_models.restoration.ranking import own_search
from attractor_models.run import Cues, Run
from attractor_models.trained import Trained


class Restoration(NamedTuple):
    cues: Cues  # With occlusions marked.
    matches: Matches | None  # None if the model keeps no patterns.
    recall: Recall
    watched: Recall
    reached: Tensor | None  # Whether each cue ended on its match.
    restored: Tensor  # Whether its recall is the answer, rather than the cue itself.
    before: Tensor
    after: Tensor


def frame_rows(
    trained: Trained, rows: Examples, conversion: Conversion, log: Log, run: Run, *, aligns: bool
) -> Reframed:
    """Brings pictures to the training framing. If it `aligns`, the stored patterns choose among framings."""
    if not aligns:
        return reframe(rows, conversion, log, run)
    judge, search = None, trained.search if trained.coder.record.shape else None
    # A model that also encodes is meant for rows that it never stored, so its patterns are no guide.
    if search and search.rows.numel() <= MOST_VALUES and not isinstance(trained.model, Encoder):
        judge = Aligner(Matcher(search, trained.coder), rows, run)
    return reframe(rows, conversion, log, run, are_cues=True, judge=judge)


def cues_of(rows: Examples, coder: Coder, log: Log, run: Run, damage: DamageSpec | None = None) -> Cues:
    cues = Cues(coder.encode(rows.x, run))
    if damage:
        cues = corrupter(damage, coder, run.device)(cues.values, run.part("damage").generator())
    unknown = np.isnan(rows.x) if rows.unknown is None else np.isnan(rows.x) | rows.unknown
    is_spins = coder.binarize and coder.record.scale == (-1, 1)
    if is_spins and (rows.x == 0).any() and (unknown | np.isin(rows.x, (-1, 0, 1))).all():
        log.note("Among values of -1 and +1, each 0 was taken as unknown.")
        unknown = unknown | (rows.x == 0)
    if not unknown.any():
        if rows.unknown is not None:
            log.warn("No pixel was marked as unknown. Check the colour in `unknown`, or the mask.")
        return cues
    known = torch.tensor(~unknown[:, coder.source], device=run.device)
    known = known if cues.known is None else known & cues.known
    return Cues(cues.values * known, known)


def recall_alone(
    memory: Memory, cues: Cues, run: Run, *, clamp: bool, watch: int = 0
) -> tuple[Recall, Recall]:
    """The recall of all cues, and that of the watched ones. A cue with nothing unknown is never clamped."""
    recall = memory.recall(cues, run.part("all", 0, 0.9), clamp=clamp, watch=min(watch, len(cues.values)))
    if cues.known is None or not clamp or not (whole := cues.known.all(1)).any():
        return recall, recall
    free = memory.recall(Cues(cues.values[whole]), run.part("whole", 0.9, 1), clamp=False)
    merged = {
        name: getattr(recall, name).index_put((whole,), getattr(free, name))
        for name in ("states", "endings", "steps")
    }
    return replace(recall, **merged), recall


def match(
    trained: Trained, cues: Cues, log: Log, run: Run, occlusions: bool = True
) -> tuple[Cues, Matches | None]:
    """Matches cues by distance, or by cosine if the memory does. It can also mark occluded pixels unknown."""
    if not trained.search:
        return cues, None
    own = own_search(trained)
    # Among patterns of one length the dot product ranks as distance does, so its search can be shared.
    is_even = own.similarity == "dot" and cues.known is None and own.lengths.min() > 0.995 * own.lengths.max()
    matcher = Matcher(own if is_even or own.similarity == "cosine" else trained.search, trained.coder)
    matches = matcher.match(cues, run.part("as given", 0, 0.3))
    if occlusions and trained.coder.record.shape and cues.known is None:
        return mark_occlusions(cues, matches, matcher, log, run.part("blots", 0.3, 1))
    return cues, matches


def restore(
    trained: Trained,
    cues: Cues,
    log: Log,
    run: Run,
    *,
    clamp: bool,
    watch: int = 0,
    is_trial: bool = False,
    matching: bool = True,
) -> Restoration:
    """Matches and recalls the cues. One that resembles no stored pattern comes back unchanged.

    `is_trial` says that the job damaged the cues itself, so no occlusions are looked for.
    """
    coder, patterns, matches, reached = trained.coder, trained.patterns, None, None
    are_pairs = trained.association != "auto"
    # A model that learns a distribution completes rows that it never stored. A memory does not.
    generalises = isinstance(trained.model, Encoder)
    if matching:
        cues, matches = match(
            trained, cues, log, run.part("match", 0, 0.5), occlusions=clamp and not is_trial
        )
    recall, watched = recall_alone(
        trained.model, cues, run.part("recall", 0.5, 0.9), clamp=clamp, watch=watch
    )

    restored = torch.ones(len(cues.values), dtype=torch.bool, device=run.device)
    if patterns is not None and matches:
        # A trial, or a watched cue, shows what the clamp itself does.
        if cues.known is not None and clamp and not (is_trial or watch or generalises or are_pairs):
            recall = _released(trained, patterns, recall, matches, log, run.part("release", 0.9, 1))
        is_known, targets = matches.verdict != NONE, trained.model.targets if are_pairs else patterns
        reached = is_known & _has_reached(recall, targets, matches.nearest, trained.answer_coder)
        restored = restored if generalises or are_pairs else is_known
        if are_pairs and (strangers := int((~is_known).sum())):
            log.warn(f"No stored key matches {counted(strangers, 'cue')}, whose answer is only a guess.")
    if strangers := int((~restored).sum()):
        hint = "" if cues.known is not None else " If parts of a cue are missing, mark them with `unknown`."
        log.warn(f"No stored pattern matches {counted(strangers, 'cue')}, which came back unchanged.{hint}")
    before = coder.filled(cues)
    after = recall.states if are_pairs else torch.where(restored[:, None], recall.states, before)
    return Restoration(cues, matches, recall, watched, reached, restored, before, after)


def _released(
    trained: Trained, patterns: Tensor, recall: Recall, matches: Matches, log: Log, run: Run
) -> Recall:
    """Recalls again without the clamp where that reaches the match, since known values can be wrong too."""
    stuck = (matches.matched & ~_has_reached(recall, patterns, matches.nearest, trained.coder)).nonzero()[
        :, 0
    ]
    if not len(stuck):
        return recall
    free: Recall = trained.model.recall(Cues(recall.states[stuck]), run, clamp=False)
    arrived = _has_reached(free, patterns, matches.nearest[stuck], trained.coder)
    which = (stuck[arrived],)
    if count := int(arrived.sum()):
        log.note(f"In {counted(count, 'cue')}, known values that differ from the match were corrected too.")
    return replace(
        recall,
        states=recall.states.index_put(which, free.states[arrived]),
        endings=recall.endings.index_put(which, free.endings[arrived]),
        steps=recall.steps.index_put(which, free.steps[arrived], accumulate=True),
    )


def _has_reached(recall: Recall, patterns: Tensor, nearest: Tensor, coder: Coder) -> Tensor:
    return compare(recall.states, patterns, coder, nearest).same & (recall.endings != Ending.CYCLE)
