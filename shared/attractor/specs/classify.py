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
        description="Find at least this share of the positive rows, with as few false positives as possible.",
    )
    precision: float | None = Field(
        None,
        gt=0,
        le=1,
        description="Find as many positive rows as possible, while at least this share of the rows "
        "found is truly positive.",
    )
    cost: float | None = Field(
        None,
        gt=0,
        le=1e9,
        description="Minimise the total cost, where one missed positive row costs as much as this many "
        "false positives.",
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
        description='The settings to try, as in {"model.C": [1, 10]}, or `auto` for a range that suits the '
        "model. The best combination is chosen by cross-validation on the training rows.",
    )
    metric: Metric | None = Field(
        None,
        description="The score that a search maximises. The default is `accuracy`. It becomes "
        "`balanced_accuracy` if one class has under a fifth as many rows as another, and `roc_auc` if "
        "there is a `threshold`. `roc_auc` and `average_precision` need exactly two classes.",
    )
    folds: int | None = Field(
        None,
        ge=2,
        le=100,
        description="The number of cross-validation folds. A search or a threshold uses 5 by default. "
        "Without a search, the folds score the one model that you gave.",
    )
    threshold: Threshold | None = Field(
        None,
        description="For two classes: move the decision threshold to reach a recall, a precision or the "
        "lowest cost. The threshold is chosen by cross-validation, and is saved with the model.",
    )
    positive: Label | None = Field(
        None,
        description="For two classes: the label that counts as positive. The default is the one with fewer "
        "training rows.",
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
