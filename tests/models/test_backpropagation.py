"""The gradients that are written by hand, against autograd."""

import pytest
import torch

from attractor_models.accel import tuning
from attractor_models.run import Run
from attractor_models.training import backpropagation
from attractor_models.training.layers import drop, random_layers
from attractor_models.training.losses import CrossEntropy, Logistic, SquaredError

ROWS = 12
PLAIN = {
    "linear": lambda x: x,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "relu": torch.relu,
    "gelu": torch.nn.functional.gelu,
    "sign": lambda x: x.clamp(-1, 1) + (torch.where(x > 0, 1, -1) - x.clamp(-1, 1)).detach(),
}


@pytest.mark.parametrize("name", ["cross-entropy", "weighted and smoothed", "squared", "logistic"])
def test_the_slopes_of_a_loss_are_its_derivatives(name):
    torch.manual_seed(0)
    outputs, spins = torch.randn(ROWS, 5, requires_grad=True), torch.randn(ROWS, 5).sign()
    labels, order = torch.randint(5, (ROWS,)), torch.randperm(ROWS)
    loss, targets = {
        "cross-entropy": (CrossEntropy(labels), order),
        "weighted and smoothed": (CrossEntropy(labels, torch.rand(ROWS), 0.2), order),
        "squared": (SquaredError(), spins),
        "logistic": (Logistic(3.0), spins),
    }[name]
    loss.of_rows(outputs, targets).mean().backward()
    torch.testing.assert_close(loss.slopes(outputs.detach(), targets), outputs.grad)


def gain(fields):
    return 2 / fields.detach().float().std()


@pytest.mark.parametrize(
    ("activation", "route"),
    [(name, route) for name in PLAIN for route in ("dense", "sparse")] + [("tanh", "bfloat16")],
)
@pytest.mark.parametrize("options", [{}, {"dropout": 0.3, "gain": gain}], ids=["plain", "dropout and gain"])
def test_backpropagation_gives_the_gradients_of_autograd(activation, route, options, monkeypatch):
    monkeypatch.setattr(backpropagation, "bfloat16_is_fast", lambda _: route == "bfloat16")
    monkeypatch.setattr(tuning, "BFLOAT16_FROM", ROWS * 70 * 20)  # The last layer stays in float32.
    monkeypatch.setattr(tuning, "SPARSE_FROM_WEIGHTS", 0)
    torch.manual_seed(0)
    rows, targets, numbers = torch.randn(ROWS, 30), torch.randn(ROWS, 4), torch.arange(ROWS)
    rows *= torch.rand(ROWS, 30) < (0.2 if route == "sparse" else 1)
    layers = random_layers([30, 70, 20, 4], [activation] * 3, Run())
    learner = backpropagation.Backpropagation(
        layers, lambda at, _: (rows[at], targets[at]), SquaredError(), numbers, numbers[:0], **options
    )
    assert learner.matrices[0].is_contiguous() == (route != "sparse")
    learner.backward(numbers, Run().generator())

    ours = learner.matrices + learner.biases
    theirs, values, noise = [each.clone().requires_grad_() for each in ours], rows, Run().generator()
    for index in range(3):
        fields = values @ theirs[index].T + theirs[3 + index]
        if options and index < 2:
            values = drop(PLAIN[activation](fields * gain(fields)), options["dropout"], noise)
        else:
            values = PLAIN[activation](fields)
    (values - targets).square().sum(1).mean().backward()
    for own, peer in zip(ours, theirs, strict=True):
        assert (own.grad - peer.grad).norm() < (0.03 if route == "bfloat16" else 1e-5) * peer.grad.norm()
