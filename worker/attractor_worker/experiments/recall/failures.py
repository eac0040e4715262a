"""The failed cues of a recall job, and the causes that can be read from each one."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from attractor.records.result import Cause, Remedy
from attractor_models.memories.hopfield import Hopfield
from attractor_models.preprocessing.comparison import STEP_LIMIT, compare
from attractor_models.protocols import Ending, Memory
from attractor_models.run import Run, take
from attractor_models.search import Scores
from attractor_models.search.fingerprints import first_equal
from attractor_worker.data.arrays import Array
from attractor_worker.experiments.recall.remedies import MOST_CUES
from attractor_worker.experiments.recall.retrieval import Retrieval, with_settings


@dataclass(frozen=True, kw_only=True)
class Failures:
    """The failed cues that are examined: all of them, or an even sample. Each mask has one entry for each."""

    retrieval: Retrieval
    distinct: Array  # The positions of the stored patterns that copy no earlier one.
    stable: Tensor  # Which of the first stored patterns are fixed points.
    nearest_rate: float  # The share of all cues that the nearest stored pattern gets right.
    cues: Tensor  # The positions of the examined cues.
    ambiguous: Tensor  # A different pattern fits the cue at least as well as its own.
    holds: Tensor  # The cue's pattern is a fixed point.
    moving: Tensor  # The cue had not settled by the last step, and not because of a temperature.
    thermal: Tensor  # The cue is recalled once the temperature is 0.

    @classmethod
    def examine(
        cls, retrieval: Retrieval, kinds: Tensor, stable: Tensor, by_nearest: Tensor, run: Run
    ) -> Self:
        """`kinds` are the outcomes. `by_nearest` marks the cues that the nearest pattern gets right."""
        binary = retrieval.coder.coding in ("spin", "bit")
        groups = first_equal(
            (retrieval.patterns.to(torch.int8) if binary else retrieval.patterns).cpu().numpy()
        )
        heated = retrieval.spec.model.is_heated()
        holds, moving = stable[retrieval.sources], (kinds == STEP_LIMIT) & (not heated)
        cues = _sample((~retrieval.exact).nonzero()[:, 0], holds + 2 * moving + 4 * by_nearest)
        thermal = torch.zeros_like(cues, dtype=torch.bool)
        if heated:
            thermal = recalled_by(
                with_settings(retrieval.model, retrieval.spec.model.cooled()), retrieval, cues, run
            )
        return cls(
            retrieval=retrieval,
            distinct=np.flatnonzero(groups == np.arange(len(groups))),
            stable=stable,
            nearest_rate=float(by_nearest.double().mean()),
            cues=cues,
            ambiguous=_fits_another(retrieval, cues, torch.from_numpy(groups).to(cues.device)),
            holds=holds[cues],
            moving=moving[cues],
            thermal=thermal,
        )

    def cause(self, name: str, affected: Tensor, predicate: str, more: str = "") -> Cause:
        """Found if any cue is `affected`. `predicate` says what such a cue did."""
        count, examined = int(affected.sum()), len(self.cues)
        sampled = " that were examined" * (examined < int((~self.retrieval.exact).sum()))
        evidence = f"{_so_many(count, examined, 'failed cue', sampled)} {predicate}.{more}"
        metrics = {"cues": count, "examined": examined}
        return Cause(name=name, found=count > 0, evidence=evidence, metrics=dict(metrics))


def recalled_by(memory: Memory, retrieval: Retrieval, cues: Tensor, run: Run) -> Tensor:
    """Which of these cues of the job another memory recalls exactly."""
    found = memory.recall(take(retrieval.cues, cues), run.part("recall"), clamp=retrieval.spec.clamp)
    same = compare(found.states, retrieval.originals, retrieval.coder, retrieval.sources[cues]).same
    return same & (found.endings != Ending.CYCLE)


def ambiguous(failures: Failures) -> Cause:
    predicate = "matched another stored pattern at least as well as the right one"
    return failures.cause("ambiguous", failures.ambiguous, predicate)


def temperature(failures: Failures) -> Cause:
    return failures.cause("temperature", failures.thermal, "came back exactly at temperature 0")


def basin(failures: Failures) -> Cause:
    affected = failures.holds & ~(failures.ambiguous | failures.moving | failures.thermal)
    predicate = "started nearest to a stable pattern and still ended elsewhere"
    if failures.retrieval.spec.model.is_heated():
        predicate += ", even at temperature 0"
    more = ""
    if tied := _tied_neurons(failures.retrieval, failures.cues[affected]):
        more = (
            f" In those patterns the field is zero at {tied:,} of the {failures.retrieval.coder.width:,} "
            "neurons. Such a neuron keeps its value, so the pattern counts as stable, but nothing repairs it."
        )
    return failures.cause("basin", affected, predicate, more)


def unstable(failures: Failures) -> Cause:
    affected = ~(failures.holds | failures.ambiguous | failures.thermal)
    predicate = "started nearest to a pattern that the memory changes even without damage"
    return failures.cause("unstable", affected, predicate)


def step_limit(failures: Failures) -> Cause:
    return failures.cause("step_limit", failures.moving, "had not settled by the last step")


def cycle(retrieval: Retrieval, asynchronous: Remedy | None = None) -> Cause:
    """Counted over all cues. `asynchronous` is the remedy that changes the update, if it was run."""
    count, cues = int((retrieval.recall.endings == Ending.CYCLE).sum()), len(retrieval.exact)
    evidence = f"{_so_many(count, cues, 'cue')} ended by alternating between two states."
    if asynchronous:
        score = asynchronous.metrics
        evidence += (
            " Only neurons that are updated all at once can do that. Updating them one at a time ends the "
            f"cycles, and recalled {score['exact']:,} of the {score['cues']:,} cues that were tried."
        )
    return Cause(name="cycle", found=count > 0, evidence=evidence, metrics={"cues": count, "examined": cues})


def _so_many(count: int, total: int, noun: str, clause: str = "") -> str:
    """The subject of a sentence, such as "Of the 30 failed cues, 2"."""
    if total == 1:
        return f"The only {noun}" if count else f"No {noun}"
    return f"Of the {total:,} {noun}s{clause}, {f'{count:,}' if count else 'none'}"


def _sample(failed: Tensor, strata: Tensor) -> Tensor:
    """About MOST_CUES of the failed cues, evenly from each stratum, so that no rare cause is missed."""
    stride, strata = -(-len(failed) // MOST_CUES), strata[failed]
    return failed if stride == 1 else torch.cat([failed[strata == one][::stride] for one in strata.unique()])


def _fits_another(retrieval: Retrieval, failed: Tensor, groups: Tensor) -> Tensor:
    """For each of these cues, whether a pattern unlike its own is among the nearest to it."""
    own = groups[retrieval.sources[failed]]

    def has_rival(part: slice, scores: Scores) -> Tensor:
        best = scores.values.amax(1, keepdim=True)
        others = (groups if scores.indices is None else groups[scores.indices]) != own[part, None]
        return (others & (scores.values >= best - 1e-6 * best.abs())).any(1)

    return retrieval.search.by_scores(take(retrieval.cues, failed), 0.0, has_rival)


def _tied_neurons(retrieval: Retrieval, cues: Tensor) -> int:
    """How many neurons of a Hopfield network have no field in any of these cues' patterns."""
    if not isinstance(retrieval.model, Hopfield) or not len(cues):
        return 0
    couplings = retrieval.model.couplings
    fields = couplings.fields(retrieval.model.patterns[retrieval.sources[cues]])
    return int((fields.abs_().amax(0) < couplings.tie / 2).sum())
