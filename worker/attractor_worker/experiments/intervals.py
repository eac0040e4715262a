"""95% intervals for what is measured on test rows."""

import math

import numpy as np
import scipy

from attractor_worker.data.arrays import Array

_Z = 1.959964


def share_interval(hits: float, count: float) -> tuple[float, float]:
    """Wilson's interval, which stays honest near 0 and 1."""
    middle = (hits + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(max(hits * (count - hits), 0) / count + _Z**2 / 4) / (count + _Z**2)
    return (max(middle - half, 0.0) if hits else 0.0), (min(middle + half, 1.0) if hits < count else 1.0)


def standard_error(values: Array, groups: Array | None) -> tuple[float, int]:
    """The cluster-robust standard error of the values' mean, and its degrees of freedom."""
    group = np.arange(len(values)) if groups is None else np.unique(groups, return_inverse=True)[1]
    excess = np.bincount(group, values - values.mean())
    degrees = len(excess) - 1
    return math.sqrt(excess @ excess * len(excess) / degrees) / len(values) if degrees else 0.0, degrees


def margin_of_error(values: Array, groups: Array | None) -> float | None:
    """Half of Student's interval for the mean. A single group has none."""
    error, degrees = standard_error(values, groups)
    return error * float(scipy.special.stdtrit(degrees, 0.975)) if degrees else None
