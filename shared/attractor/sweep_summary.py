"""A sweep's children as one table and figure. The worker stores it; the API shows it while they run."""

import json
import math
import statistics
from dataclasses import dataclass
from typing import Any

from attractor.display.words import number
from attractor.main_metric import limits, main_metric
from attractor.records.figure import Bars, Figure, Lines, Series
from attractor.records.job import JobRecord
from attractor.records.table import Cell, Table
from attractor.specs.sweep import Sweep

_MOST_SERIES, _MOST_BARS = 12, 40


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds. `agreed`: several seeds all gave this value, so they give it no interval."""

    mean: float
    interval: tuple[float, float] | None = None
    agreed: bool = False


@dataclass(frozen=True)
class SweepSummary:
    """`repeats` holds the jobs of each combination whose seeds all gave the same value of `metric`."""

    metric: str | None
    finding: str
    tables: dict[str, Table]
    figures: dict[str, Figure]
    repeats: list[list[JobRecord]]


def summarise(sweep: Sweep, children: list[JobRecord]) -> SweepSummary:
    scores = [child.result.metrics if child.result else {} for child in children]
    names = list(dict.fromkeys(name for metrics in scores for name in metrics))
    lead = sweep.metric if sweep.metric in names else main_metric(children)
    names.sort(key=lambda name: name != lead)
    metric = next(iter(names), None)
    points = [{field: _cell(value) for field, value in point.items()} for point in sweep.points()]
    jobs = Table(
        title="Each job",
        columns=[*sweep.grid, "job", "status", *names, "error"],
        rows=[
            [
                *point.values(),
                child.id,
                child.status,
                *map(metrics.get, names),
                child.error and child.error.detail,
            ]
            for point, child, metrics in zip(points, children, scores, strict=True)
        ],
    )
    fields = [field for field in sweep.grid if field != "seed"]
    groups: dict[tuple[Cell, ...], list[JobRecord]] = {}
    for point, child in zip(points, children, strict=True):
        groups.setdefault(tuple(point[field] for field in fields), []).extend([child] if child.result else [])
    estimates = {key: {name: _estimate(name, group) for name in names} for key, group in groups.items()}
    results = Table(
        title="Means over seeds, with 95% intervals" if sweep.has_seeds else "Each combination",
        columns=[*fields, "jobs", *(f"{name}{end}" for name in names for end in ("", "_low", "_high"))],
        rows=[
            [*key, len(groups[key]), *(cell for name in names for cell in _cells(row[name]))]
            for key, row in estimates.items()
        ],
    )
    drawn = {key: found for key, row in estimates.items() if metric and (found := row[metric])}
    tables = {"results": results, "jobs": jobs}
    if not metric or not drawn:
        return SweepSummary(metric, "", tables, {}, [])
    varied = any(estimate.interval and not estimate.agreed for estimate in drawn.values())
    along = ": mean and 95% interval over seeds" if varied else f" by {', '.join(fields or sweep.grid)}"
    figure = _figure(metric + along, metric, fields, drawn)
    repeats = [groups[key] for key, estimate in drawn.items() if estimate.agreed]
    finding = _finding(metric, fields, drawn) if lead else ""
    return SweepSummary(metric, finding, tables, {"results": figure}, repeats)


def _label(fields: list[str], key: tuple[Cell, ...], skip: int = -1) -> str:
    return ", ".join(f"{fields[i]}={value}" for i, value in enumerate(key) if i != skip)


def _finding(metric: str, fields: list[str], drawn: dict[tuple[Cell, ...], Estimate]) -> str:
    lowest, highest = (end(drawn, key=lambda key: drawn[key].mean) for end in (min, max))
    low, high = number(drawn[lowest].mean), number(drawn[highest].mean)
    if low == high:
        return f"`{metric}` averages {low}." if len(drawn) == 1 else f"`{metric}` is {low} throughout."
    return f"`{metric}` goes from {low} ({_label(fields, lowest)}) to {high} ({_label(fields, highest)})."


def _cell(value: Any) -> Cell:
    return json.dumps(value) if isinstance(value, dict | list) else value


def _cells(estimate: Estimate | None) -> tuple[Cell, Cell, Cell]:
    if estimate is None:
        return None, None, None
    low, high = estimate.interval or (None, None)
    return estimate.mean, low, high


def _estimate(name: str, jobs: list[JobRecord]) -> Estimate | None:
    """A metric's mean and its Student interval, cut to the values that it can take. One value has none.

    Seeds that all agree show no certainty, so the interval is then the jobs' own, if they have one.
    """
    results = [job.result for job in jobs if job.result and name in job.result.metrics]
    values = [result.metrics[name] for result in results]
    if len(values) < 2:
        return Estimate(float(values[0])) if values else None
    if math.isclose(min(values), max(values)):
        own = [result.intervals[name] for result in results if name in result.intervals]
        widest = (min(low for low, _ in own), max(high for _, high in own)) if own else None
        return Estimate(float(values[0]), widest, agreed=True)
    mean, (least, most) = statistics.fmean(values), limits(name, values)
    half = _student(len(values) - 1) * statistics.stdev(values) / math.sqrt(len(values))
    return Estimate(mean, (max(mean - half, least), min(mean + half, most)))


def _student(degrees: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 0.975))


def _figure(title: str, metric: str, fields: list[str], drawn: dict[tuple[Cell, ...], Estimate]) -> Figure:
    """Lines along the numeric field with most values, or bars where there is none."""
    values = [{key[i] for key in drawn} for i in range(len(fields))]
    numeric = [
        i for i, seen in enumerate(values) if len(seen) > 1 and all(type(v) in (int, float) for v in seen)
    ]
    if not numeric:
        shown = list(drawn)[:_MOST_BARS]
        title += _part(len(shown), len(drawn))
        mean, low, high = _columns([drawn[key] for key in shown])
        labels = [_label(fields, key) or metric for key in shown]
        return Bars(title=title, value_label=metric, labels=labels, values=mean, low=low, high=high)
    axis = max(numeric, key=lambda i: len(values[i]))
    lines: dict[str, dict[Any, Estimate]] = {}
    for key, estimate in drawn.items():
        lines.setdefault(_label(fields, key, axis) or metric, {})[key[axis]] = estimate
    series = []
    for name, line in list(lines.items())[:_MOST_SERIES]:
        mean, low, high = _columns([line[x] for x in sorted(line)])
        series.append(Series(label=name, x=sorted(line), y=mean, low=low, high=high))
    xs = [x for line in series for x in line.x]
    return Lines(
        title=title + _part(len(series), len(lines)),
        x_label=fields[axis],
        y_label=metric,
        series=series,
        log_x=min(xs) > 0 and max(xs) >= 100 * min(xs),
    )


def _columns(estimates: list[Estimate]) -> tuple[list[float], list[float] | None, list[float] | None]:
    """The means, and the ends of their intervals if any has one."""
    means = [e.mean for e in estimates]
    if not any(e.interval for e in estimates):
        return means, None, None
    ends = [e.interval or (e.mean, e.mean) for e in estimates]
    return means, [low for low, _ in ends], [high for _, high in ends]


def _part(shown: int, total: int) -> str:
    return f" (the first {shown} of {total})" if shown < total else ""
