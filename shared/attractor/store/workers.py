"""Which workers are alive. Each renews its own entry, which lapses when it falls silent."""

from collections.abc import Iterable

from attractor.plan.work import SMALL_BYTES, check_memory
from attractor.records.worker import Worker
from attractor.store.connection import PREFIX, Redis


class Workers:
    def __init__(self, redis: Redis, lease: float):
        self._redis, self._lease_ms = redis, int(lease * 1000)

    def announce(self, worker: Worker) -> None:
        with self._redis.pipeline() as changes:
            changes.set(f"{PREFIX}worker:{worker.id}", worker.model_dump_json(), px=self._lease_ms)
            changes.sadd(f"{PREFIX}workers", worker.id)
            changes.execute()

    def withdraw(self, worker_id: str) -> None:
        self._redis.delete(f"{PREFIX}worker:{worker_id}")

    def alive(self) -> list[Worker]:
        ids = sorted(self._redis.smembers(f"{PREFIX}workers"))
        entries = self._redis.mget([f"{PREFIX}worker:{worker_id}" for worker_id in ids]) if ids else []
        if lapsed := [worker_id for worker_id, entry in zip(ids, entries, strict=True) if not entry]:
            self._redis.srem(f"{PREFIX}workers", *lapsed)
        return [Worker.model_validate_json(entry) for entry in entries if entry]

    def lanes(self) -> set[str]:
        """The lanes in which a live worker would take a job."""
        return {worker.lane for worker in self.alive() if not worker.fault}

    def check_room(self, needs: Iterable[tuple[str, float]]) -> None:
        """Refuses jobs, given by lane and footprint, if one is too large for every live worker of its lane.

        Where a lane has no worker yet, the one that takes the job makes this check.
        """
        large = [(lane, footprint) for lane, footprint in needs if footprint > SMALL_BYTES]
        workers = self.alive() if large else []
        for lane, footprint in large:
            if sizes := [worker.memory for worker in workers if worker.lane == lane and worker.memory]:
                check_memory(footprint, max(sizes))
