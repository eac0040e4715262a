"""What the routes of data sets and of models have in common."""

from typing import Annotated, Any

from fastapi import Path, Request, Response
from fastapi.responses import FileResponse

from attractor.errors import NotFound
from attractor.records.dataset import DatasetRecord
from attractor.records.model import ModelRecord
from attractor.specs.base import suggest
from attractor.store import Store
from attractor.store.catalogue import Shelf

_BYTES = "application/octet-stream"

EntryName = Annotated[str, Path(description="An id, an entry, or a name, which means its newest version.")]
GIVES_FILE: dict[str, Any] = {"response_class": Response, "responses": {200: {"content": {_BYTES: {}}}}}


def entry[Entry: (DatasetRecord, ModelRecord)](shelf: Shelf[Entry], name: str) -> Entry:
    if record := shelf.find(name):
        return record
    what, command = ("saved model", "models") if shelf.what == "model" else ("data set", "data")
    names = [each for each in shelf.names() if not each.startswith("model_")]  # An unnamed model has its id.
    offer = f" {suggest(name, names)}" if names else ""
    named = "A job's `name` names its model, and " if shelf.what == "model" else ""
    raise NotFound(f"There is no {what} {name!r}.{offer} {named}`attractor {command} list` shows them all.")


def download(store: Store, record: DatasetRecord | ModelRecord) -> FileResponse:
    return FileResponse(
        store.file(record.key, record), media_type=_BYTES, filename=f"{record.id}.safetensors"
    )


def names_a_record(request: Request) -> bool:
    """Whether the request is for a record named `OWNER/file`, and not for the file of a record.

    Routing unescapes the path first, so both requests arrive at the route for a file.
    """
    return bool(request.scope.get("raw_path", b"").lower().endswith(b"%2ffile"))


def as_json(record: DatasetRecord | ModelRecord) -> Response:
    return Response(record.model_dump_json(), media_type="application/json")
