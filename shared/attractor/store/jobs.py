"""The changes in a job's life, from submitting to deleting it. Each is one operation of jobs.lua."""

import hashlib
import json
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from attractor.errors import Conflict, InvalidInput, OverQuota, QueueFull
from attractor.plan.work import IDLE_BYTES, Work
from attractor.records.base import FORMAT, Record
from attractor.records.dataset import DatasetRecord
from attractor.records.job import JobRecord, Lane, Progress
from attractor.records.model import ModelRecord
from attractor.records.problem import Problem
from attractor.records.result import Result
from attractor.records.worker import Worker
from attractor.settings import Settings
from attractor.specs.base import JobSpec
from attractor.store.catalogue import as_entry
from attractor.store.connection import PREFIX, Redis
from attractor.store.job_reader import LANES, JobReader, no_such_job
from attractor.store.queue import Queue, queue_name
from attractor.store.viewer import Viewer
from attractor.store.workers import Workers

CHANGES = f"{PREFIX}changes"
_TIMED_OUT = "The job ran past its `timeout`. Raise that, or ask for less work."
_LOST = (
    "The job's process died or fell silent in three attempts. Most often the machine ran out of memory: "
    "use fewer rows or a smaller model, and see the worker's log."
)


# What a running job is to do, as queue.lua explains.
Advice = Literal["work", "yield", "spare", "pause", "move"]


class Planned(NamedTuple):
    spec: JobSpec
    lane: Lane
    work: Work = Work()


class InputDeleted(Conflict):
    """A data set or model was deleted between the planning of a job and its acceptance."""


class StoredJob(Record):
    """A job as Redis holds it."""

    fields: dict[str, str]
    children: list[str]


def record_key(job_id: str) -> str:
    """The blob store's key for the copy of an ended job's record."""
    return f"jobs/{job_id}.json.gz"


def new_id() -> str:
    return f"job_{secrets.token_hex(8)}"


@dataclass(frozen=True)
class Claim:
    """The right to run a job, until its attempt number is no longer the newest."""

    id: str
    attempt: int
    kind: str
    spec: dict[str, Any]
    pinned: dict[str, str]
    threads: int
    age: float = 0  # Seconds since the job was accepted.
    owner: Viewer = Viewer()  # noqa: RUF009 - it is immutable
    fraction: float = 0  # How far the attempt before had come.


