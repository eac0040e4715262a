import itertools
import math
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, JsonValue, field_validator, model_validator

from attractor.specs.base import JobSpec, Name, field_error

MOST_CHILDREN = 5_000


class Sweep(JobSpec):
    """Runs one child job for each combination of values, and averages the results over seeds."""

    kind: Literal["sweep"] = "sweep"
    base: dict[str, JsonValue] = Field(
        description="The spec to vary. It takes the sweep's `seed` and `device` unless it has its own."
    )
    grid: dict[Name, Annotated[list[JsonValue], Field(min_length=1)]] = Field(
        min_length=1,
        description='Dotted fields and their values, such as `{"data.rows": [2, 10], "seed": [0, 1, 2]}`.',
    )
    metric: str | None = Field(
        None, description="The metric to draw. By default, the kind's main rate or score."
    )

    @field_validator("base", mode="before")
    @classmethod
    def _plain(cls, base: Any) -> Any:
        return base.model_dump(mode="json") if isinstance(base, BaseModel) else base

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if (count := math.prod(map(len, self.grid.values()))) > MOST_CHILDREN:
            message = f"It has {count:,} combinations, and the limit is {MOST_CHILDREN:,}. Split the sweep."
            raise field_error("grid", message)
        return self

    @property
    def has_seeds(self) -> bool:
        return len(self.grid.get("seed", ())) > 1

    def points(self) -> list[dict[str, JsonValue]]:
        """Every combination, in the order of the children."""
        return [
            dict(zip(self.grid, values, strict=True)) for values in itertools.product(*self.grid.values())
        ]
