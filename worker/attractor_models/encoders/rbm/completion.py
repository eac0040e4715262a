"""An RBM's recall: the likeliest values for those that a cue lacks, and then the way downhill."""

import torch
from torch import Tensor

from attractor_models.encoders.rbm.distribution import SAVED_CHAINS, Distribution
from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.units import Categorical, parts_of
from attractor_models.memories.settle import settle
from attractor_models.protocols import Recall
from attractor_models.run import Cues, Run

_MEAN_FIELD_STEPS, _DOWNHILL_STEPS = 20, 100
_BATCH = 1024  # cues at a time
_CERTAIN = 1e4  # a field that outweighs any other


def recall(rbm: Distribution, cues: Cues, run: Run, *, clamp: bool, watch: int) -> Recall:
    """Fill the gaps by mean field, then go downhill: v <- the mode of p(v | E[h | v]).

    No downhill step raises the free energy, so every cue settles.
    """
    machine, units, filled = rbm.machine, rbm.machine.visible, cues

    def update(now: Cues, free: Tensor | None) -> Tensor:
        fields = _fields_given(machine, rbm.standardize(now.values), free if free is None else ~free)
        return rbm.restore(units.mean(fields) if rbm.grey else units.mode(fields))

    if cues.known is not None:
        ends = rbm.chain_ends()
        usual = ends[0][:SAVED_CHAINS].mean(0) if ends else units.mean(machine.visible_bias)
        guess = _filled(machine, rbm.standardize(cues.values), cues.known, usual, run.part("fill", 0, 0.7))
        filled = Cues(cues.values.where(cues.known, rbm.restore(guess)), cues.known)
    recalled = settle(
        update,
        filled,
        run.part("descend", 0.7, 1),
        clamp=clamp,
        limit=_DOWNHILL_STEPS,
        watch=watch,
        energy=lambda states: machine.free_energy(rbm.standardize(states)).float(),
        tolerance=0.0 if rbm.coding == "bit" else 1e-3 * float(rbm.scale.min()),
    )
    if recalled.path is not None:
        recalled.path[0] = cues.values[:watch]
    return recalled


def _filled(machine: Machine, cues: Tensor, known: Tensor, average: Tensor, run: Run) -> Tensor:
    """(C, V) standardised cues -> each unit's mean given the known ones, by mean field from `average`."""
    guesses = []
    for first in range(0, len(cues), _BATCH):
        visible, is_known, guess = cues[first : first + _BATCH], known[first : first + _BATCH], average
        for step in range(_MEAN_FIELD_STEPS):
            run.progress((first + len(visible) * step / _MEAN_FIELD_STEPS) / len(cues), "Filling the gaps")
            guess = machine.visible.mean(_fields_given(machine, visible.where(is_known, guess), is_known))
        guesses.append(guess)
    return torch.cat(guesses)


def _fields_given(machine: Machine, visible: Tensor, known: Tensor | None) -> Tensor:
    """a + W E[h | v]. Where only some inputs of a column are known, its category must agree with those."""
    fields = machine.visible_fields(machine.encode(visible, sparse=False), sparse=False)
    for part, places in parts_of(machine.visible):
        if isinstance(part, Categorical) and known is not None:
            fields[:, places] += (_CERTAIN * (2 * visible - 1) * known)[:, places]
    return fields
