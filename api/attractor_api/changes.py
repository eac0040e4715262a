"""Wakes the requests that wait on a job, through one subscription for the whole process."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import redis.asyncio
from redis import RedisError

from attractor.settings import Settings
from attractor.store.jobs import CHANGES

# Many proxies give up after a minute of silence, and their 504 would not tell the client its job's id.
LONGEST_WAIT = 55
# Notices are lost while the subscription reconnects, so a waiter looks for itself this often.
_LOOK_AGAIN = 1.0


class Waiter:
    def __init__(self, progress: bool):
        self.progress = progress
        self.changed = asyncio.Event()

    async def pause(self, longest: float = _LOOK_AGAIN) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(min(longest, _LOOK_AGAIN)):
                await self.changed.wait()
        self.changed.clear()


class Changes:
    def __init__(self, settings: Settings):
        self._url = settings.shared_redis()
        self._waiters: dict[str, set[Waiter]] = defaultdict(set)

    @contextmanager
    def waiter(self, job_id: str, *, progress: bool = False) -> Iterator[Waiter]:
        """Enter this before reading the job, so that no change falls between the read and the wait."""
        waiter = Waiter(progress)
        self._waiters[job_id].add(waiter)
        try:
            yield waiter
        finally:
            self._waiters[job_id].discard(waiter)
            if not self._waiters[job_id]:
                del self._waiters[job_id]

    async def listen(self) -> None:
        while True:
            with suppress(RedisError, OSError):
                client = redis.asyncio.Redis.from_url(
                    self._url, decode_responses=True, health_check_interval=5
                )
                async with client, client.pubsub(ignore_subscribe_messages=True) as notices:
                    await notices.subscribe(CHANGES)
                    while True:
                        if notice := await notices.get_message(timeout=3):
                            self._wake(notice["data"])
            await asyncio.sleep(0.2)

    def _wake(self, notice: str) -> None:
        job_id, _, done = notice.partition(" ")
        for waiter in self._waiters.get(job_id, ()):
            if done or waiter.progress:
                waiter.changed.set()


def preferred_wait(prefer: str | None) -> int:
    """The seconds in an RFC 7240 `Prefer: wait=N`. A preference that is not understood is ignored."""
    found = re.search(r'(?:^|[\s,])wait\s*=\s*"?([0-9]{1,9})', prefer or "", re.IGNORECASE)
    return min(int(found[1]), LONGEST_WAIT) if found else 0
