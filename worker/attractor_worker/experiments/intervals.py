"""95% intervals for what is measured on independent rows."""

import math

import numpy as np
from scipy.special import stdtrit

from attractor_worker.data.arrays import Array

_Z = 1.959964


def share_interval(hits: float, count: float) -> tuple[float, float]:
    """Wilson's interval, which stays honest near 0 and 1."""
    middle = (hits + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(max(hits * (count - hits), 0) / count + _Z**2 / 4) / (count + _Z**2)
    return (max(middle - half, 0.0) if hits else 0.0), (min(middle + half, 1.0) if hits < count else 1.0)


def grouped_share_interval(hits: Array, groups: Array | None) -> tuple[float, float]:
    """Wilson's interval at the number of independent rows whose share would vary as much as this one does.

    Rows of one group tend to be right or wrong together. Where all are right or none, a group counts once.
    """
    share, count = float(hits.mean()), float(len(hits))
    if groups is not None:
        group = np.unique(groups, return_inverse=True)[1]
        excess, independent = np.bincount(group, hits - share), group.max() + 1
        if independent > 1 and 0 < share < 1:
            variance = excess @ excess / count**2 * independent / (independent - 1)
            variance *= (float(stdtrit(independent - 1, 0.975)) / _Z) ** 2  # Few groups tell it poorly.
            count = min(count, share * (1 - share) / max(variance, 1e-300))
        else:
            count = independent
    return share_interval(share * count, count)


def mean_interval(values: Array) -> tuple[float, float]:
    """Student's interval for the mean of two or more values that cannot be negative."""
    mean, error = float(values.mean()), float(values.std(ddof=1)) / math.sqrt(len(values))
    half = error * float(stdtrit(len(values) - 1, 0.975))
    return max(mean - half, 0.0), mean + half
