"""What a process does while a store is away. The API answers 503 at once, and a worker's job waits.

A worker's process runs one job at a time, so all its threads share one `Patience`.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from redis.backoff import ConstantBackoff
from redis.retry import Retry

from attractor.errors import StoreDown
from attractor.store.connection import Redis

log = logging.getLogger(__name__)

T = TypeVar("T")
_PAUSE = 0.25


class Patience:
    """Repeats a job's calls to the blob store until they succeed, and keeps the time that they take."""

    def __init__(self, check: Callable[[], None]):
        """`check` raises if the job is no longer wanted."""
        self._check, self._lock = check, threading.Lock()
        self._calls, self._since, self._spent = 0, 0.0, 0.0
        self.cause: str | None = None  # Why a call is being repeated.

    @property
    def seconds(self) -> float:
        """For how long at least one call has been under way."""
        with self._lock:
            return self._spent + (time.monotonic() - self._since if self._calls else 0)

    def _count(self, change: int) -> None:
        with self._lock:
            now = time.monotonic()
            self._spent += now - self._since if self._calls else 0
            self._calls, self._since = self._calls + change, now

    def call(self, step: Callable[[], T]) -> T:
        self._count(+1)
        try:
            while True:
                try:
                    return step()
                except StoreDown as error:
                    if not self.cause:
                        log.warning("%s The job waits for it.", error)
                    self.cause = str(error)
                self._check()
                time.sleep(_PAUSE)
        finally:
            self.cause = None
            self._count(-1)


_patience: Patience | None = None


@contextmanager
def waiting(patience: Patience) -> Iterator[None]:
    global _patience
    _patience = patience
    try:
        yield
    finally:
        _patience = None


def outlast(step: Callable[[], T]) -> T:
    """Takes a step that is safe to repeat. It raises StoreDown only outside a job."""
    return _patience.call(step) if _patience else step()


class _LoggedPause(ConstantBackoff):
    _said = -math.inf

    def compute(self, failures: int) -> float:
        if time.monotonic() - _LoggedPause._said > 60:
            _LoggedPause._said = time.monotonic()
            log.warning("Redis does not answer. The worker waits for it.")
        return _PAUSE if failures > 1 else 0


def outlast_redis(redis: Redis) -> None:
    """From now on each command of this client is repeated until Redis answers it."""
    redis.set_retry(Retry(_LoggedPause(_PAUSE), -1))
