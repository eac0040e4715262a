"""Kernels as formulas of x.z and |x - z|^2, with scikit-learn's parameters."""

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any, NamedTuple

from torch import Tensor

from attractor_models.accel.exponential import LEAST_POWER, LOG2_E

# Computes dot products or squared distances. Each call gives a new tensor, which a formula may overwrite.
Measure = Callable[[], Tensor]
Description = str | Mapping[str, Any]


class Kernel(NamedTuple):
    type: str
    weight: float = 1.0
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0
    terms: tuple["Kernel", ...] = ()

    def __call__(self, dots: Measure, distances: Measure) -> Tensor:
        match self.type:
            case "linear":
                values = dots()
            case "rbf":
                # On AMD processors, torch's exp2 is far faster than its exp.
                values = distances().mul_(-self.gamma * LOG2_E).clamp_(LEAST_POWER, 0).exp2_()
            case "poly":
                values = dots().mul_(self.gamma).add_(self.coef0).pow_(self.degree)
            case "sigmoid":
                values = dots().mul_(self.gamma).add_(self.coef0).tanh_()
            case "sum":
                values = reduce(Tensor.add_, (term(dots, distances) for term in self.terms))
            case "product":
                values = reduce(Tensor.mul_, (term(dots, distances) for term in self.terms))
            case _:
                raise ValueError(f"Unknown kernel {self.type!r}")
        return values if self.weight == 1 else values.mul_(self.weight)

    def leaves(self) -> Iterator["Kernel"]:
        if not self.terms:
            yield self
        for term in self.terms:
            yield from term.leaves()

    @property
    def is_inner_product(self) -> bool:
        """Whether Mercer's condition is sure to hold. Margins and bounds need a feature space."""
        return not any(
            leaf.type == "sigmoid" or (leaf.type == "poly" and leaf.coef0 < 0) for leaf in self.leaves()
        )


def build_kernel(description: Description, parent: Kernel, named_gammas: Mapping[str, float]) -> Kernel:
    """A kernel from its name, or from a mapping whose missing parameters are those of `parent`."""
    fields = {"type": description} if isinstance(description, str) else dict(description)
    fields = {"weight": 1.0} | {name: value for name, value in fields.items() if value is not None}
    if isinstance(fields.get("gamma"), str):
        fields["gamma"] = named_gammas[fields["gamma"]]
    terms = fields.pop("terms", ())
    kernel = parent._replace(**fields, terms=())
    return kernel._replace(terms=tuple(build_kernel(term, kernel, named_gammas) for term in terms))
