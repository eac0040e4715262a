"""Saves long training now and then, so that a retry goes on from there."""

import hashlib
import logging
import time
from collections.abc import Callable

import safetensors.torch
from redis import RedisError

from attractor.checksums import Damaged
from attractor.errors import NotFound
from attractor.store import Store
from attractor.store.jobs import Claim
from attractor_models.model_files import save_state
from attractor_models.run import State
from attractor_worker.runtime.lease import GaveWay, Lease, Stopped

log = logging.getLogger(__name__)


class StoredCheckpoints:
    """The clock chooses only when to save. What a job computes does not depend on it."""

    def __init__(self, store: Store, claim: Claim, lease: Lease):
        self._store, self._claim, self._lease = store, claim, lease
        self._last, self._count = time.monotonic(), 0
        self.resumed = False

    @property
    def may_exist(self) -> bool:
        return self._count > 0 or self._claim.attempt > 1

    def _key(self, name: str) -> str | None:
        return self._store.jobs.field(self._claim.id, f"checkpoint:{name}")

    def restore(self, name: str) -> State | None:
        if self._claim.attempt == 1 or not (key := self._key(name)):
            return None
        try:
            state = safetensors.torch.load(self._store.file(key).read_bytes())
        except (Damaged, NotFound) as error:
            log.warning("job=%s starts %s afresh: %s", self._claim.id, name or "its work", error)
            return None
        log.info("job=%s resumes %s from a checkpoint", self._claim.id, name or "its work")
        self.resumed = True
        return state

    def offer(self, name: str, state: Callable[[], State]) -> None:
        is_last = self._lease.should_yield
        if not is_last and time.monotonic() - self._last < self._store.settings.checkpoint_interval:
            return
        self._count += 1
        stage = hashlib.sha256(name.encode()).hexdigest()[:12]
        key = f"scratch/{self._claim.id}/{stage}.{self._claim.attempt}.{self._count}.safetensors"
        try:
            blobs, previous = self._store.blobs, self._key(name)
            with blobs.write(key) as path:
                save_state(state(), path)
            if not self._store.jobs.checkpoint(self._claim, name, key):
                blobs.delete(key)
                raise Stopped
            if previous:
                blobs.delete(previous)
            if is_last:
                raise GaveWay
        except RedisError as error:  # Training can go on without this checkpoint.
            log.warning("job=%s skipped a checkpoint: %s", self._claim.id, error)
        self._last = time.monotonic()
