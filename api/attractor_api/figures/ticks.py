"""Where an axis ends, and the numbers along it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
from matplotlib.ticker import MaxNLocator

# matplotlib's own arithmetic fails some way short of the largest and smallest floats.
_FAR = 1e250


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    ticks: list[float]
    labels: list[str]
    log: bool = False

    def share(self, values: npt.ArrayLike) -> npt.NDArray[np.float64]:
        """How far along the axis each value lies, from 0 to 1. What lies beyond an end is put on it."""
        ends, held = np.array([self.low, self.high]), np.clip(np.asarray(values, float), self.low, self.high)
        (low, high), held = (np.log(ends), np.log(held)) if self.log else (ends, held)
        return np.asarray((held - low) / (high - low))


def scale(values: Sequence[float], *, log: bool = False, most: int = 7) -> Scale:
    """An axis that holds all the values. It is logarithmic only if some are positive."""
    positive = [min(max(value, 1 / _FAR), _FAR) for value in values if value > 0]
    if log and positive:
        return _logarithmic(min(positive), max(positive), most)
    low, high = (min(max(end(values), -_FAR), _FAR) for end in (min, max))
    whole = all(value == round(value) for value in values)
    flat = high - low <= 1e-9 * max(abs(low), abs(high)) + 1 / _FAR
    room = max(abs(low) / 10, 1 if whole else 1 / _FAR) if flat else (high - low) * 0.04
    low, high = low - room, high + room
    locator = MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole and high - low > 2)
    ticks = [float(tick) + 0.0 for tick in locator.tick_values(low, high) if low <= tick <= high]
    return Scale(low, high, ticks, numbers(ticks))


def _logarithmic(low: float, high: float, most: int) -> Scale:
    decades = math.log10(high) - math.log10(low)
    room = 10 ** min(decades * 0.04, 6) if decades > 0.005 else 1.5
    low, high = low / room, high * room
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in ((1,), (1, 2, 5), (1, 1.5, 2, 3, 4, 6, 8)):
        ticks = [tick for power in powers for step in steps if low <= (tick := step * 10.0**power) <= high]
        if len(ticks) >= 3:
            ticks = ticks[:: math.ceil(len(ticks) / most)]
            return Scale(low, high, ticks, [_number(tick, 3) for tick in ticks], True)
    near = scale([low, high], most=most)
    ticks = [tick for tick in near.ticks if low <= tick <= high]
    return Scale(low, high, ticks, numbers(ticks), True)


def numbers(values: Sequence[float], digits: int = 3) -> list[str]:
    """The values with as few digits as tell them apart, and at least so many."""
    while digits < 15 and len({_number(value, digits) for value in values}) < len(set(values)):
        digits += 1
    return [_number(value, digits) for value in values]


def _number(value: float, digits: int) -> str:
    if 10**digits <= abs(value) + 0.5 < 1e7:
        text = f"{value:,.0f}"
    else:
        text = f"{value:,.{digits}g}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
    return text.replace("-", "\N{MINUS SIGN}")
