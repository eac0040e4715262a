"""Load and correlation, told apart by storing random patterns in the same memory.

Three rates of exact recall are compared under the job's damage: with one random pattern stored, with as many
random patterns as the job has distinct ones, and with the job's own. The fall from the first to the second is
due to load, and the fall from the second to the third to what makes the job's patterns unlike random ones.
"""

import math
from typing import NamedTuple

import torch

from attractor.display.words import counted
from attractor.records.result import Cause, Metrics
from attractor.specs.recall import Recall
from attractor_models.protocols import KnowsCapacity
from attractor_models.registry import build
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.recall.correlation import SAMPLE, Correlation, correlation
from attractor_worker.experiments.recall.failures import Failures
from attractor_worker.experiments.recall.remedies import Budget, smaller
from attractor_worker.experiments.recall.retrieval import Retrieval, retrieve_random

# The share of the job's lost cues that a fall must reach. Load needs half, because a few random patterns lose
# some cues by chance. Correlation needs less, because the overlaps must already be beyond chance.
LOAD_SHARE, CORRELATION_SHARE = 0.5, 0.1
_NEAR_THE_BASELINE = 0.05  # Ties between patterns move a rate by about this much, whatever the memory.
_SINGLE_CUES = 16


class Control(NamedTuple):
    """The shares of random patterns that were stable, and of their cues that were recalled."""

    stable: float
    exact: float
    own: bool = False  # The job's patterns pass for random ones, and no others were stored.


