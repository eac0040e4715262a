"""The capacity job: recall against load over independent networks, with theory on the same figure."""

import itertools
import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import stats

from attractor.records.figure import Lines, Mark, Series
from attractor.records.table import Cell, Table
from attractor.specs.base import ModelSpec
from attractor.specs.capacity import Capacity
from attractor.specs.damage import Flip
from attractor.specs.memories import Hopfield
from attractor.specs.recall import Recall
from attractor_worker.bounds import mean_field
from attractor_worker.experiments import theory
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.recall.attempt import attempt_on_random
from attractor_worker.experiments.recall.scoring import compare

_TRIAL_COLUMNS = [
    "model",
    "neurons",
    "patterns",
    "load",
    "trial",
    "cues",
    "successes",
    "exact",
    "overlap",
    "nearest",
]
_POINT_COLUMNS = ["model", "neurons", "patterns", "load", "success", "low", "high", "overlap", "nearest"]


@dataclass
class Curve:
    """One model at one size, by rising load."""

    name: str
    model: ModelSpec
    neurons: int
    loads: list[float] = field(default_factory=list)
    success: list[tuple[float, float, float]] = field(default_factory=list)  # With its interval.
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


def run(spec: Capacity, context: Context) -> Output:
    named = zip(_names(spec.models), spec.models, strict=True)
    curves = [Curve(name, model, n) for name, model in named for n in sorted(set(spec.neurons))]
    settings = [(curve, count) for curve in curves for count in spec.counts(curve.neurons)]
    trials: list[list[Cell]] = []
    points: list[list[Cell]] = []
    for done, (curve, count) in enumerate(settings):
        # The stream leaves the model out, so that all models meet the same patterns and cues.
        part = context.run.part(f"{curve.neurons}/{count}", done / len(settings), (done + 1) / len(settings))
        scores = [
            _trial(spec, curve, count, trial, replace(context, run=part)) for trial in range(spec.trials)
        ]
        cues, successes, _, overlap, nearest = np.array(scores).T
        curve.loads.append(count / curve.neurons)
        curve.success.append(rate_over_networks(successes, int(cues[0])))
        curve.overlap.append(float(overlap.mean()))
        where: list[Cell] = [curve.name, curve.neurons, count, curve.loads[-1]]
        trials += [[*where, trial, *score] for trial, score in enumerate(scores)]
        points.append([*where, *curve.success[-1], curve.overlap[-1], float(nearest.sum() / cues.sum())])

    output = _describe(spec, curves)
    output.metrics["networks"] = len(trials)
    output.tables["recall"] = Table(title="Success by load", columns=_POINT_COLUMNS, rows=points)
    output.tables["trials"] = Table(title="Each network", columns=_TRIAL_COLUMNS, rows=trials)
    return output


def rate_over_networks(successes: np.ndarray, cues: int) -> tuple[float, float, float]:
    """The mean rate and its 95% interval.

    Cues in one network succeed or fail together, so Wilson's interval is given the number of independent cues
    that would vary as much as the networks do. Where the networks do not vary, each counts as one cue.
    """
    rates, networks = successes / cues, len(successes)
    p, count, z = float(rates.mean()), float(networks), 1.959964
    if np.ptp(successes):
        widening = (z / stats.t.ppf(0.975, networks - 1)) ** 2
        count = float(
            np.clip(networks * p * (1 - p) / rates.var(ddof=1), networks, networks * cues) * widening
        )
    centre, half = p + z * z / (2 * count), z * math.sqrt(p * (1 - p) / count + (z / (2 * count)) ** 2)
    low, high = np.array([centre - half, centre + half]) / (1 + z * z / count)
    return p, float(np.clip(low, 0, p)), float(np.clip(high, p, 1))


def _trial(spec: Capacity, curve: Curve, count: int, trial: int, context: Context) -> tuple[float, ...]:
    """One network's cues, successes, exact recalls and mean overlap, and the nearest pattern's recalls."""
    job = Recall(model=curve.model, damage=spec.damage, cued=spec.cued, clamp=spec.clamp, watch=0)
    part = replace(
        context.run.part(str(trial), trial / spec.trials, (trial + 1) / spec.trials), checkpoints=None
    )
    tried = attempt_on_random(job, count, curve.neurons, None, replace(context, run=part))
    found = tried.search.nearest(tried.cues, part.part("nearest", 1, 1))
    overlap = tried.comparison.overlap
    successes = tried.exact if spec.success == "exact" else overlap >= spec.success - 1e-6
    nearest = compare(tried.originals, tried.patterns, tried.coder, found).same
    return (
        len(overlap),
        int(successes.sum()),
        int(tried.exact.sum()),
        float(overlap.mean()),
        int(nearest.sum()),
    )


