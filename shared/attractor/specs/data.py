from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from attractor.records.base import Label
from attractor.specs.base import Name, Spec, field_error

Count = Annotated[int, Field(ge=1, le=10**9)]
Indices = Annotated[list[Annotated[int, Field(ge=0, le=10**9)]], Field(min_length=1)]


class Data(Spec):
    """Which rows a job uses, and how they are scaled.

    Rows are selected by lists of indices first, then by `classes`, by `per_class`, and by counts of rows.
    """

    name: Name = Field(
        "digits",
        description="`digits` (8x8), `mnist`, `fashion-mnist`, `random`, or an added set's name or id.",
    )
    rows: Count | Indices | None = Field(
        None,
        description="How many training rows to take from the start, or a list of their indices. By "
        "default, all are used.",
    )
    test_rows: Count | Indices | None = Field(
        None,
        description="How many test rows to take, or a list of their indices. If the set has no test rows, "
        "this many are held out of its training rows, and the default is a fifth of them.",
    )
    classes: list[Label] | None = Field(None, min_length=1, description="Keep only rows of these labels.")
    per_class: Count | None = Field(None, description="Keep this many training rows of each class.")
    sample: bool = Field(
        False, description="Draw the rows at random, using the job's seed, instead of taking the first ones."
    )
    features: Count | None = Field(None, description="For `random`: the length of each pattern.")
    scale: Literal["auto", "none", "standard"] = Field(
        "auto",
        description="How values are scaled. `auto` scales images to [0, 1], and standardises the "
        "columns of a table with the training rows' means and deviations.",
    )
    binarize: Literal["threshold", "sample"] | None = Field(
        None,
        description="How values are made binary. `threshold` turns on each value above the middle of its "
        "range, which binary models do by default. `sample` turns each value on at random, with its grey "
        "level as the probability.",
    )

    @model_validator(mode="after")
    def _random_has_a_size(self) -> Self:
        if self.name != "random":
            if self.features:
                raise field_error("features", "Only `random` data takes this. Leave it out.")
        elif not isinstance(self.rows, int):
            raise field_error("rows", "Say how many random patterns to draw, as a number.")
        elif not self.features:
            raise field_error("features", "Say how long each random pattern is, such as 784.")
        return self


def _by_name(given: Any) -> Any:
    return {"name": given} if isinstance(given, str) else given


AnyData = Annotated[Data, BeforeValidator(_by_name)]
