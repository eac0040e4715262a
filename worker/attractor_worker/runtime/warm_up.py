"""Pays for imports and first calls before a user's job has to."""

import logging
import pkgutil
from importlib import import_module

import torch

from attractor.specs.parse import parse
from attractor_worker import experiments
from attractor_worker.experiments import dispatch
from attractor_worker.experiments.context import Context
from attractor_worker.models.run import Run

log = logging.getLogger(__name__)

_TINY = {"kind": "recall", "data": {"name": "random", "rows": 2, "features": 16}, "explain": False}


def warm_up(device: torch.device) -> None:
    try:
        for module in pkgutil.iter_modules(experiments.__path__, f"{experiments.__name__}."):
            import_module(module.name)
        dispatch.run(parse(_TINY), Context(run=Run(device=device)))
    except Exception:  # A job that meets the same fault will report it; a dead child would only be replaced.
        log.exception("The warm-up failed")