def _names(models: list[ModelSpec]) -> list[str]:
    """Each model's rule or type, with whatever else differs from the defaults."""
    names: list[str] = []
    for model in models:
        changed = model.model_dump(exclude_defaults=True, exclude={"type", "rule"})
        name = " ".join([getattr(model, "rule", model.type), *(f"{k}={v}" for k, v in changed.items())])
        names.append(f"{name} ({len(names) + 1})" if name in names else name)
    return names


def _describe(spec: Capacity, curves: list[Curve]) -> Output:
    exact = spec.success in ("exact", 1)
    criterion = "exact recall" if exact else f"a final overlap of at least {spec.success:g}"
    loads = [load for curve in curves for load in curve.loads]
    wide = max(loads) > 100 * min(loads)
    axes = {"x_label": "load (patterns for each neuron)", "series": [], "log_x": wide}
    success = Lines.model_validate(
        {"title": f"Cues that end in {criterion}", "y_label": "share of cues", **axes}
    )
    overlap = Lines.model_validate({"title": "Overlap after recall", "y_label": "mean overlap", **axes})
    output = Output(summary="", figures={"capacity": success, "overlap": overlap})
    rows: list[list[Cell]] = []
    findings = []
    for curve in curves:
        rate, low, high = map(list, zip(*curve.success, strict=True))
        success.series.append(
            Series(label=curve.label, x=curve.loads, y=rate, low=low, high=high, group=curve.label)
        )
        overlap.series.append(Series(label=curve.label, x=curve.loads, y=curve.overlap, group=curve.label))
        overlap.series += _replica_overlap(curve)

        flipped = spec.damage.fraction if isinstance(spec.damage, Flip) else 0.0
        limit = theory.limit(curve.model, curve.neurons, exact=exact, flipped=flipped)
        load = limit.patterns / curve.neurons if limit and limit.log_patterns < 700 else None
        rows.append([curve.name, curve.neurons, curve.crossing(), load, limit.label if limit else None])
        if limit:
            output.basis[limit.name] = theory.BASES[limit.name]
        if limit and load and min(loads) / 100 < load <= 3 * max(loads):
            label = f"theory, {curve.label}: {limit.label}"
            success.marks.append(Mark(axis="x", value=load, label=label, group=curve.label))
        elif limit:
            output.notes.append(f"The theory for {curve.label} ({limit.label}) lies outside the figure.")
        beyond = f"above {curve.loads[-1]:.3g}" if rate[-1] >= 0.5 else f"below {curve.loads[0]:.3g}"
        crossing = curve.crossing()
        findings.append(f"{beyond if crossing is None else format(crossing, '.3g')} for {curve.label}")

    columns = ["model", "neurons", "measured_load", "theory_load", "theory"]
    output.tables["capacity"] = Table(
        title="The load at which half the cues succeed", columns=columns, rows=rows
    )
    more = f"; and {len(findings) - 6} more" if len(findings) > 6 else ""
    output.summary = f"Half the cues succeed at a load of {'; '.join(findings[:6])}{more}."
    output.notes += [
        f"A cue succeeds with {criterion}. Bands are 95% intervals over {spec.trials} independent networks.",
        "The theories are for many neurons and, but for the exponential one under flips, for undamaged "
        "cues. Damage lowers the measured load, and a small network blurs the edge.",
    ]
    return output


def _replica_overlap(curve: Curve) -> list[Series]:
    model = curve.model
    if not isinstance(model, Hopfield) or model.rule != "hebb":
        return []
    edge, least = mean_field.critical(model.temperature)
    loads = np.linspace(min(curve.loads[0], edge), edge, 16)[:-1].tolist()
    overlaps = [mean_field.overlap(load, model.temperature) for load in loads]
    label = f"theory, {curve.name}: replica overlap"
    return [
        Series(
            label=label, x=[*loads, edge, edge], y=[*overlaps, least, 0], style="dashed", group=curve.label
        )
    ]
