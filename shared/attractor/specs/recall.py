from typing import Literal

from pydantic import Field

from attractor.specs.base import JobSpec
from attractor.specs.data import AnyData, Data
from attractor.specs.memories import Hopfield
from attractor.specs.models import AnyMemory


class Recall(JobSpec):
    """Stores patterns, damages them and recalls them."""

    kind: Literal["recall"] = "recall"
    data: AnyData = Field(default_factory=Data, description="The rows to use.")
    model: AnyMemory = Field(default_factory=Hopfield, description="The model.")
