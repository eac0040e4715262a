"""95% intervals for what is measured on test rows."""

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


def margin_of_error(values: Array, groups: Array | None) -> float | None:
    """Half of Student's interval for the mean. A group's values may vary together, so it takes two groups."""
    group = np.arange(len(values)) if groups is None else np.unique(groups, return_inverse=True)[1]
    excess = np.bincount(group, values - values.mean())
    if (count := len(excess)) < 2:
        return None
    return float(stdtrit(count - 1, 0.975)) * math.sqrt(excess @ excess * count / (count - 1)) / len(values)
