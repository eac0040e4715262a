"""Makes numba's parallel loops run on torch's threads, so that two pools never spin against each other."""

import multiprocessing
import threading
from functools import cache
from typing import Any

import numba
import torch

_config: Any = numba.config
_own = threading.local()  # numba keeps a count for each calling thread


def share_threads() -> int:
    """Give numba as many threads as torch may use, and return that number. Call before a parallel loop."""
    allowed = torch.get_num_threads()
    threads: int = min(allowed, _config.NUMBA_NUM_THREADS)
    if getattr(_own, "threads", None) != threads:  # Setting the count costs as much as a small loop.
        _launch()
        vars(_own).setdefault("before", numba.get_num_threads())
        numba.set_num_threads(threads)
        if torch.get_num_threads() != allowed:  # numba resizes the shared OpenMP pool when it starts
            torch.set_num_threads(allowed)
        _own.threads = threads
    return threads


def release_threads() -> None:
    """Restore the number of numba threads that the calling thread had before `share_threads`."""
    if hasattr(_own, "before"):
        numba.set_num_threads(_own.before)
        vars(_own).clear()


@cache
def _launch() -> None:
    """Start numba's pool on OpenMP, which torch uses too, unless the user has chosen or started another."""
    priority, method = _config.THREADING_LAYER_PRIORITY, multiprocessing.get_start_method(allow_none=True)
    if priority == ["tbb", "omp", "workqueue"]:
        _config.THREADING_LAYER_PRIORITY = ["omp", "workqueue", "tbb"]
    try:
        numba.get_num_threads()
    finally:
        _config.THREADING_LAYER_PRIORITY = priority
        # Starting numba's pool fixes multiprocessing's start method, which the user may still want to set.
        multiprocessing.set_start_method(method, force=True)
