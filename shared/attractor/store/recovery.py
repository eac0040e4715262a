"""Rebuilds from the blob store what Redis has lost: accounts, deletions, ended jobs, data sets and models."""

import logging
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from attractor import checksums
from attractor.checksums import Damaged
from attractor.errors import Conflict, NotFound
from attractor.records.dataset import UNIDENTIFIED, DatasetRecord
from attractor.records.model import ModelRecord
from attractor.store import Store, access_copy, files, installation, ledger, usage
from attractor.store.blobs import Blob
from attractor.store.catalogue import Shelf
from attractor.store.janitor import GRACE, is_superseded

log = logging.getLogger(__name__)

_UNIDENTIFIED = (
    "The record of this set was lost, and its file is of a format that carries none. Its name, column names, "
    "categories and labels are unknown, so they appear as numbers. Add the data again if you have it."
)


def recover(store: Store) -> Counter[str]:
    """Puts lost records back, and counts them by kind. It is safe beside jobs and other recoveries."""
    installation.remember(store.redis, store.settings)
    found = Counter({"accounts and shares": access_copy.recover(store)})
    found.update({"deletions": _deletions(store), "jobs": _jobs(store)})
    sets, models = {record.key for record in store.datasets}, store.models.ids()
    found["data sets"] = _entries(store, store.datasets, sets)
    found["models"] = _entries(store, store.models, {f"models/{each}.safetensors" for each in models})
    if found := +found:
        counts = ", ".join(f"{what}: {count:,}" for what, count in found.items())
        log.warning("Redis had lost records. These were rebuilt from the stored files: %s.", counts)
    if found or not store.redis.exists(usage.RECOUNTED):
        usage.recount(store)
    return found


def unidentified_name(set_id: str) -> str:
    return f"{UNIDENTIFIED}-{set_id.removeprefix('data_')[:8]}"


def _deletions(store: Store) -> int:
    blobs, known, count = store.blobs, set(store.redis.zrange(ledger.DELETED, 0, -1)), 0
    for tombstone in blobs.list("deleted"):
        if (name := ledger.name_of(tombstone.key)) in known or store.redis.zscore(ledger.DELETED, name):
            continue
        with suppress(NotFound):  # A restore has just taken the deletion back.
            blobs.path(tombstone.key)
            if folder := ledger.folder_of(name):
                (store.models if folder == "models" else store.datasets).forget(name)
            else:
                store.jobs.cancel(name)
                with suppress(NotFound, Conflict):  # A child goes with its sweep.
                    store.jobs.delete(name)
            count += 1
            store.redis.zadd(ledger.DELETED, {name: 1000 * tombstone.modified})
    return count


def _jobs(store: Store) -> int:
    # In this order, a job that ends meanwhile is never taken for one that was saved long ago.
    known, unfinished = store.jobs.ids(), set(store.jobs.unfinished())
    in_doubt = unfinished | store.redis.smembers(ledger.UNSAVED)
    saved = {ledger.name_of(blob.key).partition(".")[0] for blob in store.blobs.list("jobs")}
    deleted, count, sweeps = set(store.redis.zrange(ledger.DELETED, 0, -1)), 0, []
    for job_id in (saved - known - deleted) | (saved & in_doubt):
        try:
            job = ledger.load(store, job_id)
        except (Damaged, NotFound) as error:
            log.warning("job=%s %s", job_id, error)
            continue
        if (parent := job.fields.get("parent")) in deleted:
            continue
        if parent and parent not in known and parent not in saved:
            del job.fields["parent"]  # Its sweep had not ended, and is lost.
        if job.children:
            sweeps.append(job)
        else:
            count += store.jobs.restore(job)
    if unsaved := known - saved - in_doubt:  # As in a home of format 1.
        store.redis.sadd(ledger.UNSAVED, *unsaved)
    return count + sum(map(store.jobs.restore, sweeps))


def _entries[Entry: (DatasetRecord, ModelRecord)](store: Store, shelf: Shelf[Entry], listed: set[str]) -> int:
    blobs, records = store.blobs, []
    stored = {blob.key: blob for blob in blobs.list(f"{shelf.what}s")}
    for key in listed - stored.keys():
        if store.redis.zscore(ledger.DELETED, ledger.name_of(key)) is None:
            log.warning("The file %s is missing. Restore it from a backup, or delete its entry.", key)
    for blob in (blob for key, blob in stored.items() if key not in listed and _is_lost(store, blob)):
        try:
            records.append(files.read(blobs, blob.key, partial(_record, shelf, blob)))
        except (Damaged, NotFound) as error:
            log.warning("%s", error)
    return sum(shelf.adopt(record) for record in sorted(records, key=lambda record: str(record.created)))


def _is_lost(store: Store, blob: Blob) -> bool:
    """Whether a file without an entry should have one."""
    name = ledger.name_of(blob.key)
    if not ledger.folder_of(name) or store.redis.zscore(ledger.DELETED, name) is not None:
        return False
    if not (maker := ledger.maker_of(blob.key)):
        return True
    ((status, finisher),) = store.jobs.fields([maker], "status", "finisher")
    # The worker removes the file of a failed job, so a file that has outlasted it was wanted.
    if status == "failed":
        return blob.modified < time.time() - GRACE
    return status not in ("queued", "running") and not is_superseded(blob.key, status, finisher)


def _record[Entry: (DatasetRecord, ModelRecord)](shelf: Shelf[Entry], blob: Blob, path: Path) -> Entry:
    metadata = checksums.metadata(files.checked(path))
    try:
        is_bare = shelf.what == "dataset" and "record" not in metadata
        record = (
            shelf.record.model_validate(_guess(blob, path))
            if is_bare
            else shelf.record.model_validate_json(metadata["record"])
        )
    except (ValueError, LookupError):
        raise Damaged(path, "its record cannot be read") from None
    if record.key != blob.key or not record.created:
        raise Damaged(path, "its record is that of another file")
    return record


def _guess(blob: Blob, path: Path) -> dict[str, Any]:
    """What the arrays of a data set of format 1 say about it."""
    import numpy as np
    import safetensors

    try:
        with safetensors.safe_open(path, "np") as file:
            names, x = file.keys(), file.get_slice("x")
            test_rows = file.get_slice("test_x").get_shape()[0] if "test_x" in names else 0
            labels = [file.get_tensor(name) for name in ("y", "test_y") if name in names]
            (rows, features), dtype = x.get_shape(), str(x[:1].dtype)
    except safetensors.SafetensorError as error:
        raise ValueError(error) from None
    classes = 1 + max((int(each.max()) for each in labels), default=-1)
    if classes > rows + test_rows:
        raise ValueError("A label has no class.")
    set_id = path.name.partition(".")[0]
    return {
        "format": 1,
        "id": set_id,
        "name": unidentified_name(set_id),
        "rows": rows,
        "test_rows": test_rows,
        "features": features,
        "classes": list(range(classes)),
        "counts": np.bincount(labels[0], minlength=classes).tolist() if labels else [],
        "dtype": dtype,
        "source": UNIDENTIFIED,
        "warnings": [_UNIDENTIFIED],
        "notes": [_UNIDENTIFIED],
        "created": datetime.fromtimestamp(blob.modified, UTC),
    }
