"""A worker's child process, which runs one job at a time."""

import gc
import logging
import os
import socket
import threading
import time
from contextlib import suppress
from functools import cache

import torch
from redis import RedisError

from attractor.records.worker import Worker
from attractor.settings import Settings
from attractor.store import Store
from attractor_worker.runtime.attempt import Attempt
from attractor_worker.runtime.warm_up import warm_up

log = logging.getLogger(__name__)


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
        warm_up(self.device)
        gc.freeze()  # A full collection over torch's own objects would stall a job for 100 ms.
        threading.Thread(target=self._stay_listed, daemon=True).start()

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
        idle = self.worker
        try:
            if claim := self.store.jobs.claim(job_id, idle):
                self.worker = idle.model_copy(update={"job": job_id})
                Attempt(self.store, claim, self.device).run()
        except Exception:
            log.exception("job=%s was left to the reaper", job_id)
        finally:
            self.worker = idle


this_slot = cache(Slot)
