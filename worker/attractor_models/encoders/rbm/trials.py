"""The trials that a search runs for an RBM: how each is trained and judged, and what becomes of the best."""

import math
import sys
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from attractor.specs.rbm import LAST_RUN_STEPS, searched_updates
from attractor_models.encoders.rbm import independent
from attractor_models.encoders.rbm.balance import LAG, persistence
from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.options import SIGMA
from attractor_models.encoders.rbm.search import BADLY, Search, Settings, Trial
from attractor_models.encoders.rbm.units import is_discrete
from attractor_models.protocols import Curve, Report
from attractor_models.run import Run
from attractor_models.training.loop import hold_out, probe

if TYPE_CHECKING:
    from attractor_models.encoders.rbm.model import RBM

_SIGMAS = (SIGMA, 0.7, 1.0)
_ENOUGH_HELD_OUT, _SMALL_SET_SHARE = 20, 0.2  # a small set holds out so many rows, but at most this share
_CURVE_POINTS = 6  # A learning curve has few points, since each needs its own estimate of ln Z.
_CURVE_EFFORT = 0.2
_OUT_OF_REACH = 2.0  # A last run seldom gains this many nats, so none is tried if it would need to.
# The last run takes this number divided by the count of weights as its number of updates. That is then held
# between these two shares of the longest trial's updates.
_LAST_RUN_WORK, _LAST_RUN_SHARES = 6e8, (0.375, 1.5)
_SLOW, _VERY_SLOW = 0.1, 0.55  # Chains count as slow or very slow above these values of `persistence`.


@dataclass
class Candidate:
    rbm: "RBM"
    report: Report
    history: list[tuple[float, Machine]]  # The machine after so many epochs, from its start to its end.


def learn_by_search(rbm: "RBM", rows: Tensor, run: Run) -> Report:
    """Give the RBM the machine that does best on held-out rows, or independent columns if none beats them."""
    trials, units = _Trials(rbm, rows, run), rbm.units(rows)
    used, held = len(trials.training), len(trials.judged[1])
    count = used if trials.weights is None else float(trials.weights.sum())
    # Independent columns may learn from the held-out rows too. Fitting a parameter to n rows costs about
    # 1 / 2n nats on fresh ones, so this is what those rows are worth to them.
    worth = rows.shape[1] * held / len(rows) / count / 2
    search = Search(trials.attempt, held, trials.means(trials.baselines)[1], worth, trials.sequels)
    search.run(
        run.part("search", 0, 0.97),
        rows=count,
        given=Settings(rbm.epochs or 0, rbm.weight_decay, rbm.sigma, rbm.steps, rbm.method),
        longest=rbm.epochs_for(used, trials.updates),
        sigmas=[rbm.sigma] if is_discrete(units) or rbm.sigma or rbm.start_from else _SIGMAS,
        has_start=rbm.start_from is not None,
    )
    report = search.best.model.report if search.trials else Report()
    if search.trials:
        report.curves["learning"] = trials.learning_curve(search.best, run.part("curve", 0.97, 1))
    if search.winner:
        rbm.load(search.winner.model.rbm.state())
        rbm.gibbs_steps = search.winner.model.rbm.gibbs_steps
        return search.report(report, epochs=round(search.winner.model.history[-1][0]))
    assert rbm.hidden
    machine, center, scale = independent.machine(units, trials.scorable, rbm.hidden, rbm.row_weights)
    kinds = {} if rbm.kinds is None else {"kinds": rbm.kinds}
    rbm.load(machine.state() | {"center": center, "spread": scale} | kinds)
    return search.report(report, epochs=0)


