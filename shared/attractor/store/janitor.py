"""Removes files, and only on evidence: a recorded deletion, or an ended job that does not need them.

A file that merely lacks a record stays. recovery.py gives it one, or `attractor prune` lists it.
"""

import itertools
import time
from collections.abc import Iterator
from contextlib import suppress

from attractor.errors import StoreDown
from attractor.plan.builtin import BUILTIN
from attractor.records.dataset import DatasetRecord
from attractor.records.job import JobRecord
from attractor.records.model import ModelRecord
from attractor.store import Store, kept_uploads, ledger
from attractor.store.blobs import Blob
from attractor.store.catalogue import Shelf

GRACE = 3600  # For this many seconds, the process that wrote a file may still be using it.
# A job's tombstone expires, since the playground deletes a job at every stroke.
_JOB_TOMBSTONE_SECONDS = 30 * 24 * 3600
FOLDERS = ("models", "datasets", "results", "jobs", "scratch")


def collect(store: Store, grace: float = GRACE) -> int:
    """Removes unneeded files and returns their number. It is safe beside running jobs and other janitors."""
    blobs, before = store.blobs, time.time() - grace
    blobs.drop_drafts(before)
    rubbish = list(_rubbish(store, before))
    for key in rubbish:
        blobs.delete(key)
    expired = 1000 * (time.time() - _JOB_TOMBSTONE_SECONDS)
    for name in store.redis.zrangebyscore(ledger.DELETED, "-inf", expired):
        if not ledger.folder_of(name):
            # No file of the job is left, so dropping its tombstone cannot bring it back.
            ledger.revive(store, name)
    return len(rubbish)


def cancel_job(store: Store, job_id: str) -> JobRecord:
    """No worker will come to remove the upload of a job that never started."""
    store.jobs.cancel(job_id)
    job = store.jobs.get(job_id)
    with suppress(StoreDown):  # If this or a later removal fails, `collect` finds what is left.
        store.blobs.clear(f"scratch/{job.id}")
    return job


def delete_job(store: Store, job_id: str) -> None:
    """Its saved model stays."""
    blobs, keys = store.blobs, store.jobs.delete(job_id)
    with suppress(StoreDown):
        for key in keys:
            blobs.delete(key)
        blobs.clear(f"scratch/{job_id}")


def delete_entry[Entry: (DatasetRecord, ModelRecord)](store: Store, shelf: Shelf[Entry], name: str) -> None:
    for record in shelf.remove(name):
        with suppress(StoreDown):
            ledger.bury(store, ledger.name_of(record.key))
            if record.job and kept_uploads.is_kept(store, record.job):  # It holds the user's own files.
                delete_job(store, record.job)


def is_superseded(key: str, status: str | None, finisher: str | None) -> bool:
    """Whether the job that wrote this result, model or data set was cancelled, or kept another attempt's."""
    folder, stem = key.partition("/")[0], key.rpartition(".")[0]
    attempt = stem.rpartition({"results": ".", "models": "_"}.get(folder, "/"))[2]
    return status == "canceled" or (status == "succeeded" and attempt.isdecimal() and attempt != finisher)


def _rubbish(store: Store, before: float) -> Iterator[str]:
    deleted = set(store.redis.zrange(ledger.DELETED, 0, -1))
    blobs = itertools.chain.from_iterable(map(store.blobs.list, FOLDERS))
    while batch := list(itertools.islice(blobs, 1000)):
        jobs = store.jobs.fields((str(ledger.maker_of(blob.key)) for blob in batch), "status", "finisher")
        for blob, (status, finisher) in zip(batch, jobs, strict=True):
            if _was_deleted(store, blob, deleted) or _is_spent(store, blob, status, finisher, before):
                yield blob.key


def _was_deleted(store: Store, blob: Blob, deleted: set[str]) -> bool:
    name = ledger.name_of(blob.key)
    subject = name if ledger.folder_of(name) else ledger.maker_of(blob.key)
    # It looks twice, because a backup may be in the middle of being restored.
    is_deleted = subject in deleted and store.redis.zscore(ledger.DELETED, subject) is not None
    return is_deleted and not ledger.is_in_use(store, name)


def _is_spent(store: Store, blob: Blob, status: str | None, finisher: str | None, before: float) -> bool:
    folder, name = blob.key.partition("/")[0], ledger.name_of(blob.key)
    if folder == "scratch":
        return status in ("succeeded", "failed", "canceled") and not kept_uploads.is_kept(store, name)
    if folder == "datasets" and name.removesuffix(".safetensors") in BUILTIN:  # A copy for download.
        return blob.modified < before
    if folder == "jobs" or not is_superseded(blob.key, status, finisher):
        return False
    shelf = store.models if folder == "models" else store.datasets
    return folder == "results" or not shelf.lists(blob.key)
