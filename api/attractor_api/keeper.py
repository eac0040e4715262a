"""Keeps Redis and the blob store in step. Every API process runs this, and races are harmless."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from attractor.store import Store, janitor, ledger, recovery, removal, usage
from attractor.store.connection import PREFIX

log = logging.getLogger(__name__)

_TICK = 1.0
_WRITES_A_TICK = 25  # The number is small, so that a burst of short jobs is not slowed down.
_FIRST_TIDY, _TIDY_EVERY = 60, 600
_START_PATIENCE, _STOP_PATIENCE = 20, 5


@asynccontextmanager
async def keeping(store: Store) -> AsyncIterator[None]:
    """Restores what Redis has lost before the block starts, unless a store is down or that takes long."""
    keeper = _Keeper(store)
    keeper.start()
    await asyncio.to_thread(keeper.has_tried.wait, _START_PATIENCE)
    try:
        yield
    finally:
        keeper.stopping.set()
        await asyncio.to_thread(keeper.join, _STOP_PATIENCE)


class _Keeper(threading.Thread):
    def __init__(self, store: Store):
        super().__init__(daemon=True)
        self.has_tried, self.stopping = threading.Event(), threading.Event()
        self._store, self._is_in_doubt, self._order = store, True, 0
        self._next_tidy = time.monotonic() + _FIRST_TIDY

    def run(self) -> None:
        said = ""
        while True:
            try:
                self._step()
                said = ""
            except Exception as error:
                self._is_in_doubt = True
                if said != (said := type(error).__name__):  # Once for each outage.
                    log.warning("The upkeep of stored files will be tried again: %s", error)
            self.has_tried.set()
            if self.stopping.wait(_TICK):
                break
        try:
            while not self._is_in_doubt and ledger.write_due(self._store, _WRITES_A_TICK):
                pass
        except Exception as error:
            log.warning("Some records will be copied to the blob store at the next start: %s", error)

    def _step(self) -> None:
        store = self._store
        # This counter only ever rises, unless Redis has lost the end of its log.
        order = int(store.redis.get(f"{PREFIX}order") or 0)
        is_due = time.monotonic() > self._next_tidy
        if self._is_in_doubt or is_due or order < self._order:
            recovery.recover(store)
        self._is_in_doubt, self._order = False, order
        self.has_tried.set()
        ledger.write_due(store, _WRITES_A_TICK)
        usage.stop_overtime(store)
        if is_due:
            self._next_tidy = time.monotonic() + _TIDY_EVERY
            if (days := store.settings.expire_days) and (expired := removal.expire_jobs(store, days)):
                log.info("Deleted %d jobs that had expired", expired)
            if removed := janitor.collect(store):
                log.info("Removed %d files of deleted things and of lost attempts", removed)