def load_and_correlation(failures: Failures, budget: Budget, context: Context) -> dict[str, Cause | None]:
    """None stands for a cause that would cost too much to decide."""
    retrieval, distinct = failures.retrieval, failures.distinct
    sample = torch.from_numpy(distinct[:: -(-len(distinct) // SAMPLE)]).to(retrieval.patterns.device)
    alike = correlation(retrieval.patterns[sample], retrieval.coder)
    if failures.ambiguous.all() and retrieval.exact_rate >= failures.nearest_rate - _NEAR_THE_BASELINE:
        reason = (
            f"The failed cues are ambiguous, and this memory recalls {percent(retrieval.exact_rate)}, and "
            f"picking the nearest stored pattern gets {percent(failures.nearest_rate)}, so the cues are the "
            "limit."
        )
        facts = {"load": _load_facts(failures), "correlation": _overlap_facts(retrieval, alike)}
        return {
            name: _cause(name, False, [evidence, reason], metrics)
            for name, (evidence, metrics) in facts.items()
        }

    control = None
    if not alike.found and len(distinct) == len(retrieval.patterns):
        control = Control(float(failures.stable.double().mean()), retrieval.exact_rate, own=True)
    elif again := _on_random(smaller(retrieval), len(distinct), retrieval, budget, context):
        control = Control(float(again.stable(context.run).double().mean()), again.exact_rate)
    return {
        "load": _load(failures, control, budget, context),
        "correlation": _correlation(failures, alike, control),
    }


def percent(share: float) -> str:
    """Never rounded to 0% or 100%, which would say that there is no exception."""
    decimals = 0 if share in (0, 1) else max(0, -math.floor(math.log10(min(share, 1 - share))) - 2)
    return f"{share:.{decimals}%}"


def _on_random(
    spec: Recall, count: int, retrieval: Retrieval, budget: Budget, context: Context
) -> Retrieval | None:
    if not budget.affords_attempt(spec, retrieval.selection.sizes.model_copy(update={"rows": count})):
        return None
    return retrieve_random(spec, count, retrieval.coder.width, retrieval.coder.record.shape, context)


def _load_facts(failures: Failures) -> tuple[str, Metrics]:
    (count, neurons), distinct = failures.retrieval.patterns.shape, len(failures.distinct)
    stored = counted(count, "pattern") + f" ({distinct:,} distinct)" * (distinct < count)
    evidence = f"Storing {stored} in {counted(neurons, 'neuron')} is a load of {count / neurons:.3g}."
    return evidence, {"load": count / neurons}


def _load(failures: Failures, control: Control | None, budget: Budget, context: Context) -> Cause | None:
    retrieval, count = failures.retrieval, len(failures.distinct)
    fact, metrics = _load_facts(failures)
    if count == 1:
        return _cause("load", False, [fact, "A single pattern cannot overload a memory."], metrics)
    beyond, in_theory = _theory(retrieval, count)
    if control is None:
        return _cause("load", True, [fact, in_theory], metrics) if beyond else None

    metrics |= {"random_stable": control.stable, "random_exact": control.exact}
    lost, recalled = 1 - retrieval.exact_rate, percent(control.exact)
    evidence = [
        fact,
        f"The patterns are no more alike than random ones, and {recalled} of their cues are recalled."
        if control.own
        else f"We stored {count:,} random patterns instead, and {recalled} of their cues were recalled.",
    ]
    one = retrieval.spec.model_copy(update={"watch": 0, "cued": 1, "trials": _SINGLE_CUES})
    if 1 - control.exact < LOAD_SHARE * lost:
        found = False
        evidence.append(f"So their number does not explain why {percent(lost)} of this job's cues are lost.")
    elif failures.thermal.all():
        found = False
        evidence.append("At temperature 0 the failed cues all come back, so the memory can hold this many.")
    elif single := _on_random(one, 1, retrieval, budget, context):
        metrics["single_exact"] = single.exact_rate
        found = single.exact_rate - control.exact >= LOAD_SHARE * lost
        verdict = "their number is to blame" if found else "their number is not the main cause"
        evidence.append(
            f"With one random pattern stored, {percent(single.exact_rate)} were recalled, so {verdict}."
        )
    elif not (found := beyond):
        return None
    # The theories are for many neurons and undamaged cues, so they only ever back a measurement up.
    return _cause("load", found, [*evidence, in_theory if beyond == found else ""], metrics)


def _theory(retrieval: Retrieval, count: int) -> tuple[bool, str]:
    """Whether `count` is past the memory's limit for random patterns, and a sentence on that limit."""
    cold = build(retrieval.spec.model.cooled())
    limit = isinstance(cold, KnowsCapacity) and cold.capacity_limit(
        retrieval.coder.width, exact=True, flipped=0
    )
    if not limit:
        return False, ""
    most = f"{limit.patterns:,.0f}" if limit.patterns < 1e9 else f"1e{limit.log_patterns / math.log(10):.0f}"
    evidence = f"In theory this memory holds about {most} random patterns ({limit.label})."
    return count > round(limit.patterns), evidence


def _overlap_facts(retrieval: Retrieval, alike: Correlation) -> tuple[str, Metrics]:
    metrics: Metrics = {"mean_overlap": alike.mean, "chance_overlap": alike.chance}
    if alike.found and retrieval.spec.model.short_name() == "hebb":
        metrics["crosstalk_limit"] = 1 + 1 / alike.mean
    evidence = (
        f"Two patterns overlap by {alike.mean:.2f} on average, and two random ones by {alike.chance:.2f}."
    )
    if alike.found:
        evidence += f" The most similar two overlap by {alike.largest:.2f}."
    return evidence, metrics


def _correlation(failures: Failures, alike: Correlation, control: Control | None) -> Cause | None:
    retrieval, count = failures.retrieval, len(failures.distinct)
    fact, metrics = _overlap_facts(retrieval, alike)
    if count == 1:
        return _cause("correlation", False, ["There is only one distinct pattern."], metrics)
    if not alike.found:
        return _cause("correlation", False, [fact, "That is close to what chance gives."], metrics)

    recalled, evidence = retrieval.exact_rate, [fact]
    crosstalk = count > metrics.get("crosstalk_limit", math.inf) and not failures.holds.any()
    if control:
        metrics["random_exact"] = control.exact
        evidence.append(
            f"The memory recalls {percent(recalled)} of these cues, and {percent(control.exact)} when it "
            "stores as many random patterns."
        )
        found = control.exact - recalled >= CORRELATION_SHARE * (1 - recalled)
        if crosstalk and not found and not recalled:
            found = True
            evidence.append(
                "The random patterns fail too, so this comparison cannot decide. The overlap can."
            )
    elif not (found := crosstalk):
        return None
    if not found:
        evidence.append("So making the patterns less alike would gain little or nothing.")
    elif crosstalk:
        evidence.append(
            "The Hebb rule adds its patterns up. At this overlap, what they have in common outweighs their "
            f"differences once about {metrics['crosstalk_limit']:.1f} patterns are stored. None of the "
            "failed cues has a stable pattern."
        )
    return _cause("correlation", found, evidence, metrics)


def _cause(name: str, found: bool, sentences: list[str], metrics: Metrics) -> Cause:
    return Cause(name=name, found=found, evidence=" ".join(filter(None, sentences)), metrics=metrics)
