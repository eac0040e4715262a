"""Makes numba's parallel loops run on torch's threads, so that two pools never spin against each other."""

import threading

import numba
import torch

numba.config.THREADING_LAYER_PRIORITY = ["omp", "workqueue", "tbb"]  # type: ignore[attr-defined]
_last = threading.local()  # numba keeps a count for each calling thread


def share_threads() -> int:
    """Call before a parallel numba loop. Gives the number of threads that it will have."""
    allowed = torch.get_num_threads()
    threads: int = min(allowed, numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    if getattr(_last, "threads", None) != threads:  # setting costs as much as a small loop
        numba.set_num_threads(threads)
        if torch.get_num_threads() != allowed:  # numba resizes the shared OpenMP pool when it starts
            torch.set_num_threads(allowed)
        _last.threads = threads
    return threads
