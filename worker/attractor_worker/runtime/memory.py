"""Handing back the memory that earlier jobs used, so that a job's peak is its own."""

import ctypes
import gc
import logging
import os

import torch

log = logging.getLogger(__name__)

_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None)  # Only glibc has it.


def free_heap() -> None:
    """Return freed heap pages to the system. glibc keeps them, but cannot use them for large tensors."""
    gc.collect()  # The collector counts objects and not bytes, so a cycle could hold a large tensor for long.
    if _TRIM:
        _TRIM(0)


def free_gpu() -> None:
    gc.collect()
    try:
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
    except RuntimeError:  # Some CUDA faults last as long as the process, and would fail every later job.
        log.exception("The GPU is in a fault, so this process exits to be replaced")
        os._exit(1)
