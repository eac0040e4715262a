"""The classical learners that memory networks are measured against, and the bound on one of them."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from attractor.errors import InvalidInput
from attractor.specs.base import (
    BoundSpec,
    ClassifierSpec,
    EncoderSpec,
    MemorySpec,
    ModelSpec,
    Name,
    Sizes,
    Spec,
    field_error,
    suggest,
)

MOST_PAIRED_CLASSES = 300
MANY_VALUES = 20  # A label that takes more numbers than this may be a measurement.
MOST_KERNELS = 16
MOST_WEIGHT = 1e12  # Of a row.
_PAIR_COST = 4e6  # What even the smallest pair of classes takes, in operations.
_NARROW = 30  # Up to so many features, the SVM computes kernel rows afresh and keeps none.

BasicKernel = Literal["linear", "rbf", "poly", "sigmoid"]
Gamma = Annotated[float, Field(gt=0, le=1e12)] | Literal["scale", "auto"]
Degree = Annotated[int, Field(ge=1, le=20)]
Offset = Annotated[float, Field(ge=-1e6, le=1e6)]


def _by_type(given: Any) -> Any:
    return {"type": given} if isinstance(given, str) else given


def _text_keys(given: Any) -> Any:
    return {str(label): weight for label, weight in given.items()} if isinstance(given, dict) else given


class Kernel(Spec):
    """One kernel, or a sum or product of kernels. A parameter that is left out comes from the level above."""

    type: Literal[BasicKernel, "sum", "product"] = Field(description="The formula, or how `terms` combine.")
    weight: float = Field(1.0, ge=0, le=1e9, description="Multiplies this kernel.")
    gamma: Gamma | None = Field(None, description="As the SVM's `gamma`.")
    degree: Degree | None = Field(None, description="As the SVM's `degree`.")
    coef0: Offset | None = Field(None, description="As the SVM's `coef0`.")
    terms: list[Annotated["Kernel", BeforeValidator(_by_type)]] = Field(
        [], max_length=MOST_KERNELS, description="For `sum` and `product`: the kernels, or just their names."
    )

    @model_validator(mode="after")
    def _mixes_have_terms(self) -> Self:
        if self.type in ("sum", "product") and not self.terms:
            raise field_error("terms", f'List the kernels of the {self.type}, such as ["rbf", "linear"].')
        if self.type not in ("sum", "product") and self.terms:
            raise field_error("terms", "Only a `sum` or a `product` has terms. Change `type`, or drop them.")
        if len(list(self.parts())) > MOST_KERNELS + 1:
            raise field_error("terms", f"A mix may hold {MOST_KERNELS} kernels in all. Use fewer.")
        return self

    def parts(self) -> Iterator["Kernel"]:
        yield self
        for term in self.terms:
            yield from term.parts()


def measurement_warning(classes: Sequence[object], rows: int) -> str | None:
    """What to tell a user whose classes are so many whole numbers that they are probably measurements."""
    if len(classes) <= max(MANY_VALUES, rows / 5) or not all(
        type(label) in (int, float) for label in classes
    ):
        return None
    return (
        f"The label has {len(classes):,} different numbers in {rows:,} training rows, as a measurement "
        "would. Regression is not offered, so each was taken for a class, and a near miss counts as wrong. "
        "Group them into a few ranges."
    )


def _check_pairs(sizes: Sizes) -> None:
    if len(sizes.classes) > MOST_PAIRED_CLASSES:
        raise InvalidInput(
            f"This model trains on every pair of classes, and takes at most {MOST_PAIRED_CLASSES} classes. "
            f"The data has {len(sizes.classes):,}. Check the label column. If it holds a measurement, group "
            "its values into a few ranges, since regression is not offered. If there really are so many "
            "classes, use `knn`.",
            field="type",
        )


class SVM(ClassifierSpec):
    """A soft-margin support vector machine, one against one. Parameters mean what they do in scikit-learn."""

    type: Literal["svm"] = "svm"
    kernel: BasicKernel | Kernel = Field(
        "rbf",
        description="`linear`: x.z. `rbf`: exp(-gamma |x - z|^2). `poly`: (gamma x.z + coef0)^degree. "
        "`sigmoid`: tanh(gamma x.z + coef0). Or a weighted sum or product of these.",
    )
    C: float = Field(
        1.0,
        gt=0,
        le=1e12,
        description="The penalty for a row that violates the margin. Higher values fit the training rows "
        "more closely.",
    )
    gamma: Gamma = Field(
        "scale",
        description="The kernel's coefficient. Give a number, `scale` for 1 / (features x their "
        "variance), or `auto` for 1 / features.",
    )
    degree: Degree = Field(3, description="The degree of the `poly` kernel.")
    coef0: Offset = Field(0.0, description="The constant in the `poly` and `sigmoid` kernels.")
    tol: float = Field(1e-3, ge=1e-10, le=1, description="Training ends when the KKT gap is below this.")
    class_weight: Annotated[
        Literal["balanced"] | dict[str, Annotated[float, Field(gt=0, le=1e9)]] | None,
        BeforeValidator(_text_keys),
    ] = Field(
        None,
        description="A factor of C for each label, or `balanced` to weight each class inversely to its size.",
    )
    max_iter: int | None = Field(
        None,
        ge=1,
        le=10**12,
        description="The solver's step limit for one pair of classes, after which it warns that it did not "
        "converge. The default is 2,000 steps for each row, and at least ten million.",
    )
    cache_mb: float = Field(1024, ge=0, le=2**16, description="The size of the cache of kernel rows, in MiB.")
    probability: bool = Field(
        False, description="Also give probabilities, calibrated on five folds of the training rows."
    )

    takes_weights: ClassVar[bool] = True

    def gpu_helps(self) -> bool:
        return True

    def check(self, sizes: Sizes) -> None:
        _check_pairs(sizes)
        labels = [str(label) for label in sizes.classes]
        for label in self.class_weight if isinstance(self.class_weight, dict) else ():
            if label not in labels:
                message = f"The data has no class {label[:80]!r}. {suggest(label, labels)}"
                raise InvalidInput(message, field="class_weight")

    def search_range(self, sizes: Sizes, scale: float, weigh_classes: bool) -> dict[str, list[Any]]:
        """Smoother models come first, and so win ties."""
        kernel = Kernel(type=self.kernel) if isinstance(self.kernel, str) else self.kernel
        grid: dict[str, list[Any]] = {"model.C": [0.1, 1.0, 10.0, 100.0, 1000.0]}
        if kernel.type == "linear":
            grid["model.C"] = [0.001, 0.01, 0.1, 1.0, 10.0, 100.0]
        elif self.kernel == "poly":
            grid |= {"model.degree": [2, 3, 4], "model.coef0": [0.0, 1.0]}
        elif any(part.gamma is None and part.type in ("rbf", "poly", "sigmoid") for part in kernel.parts()):
            powers = (-5, -3, -1, 0, 1, 3)
            grid["model.gamma"] = [float(f"{min(scale * 2.0**power, 1e12):.3g}") for power in powers]
        if kernel.type == "sum" and len(kernel.terms) > 1:
            grid["model.kernel.terms.0.weight"] = [0.1, 1.0, 10.0]
        if weigh_classes and not self.class_weight:
            grid["model.class_weight"] = [None, "balanced"]
        return grid

    def training_cost(self, sizes: Sizes) -> float:
        pairs = len(sizes.classes) ** 2 / 2
        return (sizes.rows**2 * (sizes.features + 150.0) + pairs * _PAIR_COST) * (1 + 2 * self.probability)

    def answer_cost(self, sizes: Sizes) -> float:
        return sizes.rows * (sizes.features + 30.0)

    def footprint(self, sizes: Sizes) -> float:
        """Two pairs of classes train at once. Each keeps the kernel rows of about a quarter of its rows."""
        pair = sum(sorted(sizes.counts)[-2:]) if sizes.counts else 2 * sizes.rows / max(len(sizes.classes), 2)
        is_cached = self.kernel != "linear" and sizes.features > _NARROW
        wanted = (
            is_cached
            * (1 + self.probability)
            * max(pair**2, min(4.0 * pair**2, 2**26))
            * (2 if len(sizes.classes) > 2 else 1)
        )
        own = sizes.rows * (5.0 * sizes.features + 16 * len(sizes.classes) + 400)
        return min(self.cache_mb * 2**20, wanted) + min(8.0 * sizes.rows**2, 2**25) + own

    def saved_footprint(self, sizes: Sizes) -> float:
        return 3.0 * sizes.rows * sizes.features  # About a quarter of the rows are support vectors.


class Perceptron(ClassifierSpec):
    """Rosenblatt's perceptron for each pair of classes. It stops at the first plane that separates them."""

    type: Literal["perceptron"] = "perceptron"
    epochs: int = Field(100, ge=1, le=10**6, description="The most passes over a pair's rows.")

    takes_weights: ClassVar[bool] = True

    def check(self, sizes: Sizes) -> None:
        _check_pairs(sizes)

    def search_range(self, sizes: Sizes, scale: float, weigh_classes: bool) -> dict[str, list[Any]]:
        return {"model.epochs": [1, 3, 10, 30, 100]}

    def training_cost(self, sizes: Sizes) -> float:
        return self.epochs * len(sizes.classes) * sizes.rows * (20.0 * sizes.features + 1000)

    def answer_cost(self, sizes: Sizes) -> float:
        return 4.0 * sizes.features * len(sizes.classes) ** 2

    def footprint(self, sizes: Sizes) -> float:
        return 16.0 * sizes.features * len(sizes.classes) ** 2  # Four float64 planes a pair, at the peak.


