"""The capacity job: recall against load over independent networks, with theory on the same figure."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from attractor.records.figure import Lines, Mark, Series
from attractor.records.table import Cell, Table
from attractor.specs.base import MemorySpec
from attractor.specs.capacity import Capacity
from attractor.specs.damage import Flip
from attractor.specs.recall import Recall
from attractor_models.bounds.theory import Limit
from attractor_models.preprocessing.comparison import compare
from attractor_models.protocols import Coding, KnowsCapacity, KnowsOverlap
from attractor_models.registry import build
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.rates import Rate, rate_over_groups
from attractor_worker.experiments.recall.retrieval import retrieve_random

_WHERE = ["model", "neurons", "patterns", "load"]
_TRIAL_COLUMNS = [*_WHERE, "trial", "cues", "successes", "exact", "overlap", "nearest"]
_POINT_COLUMNS = [*_WHERE, "success", "low", "high", "overlap", "nearest"]


@dataclass
class Curve:
    """One model at one size, by rising load."""

    name: str
    model: MemorySpec
    neurons: int
    loads: list[float] = field(default_factory=list)
    success: list[Rate] = field(default_factory=list)
    overlap: list[float] = field(default_factory=list)

    @property
    def label(self) -> str:
        return f"{self.name}, N={self.neurons}"

    def crossing(self) -> float | None:
        """The load at which success first falls through one half."""
        points = zip(self.loads, (rate for rate, _, _ in self.success), strict=True)
        for (left, before), (right, after) in itertools.pairwise(points):
            if before >= 0.5 > after:
                return left + (right - left) * (before - 0.5) / (before - after)
        return None

    def finding(self) -> str:
        if (load := self.crossing()) is not None:
            return f"{load:.3g} for {self.label}"
        beyond = f"over {self.loads[-1]:.3g}" if self.success[-1][0] >= 0.5 else f"under {self.loads[0]:.3g}"
        return f"{beyond} for {self.label}"

    def gap(self) -> tuple[float, float] | None:
        """Neighbouring loads between which the whole fall happens, so that the crossing is a guess."""
        for index, (before, after) in enumerate(itertools.pairwise(self.success)):
            left, right = self.loads[index : index + 2]
            if before[0] - after[0] > 0.9 and (right - left) * self.neurons > 1.5:
                return left, right
        return None

    def band(self) -> Series:
        """The bands of all curves at 0 and at 1 would be the same, and hide the rest."""
        points = [point if 0 < point[0] < 1 else (point[0],) * 3 for point in self.success]
        rate, low, high = map(list, zip(*points, strict=True))
        return Series(label=self.label, x=self.loads, y=rate, low=low, high=high, group=self.label)


def run(spec: Capacity, context: Context) -> Output:
    named = zip(_names(spec.models), spec.models, strict=True)
    curves = [Curve(name, model, n) for name, model in named for n in sorted(set(spec.neurons))]
    settings = [(curve, count) for curve in curves for count in spec.counts(curve.neurons)]
    trials: list[list[Cell]] = []
    points: list[list[Cell]] = []
    baselines: dict[tuple[int, Coding], int] = {}
    stream = replace(context.run, checkpoints=None)
    for done, (curve, count) in enumerate(settings):
        # The stream leaves the model out, so that all models meet the same patterns and cues.
        part = stream.part(f"{curve.neurons}/{count}", done / len(settings), (done + 1) / len(settings))
        runs = [part.part(str(t), t / spec.trials, (t + 1) / spec.trials) for t in range(spec.trials)]
        scores = [_trial(spec, curve, count, replace(context, run=run), baselines) for run in runs]
        cues, successes, _, overlap, nearest = np.array(scores).T
        curve.loads.append(count / curve.neurons)
        curve.success.append(rate_over_groups(successes, int(cues[0])))
        curve.overlap.append(float(overlap.mean()))
        where: list[Cell] = [curve.name, curve.neurons, count, curve.loads[-1]]
        trials += [[*where, trial, *score] for trial, score in enumerate(scores)]
        points.append([*where, *curve.success[-1], curve.overlap[-1], float(nearest.sum() / cues.sum())])

    output = _describe(spec, curves)
    if (load := curves[0].crossing()) is not None:
        output.metrics["measured_load"] = load
    output.metrics["success_rate"] = float(np.mean([rate.value for rate in curves[0].success]))
    if len(curves[0].success) == 1:
        output.intervals["success_rate"] = curves[0].success[0][1:]
    output.metrics["networks"] = len(trials)
    output.tables["recall"] = Table(title="Success by load", columns=_POINT_COLUMNS, rows=points)
    output.tables["trials"] = Table(title="Each network", columns=_TRIAL_COLUMNS, rows=trials)
    return output


def _trial(
    spec: Capacity, curve: Curve, count: int, context: Context, baselines: dict[tuple[int, Coding], int]
) -> tuple[float, ...]:
    """One network's cues, successes, exact recalls and mean overlap, and the nearest pattern's recalls.

    The last is the same for all models with one stream and coding, and is kept in `baselines`.
    """
    job = Recall(model=curve.model, damage=spec.damage, cued=spec.cued, clamp=spec.clamp, watch=0)
    tried = retrieve_random(job, count, curve.neurons, None, context)
    if (key := (context.run.seed, tried.coder.coding)) not in baselines:
        found = tried.search.nearest(tried.cues, context.run.part("nearest", 1, 1))
        baselines[key] = int(compare(tried.originals, tried.patterns, tried.coder, found).same.sum())
    overlap, exact = tried.comparison.overlap, tried.exact
    successes = exact if spec.success == "exact" else overlap >= spec.success - 1e-6
    return len(overlap), int(successes.sum()), int(exact.sum()), float(overlap.mean()), baselines[key]


def _names(models: Sequence[MemorySpec]) -> list[str]:
    """Each model's rule or type, with whatever else differs from the defaults."""
    names: list[str] = []
    for model in models:
        short, changed = model.short_name(), model.model_dump(exclude_defaults=True, exclude={"type"})
        name = " ".join([short, *(f"{field}={value}" for field, value in changed.items() if value != short)])
        names.append(f"{name} ({len(names) + 1})" if name in names else name)
    return names


