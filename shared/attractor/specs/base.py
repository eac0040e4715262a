"""What all specs share. Each parameter is described in its field, and nowhere else."""

import difflib
from collections.abc import Collection, Iterable, Iterator
from functools import reduce
from operator import or_
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from attractor.records.base import Label

Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f-\x9f]*$")]
Change = tuple[str, dict[str, Any]]
GPU_COST = 2e11  # Below this many operations, moving the data to a GPU costs about as much as it saves.


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or all of them."""
    folded = {choice.casefold(): choice for choice in choices}
    if close := difflib.get_close_matches(word[:200].casefold(), folded, n=1):
        return f"Did you mean {folded[close[0]]!r}?"
    return f"Choose from: {', '.join(list(folded.values())[:40])}."


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, given: Any) -> Any:
        if isinstance(given, int | float | str | list):
            fields = ", ".join(f"`{name}`" for name in cls.model_fields)
            message = "It should be an object with named fields. Those offered are {fields}."
            raise PydanticCustomError("object_type", message, {"fields": fields})
        for field in given if isinstance(given, dict) else ():
            if field not in cls.__pydantic_fields__:
                remedy = suggest(str(field), cls.__pydantic_fields__)
                shown = str(field)[:200].encode(errors="replace").decode()
                raise field_error(shown, f"There is no such field. {remedy}")
        return given


def field_error(field: str, message: str) -> PydanticCustomError:
    """For a validator of a whole spec to raise, naming one of its fields."""
    return PydanticCustomError("field", "{message}", {"field": field, "message": message})


class JobSpec(Spec):
    kind: str
    name: Name | None = Field(None, description="A name for the job, and for the model that it saves.")
    seed: int = Field(0, ge=0, le=10**15, description="The same spec and seed give the same result.")
    device: Literal["auto", "cpu", "cuda"] = Field(
        "auto",
        description="Where the job runs. `auto` uses a GPU if one is available and would speed the job up, "
        "and otherwise a CPU.",
    )
    timeout: float = Field(
        86_400, gt=0, le=30 * 86_400, description="Seconds that the job may spend running before it fails."
    )


class Sizes(BaseModel):
    """How much data a job selects."""

    rows: int
    test_rows: int = 0
    features: int
    shape: tuple[int, ...] | None = None
    classes: list[Label] = []
    counts: list[int] | None = None  # Rows of each class, where they are known without reading the data.
    value_bytes: float = 1  # What the data set stores for each feature of a row.


class ModelSpec(Spec):
    """The fields of a model, whose class takes the same ones. Its methods tell planning all it needs."""

    type: str

    def __reduce__(self) -> tuple[Any, ...]:
        """A spec with a plug-in's fields has a class that pickle could not find by name."""
        from attractor.specs.parse import parse_model

        return parse_model, (self.model_dump(),)

    def check(self, sizes: Sizes) -> None:
        """Raise InvalidInput, naming a field of this spec, if the model cannot learn such data."""

    def training_cost(self, sizes: Sizes) -> float:
        """Roughly the floating-point operations, or their equal in time, that training takes."""
        return float(sizes.rows * sizes.features)

    def answer_cost(self, sizes: Sizes) -> float:
        """Roughly the operations that answering one cue or one new row takes."""
        return 2.0 * sizes.rows * sizes.features

    def gpu_helps(self) -> bool:
        """Whether heavy work is done sooner on a GPU. `auto` sends it there only if so."""
        return False

    def footprint(self, sizes: Sizes) -> float:
        """The bytes that training needs beside the data. `benchmarks/footprints.py` checks these figures."""
        return 0.0

    def saved_footprint(self, sizes: Sizes) -> float:
        """The bytes of the trained model, once it is loaded and has answered."""
        return self.footprint(sizes)

    def cue_footprint(self, sizes: Sizes) -> float:
        """For a memory: the bytes that each cue takes, with its recall."""
        return 13.0 * sizes.features

    def code_size(self, sizes: Sizes) -> int:
        """For an encoder: the numbers in a row's code."""
        return sizes.features


