"""The most random patterns that any weights can hold with a given margin (Gardner 1988)."""

import math


def critical_load(margin: float) -> float:
    """1 / load = (1 + k^2) Phi(k) + k phi(k), for a margin k >= 0 in units of the weights' length."""
    below = math.erfc(-margin / math.sqrt(2)) / 2
    density = math.exp(-(margin**2) / 2) / math.sqrt(2 * math.pi)
    return 1 / ((1 + margin**2) * below + margin * density)
