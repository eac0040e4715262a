"""The one training loop: batches, the learning rate, progress, checkpoints, early stopping and divergence."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

import torch
from torch import Tensor

from attractor_models.protocols import Curve, ModelError, Report
from attractor_models.run import Run, State
from attractor_models.training.cuda_graphs import replayed
from attractor_models.training.optimizers import SGD, Adam

# The loss is measured at a check. Checks are at least this many steps apart, to keep their cost small.
_STEPS_A_CHECK = 20
_WARM_UP = 0.03  # share of the steps over which the rate rises
_LEAST_WARM_UP = 30  # Adam's first steps move every weight by the whole rate, so they must be small.
# Training has diverged if the largest weight grows by this factor. Saturated units hide that from the loss.
_EXPLODED = 1000
_PROBE_ROWS, _PROBE_VALUES = 500, 1 << 19
_LEAST_VALIDATION_ROWS, _MOST_VALIDATION_ROWS = 10, 5000


class Learner(Protocol):
    """What is trained. All its tensors are changed in place."""

    matrices: list[Tensor]  # Weight decay applies only to these.
    biases: list[Tensor]
    memory: State  # whatever else it carries from step to step

    def backward(self, batch: Tensor, generator: torch.Generator) -> None:
        """Set every `grad` to that of the mean loss over the rows with these indices.

        On a GPU it is recorded as a CUDA graph, so it must keep to the rules of `replayed`.
        """

    def measure(self) -> Mapping[str, float | Tensor]:
        """The loss on `training` rows and, if some were held out, the loss of each `validation` row."""


@dataclass(frozen=True, kw_only=True)
class Schedule:
    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.0
    optimizer: Literal["adam", "sgd"] = "adam"
    epsilon: float = 1e-8  # Adam magnifies no gradient that is smaller than this
    patience: int | None = None
    enough: float | None = None  # a training loss at which to stop
    checks: int = 100  # a run is measured after every epoch, but no more often than this after its start

    def rate(self, step: int, total: int) -> float:
        """The learning rate rises over the first few steps, and then falls in a line to zero."""
        rising = (step + 1) / max(math.ceil(_WARM_UP * total), _LEAST_WARM_UP)
        return self.learning_rate * min(rising, 1) * (1 - step / total)


@dataclass
class History:
    """The losses at each check. The first check comes before any training."""

    planned: int
    epochs: list[float] = field(default_factory=list)
    losses: dict[str, list[float]] = field(default_factory=dict)
    best: int = 0  # the check whose weights are used

    def add(self, epoch: int, losses: dict[str, float]) -> None:
        self.epochs.append(epoch)
        for name, loss in losses.items():
            self.losses.setdefault(name, []).append(loss)

    def report(self, loss: str) -> Report:
        last, chosen = int(self.epochs[-1]), int(self.epochs[self.best])
        notes = []
        if last < self.planned:
            notes.append(f"Training stopped early, after {last} of {self.planned} epochs.")
        if chosen < last:
            notes.append(
                f"The weights are those of epoch {chosen}, after which the loss on validation rows rose."
            )
        log_y = all(value > 0 for series in self.losses.values() for value in series)
        return Report(
            metrics={"epochs": last}
            | {f"{name}_loss": series[self.best] for name, series in self.losses.items()},
            notes=notes,
            curves={"learning": Curve("Learning curve", "epoch", loss, self.epochs, self.losses, log_y)},
        )


def train(
    learner: Learner,
    count: int,
    schedule: Schedule,
    run: Run,
    after_step: Callable[[int, int], None] | None = None,
) -> History:
    """Minimise the learner's loss over `count` rows. A resumed run ends exactly as an unbroken one.

    `after_step` is told how many steps have been taken, and how many are planned.
    """
    batches = math.ceil(count / schedule.batch_size)
    total = schedule.epochs * batches
    check_every = max(
        math.ceil(schedule.epochs / schedule.checks), math.ceil(min(_STEPS_A_CHECK, total / 10) / batches)
    )
    loop = _Loop(learner, schedule, run)
    order = None
    with replayed(loop.descend, loop.generator) as descend:
        while loop.step < total and not loop.may_stop():
            epoch, batch = divmod(loop.step, batches)
            run.progress(loop.step / total, f"Epoch {epoch + 1} of {schedule.epochs}")
            if order is None or batch == 0:
                shuffle = run.part(f"epoch {epoch}").generator()  # its own stream, so a retry draws it again
                order = torch.randperm(count, generator=shuffle, device=run.device)
            loop.rate.fill_(schedule.rate(loop.step, total))
            # Batches differ by at most one row, so no short one at the end gives a noisy step.
            descend(order[count * batch // batches : count * (batch + 1) // batches])
            loop.step += 1
            if after_step:
                after_step(loop.step, total)
            if loop.step == total or loop.step % (batches * check_every) == 0:
                loop.check(epoch + 1)
            run.checkpoint(loop.state)
    loop.finish()
    run.progress(1.0, "Trained")
    return loop.history


def epochs_for(count: int, batch_size: int, *, steps: int, least: int, most: int) -> int:
    """A default length of training: enough epochs for about so many steps, within limits."""
    return min(max(round(steps / math.ceil(count / batch_size)), least), most)


def probe(rows: Tensor) -> Tensor:
    """A few hundred rows from all over the set, or fewer if they are long, on which measuring is cheap."""
    count = min(max(_PROBE_VALUES // rows[0].numel(), _PROBE_ROWS // 10), _PROBE_ROWS)
    return rows[:: math.ceil(len(rows) / count)]


def hold_out(
    count: int, share: float, run: Run, labels: Tensor | None = None, *, least: int = _LEAST_VALIDATION_ROWS
) -> tuple[Tensor, Tensor]:
    """The indices of the training and validation rows. If fewer than `least` would be held out, none are.

    Each class gives its share and keeps at least one row. If some rows belong together, `run.set_aside` makes
    the choice, since a copy of a training row would make overfitting look like learning.
    """
    stage, share = run.part("validation"), min(share, _MOST_VALIDATION_ROWS / count)
    places, wanted = torch.arange(count, device=run.device), int(share * count)
    if not wanted:
        return places, places[:0]
    if run.set_aside and (mask := run.set_aside(wanted, stage.seed)) is not None:
        held = places[mask.to(run.device)]
    else:
        order = torch.randperm(count, generator=stage.generator(), device=run.device)
        classes = [order]
        if labels is not None:
            classes = list(order[labels[order].argsort(stable=True)].split(labels.bincount().tolist()))
        held = torch.cat([members[: int(share * len(members))] for members in classes])
    held = held if len(held) >= least else held[:0]
    return places[torch.ones_like(places, dtype=torch.bool).index_fill_(0, held, False)], held


class _Loop:
    """All that changes while a learner trains."""

    def __init__(self, learner: Learner, schedule: Schedule, run: Run) -> None:
        self.learner, self.schedule, self.step = learner, schedule, 0
        self.parameters = learner.matrices + learner.biases
        self.generator, self.rate = run.generator(), torch.zeros((), device=run.device)
        self.history = History(schedule.epochs)
        self.best: list[Tensor] = []
        self.least: Tensor | None = None  # each validation row's loss, when their mean was least
        self.weight_limit = _EXPLODED * max(self._largest_weight(), 1.0)
        self.optimizers = [
            Adam(group, decay, schedule.epsilon) if schedule.optimizer == "adam" else SGD(group, decay)
            for group, decay in ((learner.matrices, schedule.weight_decay), (learner.biases, 0.0))
            if group
        ]
        if saved := run.resume():
            self.restore(saved)
        else:
            self.check(0)

    def descend(self, batch: Tensor) -> None:
        self.learner.backward(batch, self.generator)
        for optimizer in self.optimizers:
            optimizer.step(self.rate)

    def check(self, epoch: int) -> None:
        with torch.no_grad():
            measured = {name: torch.as_tensor(each) for name, each in self.learner.measure().items()}
            losses = {name: float(each.mean()) for name, each in measured.items()}
            if not all(map(math.isfinite, [*losses.values(), *(float(p.sum()) for p in self.parameters)])):
                raise self._diverged(f"by epoch {epoch} its numbers were no longer finite")
            self.history.add(epoch, losses)
            if "validation" not in losses:
                self.history.best = len(self.history.epochs) - 1
            elif self._is_as_good_as_any(measured["validation"]):
                self.history.best = len(self.history.epochs) - 1
                self.best = [parameter.clone() for parameter in self.parameters]

    def may_stop(self) -> bool:
        patience, enough, losses = (
            self.schedule.patience,
            self.schedule.enough,
            self.history.losses["training"],
        )
        if enough is not None and len(losses) > 1 and losses[-1] <= enough:
            return True
        return patience is not None and len(losses) - 1 - self.history.best >= patience

    def finish(self) -> None:
        losses = self.history.losses["training"]
        final = losses[self.history.best or -1]
        if final > 2 * losses[0] + 0.1:
            raise self._diverged(f"its loss rose from {losses[0]:.3g} to {final:.3g}")
        if (largest := self._largest_weight()) > self.weight_limit:
            raise self._diverged(f"a weight grew to {largest:.3g}")
        for parameter, best in zip(self.parameters, self.best, strict=False):
            parameter.copy_(best)

    def state(self) -> State:
        state = {"step": torch.tensor(self.step), "generator": self.generator.get_state()}
        for name, series in [("epochs", self.history.epochs), *self.history.losses.items()]:
            state[f"history.{name}"] = torch.tensor(series, dtype=torch.float64)
        if self.least is not None:
            state |= {"least": self.least, "chosen": torch.tensor(self.history.best)}
        state |= {f"best.{index}": value for index, value in enumerate(self.best)}
        return {
            name: value.clone(memory_format=torch.contiguous_format)
            for name, value in (state | self._in_place()).items()
        }

    def restore(self, saved: State) -> None:
        def under(prefix: str) -> State:
            return {
                name.removeprefix(prefix): saved[name].clone() for name in saved if name.startswith(prefix)
            }

        self.step = int(saved["step"])
        self.generator.set_state(saved["generator"])
        series = {name: values.tolist() for name, values in sorted(under("history.").items())}
        epochs, self.least = series.pop("epochs"), saved.get("least")
        chosen = int(saved.get("chosen", len(epochs) - 1))
        self.history = History(self.schedule.epochs, epochs, series, chosen)
        for name, value in self._in_place().items():
            value.copy_(saved.get(name, value))  # An older version's checkpoint may lack part of the memory.
        best = under("best.")
        self.best = [best[str(index)].to(self.parameters[0].device) for index in range(len(best))]

    def _is_as_good_as_any(self, losses: Tensor) -> bool:
        """Whether the validation rows' mean loss is within one standard error of the least so far.

        On a few dozen rows, the least loss often falls on an early epoch by chance. So later weights are
        preferred unless they are clearly worse.
        """
        if self.least is None or losses.mean() <= self.least.mean():
            self.least = losses
        rise = losses - self.least.to(losses.device)
        return bool(rise.mean() <= rise.std(correction=0) / math.sqrt(rise.numel()))

    def _largest_weight(self) -> float:
        return max(float(matrix.abs().max()) for matrix in self.learner.matrices)

    def _in_place(self) -> State:
        tensors = self.parameters + [value for optimizer in self.optimizers for value in optimizer.memory]
        numbered = {f"tensor.{index}": value for index, value in enumerate(tensors)}
        return numbered | {f"memory.{name}": value for name, value in self.learner.memory.items()}

    def _diverged(self, sign: str) -> ModelError:
        rate = self.schedule.learning_rate
        return ModelError(
            f"Training diverged: {sign}. Lower `learning_rate` (it is {rate:g}; try {rate / 10:g}), "
            "and leave `data.scale` at `auto` so that the values are of moderate size."
        )
