from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from attractor.records.model import Action
from attractor.records.table import Cell
from attractor.specs.base import JobSpec, Name, field_error
from attractor.specs.damage import AnyDamage
from attractor.specs.data import AnyData
from attractor.specs.imports import Reading, Role, Upload

MOST_INLINE_VALUES = 2**16
MemoryAction = Literal["search", "replay", "add", "forget"]
InlineRows = Annotated[list[list[Cell]] | list[dict[str, Cell]], Field(min_length=1)]


class Apply(JobSpec):
    """Uses a saved model on new data."""

    kind: Literal["apply"] = "apply"
    model: Name = Field(description="A saved model's id or name.")
    action: Literal[Action, "scores", "probabilities", "score_samples", "weights", MemoryAction] | None = (
        Field(
            None,
            description="What the model does with the rows. The default is the first of `predict`, "
            "`recall` and `encode` that the model offers. A classifier also gives `scores` and "
            "`probabilities` for each class, and an RBM gives each row's log-probability with "
            "`score_samples`. `weights` returns the learned arrays. A memory also offers `search`, `add` "
            "and `forget`, and a stored sequence offers `replay`. `add` and `forget` save a new version of "
            "the memory, which keeps its name unless the job has another.",
        )
    )
    data: AnyData | None = Field(
        None,
        description="A data set that holds the new rows. Its test rows are used if it has any, unless you "
        "select only with `rows` or `per_class`. The model applies its own scaling. For `decode`, the rows "
        "are codes.",
    )
    rows: InlineRows | None = Field(
        None,
        description="A few rows to use in place of `data`. Each is a list of values, or an object with the "
        "model's column names. Null stands for an unknown value.",
    )
    read: Reading = Field(default_factory=Reading, description="Options for reading the new rows.")
    damage: AnyDamage | None = Field(
        None, description="For `recall`: damage the rows first, to see how well the memory repairs them."
    )
    clamp: bool = Field(
        True,
        description="For `recall`: keep a cue's known values fixed while its unknown ones are filled in.",
    )
    watch: int = Field(
        0,
        ge=0,
        le=32,
        description="For `recall`: record every step of this many cues, counted from the first.",
    )
    restore: bool = Field(
        True,
        description="For `recall`: reframe each cue and match it to a stored pattern. With false, you get "
        "the memory's own answer to the cue as it is.",
    )
    k: int | None = Field(
        None,
        ge=1,
        le=10_000,
        description="For `search` and `recall`: how many of the best matches to list. `search` lists 10 by "
        "default.",
    )
    start: int | None = Field(
        None,
        ge=0,
        le=10**9,
        description="For `replay` without cues: the position in the sequence to start from. The default is "
        "0.",
    )
    length: int | None = Field(
        None, ge=1, le=10**6, description="For `replay`: the number of steps. By default, up to the end."
    )
    forget: list[Annotated[int, Field(strict=True, ge=0, le=10**15)] | str] = Field(
        [],
        max_length=100_000,
        description="For `forget`: the patterns to remove. Give row numbers as the table `matches` shows "
        "them, or give ids or file names as text.",
    )
    count: int = Field(16, ge=1, le=100_000, description="For `sample`: how many rows to draw.")
    uploads: SkipJsonSchema[dict[Role, Upload]] = Field({}, description="Set by the upload route alone.")

    @property
    def has_rows(self) -> bool:
        return bool(self.data or self.rows or self.uploads)

    @property
    def best(self) -> int:
        return self.k or 10

    @model_validator(mode="after")
    def _fits_the_action(self) -> Self:
        if (self.action == "forget") != bool(self.forget):
            message = (
                "Set `action` to `forget`, or leave this out." if self.forget else "Name the rows to forget."
            )
            raise field_error("forget", message)
        for name in "start", "length":
            if getattr(self, name) is not None and self.action != "replay":
                raise field_error(name, "Only `replay` takes this. Leave it out.")
        if self.start is not None and self.has_rows:
            raise field_error("start", "Give cues or the element to start from, and not both.")
        return self

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        sources = sum(map(bool, (self.data, self.rows, self.uploads)))
        takes_rows = self.action not in ("sample", "weights", "forget")
        if sources and not takes_rows:
            raise field_error(
                "data" if self.data else "rows", f"`{self.action}` takes no rows. Leave this out."
            )
        if takes_rows and sources != 1 and (sources or self.action != "replay"):
            raise field_error("data", "Give the new rows in one way: a set in `data`, or values in `rows`.")
        if self.rows and sum(max(1, len(row)) for row in self.rows) > MOST_INLINE_VALUES:
            raise field_error(
                "rows", f"A spec holds up to {MOST_INLINE_VALUES:,} values. Upload a file instead."
            )
        return self