class Jobs(JobReader):
    def __init__(self, redis: Redis, queue: Queue, workers: Workers, settings: Settings):
        super().__init__(redis, queue, workers, settings)
        self._lease = int(settings.lease * 1000)
        self._room = {"idle_bytes": IDLE_BYTES, "quick_slots": settings.quick_slots}

    def submit(
        self,
        job_id: str,
        planned: Planned,
        pinned: dict[str, str],
        children: Sequence[Planned] = (),
        key: str | None = None,
        most_own: int | None = None,
    ) -> str:
        """Record a job and give its id, or that of the earlier job with this idempotency key."""
        most = self._settings.max_unfinished
        if len(children) >= most:
            message = f"The service holds at most {most:,} unfinished jobs. Split the sweep."
            raise InvalidInput(message, field="grid")
        job = _new_job(job_id, *planned)
        reply = self.change(
            "submit",
            format=FORMAT,
            job=job,
            children=[_new_job(new_id(), *child) for child in children],
            pinned=json.dumps(pinned),
            key=key and self._own_key(key),
            fingerprint=key and _digest(job["spec"]),
            most=most,
            most_own=most_own,
            owner=self.viewer.name,
            account=self.viewer.account,
        )
        if reply.get("refused") == "quota":
            raise OverQuota(
                f"You have {reply['own']:,} unfinished jobs, this would add {1 + len(children):,}, and your "
                f"quota is {most_own:,}. Wait, cancel some with `attractor cancel`, or split a sweep."
            )
        if reply.get("refused") == "key":
            if getattr(planned.spec, "uploads", None):
                message = "It was used with other files or another spec. Use a new key."
                raise Conflict(message, field="Idempotency-Key")
            raise InvalidInput("It was used with another spec. Use a new key.", field="Idempotency-Key")
        if reply.get("refused") == "inputs":
            raise InputDeleted(
                "A data set or model that the job uses has just been deleted. Submit it again."
            )
        if reply.get("refused") == "full":
            raise QueueFull(
                f"The service already holds its limit of {most:,} unfinished jobs. Try again soon."
            )
        return str(reply["id"])

    def _own_key(self, key: str) -> str:
        return _digest(key) if self.viewer.is_admin else f"{self.viewer.account}:{_digest(key)}"

    def keyed(self, key: str, spec: JobSpec) -> str | None:
        """The job that this idempotency key and spec have already made."""
        job_id, fingerprint = self._redis.hmget(f"{PREFIX}key:{self._own_key(key)}", "id", "fingerprint")
        return job_id if fingerprint == _digest(spec.model_dump_json()) and self.field(job_id, "id") else None

    def claim_next(self, worker: Worker, seat: str) -> tuple[Claim | None, bool]:
        """Claims the next job, and says whether other jobs occupy this seat.

        A seat is one slot's share of the machine. A spare process runs in the seat of the slot that started
        it.
        """
        return self._claim(worker, seat=seat, spare=seat != worker.id)

    def claim(self, job_id: str, worker: Worker) -> Claim | None:
        """Claims one particular queued job, regardless of its place in the queue."""
        return self._claim(worker, seat=worker.id, id=job_id)[0]

    def _claim(self, worker: Worker, **which: Any) -> tuple[Claim | None, bool]:
        reply = self.change(
            "claim",
            claim=secrets.token_hex(8),
            **worker.model_dump(include={"lane", "node", "host", "threads"}),
            memory=worker.memory or 0,
            **self._room,
            lease=self._lease,
            **which,
        )
        if "id" not in reply:
            return None, bool(reply and reply["crowded"])
        return Claim(
            **{name: reply[name] for name in ("id", "attempt", "kind", "threads", "fraction")},
            spec=json.loads(reply["spec"]),
            pinned=json.loads(reply["pinned"]),
            age=reply["age"] / 1000,
            owner=Viewer(reply["owner"], reply["account"]),
        ), False

    def _fenced(self, operation: str, claim: Claim, **arguments: Any) -> Any:
        return self.change(operation, id=claim.id, attempt=claim.attempt, lease=self._lease, **arguments)

    def beat(
        self, claim: Claim, progress: Progress | None = None, *, waiting: bool = False, busy: float = 0
    ) -> Advice | None:
        """Renew the lease. None means stop: the job was cancelled, timed out or given to another.

        While the job is `waiting`, for a store or for its turn, the time does not count. `busy` is the
        seconds for which this attempt has computed.
        """
        given = {"waiting": waiting, "busy": 1000 * busy, **self._room, **dict(progress or {})}
        return self._fenced("beat", claim, **given) or None

    def give_way(self, claim: Claim) -> bool:
        """Puts the job back in the queue. A job of the quick lane moves to the cpu lane."""
        return bool(self._fenced("give_way", claim))

    def checkpoint(self, claim: Claim, name: str, key: str) -> bool:
        return bool(self._fenced("checkpoint", claim, name=name, key=key))

    def succeed(
        self,
        claim: Claim,
        result: Result,
        bundle: str | None,
        made: Iterable[DatasetRecord | ModelRecord],
        sizes: Mapping[str, int] | None = None,
    ) -> bool:
        """Name the attempt's files, and enter what it made in the catalogue, in one step.

        `sizes` has the bytes of those files, by their keys.
        """
        sizes = sizes or {}
        entries = [as_entry(record, sizes.get(record.key)) for record in made]
        return bool(
            self._fenced(
                "finish",
                claim,
                result=result.model_dump_json(),
                bundle=bundle,
                bundle_bytes=sizes.get(bundle or ""),
                entries=entries,
            )
        )

    def fail(self, claim: Claim, problem: Problem) -> bool:
        return bool(self._fenced("finish", claim, error=problem.model_dump_json(), entries=[]))

    def move_to_cpu(self, claim: Claim) -> bool:
        """Start the job afresh in the cpu lane, if it was `auto` that sent it to a GPU."""
        return bool(self._fenced("move_to_cpu", claim))

    def _require_own(self, job_id: str) -> None:
        if not self.viewer.is_admin:
            self.viewer.require_own(self.get(job_id).account, "job")

    def share(self, job_id: str, shared: bool) -> JobRecord:
        """Shares the job's result, and a sweep's children. A saved model must be shared separately.

        To stop sharing covers all the owner's jobs of that name, or `owner/name` would mean an older one.
        """
        self._require_own(job_id)
        job = self.get(job_id)
        if job.parent:
            raise Conflict("This job belongs to a sweep. Share the sweep.")
        for subject in {job_id, *([] if shared else self._shared_namesakes(job))}:
            self.change("share", subject=subject, shared=shared)
        return self.get(job_id)

    def _shared_namesakes(self, job: JobRecord) -> list[str]:
        ids = self._redis.zrange(f"{PREFIX}index:*@shared:*", 0, -1) if job.name else []
        return [each.id for each in self._many(ids) if (each.account, each.name) == (job.account, job.name)]

    def cancel(self, job_id: str) -> None:
        self._require_own(job_id)
        self.change("cancel", id=job_id)

    def hand_back(self, node: str) -> None:
        """Requeue the jobs of a worker that is shutting down. This does not count as a lost attempt."""
        self.change("hand_back", node=node)

    def delete(self, job_id: str) -> list[str]:
        """Forget a finished job, with its children, and give the keys of their files."""
        self._require_own(job_id)
        reply = self.change("delete", id=job_id)
        match reply.get("refused"):
            case "missing":
                raise no_such_job(job_id)
            case "child":
                raise Conflict("This job belongs to a sweep. Delete the sweep.")
            case "unfinished":
                raise Conflict("This job has not finished. Cancel it first.")
        return [*reply["bundles"], *map(record_key, reply["saved"])]

    def export(self, job_id: str) -> StoredJob | None:
        with self._redis.pipeline() as reads:
            reads.hgetall(f"{PREFIX}job:{job_id}").lrange(f"{PREFIX}children:{job_id}", 0, -1)
            fields, children = reads.execute()
        return StoredJob(fields=fields, children=children) if fields else None

    def restore(self, job: StoredJob) -> bool:
        """Puts a job back, and says whether it was missing and not deleted.

        Restore children before a sweep.
        """
        return bool(self.change("restore", fields=job.fields, children=job.children))

    def reap(self, *, leases: bool) -> None:
        """Fail jobs past their timeout, requeue lost ones, and send lost messages again."""
        self.change(
            "reap",
            leases=leases,
            no_gpu=leases and "gpu" not in self._workers.lanes(),
            queues={lane: queue_name(lane) for lane in LANES},
            timed_out=Problem.named("timed-out", 504, _TIMED_OUT).model_dump_json(),
            lost=Problem.named("worker-lost", 500, _LOST).model_dump_json(),
        )


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def upload_bytes(spec: JobSpec) -> int:
    return sum(upload.size for upload in getattr(spec, "uploads", {}).values())


def _new_job(job_id: str, spec: JobSpec, lane: Lane, work: Work) -> dict[str, Any]:
    return {
        "id": job_id,
        "kind": spec.kind,
        "spec": spec.model_dump_json(),
        "lane": lane,
        "timeout": int(spec.timeout * 1000),
        "estimate": int(1000 * work.seconds),
        "footprint": int(work.footprint),
        "upload_bytes": upload_bytes(spec),
        "keeps_upload": getattr(spec, "keep_upload", False),
        "movable": lane == "gpu" and spec.device == "auto",
    }
