from typing import Literal

from attractor.specs.base import MemorySpec


class Hopfield(MemorySpec):
    type: Literal["hopfield"] = "hopfield"


class Nearest(MemorySpec):
    type: Literal["nearest"] = "nearest"
