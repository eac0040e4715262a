"""A sweep's children as one table and figure. The worker stores it; the API shows it while they run."""

import json
import math
import statistics
from dataclasses import dataclass
from typing import Any

from attractor.display.words import number
from attractor.records.figure import Bars, Figure, Lines, Series
from attractor.records.job import JobRecord
from attractor.records.table import Cell, Table
from attractor.specs.sweep import Sweep

MAIN_METRICS = ("accuracy", "exact", "squared_error", "log_likelihood")
_MOST_SERIES, _MOST_BARS = 12, 40


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float
    spread: bool


@dataclass(frozen=True)
class SweepSummary:
    metric: str | None
    finding: str
    tables: dict[str, Table]
    figures: dict[str, Figure]


def summarise(sweep: Sweep, children: list[JobRecord]) -> SweepSummary:
    scores = [child.result.metrics if child.result else {} for child in children]
    names = list(dict.fromkeys(name for metrics in scores for name in metrics))
    metric = next((name for name in (sweep.metric, *MAIN_METRICS, *names) if name in names), None)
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
    groups: dict[tuple[Cell, ...], list[dict[str, float]]] = {}
    for point, metrics in zip(points, scores, strict=True):
        groups.setdefault(tuple(point[field] for field in fields), []).extend([metrics] if metrics else [])
    estimates = {
        key: {name: _estimate([m[name] for m in group if name in m]) for name in names}
        for key, group in groups.items()
    }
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
        return SweepSummary(metric, "", tables, {})
    along = ": mean and 95% interval over seeds" if sweep.has_seeds else f" by {', '.join(sweep.grid)}"
    figure = _figure(metric + along, metric, fields, drawn)
    return SweepSummary(metric, _finding(metric, fields, drawn), tables, {"results": figure})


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
    return (estimate.mean, estimate.low, estimate.high) if estimate.spread else (estimate.mean, None, None)


def _estimate(values: list[float]) -> Estimate | None:
    """The mean and its Student interval. One value has no interval."""
    if not values:
        return None
    mean, count = statistics.fmean(values), len(values)
    half = 0.0 if count == 1 else _student(count - 1) * statistics.stdev(values) / math.sqrt(count)
    return Estimate(mean, mean - half, mean + half, count > 1)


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


def _columns(estimates: list[Estimate]) -> tuple[list[float], list[float], list[float]]:
    return [e.mean for e in estimates], [e.low for e in estimates], [e.high for e in estimates]


def _part(shown: int, total: int) -> str:
    return f" (the first {shown} of {total})" if shown < total else ""
