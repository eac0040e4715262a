"""The job records, which are the truth. jobs.lua makes every change; this reads, and sends the messages."""

import hashlib
import itertools
import json
import secrets
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any, get_args

from attractor.errors import Conflict, InvalidInput, NotFound, QueueFull
from attractor.records.base import FORMAT, Page, Record
from attractor.records.dataset import DatasetRecord
from attractor.records.job import Event, JobRecord, Lane, Progress, Status
from attractor.records.model import ModelRecord
from attractor.records.problem import Problem
from attractor.records.result import Result
from attractor.records.worker import Worker
from attractor.settings import Settings
from attractor.specs.base import JobSpec
from attractor.store.catalogue import as_entry
from attractor.store.connection import PREFIX, Redis, newest_first
from attractor.store.queue import Queue, queue_name
from attractor.store.workers import Workers

CHANGES = f"{PREFIX}changes"
LANES: tuple[Lane, ...] = get_args(Lane)

_TIMED_OUT = "The job ran past its `timeout`. Raise that, or ask for less work."
_LOST = (
    "The job's process died or fell silent in three attempts. Most often the machine ran out of memory: "
    "use fewer rows or a smaller model, and see the worker's log."
)


_SCRIPTS = ("jobs.lua", "catalogue.lua", "restore.lua")
_ANSWER = "return cjson.encode({ reply = operations[operation](), send = to_send })"


class InputDeleted(Conflict):
    """A data set or model went between the planning of a job and its acceptance."""


class StoredJob(Record):
    """A job as Redis holds it."""

    fields: dict[str, str]
    children: list[str]


def record_key(job_id: str) -> str:
    """Of the copy of an ended job's record."""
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


