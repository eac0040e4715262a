"""Success along one axis, and where it falls through one half."""

import itertools
from dataclasses import dataclass, field
from typing import NamedTuple

from attractor.records.figure import Series
from attractor.specs.base import MemorySpec
from attractor.specs.capacity import Capacity
from attractor_models.protocols import Coding
from attractor_worker.experiments.rates import Rate


class Axis(NamedTuple):
    """The quantity along a curve.

    `name` is part of the names of the crossing's metric and column. `field` lists the spec's points on it.
    """

    name: str
    label: str
    noun: str
    field: str

    @classmethod
    def of(cls, spec: Capacity) -> "Axis":
        if spec.levels:
            return cls("damage", f"{spec.damage.type}: {spec.strength}", str(spec.strength), "levels")
        if spec.data:
            return cls("count", "patterns stored", "count", "counts")
        return cls("load", "load (patterns for each neuron)", "load", "counts" if spec.counts else "loads")


@dataclass
class Curve:
    """One model at one size. `count` is how many it stores, if the curve runs along the damage."""

    name: str
    model: MemorySpec
    neurons: int
    count: int | None
    is_random: bool
    coding: Coding = "real"
    x: list[float] = field(default_factory=list)
    success: list[Rate] = field(default_factory=list)
    overlap: list[float] = field(default_factory=list)
    nearest: list[float] = field(default_factory=list)
    unaided: list[float] = field(default_factory=list)
    bytes: list[float] = field(default_factory=list)

    @property
    def sizes(self) -> str:
        """What follows a name in a legend."""
        return f", N={self.neurons}" * self.is_random + f", P={self.count}" * bool(self.count)

    @property
    def label(self) -> str:
        return self.name + self.sizes

    def crossing(self) -> float | None:
        """Where success first falls through one half."""
        points = zip(self.x, (rate for rate, _, _ in self.success), strict=True)
        for (left, before), (right, after) in itertools.pairwise(points):
            if before >= 0.5 > after:
                return left + (right - left) * (before - 0.5) / (before - after)
        return None

    def finding(self) -> str:
        if (x := self.crossing()) is not None:
            return f"{shown(x)} for {self.label}"
        beyond = f"over {shown(self.x[-1])}" if self.success[-1][0] >= 0.5 else f"under {shown(self.x[0])}"
        return f"{beyond} for {self.label}"

    def gap(self, finest: float) -> tuple[float, float] | None:
        """Two neighbouring points, over `finest` apart, between which success falls by more than 0.9."""
        for index, (before, after) in enumerate(itertools.pairwise(self.success)):
            left, right = self.x[index : index + 2]
            if before[0] - after[0] > 0.9 and right - left > finest:
                return left, right
        return None

    def band(self) -> Series:
        """The curve with its intervals. Those at 0 and 1 are left out, since all curves' would overlap."""
        points = [point if 0 < point[0] < 1 else (point[0],) * 3 for point in self.success]
        rate, low, high = map(list, zip(*points, strict=True))
        return Series(label=self.label, x=self.x, y=rate, low=low, high=high, group=self.label)

    def line(self, y: list[float]) -> Series:
        return Series(label=self.label, x=self.x, y=y, group=self.label)


def shown(x: float) -> str:
    return f"{x:.3g}" if x < 100 else f"{x:,.0f}"
