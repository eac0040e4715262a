import math
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, model_validator

from attractor.records.base import Label
from attractor.specs.base import JobSpec, Name, Spec, field_error
from attractor.specs.classifiers import SVM
from attractor.specs.data import AnyData, Data
from attractor.specs.models import AnyClassifier, AnyEncoder

MOST_CANDIDATES = 1000

Metric = Literal["accuracy", "balanced_accuracy", "macro_f1", "roc_auc", "average_precision"]
# These judge the order of a model's scores, not its labels.
RANKING_METRICS = ("roc_auc", "average_precision")
Grid = dict[str, Annotated[list[JsonValue], Field(min_length=1, max_length=MOST_CANDIDATES)]]


class Threshold(Spec):
    """What to aim for when deciding between two classes. Give exactly one of these."""

    recall: float | None = Field(
        None,
        gt=0,
        le=1,
        description="Find at least this share of the positive rows, with fewest false alarms.",
    )
    precision: float | None = Field(
        None, gt=0, le=1, description="Find the most rows, while this share of those found is positive."
    )
    cost: float | None = Field(
        None,
        gt=0,
        le=1e9,
        description="Spend least, where a missed row costs as much as so many false alarms.",
    )

    @model_validator(mode="after")
    def _has_one_aim(self) -> Self:
        if sum(aim is not None for aim in (self.recall, self.precision, self.cost)) != 1:
            raise field_error("recall", "Give exactly one of `recall`, `precision` and `cost`.")
        return self


class Classify(JobSpec):
    """Trains a classifier, then tests it once."""

    kind: Literal["classify"] = "classify"
    data: AnyData = Field(default_factory=Data, description="The rows to use.")
    model: AnyClassifier = Field(default_factory=SVM, description="The classifier.")
    features: AnyEncoder | Name | None = Field(
        None,
        union_mode="left_to_right",
        description="An encoder to train and put in front of the classifier, or a saved one's id or name.",
    )
    search: Literal["auto"] | Annotated[Grid, Field(min_length=1, max_length=20)] | None = Field(
        None,
        description='Dotted fields to values, as in {"model.C": [1, 10]}, or `auto` for a range that suits '
        "the model. The best combination is chosen by cross-validation inside the training rows.",
    )
    metric: Metric | None = Field(
        None,
        description="What a search maximises. By default `accuracy`, or `balanced_accuracy` where a class "
        "has under a fifth as many rows as another, or `roc_auc` with a `threshold`. `roc_auc` and "
        "`average_precision` are for two classes.",
    )
    folds: int | None = Field(
        None,
        ge=2,
        le=100,
        description="Folds of cross-validation: 5 for a search or a threshold. Without a search, it scores "
        "the one model.",
    )
    threshold: Threshold | None = Field(
        None,
        description="For two classes: move the score at which the answer changes, to reach a recall, a "
        "precision or the least cost. It is chosen by cross-validation, and saved with the model.",
    )
    positive: Label | None = Field(
        None,
        description="For two classes: the one to be found. By default, the one with fewer training rows.",
    )

    @model_validator(mode="after")
    def _search_is_sound(self) -> Self:
        if (self.search or self.threshold) and not self.folds:
            self.folds = 5
        grid = self.search if isinstance(self.search, dict) else {}
        for field in grid:
            if field.split(".")[0] not in ("model", "features") and field not in (
                "data.scale",
                "data.binarize",
            ):
                raise field_error(
                    "search",
                    f"{field[:80]!r} cannot be searched. Name a field under `model` or `features`, such as "
                    "`model.C`, or `data.scale` or `data.binarize`. A `sweep` can vary any other.",
                )
        if (count := math.prod(map(len, grid.values()))) > MOST_CANDIDATES:
            raise field_error(
                "search", f"It has {count:,} combinations, and the limit is {MOST_CANDIDATES:,}. List fewer."
            )
        return self
