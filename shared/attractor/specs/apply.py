from typing import Literal

from pydantic import Field

from attractor.specs.base import JobSpec
from attractor.specs.data import AnyData, Data
from attractor.specs.memories import Hopfield
from attractor.specs.models import AnyMemory


class Apply(JobSpec):
    """Uses a saved model on new data."""

    kind: Literal["apply"] = "apply"
    data: AnyData = Field(default_factory=Data, description="The rows to use.")
    model: AnyMemory = Field(default_factory=Hopfield, description="The model.")
