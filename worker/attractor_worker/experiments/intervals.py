"""95% intervals for what is measured on independent rows."""

import math

from scipy.special import stdtrit

from attractor_worker.data.arrays import Array

_Z = 1.959964


def share_interval(hits: float, count: float) -> tuple[float, float]:
    """Wilson's interval, which stays honest near 0 and 1."""
    middle = (hits + _Z**2 / 2) / (count + _Z**2)
    half = _Z * math.sqrt(max(hits * (count - hits), 0) / count + _Z**2 / 4) / (count + _Z**2)
    return (max(middle - half, 0.0) if hits else 0.0), (min(middle + half, 1.0) if hits < count else 1.0)


def mean_interval(values: Array) -> tuple[float, float]:
    """Student's interval for the mean of two or more values that cannot be negative."""
    mean, error = float(values.mean()), float(values.std(ddof=1)) / math.sqrt(len(values))
    half = error * float(stdtrit(len(values) - 1, 0.975))
    return max(mean - half, 0.0), mean + half
