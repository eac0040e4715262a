"""What the RBM and the networks share: they are trained by gradient."""

import math
from typing import Annotated, Literal

from pydantic import Field

from attractor.specs.base import ModelSpec, Sizes

Width = Annotated[int, Field(ge=1, le=50_000)]
Epochs = Annotated[int, Field(ge=1, le=1_000_000)]
Penalty = Annotated[float, Field(ge=0, le=100)]

PENALTY = (
    "The strength of the L2 penalty, which adds this times half the sum of the squared weights to the loss."
)
STEP_OVERHEAD = 3e7  # Python's overhead for one step, as a number of operations.
_DEFAULT_STEPS, _DEFAULT_EPOCHS = 2000, 15  # Roughly what the models choose, for estimates of cost.


class Descent(ModelSpec):
    epochs: Epochs | None = Field(
        None,
        description="The number of passes over the training rows. The default is 10 to 20 for a large set, "
        "and more for a small one.",
    )
    batch_size: int = Field(128, ge=1, le=100_000, description="The number of rows in one gradient step.")
    optimizer: Literal["adam", "sgd"] = Field("adam", description="Adam, or SGD with momentum 0.9.")
    learning_rate: Annotated[float, Field(gt=0, le=1e6)] | None = Field(
        None,
        description="The highest learning rate. The rate rises to it briefly, then falls linearly to zero. "
        "The default suits the model and the optimizer.",
    )

    def gpu_helps(self) -> bool:
        return True

    def weights(self, sizes: Sizes) -> int:
        raise NotImplementedError

    def training_cost(self, sizes: Sizes) -> float:
        batches = math.ceil(sizes.rows / self.batch_size)
        steps = self.epochs * batches if self.epochs else max(_DEFAULT_STEPS, _DEFAULT_EPOCHS * batches)
        return steps * self.update_cost(sizes)

    def update_cost(self, sizes: Sizes) -> float:
        return 6.0 * self.weights(sizes) * min(sizes.rows, self.batch_size) + STEP_OVERHEAD

    def answer_cost(self, sizes: Sizes) -> float:
        return 10.0 * self.weights(sizes)

    def footprint(self, sizes: Sizes) -> float:
        return 32.0 * self.weights(sizes)  # with gradients, Adam's moments, the best so far and a checkpoint

    def saved_footprint(self, sizes: Sizes) -> float:
        return 8.0 * self.weights(sizes)
