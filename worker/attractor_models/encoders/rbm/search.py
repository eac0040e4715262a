"""The choice of an RBM's length of training and penalty, by its likelihood on held-out training rows.

The rate falls to zero over a run, so a short run is not the start of a long one, and each length is a trial
of its own. Each is four times the one before, so all the shorter ones cost a third of the longest.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor

from attractor_models.protocols import Curve, Report
from attractor_models.run import Run

_LENGTHS = (1 / 64, 1 / 16, 1 / 4, 1)  # as shares of the longest
_PENALTIES = (1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1)
_MOST_FIRST_PENALTY = 1e-3
_LONGEST_TRIALS = 2  # the most trials of the longest length, after shorter ones have narrowed the penalty
_FIRST_TRIAL = 0.6  # of the progress that is left for a length, since more trials may follow
_CLEAR_GAP, _CLEAR_GAIN = 0.25, 0.1  # nats


class Settings(NamedTuple):
    epochs: int
    weight_decay: float
    sigma: float | None


@dataclass
class Trial[Model]:
    settings: Settings
    model: Model
    # How many nats likelier than independent columns it makes a row:
    training_gain: float  # on average over the rows that it learned
    gains: Tensor  # for each held-out row

    @property
    def gain(self) -> float:
        return float(self.gains.mean())

    @property
    def overfits(self) -> bool:
        """Whether held-out rows gain clearly less than training rows, and under two thirds as much."""
        return self.training_gain - max(self.gain, 0) > max(self.training_gain / 3, _CLEAR_GAP)


@dataclass
class Search[Model]:
    attempt: Callable[[Settings, Run], Trial[Model]]
    held_out: int  # rows
    baseline: float  # their mean log-likelihood under independent columns
    margin: float  # nats by which a trial must beat that

    best: Trial[Model] = field(init=False)
    trials: list[tuple[float, float]] = field(default_factory=list)  # gains on training and held-out rows

    @property
    def winner(self) -> Trial[Model] | None:
        """The best trial, if it beats independent columns by the margin and one standard error."""
        if not self.trials:
            return None
        gains = self.best.gains
        return self.best if gains.mean() > self.margin + gains.std() / math.sqrt(len(gains)) else None

    def run(
        self,
        run: Run,
        *,
        rows: int,
        longest: int,
        is_length_fixed: bool,
        weight_decay: float | None,
        sigmas: Sequence[float | None],
    ) -> None:
        """Try one `sigma` after another, until a trial wins."""
        if not self.held_out:
            return
        shares = (1,) if is_length_fixed else _LENGTHS
        lengths = sorted({max(round(longest * share), 1) for share in shares})
        # A fixed prior on the weights is a penalty that falls as one over the number of rows.
        weakest = min(1 / rows, _MOST_FIRST_PENALTY)
        penalties = [p for p in _PENALTIES if p >= weakest] if weight_decay is None else [weight_decay]
        for turn, sigma in enumerate(sigmas):
            stage = run.part(f"noise {turn}", turn / len(sigmas), (turn + 1) / len(sigmas))
            self._lengthen(lengths, penalties, sigma, stage)
            if self.winner:
                return

    def report(self, training: Report) -> Report:
        """The report of the best trial's training, with what the search found."""
        held, baseline = self.held_out, self.baseline
        report = training if self.winner else Report({"epochs": 0}, curves=training.curves)
        if self.winner:
            chosen = {
                name: value for name, value in self.best.settings._asdict().items() if value is not None
            }
            score = baseline + self.best.gain
            report.metrics.update(chosen, validation_log_likelihood=score)
            report.notes.append(
                f"Of {len(self.trials)} trials, the one with "
                f"{', '.join(f'`{name}` {value:g}' for name, value in chosen.items())} was kept. On {held:,} "
                f"training rows that were held out, its log-likelihood is {score:.2f}, against "
                f"{baseline:.2f} for independent columns."
            )
        else:
            reason = (
                f"None of {len(self.trials)} trials was clearly better than independent columns on {held:,} "
                "held-out training rows."
                if self.trials
                else "There are too few rows to hold any out, so training could not be checked."
            )
            report.warnings.append(
                f"{reason} The model is therefore independent columns, and its hidden units only copy single "
                "columns. Use more rows, or give `epochs` to train regardless."
            )
        if self.trials:
            fitted, unseen = map(list, zip(*self.trials, strict=True))
            series = {"training": fitted, "validation": unseen}
            turns = [float(turn + 1) for turn in range(len(unseen))]
            report.curves["search"] = Curve(
                "Trials of the search", "trial", "log-likelihood over independent columns", turns, series
            )
        return report

    def _lengthen(self, lengths: list[int], penalties: list[float], sigma: float | None, run: Run) -> None:
        """Train ever longer, and raise the penalty where that helps, until longer training only overfits."""
        record, done = -math.inf, 0
        for epochs in lengths:
            stage = run.part(f"{epochs} epochs", done / sum(lengths), (done + epochs) / sum(lengths))
            offered = penalties[:_LONGEST_TRIALS] if done and epochs == lengths[-1] else penalties
            trials, done = self._penalize(epochs, offered, sigma, record, stage), done + epochs
            best = max(trials, key=lambda trial: trial.gain)
            if trials[0].overfits and best.gain < record + _CLEAR_GAIN:
                return
            record = max(record, best.gain)
            penalties = penalties[penalties.index(best.settings.weight_decay) :]

    def _penalize(
        self, epochs: int, penalties: list[float], sigma: float | None, record: float, run: Run
    ) -> list[Trial[Model]]:
        """Trials of one length. The penalty rises while they overfit, or fall short of the `record`."""
        trials: list[Trial[Model]] = []
        for turn, penalty in enumerate(penalties):
            left = (1 - _FIRST_TRIAL) ** turn
            stage = run.part(f"penalty {penalty}", 1 - left, 1 - left * (1 - _FIRST_TRIAL))
            trials.append(trial := self.attempt(Settings(epochs, penalty, sigma), stage))
            if not self.trials or trial.gain > self.best.gain:
                self.best = trial
            self.trials.append((trial.training_gain, trial.gain))
            is_sound = trial.gain > record - _CLEAR_GAP and not trial.overfits
            if is_sound or (turn and trial.gain <= trials[-2].gain):
                break
        return trials
