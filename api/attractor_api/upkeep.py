"""The reaper, which requeues jobs whose worker fell silent. Every API process runs one safely."""

import asyncio
import logging
import time

from redis import RedisError

from attractor.store import Store

log = logging.getLogger(__name__)

_REAP_EVERY = 0.5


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
