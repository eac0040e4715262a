"""The reaper and the janitor. Every API process runs both; the store makes their races harmless."""

import asyncio
import logging
import time

from redis import RedisError

from attractor.store import Store, janitor

log = logging.getLogger(__name__)

_REAP_EVERY = 0.5
_FIRST_TIDY, _TIDY_EVERY = 60, 600


async def reap(store: Store) -> None:
    lease = store.settings.lease
    trusted_from = time.monotonic() + lease  # Redis may have been away until just now.

    def once() -> None:
        # No worker could renew while Redis was away, so each gets a whole lease after it returns.
        store.jobs.reap(leases=time.monotonic() > trusted_from)

    while True:
        start = time.time()
        try:
            await asyncio.to_thread(once)
        except RedisError:
            trusted_from = time.monotonic() + lease
        except Exception:
            log.exception("The reaper met a fault")
        await asyncio.sleep(_REAP_EVERY)
        if time.time() - start > lease / 2:  # Redis stalled, or the machine slept.
            trusted_from = time.monotonic() + lease


async def tidy(store: Store) -> None:
    await asyncio.sleep(_FIRST_TIDY)
    while True:
        try:
            if removed := await asyncio.to_thread(janitor.collect, store):
                log.info("Removed %d files that nothing refers to", removed)
        except Exception as error:
            log.warning("The janitor will try again: %s", error)
        await asyncio.sleep(_TIDY_EVERY)
