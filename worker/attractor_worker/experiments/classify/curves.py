"""How good a classifier's scores and probabilities are: ROC, precision against recall, and reliability."""

import math

import numpy as np
from scipy.special import expit, logit

from attractor.records.figure import Lines, Mark, Series
from attractor_worker.data.arrays import Array
from attractor_worker.data.rows import Rows
from attractor_worker.experiments.classify.measures import Ranking
from attractor_worker.experiments.intervals import margin_of_error, share_interval
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.rates import rate_of

_POINTS = 200  # The most points that a curve is drawn with.
_BINS = 10
# A vote can give 0 to the true class, and the log loss must stay finite. The floor is scikit-learn's.
_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


def add_ranking(output: Output, ranking: Ranking, test: Rows, is_called: Array, name: str) -> None:
    """`is_called` marks the rows that the model calls positive, and `name` is that class."""
    metrics, is_positive = ranking.metrics(), ranking.is_positive
    output.arrays["roc_auc_influence"] = ranking.influence()
    output.intervals["roc_auc"] = auc_interval(ranking, test.groups)
    rates = {"recall": (is_called, is_positive), "precision": (is_positive, is_called)}
    for metric, (hits, among) in rates.items():
        if among.any():
            rate = rate_of(hits[among], None if test.groups is None else test.groups[among])
            output.metrics[metric], output.intervals[metric] = rate.value, rate[1:]
    output.notes.append(f"`recall`, `precision` and `average_precision` treat {name} as the positive class.")

    recall, alarms = output.metrics["recall"], float(is_called[~is_positive].mean())
    roc = np.append(0, ranking.false_alarm_rate), np.append(0, ranking.recall)
    output.figures["roc"] = Lines(
        title=f"ROC curve for {name}",
        x_label="false positive rate",
        y_label="true positive rate (recall)",
        series=[
            _curve(f"AUC {metrics['roc_auc']:.3f}", *roc),
            Series(label="the model's answers", x=[alarms], y=[recall], style="points"),
            Series(label="chance", x=[0, 1], y=[0, 1], style="dashed"),
        ],
    )
    # Each precision is drawn as a step back to the previous recall, because a straight line between two
    # points would be too optimistic.
    steps = np.append(0, ranking.recall.repeat(2)[:-1]), ranking.precision.repeat(2)
    series = [_curve(f"average precision {metrics['average_precision']:.3f}", *steps)]
    if is_called.any():
        series.append(
            Series(label="the model's answers", x=[recall], y=[output.metrics["precision"]], style="points")
        )
    output.figures["precision_recall"] = Lines(
        title=f"Precision against recall for {name}",
        x_label="recall",
        y_label="precision",
        series=series,
        marks=[Mark(axis="y", value=float(is_positive.mean()), label="chance")],
    )


def auc_interval(ranking: Ranking, groups: Array | None) -> tuple[float, float]:
    """DeLong's interval, on the logit scale, with the rows of a group counted together (Obuchowski 1997).

    Where no row is out of order there is no variance to go by. The AUC is then taken for a share of as many
    independent pairs as the smaller class has rows, or groups.
    """
    auc, influence = ranking.metrics()["roc_auc"], ranking.influence()
    units = np.arange(len(influence)) if groups is None else groups
    pairs = min(len(np.unique(units[rows])) for rows in (ranking.is_positive, ~ranking.is_positive))
    margin = margin_of_error(influence, groups)
    if pairs < 2 or not margin or not 0 < auc < 1:
        return share_interval(auc * pairs, pairs)
    low, high = expit(logit(auc) + np.array([-margin, margin]) / (auc * (1 - auc)))
    return float(low), float(high)


def _curve(label: str, x: Array, y: Array) -> Series:
    """The curve as a series. If it has too many points, it keeps some at even distances along it."""
    if len(x) > _POINTS:
        way = np.append(0, np.hypot(np.diff(x), np.diff(y)).cumsum())
        shown = np.unique(way.searchsorted(np.linspace(0, way[-1], _POINTS)))
        x, y = x[shown], y[shown]
    return Series(label=label, x=x.tolist(), y=y.tolist())


def add_reliability(
    output: Output, probabilities: Array, train: Rows, test: Rows, sought: tuple[int, str] | None
) -> None:
    """Judges the probabilities of the class `sought` (position and name), or else of the likeliest class."""
    assert train.y is not None and test.y is not None
    rows, shares = np.arange(len(test)), np.bincount(train.y, minlength=probabilities.shape[1]) / len(train)
    losses = -np.log(probabilities[rows, test.y].clip(_LEAST_PROBABILITY))
    output.metrics["log_loss"] = loss = float(losses.mean())
    if margin := margin_of_error(losses, test.groups):
        output.intervals["log_loss"] = max(loss - margin, 0.0), loss + margin
    output.baselines["majority"]["log_loss"] = float(-np.log(shares[test.y].clip(_LEAST_PROBABILITY)).mean())

    judged = np.full(len(test), sought[0]) if sought else probabilities.argmax(1)
    said, is_so = probabilities[rows, judged], test.y == judged
    bins = min(_BINS, math.isqrt(len(test) // 4) + 1)
    bin_of = np.minimum((said * bins).astype(np.int64), bins - 1)
    members = [bin_of == each for each in np.unique(bin_of)]
    rates = [rate_of(is_so[each], None if test.groups is None else test.groups[each]) for each in members]
    observed, low, high = np.transpose(rates).tolist()
    means = [float(said[each].mean()) for each in members]
    output.figures["reliability"] = Lines(
        title="Reliability of the probabilities",
        x_label=f"probability given to {sought[1] if sought else 'the likeliest class'}",
        y_label="observed share of that class",
        series=[
            Series(
                label="test rows, with 95% intervals", x=means, y=observed, low=low, high=high, style="points"
            ),
            Series(label="perfect calibration", x=[0, 1], y=[0, 1], style="dashed"),
        ],
    )
