"""Which metric stands for a job, where several jobs are set side by side, and the values that it can take."""

import math
from collections.abc import Sequence

from attractor.records.job import JobRecord

# For jobs of any kind, best first. `exact` is a count, and stands in only for results that lack its rate.
MAIN_METRICS = ("accuracy", "exact_rate", "exact", "log_likelihood", "squared_error")

_BY_KIND = {
    "recall": ("exact_rate", "overlap"),
    "capacity": ("measured_load", "measured_count", "measured_damage", "success_rate"),
    "represent": ("log_likelihood", "squared_error"),
}
_BY_BOUND = {
    "separability": ("separable_fraction",),
    "capacity": ("patterns", "log_patterns"),
    "likelihood": ("log_likelihood",),
}
# Endings of the names of metrics that lie between 0 and 1.
_SHARES = (
    *("_rate", "_fraction", "accuracy", "macro_f1", "roc_auc", "average_precision", "explained_variance"),
    *("recall", "precision"),
    *("test_error", "support_vector_bound", "xi_alpha_bound", "radius_margin_bound", "span_estimate"),
)


def main_metric(jobs: Sequence[JobRecord]) -> str | None:
    """The rate or score to compare the finished jobs by: the best that all have, or else that some have.

    A count never leads, because it grows with the size of a job: 19 of 40 would seem better than 3 of 3.
    """
    results = [job.result for job in jobs if job.result]
    wishes = [_leading(job) for job in jobs if job.result]
    # A metric that suits every job comes before one that suits only some.
    names = list(dict.fromkeys(name for wish in wishes for name in wish))
    names.sort(key=lambda name: not all(name in wish for wish in wishes))
    for enough in (all, any):
        for name in names:
            if enough(name in result.metrics for result in results):
                return name
    return None


def limits(name: str, values: Sequence[float]) -> tuple[float, float]:
    """The least and greatest value that a metric can take, as far as its name and these values tell."""
    if name.endswith(_SHARES):
        return 0.0, 1.0
    if name.endswith("overlap"):
        return -1.0, 1.0
    is_count = all(isinstance(value, int) and value >= 0 for value in values)
    return (
        0.0 if is_count or name.endswith(("_error", "_load", "_count", "_damage", "steps")) else -math.inf
    ), math.inf


def _leading(job: JobRecord) -> Sequence[str]:
    """The metrics that may lead for this job, best first."""
    assert job.result
    match job.kind:
        case "recall" if job.spec.get("success", "exact") != "exact":
            return "success_rate", "overlap"
        case "recall" if job.spec.get("cues") == "test":  # An unseen row is never recalled exactly.
            return ("overlap",)
        case "classify":  # The balanced accuracy has an interval only if a class is rare, and then it leads.
            usual = "balanced_accuracy" if "balanced_accuracy" in job.result.intervals else "accuracy"
            return job.spec.get("metric") or usual, "accuracy"
        case "bound":  # A bound that is not listed has its main result as its first metric.
            return _BY_BOUND.get(job.spec["bound"]["type"]) or list(job.result.metrics)[:1]
    return _BY_KIND.get(job.kind, ("accuracy", "exact_rate", "squared_error"))
