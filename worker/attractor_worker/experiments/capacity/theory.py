"""What theory says of the same networks, for random patterns that recall themselves."""

import math

from attractor.records.figure import Lines, Mark, Series
from attractor.specs.capacity import Capacity
from attractor.specs.damage import Flip
from attractor_models.bounds.theory import Limit
from attractor_models.protocols import KnowsCapacity, KnowsOverlap
from attractor_models.registry import build
from attractor_worker.experiments.capacity.curves import Curve
from attractor_worker.experiments.output import Output


def applies(spec: Capacity) -> bool:
    return not (spec.data or spec.levels) and spec.association == "auto"


def add_theory(output: Output, spec: Capacity, curves: list[Curve]) -> None:
    """Adds each curve's theoretical limit to the table `capacity` and to the figures."""
    table, success, overlap = output.tables["capacity"], output.figures["capacity"], output.figures["overlap"]
    assert isinstance(success, Lines) and isinstance(overlap, Lines)
    least, most = min(curve.x[0] for curve in curves), max(curve.x[-1] for curve in curves)
    marks: dict[tuple[str, float], Mark] = {}  # A limit that is the same at every size is drawn once.
    table.columns += ["theory_load", "theory"]
    for row, curve in zip(table.rows, curves, strict=True):
        limit = _limit(curve, spec)
        load = limit.patterns / curve.neurons if limit and limit.log_patterns < 700 else None
        row += [load, limit.label if limit else None]
        if not limit:
            continue
        output.basis[limit.name] = limit.basis
        if load and least / 100 < load <= 3 * most:
            key = curve.name, round(math.log(load), 6)
            label = f"theory, {curve.name if key in marks else curve.label}: {limit.label}"
            marks[key] = Mark(axis="x", value=load, label=label, group=curve.label)
        else:
            output.notes.insert(0, f"The theory for {curve.label} ({limit.label}) lies outside the figure.")
    success.marks = [*marks.values()]
    overlap.series += [
        line for each in {c.name: c for c in curves}.values() for line in _replica_overlap(each)
    ]
    output.notes.append(
        "The theories assume many neurons and undamaged cues, except that the exponential one allows for "
        "flips. Damage lowers the measured load. In a small network recall falls off gradually, and with "
        "hebb, clipped and storkey the measured load tends to lie above the theory's."
    )


def _limit(curve: Curve, spec: Capacity) -> Limit | None:
    model, flipped = build(curve.model), spec.damage.fraction if isinstance(spec.damage, Flip) else 0.0
    if not isinstance(model, KnowsCapacity):
        return None
    return model.capacity_limit(curve.neurons, exact=spec.success in ("exact", 1), flipped=flipped)


def _replica_overlap(curve: Curve) -> list[Series]:
    model = build(curve.model)
    if not isinstance(model, KnowsOverlap) or not (line := model.overlap_by_load(curve.x[0])):
        return []
    label = f"theory, {curve.name}: replica overlap"
    return [Series(label=label, x=line[0], y=line[1], style="dashed", group=curve.label)]
