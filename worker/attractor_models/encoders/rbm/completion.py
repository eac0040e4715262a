"""An RBM's recall: the likeliest values for those that a cue lacks, and then the way downhill."""

import torch
from torch import Tensor

from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.units import Categorical, parts_of
from attractor_models.run import Run

_MEAN_FIELD_STEPS = 20
_BATCH = 1024  # cues at a time
_CERTAIN = 1e4  # a field that outweighs any other


def filled(machine: Machine, cues: Tensor, known: Tensor, average: Tensor, run: Run) -> Tensor:
    """(C, V) standardised cues -> each unit's mean given the known ones, by mean field from `average`."""
    guesses = []
    for first in range(0, len(cues), _BATCH):
        visible, is_known, guess = cues[first : first + _BATCH], known[first : first + _BATCH], average
        for step in range(_MEAN_FIELD_STEPS):
            run.progress((first + len(visible) * step / _MEAN_FIELD_STEPS) / len(cues), "Filling the gaps")
            guess = machine.visible.mean(fields_given(machine, visible.where(is_known, guess), is_known))
        guesses.append(guess)
    return torch.cat(guesses)


def fields_given(machine: Machine, visible: Tensor, known: Tensor | None) -> Tensor:
    """a + W E[h | v]. Where only some inputs of a column are known, its category must agree with those."""
    fields = machine.visible_fields(machine.encode(visible, sparse=False), sparse=False)
    for part, places in parts_of(machine.visible):
        if isinstance(part, Categorical) and known is not None:
            fields[:, places] += (_CERTAIN * (2 * visible - 1) * known)[:, places]
    return fields
