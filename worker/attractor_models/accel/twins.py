"""Chooses the version of an innermost loop: numba on a CPU, Triton on a GPU, or else plain torch.

A module such as `smo` has the signature, the numba loop and the torch version. Its twin, `smo_triton`, is
imported only here and by the checks of it, since Triton is optional.
"""

from importlib import import_module
from typing import Any

import torch
from torch import Tensor

# The GPUs on which every Triton kernel has given the CPU's answers. Only `proof.py` adds to it.
PROVEN: set[torch.device] = set()


def triton_twin(name: str, tensor: Tensor) -> Any:
    """The Triton twin of the module `name`, or None if Triton is not proven on the tensor's device."""
    return import_module(f"{name}_triton") if PROVEN and tensor.device in PROVEN else None


def launch(kernel: Any, grid: tuple[int, ...], first: Tensor, /, *rest: Any, **constants: Any) -> None:
    """Triton launches on the calling thread's device, which need not be the one that holds the tensors."""
    with torch.cuda.device(first.device if first.is_cuda else -1):
        kernel[grid](first, *rest, **constants)
