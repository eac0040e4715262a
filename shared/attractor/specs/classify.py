from typing import Literal

from pydantic import Field

from attractor.specs.base import JobSpec
from attractor.specs.data import AnyData, Data
from attractor.specs.classifiers import SVM
from attractor.specs.models import AnyClassifier


class Classify(JobSpec):
    """Trains a classifier, then tests it once."""

    kind: Literal["classify"] = "classify"
    data: AnyData = Field(default_factory=Data, description="The rows to use.")
    model: AnyClassifier = Field(default_factory=SVM, description="The model.")
