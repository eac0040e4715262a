"""The RBM as an encoder and a memory: how it is trained, and how it answers."""

import math
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor

from attractor.specs.rbm import STEPS
from attractor_models.accel import tuning
from attractor_models.accel.threads import threads_for
from attractor_models.encoders.rbm import balance, completion, description, independent, samplers
from attractor_models.encoders.rbm.bridge import Bridge
from attractor_models.encoders.rbm.distribution import SAVED_CHAINS, Distribution
from attractor_models.encoders.rbm.gaps import has_gaps, known_std_mean, mean_filled
from attractor_models.encoders.rbm.learning import Learner
from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.modes import far_apart
from attractor_models.encoders.rbm.options import SIGMA
from attractor_models.encoders.rbm.trials import learn_by_search
from attractor_models.encoders.rbm.units import BINARY, Units, is_discrete, real_inputs
from attractor_models.encoders.rbm.weighting import sequence_weights
from attractor_models.encoders.rbm.whitening import Whitening
from attractor_models.protocols import ModelError, Recall, Report
from attractor_models.run import Cues, Run
from attractor_models.training.layers import Layer
from attractor_models.training.loop import History, probe, train

_SAVED_OUTLIERS = 28
_FEW_SWAPS = 0.01


@dataclass(kw_only=True)
class RBM(Distribution):
    start_from: "RBM | None" = None
    was_balanced: bool = field(default=False, init=False, repr=False)
    row_weights: Tensor | None = field(default=None, init=False, repr=False)  # of the rows that it learned
    _report: Report = field(default_factory=Report, init=False, repr=False)

    def go_on_from(self, parent: object) -> None:
        """Take over a trained RBM's units, so that training starts from its weights and its chains."""
        if not isinstance(parent, RBM):
            raise ModelError("The model in `start_from` is not an RBM. Name a saved `rbm`.")
        defaults = (None, "auto", False)
        for name in "hidden", "visible", "grey":
            own, is_bits = getattr(self, name), parent.machine.visible is BINARY
            if own not in (*defaults, getattr(parent, name), "binary" if is_bits else None):
                raise ModelError(f"`{name}` is {own}, but that follows `start_from`. Leave it out.")
            setattr(self, name, getattr(parent, name))
        self.start_from, self.kinds = parent, parent.kinds
        self.identity = parent.identity if self.identity is None else self.identity

    def learn(self, rows: Tensor, run: Run) -> None:
        """Train, and choose on held-out rows whichever of the length, penalty and noise were not given.

        NaN in the rows marks a gap.
        """
        stage = run.part("rbm", 0, 0.99)
        if self.identity:
            self.row_weights, stage = sequence_weights(self.units(rows), rows, self.identity, stage)
        self.choose_width(rows, is_searched=self.held_out_share > 0)
        if self.held_out_share:
            self._report = learn_by_search(self, rows, stage)
        else:
            self._report = self.train(rows, stage, self.row_weights)[0]
        description.describe(self, self._report, mean_filled(probe(rows)), run.part("gallery", 0.99, 1))

    def store(self, patterns: Tensor, run: Run) -> None:
        """Learn every pattern, with none held out."""
        # Persistent chains cannot hop between a few deep modes, and leave them uneven. CD deepens each one.
        self.method = "cd" if self.method == "auto" else self.method
        self.choose_width(patterns, is_searched=False)
        self._report = self.train(patterns, run.part("rbm", 0, 0.99), balances=False)[0]
        description.describe(self, self._report, probe(patterns), run.part("gallery", 0.99, 1))

    def train(
        self,
        rows: Tensor,
        run: Run,
        weights: Tensor | None = None,
        snapshots: int = 0,
        *,
        balances: bool = True,
    ) -> tuple[Report, list[Machine]]:
        """One run of training. With `snapshots`, it also returns about so many machines on the way."""
        with threads_for(self.terms_an_update(rows)):
            history, learner = self.fit_machine(
                rows, run.part("descent", 0, 0.95), BINARY, weights, snapshots
            )
        report, trained = history.report("squared error of reconstruction"), self.machine
        if balances:
            stage, chains = run.part("balance", 0.95, 1), self.chain_ends()[0]
            if balance.are_stuck(trained, chains, stage.generator()):
                temperatures = balance.temperatures_after(self.gibbs_steps)
                self.machine = balance.balanced(trained, learner.rows, weights, chains, temperatures, stage)
        self.was_balanced = self.machine is not trained
        if self.was_balanced:
            report.notes.append(
                "The training chains did not pass between the clusters of rows, so the hidden biases "
                "were then moved to give each cluster its share."
            )
        if "swaps" in learner.memory:
            rate = report.metrics["swap_rate"] = float(learner.memory["swaps"].min())
            if rate < _FEW_SWAPS:
                report.warnings.append(
                    f"The worst pair of neighbouring temperatures traded {rate:.2%} of its states, so fresh "
                    "states seldom reach the model. Raise `temperatures`."
                )
        return report, learner.past_machines() if snapshots else []

    def fit_machine(
        self,
        rows: Tensor,
        run: Run,
        hidden: Units = BINARY,
        weights: Tensor | None = None,
        snapshots: int = 0,
    ) -> tuple[History, Learner]:
        """Train, with no report. The top of a stack of RBMs may have Gaussian hidden units."""
        units, generator = self.units(rows), run.part("start").generator()
        self._choose_scale(units, rows)
        gaps, rows = rows.isnan() if has_gaps(rows) else None, self.standardize(mean_filled(rows))
        base = independent.base_fields(units, rows, weights)
        if self.start_from:
            start = self.start_from.machine
        else:
            assert self.hidden
            couplings = 0.01 * torch.randn(rows.shape[1], self.hidden, generator=generator, device=run.device)
            # Binary hidden units start mostly off: sparse features learn better, and cost less.
            bias = rows.new_full((self.hidden,), -2.0 if hidden is BINARY else 0.0)
            start = Machine(couplings, base, bias, units, hidden)

        sampler = self._sampler(Bridge(start, base), rows, generator)
        learner = Learner(
            start,
            rows,
            sampler,
            self.centered,
            redraw=self.coding == "unit",
            row_weights=weights,
            whitening=Whitening(rows, generator) if self.is_whitened(start) else None,
            weight_decay=self.penalty,
            snapshots=snapshots and snapshots + 1,  # The machine before training is one more.
            gaps=gaps,
            is_small=self.terms_an_update(rows) < tuning.PARALLEL_STEP_FROM,
        )
        schedule = self.schedule(start, len(rows), snapshots)
        history = train(learner, len(rows), schedule, run, partial(learner.add_to_average, self.averaged))
        updates = schedule.epochs * math.ceil(len(rows) / self.batch_size)
        self.gibbs_steps = updates * ((self.steps or STEPS) + 1)
        self.machine = learner.average()
        self._starts = self._last_states(rows, sampler, generator)
        return history, learner

    def report(self) -> Report:
        return self._report

    def encode(self, rows: Tensor) -> Tensor:
        """E[h | v]."""
        return self.machine.encode(self.standardize(rows), sparse=self.coding != "unit")

    def decode(self, codes: Tensor) -> Tensor:
        """E[v | h]."""
        return self.restore(self.machine.decode(codes))

    def recall(self, cues: Cues, run: Run, *, clamp: bool, watch: int = 0) -> Recall:
        return completion.recall(self, cues, run, clamp=clamp, watch=watch)

    def first_layers(self) -> list[Layer]:
        weights = self.machine.weights.T / self.scale
        bias = self.machine.hidden_bias - weights @ self.center
        return [Layer(weights, bias, "sigmoid" if self.machine.hidden is BINARY else "linear")]

    def last_layer(self) -> Layer:
        """From hidden units back to visible ones that are all binary, or all Gaussian."""
        weights, bias = self.machine.weights * self.scale[:, None], self.restore(self.machine.visible_bias)
        return Layer(weights, bias, "sigmoid" if self.machine.visible is BINARY else "linear")

    def _choose_scale(self, units: Units, rows: Tensor) -> None:
        self._has_real_inputs = not is_discrete(units)
        self.center, self.scale = rows.new_zeros(rows.shape[1]), rows.new_ones(rows.shape[1])
        if self.start_from:
            self.center, self.scale = self.start_from.center, self.start_from.scale
        elif self._has_real_inputs:
            is_real, (deviation, mean) = real_inputs(units, rows), known_std_mean(rows)
            # Without a floor, a pixel that is nearly always blank would drown all the others when it is not.
            noise = (self.sigma or SIGMA) * deviation.clamp(min=independent.typical(deviation[is_real]))
            self.center, self.scale = mean * is_real, noise.where(is_real, 1)

    def _sampler(self, bridge: Bridge, rows: Tensor, generator: torch.Generator) -> samplers.NegativePhase:
        steps, count = self.steps or STEPS, self.chains or min(self.batch_size, 1000)
        if self.method == "cd":
            return samplers.Contrastive(steps)
        if self.start_from:  # Fresh chains would take long to reach a trained machine's modes.
            states = [*self.start_from.chain_ends(), bridge.machine.visible.nearest(probe(rows))][0]
            chains = bridge.at(states[torch.arange(count) % min(len(states), SAVED_CHAINS)])
        else:
            chains = bridge.start(count, generator)
        if self.method == "tempering":
            return samplers.Tempering(steps, chains.visible, bridge.base, self.temperatures)
        return samplers.Persistent(steps, chains.fields)

    def _last_states(
        self, rows: Tensor, sampler: samplers.NegativePhase, generator: torch.Generator
    ) -> Tensor:
        """The chains' last states, and some near outlying rows, in case every chain has left a cluster."""
        machine, some = self.machine, probe(rows)
        fields = machine.hidden_fields(rows[torch.arange(SAVED_CHAINS) * len(rows) // SAVED_CHAINS])
        ends = sampler.draw(machine, fields, generator)[0]
        outlying = some[far_apart(some, _SAVED_OUTLIERS, some.new_zeros(1, dtype=torch.long))]
        near_outlying = machine.gibbs(machine.hidden_fields(outlying), 1, generator)[0]
        return torch.cat([ends[torch.arange(SAVED_CHAINS) % len(ends)], near_outlying])
