"""Reports what takes the space in the blob store, and frees what a user asks to delete."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from time import time

from attractor.errors import Conflict, NotFound
from attractor.store import Store, janitor, ledger
from attractor.store.blobs import Blob

UNUSED, UNCLAIMED = "unnamed models that no job uses", "files without a record"
_KINDS = {
    "datasets": "data sets",
    "results": "results of jobs",
    "jobs": "records of jobs",
    "scratch": "uploads and checkpoints",
}
_UPLOAD_SECONDS = 24 * janitor.GRACE  # An upload has no job until its last file has arrived.


@dataclass(frozen=True)
class Stored:
    blob: Blob
    title: str  # The name by which a user knows it.


def survey(store: Store) -> dict[str, list[Stored]]:
    """The files of each kind. A model is in use if a job that is still kept takes it as an input."""
    # Files are listed before records are read, so that a new file is never taken for one without a record.
    blobs = [blob for folder in janitor.FOLDERS for blob in store.blobs.list(folder)]
    jobs = store.jobs.ids()
    used, unfinished = store.jobs.inputs(jobs), set(store.jobs.unfinished())
    models, sets = {each.key: each for each in store.models}, {each.key: each for each in store.datasets}
    kinds = defaultdict(list)
    for blob in blobs:
        folder, maker = blob.key.partition("/")[0], ledger.maker_of(blob.key)
        kind, title = _KINDS.get(folder, "models being saved"), maker or blob.key
        if model := models.get(blob.key):
            kind = "named models" if model.name else "unnamed models in use" if model.id in used else UNUSED
            title = model.name or f"{model.id} ({model.type} on {model.data.name})"
        elif data := sets.get(blob.key):
            kind, title = "unidentified data sets" if data.is_unidentified else kind, data.name
        elif _is_unclaimed(blob, maker in (unfinished if folder in ("models", "datasets") else jobs)):
            kind, title = UNCLAIMED, blob.key
        kinds[kind].append(Stored(blob, title))
    return kinds


def _is_unclaimed(blob: Blob, has_job: bool) -> bool:
    return not has_job and not (blob.key.startswith("scratch/") and blob.modified > time() - _UPLOAD_SECONDS)


def free_models(store: Store, models: list[Stored]) -> list[Stored]:
    """Returns the models that were deleted. One that a job has begun to use since the survey stays."""
    freed = []
    for model in models:
        with suppress(Conflict, NotFound):
            janitor.delete_entry(store, store.models, ledger.name_of(model.blob.key).partition(".")[0])
            freed.append(model)
    return freed


def free_files(store: Store, files: list[Stored]) -> list[Stored]:
    for file in files:
        store.blobs.delete(file.blob.key)
    return files
