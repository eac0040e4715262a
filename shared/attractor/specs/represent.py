from typing import Literal

from pydantic import Field

from attractor.specs.base import JobSpec
from attractor.specs.classifiers import PCA
from attractor.specs.data import AnyData, Data
from attractor.specs.models import AnyEncoder


class Represent(JobSpec):
    """Learns to encode rows and decode them again, and measures the reconstruction error on test rows."""

    kind: Literal["represent"] = "represent"
    data: AnyData = Field(default_factory=Data, description="The rows to use. They need no labels.")
    model: AnyEncoder = Field(default_factory=PCA, description="The encoder.")
