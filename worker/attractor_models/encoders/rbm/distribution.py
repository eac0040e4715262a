"""A trained RBM as a distribution over rows in the model's coding: its scores, samples and saved state."""

import math
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from attractor.display.words import counted
from attractor_models.encoders.rbm import sampling
from attractor_models.encoders.rbm.gaps import mean_filled, unseen_values, with_gaps
from attractor_models.encoders.rbm.likelihood import LogZ, quick_log_z
from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.marginals import in_own_scale, unnormalized
from attractor_models.encoders.rbm.options import Options
from attractor_models.encoders.rbm.units import is_discrete, real_inputs
from attractor_models.protocols import ModelError
from attractor_models.run import Array, Run, State

SAVED_CHAINS = 100
_SAMPLE_STEPS = 1000
# Annealing takes one temperature for so many Gibbs steps of training, so it is a small part of the cost.
_STEPS_A_TEMPERATURE, _LEAST_TEMPERATURES, _MOST_TEMPERATURES = 24, 40, 3000


@dataclass(kw_only=True)
class Distribution(Options):
    machine: Machine = field(init=False, repr=False)
    # Gaussian units see (x - center) / scale, so that the machine's unit variance suits every column.
    center: Tensor = field(init=False, repr=False)
    scale: Tensor = field(init=False, repr=False)
    gibbs_steps: int = field(default=0, init=False, repr=False)  # how many each chain took in training
    # Where the training chains ended, then states near outlying rows. They show where to look for modes.
    _starts: Tensor | None = field(default=None, init=False, repr=False)
    _log_z: tuple[Machine, float] | None = field(default=None, init=False, repr=False)
    _has_real_inputs: bool = field(default=False, init=False, repr=False)

    with_gaps = staticmethod(with_gaps)

    def standardize(self, rows: Tensor) -> Tensor:
        """Rows as the machine sees them."""
        return (rows - self.center) / self.scale if self._has_real_inputs else rows

    def restore(self, visible: Tensor) -> Tensor:
        """The inverse of `standardize`."""
        return visible * self.scale + self.center if self._has_real_inputs else visible

    def sample(self, count: int, run: Run, steps: int = _SAMPLE_STEPS) -> Tensor:
        """Exact samples of a small machine. A larger one takes so many Gibbs `steps` for each."""
        trained = None if self._starts is None else self._starts[:SAVED_CHAINS]
        return self.restore(sampling.draw(self.machine, self.chain_ends(), count, steps, run, trained))

    def scorable(self, rows: Tensor, run: Run) -> Tensor:
        """Rows that have a likelihood. Grey levels have none, so bits are drawn from them."""
        if not self.grey:
            return rows
        return rows.nan_to_num().bernoulli(generator=run.generator()).masked_fill_(rows.isnan(), math.nan)

    def scores(self, rows: Tensor, run: Run, *, rough: bool = False) -> Tensor:
        """(B,) ln p(row) + ln Z in float64, with the machine's Z, and p over rows in their own scale."""
        return in_own_scale(
            unnormalized(self.machine, self.standardize(rows), run, rough=rough), rows, self.scale
        )

    def log_z(self, training: Tensor, rows: Tensor, run: Run, effort: float = 1) -> LogZ:
        """A quick estimate of ln Z, from scorable rows. `effort` multiplies the number of temperatures."""
        usual = min(max(self.gibbs_steps // _STEPS_A_TEMPERATURE, _LEAST_TEMPERATURES), _MOST_TEMPERATURES)
        training, rows = (self.standardize(mean_filled(each)) for each in (training, rows))
        return quick_log_z(
            self.machine, training, rows, self.chain_ends(), run, temperatures=math.ceil(effort * usual)
        )

    def keep_log_z(self, value: float) -> None:
        """Set the figure that `log_likelihoods` uses. It is saved with the weights."""
        self._log_z = self.machine, value

    def log_likelihoods(self, rows: Tensor, run: Run) -> Tensor:
        """(B,) ln p(row). ln Z is found once, from the machine's own samples, so any rows get the same."""
        if self._log_z is None or self._log_z[0] is not self.machine:
            stage, known = replace(run, seed=0).part("log z", 0, 0.9), self.chain_ends()
            samples = sampling.draw(self.machine, known, SAVED_CHAINS, 200, stage.part("samples", 0, 0.1))
            stage = stage.part("annealing", 0.1, 1)
            found = quick_log_z(self.machine, samples, samples, known, stage, temperatures=_MOST_TEMPERATURES)
            self._log_z = self.machine, found.value
        return self.scores(self.scorable(rows, run), run.part("rows", 0.9, 1)) - self._log_z[1]

    def unseen_warning(self, rows: Tensor) -> str | None:
        """What to tell the user if these rows have values that no unit stands for."""
        if self.kinds is None or not (count := int(unseen_values(self.machine.visible, rows).any(1).sum())):
            return None
        return (
            f"The model has no unit for a value in {counted(count, 'row')}. Each such value was scored as "
            "the least likely one of its column."
        )

    def real_inputs(self) -> Array:
        """(V,) bool: the inputs over which the model is a density."""
        return real_inputs(self.machine.visible, self.center).cpu().numpy()

    def chain_ends(self) -> list[Tensor]:
        """The states that training left, as the machine sees them. Weights from elsewhere have none."""
        return [] if self._starts is None else [self._starts]

    def state(self) -> State:
        state = self.machine.state()
        if self._has_real_inputs:
            state |= {"center": self.center, "spread": self.scale}  # Saved files call the scale `spread`.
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
