"""The numbers that judge a classifier's answers, as scikit-learn defines them."""

import numpy as np

from attractor.specs.classify import Metric
from attractor_worker.data.arrays import Array


def of_labels(truth: Array, said: Array) -> dict[Metric, float]:
    count = max(truth.max(), said.max()) + 1
    hits, actual, called = (
        np.bincount(each, minlength=count) for each in (truth[truth == said], truth, said)
    )
    seen, named = actual > 0, actual + called > 0
    return {
        "accuracy": float(hits.sum() / len(truth)),
        "balanced_accuracy": float(np.mean(hits[seen] / actual[seen])),
        "macro_f1": float(np.mean(2 * hits[named] / (actual + called)[named])),
    }


def of_scores(truth: Array, scores: Array, training_labels: Array) -> dict[Metric, float]:
    """`scores` rise towards class 1 of two. The class to be found is the one with fewer training rows.

    Nothing is given unless the rows have both classes.
    """
    sought = int(training_labels.mean() <= 0.5)
    is_sought = truth == sought
    if is_sought.all() or not is_sought.any():
        return {}
    level = np.unique(-scores if sought else scores, return_inverse=True)[1]  # 0 for the surest rows.
    hits, alarms = np.bincount(level, is_sought), np.bincount(level, ~is_sought)
    found, flagged = hits.cumsum(), (hits + alarms).cumsum()
    return {
        "roc_auc": float(alarms @ (found - hits / 2) / (hits.sum() * alarms.sum())),
        "average_precision": float(hits @ (found / flagged) / hits.sum()),
    }
