"""Removing a user, and letting old jobs expire."""

import time
from contextlib import suppress
from datetime import UTC, datetime

from attractor.errors import Conflict, NotFound
from attractor.store import Store, janitor
from attractor.store.accounts import Account
from attractor.store.connection import PREFIX

_BATCH = 500


def remove_user(store: Store, name: str, *, delete_work: bool = False) -> None:
    """Access ends first, so that nothing new arrives while the rest is cleared."""

    def close(account: Account) -> None:
        account.revoke_all()
        account.removed = account.removed or datetime.now(UTC)

    account, _ = store.accounts.update(store.accounts.get(name).id, close)
    unfinished = list(store.redis.smembers(f"{PREFIX}unfinished@{account.id}"))
    for job_id, (parent,) in zip(unfinished, store.jobs.fields(unfinished, "parent"), strict=True):
        if not parent:
            janitor.cancel_job(store, job_id)
    if delete_work:
        for job_id in store.redis.zrange(f"{PREFIX}index:*@{account.id}:*", 0, -1):
            janitor.delete_job(store, job_id)
        for data in list(store.datasets.of(account.id)):
            janitor.delete_entry(store, store.datasets, data.entry)
        for model in list(store.models.of(account.id)):
            janitor.delete_entry(store, store.models, model.entry)


def expire_jobs(store: Store, days: float) -> int:
    """Deletes the jobs that ended so long ago and are not shared. Gives their number."""
    before, count, after = 1000 * (time.time() - days * 86_400), 0, 0.0
    index = f"{PREFIX}index:*:*"
    while batch := store.redis.zrangebyscore(index, f"({after}", "+inf", 0, _BATCH, withscores=True):
        ids, after = [job_id for job_id, _ in batch], batch[-1][1]
        times = store.jobs.fields(ids, "finished")
        for job_id in (
            each for each, (ended,) in zip(ids, times, strict=True) if ended and int(ended) < before
        ):
            with suppress(NotFound, Conflict):
                if not store.jobs.get(job_id).shared:
                    janitor.delete_job(store, job_id)
                    count += 1
    return count
