"""Greedy pretraining (Hinton and Salakhutdinov, 2006): each RBM learns from the one below."""

from collections.abc import Sequence

from torch import Tensor

from attractor_models.encoders.rbm import RBM
from attractor_models.encoders.rbm.units import BINARY, GAUSSIAN
from attractor_models.run import Run
from attractor_models.training.layers import Layer, forward
from attractor_models.training.loop import epochs_for

_BATCH = 128


def within_unit_range(rows: Tensor) -> bool:
    low, high = rows.aminmax()
    return bool(low >= 0 and high <= 1)


def pretrained_layers(
    rows: Tensor, widths: Sequence[int], epochs: int | None, run: Run, *, linear_top: bool = False
) -> tuple[list[Layer], list[Layer]]:
    """The layers that lead up the stack, and those that lead back down to the input."""
    up: list[Layer] = []
    down: list[Layer] = []
    for index, width in enumerate(widths):
        hidden = GAUSSIAN if linear_top and index == len(widths) - 1 else BINARY
        rbm = RBM(
            hidden=width,
            visible="binary" if within_unit_range(rows) else "gaussian",
            method="cd",
            steps=1,
            epochs=epochs or epochs_for(len(rows), _BATCH, steps=500, least=5, most=200),
            batch_size=_BATCH,
        )
        stage = run.part(f"rbm {index}", index / len(widths), (index + 1) / len(widths))
        rbm.fit_machine(rows, stage, hidden)
        up.append(rbm.first_layers()[0].copy())
        down.insert(0, rbm.last_layer().copy())
        if index < len(widths) - 1:
            rows = forward(up[-1:], rows, stage.part("codes", 1, 1))
    return up, down
