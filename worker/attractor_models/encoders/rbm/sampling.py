"""Samples of a machine in which each mode has its true share, even if chains never leave theirs."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.modes import bridges
from attractor_models.encoders.rbm.partition import anneal, is_summable, summed_terms, sums_visible
from attractor_models.encoders.rbm.routes import (
    members_of,
    modes_do_better,
    rebalanced,
    resampled,
    standard_error,
)
from attractor_models.encoders.rbm.subspace import Subspace, is_reducible
from attractor_models.encoders.rbm.units import BINARY, numbered_states
from attractor_models.run import Run

_MOST_CHAINS = 2048  # This many chains run at a time.
# A few samples still need enough chains to weigh the modes, and a small machine can afford many.
_LEAST_CHAINS, _CHEAP_WEIGHTS = 48, 1 << 20
_PILOT_CHAINS, _PILOT_SHARE = 128, 0.3
_ANNEALING_SHARE = 0.5  # The other steps are plain Gibbs steps, in which copies of a chain drift apart.
_NOISY = 0.2  # the standard error of ln Z from which the weights are too noisy to draw by
_STEPS_A_REPORT = 50


def draw(
    machine: Machine, known: Sequence[Tensor], count: int, steps: int, run: Run, trained: Tensor | None = None
) -> Tensor:
    """(count, V): exact samples of a small machine. A larger one's are annealed, by the better route.

    The chains are then drawn again by their importance weights. `known` are sets of states near the modes.

    In a large machine, a few chains may carry nearly all the weight by chance, and drawing by weight would
    give copies of those few. The `trained` chains, which had all of training to settle, are then used.
    """
    if is_summable(machine):
        return _exact(machine, count, run)
    if is_reducible(machine):
        subspace = Subspace(machine)
        known = [subspace.project(states) for states in known]
        trained = None if trained is None else subspace.project(trained)
        samples = draw(subspace.machine, known, count, steps, run, trained)
        return subspace.lift(samples, run.part("noise").generator())
    generator, temperatures = run.generator(), math.ceil(_ANNEALING_SHARE * steps)
    batches = math.ceil(count / _MOST_CHAINS)
    least = min(max(_CHEAP_WEIGHTS // machine.weights.numel(), _LEAST_CHAINS), _MOST_CHAINS)
    chains = max(math.ceil(count / batches), least)
    pilots = min(chains, _PILOT_CHAINS)
    broad, modal = bridges(machine, known, pilots, generator)
    from_broad, from_modes = (
        anneal(each, pilots, None, math.ceil(_PILOT_SHARE * temperatures), run.part(f"pilot {turn}", 0, 0))[0]
        for turn, each in enumerate([broad, modal])
    )
    bridge = (
        rebalanced(modal, from_modes, chains) if modes_do_better(modal, from_modes, from_broad) else broad
    )

    parts = []
    for turn in range(batches):
        stage = run.part(f"batch {turn}", turn / batches, (turn + 1) / batches)
        log_weights, _, visible = anneal(bridge, chains, None, temperatures, stage.part("anneal", 0, 0.7))
        size = count * (turn + 1) // batches - count * turn // batches
        if trained is None or standard_error(log_weights, members_of(bridge, chains)) < _NOISY:
            visible = resampled(bridge, visible, log_weights, size, generator)
        else:
            order = torch.randperm(max(size, len(trained)), generator=generator, device=run.device)
            visible = trained[order[:size] % len(trained)]
        fields = machine.hidden_fields(visible)
        for done in range(temperatures, steps, _STEPS_A_REPORT):
            stage.progress(0.7 + 0.3 * (done - temperatures) / (steps - temperatures), "Sampling")
            visible, fields = machine.gibbs(fields, min(_STEPS_A_REPORT, steps - done), generator)
        parts.append(visible)
    return torch.cat(parts)


def _exact(machine: Machine, count: int, run: Run) -> Tensor:
    (visible, hidden), generator = machine.weights.shape, run.generator()
    totals = torch.cat(list(summed_terms(machine, run))).softmax(0).cumsum(0)
    points = totals.new_empty(count).uniform_(generator=generator)
    numbers = torch.searchsorted(totals, points).clamp_(max=len(totals) - 1)
    if sums_visible(machine):
        return numbered_states(machine.visible, numbers, visible).float()
    fields = machine.visible_fields(numbered_states(BINARY, numbers, hidden).float())
    return machine.visible.sample(fields, generator)
