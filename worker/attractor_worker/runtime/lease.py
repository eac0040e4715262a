"""Keeps a running job's lease, carries its progress to the record, and stops or pauses it when it must."""

import logging
import os
import threading
import time
from contextlib import ExitStack
from types import TracebackType

from redis import RedisError

from attractor.records.job import Progress
from attractor.store import outage
from attractor.store.jobs import Advice, Claim, Jobs
from attractor_worker.runtime import spare
from attractor_worker.runtime.stopwatch import Stopwatch

log = logging.getLogger(__name__)

_BEAT = 0.25
_NEARLY_DONE = 0.95
_PATIENCE = 2.0  # Seconds that a job may take to reach its next progress call, once told to stop.


class Stopped(BaseException):
    """The job was cancelled, timed out or handed to another attempt. No model's `except` should catch it."""


class GaveWay(Stopped):
    """The job leaves its slot to another, and is to be queued again."""


class Lease:
    """While it is held, the job's calls to the blob store wait out any outage."""

    def __init__(self, jobs: Jobs, claim: Claim):
        self._jobs, self._claim = jobs, claim
        self._latest = (0.0, "")
        self._revoked = False
        self._advice: Advice | None = "work"
        self._start = time.monotonic()
        # It starts at the first report of progress, so that the job's imports do not count.
        self._stopwatch: Stopwatch | None = None
        self._caught_up: float | None = None  # When this attempt passed the progress of the one before.
        self._pausing = False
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
        while self._advice == "pause":
            self._pausing = True
            time.sleep(0.05)
        self._pausing = False
        self._check()
        if self._advice == "move" and fraction < _NEARLY_DONE:
            raise GaveWay
        self._stopwatch = self._stopwatch or Stopwatch()
        if self._caught_up is None and fraction > self._claim.fraction:
            self._caught_up = time.monotonic()
        self._latest = (max(self._latest[0], min(fraction, 1.0)), message)

    @property
    def should_yield(self) -> bool:
        """Whether the job should give way at this checkpoint.

        An attempt first makes new progress for as long as it spent catching up with the one before. So a job
        that is interrupted often still advances.
        """
        if self._advice not in ("yield", "spare") or self._caught_up is None:
            return False
        return time.monotonic() - self._caught_up >= self._caught_up - self._start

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
                waiting = was_cut_off or self._pausing or bool(self._patience.callers)
                busy = self._stopwatch.read() if self._stopwatch else 0
                advice = self._jobs.beat(self._claim, progress, waiting=waiting, busy=busy)
                self._revoked, self._advice = not advice, advice
                if advice == "spare":
                    spare.start()
                sent, was_cut_off = latest, False
            except RedisError:
                # Keep working, because the reaper waits a whole lease after Redis returns.
                was_cut_off = True
        if not self._over.wait(_PATIENCE):
            log.warning("job=%s did not stop in time, so its process exits", self._claim.id)
            os._exit(1)
