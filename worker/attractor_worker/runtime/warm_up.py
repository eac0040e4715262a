"""Imports and tiny jobs that pay for compilation and first calls before a user's job has to."""

import os
import subprocess
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.metadata import version
from typing import Any

from attractor.home import lock
from attractor.settings import Settings
from attractor.specs.parse import parse
from attractor.stack.children import python

Step = Callable[[], object]

# The most likely jobs come first. Each is small, because a real job that arrives must wait for it.
_EXPERIMENTS = ["recall", "classify", "represent", "imports", "apply", "sweep", "capacity"]
_FEW = {"rows": 60}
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
    {  # Real values and a large C take the SVM through its other loops.
        "kind": "classify",
        "data": {"classes": [5, 8], "scale": "standard"},
        "features": {"type": "pca", "components": 2},
        "model": {"C": 1e4},
    },
]


def imports() -> list[Step]:
    modules = ["runtime.attempt", *(f"experiments.{name}" for name in _EXPERIMENTS)]
    return [partial(import_module, f"attractor_worker.{module}") for module in modules]


def rehearsals(settings: Settings, device: str) -> list[Step]:
    return [partial(_rehearse, spec, settings, device) for spec in _SPECS]


def compile_loops(settings: Settings) -> None:
    """Fill numba's cache, once for each installation, in a process that no job has to wait for."""
    from attractor_models.accel import loop_cache

    stamp = settings.folder("cache") / f"compiled-{loop_cache.stamp()}-{version('numba')}"
    with stamp.open("a") as file:
        lock(file, wait=True)
        if not stamp.stat().st_size and subprocess.run(python(__name__)).returncode == 0:
            file.write("done")


def _rehearse(spec: dict[str, Any], settings: Settings, device: str) -> None:
    import torch

    from attractor_models.run import Run
    from attractor_worker.experiments import dispatch
    from attractor_worker.experiments.context import Context

    if device != "cpu":  # Each thread has a current device of its own.
        torch.cuda.set_device(device)
    dispatch.run(parse(spec), Context(run=Run(device=torch.device(device)), settings=settings))


if __name__ == "__main__":
    os.nice(19)
    for step in rehearsals(Settings(), "cpu"):
        step()