class MemorySpec(ModelSpec):
    """A model that stores patterns and recalls them. The diagnosis knows it only through these methods.

    A remedy is a phrase that describes a change, and the dotted fields of a recall job that make it.
    """

    recall_settings: ClassVar[tuple[str, ...]] = ()  # Fields that change nothing in what is stored.

    def short_name(self) -> str:
        """What a figure's legend calls it."""
        return self.type

    def usual_steps(self) -> int:
        """About how long a cue's path is."""
        return 10

    def stores_directly(self) -> bool:
        """Whether the memory follows from its patterns and the seed, with no training on damaged cues."""
        return False

    def ignores_copies(self) -> bool:
        """Whether storing a pattern twice changes nothing."""
        return False

    def must_retrain(self, *, forgets: bool) -> bool:
        """Whether adding patterns, or forgetting some, means learning all of them again."""
        return True

    def for_pairs(self) -> "MemorySpec":
        """The memory that does the work, when this one is asked to recall targets from keys."""
        return self

    def needs_directions(self) -> bool:
        """Whether it compares the rows' directions, which standardising a table would change."""
        return False

    def answers_linearly(self) -> bool:
        """Whether its answer is a linear function of the cue, with no constant term."""
        return False

    def cooled(self) -> Self:
        """The same memory without thermal noise. It may differ only in its `recall_settings`."""
        return self

    def is_heated(self) -> bool:
        return self.cooled() != self

    def other_settings(self, causes: Collection[str]) -> Iterator[Change]:
        """Remedies that keep this type of memory, given the names of the causes that were found."""
        return iter(())

    def stronger_memories(self, causes: Collection[str], binarize: str | None) -> Iterator[Change]:
        """Remedies that replace it. `binarize` is how a binary memory's patterns were made binary."""
        if binarize:
            yield (
                "a dense memory with exponential energy",
                {"model": {"type": "dense", "energy": "exponential"}},
            )
            yield "a Hopfield network with the projection rule", {"model": {"type": "hopfield"}}
        else:
            yield "the softmax memory with its defaults", {"model": {"type": "softmax"}}


class EncoderSpec(ModelSpec):
    """A model that encodes rows and decodes them."""


class ClassifierSpec(ModelSpec):
    """A model that learns labels."""

    takes_weights: ClassVar[bool] = False  # Whether `fit` uses `run.weights`.

    def unused_weights(self) -> str:
        return f"The rows have weights, which `{self.type}` does not use. Each row counts once."

    def search_range(self, sizes: Sizes, scale: float, weigh_classes: bool) -> dict[str, list[Any]]:
        """What `search: auto` tries, by dotted field of the job. The first of equal candidates wins.

        `scale` is 1 / (features x their variance), and `weigh_classes` says that rare classes matter.
        """
        return {}

    def borrows_from(self) -> str | None:
        """The saved model that this one starts from."""
        return None


ACTS_AS: dict[Literal["memory", "encoder", "classifier"], type[ModelSpec]] = {
    "memory": MemorySpec,
    "encoder": EncoderSpec,
    "classifier": ClassifierSpec,
}


class BoundSpec(Spec):
    """A bound may have a field `data`, and a field `model` that names a saved one of `model_types`."""

    type: str
    model_types: ClassVar[tuple[str, ...]] = ()

    def check(self, sizes: Sizes | None, model: ModelSpec | None) -> None:
        """Raise InvalidInput, naming a field of this spec, if the bound does not apply to these."""

    def cost(self, sizes: Sizes | None, model: ModelSpec | None) -> float:
        """Rough floating-point operations. `sizes` are of `data`, or else of the model's training rows."""
        return 0.0

    def footprint(self, sizes: Sizes | None, model: ModelSpec | None) -> float:
        """The bytes that the bound needs beside the stored rows and the saved model."""
        return 0.0


def variants[Base: Spec](base: type[Base]) -> dict[str, type[Base]]:
    """The subclasses of `base` that a user can ask for, by their `type`."""
    found: dict[str, type[Base]] = {}
    for subclass in base.__subclasses__():
        if isinstance(name := subclass.model_fields["type"].default, str):
            found[name] = subclass
        found |= variants(subclass)
    return dict(sorted(found.items()))


def one_of(base: type[Spec], default: str | None = None) -> Any:
    """The union of `base`'s variants. A bare name stands for that variant with its defaults."""

    def spell_out(given: Any) -> Any:
        if isinstance(given, str):
            return {"type": given}
        return {"type": default} | given if default and isinstance(given, dict) else given

    # The default comes first, which is how the form and the help know it.
    arms = sorted(variants(base).items(), key=lambda arm: arm[0] != default)
    union: Any = reduce(or_, (spec for _, spec in arms))
    return Annotated[union, Field(discriminator="type"), BeforeValidator(spell_out)]
