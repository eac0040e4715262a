"""The recall job: store patterns, damage them, recall them, and judge the result beside two baselines."""

from dataclasses import replace

from attractor.records.result import Metrics
from attractor.specs.recall import Recall
from attractor_models.memories.stored_patterns import size_in_bytes
from attractor_models.preprocessing.comparison import OUTCOMES
from attractor_models.protocols import Encoder
from attractor_models.trained import Trained, kept_patterns
from attractor_worker.data.seen import remember
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.rates import rate_over_groups
from attractor_worker.experiments.recall import caveats
from attractor_worker.experiments.recall.baselines import nearest_pattern, without_memory
from attractor_worker.experiments.recall.describe import describe
from attractor_worker.experiments.recall.diagnosis import diagnose
from attractor_worker.experiments.recall.outcomes import outcomes
from attractor_worker.experiments.recall.replay import add_replay, replay
from attractor_worker.experiments.recall.retrieval import Retrieval, retrieve
from attractor_worker.experiments.recall.success import criterion

__all__ = ["run"]


def run(spec: Recall, context: Context) -> Output:
    selection = context.select(spec.data, split=spec.cues == "test")
    run = context.run
    busy = 0.4 if spec.association == "sequence" else 0.8
    retrieval = retrieve(spec, selection, replace(context, run=run.part("attempt", 0, busy)))
    if spec.association == "sequence":
        with context.timed("replay"):
            frames = replay(retrieval, run.part("replay", busy, 0.8))
    with context.timed("judge"):
        # This baseline comes first, while the search still holds the recall's ranking of the same cues.
        by_nearest = nearest_pattern(retrieval, run.part("baselines", 0.8, 0.86))
        stable = retrieval.stable(run.part("stability", 0.86, 0.94)) if spec.association == "auto" else None
        name, unaided = without_memory(retrieval)
        baselines = {name: unaided.metrics(), "nearest": by_nearest.metrics()}
        baselines["nearest"]["memory_bytes"] = retrieval.pattern_bytes
        kinds, nearest = outcomes(retrieval.of_targets, run.part("outcomes", 0.94, 0.96))

    counts = kinds.bincount(minlength=len(OUTCOMES)).tolist()
    metrics = retrieval.metrics() | {"stored": len(retrieval.patterns)}
    metrics |= {} if stable is None else {"stable": int(stable.sum())}
    metrics |= {name.replace(" ", "_"): count for name, count in zip(OUTCOMES[1:], counts[1:], strict=True)}
    metrics |= {
        "steps": float(retrieval.recall.steps.double().mean()),
        "memory_bytes": size_in_bytes(retrieval.model),
    }
    rates = {
        name: rate_over_groups(hits.view(spec.trials, -1).sum(0).cpu().numpy(), spec.trials)
        for name, hits in [("exact_rate", retrieval.exact), ("success_rate", retrieval.succeeded)]
    }
    output = Output(
        summary=_summary(spec, metrics, baselines),
        metrics=metrics,
        intervals={name: (rate.low, rate.high) for name, rate in rates.items()},
        baselines=baselines,
        warnings=list(caveats.warnings(retrieval, baselines[name])),
        notes=[*selection.notes, *caveats.notes(retrieval, stable)],
    )
    may_explain = spec.explain and spec.cues == "stored" and stable is not None
    if may_explain and not (retrieval.succeeded | retrieval.exact).all():
        assert stable is not None
        with context.timed("explain"):
            # The seed has the same name as above, so a remedy draws the cues that a real job with its changes
            # would.
            aside = replace(run.part("attempt", 0.96, 0.96), checkpoints=None)
            own = replace(context, run=aside, timings={})
            output.diagnosis = diagnose(retrieval, kinds, stable, by_nearest.same, own)
    with context.timed("describe"):
        output.add_report(retrieval.model.report(), retrieval.coder)
        output.model = _trained(retrieval)
        describe(output, retrieval, kinds, nearest)
        if spec.association == "sequence":
            add_replay(output, retrieval, frames)
    return output


def _summary(spec: Recall, metrics: Metrics, baselines: dict[str, Metrics]) -> str:
    cue, nearest, cues = baselines.get("cue"), baselines["nearest"], metrics["cues"]
    if cue and spec.cues == "test" and spec.success == "exact":
        return (
            f"Completed {cues:,} unseen cues with a mean overlap of {metrics['overlap']:.3f}. Simply "
            f"picking the nearest stored pattern would give {nearest['overlap']:.3f}, and leaving the cues "
            f"as they are {cue['overlap']:.3f}."
        )
    what = {"auto": "", "pairs": "the target for ", "sequence": "the next element for "}[spec.association]
    how = "exactly" if spec.success == "exact" else f"with {criterion(spec.success)}"
    every = "all " if nearest["successes"] == cues > 1 else ""
    untouched = cue and cue["successes"] and f" Leaving the cues as they are would get {cue['successes']:,}."
    return (
        f"Recalled {what}{metrics['successes']:,} of {cues:,} cues {how}. Simply picking the nearest stored "
        f"pattern would get {every}{nearest['successes']:,}.{untouched or ''}"
    )


def _trained(retrieval: Retrieval) -> Trained:
    extras = retrieval.selection.identities()
    if isinstance(retrieval.model, Encoder):  # It may later serve a classifier as its features.
        extras |= remember(retrieval.selection.train)
    return Trained(
        spec=retrieval.spec.model,
        model=retrieval.model,
        coder=retrieval.coder,
        rows=len(retrieval.patterns),
        classes=retrieval.selection.classes,
        association=retrieval.spec.association,
        target_coder=retrieval.target_coder if retrieval.spec.association == "pairs" else None,
        extras=extras | kept_patterns(retrieval.model, retrieval.patterns),
    )
