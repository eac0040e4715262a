from typing import Literal

from attractor.specs.base import BoundSpec


class CapacityBound(BoundSpec):
    type: Literal["capacity"] = "capacity"


class Gardner(BoundSpec):
    type: Literal["gardner"] = "gardner"
