"""The summary that a sweep's last child queues."""

from attractor.errors import InvalidInput
from attractor.specs.sweep import Sweep
from attractor.sweep_summary import summarise
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output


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
        output.notes.append(f"The means leave out jobs that did not succeed. The first to fail was {reason}")
    if spec.metric and spec.metric != summary.metric:
        output.notes.append(f"No job has a metric {spec.metric!r}, so the figure shows {summary.metric}.")
    if not spec.has_seeds:
        output.notes.append('For intervals, add several seeds to the grid, as in "seed": [0, 1, 2].')
    return output
