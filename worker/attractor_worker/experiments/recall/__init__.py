"""The recall job: store patterns, damage them, recall them, and judge the result beside two baselines."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from attractor.records.result import Metrics
from attractor.specs.recall import Recall
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.recall.attempt import Attempt, attempt
from attractor_worker.experiments.recall.describe import describe, in_own_units
from attractor_worker.experiments.recall.diagnosis import diagnose
from attractor_worker.experiments.recall.scoring import OUTCOMES, RIGHT, compare, filled, joined, outcomes
from attractor_worker.experiments.trained import Trained
from attractor_worker.models.run import Run
from attractor_worker.models.search import blocks
from attractor_worker.models.settle import take

__all__ = ["in_own_units", "run"]


def run(spec: Recall, context: Context) -> Output:
    selection = context.select(spec.data, split=spec.cues == "test")
    run = context.run
    tried = attempt(spec, selection, replace(context, run=run.part("attempt", 0, 0.8)))
    unseen = spec.cues == "test"
    with context.timed("judge"):
        stable = tried.stable(run.part("stability", 0.8, 0.88))
        baselines = _baselines(tried, run.part("baselines", 0.88, 0.94))
        sources = None if unseen else tried.sources
        judging = run.part("outcomes", 0.94, 0.96)
        kinds, nearest = outcomes(tried.recall, tried.exact, sources, tried.search, tried.coder, judging)

    counts = kinds.bincount(minlength=len(OUTCOMES)).tolist()
    metrics: Metrics = {"cues": len(kinds), **tried.comparison.metrics(), "exact": counts[RIGHT]}
    metrics |= {"stored": len(tried.patterns), "stable": int(stable.sum())}
    metrics |= {name.replace(" ", "_"): count for name, count in zip(OUTCOMES[1:], counts[1:], strict=True)}
    metrics["steps"] = float(tried.recall.steps.double().mean())
    output = Output(summary=_summary(metrics, baselines, unseen), metrics=metrics, baselines=baselines)
    output.notes += [*selection.notes, *_notes(tried, len(stable))]
    if spec.explain and not unseen and counts[RIGHT] < len(kinds):
        with context.timed("explain"):
            # Under the attempt's own name, a remedy draws the cues that a job with its changes would.
            aside = replace(run.part("attempt", 0.96, 0.96), checkpoints=None)
            output.diagnosis = diagnose(tried, stable, replace(context, run=aside, timings={}))
    with context.timed("describe"):
        output.add_report(tried.model.report(), tried.coder)
        output.model = _trained(tried)
        describe(output, tried, kinds, nearest)
    return output


def _notes(tried: Attempt, checked: int) -> Iterator[str]:
    if checked < len(tried.patterns):
        yield f"`stable` counts among the first {checked:,} stored patterns."
    if getattr(tried.spec.model, "temperature", 0):
        yield "At a temperature the last state is a sample, so judge by `overlap`, not `exact`."
    if len(tried.patterns) > 1 and torch.equal(tried.patterns[1:], tried.patterns[:-1]):
        yield "All the stored patterns are the same once coded, so recalling them shows nothing."
    cues, coder = tried.cues, tried.coder
    if cues.known is not None and not cues.known[0].any():
        yield "The damage hides every value, so the cues say nothing about their patterns."
    elif tried.spec.damage.type != "none" and tried.unharmed():
        yield "The damage is too slight to change any cue. Raise it, or recall shows only what is stable."
    if coder.binarize and not tried.spec.data.binarize and _has_more_than_two_levels(tried):
        what, edge = ("pixel", "full scale") if coder.record.shape else ("value", "its column's range")
        yield (
            f"This memory is binary, so each {what} was set on or off at half of {edge}, and recall is "
            "judged against that. `softmax` and `nearest` keep the values as they are."
        )


def _has_more_than_two_levels(tried: Attempt) -> bool:
    """Judged by the first rows."""
    coder, rows = tried.coder, tried.selection.train.x[:16]
    levels = replace(coder, binarize=None, coding="unit").encode(rows, Run())
    return bool(((levels > 0) & (levels < 1)).any())


def _baselines(tried: Attempt, run: Run) -> dict[str, Metrics]:
    """The cue left as it is, and the nearest stored pattern put through the same clamp as the model."""
    cues, coder = tried.cues, tried.coder
    untouched = joined(
        compare(filled(take(cues, part), coder), tried.originals, coder, tried.sources[part])
        for part in blocks(cues.values)
    )
    nearest = tried.search.nearest(cues, run)
    # Where the search found the cue's own pattern, there is nothing to compare.
    other = (nearest != tried.sources) | (tried.spec.cues == "test")
    answers = tried.patterns.index_select(0, nearest[other])
    if tried.spec.clamp and cues.known is not None:
        answers = torch.where(cues.known[other], cues.values[other], answers)
    found = compare(answers, tried.originals, coder, tried.sources[other])
    own = len(nearest) - len(answers)
    return {
        "cue": untouched.metrics(),
        "nearest": {
            "exact": own + int(found.same.sum()),
            "overlap": (own + float(found.overlap.double().sum())) / len(nearest),
            "squared_error": float(found.squared_error.double().sum()) / len(nearest),
        },
    }


def _summary(metrics: Metrics, baselines: dict[str, Metrics], unseen: bool) -> str:
    cue, nearest = baselines["cue"], baselines["nearest"]
    if unseen:
        return (
            f"Completed {metrics['cues']:,} unseen cues with a mean overlap of {metrics['overlap']:.3f}; the "
            f"nearest stored pattern gives {nearest['overlap']:.3f}, and the cue alone {cue['overlap']:.3f}."
        )
    return (
        f"Recalled {metrics['exact']:,} of {metrics['cues']:,} cues exactly; the nearest stored pattern "
        f"gives {nearest['exact']:,}, and the cue alone {cue['exact']:,}."
    )


def _trained(tried: Attempt) -> Trained:
    extras = tried.selection.identities()
    if not hasattr(tried.model, "patterns"):
        binary = tried.coder.coding in ("spin", "bit")
        extras["stored"] = tried.patterns.to(torch.int8) if binary else tried.patterns
    return Trained(
        spec=tried.spec.model,
        model=tried.model,
        coder=tried.coder,
        rows=len(tried.patterns),
        classes=tried.selection.classes,
        extras=extras,
    )
