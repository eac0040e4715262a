"""The RBM as a memory, an encoder and a sampler."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import torch
from torch import Tensor

from attractor.records.dataset import DatasetRecord
from attractor.specs.data import Data
from attractor.specs.rbm import NEAR_IDENTITY, STEPS, default_hidden
from attractor_models.encoders.rbm import (
    balance,
    columns,
    completion,
    description,
    independent,
    samplers,
    sampling,
)
from attractor_models.encoders.rbm.bridge import Bridge
from attractor_models.encoders.rbm.learning import Learner
from attractor_models.encoders.rbm.likelihood import LogZ, quick_log_z, unnormalized
from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.modes import far_apart
from attractor_models.encoders.rbm.trials import SIGMA, learn_by_search
from attractor_models.encoders.rbm.units import (
    BINARY,
    GAUSSIAN,
    Units,
    is_discrete,
    real_inputs,
    units_of,
)
from attractor_models.encoders.rbm.weighting import sequence_weights
from attractor_models.encoders.rbm.whitening import Whitening
from attractor_models.memories.settle import settle
from attractor_models.preprocessing.coder import Coder
from attractor_models.preprocessing.sequences import are_sequences
from attractor_models.protocols import Coding, Gallery, ModelError, Recall, Report
from attractor_models.run import Array, Cues, Run, State
from attractor_models.training.layers import Layer
from attractor_models.training.loop import History, Schedule, epochs_for, probe, train

_RECALL_STEPS = 100
_SAMPLE_STEPS = 1000
_SAVED_CHAINS, _SAVED_OUTPOSTS = 100, 28
_VALIDATION, _WEIGHT_DECAY = 0.1, 1e-4  # where they are neither given nor searched for
_UPDATES = 4000  # in a run on a small set that nothing is held out of
# Annealing takes one temperature for so many Gibbs steps of training, so it is a small part of the cost.
_STEPS_A_TEMPERATURE, _LEAST_TEMPERATURES, _MOST_TEMPERATURES = 24, 40, 3000
_STEPS_A_BALANCING, _LEAST_BALANCING, _MOST_BALANCING = 100, 60, 300  # the same for `balanced`
# With Adam's usual 1e-8, the weights of rare pixels wander until they dig a well that no chain ever visits:
# on MNIST without weight decay, that cost 2,000 nats.
_EPSILON = 1e-3
_TUNED_WEIGHTS = 784 * 500  # the size that these rates suit; smaller machines take larger steps
_RATES = {"adam": 0.005, "sgd": 0.03}
_GAUSSIAN_RATE = 0.003
_WHITENED_FROM = 1 << 16  # weights. A smaller machine learns as fast without
_CONTINUED_RATE = 0.25  # of the usual one, so that a trained machine is not shaken loose


@dataclass(kw_only=True)
class RBM:
    hidden: int | None = None
    visible: Literal["auto", "binary", "gaussian", "categorical"] = "auto"
    method: Literal["auto", "cd", "pcd", "tempering"] = "auto"
    steps: int | None = None
    epochs: int | None = None
    batch_size: int = 100
    learning_rate: float | None = None
    optimizer: Literal["adam", "sgd"] = "adam"
    weight_decay: float | None = None
    validation: float | None = None
    centered: bool = True
    whitened: bool | None = None
    chains: int | None = None
    temperatures: int = 10
    grey: bool = False
    sigma: float | None = None
    identity: float | None = None
    start_from: "RBM | None" = None
    kinds: Tensor | None = None  # of a table's inputs, as `units_of` takes them. `fit_coder` sets it

    machine: Machine = field(init=False, repr=False)
    # Gaussian units see (x - center) / scale, so that the machine's unit variance suits every column.
    center: Tensor = field(init=False, repr=False)
    scale: Tensor = field(init=False, repr=False)
    gibbs_steps: int = field(default=0, init=False, repr=False)  # that each chain took in training
    was_balanced: bool = field(default=False, init=False, repr=False)
    row_weights: Tensor | None = field(default=None, init=False, repr=False)  # of the rows that it learned
    # Where the training chains ended, and states near outlying rows. They show where to look for modes.
    _starts: Tensor | None = field(default=None, init=False, repr=False)
    _log_z: tuple[Machine, float] | None = field(default=None, init=False, repr=False)
    _has_real_inputs: bool = field(default=False, init=False, repr=False)
    _report: Report = field(default_factory=Report, init=False, repr=False)

    @property
    def coding(self) -> Coding:
        is_real = self.visible == "gaussian" or self.kinds is not None
        return "real" if is_real else "unit" if self.grey else "bit"

    @property
    def held_out_share(self) -> float:
        """Of the training rows, when it learns a code. With none held out there is no search."""
        if self.validation is not None:
            return self.validation
        return 0.0 if self.epochs else _VALIDATION

    def fit_coder(self, record: DatasetRecord, x: Array, data: Data) -> Coder:
        """The coder for these rows. A table's columns also decide the kinds of unit."""
        is_categorical = self.visible == "categorical"
        if not is_categorical and (self.visible != "auto" or self.grey or not columns.is_table(record, data)):
            return Coder.fit(record, x, data, self.coding)
        coder, kinds = columns.table_coder(record, x, data, all_categorical=is_categorical)
        self.kinds = torch.from_numpy(kinds)
        if self.identity is None and are_sequences(record):
            self.identity = NEAR_IDENTITY
        return coder

    def go_on_from(self, parent: object) -> None:
        """Take over a trained RBM's units, so that training starts from its weights and its chains."""
        if not isinstance(parent, RBM):
            raise ModelError("The model in `start_from` is no RBM. Name a saved `rbm`.")
        unsaid = (None, "auto", False)
        for name in "hidden", "visible", "grey":
            own, is_bits = getattr(self, name), parent.machine.visible is BINARY
            if own not in (*unsaid, getattr(parent, name), "binary" if is_bits else None):
                raise ModelError(f"`{name}` is {own}, but that follows `start_from`. Leave it out.")
            setattr(self, name, getattr(parent, name))
        self.start_from, self.kinds = parent, parent.kinds
        self.identity = parent.identity if self.identity is None else self.identity

    def settled_fields(self) -> dict[str, object]:
        """The fields that followed from the data or from `start_from`. A saved spec needs them."""
        return {name: getattr(self, name) for name in ("hidden", "visible", "grey", "identity")}

    def learn(self, rows: Tensor, run: Run) -> None:
        """Train, and choose on held-out rows whichever of the length, penalty and noise were not given."""
        stage = run.part("rbm", 0, 0.99)
        if self.identity:
            self.row_weights, stage = sequence_weights(self.units(rows), rows, self.identity, stage)
        self._choose_width(rows, is_searched=self.held_out_share > 0)
        if self.held_out_share:
            report = learn_by_search(self, rows, stage)
        else:
            report = self.train(rows, stage, self.row_weights)[0]
        self._report = self._describe(report, probe(rows), run.part("gallery", 0.99, 1))

    def store(self, patterns: Tensor, run: Run) -> None:
        """Learn every pattern, with none held out."""
        # Persistent chains cannot hop between a few deep wells, and leave them uneven. CD digs at each.
        self.method = "cd" if self.method == "auto" else self.method
        self._choose_width(patterns, is_searched=False)
        report = self.train(patterns, run.part("rbm", 0, 0.99), balances=False)[0]
        self._report = self._describe(report, probe(patterns), run.part("gallery", 0.99, 1))

    def train(
        self,
        rows: Tensor,
        run: Run,
        weights: Tensor | None = None,
        snapshots: int = 0,
        *,
        balances: bool = True,
    ) -> tuple[Report, list[Machine]]:
        """One run. With `snapshots`, it also answers about so many of the machines on its way."""
        history, learner = self.fit_machine(
            rows, run.part("descent", 0, 0.95), weights=weights, snapshots=snapshots
        )
        report, trained, stage = (
            history.report("squared error of reconstruction"),
            self.machine,
            run.part("balance", 0.95, 1),
        )
        assert self._starts is not None
        if balances and balance.are_stuck(trained, self._starts, stage.generator()):
            temperatures = min(max(self.gibbs_steps // _STEPS_A_BALANCING, _LEAST_BALANCING), _MOST_BALANCING)
            self.machine = balance.balanced(trained, learner.rows, weights, self._starts, temperatures, stage)
        self.was_balanced = self.machine is not trained
        if self.was_balanced:
            report.notes.append(
                "The training chains did not pass between the clusters of rows, so the hidden biases "
                "were then moved to give each cluster its share."
            )
        if "swaps" in learner.memory:
            rate = report.metrics["swap_rate"] = float(learner.memory["swaps"].min())
            if rate < 0.01:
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
        rows = self.standardize(rows)
        base = independent.base_fields(units, rows, weights)
        if self.start_from:
            start = self.start_from.machine
        else:
            assert self.hidden
            couplings = 0.01 * torch.randn(rows.shape[1], self.hidden, generator=generator, device=run.device)
            # Binary hidden units start mostly off: sparse features learn better, and cost less.
            bias = rows.new_full((self.hidden,), -2.0 if hidden is BINARY else 0.0)
            start = Machine(couplings, base, bias, units, hidden)

        sampler, decay = self._sampler(Bridge(start, base), rows, generator), self._penalty
        whitening = Whitening(rows, generator) if self._is_whitened(start) else None
        redraw = self.coding == "unit"
        kept = snapshots and snapshots + 1  # The machine before training is one more.
        learner = Learner(start, rows, sampler, self.centered, redraw, weights, whitening, decay, kept)
        schedule = self._schedule(start, len(rows), 0.0 if whitening else decay, snapshots)
        history = train(learner, len(rows), schedule, run)
        updates = schedule.epochs * math.ceil(len(rows) / self.batch_size)
        self.gibbs_steps = updates * ((self.steps or STEPS) + 1)
        self.machine = learner.machine()
        self._starts = self._last_states(rows, sampler, generator)
        return history, learner

    def epochs_for(self, count: int, updates: int) -> int:
        """The given `epochs`, or else enough passes over `count` rows for about so many updates."""
        return self.epochs or epochs_for(count, self.batch_size, steps=updates, least=20, most=updates // 2)

    def units(self, rows: Tensor) -> Units:
        """The visible layer for such rows, on their device."""
        if self.kinds is not None:
            return units_of(self.kinds.to(rows.device))
        if self.visible == "categorical":
            raise ModelError("Categorical units need a table's columns. Set `visible` to `binary` here.")
        return GAUSSIAN if self.visible == "gaussian" else BINARY

    def encode(self, rows: Tensor) -> Tensor:
        """E[h | v]."""
        return self.machine.encode(self.standardize(rows), sparse=self.coding != "unit")

    def decode(self, codes: Tensor) -> Tensor:
        """E[v | h]."""
        return self._restore(self.machine.decode(codes))

    def recall(self, cues: Cues, run: Run, *, clamp: bool, watch: int = 0) -> Recall:
        """Fill the gaps by mean field, then go downhill: v <- the mode of p(v | E[h | v]).

        No downhill step raises the free energy, so every cue settles.
        """
        machine, filled = self.machine, cues

        def update(now: Cues, free: Tensor | None) -> Tensor:
            fields = completion.fields_given(
                machine, self.standardize(now.values), free if free is None else ~free
            )
            return self._restore(machine.visible.mean(fields) if self.grey else machine.visible.mode(fields))

        def energy(states: Tensor) -> Tensor:
            return machine.free_energy(self.standardize(states)).float()

        if cues.known is not None:
            starts, stage = self._starts, run.part("fill", 0, 0.7)
            usual = (
                machine.visible.mean(machine.visible_bias)
                if starts is None
                else starts[:_SAVED_CHAINS].mean(0)
            )
            guess = completion.filled(machine, self.standardize(cues.values), cues.known, usual, stage)
            filled = Cues(cues.values.where(cues.known, self._restore(guess)), cues.known)
        recall = settle(
            update,
            filled,
            run.part("descend", 0.7, 1),
            clamp=clamp,
            limit=_RECALL_STEPS,
            watch=watch,
            energy=energy,
            tolerance=0.0 if self.coding == "bit" else 1e-3 * float(self.scale.min()),
        )
        if recall.path is not None:
            recall.path[0] = cues.values[:watch]
        return recall

    def sample(self, count: int, run: Run, steps: int = _SAMPLE_STEPS) -> Tensor:
        """Exact samples of a small machine. A larger one takes so many Gibbs `steps` for each."""
        return self._restore(sampling.draw(self.machine, self.chain_ends(), count, steps, run))

    def scorable(self, rows: Tensor, run: Run) -> Tensor:
        """Rows that have a likelihood. Grey levels have none, so bits are drawn from them."""
        return torch.bernoulli(rows, generator=run.generator()) if self.grey else rows

    def scores(self, rows: Tensor, run: Run, gaps: Tensor | None = None) -> Tensor:
        """(B,) ln p(row) + ln Z in float64, with the machine's Z, and p over rows in their own scale."""
        logs = self.scale.double().log()
        each = unnormalized(self.machine, self.standardize(rows), run, gaps) - logs.sum()
        return each if gaps is None else each + gaps[:, logs != 0].double() @ logs[logs != 0]

    def log_z(self, training: Tensor, rows: Tensor, run: Run, effort: float = 1) -> LogZ:
        """A quick figure for the machine's ln Z, from scorable rows. `effort` multiplies the temperatures."""
        temperatures = min(
            max(self.gibbs_steps // _STEPS_A_TEMPERATURE, _LEAST_TEMPERATURES), _MOST_TEMPERATURES
        )
        seen = self.standardize(training), self.standardize(rows)
        return quick_log_z(
            self.machine, *seen, self.chain_ends(), run, temperatures=math.ceil(effort * temperatures)
        )

    def keep_log_z(self, value: float) -> None:
        """The figure that `log_likelihoods` is to use. It is saved with the weights."""
        self._log_z = self.machine, value

    def log_likelihoods(self, rows: Tensor, run: Run, gaps: Tensor | None = None) -> Tensor:
        """(B,) ln p(row). ln Z is found once, from the machine's own samples, so any rows get the same."""
        if self._log_z is None or self._log_z[0] is not self.machine:
            stage, known = replace(run, seed=0).part("log z", 0, 0.9), self.chain_ends()
            samples = sampling.draw(self.machine, known, _SAVED_CHAINS, 200, stage.part("samples", 0, 0.1))
            stage = stage.part("annealing", 0.1, 1)
            found = quick_log_z(self.machine, samples, samples, known, stage, temperatures=_MOST_TEMPERATURES)
            self._log_z = self.machine, found.value
        return self.scores(self.scorable(rows, run), run.part("rows", 0.9, 1), gaps) - self._log_z[1]

    def real_inputs(self) -> Array:
        """(V,) bool: the inputs over which the model is a density."""
        return real_inputs(self.machine.visible, self.center).cpu().numpy()

    def chain_ends(self) -> list[Tensor]:
        """The states that training left, if there was any, as the machine sees them."""
        return [] if self._starts is None else [self._starts]

    def first_layers(self) -> list[Layer]:
        weights = self.machine.weights.T / self.scale
        bias = self.machine.hidden_bias - weights @ self.center
        return [Layer(weights, bias, "sigmoid" if self.machine.hidden is BINARY else "linear")]

    def last_layer(self) -> Layer:
        """From hidden units back to visible ones that are all binary, or all Gaussian."""
        weights, bias = self.machine.weights * self.scale[:, None], self._restore(self.machine.visible_bias)
        return Layer(weights, bias, "sigmoid" if self.machine.visible is BINARY else "linear")

    def standardize(self, rows: Tensor) -> Tensor:
        """Rows as the machine sees them."""
        return (rows - self.center) / self.scale if self._has_real_inputs else rows

    def state(self) -> State:
        state = {name: getattr(self.machine, name) for name in ("weights", "visible_bias", "hidden_bias")}
        if self._has_real_inputs:
            # Saved files know the scale as `spread`.
            state |= {"center": self.center, "spread": self.scale}
        if self.kinds is not None:
            state["kinds"] = self.kinds.to(self.center.device)
        if self._log_z and self._log_z[0] is self.machine:
            state["log_z"] = self.center.new_tensor(self._log_z[1], dtype=torch.float64)
        return state if self._starts is None else state | {"chains": self._starts}

    def load(self, state: State) -> None:
        """`weights` (visible by hidden), `visible_bias` and `hidden_bias` are all that it needs."""
        weights = state["weights"].float().contiguous()
        a, b = state["visible_bias"].float().flatten(), state["hidden_bias"].float().flatten()
        if weights.shape != (len(a), len(b)) or not weights.numel():
            raise ModelError(
                f"`weights` has shape {tuple(weights.shape)}, but the biases call for {(len(a), len(b))}: "
                "one row for each visible unit, and one column for each hidden unit."
            )
        if not all(part.isfinite().all() for part in (weights, a, b)):
            raise ModelError(
                "The weights or biases hold NaN or infinity. Export them again from a sound model."
            )
        self.kinds, self._starts = state.get("kinds"), state.get("chains")
        if self.kinds is not None and self.kinds.shape != a.shape:
            raise ModelError("`kinds` must have one entry for each visible unit.")
        self.hidden, self.machine = len(b), Machine(weights, a, b, self.units(a))
        self.center = state.get("center", torch.zeros_like(a))
        self.scale = state.get("spread", torch.ones_like(a))
        self._has_real_inputs = not is_discrete(self.machine.visible)
        if "log_z" in state:
            self.keep_log_z(float(state["log_z"]))

    def report(self) -> Report:
        return self._report

    @property
    def _penalty(self) -> float:
        return _WEIGHT_DECAY if self.weight_decay is None else self.weight_decay

    def _is_whitened(self, start: Machine) -> bool:
        if self.whitened is not None:
            return self.whitened
        return self.optimizer == "adam" and self.method != "cd" and start.weights.numel() >= _WHITENED_FROM

    def _restore(self, visible: Tensor) -> Tensor:
        return visible * self.scale + self.center if self._has_real_inputs else visible

    def _choose_width(self, rows: Tensor, *, is_searched: bool) -> None:
        count = rows.shape[1]
        if self.kinds is not None:
            count = int((self.kinds < 0).sum()) + len(self.kinds[self.kinds >= 0].unique())
        self.hidden = self.hidden or default_hidden(count, is_searched=is_searched)

    def _choose_scale(self, units: Units, rows: Tensor) -> None:
        self._has_real_inputs = not is_discrete(units)
        self.center, self.scale = rows.new_zeros(rows.shape[1]), rows.new_ones(rows.shape[1])
        if self.start_from:
            self.center, self.scale = self.start_from.center, self.start_from.scale
        elif self._has_real_inputs:
            is_real, (deviation, mean) = real_inputs(units, rows), torch.std_mean(rows, 0, correction=0)
            # Without a floor, a pixel that is nearly always blank would drown all the others when it is not.
            noise = (self.sigma or SIGMA) * deviation.clamp(min=independent.typical(deviation[is_real]))
            self.center, self.scale = mean * is_real, noise.where(is_real, 1)

    def _schedule(self, start: Machine, rows: int, weight_decay: float, snapshots: int) -> Schedule:
        boldness = min((_TUNED_WEIGHTS / start.weights.numel()) ** 0.25, 4)
        rate = boldness * (_GAUSSIAN_RATE if self._has_real_inputs else _RATES[self.optimizer])
        return Schedule(
            epochs=self.epochs_for(rows, _UPDATES),
            batch_size=self.batch_size,
            learning_rate=self.learning_rate or rate * (_CONTINUED_RATE if self.start_from else 1),
            weight_decay=weight_decay,
            optimizer=self.optimizer,
            epsilon=_EPSILON,
            checks=snapshots or Schedule.checks,
        )

    def _sampler(self, bridge: Bridge, rows: Tensor, generator: torch.Generator) -> samplers.NegativePhase:
        steps, count = self.steps or STEPS, self.chains or min(self.batch_size, 1000)
        if self.method == "cd":
            return samplers.Contrastive(steps)
        if self.start_from:  # Fresh chains would take long to reach a trained machine's modes.
            states = [*self.start_from.chain_ends(), bridge.machine.visible.nearest(probe(rows))][0]
            chains = bridge.at(states[torch.arange(count) % min(len(states), _SAVED_CHAINS)])
        else:
            chains = bridge.start(count, generator)
        if self.method == "tempering":
            return samplers.Tempering(steps, chains.visible, bridge.base, self.temperatures)
        return samplers.Persistent(steps, chains.fields)

    def _last_states(
        self, rows: Tensor, sampler: samplers.NegativePhase, generator: torch.Generator
    ) -> Tensor:
        """The chains may all have left a cluster of rows, so states near the outlying rows join them."""
        machine, some = self.machine, probe(rows)
        fields = machine.hidden_fields(rows[torch.arange(_SAVED_CHAINS) * len(rows) // _SAVED_CHAINS])
        ends = sampler.draw(machine, fields, generator)[0]
        outlying = some[far_apart(some, _SAVED_OUTPOSTS, some.new_zeros(1, dtype=torch.long))]
        outposts = machine.gibbs(machine.hidden_fields(outlying), 1, generator)[0]
        return torch.cat([ends[torch.arange(_SAVED_CHAINS) % len(ends)], outposts])

    def _describe(self, report: Report, rows: Tensor, run: Run) -> Report:
        machine, generator = self.machine, run.generator()
        description.count_stuck_units(report, self.encode(rows))
        filters = description.strongest_filters(machine)[1]
        report.galleries["filters"] = Gallery("Strongest filters", filters, signed=True)
        # Persistent chains are near samples already. Those of CD began at the data, and must first forget it.
        starts = [*self.chain_ends(), self.standardize(rows)][0][: description.SHOWN]
        steps = 10 if self.chain_ends() and self.method != "cd" else 200
        fields = machine.gibbs(machine.hidden_fields(starts), steps, generator)[1]
        shown = self.decode(BINARY.sample(fields, generator))
        report.galleries["samples"] = Gallery("Samples, as the means of the last Gibbs step", shown)
        run.progress(1.0, "Trained")
        return report
