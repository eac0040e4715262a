"""Copies records to the blob store, so that the files alone are enough to rebuild Redis.

    jobs/JOB.json.gz   the record of an ended job      deleted/NAME   a tombstone for a job or a file

Accounts and shares have a copy too (access_copy.py). Models and data sets need nothing here, since their
files carry their records. The script notes what is due, and the API writes it a moment later, so that no job
waits for it.
"""

import gzip
import zlib
from pathlib import Path

from attractor.checksums import Damaged
from attractor.store import Store, access_copy, files
from attractor.store.connection import PREFIX
from attractor.store.jobs import StoredJob, record_key

UNSAVED, DELETED, UNBURIED = (f"{PREFIX}{name}" for name in ("unsaved", "deleted", "unburied"))


def write_due(store: Store, most: int) -> int:
    """Writes up to `most` records and as many tombstones, and returns the number written."""
    access_copy.save_if_due(store)
    ended, deleted = (store.redis.srandmember(due, most) for due in (UNSAVED, UNBURIED))
    for job_id in ended:
        _save(store, job_id)
    for name in deleted:
        bury(store, name)
    return len(ended) + len(deleted)


def _save(store: Store, job_id: str) -> None:
    if (job := store.jobs.export(job_id)) and "finished" in job.fields:
        with store.blobs.write(record_key(job_id)) as path:
            path.write_bytes(gzip.compress(job.model_dump_json().encode(), compresslevel=1))
    store.redis.srem(UNSAVED, job_id)


def load(store: Store, job_id: str) -> StoredJob:
    def read(path: Path) -> StoredJob:
        try:
            return StoredJob.model_validate_json(gzip.decompress(path.read_bytes()))
        except (gzip.BadGzipFile, zlib.error, EOFError, ValueError):
            raise Damaged(path, "its content does not match its checksum") from None

    return files.read(store.blobs, record_key(job_id), read)


def bury(store: Store, name: str) -> None:
    """Write the tombstone of something that the script has deleted, and remove a file that it stands for."""
    blobs = store.blobs
    if store.redis.zscore(DELETED, name) is not None:
        with blobs.write(tombstone_key(name)) as path:
            path.touch()
        if (folder := folder_of(name)) and not is_in_use(store, name):
            blobs.delete(f"{folder}/{name}")
    store.redis.srem(UNBURIED, name)


def revive(store: Store, name: str) -> None:
    """Take a deletion back, so that a backup can be restored."""
    if store.redis.zscore(DELETED, name) is not None:
        store.redis.srem(UNBURIED, name)
        store.blobs.delete(tombstone_key(name))
        store.redis.zrem(DELETED, name)


def is_in_use(store: Store, name: str) -> bool:
    """Whether this file belongs to a data set that an unfinished job uses.

    A set that was added again has a new file, but a job may have been about to open the old one.
    """
    return folder_of(name) == "datasets" and name.partition(".")[0] in store.jobs.inputs(
        store.jobs.unfinished()
    )


def tombstone_key(name: str) -> str:
    return f"deleted/{name}"


def folder_of(name: str) -> str | None:
    """The folder that holds a model's or a data set's file. A job's id has none."""
    return {"model": "models", "data": "datasets"}.get(name.partition("_")[0])


def name_of(key: str) -> str:
    """The part of a key after its folder: a file's name, or the job of a scratch file."""
    return key.split("/")[1]


def maker_of(key: str) -> str | None:
    """The job that wrote this file. A data set of format 1 does not say."""
    folder, parts = key.partition("/")[0], name_of(key).split(".")
    if folder == "models":
        return "job_" + parts[0].removeprefix("model_").partition("_")[0]
    return next((part for part in parts if part.startswith("job_")), None)
