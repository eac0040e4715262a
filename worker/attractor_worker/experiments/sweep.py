"""The summary that a sweep's last child queues."""

import re

from attractor.display.words import counted
from attractor.errors import InvalidInput
from attractor.records.job import JobRecord
from attractor.specs.data import Data
from attractor.specs.sweep import Sweep
from attractor.sweep_summary import summarise
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output

_MOST_WARNINGS = 8
_NUMBER = re.compile(r"-?\d[\d,]*(\.\d+)?(e[-+]?\d+)?")
_RANDOM_DAMAGE = ("erase", "flip", "noise")


def run(spec: Sweep, context: Context) -> Output:
    children = context.store.jobs.children(context.job)
    counts = {
        status: sum(c.status == status for c in children) for status in ("succeeded", "failed", "canceled")
    }
    reason = next((f"{child.id}: {child.error.detail}" for child in children if child.error), None)
    if not counts["succeeded"]:
        raise InvalidInput(f"None of the {len(children)} jobs succeeded. {reason or ''}".strip())
    summary = summarise(spec, children)
    output = Output(
        summary=f"{counts['succeeded']:,} of {len(children):,} jobs succeeded. {summary.finding}".strip(),
        metrics={"jobs": len(children), **counts},
        tables=summary.tables,
        figures=summary.figures,
    )
    if reason:
        output.warnings.append(
            f"The means leave out jobs that did not succeed. The first to fail was {reason}"
        )
    output.warnings += _passed_on(children)
    if spec.metric and spec.metric != summary.metric:
        output.notes.append(f"No job has a metric {spec.metric!r}, so the figure shows {summary.metric}.")
    if not spec.has_seeds:
        output.notes.append('For intervals, add several seeds to the grid, as in "seed": [0, 1, 2].')
    if idle := sum(_seeds_changed_nothing(jobs, context) for jobs in summary.repeats):
        output.warnings.append(
            f"For {counted(idle, 'combination')}, the seeds changed nothing: every job used the same rows "
            "and gave the same result, so repeating it adds no certainty. Set `data.sample` to true, with a "
            "number of `data.rows`, so that each seed draws its own rows."
        )
    if summary.repeats:
        output.notes.append(
            f"For {counted(len(summary.repeats), 'combination')}, every seed gave the same "
            f"`{summary.metric}`. Such a value has no interval over seeds, and is shown with a single job's "
            "own interval if it has one."
        )
    return output


def _seeds_changed_nothing(jobs: list[JobRecord], context: Context) -> bool:
    """Equal scores can also come from different draws, as when every cue is recalled. That is no fault."""
    spec, results = jobs[0].spec, [job.result for job in jobs if job.result]
    data, damage = spec.get("data"), spec.get("damage") or {}
    if not data or data["name"] == "random" or data.get("binarize") == "sample":
        return False
    draws_rows = data.get("sample") and (isinstance(data["rows"], int) or data["per_class"])
    if draws_rows or damage.get("type") in _RANDOM_DAMAGE:
        return False
    # Where a set has no test rows, the seed chooses them.
    if (jobs[0].kind != "recall" or spec["cues"] == "test") and not _has_test_rows(data["name"], context):
        return False
    return all(result.metrics == results[0].metrics for result in results)


def _has_test_rows(name: str, context: Context) -> bool:
    try:
        return context.lookup.dataset(Data(name=name)).test_rows > 0
    except InvalidInput:  # The set has been deleted since its jobs ran.
        return False


def _passed_on(children: list[JobRecord]) -> list[str]:
    """The children's warnings, each once. Those that differ only in their numbers count as one."""
    alike: dict[str, dict[str, str]] = {}
    for child in children:
        for warning in child.result.warnings if child.result else ():
            alike.setdefault(_NUMBER.sub("", warning), {}).setdefault(child.id, warning)
    passed = []
    for given in sorted(alike.values(), key=len, reverse=True)[:_MOST_WARNINGS]:
        job, warning = next(iter(given.items()))
        others = f", and {len(given) - 1:,} more gave one like it" * (len(given) > 1)
        passed.append(f"{warning} Job {job} gave this warning{others}.")
    if len(alike) > _MOST_WARNINGS:
        passed.append(f"The jobs gave {len(alike) - _MOST_WARNINGS:,} more kinds of warning. See each job.")
    return passed
