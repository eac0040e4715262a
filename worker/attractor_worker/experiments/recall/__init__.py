"""The recall job: store patterns, damage them, recall them, and judge the result beside two baselines."""

from dataclasses import replace

from attractor.records.result import Metrics
from attractor.specs.recall import Recall
from attractor_models.preprocessing.comparison import OUTCOMES, RIGHT
from attractor_models.protocols import Encoder
from attractor_models.trained import Trained, kept_patterns
from attractor_worker.data.seen import remember
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.rates import rate_over_groups
from attractor_worker.experiments.recall import caveats
from attractor_worker.experiments.recall.baselines import nearest_pattern, untouched_cue
from attractor_worker.experiments.recall.describe import describe
from attractor_worker.experiments.recall.diagnosis import diagnose
from attractor_worker.experiments.recall.outcomes import outcomes
from attractor_worker.experiments.recall.retrieval import Retrieval, retrieve

__all__ = ["run"]


def run(spec: Recall, context: Context) -> Output:
    selection = context.select(spec.data, split=spec.cues == "test")
    run = context.run
    tried = retrieve(spec, selection, replace(context, run=run.part("attempt", 0, 0.8)))
    unseen = spec.cues == "test"
    with context.timed("judge"):
        stable = tried.stable(run.part("stability", 0.8, 0.88))
        by_nearest = nearest_pattern(tried, run.part("baselines", 0.88, 0.94))
        baselines = {"cue": untouched_cue(tried).metrics(), "nearest": by_nearest.metrics()}
        kinds, nearest = outcomes(tried, run.part("outcomes", 0.94, 0.96))

    counts = kinds.bincount(minlength=len(OUTCOMES)).tolist()
    metrics = tried.metrics() | {"stored": len(tried.patterns), "stable": int(stable.sum())}
    metrics |= {name.replace(" ", "_"): count for name, count in zip(OUTCOMES[1:], counts[1:], strict=True)}
    metrics["steps"] = float(tried.recall.steps.double().mean())
    rate = rate_over_groups(tried.exact.view(spec.trials, -1).sum(0).cpu().numpy(), spec.trials)
    output = Output(
        summary=_summary(metrics, baselines, unseen),
        metrics=metrics,
        intervals={"exact_rate": (rate.low, rate.high)},
        baselines=baselines,
        warnings=list(caveats.warnings(tried)),
        notes=[*selection.notes, *caveats.notes(tried, len(stable))],
    )
    if spec.explain and not unseen and counts[RIGHT] < len(kinds):
        with context.timed("explain"):
            # With the same name for its seed, a remedy draws the cues that a job with its changes would.
            aside = replace(run.part("attempt", 0.96, 0.96), checkpoints=None)
            own = replace(context, run=aside, timings={})
            output.diagnosis = diagnose(tried, kinds, stable, by_nearest.same, own)
    with context.timed("describe"):
        output.add_report(tried.model.report(), tried.coder)
        output.model = _trained(tried)
        describe(output, tried, kinds, nearest)
    return output


def _summary(metrics: Metrics, baselines: dict[str, Metrics], unseen: bool) -> str:
    cue, nearest, cues = baselines["cue"], baselines["nearest"], metrics["cues"]
    if unseen:
        return (
            f"Completed {cues:,} unseen cues with a mean overlap of {metrics['overlap']:.3f}. The nearest "
            f"stored pattern gives {nearest['overlap']:.3f}, and the cue alone {cue['overlap']:.3f}."
        )
    every = "all " if nearest["exact"] == cues > 1 else ""
    untouched = f" Leaving the cues as they are would get {cue['exact']:,}." if cue["exact"] else ""
    return (
        f"Recalled {metrics['exact']:,} of {cues:,} cues exactly. Simply picking the nearest stored pattern "
        f"would get {every}{nearest['exact']:,}.{untouched}"
    )


def _trained(tried: Retrieval) -> Trained:
    extras = tried.selection.identities()
    if isinstance(tried.model, Encoder):  # It may later serve a classifier as its features.
        extras |= remember(tried.selection.train)
    return Trained(
        spec=tried.spec.model,
        model=tried.model,
        coder=tried.coder,
        rows=len(tried.patterns),
        classes=tried.selection.classes,
        extras=extras | kept_patterns(tried.model, tried.patterns),
    )
