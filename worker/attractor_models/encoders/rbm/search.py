"""The choice of an RBM's length of training and penalty, by its likelihood on held-out training rows.

The rate falls to zero over a run, so a short run is not the start of a long one, and each length is a trial
of its own. Each is four times the one before, so all the shorter ones cost a third of the longest.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor

from attractor_models.protocols import Curve, Report
from attractor_models.run import Run

_LENGTHS = (1 / 64, 1 / 16, 1 / 4, 1)  # as shares of the longest
_PENALTIES = (1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1)
_PRIOR, _MOST_FIRST_PENALTY = 3, 1e-3
_LONGEST_TRIALS = 2  # the most trials of the longest length, after shorter ones have narrowed the penalty
_FIRST_TRIAL = 0.6  # A trial takes this share of the progress left for its length, since more may follow.
# A trial overfits by the share of its gain on training rows that it lacks on held-out rows. If it overfits
# slightly, a stronger penalty is tried. If it overfits badly and no penalty helps, training gets no longer.
_SLIGHTLY, BADLY = 1 / 20, 1 / 3
_CLEAR_GAP, _CLEAR_GAIN = 0.25, 0.1  # nats
_STILL_LEARNING = 1.5  # The longest trial was still learning if it beats the shorter ones by so many nats.
_BEFORE_SEQUELS = 0.7  # This share of the progress goes to the trials before any that follow the best one.


class Settings(NamedTuple):
    epochs: int
    weight_decay: float | None
    sigma: float | None
    steps: int | None
    method: Any


@dataclass(eq=False)
class Trial[Model]:
    settings: Settings
    model: Model
    # How many nats likelier than independent columns it makes a row:
    training_gain: float  # on average over the rows that it learned
    gains: Tensor  # for each held-out row
    shares: Tensor  # the weights of those rows, which add up to 1

    @property
    def gain(self) -> float:
        return float(self.shares @ self.gains)

    @property
    def standard_error(self) -> float:
        """Copies of a row, which have equal gains, count as one heavier row."""
        gains, places = self.gains.cpu().unique(return_inverse=True)
        terms = places.bincount(self.shares.cpu()) * (gains - self.gain)
        return float(terms.norm()) * math.sqrt(len(gains) / max(len(gains) - 1, 1))

    def overfits(self, share: float, chance: float = 0.0) -> bool:
        """Whether held-out rows gain clearly less than training rows: by this share, beyond `chance` nats."""
        gap = self.training_gain - max(self.gain, 0)
        return gap > max(min(share * self.training_gain + chance, BADLY * self.training_gain), _CLEAR_GAP)


@dataclass
class Search[Model]:
    attempt: Callable[[Settings, Run, Model | None], Trial[Model]]  # The last is a model to go on from.
    held_out: int  # rows
    baseline: float  # their mean log-likelihood under independent columns
    margin: float  # nats by which a trial must beat that
    # What else to try after the best trial, and from which model, given whether it was still learning.
    sequels: Callable[["Search[Model]", bool], Iterable[tuple[Settings, Model | None]]]

    best: Trial[Model] = field(init=False)
    trials: list[tuple[float, float]] = field(default_factory=list)  # gains on training and held-out rows

    @property
    def winner(self) -> Trial[Model] | None:
        """The best trial, if it beats independent columns by the margin and one standard error."""
        if not self.trials:
            return None
        return self.best if self.best.gain > self.margin + self.best.standard_error else None

    def run(
        self,
        run: Run,
        *,
        rows: float,
        given: Settings,
        longest: int,
        sigmas: Sequence[float | None],
        has_start: bool,
    ) -> None:
        """Try one `sigma` after another, until a trial wins. What is `given` is not searched for.

        Where training `has_start` from another model, that model is a trial too, of no epochs.
        """
        if not self.held_out:
            return
        if has_start:
            self._try(Settings(0, None, None, None, given.method), run.part("start", 0, 0))
        lengths = sorted({max(round(longest * share), 1) for share in ((1,) if given.epochs else _LENGTHS)})
        # A fixed prior on the weights is a penalty that falls as one over the number of rows.
        weakest = min(_PRIOR / rows, _MOST_FIRST_PENALTY)
        penalties = (
            [p for p in _PENALTIES if p >= weakest] if given.weight_decay is None else [given.weight_decay]
        )
        turns = run.part("trials", 0, _BEFORE_SEQUELS)
        for turn, sigma in enumerate(sigmas):
            stage = turns.part(f"noise {turn}", turn / len(sigmas), (turn + 1) / len(sigmas))
            progress = self._lengthen(lengths, penalties, given._replace(sigma=sigma), stage)
            if self.winner:
                break
        sequels = self.sequels(self, progress > _STILL_LEARNING) if self.winner else ()
        for turn, (settings, after) in enumerate(sequels):
            left = (1 - _BEFORE_SEQUELS) / 4**turn
            self._try(settings, run.part(f"sequel {turn}", 1 - left, 1 - left / 4), after)

    def report(self, training: Report, *, epochs: int) -> Report:
        """The report of the best trial's training, with what the search found."""
        held, baseline = self.held_out, self.baseline
        report = training if self.winner else Report({"epochs": 0}, curves=training.curves)
        if self.winner:
            settings = self.best.settings._replace(epochs=epochs)
            chosen = {
                name: value for name, value in settings._asdict().items() if isinstance(value, int | float)
            }
            method = "" if settings.method == "auto" else f", `method` {settings.method}"
            score = baseline + self.best.gain
            report.metrics.update(chosen, validation_log_likelihood=score)
            report.notes.append(
                f"Of {len(self.trials)} trials, the one with "
                f"{', '.join(f'`{name}` {value:g}' for name, value in chosen.items())}{method} was kept. On "
                f"{held:,} training rows that were held out, its log-likelihood is {score:.2f}, against "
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

    def _lengthen(self, lengths: list[int], penalties: list[float], settings: Settings, run: Run) -> float:
        """Train ever longer, and raise the penalty where that helps, until longer training only overfits.

        Returns how many nats the longest trials gained on all the shorter ones.
        """
        record, done, progress = -math.inf, 0, 0.0
        for epochs in lengths:
            stage = run.part(f"{epochs} epochs", done / sum(lengths), (done + epochs) / sum(lengths))
            offered = penalties[:_LONGEST_TRIALS] if done and epochs == lengths[-1] else penalties
            trials = self._penalize(settings._replace(epochs=epochs), offered, record, stage)
            best = max(trials, key=lambda trial: trial.gain)
            if trials[0].overfits(BADLY) and best.gain < record + _CLEAR_GAIN:
                return 0.0
            progress = best.gain - record if done else 0.0
            record, done = max(record, best.gain), done + epochs
            penalties = penalties[trials.index(best) :]
        return progress

    def _penalize(
        self, settings: Settings, penalties: list[float], record: float, run: Run
    ) -> list[Trial[Model]]:
        """Trials of one length. The penalty rises while they overfit, or gain less than the `record`."""
        trials: list[Trial[Model]] = []
        for turn, penalty in enumerate(penalties):
            left = (1 - _FIRST_TRIAL) ** turn
            stage = run.part(f"penalty {penalty}", 1 - left, 1 - left * (1 - _FIRST_TRIAL))
            trials.append(trial := self._try(settings._replace(weight_decay=penalty), stage))
            is_sound = trial.gain > record - _CLEAR_GAP and not trial.overfits(
                _SLIGHTLY, 2 * trial.standard_error
            )
            if is_sound or (turn and trial.gain <= trials[-2].gain):
                break
        return trials

    def _try(self, settings: Settings, run: Run, after: Model | None = None) -> Trial[Model]:
        trial = self.attempt(settings, run, after)
        if not self.trials or trial.gain > self.best.gain:
            self.best = trial
        self.trials.append((trial.training_gain, trial.gain))
        return trial
