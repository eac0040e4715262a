"""Jobs side by side: the one table that the page and `attractor compare` both show."""

import itertools
import string
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from attractor.display.words import setting, title
from attractor.errors import InvalidInput
from attractor.records.figure import Bars, Figure, Lines, Series
from attractor.records.job import JobRecord
from attractor.records.table import Cell, Table
from attractor.specs.dotted import flatten

MOST_JOBS = 12
_MOST_SERIES = 8


def check_count(count: int) -> None:
    if not 2 <= count <= MOST_JOBS:
        raise InvalidInput(f"Choose from 2 to {MOST_JOBS} different jobs to compare, and not {count}.")


def compare(
    jobs: Sequence[JobRecord], array: Callable[[Any, str], Any] = lambda job, name: job.array(name)
) -> Table:
    """A column for each job, under its letter. `part` says whether a row is about the job, its spec,
    a metric, the metric's interval, a paired test or a baseline. A field is listed only where the jobs differ
    in it. `array` fetches a job's array by its name, which the SDK's jobs can do themselves."""
    check_count(len(jobs))
    rows: list[list[Cell]] = [
        ["job", "id", *(job.id for job in jobs)],
        ["job", "name", *(title(job.spec) for job in jobs)],
        ["job", "status", *(job.status for job in jobs)],
    ]
    rows += _rows(
        "job",
        [
            {"warnings": " ".join(job.result.warnings)} if job.result and job.result.warnings else {}
            for job in jobs
        ],
    )
    specs = [_fields(job.spec) for job in jobs]
    fields = [{field: setting(value) for field, value in spec.items() if value is not None} for spec in specs]
    rows += [row for row in _rows("spec", fields) if row[1] != "name" and len(set(row[2:])) > 1]
    results = [job.result for job in jobs]
    rows += _rows("metric", [result.metrics if result else {} for result in results])
    intervals = [result.intervals if result else {} for result in results]
    rows += _rows(
        "interval",
        [{name: f"{low:.4g} to {high:.4g}" for name, (low, high) in each.items()} for each in intervals],
    )
    if sum(job.kind == "classify" for job in jobs) > 1:
        from attractor.paired import paired_tests  # NumPy, which the command line seldom needs.

        rows += _rows("paired", paired_tests(jobs, letters(jobs), array))
    rows += _rows("baseline", [flatten(result.baselines) if result else {} for result in results])
    rows += _rows("time", [{"seconds": result.timings.get("total")} if result else {} for result in results])
    return Table(title="Comparison", columns=["part", "name", *letters(jobs)], rows=rows)


def _fields(spec: Mapping[str, Any]) -> dict[str, Any]:
    """A list of specs, such as a capacity job's `models`, is compared field by field too."""
    fields: dict[str, Any] = {}
    for name, value in flatten(spec).items():
        is_nested = isinstance(value, list) and value and all(isinstance(each, Mapping) for each in value)
        fields |= (
            _fields({f"{name}.{at}": each for at, each in enumerate(value)}) if is_nested else {name: value}
        )
    return fields


def letters(jobs: Sequence[JobRecord]) -> list[str]:
    return list(string.ascii_uppercase[: len(jobs)])


def _rows(part: str, columns: Sequence[Mapping[str, Any]]) -> list[list[Cell]]:
    names = dict.fromkeys(name for column in columns for name in column)
    return [[part, name, *(column.get(name) for column in columns)] for name in names]


def metric_bars(jobs: Sequence[JobRecord], metric: str) -> Bars | None:
    """One metric, with its intervals, for the jobs that have it. None unless two do."""
    found = [
        (f"{letter}: {title(job.spec)}", job.result.metrics[metric], job.result.intervals.get(metric))
        for letter, job in zip(letters(jobs), jobs, strict=True)
        if job.result and metric in job.result.metrics
    ]
    if len(found) < 2:
        return None
    labels, values, intervals = map(list, zip(*found, strict=True))
    bars = Bars(title=f"{metric} by job", value_label=metric, labels=labels, values=values)
    if any(intervals):
        ends = [interval or (value, value) for _, value, interval in found]
        bars.low, bars.high = [low for low, _ in ends], [high for _, high in ends]
    return bars


@dataclass(frozen=True)
class _Plot:
    """Curves can share a figure where they have the same name and axes."""

    name: str
    x_label: str
    y_label: str


def overlays(figures: Mapping[str, Mapping[str, Figure]]) -> list[Lines]:
    """From each job's letter and its figures by name, the curves that several have, drawn together."""
    alike: dict[_Plot, dict[str, Lines]] = {}
    for letter, own in figures.items():
        for name, figure in own.items():
            if isinstance(figure, Lines) and any(series.style != "points" for series in figure.series):
                alike.setdefault(_Plot(name, figure.x_label, figure.y_label), {})[letter] = figure
    return [_overlay(plots) for plots in alike.values() if len(plots) > 1]


def _overlay(plots: Mapping[str, Lines]) -> Lines:
    each, first = max(1, _MOST_SERIES // len(plots)), next(iter(plots.values()))

    def relabelled(letter: str, series: Series) -> Series:
        label = f"{letter}: {series.label}"
        return series.model_copy(
            update={"label": label, "group": f"{letter}: {series.group or series.label}"}
        )

    titles = {plot.title for plot in plots.values()}
    heading = first.title if len(titles) == 1 else f"{first.y_label} by {first.x_label}"
    cut = any(len(plot.series) > each for plot in plots.values())
    marks = itertools.chain.from_iterable(plot.marks for plot in plots.values())
    return first.model_copy(
        update={
            "title": heading + (f" (the first {each} of each job)" if cut else ""),
            "series": [relabelled(letter, s) for letter, plot in plots.items() for s in plot.series[:each]],
            "marks": list({(mark.axis, mark.value): mark for mark in marks}.values()),
        }
    )
