"""The job records, which are the truth. jobs.lua makes every change; this reads, and sends the messages."""

import hashlib
import itertools
import json
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any, Literal, NamedTuple, get_args

from attractor.errors import Conflict, InvalidInput, NotFound, OverQuota, QueueFull
from attractor.plan.work import IDLE_BYTES, Work
from attractor.records.base import ADMIN, FORMAT, Page, Record
from attractor.records.dataset import DatasetRecord
from attractor.records.job import Event, JobRecord, Lane, Progress, Status
from attractor.records.model import ModelRecord
from attractor.records.problem import Problem
from attractor.records.result import Result
from attractor.records.worker import Worker
from attractor.settings import Settings
from attractor.specs.base import JobSpec
from attractor.store.catalogue import as_entry
from attractor.store.connection import PREFIX, Redis, newest_first, newest_fitting
from attractor.store.queue import Queue, queue_name
from attractor.store.standing import PAUSED, explain_waits
from attractor.store.viewer import SHARED, Viewer, account_named
from attractor.store.workers import Workers

CHANGES = f"{PREFIX}changes"
LANES: tuple[Lane, ...] = get_args(Lane)

_TIMED_OUT = "The job ran past its `timeout`. Raise that, or ask for less work."
_LOST = (
    "The job's process died or fell silent in three attempts. Most often the machine ran out of memory: "
    "use fewer rows or a smaller model, and see the worker's log."
)


_SCRIPTS = ("base", "usage", "queue", "jobs", "catalogue", "access", "restore")
_ANSWER = "return cjson.encode({ reply = operations[operation](), send = to_send })"


# What a running job is to do, as queue.lua explains.
Advice = Literal["work", "yield", "spare", "pause", "move"]


class Planned(NamedTuple):
    spec: JobSpec
    lane: Lane
    work: Work = Work()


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
    owner: Viewer = Viewer()  # noqa: RUF009 - it is immutable
    fraction: float = 0  # How far the attempt before had come.


class Jobs:
    def __init__(self, redis: Redis, queue: Queue, workers: Workers, settings: Settings):
        self._redis, self._queue, self._workers, self._settings = redis, queue, workers, settings
        parts = [files(__package__).joinpath(f"{name}.lua").read_text() for name in _SCRIPTS]
        self._script = redis.register_script("\n".join([*parts, _ANSWER]))
        self._lease, self._turn = int(settings.lease * 1000), int(settings.turn * 1000)
        self._room = {"idle_bytes": IDLE_BYTES, "quick_slots": settings.quick_slots}
        self.viewer = Viewer()

    def change(self, operation: str, **arguments: Any) -> Any:
        """Run one operation of the script."""
        given = {name: value for name, value in arguments.items() if value is not None}
        answer = json.loads(self._script(args=[operation, json.dumps(given), PREFIX, self._turn]))
        for job_id, lane in answer["send"]:
            self._queue.send(job_id, lane)
        return answer["reply"]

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
        """The job that is due, and whether other jobs are in this seat. A spare process uses another's."""
        return self._claim(worker, seat=seat, spare=seat != worker.id)

    def claim(self, job_id: str, worker: Worker) -> Claim | None:
        """A queued job, out of turn."""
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
        """Queue the job again, and one of the quick lane in the cpu lane."""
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
        """Its result, and a sweep's children. The model that it saved is shared on its own.

        Stopping covers all its owner's jobs of that name, or `owner/name` would mean an older one.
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
        """Requeue the jobs of a worker that is shutting down. They count no loss."""
        self.change("hand_back", node=node)

    def delete(self, job_id: str) -> list[str]:
        """Forget a finished job, with its children, and give the keys of their files."""
        self._require_own(job_id)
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
        if jobs := self._many([job_id]):
            return jobs[0]
        raise _missing(job_id)

    def is_visible(self, job_id: str) -> bool:
        return self.viewer.is_admin or bool(self._many([job_id]))

    def _many(self, ids: list[str]) -> list[JobRecord]:
        """Those that the viewer may see. Every record passes here on its way out."""
        if not ids:
            return []
        with self._redis.pipeline(transaction=False) as reads:
            for job_id in ids:
                reads.hgetall(f"{PREFIX}job:{job_id}")
            *stored, flags = reads.smismember(SHARED, ids).execute()
        shared = set(itertools.compress(ids, flags))
        if sweeps := list({fields["parent"] for fields in stored if "parent" in fields}):
            shared.update(itertools.compress(sweeps, self._redis.smismember(SHARED, sweeps)))
        jobs = []
        for fields in filter(None, stored):
            is_shared = fields.get("parent", fields["id"]) in shared
            if self.viewer.may_see(fields.get("account", ADMIN), is_shared):
                jobs.append(_record(fields, is_shared))
        if queued := [job for job in jobs if job.status == "queued"]:
            explain_waits(
                queued, self.change("standing", ids=[job.id for job in queued]), self._workers.alive()
            )
        return jobs

    def page(
        self,
        *,
        status: Status | None = None,
        kind: str | None = None,
        parent: str | None = None,
        name: str | None = None,
        owner: str | None = None,
        cursor: str | None = None,
        limit: int = 50,
    ) -> Page[JobRecord]:
        """A sweep's children are listed only under their `parent`.

        A `name` is the viewer's own, or that of `owner`. Failing that, it may be `owner/name`.
        """
        if parent and not (parent.startswith("job_") and self.is_visible(parent)):
            return Page(items=[])
        account = account_named(self._redis, owner) if owner else None
        if name and not (account or parent):
            account = self.viewer.account

        def listed(account: str | None, name: str | None, cursor: str | None) -> list[tuple[str, str]]:
            def fit(ids: list[str]) -> list[bool]:
                """Names have no index, so this reads the specs."""
                return [
                    account in (None, its or ADMIN)
                    and (not name or bool(spec and json.loads(spec)["name"] == name))
                    for its, spec in self.fields(ids, "account", "spec")
                ]

            # A kind is a word, and so cannot spell another's index.
            scopes = [parent] if parent else [f"{kind or '*'}{end}" for end in self.viewer.scopes(account)]
            keys = [f"{PREFIX}index:{scope}:{status or '*'}" for scope in scopes if (kind or "a").isalpha()]
            if account or name:
                return newest_fitting(self._redis, keys, cursor, limit + 1, fit)
            return newest_first(self._redis, keys, cursor, limit + 1)

        found = listed(account, name, cursor)
        if name and "/" in name and not (found or owner or (cursor and listed(account, name, None))):
            owner, _, name = name.partition("/")
            found = listed(account_named(self._redis, owner), name, cursor) if name else []
        jobs = [
            job for job in self._many([job_id for job_id, _ in found[:limit]]) if kind in (None, job.kind)
        ]
        return Page(items=jobs, next=found[limit - 1][1] if len(found) > limit else None)

    def children(self, job_id: str) -> list[JobRecord]:
        return self._many(self._redis.lrange(f"{PREFIX}children:{job_id}", 0, -1))

    def events(self, job_id: str) -> list[Event]:
        if not self.is_visible(job_id):
            return []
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


def _record(stored: dict[str, str], shared: bool) -> JobRecord:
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
            "shared": shared,
            "waiting": PAUSED if "paused" in stored else None,
            "done": "finished" in stored,
            "inputs": json.loads(stored["pinned"]),
            "progress": {"fraction": stored["fraction"], "message": stored["message"]},
            "result": Result.model_validate_json(stored["result"]) if "result" in stored else None,
            "error": Problem.model_validate_json(stored["error"]) if "error" in stored else None,
        }
    )
