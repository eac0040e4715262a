"""Why recall failed. Each suspect is convicted or cleared by a measurement."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from attractor.records.result import Cause, Diagnosis, Remedy
from attractor.specs.memories import Dense, Hopfield
from attractor_worker.bounds.separability import separability
from attractor_worker.data.fingerprints import first_equal
from attractor_worker.experiments import theory
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.recall.attempt import Attempt, attempt_on_random
from attractor_worker.experiments.recall.correlation import Correlation, correlation
from attractor_worker.experiments.recall.remedies import MOST_CUES, Budget, remedies, smaller
from attractor_worker.models.run import Run
from attractor_worker.models.search import Scores
from attractor_worker.models.settle import take

_FINDINGS = {
    "load": "there are too many patterns for this memory (load)",
    "correlation": "the patterns are too alike for this memory (correlation)",
    "duplicates": "repeated patterns outweigh the others (duplicates)",
    "separability": "no weights can hold these patterns (separability)",
    "ambiguous": "some cues fit another pattern as well as their own (ambiguous)",
    "basin": "the damage takes cues out of their patterns' reach (basin)",
    "unstable": "the model changes the patterns even without damage (unstable)",
    "temperature": "thermal noise keeps neurons flipping (temperature)",
}


class Control(NamedTuple):
    """The same model, sizes and damage on random patterns: the shares stable and recalled."""

    stable: float
    exact: float


def diagnose(tried: Attempt, stable: Tensor, context: Context) -> Diagnosis:
    model, budget = tried.spec.model, Budget()
    binary = tried.coder.coding in ("spin", "bit")
    groups = first_equal((tried.patterns.to(torch.int8) if binary else tried.patterns).cpu().numpy())
    distinct = np.flatnonzero(groups == np.arange(len(groups)))
    failed = (~tried.exact).nonzero()[:, 0]
    failed = failed[:: -(-len(failed) // MOST_CUES)]
    ambiguous = _fits_another(tried, failed, torch.from_numpy(groups).to(failed.device))
    holds = stable[tried.sources[failed]]

    alike = correlation(tried.patterns, tried.coder)
    if not alike.found and len(distinct) == len(groups):  # Such patterns are their own control.
        control: Control | None = Control(float(stable.float().mean()), float(tried.exact.float().mean()))
    else:
        control = None if ambiguous.all() else _control(tried, budget, context)

    causes = [
        _load(tried, control, blameless=bool(ambiguous.all() and holds.all())),
        _correlation(tried, alike, control, blameless=bool(ambiguous.all())),
        _duplicates(tried, len(distinct), blameless=bool(ambiguous.all())),
        *(
            [_separability(tried.patterns[distinct], budget, context.run)]
            if isinstance(model, Hopfield)
            else []
        ),
    ]
    explained = any(cause.found for cause in causes)
    causes.append(_share("ambiguous", ambiguous, "fit another stored pattern at least as well as their own"))
    if getattr(model, "temperature", 0):
        causes.append(
            _share("temperature", holds & ~ambiguous, "have a pattern that is stable at temperature 0")
        )
    else:
        causes.append(_share("basin", holds & ~ambiguous, "point to a stable pattern, yet end elsewhere"))
    if not explained and not (holds | ambiguous).all():
        causes.append(
            _share("unstable", ~holds & ~ambiguous, "have a pattern that does not stay put when undamaged")
        )

    found = [cause.name for cause in causes if cause.found]
    tested = remedies(tried, set(found), distinct, budget, context)
    return Diagnosis(summary=_summary(tried, found, tested, budget), causes=causes, remedies=tested)


def _summary(tried: Attempt, found: list[str], tested: list[Remedy], budget: Budget) -> str:
    sentences = [f"Recall failed because {', and '.join(_FINDINGS[name] for name in found)}."]
    best = tested[0].metrics if tested else None
    sampled = len(tried.exact) > MOST_CUES
    if best and best["exact"] / best["cues"] > (0 if sampled else tried.exact.double().mean()):
        sentences.append(
            f"With {tested[0].description}, {best['exact']} of {best['cues']} cues are recalled."
        )
    elif tested:
        sentences.append("No remedy that was run did better.")
    if tested and sampled:
        sentences.append("Remedies were scored on fresh cues from a sample of the patterns that failed.")
    if budget.passed_over and not (best and best["exact"] == best["cues"]):
        sentences.append(f"Too costly to run here: {', '.join(budget.passed_over)}.")
    return " ".join(sentences)


def _control(tried: Attempt, budget: Budget, context: Context) -> Control | None:
    spec = smaller(tried)
    if not isinstance(spec.model, Hopfield | Dense) or not budget.affords_attempt(spec, tried):
        return None
    count, neurons = tried.patterns.shape
    again = attempt_on_random(spec, count, neurons, tried.coder.record.shape, context)
    return Control(float(again.stable(context.run).float().mean()), float(again.exact.float().mean()))


def _load(tried: Attempt, control: Control | None, blameless: bool) -> Cause:
    (count, neurons), model = tried.patterns.shape, tried.spec.model
    evidence = f"{count:,} patterns in {neurons:,} neurons are a load of {count / neurons:.3g}."
    metrics, found = {"load": count / neurons}, False
    cold = model.model_copy(update={"temperature": 0.0}) if isinstance(model, Hopfield) else model
    if limit := theory.limit(cold, neurons, exact=True):
        most = (
            f"{limit.patterns:,.0f}" if limit.patterns < 1e9 else f"1e{limit.log_patterns / math.log(10):.0f}"
        )
        evidence += f" In theory this memory holds about {most} random ones ({limit.label})."
        found = count > limit.patterns
    if control and isinstance(model, Hopfield | Dense):
        evidence += f" Of {count:,} uncorrelated patterns, {control.stable:.0%} were fixed points here."
        metrics["random_stable"] = control.stable
        # At full rank the projection rule has no weights left, so everything is a fixed point.
        suspect, lost = found or control.stable < 1, 1 - float(tried.exact.float().mean())
        found = suspect and 1 - control.exact >= lost / 2
        if suspect and not found:
            evidence += f" They lose {1 - control.exact:.0%} of their cues, too few to explain {lost:.0%}."
    return Cause(name="load", found=found and not blameless, evidence=evidence, metrics=metrics)


def _correlation(tried: Attempt, alike: Correlation, control: Control | None, blameless: bool) -> Cause:
    evidence = (
        f"Two patterns overlap by {alike.mean:.2f} on average, and two random ones by {alike.chance:.2f}."
    )
    metrics, found = {"mean_overlap": alike.mean, "chance_overlap": alike.chance}, False
    if alike.found and _adds_up_patterns(tried):
        evidence += " This memory adds its patterns up, so what they share drowns what tells them apart."
        found = True
        if getattr(tried.spec.model, "rule", None) == "hebb":
            metrics["crosstalk_limit"] = 1 + 1 / alike.mean
            evidence += f" Crosstalk wins near {metrics['crosstalk_limit']:.1f} patterns."
    if alike.found and control:
        recalled = float(tried.exact.float().mean())
        evidence += (
            f" It recalls {recalled:.0%} of these cues, and {control.exact:.0%} on as many random patterns."
        )
        metrics["random_exact"] = control.exact
        # Where random patterns fail as badly, only a count past the crosstalk limit convicts.
        found = control.exact > recalled + 0.05 or (
            found and len(tried.patterns) > 1 + 1 / alike.mean and control.stable < 1
        )
    return Cause(name="correlation", found=found and not blameless, evidence=evidence, metrics=metrics)


def _duplicates(tried: Attempt, distinct: int, blameless: bool) -> Cause:
    repeats, counted = len(tried.patterns) - distinct, _adds_up_patterns(tried)
    evidence = f"{repeats:,} of the {len(tried.patterns):,} patterns repeat an earlier one."
    if repeats:
        evidence += " Each copy deepens its pattern." if counted else " That does this memory little harm."
    found = repeats > 0 and counted and not blameless
    return Cause(name="duplicates", found=found, evidence=evidence, metrics={"duplicates": repeats})


def _adds_up_patterns(tried: Attempt) -> bool:
    model = tried.spec.model
    if isinstance(model, Hopfield):
        return model.rule in ("hebb", "clipped", "storkey")
    return isinstance(model, Dense) and model.energy == "polynomial"


def _separability(patterns: Tensor, budget: Budget, run: Run) -> Cause:
    count, neurons = patterns.shape
    side = min(count, neurons)
    each_round = 8.0 * count * neurons * side
    if not budget.affords(2 * each_round + 30.0 * side**3):
        evidence = "Not measured: there are too many patterns. The `separability` bound decides it."
        return Cause(name="separability", found=False, evidence=evidence)
    rounds = int(np.clip(budget.left / 4 / each_round, 1, 50))
    programs = int(min(3, budget.left / 4 / (1e4 * count * neurons * math.sqrt(side))))
    found = separability(patterns, run, rounds=rounds, programs=programs)
    evidence = f"For {found.separable:,} of {neurons:,} neurons, weights exist that suit every pattern."
    if found.witnesses:
        first = found.witnesses[0]
        evidence += f" For neuron {first.neuron} there are none: {len(first.patterns)} patterns conflict."
    if found.undecided:
        evidence += f" {found.undecided:,} were left undecided; the `separability` bound decides them all."
    metrics = {"separable_neurons": found.separable, "undecided": found.undecided}
    return Cause(name="separability", found=bool(found.witnesses), evidence=evidence, metrics=dict(metrics))


def _fits_another(tried: Attempt, failed: Tensor, groups: Tensor) -> Tensor:
    """For each of these cues, whether a pattern unlike its own is among the nearest to it."""
    own = groups[tried.sources[failed]]

    def has_rival(part: slice, scores: Scores) -> Tensor:
        best = scores.values.amax(1, keepdim=True)
        others = (groups if scores.indices is None else groups[scores.indices]) != own[part, None]
        return (others & (scores.values >= best - 1e-6 * best.abs())).any(1)

    return tried.search.by_scores(take(tried.cues, failed), 0.0, has_rival)


def _share(name: str, guilty: Tensor, what: str) -> Cause:
    count = int(guilty.sum())
    evidence = f"Of {len(guilty)} failed cues that were examined, {count} {what}."
    return Cause(
        name=name, found=count > 0, evidence=evidence, metrics={"cues": count, "examined": len(guilty)}
    )
