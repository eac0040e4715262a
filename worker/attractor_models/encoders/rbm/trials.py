"""The trials that a search runs for an RBM: how each is trained and judged, and what becomes of the best."""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from attractor.specs.rbm import LAST_RUN_STEPS, SEARCHED_UPDATES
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
_CURVE_POINTS = 6  # in a run, each of which needs a ln Z of its own
_CURVE_EFFORT = 0.2
_OUT_OF_REACH = 2.0  # nats, which a last run seldom gains
# The last run has so many updates times weights, within these shares of a small set's longest trial.
_LAST_RUN_WORK, _LAST_RUN_SHARES = 6e8, (0.375, 1.5)
_SLOW, _RUGGED = 0.1, 0.55  # From these values of `persistence`, chains mix slowly, and very slowly.


@dataclass
class Candidate:
    rbm: "RBM"
    report: Report
    way: list[tuple[float, Machine]]  # The machine after so many epochs, from its start to its end.


def learn_by_search(rbm: "RBM", rows: Tensor, run: Run) -> Report:
    """Make it the best of several machines on held-out rows, or independent columns if none is better."""
    units, weights, scorable = rbm.units(rows), rbm.row_weights, rbm.scorable(rows, run.part("bits"))
    share = max(rbm.held_out_share, min(_ENOUGH_HELD_OUT / len(rows), _SMALL_SET_SHARE))
    used, held = hold_out(len(rows), share, run, least=2)  # With one row, a gain has no standard error.
    training, known = rows[used], scorable[used]
    used_weights = None if weights is None else weights[used]
    # The rows on which a trial is judged, of those that it learns and of the others, and their weights.
    judged = probe(used), held
    samples = [scorable[places] for places in judged]
    shares = [(rows.new_ones(len(at)) if weights is None else weights[at]).double() for at in judged]
    shares = [each / each.sum() for each in shares]
    baselines = [independent.log_likelihoods(units, known, x, used_weights) for x in samples]

    def gains(model: "RBM", stage: Run, effort: float = 1) -> list[Tensor]:
        # Annealing tends to flatter a rugged machine, so each is judged by the least flattering figure.
        log_z = model.log_z(known, samples[1], stage, effort).high
        scores = (model.scores(x, stage.part("rows", 1, 1), rough=True) for x in samples)
        return [each - log_z - baseline for each, baseline in zip(scores, baselines, strict=True)]

    def attempt(settings: Settings, stage: Run, after: Candidate | None) -> Trial[Candidate]:
        if not settings.epochs:  # The model in `start_from`, as it is.
            assert rbm.start_from
            candidate = Candidate(rbm.start_from, Report(), [(0.0, rbm.start_from.machine)])
        else:
            model = replace(rbm, **settings._asdict(), start_from=after.rbm if after else rbm.start_from)
            report, machines = model.train(training, stage.part("train", 0, 0.9), used_weights, _CURVE_POINTS)
            way, earlier = (
                list(zip(report.curves["learning"].x, machines, strict=True)),
                after.way if after else [],
            )
            way = [*earlier, *((earlier[-1][0] + epoch, each) for epoch, each in way[1:])] if earlier else way
            candidate = Candidate(model, report, way)
        fitted, unseen = gains(candidate.rbm, stage.part("log z", 0.9, 1))
        return Trial(settings, candidate, float(shares[0] @ fitted), unseen, shares[1])

    def learning_curve(best: Trial[Candidate], stage: Run) -> Curve:
        points, way = [], best.model.way
        for turn, (_, machine) in enumerate(way[:-1]):
            past = copy(best.model.rbm)
            past.machine = machine
            found = gains(
                past, stage.part(f"point {turn}", turn / len(way), (turn + 1) / len(way)), _CURVE_EFFORT
            )
            points.append([float(share @ each) for share, each in zip(shares, found, strict=True)])
        series = torch.tensor([*points, [best.training_gain, best.gain]]).T.tolist()
        named = {
            name: [gain + float(share @ baseline) for gain in each]
            for name, each, share, baseline in zip(
                ("training", "validation"), series, shares, baselines, strict=True
            )
        }
        return Curve("Learning curve", "epoch", "log-likelihood", [epoch for epoch, _ in way], named)

    def sequels(best: Trial[Candidate], is_learning: bool) -> Iterator[tuple[Settings, Candidate | None]]:
        """The runs that may do better than the best trial, where its chains mix slowly."""
        model, generator = best.model.rbm, run.part("mixing").generator()
        if not best.settings.epochs:
            return
        left = persistence(model.machine, model.chain_ends()[0], LAG, generator)
        # Stuck chains also bend the modes' shapes. CD does not, and `balanced` gives its modes their weights.
        if rbm.method == "auto" and model.was_balanced:
            yield best.settings._replace(method="cd"), None
        # Longer chains at a lower rate find the modes that short ones let grow where no row is.
        is_rugged = left > _RUGGED and not best.overfits(BADLY)
        if (is_rugged or (left > _SLOW and is_learning)) and search.best.gain < best.gain + _OUT_OF_REACH:
            least, most = (share * SEARCHED_UPDATES for share in _LAST_RUN_SHARES)
            updates = min(max(_LAST_RUN_WORK / model.machine.weights.numel(), least), most)
            epochs = math.ceil(updates / math.ceil(len(used) / rbm.batch_size))
            yield best.settings._replace(epochs=epochs, steps=rbm.steps or LAST_RUN_STEPS), best.model

    count = len(used) if used_weights is None else float(used_weights.sum())
    # Independent columns may learn from the held-out rows too. Fitting a parameter to n rows costs about
    # 1 / 2n nats on fresh ones, so this is what those rows are worth to them.
    worth = rows.shape[1] * len(held) / len(rows) / count / 2
    search = Search(attempt, len(held), float(shares[1] @ baselines[1]), worth, sequels)
    assert rbm.hidden
    search.run(
        run.part("search", 0, 0.97),
        rows=count,
        given=Settings(rbm.epochs or 0, rbm.weight_decay, rbm.sigma, rbm.steps, rbm.method),
        longest=rbm.epochs_for(len(used), SEARCHED_UPDATES),
        sigmas=[rbm.sigma] if is_discrete(units) or rbm.sigma or rbm.start_from else _SIGMAS,
        has_start=rbm.start_from is not None,
    )
    report = search.best.model.report if search.trials else Report()
    if search.trials:
        report.curves["learning"] = learning_curve(search.best, run.part("curve", 0.97, 1))
    if search.winner:
        rbm.load(search.winner.model.rbm.state())
        rbm.gibbs_steps = search.winner.model.rbm.gibbs_steps
        return search.report(report, epochs=round(search.winner.model.way[-1][0]))
    machine, center, scale = independent.machine(units, scorable, rbm.hidden, weights)
    kinds = {} if rbm.kinds is None else {"kinds": rbm.kinds}
    rbm.load(machine.state() | {"center": center, "spread": scale} | kinds)
    return search.report(report, epochs=0)
