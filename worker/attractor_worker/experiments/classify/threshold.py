"""The score at which a two-class model changes its answer, chosen on rows that the folds held out."""

from typing import NamedTuple

import numpy as np

from attractor.errors import InvalidInput
from attractor.specs.classify import Metric, Threshold
from attractor_worker.data.arrays import Array
from attractor_worker.experiments.classify.measures import Ranking, of_labels
from attractor_worker.experiments.output import Output


class Choice(NamedTuple):
    """A score above `threshold` means class 1. The rest is what that reaches on the held-out rows."""

    threshold: float
    recall: float
    precision: float
    metrics: dict[Metric, float]


def choose(aim: Threshold, truth: Array, scores: Array, positive: int) -> Choice:
    """The threshold lies midway between two scores, so that rounding moves no row across it."""
    if not (ranking := Ranking.of(truth, scores, positive)):
        message = (
            "The folds hold out rows of only one class, so no threshold can be chosen. Select more rows."
        )
        raise InvalidInput(message, field="threshold")
    # Place k stands for calling the k highest levels positive, from none to all.
    recall, precision = np.append(0, ranking.recall), np.append(0, ranking.precision)
    if aim.recall:
        place = int(np.argmax(recall >= aim.recall))
    elif aim.precision:
        wanted = min(aim.precision, precision.max())
        place = int(np.where(precision >= wanted, recall, -1).argmax())
    else:
        assert aim.cost
        place = int(np.append(0, (ranking.alarms - aim.cost * ranking.hits).cumsum()).argmin())
    levels, beyond = ranking.scores, 1 + np.ptp(ranking.scores)
    middle = float(
        np.concatenate([levels[:1] + beyond, levels, levels[-1:] - beyond])[place : place + 2].mean()
    )
    threshold = middle if positive else -middle
    metrics = of_labels(truth, (scores > threshold).astype(np.int64))
    return Choice(threshold, float(recall[place]), float(precision[place]), metrics)


def add_threshold(output: Output, aim: Threshold, choice: Choice, names: list[str], positive: int) -> None:
    output.metrics |= {
        "threshold": choice.threshold,
        "cv_recall": choice.recall,
        "cv_precision": choice.precision,
    }
    output.notes.append(
        f"The model answers {names[1]} where its score is above {choice.threshold:.4g}. On the training "
        f"rows that the folds held out, this threshold finds {choice.recall:.1%} of the class "
        f"{names[positive]}, at a precision of {choice.precision:.1%}. The test rows played no part in the "
        "choice."
    )
    if aim.cost and "confusion" in output.arrays:
        confusion = output.arrays["confusion"]
        positives, tested = int(confusion[positive].sum()), int(confusion.sum())
        alarms, misses = (
            int(confusion[1 - positive, positive]),
            positives - int(confusion[positive, positive]),
        )
        output.metrics["cost"] = (aim.cost * misses + alarms) / tested
    if aim.precision and choice.precision < aim.precision:
        output.warnings.append(
            f"No threshold reaches a precision of {aim.precision:.1%} in the folds, so the best one was "
            f"taken, with {choice.precision:.1%}. Ask for less, or try another model."
        )
        return
    for name, wanted in ("recall", aim.recall), ("precision", aim.precision):
        if wanted and name in output.intervals and output.intervals[name][1] < wanted:
            output.warnings.append(
                f"The {name} on the test rows is {output.metrics[name]:.1%}, clearly below the "
                f"{wanted:.1%} that the threshold was chosen for. Ask for more than you need, or add "
                "training rows like these."
            )