class Jobs:
    def __init__(self, redis: Redis, queue: Queue, workers: Workers, settings: Settings):
        self._redis, self._queue, self._workers, self._settings = redis, queue, workers, settings
        parts = [files(__package__).joinpath(name).read_text() for name in _SCRIPTS]
        self._script = redis.register_script("\n".join([*parts, _ANSWER]))
        self._lease = int(settings.lease * 1000)

    def change(self, operation: str, **arguments: Any) -> Any:
        """Run one operation of the script."""
        given = {name: value for name, value in arguments.items() if value is not None}
        answer = json.loads(self._script(args=[operation, json.dumps(given), PREFIX]))
        for job_id, lane in answer["send"]:
            self._queue.send(job_id, lane)
        return answer["reply"]

    def submit(
        self,
        job_id: str,
        spec: JobSpec,
        lane: Lane,
        pinned: dict[str, str],
        children: Sequence[tuple[JobSpec, Lane]] = (),
        key: str | None = None,
    ) -> str:
        """Record a job and give its id, or that of the earlier job with this idempotency key."""
        most = self._settings.max_unfinished
        if len(children) >= most:
            message = f"The service holds at most {most:,} unfinished jobs. Split the sweep."
            raise InvalidInput(message, field="grid")
        job = _new_job(job_id, spec, lane)
        reply = self.change(
            "submit",
            format=FORMAT,
            job=job,
            children=[_new_job(new_id(), *child) for child in children],
            pinned=json.dumps(pinned),
            key=key and _digest(key),
            fingerprint=key and _digest(job["spec"]),
            most=most,
        )
        if reply.get("refused") == "key":
            if getattr(spec, "uploads", None):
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

    def keyed(self, key: str, spec: JobSpec) -> str | None:
        """The job that this idempotency key and spec have already made."""
        job_id, fingerprint = self._redis.hmget(f"{PREFIX}key:{_digest(key)}", "id", "fingerprint")
        return job_id if fingerprint == _digest(spec.model_dump_json()) and self.field(job_id, "id") else None

    def claim(self, job_id: str, worker: Worker) -> Claim | None:
        reply = self.change(
            "claim",
            id=job_id,
            claim=secrets.token_hex(8),
            lane=worker.lane,
            node=worker.node,
            threads=worker.threads,
            lease=self._lease,
        )
        if not reply:
            return None
        spec, pinned = json.loads(reply["spec"]), json.loads(reply["pinned"])
        return Claim(
            job_id, reply["attempt"], reply["kind"], spec, pinned, reply["threads"], reply["age"] / 1000
        )

    def _fenced(self, operation: str, claim: Claim, **arguments: Any) -> bool:
        return bool(
            self.change(operation, id=claim.id, attempt=claim.attempt, lease=self._lease, **arguments)
        )

    def beat(self, claim: Claim, progress: Progress | None = None, *, waiting: bool = False) -> bool:
        """Renew the lease. False means stop: the job was cancelled, timed out or given to another.

        While the job is `waiting` for a store, the time does not count against its timeout.
        """
        return self._fenced("beat", claim, waiting=waiting, **(dict(progress) if progress else {}))

    def checkpoint(self, claim: Claim, name: str, key: str) -> bool:
        return self._fenced("checkpoint", claim, name=name, key=key)

    def succeed(
        self, claim: Claim, result: Result, bundle: str | None, made: Iterable[DatasetRecord | ModelRecord]
    ) -> bool:
        """Name the attempt's files, and enter what it made in the catalogue, in one step."""
        entries = [as_entry(record) for record in made]
        return self._fenced("finish", claim, result=result.model_dump_json(), bundle=bundle, entries=entries)

    def fail(self, claim: Claim, problem: Problem) -> bool:
        return self._fenced("finish", claim, error=problem.model_dump_json(), entries=[])

    def move_to_cpu(self, claim: Claim) -> bool:
        """Start the job afresh in the cpu lane, if it was `auto` that sent it to a GPU."""
        return self._fenced("move_to_cpu", claim)

    def cancel(self, job_id: str) -> None:
        self.change("cancel", id=job_id)

    def hand_back(self, node: str) -> None:
        """Requeue the jobs of a worker that is shutting down. They count no loss."""
        self.change("hand_back", node=node)

    def delete(self, job_id: str) -> list[str]:
        """Forget a finished job, with its children, and give the keys of their files."""
        reply = self.change("delete", id=job_id)
        match reply.get("refused"):
            case "missing":
                raise _missing(job_id)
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
        """False if Redis lacks nothing of it, or if it was deleted. A sweep comes after its children."""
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

    def field(self, job_id: str, name: str) -> str | None:
        value: str | None = self._redis.hget(f"{PREFIX}job:{job_id}", name)
        return value

    def fields(self, ids: Iterable[str], *names: str) -> list[list[str | None]]:
        with self._redis.pipeline(transaction=False) as reads:
            for job_id in ids:
                reads.hmget(f"{PREFIX}job:{job_id}", *names)
            return list(reads.execute())

    def get(self, job_id: str) -> JobRecord:
        if stored := self._redis.hgetall(f"{PREFIX}job:{job_id}"):
            return self._records([stored])[0]
        raise _missing(job_id)

    def _many(self, ids: Iterable[str]) -> list[JobRecord]:
        with self._redis.pipeline(transaction=False) as reads:
            for job_id in ids:
                reads.hgetall(f"{PREFIX}job:{job_id}")
            return self._records([stored for stored in reads.execute() if stored])

    def _records(self, stored: list[dict[str, str]]) -> list[JobRecord]:
        jobs = [_record(fields) for fields in stored]
        queued = [job for job in jobs if job.status == "queued"]
        alive = self._workers.lanes() if queued else set()
        for job in queued:
            if job.lane not in alive:
                job.waiting = job.progress.message = (
                    f"No live worker takes the {job.lane} lane. The job will wait for one: "
                    f"`attractor worker --lane {job.lane}` starts it."
                )
        return jobs

    def page(
        self,
        *,
        status: Status | None = None,
        kind: str | None = None,
        parent: str | None = None,
        name: str | None = None,
        cursor: str | None = None,
        limit: int = 50,
    ) -> Page[JobRecord]:
        """A sweep's children are listed only under their `parent`."""
        index = f"{PREFIX}index:{parent or kind or '*'}:{status or '*'}"
        if name:
            found = list(itertools.islice(self._named(index, cursor, name), limit + 1))
        else:
            found = newest_first(self._redis, index, cursor, limit + 1)
        jobs = [job for job in self._many(job_id for job_id, _ in found[:limit]) if kind in (None, job.kind)]
        return Page(items=jobs, next=found[limit - 1][1] if len(found) > limit else None)

    def _named(self, index: str, cursor: str | None, name: str) -> Iterator[tuple[str, str]]:
        """Names have no index, so this reads the specs."""
        while batch := newest_first(self._redis, index, cursor, 1000):
            specs = self.fields((job_id for job_id, _ in batch), "spec")
            for entry, (spec,) in zip(batch, specs, strict=True):
                if spec and json.loads(spec)["name"] == name:
                    yield entry
            cursor = batch[-1][1]

    def children(self, job_id: str) -> list[JobRecord]:
        return self._many(self._redis.lrange(f"{PREFIX}children:{job_id}", 0, -1))

    def events(self, job_id: str) -> list[Event]:
        return [Event.model_validate_json(e) for e in self._redis.lrange(f"{PREFIX}events:{job_id}", 0, -1)]

    def unfinished(self) -> list[str]:
        return list(self._redis.smembers(f"{PREFIX}unfinished"))

    def ids(self) -> set[str]:
        """Of every job, with the children of sweeps."""
        start = f"{PREFIX}job:"
        return {key.removeprefix(start) for key in self._redis.scan_iter(f"{start}*", count=5000)}

    def inputs(self, ids: Iterable[str]) -> set[str]:
        """The ids of the data sets and models that these jobs use."""
        entries = (json.loads(pinned).values() for (pinned,) in self.fields(ids, "pinned") if pinned)
        return {entry.partition(".")[0] for entry in itertools.chain.from_iterable(entries)}

    def counts(self) -> dict[str, Any]:
        """Jobs now queued by lane and now running, and all that have ended, by kind and status."""
        return {
            "queued": {lane: self._redis.zcard(f"{PREFIX}sent:{lane}") for lane in LANES},
            "running": self._redis.zcard(f"{PREFIX}leases"),
            "unfinished": self._redis.scard(f"{PREFIX}unfinished"),
            "ended": self._redis.hgetall(f"{PREFIX}totals"),
            "losses": int(self._redis.get(f"{PREFIX}losses") or 0),
        }


def _missing(job_id: str) -> NotFound:
    return NotFound(f"There is no job {job_id!r}. `attractor jobs` lists them.")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _new_job(job_id: str, spec: JobSpec, lane: Lane) -> dict[str, Any]:
    return {
        "id": job_id,
        "kind": spec.kind,
        "spec": spec.model_dump_json(),
        "lane": lane,
        "timeout": int(spec.timeout * 1000),
        "movable": lane == "gpu" and spec.device == "auto",
    }


def _record(stored: dict[str, str]) -> JobRecord:
    times = {
        name: datetime.fromtimestamp(int(stored[name]) / 1000, UTC)
        for name in ("created", "started", "finished")
        if name in stored
    }
    return JobRecord.model_validate(
        {
            **stored,
            **times,
            "spec": json.loads(stored["spec"]),
            "done": "finished" in stored,
            "inputs": json.loads(stored["pinned"]),
            "progress": {"fraction": stored["fraction"], "message": stored["message"]},
            "result": Result.model_validate_json(stored["result"]) if "result" in stored else None,
            "error": Problem.model_validate_json(stored["error"]) if "error" in stored else None,
        }
    )
