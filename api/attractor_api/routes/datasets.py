from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from attractor.checksums import Damaged
from attractor.errors import Conflict, NotFound, Unavailable
from attractor.plan.builtin import BUILTIN
from attractor.records.base import Page
from attractor.records.dataset import DatasetRecord
from attractor.records.job import JobRecord
from attractor.specs.imports import Import, Role
from attractor.store import janitor
from attractor.store.admit import admit
from attractor_api.changes import LONGEST_WAIT
from attractor_api.routes.entries import GIVES_FILE, EntryName, as_json, download, entry, names_a_record
from attractor_api.routes.shared import (
    Cursor,
    IdempotencyKey,
    Limit,
    Owner,
    Prefer,
    Shared,
    TheStore,
    awaited,
)
from attractor_api.uploads import form_schema, submit_upload

router = APIRouter(prefix="/v1/datasets", tags=["datasets"])

_FILES: dict[Role, str] = {
    "file": "The rows, in any supported format. Repeat it for a folder, with each file's path as its name.",
    "labels": "One label for each row, where the rows have none of their own.",
    "test": "Test rows. They are read as the training rows were.",
    "test_labels": "Their labels.",
    "targets": "What each row recalls in a memory of pairs: a file or folder with as many rows.",
}
_FORM = form_schema(
    _FILES,
    {
        "name": "By default, the file's own name.",
        "keep_upload": str(Import.model_fields["keep_upload"].description),
    },
)


@router.post("", status_code=202, response_model=JobRecord, openapi_extra=_FORM)
async def add_dataset(
    request: Request, idempotency_key: IdempotencyKey = None, prefer: Prefer = None
) -> Response:
    """Add a data set. The answer is the import job, whose result has the set's id in `dataset`."""
    return await submit_upload(request, Import, _FILES, {"makes": "dataset", "type": None}, idempotency_key)


@router.get("")
def list_datasets(
    store: TheStore, owner: Owner = None, cursor: Cursor = None, limit: Limit = 50
) -> Page[DatasetRecord]:
    """List the added data sets, followed by the built-in ones."""
    page = store.datasets.page(cursor, limit, owner)
    return page if page.next or owner else Page(items=[*page.items, *BUILTIN.values()])


@router.get("/{name:path}/file", **GIVES_FILE)
async def get_dataset_file(name: EntryName, request: Request, store: TheStore) -> Response:
    """Download `x`, and any `y`, `test_x` and `test_y`, as safetensors. Labels and categories are indices."""
    if names_a_record(request):
        return as_json(await run_in_threadpool(get_dataset, f"{name}/file", store))
    record = await run_in_threadpool(get_dataset, name, store)
    try:
        return await run_in_threadpool(download, store, record)
    except (NotFound, Damaged):
        if name not in BUILTIN:
            raise
    # Only workers hold the built-in sets, so one is asked to put a copy in the blob store.
    job_id = await run_in_threadpool(admit, store, Import(makes="copy", name=name))
    job = await awaited(request, job_id, f"wait={LONGEST_WAIT}")
    if not job.done:
        raise Unavailable(f"A worker is still fetching {name!r}, in the job {job_id}. Try again soon.")
    await run_in_threadpool(janitor.delete_job, store, job_id)
    if job.error:
        raise job.error.exception()
    return await run_in_threadpool(download, store, record)


@router.get("/{name:path}")
def get_dataset(name: EntryName, store: TheStore) -> DatasetRecord:
    return BUILTIN.get(name) or entry(store.datasets, name)


@router.patch("/{name:path}")
def share_dataset(name: EntryName, shared: Shared, store: TheStore) -> DatasetRecord:
    """Share one version, or stop sharing. Other users refer to it as `owner/name`."""
    if name in BUILTIN:
        raise Conflict(f"{name!r} is built in, so everyone has it.")
    return store.datasets.share(name, shared)


@router.delete("/{name:path}", status_code=204)
def delete_dataset(name: EntryName, store: TheStore) -> None:
    """Delete a name's newest version, or with an id, the data under all its names.

    Models that were trained on it keep working.
    """
    if name in BUILTIN:
        raise Conflict(f"{name!r} is built in, and cannot be deleted.")
    janitor.delete_entry(store, store.datasets, name)
