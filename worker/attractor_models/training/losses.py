"""The networks' losses, each with its derivative by the (B, N) outputs."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class CrossEntropy:
    """-ln softmax(outputs)[label]. Its targets are row numbers, by which it looks up labels and weights."""

    labels: Tensor
    weights: Tensor | None = None
    smoothing: float = 0.0  # the share of a target that is spread evenly over all classes

    def of_rows(self, outputs: Tensor, targets: Tensor) -> Tensor:
        labels = self.labels.index_select(0, targets)
        losses = functional.cross_entropy(outputs, labels, reduction="none", label_smoothing=self.smoothing)
        return losses if self.weights is None else losses * self.weights.index_select(0, targets)

    def slopes(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The predicted probabilities minus the wanted ones."""
        wanted = torch.full_like(outputs, self.smoothing / outputs.shape[1])
        labels = self.labels.index_select(0, targets).unsqueeze(1)
        wanted.scatter_(1, labels, 1 - self.smoothing + self.smoothing / outputs.shape[1])
        slopes = outputs.softmax(1).sub_(wanted).div_(len(outputs))
        return slopes if self.weights is None else slopes.mul_(self.weights.index_select(0, targets)[:, None])


class SquaredError:
    def of_rows(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs - targets).square_().sum(1)

    def slopes(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs - targets).mul_(2 / len(outputs))


@dataclass(frozen=True)
class Logistic:
    """ln(1 + exp(-sharpness x h)), summed over the units, for an output h and a target x of -1 or 1."""

    sharpness: float

    def of_rows(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return functional.softplus(-self.sharpness * targets * outputs).sum(1)

    def slopes(self, outputs: Tensor, targets: Tensor) -> Tensor:
        factors = -self.sharpness * targets
        return (factors * outputs).sigmoid_().mul_(factors).div_(len(outputs))
