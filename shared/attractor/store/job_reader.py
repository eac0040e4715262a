"""Reads the job records in Redis, as far as the viewer may see them. `jobs.py` changes them."""

import itertools
import json
from collections.abc import Iterable
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any, get_args

from attractor.errors import NotFound
from attractor.records.base import ADMIN, Page
from attractor.records.job import Event, JobRecord, Lane, Status
from attractor.records.problem import Problem
from attractor.records.result import Result
from attractor.settings import Settings
from attractor.store.connection import PREFIX, Redis, newest_first, newest_fitting
from attractor.store.queue import Queue
from attractor.store.standing import PAUSED, explain_waits
from attractor.store.viewer import SHARED, Viewer, account_named
from attractor.store.workers import Workers

LANES: tuple[Lane, ...] = get_args(Lane)

_SCRIPTS = ("base", "usage", "queue", "jobs", "catalogue", "access", "restore")
_ANSWER = "return cjson.encode({ reply = operations[operation](), send = to_send })"


class JobReader:
    def __init__(self, redis: Redis, queue: Queue, workers: Workers, settings: Settings):
        self._redis, self._queue, self._workers, self._settings = redis, queue, workers, settings
        parts = [files(__package__).joinpath(f"{name}.lua").read_text() for name in _SCRIPTS]
        self._script = redis.register_script("\n".join([*parts, _ANSWER]))
        self._turn = int(settings.turn * 1000)
        self.viewer = Viewer()

    def change(self, operation: str, **arguments: Any) -> Any:
        """Run one operation of the script."""
        given = {name: value for name, value in arguments.items() if value is not None}
        answer = json.loads(self._script(args=[operation, json.dumps(given), PREFIX, self._turn]))
        for job_id, lane in answer["send"]:
            self._queue.send(job_id, lane)
        return answer["reply"]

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
        raise no_such_job(job_id)

    def is_visible(self, job_id: str) -> bool:
        return self.viewer.is_admin or bool(self._many([job_id]))

    def _many(self, ids: list[str]) -> list[JobRecord]:
        """Reads the jobs that the viewer may see. Every job that leaves the store passes through here."""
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

            # Only a kind made of letters is looked up, so that it cannot spell the key of another user's
            # index.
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
        """The ids of all jobs, including the children of sweeps."""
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


def no_such_job(job_id: str) -> NotFound:
    return NotFound(f"There is no job {job_id!r}. `attractor jobs` lists them.")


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
