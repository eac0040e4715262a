"""Keeps a running job's lease, carries its progress to the record, and stops it when it must stop."""

import logging
import os
import threading
from contextlib import ExitStack
from types import TracebackType

from redis import RedisError

from attractor.records.job import Progress
from attractor.store import outage
from attractor.store.jobs import Claim, Jobs

log = logging.getLogger(__name__)

_BEAT = 0.25
_PATIENCE = 2.0  # Seconds that a job may take to reach its next progress call, once told to stop.


class Stopped(BaseException):
    """The job was cancelled, timed out or handed to another attempt. No model's `except` should catch it."""


class Lease:
    """While it is held, the job's calls to the blob store wait out any outage."""

    def __init__(self, jobs: Jobs, claim: Claim):
        self._jobs, self._claim = jobs, claim
        self._latest = (0.0, "")
        self._revoked = False
        self._over, self._exits = threading.Event(), ExitStack()
        self._patience = outage.Patience(self._check)

    def __enter__(self) -> "Lease":
        self._exits.enter_context(outage.waiting(self._patience))
        threading.Thread(target=self._keep, daemon=True).start()
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        self._over.set()
        self._exits.close()

    def _check(self) -> None:
        if self._revoked:
            raise Stopped

    def progress(self, fraction: float, message: str) -> None:
        self._check()
        self._latest = (max(self._latest[0], min(fraction, 1.0)), message)

    def _keep(self) -> None:
        outage.never_wait_for_redis()
        sent, was_cut_off = self._latest, False
        while not self._revoked:
            if self._over.wait(_BEAT):
                return
            latest = self._latest
            if cause := self._patience.cause:
                latest = (latest[0], f"{cause} The job waits for it.")
            progress = Progress(fraction=round(latest[0], 4), message=latest[1]) if latest != sent else None
            try:
                waiting = was_cut_off or bool(self._patience.callers)
                self._revoked = not self._jobs.beat(self._claim, progress, waiting=waiting)
                sent, was_cut_off = latest, False
            except RedisError:
                was_cut_off = True  # Work on: the reaper waits a whole lease after Redis returns.
        if not self._over.wait(_PATIENCE):
            log.warning("job=%s did not stop in time, so its process exits", self._claim.id)
            os._exit(1)
