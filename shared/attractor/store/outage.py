"""What a process does while a store is away. The API answers 503 at once, and a worker's job waits.

A worker's process runs one job at a time, so all its threads share one `Patience`.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from redis import RedisError
from redis.backoff import ConstantBackoff
from redis.retry import Retry

from attractor.errors import StoreDown
from attractor.store.connection import Redis

log = logging.getLogger(__name__)

_PAUSE = 0.25
_this_thread = threading.local()


class Patience:
    """Repeats a job's calls to the blob store until they succeed."""

    def __init__(self, check: Callable[[], None]):
        """`check` raises if the job is no longer wanted."""
        self._check = check
        self.callers: set[int] = set()  # The threads that are in a call.
        self.cause: str | None = None  # Why a call is being repeated.

    def call[T](self, step: Callable[[], T]) -> T:
        self.callers.add(threading.get_ident())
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
            self.callers.discard(threading.get_ident())


_patience: Patience | None = None


@contextmanager
def waiting(patience: Patience) -> Iterator[None]:
    global _patience
    _patience = patience
    try:
        yield
    finally:
        _patience = None


def outlast[T](step: Callable[[], T]) -> T:
    """Runs a step that is safe to repeat. Inside a job it retries, and outside one it raises StoreDown."""
    return _patience.call(step) if _patience else step()


def outlast_redis(redis: Redis) -> None:
    """From now on each command of this client is repeated until Redis answers it."""
    redis.set_retry(Retry(_Pause(_PAUSE), -1))


def never_wait_for_redis() -> None:
    """Exempts the calling thread, which has to notice an outage."""
    _this_thread.is_exempt = True


class _Pause(ConstantBackoff):
    _said = -math.inf

    def compute(self, failures: int) -> float:
        if failures == 1:  # A connection that a restart left dead.
            return 0
        if time.monotonic() - _Pause._said > 60:
            _Pause._said = time.monotonic()
            log.warning("Redis does not answer. The worker waits for it.")
        if getattr(_this_thread, "is_exempt", False):
            raise RedisError("Redis does not answer.")
        return _PAUSE
