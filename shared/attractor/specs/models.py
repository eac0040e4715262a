"""The models that each kind of job accepts: every spec class that offers its protocol."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from attractor.specs import classifiers, memories, networks, rbm  # noqa: F401 - they define the variants
from attractor.specs.base import ClassifierSpec, EncoderSpec, MemorySpec, ModelSpec, Sizes, one_of

if TYPE_CHECKING:
    AnyMemory = MemorySpec
else:
    AnyMemory = one_of(MemorySpec, "hopfield")


class Exemplar(ClassifierSpec):
    """Classifies a row by the label of the stored example that a memory recalls from it."""

    type: Literal["exemplar"] = "exemplar"
    memory: AnyMemory = Field(default_factory=memories.Nearest, description="Any memory model.")

    def check(self, sizes: Sizes) -> None:
        self.memory.check(sizes)

    def training_cost(self, sizes: Sizes) -> float:
        return self.memory.training_cost(sizes)

    def answer_cost(self, sizes: Sizes) -> float:
        return self.memory.answer_cost(sizes) + super().answer_cost(sizes)

    def footprint(self, sizes: Sizes) -> float:
        return self.memory.footprint(sizes)

    def saved_footprint(self, sizes: Sizes) -> float:
        return self.memory.saved_footprint(sizes)


if TYPE_CHECKING:
    AnyEncoder = EncoderSpec
    AnyClassifier = ClassifierSpec
    AnyModel = ModelSpec
else:
    AnyEncoder = one_of(EncoderSpec, "pca")
    AnyClassifier = one_of(ClassifierSpec, "svm")
    AnyModel = one_of(ModelSpec)