class _Trials:
    """Holds some rows out, trains on the others, and judges each model on both.

    `judged`, `shares` and `baselines` are pairs: for a few of the training rows, and for the held-out rows.
    """

    def __init__(self, rbm: "RBM", rows: Tensor, run: Run) -> None:
        self.rbm, self.run, self.scorable = rbm, run, rbm.scorable(rows, run.part("bits"))
        share = max(rbm.held_out_share, min(_ENOUGH_HELD_OUT / len(rows), _SMALL_SET_SHARE))
        used, held = hold_out(len(rows), share, run, least=2)  # With one row, a gain has no standard error.
        self.training, self.known = rows[used], self.scorable[used]
        self.weights = None if rbm.row_weights is None else rbm.row_weights[used]
        self.updates = searched_updates(len(used))
        weights = (rows.new_ones(len(rows)) if rbm.row_weights is None else rbm.row_weights).double()
        self.judged = [self.scorable[at] for at in (probe(used), held)]
        self.shares = [weights[at] / weights[at].sum() for at in (probe(used), held)]
        self.baselines = [
            independent.log_likelihoods(rbm.units(rows), self.known, x, self.weights) for x in self.judged
        ]

    def means(self, pair: list[Tensor]) -> list[float]:
        return [float(shares @ each) for shares, each in zip(self.shares, pair, strict=True)]

    def attempt(self, settings: Settings, run: Run, after: Candidate | None) -> Trial[Candidate]:
        start = after.rbm if after else self.rbm.start_from
        if not settings.epochs:  # The model in `start_from`, as it is.
            assert start
            candidate = Candidate(start, Report(), [(0.0, start.machine)])
        else:
            model = replace(self.rbm, **settings._asdict(), start_from=start)
            report, machines = model.train(
                self.training, run.part("train", 0, 0.9), self.weights, _CURVE_POINTS
            )
            history = list(zip(report.curves["learning"].x, machines, strict=True))
            if after:
                history = after.history + [
                    (after.history[-1][0] + epoch, each) for epoch, each in history[1:]
                ]
            candidate = Candidate(model, report, history)
        gains = self._gains(candidate.rbm, run.part("log z", 0.9, 1))
        return Trial(settings, candidate, self.means(gains)[0], gains[1], self.shares[1])

    def sequels(
        self, search: Search[Candidate], is_learning: bool
    ) -> Iterator[tuple[Settings, Candidate | None]]:
        """The runs that may do better than the best trial, where its chains mix slowly."""
        best, model = search.best, search.best.model.rbm
        if not best.settings.epochs:
            return
        left = persistence(model.machine, model.chain_ends()[0], LAG, self.run.part("mixing").generator())
        # Stuck chains also bend the modes' shapes. CD does not, and `balanced` gives its modes their weights.
        if self.rbm.method == "auto" and model.was_balanced:
            yield best.settings._replace(method="cd"), None
        # Short chains let modes grow where there is no row. Longer chains at a lower rate remove them.
        may_help = (left > _VERY_SLOW and not best.overfits(BADLY)) or (left > _SLOW and is_learning)
        if may_help and search.best.gain < best.gain + _OUT_OF_REACH:
            # On few rows a last run seldom gains much, so it is shortened once more by the same share.
            usual = self.updates**2 / searched_updates(sys.maxsize)
            least, most = (share * usual for share in _LAST_RUN_SHARES)
            updates = min(max(_LAST_RUN_WORK / model.machine.weights.numel(), least), most)
            epochs = math.ceil(updates / math.ceil(len(self.training) / self.rbm.batch_size))
            yield best.settings._replace(epochs=epochs, steps=self.rbm.steps or LAST_RUN_STEPS), best.model

    def learning_curve(self, best: Trial[Candidate], run: Run) -> Curve:
        points, history = [], best.model.history
        for turn, (_, machine) in enumerate(history[:-1]):
            past = copy(best.model.rbm)
            past.machine = machine
            stage = run.part(f"point {turn}", turn / len(history), (turn + 1) / len(history))
            points.append(self.means(self._gains(past, stage, _CURVE_EFFORT)))
        gains = torch.tensor([*points, [best.training_gain, best.gain]], dtype=torch.float64)
        training, validation = (gains + gains.new_tensor(self.means(self.baselines))).T.tolist()
        series = {"training": training, "validation": validation}
        return Curve("Learning curve", "epoch", "log-likelihood", [epoch for epoch, _ in history], series)

    def _gains(self, model: "RBM", run: Run, effort: float = 1) -> list[Tensor]:
        """How many nats likelier than independent columns the model makes each judged row."""
        # Annealing tends to flatter a machine with deep modes, so the least flattering figure is used.
        log_z = model.log_z(self.known, self.judged[1], run, effort).high
        scores = (model.scores(x, run.part("rows", 1, 1), rough=True) for x in self.judged)
        return [each - log_z - baseline for each, baseline in zip(scores, self.baselines, strict=True)]
