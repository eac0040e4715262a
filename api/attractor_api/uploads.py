"""A multipart form, streamed into the blob store. No file is ever whole in memory, or read here."""

import asyncio
import json
from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import IO, Any

import anyio
from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import ClientDisconnect

from attractor.errors import InvalidInput, TooLarge
from attractor.plan.builtin import RESERVED_NAMES
from attractor.plan.imports import MOST_FILES, within
from attractor.records.problem import Problem
from attractor.specs.base import JobSpec, suggest
from attractor.specs.imports import Reading, Role, Upload, own_name, upload_key
from attractor.specs.parse import refusal
from attractor.store import Store
from attractor.store.admit import admit
from attractor.store.jobs import new_id
from attractor_api.problems import respond
from attractor_api.routes.shared import accepted

_MOST_TEXT = 2**20  # Bytes, of all text fields together.
_MOST_NAME = 1024
_BATCH = 2**22  # Bytes handed to a thread at a time.
_INDEX = "_index"


@dataclass
class _Files:
    """The files of one field, end to end, so that a folder costs one durable write."""

    blob: IO[bytes]
    names: list[str] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)


class Form:
    """Its files become durable in `finish`. Leaving `drafts` with an error removes them."""

    def __init__(self, store: Store, job_id: str, roles: Collection[Role], boundary: bytes):
        self.drafts = ExitStack()
        self.fields: dict[str, list[bytearray]] = {}
        self._blobs, self._job_id, self._roles = store.blobs, job_id, roles
        self._files: dict[str, _Files] = {}
        self._header, self._disposition = bytearray(), b""
        self._target: _Files | bytearray = bytearray()
        self._text, self._complete = 0, False
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_field": self._on_header,
                "on_header_value": self._on_header,
                "on_header_end": self._on_header_end,
                "on_headers_finished": self._on_part,
                "on_part_data": self._on_data,
                "on_end": lambda: setattr(self, "_complete", True),
            },
        )

    def feed(self, chunks: list[bytes]) -> None:
        for chunk in chunks:
            self._parser.write(chunk)

    def finish(self) -> dict[Role, Upload]:
        if not self._complete:
            raise InvalidInput("The form breaks off before its end. Send it again.")
        uploads = {}
        for role in self._roles:
            if not (files := self._files.get(role)):
                continue
            index = self._files.get(role + _INDEX)
            if len(files.names) > 1 and not index:
                listing = json.dumps(list(zip(files.names, files.sizes, strict=True)))
                self._open(role + _INDEX).blob.write(listing.encode())
            uploads[role] = Upload(
                name=files.names[0].split("/")[0] if len(files.names) > 1 else files.names[0],
                size=sum(files.sizes),
                # An index spends some tens of bytes on a file. The count only chooses a lane.
                files=max(1, index.sizes[0] // 20) if index else len(files.names),
                folder=bool(index) or len(files.names) > 1,
            )
        self.drafts.close()
        return uploads

    def _on_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _on_header_end(self) -> None:
        if self._header[:19].lower() == b"content-disposition":
            self._disposition = bytes(self._header[19:])
        self._header.clear()

    def _on_part(self) -> None:
        options, self._disposition = parse_options_header(self._disposition)[1], b""
        name, filename = options.get(b"name", b"").decode(errors="replace"), options.get(b"filename")
        is_files = name.removesuffix(_INDEX) in self._roles
        if filename and not is_files:
            raise InvalidInput(f"No file belongs here. {suggest(name, self._roles)}", field=name[:200])
        if filename:
            files = self._target = self._files.get(name) or self._open(name)
            files.names.append(filename[-_MOST_NAME:].decode(errors="replace"))
            files.sizes.append(0)
            within(len(files.names), MOST_FILES, "files", name)
        else:  # A browser sends a file field that was left empty like this too.
            self._target = bytearray()
            self.fields.setdefault(name, []).append(self._target)
            self._count_text(len(name) + 64)

    def _on_data(self, data: bytes, start: int, end: int) -> None:
        if isinstance(self._target, _Files):
            self._target.sizes[-1] += self._target.blob.write(memoryview(data)[start:end])
        else:
            self._count_text(end - start)
            self._target += data[start:end]

    def _count_text(self, size: int) -> None:
        self._text += size
        if self._text > _MOST_TEXT:
            raise TooLarge(
                f"The form's text is over {_MOST_TEXT:,} bytes. Send data as a file: `-F file=@PATH`."
            )

    def _open(self, part: str) -> _Files:
        path = self.drafts.enter_context(self._blobs.write(upload_key(self._job_id, part)))
        files = self._files[part] = _Files(self.drafts.enter_context(path.open("wb")))
        return files


async def submit_upload(
    request: Request, kind: type[JobSpec], roles: Collection[Role], fixed: dict[str, Any], key: str | None
) -> Response:
    """Store the form's files, and accept the job that reads them. Any failure leaves nothing behind."""
    store: Store = request.app.state.store
    media_type, options = parse_options_header(request.headers.get("content-type"))
    if media_type != b"multipart/form-data" or not options.get(b"boundary"):
        raise InvalidInput("Send a multipart form, as `curl -F file=@data.csv` does.")
    own_id, job_id, form = new_id(), None, None
    try:
        form = await run_in_threadpool(Form, store, own_id, roles, options[b"boundary"])
        await _pour(request, form.feed)
        spec = _spec(kind, form, roles, fixed | {"uploads": await run_in_threadpool(form.finish)})
        job_id = await run_in_threadpool(admit, store, spec, key=key, job_id=own_id)
    except (FormParserError, ClientDisconnect):
        raise InvalidInput("The multipart form is malformed or breaks off. Send it again.") from None
    except OSError as error:
        detail = f"The upload could not be stored ({error.strerror}). Free some space, and send it again."
        return respond(Problem.named("disk-full", 507, detail))
    finally:
        if form and job_id != own_id:  # Refused, or a repeat of an earlier upload.
            with anyio.CancelScope(shield=True):
                await run_in_threadpool(_discard, form, store, own_id)
    return await accepted(request, job_id, request.headers.get("prefer"))


async def _pour(request: Request, feed: Callable[[list[bytes]], None]) -> None:
    """A thread writes each batch while the next one arrives."""
    batch, size, writing = [], 0, None
    try:
        async for chunk in request.stream():
            batch.append(chunk)
            if (size := size + len(chunk)) >= _BATCH:
                if writing:
                    await writing
                writing, batch, size = asyncio.create_task(run_in_threadpool(feed, batch)), [], 0
    finally:
        if writing:
            await writing
    await run_in_threadpool(feed, batch)


def _discard(form: Form, store: Store, job_id: str) -> None:
    failure = InvalidInput("The upload was abandoned.")
    try:
        form.drafts.__exit__(InvalidInput, failure, None)
    finally:
        store.blobs.clear(upload_key(job_id, ""))


def _spec(kind: type[JobSpec], form: Form, roles: Collection[Role], fixed: dict[str, Any]) -> JobSpec:
    """Reading options stand beside the job's own fields. `options` may hold any of them, as JSON."""
    given: dict[str, Any] = {}
    for name, values in form.fields.items():
        texts = [value.decode(errors="replace") for value in values if value]
        if texts and name in roles:
            raise InvalidInput(f"This takes a file, as in `-F {name}=@PATH`.", field=name)
        if texts:
            given[name] = texts[0] if len(texts) == 1 else texts
    try:
        given = {**json.loads(given.pop("options", "{}")), **given}
    except (ValueError, TypeError, RecursionError):
        raise InvalidInput("It should be one JSON object.", field="options") from None
    if fixed.get("makes") == "dataset" and "name" not in given and "file" in fixed["uploads"]:
        name = own_name(fixed["uploads"]["file"].name)
        given["name"] = f"my-{name}" if name in RESERVED_NAMES else name
    own = [name for name in kind.model_fields if name not in (*fixed, "kind", "read")]
    for name in given:
        if name not in own and name not in Reading.model_fields:
            remedy = suggest(name, [*own, *roles, *Reading.model_fields])
            raise InvalidInput(f"There is no such field. {remedy}", field=name[:200])
    try:
        reading = Reading.model_validate({name: given[name] for name in given if name not in own})
        return kind.model_validate(
            {name: given[name] for name in given if name in own} | fixed | {"read": reading}
        )
    except ValidationError as error:
        raise refusal(error.errors(), given) from None


def form_schema(files: dict[Role, str], fields: dict[str, str], *, reading: bool = True) -> dict[str, Any]:
    """The form for the OpenAPI document, which cannot see a body that the route streams itself."""
    if reading:
        fields = fields | {name: str(about.description) for name, about in Reading.model_fields.items()}
    properties: dict[str, Any] = {
        name: {"type": "string", "format": "binary", "description": text} for name, text in files.items()
    }
    properties |= {
        name: {"type": "string", "default": "", "description": text} for name, text in fields.items()
    }
    schema = {"type": "object", "required": ["file"], "properties": properties}
    return {"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": schema}}}}
