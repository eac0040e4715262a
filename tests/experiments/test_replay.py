"""A replayed step does exactly what the plain one does.

Without a GPU, a recording of torch's operations stands in for the CUDA graph, under the same rules.
"""

from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from attractor.specs.parse import parse
from attractor_models.encoders.rbm import partition
from attractor_models.encoders.rbm.bridge import Bridge
from attractor_models.run import Run
from attractor_models.training import loop as training
from attractor_worker.experiments import dispatch
from attractor_worker.experiments.context import Context
from tests.models import boltzmann

BRIEF = {"epochs": 4, "batch_size": 10}
LEARNERS = [
    *({"type": "rbm", "method": method} for method in ("cd", "pcd", "tempering")),
    {"type": "rbm", "visible": "gaussian"},
    {"type": "rbm", "grey": True, "optimizer": "sgd"},
    {"type": "autoencoder", "layers": [32, 8], "pretrain": True, "pretrain_epochs": 3, "input_dropout": 0.1},
]
SIGNS = {"type": "sign_network", "layers": [32, 32]} | BRIEF
MLP = {"type": "mlp", "dropout": 0.2, "label_smoothing": 0.1} | BRIEF
RECALL = {"kind": "recall", "data": {"rows": 25}, "explain": False}
JOBS = [
    *(RECALL | {"model": model | BRIEF} for model in LEARNERS),
    *(
        RECALL | {"model": SIGNS, "damage": d}
        for d in ("mask", "erase", "flip", "noise", "downscale", "none")
    ),
    RECALL | {"model": {"rule": "denoising", "epochs": 6}, "damage": "erase"},
    {"kind": "classify", "data": {"rows": 60}, "model": MLP},
]


class Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, _, args=(), kwargs=None):
        assert operation is not torch.ops.aten.lift_fresh.default, "a value is sent to the device"
        if operation is torch.ops.aten.index.Tensor:
            assert all(index is None or index.dtype != torch.bool for index in args[1]), "a mask is read"
        else:
            reads = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
            assert not reads & set(operation.tags), f"{operation} reads from the device"
        result = operation(*args, **kwargs or {})
        self.calls.append((operation, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, result in self.calls:
            if not operation.is_view and torch.Tag.inplace_view not in operation.tags:
                for old, new in zip(
                    tree_leaves(result), tree_leaves(operation(*args, **kwargs)), strict=True
                ):
                    if old is not new:
                        old.copy_(new.view_as(old))  # `vector @ matrix` squeezes its result in place.


@contextmanager
def recorded(step, _):
    recordings = {}

    def replay(given):
        if given.shape in recordings:
            recording, kept = recordings[given.shape]
            kept.copy_(given)
            recording.replay()
        else:
            recording, kept = recordings[given.shape] = Recording(), given.clone()
            with recording:
                step(kept)

    yield replay


def check(module, work, device, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)  # so that no compiled loop takes over
    if device.type == "cpu":
        monkeypatch.setattr(module, "replayed", recorded)
    replayed = work()
    monkeypatch.setattr(module, "replayed", lambda step, _: nullcontext(step))
    torch.testing.assert_close(replayed, work(), atol=0, rtol=0)


@pytest.mark.parametrize("spec", JOBS, ids=lambda spec: f"{spec['model']} {spec.get('damage', '')}")
def test_training(spec, device, monkeypatch):
    def work():
        return dispatch.run(parse(spec), Context(run=Run(device=device))).model.model.state()

    check(training, work, device, monkeypatch)


def test_annealing(device, monkeypatch):
    machine = boltzmann.tiny_machine(5, 3, device=device)
    bridge, returning = Bridge(machine, machine.visible_bias * 0), torch.ones(2, 5, device=device)
    check(
        partition, lambda: partition.anneal(bridge, 4, returning, 30, Run(device=device)), device, monkeypatch
    )


def test_the_stand_in_repeats_no_python_and_refuses_a_read():
    total, terms = torch.zeros(()), iter([1, 10, 100])
    with recorded(lambda given: total.add_(given * next(terms)), None) as step:
        for given in torch.tensor([1.0, 2.0, 3.0]):
            step(given)
    assert total == 6
    with pytest.raises(AssertionError, match="reads from the device"), recorded(float, None) as step:
        step(total)
