"""The way of the watched cues, step by step, and the names of the memories along it."""

import json

import torch
from torch import Tensor

from attractor_models.identities import row_numbers
from attractor_models.preprocessing.coder import Coder
from attractor_models.protocols import Recall
from attractor_models.run import Cues
from attractor_models.trained import Trained
from attractor_worker.experiments.apply.matches import stored_names
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.recall import figures

_FOLLOWED = 12  # Memories whose overlap with a path is reported: those that lead at its start or its end.


def add_path(output: Output, trained: Trained, recall: Recall, cues: Cues) -> None:
    """The way of the watched cues, as arrays and figures, and that of the first as JSON for a page."""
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
    first = {
        "shape": coder.record.shape,
        "path": _ink(frames[:, 0], coder),
        "energy": None if recall.energy is None else recall.energy[:, 0].nan_to_num().tolist(),
        "memories": names,
        "pictures": _ink(shown, coder),
        "overlap": [] if overlaps is None else overlaps[:, 0].double().round(decimals=4).tolist(),
    }
    output.files["path.json"] = json.dumps(first).encode()


def _ink(coded: Tensor, coder: Coder) -> list[list[int]]:
    return (255 * coder.unit(coded).clamp(0, 1)).round().int().tolist()
