"""The capacity job: recall against the number stored or the damage, over independent networks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from attractor.records.table import Cell, Table
from attractor.specs.base import MemorySpec
from attractor.specs.capacity import Capacity
from attractor.specs.recall import Recall
from attractor_models.memories.stored_patterns import size_in_bytes
from attractor_models.protocols import Coding
from attractor_models.run import Run
from attractor_worker.data.selection import Selection
from attractor_worker.experiments.capacity.curves import Axis, Curve
from attractor_worker.experiments.capacity.describe import describe
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.rates import rate_over_groups
from attractor_worker.experiments.recall.baselines import nearest_pattern, without_memory
from attractor_worker.experiments.recall.retrieval import random_selection, retrieve

__all__ = ["run"]

# The baselines' successes, by a trial's seed, the level of damage and the coding. All models share them.
Baselines = dict[tuple[int, int, Coding], tuple[int, int]]


class Trial(NamedTuple):
    """One network at one level of damage. `nearest` and `unaided` count the baselines' successes."""

    cues: int
    successes: int
    exact: int
    overlap: float
    nearest: int
    unaided: int
    memory_bytes: int


def run(spec: Capacity, context: Context) -> Output:
    pool, axis = context.select(spec.data) if spec.data else None, Axis.of(spec)
    sizes = [pool.record.width] if pool else sorted(set(spec.neurons))
    levels: list[float | None] = [*sorted(set(spec.levels))] if spec.levels else [None]
    settings = [
        (name, model, neurons, count)
        for name, model in zip(_names(spec.models), spec.models, strict=True)
        for neurons in sizes
        for count in spec.stored(neurons, len(pool.train) if pool else None)
    ]
    curves: dict[str, Curve] = {}
    trials: list[list[Cell]] = []
    points: list[list[Cell]] = []
    baselines: Baselines = {}
    stream = replace(context.run, checkpoints=None)
    for done, (name, model, neurons, count) in enumerate(settings):
        curve = Curve(name, model, neurons, count if spec.levels else None, is_random=not pool)
        curve = curves.setdefault(curve.label, curve)
        # The stream leaves the model out, so that all models meet the same patterns and cues.
        part = stream.part(f"{neurons}/{count}", done / len(settings), (done + 1) / len(settings))
        runs = [part.part(str(t), t / spec.trials, (t + 1) / spec.trials) for t in range(spec.trials)]
        found = [
            list(_trials(spec, curve, count, pool, replace(context, run=run), baselines)) for run in runs
        ]
        for level, scores in zip(levels, zip(*found, strict=True), strict=True):
            _add_point(curve, level if level is not None else count if pool else count / neurons, scores)
            where: list[Cell] = [name, neurons, count, count / neurons, *[level] * bool(spec.levels)]
            trials += [[*where, trial, *score] for trial, score in enumerate(scores)]
            means = curve.overlap[-1], curve.nearest[-1], curve.unaided[-1], round(curve.bytes[-1])
            points.append([*where, *curve.success[-1], *means])

    output, first = describe(spec, list(curves.values())), next(iter(curves.values()))
    if (crossing := first.crossing()) is not None:
        output.metrics[f"measured_{axis.name}"] = crossing
    output.metrics["success_rate"] = float(np.mean([rate.value for rate in first.success]))
    if len(first.success) == 1:
        output.intervals["success_rate"] = first.success[0][1:]
    output.metrics["networks"] = len(settings) * spec.trials
    place = ["model", "neurons", "patterns", "load", *["damage"] * bool(spec.levels)]
    columns = [*place, "success", "low", "high", *Trial._fields[3:]]
    output.tables["recall"] = Table(title=f"Success by {axis.name}", columns=columns, rows=points)
    output.tables["trials"] = Table(
        title="Each network", columns=[*place, "trial", *Trial._fields], rows=trials
    )
    return output


def _trials(
    spec: Capacity, curve: Curve, count: int, pool: Selection | None, context: Context, baselines: Baselines
) -> Iterator[Trial]:
    """One set of patterns, at each level of damage. It is stored again only if the memory trains on that."""
    run, damages, retrieval = context.run, spec.damages(), None
    selection = _subset(pool, count, run) if pool else random_selection(count, curve.neurons, None, run)
    shared = {name: getattr(spec, name) for name in ("association", "cued", "clamp", "success")}
    for at, damage in enumerate(damages):
        job = Recall(data=selection.spec, model=curve.model, damage=damage, watch=0, **shared)
        stage = replace(run, span=run.part("", at / len(damages), (at + 1) / len(damages)).span)
        stored = retrieval if curve.model.stores_directly() else None
        retrieval = retrieve(job, selection, replace(context, run=stage), stored=stored)
        curve.coding = retrieval.coder.coding
        if (key := (run.seed, at, curve.coding)) not in baselines:
            scores = nearest_pattern(retrieval, stage.part("nearest", 1, 1)), without_memory(retrieval)[1]
            baselines[key] = int(scores[0].succeeded.sum()), int(scores[1].succeeded.sum())
        counts = len(retrieval.exact), int(retrieval.succeeded.sum()), int(retrieval.exact.sum())
        yield Trial(
            *counts,
            float(retrieval.comparison.overlap.mean()),
            *baselines[key],
            size_in_bytes(retrieval.model),
        )


def _subset(pool: Selection, count: int, run: Run) -> Selection:
    """In a random order, so that the first few, which are cued, are a fair sample too."""
    rows = np.random.default_rng(run.part("subset").seed).choice(len(pool.train), count, replace=False)
    return replace(pool, train=pool.train.take(rows))


def _add_point(curve: Curve, x: float, scores: Sequence[Trial]) -> None:
    cues, successes, _, overlap, nearest, unaided, sizes = np.array(scores).T
    curve.x.append(x)
    curve.success.append(rate_over_groups(successes, int(cues[0])))
    curve.overlap.append(float(overlap.mean()))
    curve.nearest.append(float(nearest.sum() / cues.sum()))
    curve.unaided.append(float(unaided.sum() / cues.sum()))
    curve.bytes.append(float(sizes.mean()))


def _names(models: Sequence[MemorySpec]) -> list[str]:
    """Each model's rule or type, with whatever else differs from the defaults."""
    names: list[str] = []
    for model in models:
        short, changed = model.short_name(), model.model_dump(exclude_defaults=True, exclude={"type"})
        name = " ".join([short, *(f"{field}={value}" for field, value in changed.items() if value != short)])
        names.append(f"{name} ({len(names) + 1})" if name in names else name)
    return names
