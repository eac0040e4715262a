"""The numbers that judge a classifier's answers, as scikit-learn defines them."""

from typing import NamedTuple

import numpy as np

from attractor.plan.classify import positive_class
from attractor.specs.classify import Classify, Metric
from attractor_worker.data.arrays import Array
from attractor_worker.data.selection import Selection


def of_labels(truth: Array, predicted: Array) -> dict[Metric, float]:
    count = max(truth.max(), predicted.max()) + 1
    hits, actual, called = (
        np.bincount(each, minlength=count) for each in (truth[truth == predicted], truth, predicted)
    )
    seen, named = actual > 0, actual + called > 0
    return {
        "accuracy": float(hits.sum() / len(truth)),
        "balanced_accuracy": float(np.mean(hits[seen] / actual[seen])),
        "macro_f1": float(np.mean(2 * hits[named] / (actual + called)[named])),
    }


class Ranking(NamedTuple):
    """The rows in order of falling score. Equal scores form one level, which no threshold can split."""

    scores: Array  # The score of each level.
    hits: Array  # The number of positive rows at each level.
    alarms: Array  # The number of negative rows at each level.
    level: Array  # The level of each row.
    is_positive: Array

    @classmethod
    def of(cls, truth: Array, scores: Array, positive: int) -> "Ranking | None":
        """`scores` rise towards class 1 of two. It is None unless the rows have both classes."""
        is_positive = truth == positive
        if is_positive.all() or not is_positive.any():
            return None
        values, level = np.unique(-scores if positive else scores, return_inverse=True)
        return cls(
            -values, np.bincount(level, is_positive), np.bincount(level, ~is_positive), level, is_positive
        )

    @property
    def recall(self) -> Array:
        """For each level, the recall if the threshold lies just below it. The next two work likewise."""
        return np.asarray(self.hits.cumsum() / self.hits.sum())

    @property
    def false_alarm_rate(self) -> Array:
        return np.asarray(self.alarms.cumsum() / self.alarms.sum())

    @property
    def precision(self) -> Array:
        return np.asarray(self.hits.cumsum() / (self.hits + self.alarms).cumsum())

    def metrics(self) -> dict[Metric, float]:
        found, total = self.hits.cumsum(), self.hits.sum()
        return {
            "roc_auc": float(self.alarms @ (found - self.hits / 2) / (total * self.alarms.sum())),
            "average_precision": float(self.hits @ self.precision / total),
        }

    def influence(self) -> Array:
        """Each row's influence on the AUC. The variance of their mean is that of the AUC (DeLong 1988).

        It comes from the row's placement: the share of the other class that it is ranked correctly against.
        """
        of_positive = 1 - self.false_alarm_rate + self.alarms / 2 / self.alarms.sum()
        of_negative = self.recall - self.hits / 2 / self.hits.sum()
        placement = np.where(self.is_positive, of_positive[self.level], of_negative[self.level])
        share = np.where(self.is_positive, self.is_positive.mean(), 1 - self.is_positive.mean())
        return np.asarray((placement - self.metrics()["roc_auc"]) / share)


def of_scores(truth: Array, scores: Array, positive: int) -> dict[Metric, float]:
    ranking = Ranking.of(truth, scores, positive)
    return ranking.metrics() if ranking else {}


def positive_of(spec: Classify, selection: Selection) -> int:
    """The position of the positive class, out of two."""
    assert selection.train.y is not None
    named = positive_class(spec, selection.classes)
    return int(selection.train.y.mean() <= 0.5) if named is None else named
