from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from attractor.records.base import Page
from attractor.records.job import JobRecord
from attractor.records.model import ModelRecord
from attractor.specs.apply import Apply
from attractor.specs.imports import Import, Role
from attractor.store import janitor
from attractor_api.routes.entries import GIVES_FILE, EntryName, as_json, download, entry, names_a_record
from attractor_api.routes.shared import Cursor, IdempotencyKey, Limit, Owner, Prefer, Shared, TheStore
from attractor_api.uploads import form_schema, submit_upload

router = APIRouter(prefix="/v1/models", tags=["models"])

_MODEL: dict[Role, str] = {"file": "A model's downloaded file, or an .npz of weights."}
_MODEL_FORM = form_schema(
    _MODEL,
    {
        "name": "By default, the name that it had.",
        "type": "`rbm`, for an .npz with `weights`, `visible_bias` and `hidden_bias`.",
    },
    reading=False,
)
_ROWS: dict[Role, str] = {
    "file": "New rows, in any supported format. Repeat it for a folder.",
    "labels": "Their true labels, to score the predictions.",
    "mask": "White or not zero where a value is unknown: one for all the rows, or one for each.",
    "targets": "For `add` to a memory of pairs: what each new row recalls.",
}
_ROWS_FORM = form_schema(
    _ROWS,
    {
        name: str(Apply.model_fields[name].description)
        for name in ("action", "clamp", "restore", "k", "length")
    },
)


@router.post("", status_code=202, response_model=JobRecord, openapi_extra=_MODEL_FORM)
async def add_model(
    request: Request, idempotency_key: IdempotencyKey = None, prefer: Prefer = None
) -> Response:
    """Upload a model file. The answer is the import job, whose result has the model's id in `model`."""
    return await submit_upload(request, Import, _MODEL, {"makes": "model"}, idempotency_key)


@router.post("/{name:path}/apply", status_code=202, response_model=JobRecord, openapi_extra=_ROWS_FORM)
async def apply_model(
    name: EntryName,
    request: Request,
    store: TheStore,
    idempotency_key: IdempotencyKey = None,
    prefer: Prefer = None,
) -> Response:
    """Apply the model to uploaded rows, which are read as its training rows were. The answer is a job."""
    await run_in_threadpool(entry, store.models, name)
    return await submit_upload(
        request, Apply, _ROWS, {"model": name, "data": None, "rows": None}, idempotency_key
    )


@router.get("")
def list_models(
    store: TheStore, owner: Owner = None, cursor: Cursor = None, limit: Limit = 50
) -> Page[ModelRecord]:
    return store.models.page(cursor, limit, owner)


@router.get("/{name:path}/file", **GIVES_FILE)
def get_model_file(name: EntryName, request: Request, store: TheStore) -> Response:
    """Download the model as safetensors, with its preprocessing and labels. Any installation can add it."""
    if names_a_record(request):
        return as_json(entry(store.models, f"{name}/file"))
    return download(store, entry(store.models, name))


@router.get("/{name:path}")
def get_model(name: EntryName, store: TheStore) -> ModelRecord:
    return entry(store.models, name)


@router.patch("/{name:path}")
def share_model(name: EntryName, shared: Shared, store: TheStore) -> ModelRecord:
    """Share one version, or stop sharing. Other users refer to it as `owner/name`."""
    return store.models.share(name, shared)


@router.delete("/{name:path}", status_code=204)
def delete_model(name: EntryName, store: TheStore) -> None:
    janitor.delete_entry(store, store.models, name)
