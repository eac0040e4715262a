"""What each user stores and runs, and the quotas on it. usage.lua keeps the counts."""

import itertools
import time
from collections.abc import Sequence

from rich.filesize import decimal

from attractor.errors import OverQuota
from attractor.records.base import ADMIN
from attractor.records.problem import Problem
from attractor.records.user import Quota, Usage, User
from attractor.settings import Settings
from attractor.store import Store, ledger
from attractor.store.accounts import ADMINISTRATOR
from attractor.store.connection import PREFIX

RECOUNTED = f"{PREFIX}recounted"
_DAYS, _HOUR_MS = 7, 3_600_000
_OR_ASK = "or ask the administrator for a larger quota"


def quota_of(user: User, settings: Settings) -> Quota:
    if user.id == ADMIN:
        return Quota()
    usual = {"bytes": settings.quota_bytes, "jobs": settings.quota_jobs, "hours": settings.quota_hours}
    return Quota.model_validate(usual | user.quota.model_dump(exclude_none=True))


def of(store: Store, users: Sequence[User]) -> list[Usage]:
    """Each user's usage. The administrator's counts include everyone's, which `of_everyone` subtracts."""
    today = int(time.time() // 86_400)
    with store.redis.pipeline(transaction=False) as reads:
        for user in users:
            scope = "" if user.id == ADMIN else f"@{user.id}"
            reads.hget(f"{PREFIX}stored", user.id)
            reads.hmget(f"{PREFIX}ran:{user.id}", "all", *range(today - _DAYS + 1, today + 1))
            reads.scard(f"{PREFIX}unfinished{scope}")
            for index in (f"index:*{scope}:*", f"dataset-order{scope}", f"model-order{scope}"):
                reads.zcard(PREFIX + index)
        answers = itertools.batched(reads.execute(), 6)
    return [
        Usage(
            **user.model_dump(include=User.model_fields.keys() - {"quota"}),
            quota=quota_of(user, store.settings),
            stored_bytes=int(stored or 0),
            recent_hours=sum(int(each or 0) for each in days) / _HOUR_MS,
            total_hours=int(total or 0) / _HOUR_MS,
            unfinished_jobs=unfinished,
            jobs=jobs,
            datasets=datasets,
            models=models,
        )
        for user, (stored, (total, *days), unfinished, jobs, datasets, models) in zip(
            users, answers, strict=True
        )
    ]


def of_everyone(store: Store) -> list[Usage]:
    """Everyone's usage, with the administrator first. A removed user is listed while any work is kept."""
    admin, *users = of(store, [ADMINISTRATOR, *store.accounts.all(removed=True)])
    for count in ("unfinished_jobs", "jobs", "datasets", "models"):
        setattr(admin, count, getattr(admin, count) - sum(getattr(user, count) for user in users))
    return [admin, *(user for user in users if not user.removed or user.jobs + user.datasets + user.models)]


def running_times(store: Store) -> dict[str, dict[str, str]]:
    """For a backup: each account's milliseconds of running time, by day and in all."""
    users = [ADMINISTRATOR, *store.accounts.all(removed=True)]
    return {user.id: store.redis.hgetall(f"{PREFIX}ran:{user.id}") for user in users}


def require_room(store: Store, adding: int = 0) -> Quota:
    """Refuses if the viewer has no running time left, or no room for so many more bytes."""
    if not (used := _own(store)):
        return Quota()
    if refusal := _out_of_time(used):
        raise refusal
    if used.quota.bytes is not None and used.stored_bytes + adding > used.quota.bytes:
        more = f", and this upload has {decimal(adding)}" if adding else ""
        raise OverQuota(
            f"You store {decimal(used.stored_bytes)} of your quota of {decimal(used.quota.bytes)}{more}. "
            f"Free {decimal(used.stored_bytes + adding - used.quota.bytes)}, {_OR_ASK}.{_largest(store)}"
        )
    return used.quota


def stop_overtime(store: Store) -> None:
    """Fails the running jobs of users who have no running time left."""
    running = store.redis.zrange(f"{PREFIX}leases", 0, -1)
    for job_id, (account, kind) in zip(running, store.jobs.fields(running, "account", "kind"), strict=True):
        user = store.accounts.by_id(account) if account and kind != "sweep" else None
        if user and (used := _own(store.seen_by(user.viewer))) and (refusal := _out_of_time(used)):
            store.jobs.change("stop", id=job_id, error=Problem.of(refusal).model_dump_json())


def recount(store: Store) -> None:
    """Takes the sizes of all files from the blob store."""
    blobs = store.blobs
    accounts = {record.key: record.account for record in [*store.datasets, *store.models]}
    files = [
        {"subject": ledger.maker_of(blob.key), "bundle": blob.key, "bytes": blob.size}
        for blob in blobs.list("results")
        if ledger.maker_of(blob.key)
    ]
    files += [
        {"subject": ledger.name_of(blob.key), "account": accounts[blob.key], "bytes": blob.size}
        for blob in itertools.chain(blobs.list("datasets"), blobs.list("models"))
        if blob.key in accounts
    ]
    for batch in itertools.batched(files, 1000):
        store.jobs.change("recount", files=batch)
    store.redis.set(RECOUNTED, 1)


def _own(store: Store) -> Usage | None:
    user = None if store.viewer.is_admin else store.accounts.by_id(store.viewer.account)
    return of(store, [user])[0] if user else None


def _out_of_time(used: Usage) -> OverQuota | None:
    if used.quota.hours is None or used.recent_hours < used.quota.hours:
        return None
    return OverQuota(
        f"Your jobs have used your quota of {used.quota.hours:g} hours of running time in {_DAYS} days. "
        f"Each day's time comes back {_DAYS} days later. Wait for that, {_OR_ASK}."
    )


def _largest(store: Store) -> str:
    commands = []
    for subject, size in store.redis.zrevrange(
        f"{PREFIX}stored:{store.viewer.account}", 0, 2, withscores=True
    ):
        folder, own_id = ledger.folder_of(subject), subject.partition(".")[0]
        if not folder:
            command, name = f"delete {store.jobs.field(subject, 'parent') or subject}", None
        elif record := (store.models if folder == "models" else store.datasets).find(own_id):
            command, name = f"{'models' if folder == 'models' else 'data'} delete {record.entry}", record.name
        else:
            continue
        commands.append(
            f"`attractor {command}` frees {decimal(int(size))}" + (f" ({name!r})" if name else "")
        )
    return f" {'; '.join(commands)}." if commands else ""
