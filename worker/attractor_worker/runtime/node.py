"""A Celery worker for one lane. Its own process only passes ids to its children, and never loads torch."""

import logging
import math
import os
import secrets
import signal
import socket
import sys
import warnings
from pathlib import Path
from typing import Any

import billiard
from celery import signals
from celery.exceptions import SecurityWarning
from redis import RedisError

from attractor import logs
from attractor.settings import Settings
from attractor.store import Store
from attractor.store.queue import TASK, celery_app, queue_name

log = logging.getLogger(__name__)

app = celery_app(Settings())


@app.task(name=TASK)  # type: ignore[untyped-decorator]
def run_job(job_id: str) -> None:
    from attractor_worker.runtime.slot import this_slot

    this_slot().run(job_id)


def _warm_up(**_: Any) -> None:
    from attractor_worker.runtime.slot import this_slot

    this_slot()


signals.worker_process_init.connect(_warm_up)
signals.setup_logging.connect(lambda **_: logs.configure(), weak=False)


def main(lane: str, gpu: int | None) -> None:
    settings = Settings()
    store = Store(settings)
    slots = {"quick": settings.quick_slots, "cpu": settings.cpu_slots, "gpu": 1}[lane]
    threads = 1 if lane == "quick" else max(1, (settings.threads or _cores()) // slots)
    node = f"{lane}-{secrets.token_hex(3)}@{socket.gethostname()}"
    # Children are spawned afresh, and learn who they are from their environment.
    os.environ.update(_ATTRACTOR_NODE=node, _ATTRACTOR_LANE=lane, _ATTRACTOR_GPU=str(gpu or 0))
    for pool in ("OMP", "MKL", "OPENBLAS", "NUMBA"):
        os.environ[f"{pool}_NUM_THREADS"] = str(threads)
    # Idle pools must soon sleep: one that spins starves the other pools and lanes on the same cores.
    os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # Huge pages halve the cost of a new large tensor.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # Repeatable sums on CUDA.

    def hand_back(**_: Any) -> None:
        try:
            store.jobs.hand_back(node)
            listed = {worker.pid: worker.id for worker in store.workers.alive() if worker.node == node}
            for child in billiard.active_children():
                if child.pid in listed:
                    store.workers.withdraw(listed[child.pid])
                else:  # It is still importing torch, and Celery would wait for that.
                    os.kill(child.pid, signal.SIGKILL)
            if not listed:  # Leave Celery's loop now, or it replaces them.
                sys.exit(0)
        except RedisError as error:
            log.warning("Running jobs could not be handed back, and will wait for their leases: %s", error)

    signals.worker_shutting_down.connect(hand_back, weak=False)
    # That warning is about running pickled messages as root, and only JSON is accepted here.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    app.conf.include = [__name__]
    options = ["--without-mingle", "--without-gossip", "--without-heartbeat", "--loglevel=WARNING"]
    app.worker_main(["--quiet", "worker", "-Q", queue_name(lane), "-c", str(slots), "-n", node, *options])


def _cores() -> int:
    """The cores that this process may use, within a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = Path("/sys/fs/cgroup/cpu.max")
    quota, period = limit.read_text().split() if limit.exists() else ("max", "")
    return cores if quota == "max" else min(cores, math.ceil(int(quota) / int(period)))