class KNN(ClassifierSpec):
    """The k nearest training rows vote.

    The search is exact, and a tie in distance favours the lower label.
    """

    type: Literal["knn"] = "knn"
    k: int = Field(5, ge=1, le=10_000, description="How many neighbours vote.")
    weights: Literal["uniform", "distance"] = Field(
        "uniform", description="`distance` weighs each vote by 1 / distance."
    )
    ties: Literal["lowest", "nearest"] = Field(
        "lowest",
        description="How a tied vote is settled: by the lowest label, or by the label of the nearest "
        "neighbour.",
    )

    takes_weights: ClassVar[bool] = True

    def gpu_helps(self) -> bool:
        return True

    def check(self, sizes: Sizes) -> None:
        if self.k > sizes.rows:
            message = f"{self.k:,} neighbours cannot be found among {sizes.rows:,} training rows. Lower k."
            raise InvalidInput(message, field="k")

    def search_range(self, sizes: Sizes, scale: float, weigh_classes: bool) -> dict[str, list[Any]]:
        neighbours = [k for k in (1, 3, 5, 9, 15, 25, 45) if k <= sizes.rows]
        return {"model.k": neighbours, "model.weights": ["uniform", "distance"]}

    def answer_cost(self, sizes: Sizes) -> float:
        return sizes.rows * (2.0 * sizes.features + 30) + 100.0 * self.k**2

    def footprint(self, sizes: Sizes) -> float:
        return 2.0 * sizes.rows * sizes.features

    def saved_footprint(self, sizes: Sizes) -> float:
        return (5.0 + min(sizes.value_bytes, 4)) * sizes.rows * sizes.features


