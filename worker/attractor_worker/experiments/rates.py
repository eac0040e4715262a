"""The share of trials that succeed, where the trials come in groups that tend to succeed or fail together."""

from typing import NamedTuple

import numpy as np
import scipy

from attractor_worker.data.arrays import Array
from attractor_worker.experiments.intervals import share_interval


class Rate(NamedTuple):
    """A share, and its 95% interval."""

    value: float
    low: float
    high: float


def rate_over_groups(successes: Array, sizes: Array | int) -> Rate:
    """`successes` counts them in each group, such as one network's cues or one subject's test rows.

    Wilson's interval is given the number of independent trials that would vary as much as the groups do,
    lowered by Student's factor because that variance is itself an estimate. A group counts as at least one
    trial, and as exactly one where the groups do not vary.
    """
    groups, sizes = len(successes), np.broadcast_to(sizes, len(successes))
    trials = int(sizes.sum())
    # A few large groups among many small ones count as fewer (Kish's effective number).
    rate, count = int(successes.sum()) / trials, trials**2 / float(np.square(sizes).sum())
    if np.ptp(successes / sizes):
        variance = np.square(successes - rate * sizes).sum() / trials**2 * groups / (groups - 1)
        independent = min(rate * (1 - rate) / variance, trials)
        count = max(
            count,
            float(
                independent
                * (scipy.special.ndtri(0.975) / scipy.special.stdtrit(max(count - 1, 1), 0.975)) ** 2
            ),
        )
    return Rate(rate, *share_interval(rate * count, count))


def rate_of(hits: Array, groups: Array | None) -> Rate:
    """The same from each trial's outcome and group. Without groups, the trials are independent."""
    if groups is None:
        return Rate(float(hits.mean()), *share_interval(int(hits.sum()), len(hits)))
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return rate_over_groups(np.bincount(group, hits), sizes)
