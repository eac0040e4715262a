from typing import TYPE_CHECKING, Literal

from pydantic import Field

from attractor.specs import classifiers, memory_bounds, rbm  # noqa: F401 - they define the variants
from attractor.specs.base import BoundSpec, JobSpec, one_of

if TYPE_CHECKING:
    AnyBound = BoundSpec
else:
    AnyBound = one_of(BoundSpec)


class Bound(JobSpec):
    """Theory, alone or about a saved model."""

    kind: Literal["bound"] = "bound"
    bound: AnyBound = Field(description="Which theory, and its arguments.")