class PCA(EncoderSpec, MemorySpec):
    """Exact principal components. As a memory, it fills in unknown values from the known ones."""

    type: Literal["pca"] = "pca"
    components: int | None = Field(
        None,
        ge=1,
        le=100_000,
        description="The number of components. The default is the smallest of 30, half the features, and "
        "the number of rows minus one.",
    )

    def gpu_helps(self) -> bool:
        return True

    def check(self, sizes: Sizes) -> None:
        if (self.components or 1) > (most := min(sizes.rows, sizes.features)):
            raise InvalidInput(
                f"{sizes.rows:,} training rows of {sizes.features:,} features have at most {most:,} "
                f"components, and this asks for {self.components:,}. Ask for fewer.",
                field="components",
            )

    def training_cost(self, sizes: Sizes) -> float:
        short, long = sorted((sizes.rows, sizes.features))
        return 2.0 * long * short**2 + 20.0 * short**3

    def answer_cost(self, sizes: Sizes) -> float:
        return 4.0 * sizes.features * (self.components or 30)

    def footprint(self, sizes: Sizes) -> float:
        return 32.0 * min(sizes.rows, sizes.features) ** 2

    def saved_footprint(self, sizes: Sizes) -> float:
        return 16.0 * sizes.features * self.code_size(sizes)

    def code_size(self, sizes: Sizes) -> int:
        return self.components or max(1, min(30, sizes.rows - 1, -(-sizes.features // 2)))


class Generalization(BoundSpec):
    """Bounds on a saved SVM's leave-one-out mistakes, beside its test error."""

    type: Literal["generalization"] = "generalization"
    model: Name = Field(description="A saved SVM's id or name.")

    model_types: ClassVar[tuple[str, ...]] = ("svm",)

    def cost(self, sizes: Sizes | None, model: ModelSpec | None) -> float:
        return 3 * model.training_cost(sizes) if model and sizes else 0.0

    def footprint(self, sizes: Sizes | None, model: ModelSpec | None) -> float:
        return model.footprint(sizes) + 5.0 * sizes.rows * sizes.features if model and sizes else 0.0