def _describe(spec: Capacity, curves: list[Curve]) -> Output:
    exact = spec.success in ("exact", 1)
    criterion = "exact recall" if exact else f"a final overlap of at least {spec.success:g}"
    flipped = spec.damage.fraction if isinstance(spec.damage, Flip) else 0.0
    limits = [_limit(curve, exact, flipped) for curve in curves]
    least, most = min(curve.loads[0] for curve in curves), max(curve.loads[-1] for curve in curves)

    findings = "; ".join(curve.finding() for curve in curves[:6])
    more = f"; and {len(curves) - 6} more" if len(curves) > 6 else ""
    output = Output(summary=f"Half the cues succeed at a load of {findings}{more}.")
    rows: list[list[Cell]] = []
    marks: dict[tuple[str, float], Mark] = {}  # A limit that is the same at every size is drawn once.
    for curve, limit in zip(curves, limits, strict=True):
        load = limit.patterns / curve.neurons if limit and limit.log_patterns < 700 else None
        rows.append([curve.name, curve.neurons, curve.crossing(), load, limit.label if limit else None])
        if gap := curve.gap():
            # Between loads more than a factor of 2 apart, the figure in the summary is only a guess.
            (output.warnings if gap[1] > 2 * gap[0] else output.notes).append(
                f"For {curve.label}, success falls in one step, from a load of {gap[0]:.3g} to {gap[1]:.3g}. "
                "Add `loads` between them to place the edge."
            )
        if not limit:
            continue
        output.basis[limit.name] = limit.basis
        if load and least / 100 < load <= 3 * most:
            key = curve.name, round(math.log(load), 6)
            label = f"theory, {curve.name if key in marks else curve.label}: {limit.label}"
            marks[key] = Mark(axis="x", value=load, label=label, group=curve.label)
        else:
            output.notes.append(f"The theory for {curve.label} ({limit.label}) lies outside the figure.")

    def figure(title: str, y_label: str, series: list[Series], marks: list[Mark]) -> Lines:
        x_label, wide = "load (patterns for each neuron)", most > 100 * least
        return Lines(title=title, x_label=x_label, y_label=y_label, series=series, marks=marks, log_x=wide)

    bands = [curve.band() for curve in curves]
    overlaps = [Series(label=c.label, x=c.loads, y=c.overlap, group=c.label) for c in curves]
    overlaps += [line for curve in {c.name: c for c in curves}.values() for line in _replica_overlap(curve)]
    output.figures["capacity"] = figure(f"Cues with {criterion}", "share of cues", bands, [*marks.values()])
    output.figures["overlap"] = figure("Overlap after recall", "mean overlap", overlaps, [])
    columns = ["model", "neurons", "measured_load", "theory_load", "theory"]
    output.tables["capacity"] = Table(title="Where half the cues succeed", columns=columns, rows=rows)
    if slight := [n for n in sorted(set(spec.neurons)) if _succeeds_untouched(spec, n)]:
        output.warnings.append(
            f"With {slight[0]:,} neurons, so few values are flipped that a cue succeeds without any recall. "
            "Raise `damage.fraction` or `success`."
        )
    damage = ", ".join(f"{field} {value}" for field, value in spec.damage.model_dump().items())
    output.notes += [
        f"The cues' damage is of {damage}.",
        f"A cue succeeds with {criterion}. Intervals are 95%, over {spec.trials} independent networks. Where "
        "all cues succeeded or none did, only the table `recall` shows the interval.",
        "The theories are for many neurons and, but for the exponential one under flips, for undamaged "
        "cues. Damage lowers the measured load. A small network blurs the edge, and under hebb, clipped and "
        "storkey tends to put it above the theory's.",
    ]
    return output


def _succeeds_untouched(spec: Capacity, neurons: int) -> bool:
    if not isinstance(spec.damage, Flip) or not spec.damage.fraction:
        return False
    overlap = 1 - 2 * int(spec.damage.fraction * neurons + 0.5) / neurons
    return overlap >= (1 if spec.success == "exact" else spec.success - 1e-6)


def _limit(curve: Curve, exact: bool, flipped: float) -> Limit | None:
    model = build(curve.model)
    if not isinstance(model, KnowsCapacity):
        return None
    return model.capacity_limit(curve.neurons, exact=exact, flipped=flipped)


def _replica_overlap(curve: Curve) -> list[Series]:
    model = build(curve.model)
    if not isinstance(model, KnowsOverlap) or not (line := model.overlap_by_load(curve.loads[0])):
        return []
    label = f"theory, {curve.name}: replica overlap"
    return [Series(label=label, x=line[0], y=line[1], style="dashed", group=curve.label)]
