"""The RBM as a memory, an encoder and a sampler."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import torch
from torch import Tensor

from attractor_models.encoders.rbm import independent, samplers
from attractor_models.encoders.rbm.learning import Learner
from attractor_models.encoders.rbm.likelihood import LogZ, quick_log_z, unnormalized
from attractor_models.encoders.rbm.machine import Bridge, Machine
from attractor_models.encoders.rbm.search import Search, Settings, Trial
from attractor_models.encoders.rbm.units import BINARY, GAUSSIAN, Units
from attractor_models.memories.settle import settle
from attractor_models.protocols import Coding, Gallery, ModelError, Recall, Report
from attractor_models.run import Cues, Run, State
from attractor_models.training.layers import Layer, forward
from attractor_models.training.loop import History, Schedule, epochs_for, hold_out, probe, train

_SHOWN = 40  # filters and samples in a gallery
_STUCK = 0.01  # a unit is dead or saturated if no row moves it further than this from 0 or 1
_MEAN_FIELD_STEPS = 20
_RECALL_STEPS = 100
_SAMPLE_STEPS = 1000
_BATCH = 1024  # chains or cues at a time
_SAVED_CHAINS = 100
_VALIDATION, _WEIGHT_DECAY, _SIGMA = 0.1, 1e-4, 0.5  # where they are neither given nor searched for
_ENOUGH_HELD_OUT, _SMALL_SET_SHARE = 20, 0.2  # a small set holds out so many rows, but at most this share
_SEARCHED_SIGMAS = (_SIGMA, 0.7, 1.0)
_UPDATES, _SEARCHED_UPDATES = 4000, 3200  # in a default run on a small set, and in a search's longest trial
# Annealing takes one temperature for so many Gibbs steps of training, so it is a small part of the cost.
_STEPS_A_TEMPERATURE, _LEAST_TEMPERATURES, _MOST_TEMPERATURES = 16, 50, 5000
# With Adam's usual 1e-8, the weights of rare pixels wander until they dig a well that no chain ever visits:
# on MNIST without weight decay, that cost 2,000 nats.
_EPSILON = 1e-3
_TUNED_WEIGHTS = 784 * 500  # the size that these rates suit; smaller machines take larger steps
_RATES = {
    ("adam", "binary"): 0.005,
    ("adam", "gaussian"): 0.003,
    ("sgd", "binary"): 0.03,
    ("sgd", "gaussian"): 0.003,
}


@dataclass(kw_only=True)
class RBM:
    hidden: int = 256
    visible: Literal["binary", "gaussian"] = "binary"
    method: Literal["auto", "cd", "pcd", "tempering"] = "auto"
    steps: int = 5
    epochs: int | None = None
    batch_size: int = 100
    learning_rate: float | None = None
    optimizer: Literal["adam", "sgd"] = "adam"
    weight_decay: float | None = None
    validation: float | None = None
    centered: bool = True
    chains: int | None = None
    temperatures: int = 10
    grey: bool = False
    sigma: float | None = None

    machine: Machine = field(init=False, repr=False)
    # Gaussian units see (x - center) / scale, so that the machine's unit variance suits every column.
    center: Tensor = field(init=False, repr=False)
    scale: Tensor = field(init=False, repr=False)
    # Where the persistent chains ended. Sampling goes on from there, since fresh chains mix slowly.
    _starts: Tensor | None = field(default=None, init=False, repr=False)
    _log_z: tuple[Machine, float] | None = field(default=None, init=False, repr=False)
    _gibbs_steps: int = field(default=0, init=False, repr=False)  # that training took
    _report: Report = field(default_factory=Report, init=False, repr=False)

    @property
    def coding(self) -> Coding:
        return "real" if self.visible == "gaussian" else "unit" if self.grey else "bit"

    @property
    def held_out_share(self) -> float:
        """Of the training rows, when it learns a code. With none held out there is no search."""
        if self.validation is not None:
            return self.validation
        return 0.0 if self.epochs else _VALIDATION

    def learn(self, rows: Tensor, run: Run) -> None:
        """Train, and choose on held-out rows whichever of the length, penalty and noise were not given."""
        stage = run.part("rbm", 0, 0.99)
        report = self._search(rows, stage) if self.held_out_share else self._train(rows, stage)
        self._report = self._describe(report, probe(rows), run.part("gallery", 0.99, 1))

    def fit_machine(
        self, rows: Tensor, run: Run, hidden: Units = BINARY
    ) -> tuple[History, samplers.NegativePhase]:
        """Train, with no report. The top of a stack of RBMs may have Gaussian hidden units."""
        self._choose_scale(rows)
        rows = self.standardize(rows)
        generator = run.part("start").generator()
        weights = 0.01 * torch.randn(rows.shape[1], self.hidden, generator=generator, device=run.device)
        base = self._units.base_fields(rows)
        # Binary hidden units start mostly off: sparse features learn better, and cost less.
        bias = rows.new_full((self.hidden,), -2.0 if hidden is BINARY else 0.0)
        start = Machine(weights, base, bias, self._units, hidden)

        sampler = self._sampler(Bridge(start, base), generator)
        learner = Learner(start, rows, sampler, self.centered, redraw=self.coding == "unit")
        schedule = self._schedule(rows)
        history = train(learner, len(rows), schedule, run)
        self._gibbs_steps = schedule.epochs * math.ceil(len(rows) / self.batch_size) * (self.steps + 1)
        self.machine = learner.machine()
        last = self.machine.hidden_fields(rows[torch.arange(_SAVED_CHAINS) * len(rows) // _SAVED_CHAINS])
        self._starts = sampler.draw(self.machine, last, generator).visible[:_SAVED_CHAINS].clone()
        return history, sampler

    def encode(self, rows: Tensor) -> Tensor:
        """E[h | v]."""
        return self.machine.encode(self.standardize(rows), sparse=self.coding == "bit")

    def decode(self, codes: Tensor) -> Tensor:
        """E[v | h]."""
        return forward([self.last_layer()], codes)

    def store(self, patterns: Tensor, run: Run) -> None:
        """Learn every pattern, with none held out."""
        # Persistent chains cannot hop between a few deep wells, and leave them uneven. CD digs at each.
        self.method = "cd" if self.method == "auto" else self.method
        report = self._train(patterns, run.part("rbm", 0, 0.99))
        self._report = self._describe(report, probe(patterns), run.part("gallery", 0.99, 1))

    def recall(self, cues: Cues, run: Run, *, clamp: bool, watch: int = 0) -> Recall:
        """Fill the gaps by mean field, then go downhill: v <- the mode of p(v | E[h | v]).

        No downhill step raises the free energy, so every cue settles.
        """
        machine = self.machine

        def update(now: Cues, _: Tensor | None) -> Tensor:
            hidden = machine.encode(self.standardize(now.values), sparse=False)
            fields = machine.visible_fields(hidden, sparse=False)
            return self._restore(machine.visible.mean(fields) if self.grey else machine.visible.mode(fields))

        def energy(states: Tensor) -> Tensor:
            return machine.free_energy(self.standardize(states)).float()

        filled, stage = self._fill(cues, run.part("fill", 0, 0.7)), run.part("descend", 0.7, 1)
        close = 0.0 if self.coding == "bit" else 1e-3 * float(self.scale.min())
        recall = settle(
            update,
            filled,
            stage,
            clamp=clamp,
            limit=_RECALL_STEPS,
            watch=watch,
            energy=energy,
            tolerance=close,
        )
        if recall.path is not None:
            recall.path[0] = cues.values[:watch]
        return recall

    def sample(self, count: int, run: Run, steps: int = _SAMPLE_STEPS) -> Tensor:
        """One sample from each of `count` long Gibbs chains."""
        machine, generator = self.machine, run.generator()
        bridge = Bridge(machine, machine.visible_bias)
        samples = []
        for first in range(0, count, _BATCH):
            size = min(_BATCH, count - first)
            if self._starts is None:  # weights from elsewhere: cool slowly from independent units instead
                chains = bridge.start(size, generator)
            else:
                chains = bridge.at(self._starts[torch.arange(first, first + size) % len(self._starts)])
            for step in range(steps):
                run.progress((first + size * step / steps) / count, "Sampling")
                beta = min(1.25 * step / steps, 1.0) if self._starts is None else 1.0
                chains = bridge.move(chains.fields, beta, generator)
            samples.append(self._restore(chains.visible))
        return torch.cat(samples)

    def scorable(self, rows: Tensor, run: Run) -> Tensor:
        """Rows that have a likelihood. Grey levels have none, so bits are drawn from them."""
        return torch.bernoulli(rows, generator=run.generator()) if self.grey else rows

    def scores(self, rows: Tensor, run: Run) -> Tensor:
        """(B,) ln p(row) + ln Z in float64, with the machine's Z, and p over rows in their own scale."""
        return unnormalized(self.machine, self.standardize(rows), run) - self.scale.double().log().sum()

    def log_z(self, training: Tensor, rows: Tensor, run: Run, effort: int = 1) -> LogZ:
        """A quick figure for the machine's ln Z, from scorable rows. `effort` multiplies the temperatures."""
        temperatures = self._gibbs_steps // _STEPS_A_TEMPERATURE
        temperatures = effort * min(max(temperatures, _LEAST_TEMPERATURES), _MOST_TEMPERATURES)
        seen = self.standardize(training), self.standardize(rows)
        return quick_log_z(self.machine, *seen, self.chain_ends(), run, temperatures=temperatures)

    def log_likelihoods(self, rows: Tensor, run: Run) -> Tensor:
        """(B,) ln p(row). ln Z is found once, from the machine's own samples, so any rows get the same."""
        if self._log_z is None or self._log_z[0] is not self.machine:
            samples = self.standardize(self.sample(_SAVED_CHAINS, Run(device=run.device), steps=200))
            known, stage = self.chain_ends(), Run(device=run.device).part("log z")
            found = quick_log_z(self.machine, samples, samples, known, stage, temperatures=_MOST_TEMPERATURES)
            self._log_z = self.machine, found.value
        return self.scores(self.scorable(rows, run), run) - self._log_z[1]

    def chain_ends(self) -> list[Tensor]:
        """The states in which the training chains ended, if there were any, as the machine sees them."""
        return [] if self._starts is None else [self._starts]

    def first_layers(self) -> list[Layer]:
        weights = self.machine.weights.T / self.scale
        bias = self.machine.hidden_bias - weights @ self.center
        return [Layer(weights, bias, "sigmoid" if self.machine.hidden is BINARY else "linear")]

    def last_layer(self) -> Layer:
        """From hidden units back to the input."""
        weights, bias = self.machine.weights * self.scale[:, None], self._restore(self.machine.visible_bias)
        return Layer(weights, bias, "sigmoid" if self.visible == "binary" else "linear")

    def standardize(self, rows: Tensor) -> Tensor:
        """Rows as the machine sees them."""
        return rows if self.visible == "binary" else (rows - self.center) / self.scale

    def state(self) -> State:
        state = {name: getattr(self.machine, name) for name in ("weights", "visible_bias", "hidden_bias")}
        if self.visible == "gaussian":
            # Saved files know the scale as `spread`.
            state |= {"center": self.center, "spread": self.scale}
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
        self.hidden, self.machine = len(b), Machine(weights, a, b, self._units)
        self.center = state.get("center", torch.zeros_like(a))
        self.scale = state.get("spread", torch.ones_like(a))
        self._starts = state.get("chains")

    def report(self) -> Report:
        return self._report

    @property
    def _units(self) -> Units:
        return BINARY if self.visible == "binary" else GAUSSIAN

    def _restore(self, visible: Tensor) -> Tensor:
        return visible if self.visible == "binary" else visible * self.scale + self.center

    def _choose_scale(self, rows: Tensor) -> None:
        self.center, self.scale = rows.new_zeros(rows.shape[1]), rows.new_ones(rows.shape[1])
        if self.visible == "gaussian":
            deviation, self.center = torch.std_mean(rows, 0, correction=0)
            # Without a floor, a pixel that is nearly always blank would drown all the others when it is not.
            self.scale = (self.sigma or _SIGMA) * deviation.clamp(min=independent.typical(deviation))

    def _epochs(self, count: int, updates: int) -> int:
        return self.epochs or epochs_for(count, self.batch_size, steps=updates, least=20, most=updates // 2)

    def _train(self, rows: Tensor, run: Run) -> Report:
        history, sampler = self.fit_machine(rows, run)
        report = history.report("squared error of reconstruction")
        if "swaps" in sampler.memory:
            rate = report.metrics["swap_rate"] = float(sampler.memory["swaps"].min())
            if rate < 0.01:
                report.warnings.append(
                    f"The worst pair of neighbouring temperatures traded {rate:.2%} of its states, so fresh "
                    "states seldom reach the model. Raise `temperatures`."
                )
        return report

    def _search(self, rows: Tensor, run: Run) -> Report:
        """Become the best of several machines on held-out rows, or independent columns if none is better."""
        scorable = self.scorable(rows, run.part("bits"))
        share = max(self.held_out_share, min(_ENOUGH_HELD_OUT / len(rows), _SMALL_SET_SHARE))
        used, held = hold_out(len(rows), share, run, least=2)  # With one row, a gain has no standard error.
        training, known, validation = rows[used], scorable[used], scorable[held]

        samples = probe(known), validation
        baselines = [independent.log_likelihoods(self._units, known, x) for x in samples]

        def attempt(settings: Settings, stage: Run) -> Trial[RBM]:
            rbm = replace(self, **settings._asdict())
            rbm._report = rbm._train(training, stage.part("train", 0, 0.9))
            # Annealing tends to flatter a rugged machine, so each is judged by the least flattering figure.
            log_z = rbm.log_z(known, validation, stage.part("log z", 0.9, 1)).high
            fitted, unseen = (
                rbm.scores(x, stage.part("rows", 1, 1)) - log_z - baseline
                for x, baseline in zip(samples, baselines, strict=True)
            )
            return Trial(settings, rbm, float(fitted.mean()), unseen)

        # Independent columns may learn from the held-out rows too. Fitting a parameter to n rows costs about
        # 1 / 2n nats on fresh ones, so this is what those rows are worth to them.
        worth = rows.shape[1] * (1 / len(used) - 1 / len(rows)) / 2
        search = Search(attempt, len(validation), float(baselines[1].mean()), worth)
        search.run(
            run,
            rows=len(training),
            longest=self._epochs(len(training), _SEARCHED_UPDATES),
            is_length_fixed=self.epochs is not None,
            weight_decay=self.weight_decay,
            sigmas=_SEARCHED_SIGMAS if self.visible == "gaussian" and not self.sigma else [self.sigma],
        )
        if search.winner:
            self.load(search.winner.model.state())
            self._gibbs_steps = search.winner.model._gibbs_steps
            return search.report(search.winner.model.report())
        self.machine, self.center, self.scale = independent.machine(self._units, scorable, self.hidden)
        self._starts = None
        return search.report(search.best.model.report() if search.trials else Report())

    def _schedule(self, rows: Tensor) -> Schedule:
        boldness = min((_TUNED_WEIGHTS / (rows.shape[1] * self.hidden)) ** 0.25, 4)
        return Schedule(
            epochs=self._epochs(len(rows), _UPDATES),
            batch_size=self.batch_size,
            learning_rate=self.learning_rate or boldness * _RATES[self.optimizer, self.visible],
            weight_decay=_WEIGHT_DECAY if self.weight_decay is None else self.weight_decay,
            optimizer=self.optimizer,
            epsilon=_EPSILON,
        )

    def _sampler(self, bridge: Bridge, generator: torch.Generator) -> samplers.NegativePhase:
        if self.method == "cd":
            return samplers.Contrastive(self.steps)
        chains = bridge.start(self.chains or min(self.batch_size, 1000), generator)
        if self.method == "tempering":
            return samplers.Tempering(self.steps, chains.visible, bridge.base, self.temperatures)
        return samplers.Persistent(self.steps, chains.fields)

    def _fill(self, cues: Cues, run: Run) -> Cues:
        """Mean field for the unknown values, from the model's own average."""
        if cues.known is None:
            return cues
        machine, filled = self.machine, cues.values.clone()
        average = machine.visible.mean(machine.visible_bias) if self._starts is None else self._starts.mean(0)
        for first in range(0, len(filled), _BATCH):
            values, known = filled[first : first + _BATCH], cues.known[first : first + _BATCH]
            visible, guess = self.standardize(values), average
            for step in range(_MEAN_FIELD_STEPS):
                run.progress(
                    (first + len(values) * step / _MEAN_FIELD_STEPS) / len(filled), "Filling the gaps"
                )
                guess = machine.decode(machine.encode(visible.where(known, guess), sparse=False))
            values.copy_(values.where(known, self._restore(guess)))
        return Cues(filled, cues.known)

    def _describe(self, report: Report, rows: Tensor, run: Run) -> Report:
        activity = self.encode(rows)
        dead, saturated = int((activity.amax(0) < _STUCK).sum()), int((activity.amin(0) > 1 - _STUCK).sum())
        report.metrics.update(dead_units=dead, saturated_units=saturated)
        if dead or saturated:
            (report.warnings if dead + saturated > self.hidden / 2 else report.notes).append(
                f"Of {self.hidden} hidden units, {dead} are dead (off for every training row tried) and "
                f"{saturated} saturated (always on). They carry no information: lower `learning_rate`, or "
                "use fewer units."
            )
        strongest = self.machine.weights.norm(dim=0).argsort(descending=True, stable=True)[:_SHOWN]
        report.galleries["filters"] = Gallery(
            "Strongest filters", self.machine.weights.T[strongest], signed=True
        )
        # Persistent chains are samples already. Those of CD began at the data, and must first forget it.
        samples = self.sample(_SHOWN, run, steps=200 if self.method == "cd" else 10)
        shown = self.decode(BINARY.sample(self.first_layers()[0].fields(samples), run.generator()))
        report.galleries["samples"] = Gallery("Samples, as the means of the last Gibbs step", shown)
        return report
