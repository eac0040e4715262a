"""How many jobs each lane runs at once, and the environment that its worker starts in."""

import sys

from attractor.settings import Settings
from attractor.stack import devices

# Libraries read these as they load, so they must be set before the worker starts.
_TUNING = {
    # Idle pools must soon sleep: one that spins starves the other pools and lanes on the same cores.
    "GOMP_SPINCOUNT": "2000",
    "OPENBLAS_THREAD_TIMEOUT": "18",
    # Fresh pages are slow to touch. So glibc keeps those of freed tensors, and large tensors get huge ones.
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
    "THP_MEM_ALLOC_ENABLE": "1",
    # oneDNN keeps the code that it compiles for each shape. Its default of 1,024 shapes comes to 0.3 GB.
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "256",
    "LRU_CACHE_CAPACITY": "256",
    "CUBLAS_WORKSPACE_CONFIG": ":4096:8",  # Repeatable sums on CUDA.
}
if sys.platform == "darwin":  # There numba would load a second OpenMP runtime beside torch's, which aborts.
    _TUNING["NUMBA_THREADING_LAYER"] = "workqueue"


def slots(settings: Settings, lane: str) -> int:
    return {"quick": settings.quick_slots, "cpu": settings.cpu_slots, "gpu": 1}[lane]


def threads(settings: Settings, lane: str) -> int:
    """The threads of each slot."""
    return 1 if lane == "quick" else max(1, (settings.threads or devices.cores()) // slots(settings, lane))


def tuned(environment: dict[str, str], settings: Settings, lane: str) -> dict[str, str]:
    pools = ("OMP", "MKL", "OPENBLAS", "NUMBA")
    return _TUNING | environment | {f"{pool}_NUM_THREADS": str(threads(settings, lane)) for pool in pools}
