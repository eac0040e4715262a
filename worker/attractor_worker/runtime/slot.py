"""A worker's child process, which runs one job at a time.

Unless it has inherited torch, it loads that only when it gets a job or stands idle.
"""

import logging
import math
import os
import socket
import threading
import time
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from redis import RedisError

from attractor import logs, machine
from attractor.errors import StoreDown
from attractor.home import lock
from attractor.loading import loading
from attractor.records.worker import Worker
from attractor.settings import Settings
from attractor.stack import devices, lanes
from attractor.store import Store
from attractor.store.outage import outlast_redis
from attractor_worker.runtime import warm_up

if TYPE_CHECKING:
    from attractor_worker.runtime.attempt import Attempt

log = logging.getLogger(__name__)

_IDLE = 0.5  # Seconds without a job before the next step of the warm-up.
_FIRST_JOB = 1.5  # A stack that a command started gets its job within this, and needs the cores for it.
_LOOK_AGAIN = 0.2
_SPARE_IDLE = 30
_ASK_GPU_AGAIN = 60  # Seconds, which double each time.


class Slot:
    def __init__(self) -> None:
        self.store = Store(Settings())
        outlast_redis(self.store.redis)
        node, lane = os.environ["_ATTRACTOR_NODE"], os.environ["_ATTRACTOR_LANE"]
        self.worker = Worker(
            id=f"{node}/{os.getpid()}",
            node=node,
            host=socket.gethostname(),
            pid=os.getpid(),
            lane=lane,
            device=f"cuda:{os.environ['_ATTRACTOR_GPU']}" if lane == "gpu" else "cpu",
            threads=lanes.threads(self.store.settings, lane),
            memory=machine.memory(),
        )
        self._seat = os.environ.setdefault("_ATTRACTOR_SEAT", self.worker.id)  # A spare process inherits it.
        self._is_spare = self._seat != self.worker.id
        self._busy, self._idle_since = threading.Lock(), time.monotonic() + _FIRST_JOB
        self._is_checked, self._has_device = threading.Event(), threading.Event()
        threading.Thread(target=self._stay_listed, daemon=True).start()
        threading.Thread(target=self._begin, daemon=True).start()

    def _begin(self) -> None:
        """A GPU worker is listed once it has proved itself, or with its fault, and then takes no job."""
        pause = _ASK_GPU_AGAIN
        while self.worker.lane == "gpu" and (fault := _gpu_fault(int(os.environ["_ATTRACTOR_GPU"]))):
            log.error("This worker takes no job, since %s", fault)
            self.worker = self.worker.model_copy(update={"fault": fault})
            self._is_checked.set()
            time.sleep(pause)
            pause = min(2 * pause, 3600)
        self.worker = self.worker.model_copy(update={"fault": None})
        self._has_device.set()
        self._is_checked.set()
        if self.store.settings.warm_up and not self._is_spare:
            self._warm_up()

    def _warm_up(self) -> None:
        settings = self.store.settings
        self._take_when_idle(warm_up.imports())
        warm_up.compile_loops(settings)
        self._take_when_idle(warm_up.rehearsals(settings, self.worker.device))
        with self._busy:
            self.worker = self.worker.model_copy(update={"warm": True})

    def _take_when_idle(self, steps: list[warm_up.Step]) -> None:
        for step in steps:
            while not self._take_if_idle(step):
                time.sleep(0.1)

    def _take_if_idle(self, step: warm_up.Step) -> bool:
        """Only while the machine has no job, and one process at a time, so that a core stays free."""
        if time.monotonic() - self._idle_since < _IDLE:
            return False
        try:
            with self.store.settings.open_to_append("warm-up.lock") as turn:
                others = self.store.workers.alive()
                if any(other.job and other.host == self.worker.host for other in others) or not lock(turn):
                    return False
                with self._busy, loading():
                    step()
        except RedisError:
            return False
        except Exception:  # A job that meets the same fault will report it.
            log.exception("A step of the warm-up failed")
        return True

    def _stay_listed(self) -> None:
        self._is_checked.wait()
        listed, when = None, 0.0
        while True:
            if self.worker != listed or time.monotonic() - when > self.store.settings.lease / 4:
                with suppress(RedisError):
                    worker = self.worker
                    if worker.job or not self._is_spare:
                        self.store.workers.announce(worker)
                    else:  # An idle spare process must not be counted as a free slot.
                        self.store.workers.withdraw(worker.id)
                    listed, when = worker, time.monotonic()
            time.sleep(0.2)

    def run(self) -> None:
        """Takes jobs until none is due. While its seat is in use, it leaves the messages to free slots."""
        self._idle_since = math.inf
        self._has_device.wait()  # Meanwhile the reaper wakes another worker.
        while any(outcome := self.run_next()):
            if not outcome[0]:
                time.sleep(_LOOK_AGAIN)
        self._idle_since = time.monotonic()

    def run_next(self) -> tuple[bool, bool]:
        """Says whether there was a job, and whether others are in the seat.

        Lets nothing escape: a MemoryError that reached Celery would stop the whole worker.
        """
        with self._busy:
            idle, claim, is_crowded = self.worker, None, False
            try:
                attempt = load_attempt()  # Before the lease begins: loading torch holds the GIL.
                claim, is_crowded = self.store.jobs.claim_next(idle, self._seat)
                if claim:
                    self.worker = idle.model_copy(update={"job": claim.id, "busy": True})
                    attempt(self.store, claim, idle).run()
            # During the lease a job waits for the store, so this comes from the tidying up after it.
            except StoreDown as error:
                log.warning("job=%s left its files to the janitor: %s", claim and claim.id, error)
            except Exception:
                log.exception("job=%s was left to the reaper", claim and claim.id)
            finally:
                self.worker = idle
        return bool(claim), is_crowded


def _gpu_fault(index: int) -> str | None:
    """Another process tries the card first, since a kernel that crashes takes its process's CUDA with it."""
    if (card := devices.proven(index)).fault:
        return card.fault
    with loading():
        import torch

        from attractor_models.proof import prove
    try:
        fault, without_triton = prove(torch.device("cuda", index))
    except torch.OutOfMemoryError:
        return f"other programs have taken the memory of {card.name}."
    if without_triton:
        log.warning("This worker will be slower, since Triton cannot run: %s", without_triton)
    return fault and f"torch cannot use {card.name}: {fault}."


def run_spare() -> None:
    logs.configure()
    slot, last_job = Slot(), time.monotonic()
    while time.monotonic() - last_job < _SPARE_IDLE:
        if slot.run_next()[0]:
            last_job = time.monotonic()
        else:
            time.sleep(_LOOK_AGAIN)


@cache
def load_attempt() -> "type[Attempt]":
    with loading():
        from attractor_worker.runtime.attempt import Attempt
    return Attempt


this_slot = cache(Slot)
