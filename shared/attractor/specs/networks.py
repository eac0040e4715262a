from typing import Literal

from attractor.specs.base import EncoderSpec, MemorySpec


class RBM(EncoderSpec, MemorySpec):
    type: Literal["rbm"] = "rbm"
