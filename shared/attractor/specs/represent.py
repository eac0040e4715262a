from typing import Literal

from pydantic import Field

from attractor.specs.base import JobSpec
from attractor.specs.data import AnyData, Data
from attractor.specs.classifiers import PCA
from attractor.specs.models import AnyEncoder


class Represent(JobSpec):
    """Learns g and f with f(g(x)) close to x."""

    kind: Literal["represent"] = "represent"
    data: AnyData = Field(default_factory=Data, description="The rows to use.")
    model: AnyEncoder = Field(default_factory=PCA, description="The model.")
