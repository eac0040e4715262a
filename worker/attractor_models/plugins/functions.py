"""A plug-in's function with its settings, and the check of what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from attractor_models.protocols import ModelError
from attractor_models.registry import Definition


@dataclass(frozen=True)
class Function:
    definition: Definition
    settings: dict[str, Any]

    def __str__(self) -> str:
        offer = self.definition.offer
        return f"The {offer.role} {offer.name!r} of {offer.source}"

    def __call__(self, *tensors: Tensor, seed: int = 0) -> Any:
        """Call the function. It may use autograd, and torch's global generator, which is seeded for it."""
        device = tensors[0].device
        with torch.random.fork_rng([device] if device.type == "cuda" else []), torch.enable_grad():
            generator = (
                torch.cuda.default_generators[device.index or 0]
                if tensors[0].is_cuda
                else torch.default_generator
            )
            generator.manual_seed(seed)
            return self.definition.code(*tensors, **self.settings)

    def answer(self, shape: Sequence[int], *tensors: Tensor) -> Tensor:
        return checked(self(*tensors), shape, tensors[0], self)


def checked(answer: Any, shape: Sequence[int], like: Tensor, who: object) -> Tensor:
    """The answer with the type and device of `like`, if it is finite and has that shape."""
    if not isinstance(answer, Tensor | np.ndarray):
        raise ModelError(
            f"{who} gave a {type(answer).__name__}, where a tensor of shape {tuple(shape)} is expected."
        )
    tensor = torch.as_tensor(answer).detach().to(like)
    if tensor.shape != tuple(shape):
        raise ModelError(
            f"{who} gave a tensor of shape {tuple(tensor.shape)}, where {tuple(shape)} is expected."
        )
    if not tensor.isfinite().all():
        raise ModelError(f"{who} gave NaN or an infinite value. Look for an overflow, or a division by zero.")
    return tensor
