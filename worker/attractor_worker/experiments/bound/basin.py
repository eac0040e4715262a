import copy

import numpy as np
import torch
from torch import Tensor

from attractor.display.words import counted
from attractor.records.figure import Lines, Series
from attractor.records.result import Basis
from attractor.specs.memory_bounds import Basin
from attractor_models.accel import tuning
from attractor_models.bounds.basin import certified_radii
from attractor_models.memories.dense import Dense
from attractor_models.memories.hopfield import Hopfield
from attractor_models.memories.settle import largest_difference
from attractor_models.preprocessing.damage import flip
from attractor_models.protocols import Ending
from attractor_models.run import Cues, Run
from attractor_worker.data.origins import Origins
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.tables import traced

CERTIFIED = Basis(
    kind="theorem",
    statement="Any choice of up to this many flips is repaired in one step.",
    assumptions=["zero temperature", "a tie counts as a failure, so the true radius can be one more"],
    source="A comparison of each neuron's margin with the most that this many flips can take from it",
)
MEASURED = Basis(
    kind="estimate",
    statement="The most random flips, found by bisection, from which every trial ends at the pattern.",
    assumptions=["zero temperature", "any number of steps up to the model's limit"],
    source="Simulation",
)


def run(spec: Basin, context: Context) -> Output:
    trained = context.model(spec.model, "bound.model")
    memory: Hopfield | Dense = copy.copy(trained.model)
    if isinstance(memory, Hopfield):
        memory.temperature = 0.0
    chosen = memory.patterns[: spec.certified]
    with context.timed("certify"):
        radius = certified_radii(memory, chosen, context.run.part("certify", 0, 0.5)).cpu()
    with context.timed("measure"):
        measured = _measured(
            memory, chosen[: spec.measured], spec.trials, context.run.part("measure", 0.5, 1)
        ).cpu()

    index = trained.extras.get("index", torch.arange(len(radius))).tolist()
    beside = [*measured.tolist(), *[None] * (len(radius) - len(measured))]
    columns = {"row": index[: len(radius)], "certified": radius.tolist(), "measured": beside[: len(radius)]}
    origins = Origins.restore(trained.extras).take(np.arange(len(radius)))
    places = [float(place) for place in range(len(measured))]
    series = [
        Series(label="certified: any flips", x=places, y=radius[: len(places)].tolist(), style="points"),
        Series(label="measured: random flips", x=places, y=measured.tolist(), style="points"),
    ]
    least, typical = int(radius.min()), int(measured.median())
    output = Output(
        summary=_summary(radius, measured, len(memory.patterns)),
        metrics={"min_radius": least, "median_radius": int(radius.median()), "measured_radius": typical},
        basis={"radius": CERTIFIED, "measured_radius": MEASURED},
        tables={"radius": traced("Flips that are repaired", columns, origins)},
        figures={
            "radius": Lines(title="Basin radius", x_label="stored pattern", y_label="flips", series=series)
        },
        arrays={"radius": radius.numpy(), "measured": measured.numpy()},
    )
    if least < 0:
        output.notes.append("A radius of -1 marks a pattern that is not shown to be a strict fixed point.")
    if isinstance(trained.model, Hopfield) and trained.model.temperature:
        output.warnings.append("Both radii are for zero temperature, and do not apply at this model's own.")
    return output


def _summary(radius: Tensor, measured: Tensor, stored: int) -> str:
    """Each figure is said of the patterns that it was found for, which may be only the first few."""
    patterns = f"the {'first ' * (len(radius) < stored)}{len(radius):,} patterns"
    least, typical = int(radius.min()), int(measured.median())
    if least < 0:
        return f"{int((radius < 0).sum()):,} of {patterns} cannot be certified even without flips."
    certain = (
        f"Each of {patterns} is certain to survive any {counted(least, 'flip')}."
        if least
        else f"Each of {patterns} is a fixed point, but not all are certain to survive a single flip."
    )
    among = f" of the first {len(measured):,}" * (len(measured) < len(radius))
    return f"{certain} The median pattern{among} survives {counted(typical, 'random flip')}."


def _measured(memory: Hopfield | Dense, chosen: Tensor, trials: int, run: Run) -> Tensor:
    """Bisects for all the patterns of a batch at once. `low` flips were repaired, and `high` were not."""
    neurons, generator = chosen.shape[1], run.generator()
    parts, rounds = (
        chosen.split(max(1, tuning.RECALL_VALUES // (trials * neurons))),
        (neurons + 1).bit_length(),
    )
    radii = []
    for batch, part in enumerate(parts):
        originals = part.float().repeat_interleave(trials, 0)
        low, high = torch.full((len(part),), -1), torch.full((len(part),), neurons + 1)
        for step in range(rounds):
            done, total = batch * rounds + step, len(parts) * rounds
            flips = (low + high + 1) // 2
            cues = Cues(flip(originals, flips.clamp(max=neurons).repeat_interleave(trials), 0.0, generator))
            found = memory.recall(cues, run.part(str(done), done / total, (done + 1) / total), clamp=False)
            back = (largest_difference(found.states, originals) == 0) & (found.endings != Ending.CYCLE)
            repaired = back.view(-1, trials).all(1).cpu() & (flips < high)
            low, high = torch.where(repaired, flips, low), torch.where(repaired, high, flips)
        radii.append(low)
    return torch.cat(radii)
