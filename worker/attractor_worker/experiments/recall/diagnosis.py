"""Why recall failed. A cause is listed only with a measurement that finds it or clears it."""

from torch import Tensor

from attractor.display.words import counted
from attractor.records.result import Cause, Diagnosis
from attractor.specs.memories import ASYNCHRONOUS, Hopfield
from attractor_models.protocols import Encoder
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.recall import failures as by_cue
from attractor_worker.experiments.recall.controls import load_and_correlation
from attractor_worker.experiments.recall.patterns import duplicates, separability
from attractor_worker.experiments.recall.remedies import Budget, Remedies, remedies
from attractor_worker.experiments.recall.retrieval import Retrieval

_FINDINGS = {
    "load": "There are too many patterns for this memory and this damage",
    "correlation": "The patterns are too alike for this memory",
    "duplicates": "Repeated patterns outweigh the others",
    "separability": "No weights can make every pattern a strict fixed point",
    "ambiguous": "Another pattern fits {cues} at least as well as their own",
    "temperature": "Thermal noise keeps {cues} from their patterns",
    "basin": "The damage takes {cues} out of their patterns' basins of attraction",
    "unstable": "The memory changes some patterns even without damage",
    "cycle": "The memory cycles between two states for {cues}",
    "step_limit": "The steps ran out before {cues} had settled",
}


def diagnose(
    retrieval: Retrieval, kinds: Tensor, stable: Tensor, by_nearest: Tensor, context: Context
) -> Diagnosis:
    """`kinds` are the cues' outcomes, and `by_nearest` marks those that the nearest pattern gets right."""
    model, budget, run = retrieval.spec.model, Budget(), context.run
    failures = by_cue.Failures.examine(retrieval, kinds, stable, by_nearest, run)

    suspects: dict[str, Cause | None] = {}
    if retrieval.coder.coding == "spin" and not isinstance(retrieval.model, Encoder):
        suspects |= load_and_correlation(failures, budget, context)
    # A memory that is trained comes out differently each time, so storing it again would prove nothing.
    if model.stores_directly() or len(failures.distinct) == len(retrieval.patterns):
        suspects["duplicates"] = duplicates(failures, budget, run)
    if isinstance(model, Hopfield):
        suspects["separability"] = separability(failures, budget, run)
    causes = [cause for cause in suspects.values() if cause]
    explained = any(cause.found for cause in causes)

    causes.append(by_cue.ambiguous(failures))
    if model.is_heated():
        causes.append(by_cue.temperature(failures))
    causes.append(by_cue.basin(failures))
    if not explained and (unstable := by_cue.unstable(failures)).found:
        causes.append(unstable)
    if failures.moving.any():
        causes.append(by_cue.step_limit(failures))

    found = {cause.name for cause in [*causes, by_cue.cycle(retrieval)] if cause.found}
    tried_out = remedies(retrieval, found, failures.distinct, budget, context)
    causes.append(
        by_cue.cycle(retrieval, next((r for r in tried_out.tested if r.changes == ASYNCHRONOUS), None))
    )
    undecided = [name for name, cause in suspects.items() if cause is None]
    summary = [*_findings(retrieval, causes, undecided), *_advice(retrieval, tried_out, budget)]
    return Diagnosis(summary=" ".join(summary), causes=causes, remedies=tried_out.tested)


def _findings(retrieval: Retrieval, causes: list[Cause], undecided: list[str]) -> list[str]:
    failed, cues = int((~retrieval.exact).sum()), len(retrieval.exact)
    sentences = [f"Recall failed for {failed:,} of {counted(cues, 'cue')}."]
    for cause in (cause for cause in causes if cause.found):
        which = "all the cues" if cause.metrics.get("cues") == cues else "some cues"
        sentences.append(f"{_FINDINGS[cause.name].format(cues=which)} ({cause.name}).")
    if undecided:
        sentences.append(f"It would take too long to test for {_listed(undecided)}.")
    return sentences


def _advice(retrieval: Retrieval, run: Remedies, budget: Budget) -> list[str]:
    sentences = []
    for remedy in run.tested:
        score, of_failed = remedy.metrics, run.sampled and "data.rows" not in remedy.changes
        if score["exact_rate"] > (run.before if of_failed else retrieval.exact_rate):
            cues = "fresh cues from patterns that failed" if of_failed else "cues"
            sentences.append(
                f"With {remedy.description}, {score['exact']:,} of {score['cues']:,} {cues} are recalled."
            )
            break
    if run.tested and not sentences:
        sentences.append("None of the remedies that were tried did better.")
    if budget.passed_over and not (run.tested and run.tested[0].metrics["exact_rate"] == 1):
        sentences.append(f"It would take too long to try {_listed(budget.passed_over)}.")
    return sentences


def _listed(names: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
