"""The share of cues that succeed, where the cues come in groups that tend to succeed or fail together."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from attractor_worker.data.arrays import Array
from attractor_worker.experiments.intervals import share_interval


class Rate(NamedTuple):
    """A share, and its 95% interval."""

    value: float
    low: float
    high: float


def rate_over_groups(successes: Array, size: int) -> Rate:
    """`successes` counts them in each group of `size` cues, such as one network's or one pattern's.

    Wilson's interval is given the number of independent cues that would vary as much as the groups do,
    lowered by Student's factor because that variance is itself an estimate. A group counts as at least one
    cue, and as exactly one where the groups do not vary.
    """
    groups = len(successes)
    rate, count = int(successes.sum()) / (groups * size), float(groups)
    if np.ptp(successes):
        independent = min(groups * rate * (1 - rate) / (successes / size).var(ddof=1), groups * size)
        count = max(count, float(independent * (ndtri(0.975) / stdtrit(groups - 1, 0.975)) ** 2))
    return Rate(rate, *share_interval(rate * count, count))
