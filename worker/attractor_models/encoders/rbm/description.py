"""What a trained RBM shows of itself: its stuck units, its filters and a few samples."""

import torch
from torch import Tensor

from attractor_models.encoders.rbm.distribution import Distribution
from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.units import BINARY, Categorical, parts_of
from attractor_models.protocols import Gallery, Report
from attractor_models.run import Run

_SHOWN = 40  # filters and samples in a gallery
_STUCK = 0.01  # a unit is dead or saturated if no row moves it further than this from 0 or 1


def describe(rbm: Distribution, report: Report, rows: Tensor, run: Run) -> None:
    """Add all three to the report. `rows` are a few of the training rows."""
    machine, generator, rows = rbm.machine, run.generator(), rbm.standardize(rows)
    _count_stuck_units(report, machine.encode(rows, sparse=not rbm.grey))
    report.galleries["filters"] = Gallery("Strongest filters", strongest_filters(machine)[1], signed=True)
    # Persistent chains are near samples already. Those of CD began at the data, and must first forget it.
    starts = [*rbm.chain_ends(), rows][0][:_SHOWN]
    steps = 10 if rbm.chain_ends() and rbm.method != "cd" else 200
    fields = machine.gibbs(machine.hidden_fields(starts), steps, generator)[1]
    shown = rbm.restore(machine.decode(BINARY.sample(fields, generator)))
    report.galleries["samples"] = Gallery("Samples, as the means of the last Gibbs step", shown)
    run.progress(1.0, "Trained")


def _count_stuck_units(report: Report, activity: Tensor) -> None:
    """activity: (rows, H) means of the hidden units."""
    dead, saturated = int((activity.amax(0) < _STUCK).sum()), int((activity.amin(0) > 1 - _STUCK).sum())
    report.metrics.update(dead_units=dead, saturated_units=saturated)
    if dead or saturated:
        (report.warnings if dead + saturated > activity.shape[1] / 2 else report.notes).append(
            f"Of {activity.shape[1]} hidden units, {dead} are dead (off for every training row tried) and "
            f"{saturated} saturated (always on). They carry no information: lower `learning_rate`, or "
            "use fewer units."
        )


def strongest_filters(machine: Machine) -> tuple[Tensor, Tensor]:
    """The numbers of the hidden units with the largest weights, and those weights as rows.

    Adding one number to all the weights of a column's categories only shifts the hidden unit's bias. So they
    are given about their mean.
    """
    filters = machine.weights.T.clone()
    for part, places in parts_of(machine.visible):
        if isinstance(part, Categorical):
            own = filters[:, places]
            filters[:, places] = own - part.totals(own) / part.totals(torch.ones_like(own[:1]))
    units = filters.norm(dim=1).argsort(descending=True, stable=True)[:_SHOWN]
    return units, filters[units]
