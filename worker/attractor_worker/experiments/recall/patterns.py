"""Causes that lie in the set of stored patterns. Each is None where it would cost too much to decide."""

import math

import numpy as np

from attractor.records.result import Cause, Metrics
from attractor.specs.memories import Hopfield
from attractor_models.bounds import separability as bound
from attractor_models.registry import build
from attractor_models.run import Run
from attractor_worker.experiments.recall.failures import Failures, recalled_by
from attractor_worker.experiments.recall.remedies import Budget

# The share of the failed cues that removing duplicates must repair. Any change to the weights tips a few cues
# that lie at the edge of a basin.
DUPLICATES_SHARE = 0.1


def duplicates(failures: Failures, budget: Budget, run: Run) -> Cause | None:
    """Stores each pattern once, and tries the failed cues again."""
    retrieval, model, count = (
        failures.retrieval,
        failures.retrieval.spec.model,
        len(failures.retrieval.patterns),
    )
    repeats = count - len(failures.distinct)
    metrics: Metrics = {"duplicates": repeats}

    def cause(found: bool, evidence: str) -> Cause:
        return Cause(name="duplicates", found=found, evidence=evidence, metrics=metrics)

    if not repeats:
        return cause(False, "No stored pattern repeats an earlier one.")
    fact = f"Of the {count:,} patterns, {repeats:,} repeat{'s' * (repeats == 1)} an earlier one."
    if model.ignores_copies():
        return cause(False, f"{fact} This memory is the same with or without copies.")
    cues, sizes = failures.cues[~failures.ambiguous], retrieval.selection.sizes
    if not len(cues):
        return cause(False, f"{fact} The failed cues would be ambiguous without the copies too.")
    if not budget.affords(model.training_cost(sizes) + len(cues) * model.answer_cost(sizes)):
        return None
    memory = build(model)
    if (kinds := getattr(retrieval.model, "kinds", None)) is not None:  # An RBM's units follow the columns.
        memory.kinds = kinds
    memory.store(retrieval.patterns[failures.distinct], run.part("store"))
    mended = int(recalled_by(memory, retrieval, cues, run).sum())
    metrics |= {"cues": mended, "examined": len(cues)}
    found = mended >= DUPLICATES_SHARE * len(cues)
    how_many = f"{mended:,}" if found else f"only {mended:,}" if mended else "none"
    return cause(
        found,
        f"{fact} We stored each pattern once and tried the failed cues that are not ambiguous again, which "
        f"recalled {how_many} of {len(cues):,}.",
    )


def separability(failures: Failures, budget: Budget, run: Run) -> Cause | None:
    """The linear programs run only if a pattern is unstable. Otherwise the network's weights are proof."""
    assert isinstance(failures.retrieval.spec.model, Hopfield)
    if failures.holds.all():
        stable, checked = int(failures.stable.sum()), len(failures.stable)
        evidence = (
            f"Under the network's own weights, {stable:,} of the {checked:,} patterns that were checked are "
            "fixed points, among them the pattern of every failed cue."
        )
        return Cause(name="separability", found=False, evidence=evidence, metrics={"stable": stable})
    patterns = failures.retrieval.patterns[failures.distinct]
    count, neurons = patterns.shape
    side = min(count, neurons)
    each_round = 8.0 * count * neurons * side
    if not budget.affords(2 * each_round + 30.0 * side**3):
        return None
    rounds = int(np.clip(budget.left / 4 / each_round, 1, 50))
    programs = int(min(3, budget.left / 4 / (1e4 * count * neurons * math.sqrt(side))))
    found = bound.separability(patterns, run, rounds=rounds, programs=programs)
    if found.undecided and not found.witnesses:
        return None
    evidence = f"For {found.separable:,} of {neurons:,} neurons, weights exist that suit every pattern."
    if found.witnesses:
        first = found.witnesses[0]
        evidence += (
            f" For neuron {first.neuron}, a linear program proves that no weights give its field the right "
            f"sign in every pattern, because {len(first.patterns)} of them conflict."
        )
    if found.undecided:
        evidence += f" The `separability` bound can decide the {found.undecided:,} that we left open."
    metrics = {"separable_neurons": found.separable, "undecided": found.undecided}
    return Cause(name="separability", found=bool(found.witnesses), evidence=evidence, metrics=dict(metrics))
