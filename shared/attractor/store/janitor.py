"""Removes files that nothing refers to: those of lost attempts, ended jobs and deleted entries."""

import itertools
import time
from collections.abc import Iterator

from attractor.errors import Conflict
from attractor.plan.lookup import Entry
from attractor.records.job import JobRecord
from attractor.store import Store
from attractor.store.blobs import Blob
from attractor.store.catalogue import Shelf

# An upload is written before its job exists, and a draft before it has a key.
GRACE = 3600


def collect(store: Store, grace: float = GRACE) -> int:
    """Safe beside running jobs and other janitors. Gives the number of files removed."""
    blobs, before = store.blobs, time.time() - grace
    blobs.drop_drafts(before)
    rubbish = [*_of_jobs(store, before), *_of_entries(store, "models"), *_of_entries(store, "datasets")]
    for key in rubbish:
        blobs.delete(key)
    return len(rubbish)


def cancel_job(store: Store, job_id: str) -> JobRecord:
    """No worker will come to remove the upload of a job that never started."""
    store.jobs.cancel(job_id)
    job = store.jobs.get(job_id)
    store.blobs.clear(f"scratch/{job.id}")
    return job


def delete_job(store: Store, job_id: str) -> None:
    """Its saved model stays."""
    blobs = store.blobs
    for key in store.jobs.delete(job_id):
        blobs.delete(key)
    blobs.clear(f"scratch/{job_id}")


def delete_entry(store: Store, shelf: Shelf[Entry], name: str) -> None:
    record = shelf.get(name)
    ids = store.jobs.unfinished()
    for job_id, (pinned,) in zip(ids, store.jobs.fields(ids, "pinned"), strict=True):
        if f'"{record.id}"' in (pinned or ""):
            raise Conflict(f"The unfinished job {job_id} uses {name!r}. Wait for it, or cancel it.")
    shelf.remove(name)
    if not _may_be_made(store, record.key) and not shelf.find(record.id):
        store.blobs.delete(record.key)


def _of_jobs(store: Store, before: float) -> Iterator[str]:
    blobs = itertools.chain(store.blobs.list("results"), store.blobs.list("scratch"))
    while batch := list(itertools.islice(blobs, 1000)):
        jobs = store.jobs.fields((_owner(blob) for blob in batch), "id", "finished", "bundle")
        for blob, (known, finished, bundle) in zip(batch, jobs, strict=True):
            if (finished and blob.key != bundle) or (not known and blob.modified < before):
                yield blob.key


def _of_entries(store: Store, folder: str) -> Iterator[str]:
    shelf = store.models if folder == "models" else store.datasets
    for blob in store.blobs.list(folder):
        # The last look comes after the jobs', or a finish between the two would go unseen.
        if (
            not shelf.find(_owner(blob))
            and not _may_be_made(store, blob.key)
            and not shelf.find(_owner(blob))
        ):
            yield blob.key


def _may_be_made(store: Store, key: str) -> bool:
    """Whether an unfinished job may be about to enter this file in the catalogue."""
    folder, name = key.split("/")
    if folder == "models":
        ((known, finished),) = store.jobs.fields([f"job_{name.split('_')[1]}"], "id", "finished")
        return bool(known and not finished)
    return any(store.jobs.page(kind="import", status=s, limit=1).items for s in ("queued", "running"))


def _owner(blob: Blob) -> str:
    return blob.key.split("/")[1].split(".")[0]
