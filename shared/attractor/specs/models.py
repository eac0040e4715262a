"""The built-in models, and the fields that accept any model with some protocol."""

from typing import Annotated, Literal

from pydantic import Field

from attractor.specs import classifiers, memories, networks, rbm  # noqa: F401 - they define the variants
from attractor.specs.base import ClassifierSpec, EncoderSpec, MemorySpec, ModelSpec, Sizes, variants
from attractor.specs.registry import BUILT_IN, AnyOf, Offer

AnyMemory = Annotated[MemorySpec, AnyOf(MemorySpec, "hopfield")]
AnyEncoder = Annotated[EncoderSpec, AnyOf(EncoderSpec, "pca")]
AnyClassifier = Annotated[ClassifierSpec, AnyOf(ClassifierSpec, "svm")]
AnyModel = Annotated[ModelSpec, AnyOf(ModelSpec)]


class Exemplar(ClassifierSpec):
    """Classifies a row by the label of the stored example that a memory recalls from it."""

    type: Literal["exemplar"] = "exemplar"
    memory: AnyMemory = Field(default_factory=memories.Nearest, description="Any memory model.")

    def gpu_helps(self) -> bool:
        return self.memory.gpu_helps()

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


for _name, _spec in variants(ModelSpec).items():
    if _spec.__module__.startswith(__package__):
        BUILT_IN.add(Offer(_name, "model", _spec))
