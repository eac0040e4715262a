"""Adam and SGD, by torch's fused kernels. The classes in `torch.optim` would double a small step's time."""

import torch
from torch import Tensor


class Adam:
    def __init__(self, parameters: list[Tensor], weight_decay: float, epsilon: float) -> None:
        self.parameters, self.weight_decay, self.epsilon = parameters, weight_decay, epsilon
        self.means = [torch.zeros_like(parameter) for parameter in parameters]
        self.squares = [torch.zeros_like(parameter) for parameter in parameters]
        self.steps = parameters[0].new_zeros(())
        self.memory = [*self.means, *self.squares, self.steps]

    def step(self, rate: Tensor) -> None:
        steps = [self.steps.add_(1)] * len(self.parameters)
        torch._fused_adam_(
            self.parameters,
            _take_gradients(self.parameters),
            self.means,
            self.squares,
            [],
            steps,
            lr=rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=self.weight_decay,
            eps=self.epsilon,
            amsgrad=False,
            maximize=False,
        )


class SGD:
    def __init__(self, parameters: list[Tensor], weight_decay: float) -> None:
        self.parameters, self.weight_decay = parameters, weight_decay
        self.memory = [torch.zeros_like(parameter) for parameter in parameters]

    def step(self, rate: Tensor) -> None:
        torch._fused_sgd_(
            self.parameters,
            _take_gradients(self.parameters),
            self.memory,
            lr=rate,
            momentum=0.9,
            weight_decay=self.weight_decay,
            dampening=0,
            nesterov=False,
            maximize=False,
            is_first_step=False,
        )


def _take_gradients(parameters: list[Tensor]) -> list[Tensor]:
    """The kernels walk through memory in order, so each gradient must be laid out as its parameter is."""
    gradients = []
    for parameter in parameters:
        gradient, parameter.grad = parameter.grad, None
        assert gradient is not None
        is_alike = gradient.stride() == parameter.stride()
        gradients.append(gradient if is_alike else torch.empty_like(parameter).copy_(gradient))
    return gradients
