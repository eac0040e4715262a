"""Isolates a call into the library from the user's process: torch's settings, devices and random seeds."""

import secrets
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from numbers import Integral
from typing import Any

import numpy as np
import torch

from attractor.errors import InvalidInput
from attractor.specs.base import GPU_COST
from attractor_models.protocols import ModelError

CPU = torch.device("cpu")


class Refused(InvalidInput, ValueError):
    """Bad parameters or rows: a ValueError for scikit-learn's users, and an InvalidInput for the SDK's."""


@contextmanager
def guarded() -> Iterator[None]:
    """Run under torch's default settings, whatever the caller has set, and turn refusals into `Refused`."""
    with ExitStack() as stack:
        if (dtype := torch.get_default_dtype()) != torch.float32:
            torch.set_default_dtype(torch.float32)
            stack.callback(torch.set_default_dtype, dtype)
        # The exact search relies on full float32 precision, which TF32 and bfloat16 would not give.
        for products in torch.backends.cuda.matmul, torch.backends.mkldnn.matmul:  # type: ignore[attr-defined]
            if (precision := products.fp32_precision) not in ("none", "ieee"):
                products.fp32_precision = "ieee"
                stack.callback(setattr, products, "fp32_precision", precision)
        if torch.is_inference_mode_enabled():
            stack.enter_context(torch.inference_mode(False))
        # torch implements a default device as a function mode, and checking for any mode is far quicker.
        if torch.overrides.has_torch_function((CPU,)) and torch.get_default_device() != CPU:
            stack.enter_context(CPU)
        for kind in ("cpu", "cuda"):
            if torch.is_autocast_enabled(kind):
                stack.enter_context(torch.autocast(kind, enabled=False))
        try:
            yield
        except Refused:
            raise
        except (InvalidInput, ModelError) as error:
            hint = " In the library, a StandardScaler does the work of `data.scale`." * (
                "data.scale" in str(error)
            )
            raise Refused(f"{error}{hint}", errors=getattr(error, "errors", None)) from None
        finally:
            if threads := sys.modules.get("attractor_models.accel.numba_threads"):
                threads.release_threads()


def chosen_device(name: Any, cost: float = 0.0, rows: Any = None) -> torch.device:
    """The device for a `device` parameter. A GPU must first pass the checks in `proof.py`.

    `auto` chooses the GPU that `rows` are on, if any. Otherwise it takes a GPU only if `cost` is high.
    """
    is_auto = isinstance(name, str) and name == "auto"
    if is_auto and isinstance(rows, torch.Tensor) and rows.is_cuda:
        name = rows.device
    elif is_auto:
        name = "cuda" if cost > GPU_COST and torch.cuda.is_available() else CPU
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        device = None
    if not device or device.type not in ("cpu", "cuda"):
        raise Refused(f"{name!r} is not offered. Choose `auto`, `cpu` or `cuda`.", field="device")
    if device.type == "cpu":
        return CPU
    if (device.index or 0) >= torch.cuda.device_count():
        raise Refused(f"torch finds no {str(device)!r} on this machine. Use `cpu` or `auto`.", field="device")
    from attractor_models.proof import prove

    device = torch.device("cuda", torch.cuda.current_device() if device.index is None else device.index)
    if not (fault := prove(device).fault):
        return device
    if not is_auto:
        raise Refused(f"{device} cannot be used: {fault.rstrip('.')}. Use `cpu`.", field="device")
    warnings.warn(
        f"The CPU does this work, since {device} cannot be used: {fault}", RuntimeWarning, stacklevel=2
    )
    return CPU


def seed_of(random_state: Any) -> int:
    """The seed for a `random_state`. None gives a fresh seed, without using NumPy's global stream."""
    if random_state is None:
        return secrets.randbits(48)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(6))
    if not isinstance(random_state, Integral) or not 0 <= int(random_state) < 2**63:
        raise Refused("Give a whole number from 0, a NumPy generator, or None.", field="random_state")
    return int(random_state)
