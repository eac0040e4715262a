"""A worker's child process, which runs one job at a time."""

import gc
import logging
import math
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import torch
from redis import RedisError

from attractor.records.worker import Worker
from attractor.settings import Settings
from attractor.stack.home import lock
from attractor.store import Store
from attractor_worker.runtime import warm_up
from attractor_worker.runtime.attempt import Attempt

log = logging.getLogger(__name__)

_IDLE = 0.5  # Seconds without a job before the next step of the warm-up.


class Slot:
    def __init__(self) -> None:
        self.store = Store(Settings())
        node, lane = os.environ["_ATTRACTOR_NODE"], os.environ["_ATTRACTOR_LANE"]
        self.device = torch.device(f"cuda:{os.environ['_ATTRACTOR_GPU']}" if lane == "gpu" else "cpu")
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)
        self.worker = Worker.model_validate(
            {
                "id": f"{node}/{os.getpid()}",
                "node": node,
                "host": socket.gethostname(),
                "pid": os.getpid(),
                "lane": lane,
                "device": str(self.device),
                "threads": torch.get_num_threads(),
            }
        )
        self._busy, self._idle_since = threading.Lock(), time.monotonic()
        for chore in (self._stay_listed, self._warm_up):
            threading.Thread(target=chore, daemon=True).start()

    def _warm_up(self) -> None:
        """Only while the machine has no job, and one process at a time, so each loop is compiled once."""
        for step in warm_up.steps(self.store.settings, self.device):
            while not self._warm_up_if_idle(step):
                time.sleep(0.1)
        with self._busy:
            self.worker = self.worker.model_copy(update={"warm": True})

    def _warm_up_if_idle(self, step: Callable[[], object]) -> bool:
        if time.monotonic() - self._idle_since < _IDLE:
            return False
        try:
            with (self.store.settings.folder() / "warm-up.lock").open("a") as turn:
                others = self.store.workers.alive()
                if any(other.job and other.host == self.worker.host for other in others) or not lock(turn):
                    return False
                with self._busy:
                    step()
                    gc.freeze()  # A full collection over the libraries' objects would stall a job for 100 ms.
        except RedisError:
            return False
        except Exception:  # A job that meets the same fault will report it.
            log.exception("A step of the warm-up failed")
        return True

    def _stay_listed(self) -> None:
        listed, when = None, 0.0
        while True:
            if self.worker != listed or time.monotonic() - when > self.store.settings.lease / 4:
                with suppress(RedisError):
                    worker = self.worker
                    self.store.workers.announce(worker)
                    listed, when = worker, time.monotonic()
            time.sleep(0.2)

    def run(self, job_id: str) -> None:
        """Lets nothing escape: a MemoryError that reached Celery would stop the whole worker."""
        self._idle_since = math.inf
        with self._busy:
            idle = self.worker
            try:
                if claim := self.store.jobs.claim(job_id, idle):
                    self.worker = idle.model_copy(update={"job": job_id})
                    Attempt(self.store, claim, self.device).run()
            except Exception:
                log.exception("job=%s was left to the reaper", job_id)
            finally:
                self.worker, self._idle_since = idle, time.monotonic()


this_slot = cache(Slot)
