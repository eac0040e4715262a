"""Tiny jobs that pay for imports, compilation and first calls before a user's job has to."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import torch

from attractor.settings import Settings
from attractor.specs.parse import parse
from attractor_worker import experiments
from attractor_worker.experiments import dispatch
from attractor_worker.experiments.context import Context
from attractor_worker.models.run import Run

_FEW = {"rows": 60}
# The likeliest first, and each small: a job that arrives meanwhile waits for the one in hand.
_SPECS: list[dict[str, Any]] = [
    {"kind": "recall"},
    {"kind": "bound", "bound": {"type": "capacity"}},
    {"kind": "recall", "model": {"rule": "hebb", "update": "async"}, "damage": "flip"},
    {"kind": "classify", "data": _FEW},
    {"kind": "classify", "data": _FEW, "model": "knn"},
    {"kind": "represent", "data": _FEW},
    {"kind": "recall", "model": "dense"},
    {"kind": "recall", "model": "softmax"},
    {"kind": "represent", "data": _FEW, "model": {"type": "rbm", "epochs": 1}},
    {"kind": "classify", "data": _FEW, "model": {"type": "mlp", "epochs": 1}},
]
_MODULES = ["imports", "apply", "sweep", "capacity"]


def steps(settings: Settings, device: torch.device) -> Iterator[Callable[[], object]]:
    for spec in _SPECS:
        yield partial(dispatch.run, parse(spec), Context(run=Run(device=device), settings=settings))
    for name in _MODULES:
        yield partial(import_module, f"{experiments.__name__}.{name}")
