"""The trajectory of each watched cue, step by step, and the stored patterns that it passes."""

import json
from typing import Any

import torch
from torch import Tensor

from attractor_models.identities import row_numbers
from attractor_models.preprocessing.coder import Coder
from attractor_models.preprocessing.comparison import compare
from attractor_models.protocols import Ending, Recall
from attractor_models.run import Cues, Run
from attractor_models.trained import Trained
from attractor_worker.experiments.apply.matches import stored_labels, stored_names
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.recall import figures

_FOLLOWED = 12  # Memories whose overlap with a path is reported: those that lead at its start or its end.
_LISTED, _LISTED_VALUES = 60, 2**17  # The most stored patterns that a page is sent, and their most values.


def add_path(
    output: Output, trained: Trained, recall: Recall, cues: Cues, *, clamp: bool, is_reframed: bool
) -> None:
    """Adds the trajectories as arrays and figures, and the first one as JSON for the playground."""
    coder, path = trained.coder, recall.path
    assert path is not None
    frames = torch.cat([coder.filled(cues)[None], path[1:]])
    output.arrays["path"] = coder.in_own_units(frames.flatten(0, 1)).reshape(*path.shape[:2], -1)
    overlaps, names, shown = None, [], frames[:0, 0]
    if (patterns := trained.patterns) is not None:
        overlaps = figures.path_overlaps(path, cues.known, patterns, coder)
        followed = min(_FOLLOWED * path.shape[1], len(patterns))
        ranks = overlaps[[0, -1]].argsort(dim=2, stable=True).argsort(dim=2)
        memories = ranks.amax((0, 1)).topk(followed).indices.sort().values
        overlaps, names, shown = overlaps[..., memories], stored_names(trained, memories), patterns[memories]
        output.arrays["path_overlap"] = overlaps.cpu().numpy()
        output.arrays["path_memories"] = row_numbers(trained.extras, memories).cpu().numpy()
        output.arrays["memories"] = coder.in_own_units(shown)
    if recall.energy is not None:
        output.arrays["energy"] = recall.energy.cpu().numpy()
    output.figures |= figures.path_figures(recall, cues, coder, overlaps, names)
    about = {
        "energy": None if recall.energy is None else recall.energy[:, 0].nan_to_num().tolist(),
        "memories": names,
        "ending": _ending(trained, recall, None if cues.known is None or not clamp else cues.known[0]),
        "reframed": is_reframed,
    }
    output.files["path.json"] = _for_a_page(trained, frames[:, 0], shown, overlaps, about)


def add_association(
    output: Output, trained: Trained, cue: Cues, run: Run, *, clamp: bool, is_reframed: bool
) -> None:
    """What one cue leads to, as JSON for a page: its target, or the rest of the sequence.

    It is judged against what follows the stored key that is nearest to the cue.
    """
    assert trained.search and trained.patterns is not None
    coder, key = trained.answer_coder, trained.search.nearest(cue, run)
    start, targets = int(key), trained.model.targets
    if trained.association == "sequence":
        length = max(1, min(trained.rows - 1 - start, _LISTED))
        answers = trained.model.replay(cue, length, run, clamp=clamp)[0]
        frames, candidates = torch.cat([coder.filled(cue), answers]), trained.patterns
        outcomes = "derailed", "replayed"
    else:
        frames = answers = trained.model.recall(cue, run, clamp=clamp).states
        candidates, outcomes = targets, ("missed", "target")
    right = int(compare(answers, targets[start : start + len(answers)], coder).same.int().cumprod(0).sum())
    overlaps = figures.path_overlaps(frames[:, None], None, candidates, coder)
    memories = overlaps.amax((0, 1)).topk(min(_FOLLOWED, trained.rows)).indices.sort().values
    about = {
        "energy": None,
        "memories": stored_names(trained, memories),
        "ending": {"outcome": outcomes[right == len(answers)], "steps": right} | _identities(trained, key)[0],
        "reframed": is_reframed,
    }
    shown = candidates[memories]
    output.files["path.json"] = _for_a_page(trained, frames, shown, overlaps[..., memories], about)


def _for_a_page(
    trained: Trained, frames: Tensor, memories: Tensor, overlaps: Tensor | None, about: dict[str, Any]
) -> bytes:
    coder = trained.answer_coder
    pictures = {
        "shape": coder.record.shape,
        "scale": coder.record.scale,
        "path": _ink(frames, coder),
        "pictures": _ink(memories, coder),
        "overlap": [] if overlaps is None else overlaps[:, 0].double().round(decimals=4).tolist(),
        "stored": _stored(trained),
    }
    return json.dumps(pictures | about).encode()


def _ending(trained: Trained, recall: Recall, held: Tensor | None) -> dict[str, Any]:
    """Where the first cue ended, and the stored pattern there or nearby. `held` marks clamped values."""
    ending, state, coder = Ending(int(recall.endings[0])), recall.states[:1], trained.coder
    outcome = {Ending.CYCLE: "cycle", Ending.STEP_LIMIT: "moving"}.get(ending, "settled")
    steps = int(recall.steps[0])
    if trained.patterns is None or trained.search is None:
        return {"outcome": outcome, "steps": steps}
    patterns, search = trained.patterns, trained.search

    def nearest(values: Tensor, known: Tensor | None = None) -> tuple[Tensor, bool]:
        """The nearest stored pattern, and whether it equals the values wherever they are known."""
        which = search.nearest(
            Cues(values if known is None else values * known, known), Run(device=state.device)
        )
        seen = values if known is None else values.where(known, patterns[which])
        return which, bool(compare(seen, patterns[which], coder).same)

    candidates = {"stored": nearest(state)}
    if held is not None and not held.all():
        candidates["filled"] = nearest(state, ~held[None])
    if coder.coding in ("spin", "bit"):
        candidates["inverse"] = nearest(torch.add(*coder.levels(state.device)) - state)
    found = next((name for name, (_, same) in candidates.items() if same), None)
    if ending != Ending.CYCLE and found:
        outcome = found
    elif ending == Ending.SETTLED:
        outcome = "spurious"
    which = candidates.get(outcome, candidates["stored"])[0]
    overlap = float(compare(state, patterns[which], coder).overlap)
    return {"outcome": outcome, "steps": steps, "overlap": overlap, **_identities(trained, which)[0]}


def _stored(trained: Trained) -> list[dict[str, Any]]:
    """All the stored patterns, or else the first ones and the latest ones."""
    if (patterns := trained.patterns) is None:
        return []
    half = max(1, min(_LISTED, _LISTED_VALUES // patterns.shape[1]) // 2)
    every = torch.arange(len(patterns), device=patterns.device)
    which = torch.cat([every[:half], every[half:][-half:]])
    pictures = _ink(patterns[which], trained.coder)
    return [each | {"picture": ink} for each, ink in zip(_identities(trained, which), pictures, strict=True)]


def _identities(trained: Trained, which: Tensor) -> list[dict[str, Any]]:
    labels = stored_labels(trained, which) if "row_classes" in trained.extras else [None] * len(which)
    each = zip(row_numbers(trained.extras, which).tolist(), stored_names(trained, which), labels, strict=True)
    return [{"row": row, "name": name, "label": label} for row, name, label in each]


def _ink(coded: Tensor, coder: Coder) -> list[list[int]]:
    return (255 * coder.unit(coded).clamp(0, 1)).round().int().tolist()
