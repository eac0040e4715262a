"""The Hopfield network as a Memory."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import torch
from torch import Tensor

from attractor_models.accel.sweep import Visits, sweep
from attractor_models.bounds.theory import Limit
from attractor_models.memories.hopfield import rules, theory
from attractor_models.memories.hopfield.couplings import Couplings
from attractor_models.memories.hopfield.denoising import denoising
from attractor_models.memories.hopfield.dynamics import heated, signs
from attractor_models.memories.hopfield.max_margin import max_margin
from attractor_models.memories.hopfield.plugged_in import of_any_scale, plugged_in
from attractor_models.memories.settle import settle, unmoved
from attractor_models.plugins.functions import Function
from attractor_models.protocols import Coding, KeepsPatterns, Recall, Report
from attractor_models.run import Cues, Run, State

# These rules are so cheap that a saved model holds only its patterns.
_FROM_PATTERNS = {"hebb": rules.hebb, "projection": rules.projection}


@dataclass(kw_only=True)
class Hopfield(KeepsPatterns):
    rule: Literal["hebb", "clipped", "storkey", "projection", "max_margin", "denoising"] | Function = (
        "projection"
    )
    update: Literal["sync", "async"] = "sync"
    temperature: float = 0.0
    steps: int = 100
    epochs: int = 1000

    @property
    def coding(self) -> Coding:
        return "spin"

    def store(self, patterns: Tensor, run: Run) -> None:
        self.patterns = patterns.to(torch.int8)
        self._report = Report()
        match self.rule:
            case "hebb" | "projection":
                self.couplings = _FROM_PATTERNS[self.rule](self.patterns)
            case "clipped":
                self.couplings = rules.clipped(self.patterns, run)
            case "storkey":
                self.couplings, self._report = rules.storkey(self.patterns, run)
            case "max_margin":
                self.couplings, self._report = max_margin(self.patterns, run, self.epochs)
            case "denoising":
                self.couplings, self._report = denoising(self.patterns, run, self.epochs)
            case Function():
                self.couplings, self._report = plugged_in(self.rule, self.patterns, run)
        run.progress(1.0, "Stored")

    def store_after(self, before: Self, patterns: Tensor, added: Tensor, removed: Tensor, run: Run) -> None:
        """For the rules that are formed from the patterns at recall, and for adding under Storkey's."""
        self.patterns, self._report = patterns.to(torch.int8), Report()
        if self.rule == "storkey":
            self.couplings, self._report = rules.storkey(added.to(torch.int8), run, before.couplings.matrix)

    @cached_property
    def couplings(self) -> Couplings:
        """The other rules set it when they store or load."""
        return _FROM_PATTERNS[str(self.rule)](self.patterns)

    def size_in_bytes(self) -> int:
        """Where the couplings are yet to be formed, that of independent patterns."""
        if "couplings" in vars(self) or self.rule == "hebb":
            return self.couplings.size_in_bytes()
        count, width = self.patterns.shape
        return 4 * width * (count if 2 * count < width else width)

    def recall(self, cues: Cues, run: Run, *, clamp: bool, watch: int = 0) -> Recall:
        couplings, generator = self.couplings, run.generator()

        def update(current: Cues, free: Tensor | None) -> Tensor:
            states = current.values
            fields = heated(couplings.fields(states), self.temperature / couplings.unit, generator)
            if self.update == "sync":
                return signs(fields, states, couplings.tie)
            return sweep(
                couplings.matrix, couplings.tie, fields, states, Visits.drawn(states, free, generator)
            )

        return settle(
            update,
            cues,
            run,
            clamp=clamp,
            limit=self.steps,
            watch=watch,
            energy=couplings.energy,
            random=self.temperature > 0,
            dtype=torch.int8,
        )

    def are_fixed(self, patterns: Tensor, run: Run) -> Tensor:
        """Which patterns no neuron would leave at zero temperature."""
        return unmoved(lambda x: signs(self.couplings.fields(x), x, self.couplings.tie), patterns, run)

    def capacity_limit(self, neurons: int, *, exact: bool, flipped: float) -> Limit | None:
        return theory.limit(str(self.rule), self.temperature, neurons, exact)

    def overlap_by_load(self, least: float) -> tuple[list[float], list[float]] | None:
        return theory.hebb_overlap(least, self.temperature) if self.rule == "hebb" else None

    def state(self) -> State:
        state = {"patterns": self.patterns}
        if self.rule not in tuple(_FROM_PATTERNS):
            assert self.couplings.weights is not None
            state["weights"] = self.couplings.weights
        if self.couplings.bias is not None:
            state["bias"] = self.couplings.bias
        return state

    def load(self, state: State) -> None:
        self.patterns = state["patterns"]
        if isinstance(self.rule, Function):
            self.couplings = of_any_scale(state["weights"], state.get("bias"))
        elif self.rule in _FROM_PATTERNS:
            vars(self).pop("couplings", None)
        elif self.rule == "clipped":
            self.couplings = rules.of_signs(state["weights"], len(self.patterns))
        else:
            self.couplings = Couplings(weights=state["weights"], bias=state.get("bias"))

    def report(self) -> Report:
        return self._report
