"""A multipart form, streamed into the blob store. No file is ever whole in memory, or read here."""

import asyncio
import json
from collections.abc import Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import IO

from blake3 import blake3
from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import ClientDisconnect

from attractor.errors import AttractorError, InvalidInput, TooLarge
from attractor.plan.imports import MOST_FILES, within
from attractor.specs.base import suggest
from attractor.specs.imports import Role, Upload, upload_key
from attractor.store.blobs import Blobs

_MOST_TEXT = 2**20  # Bytes, of all text fields together.
_MOST_NAME = 1024
_BATCH = 2**20  # Bytes handed to a thread at a time. They are still in the cache when it writes them.
_INDEX = "_index"


@dataclass
class _Files:
    """The files of one field, end to end, so that a folder costs one durable write."""

    blob: IO[bytes]
    names: list[str] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)
    hash: blake3 = field(default_factory=blake3)


class Form:
    """The text in `fields`, and the files of each role as one blob of the job's."""

    def __init__(self, request: Request, blobs: Blobs, job_id: str, roles: Collection[Role]):
        media_type, options = parse_options_header(request.headers.get("content-type"))
        if media_type != b"multipart/form-data" or not options.get(b"boundary"):
            raise InvalidInput("Send a multipart form, as `curl -F file=@data.csv` does.")
        self._request, self._boundary = request, options[b"boundary"]
        self._drafts = ExitStack()
        self.fields: dict[str, list[bytearray]] = {}
        self._blobs, self._job_id, self._roles = blobs, job_id, roles
        self._files: dict[str, _Files] = {}
        self._header, self._disposition = bytearray(), b""
        self._target: _Files | bytearray = bytearray()
        self._text, self._complete = 0, False

    async def receive(self) -> dict[Role, Upload]:
        """Reads the request to its end. The files are durable by then."""
        try:
            await self._pour()
        except (FormParserError, ClientDisconnect):
            raise InvalidInput("The multipart form is malformed or breaks off. Send it again.") from None
        return await run_in_threadpool(self._finish)

    def discard(self) -> None:
        try:
            self._drafts.__exit__(InvalidInput, InvalidInput("The upload was abandoned."), None)
        finally:
            if self._complete:  # An incomplete upload has stored nothing.
                with suppress(AttractorError, OSError):  # The janitor removes whatever is left behind.
                    self._blobs.clear(upload_key(self._job_id, ""))

    async def _pour(self) -> None:
        """A thread parses and writes each batch while the next one arrives."""
        parser = MultipartParser(
            self._boundary,
            {
                "on_header_field": self._on_header,
                "on_header_value": self._on_header,
                "on_header_end": self._on_header_end,
                "on_headers_finished": self._on_part,
                "on_part_data": self._on_data,
                "on_end": lambda: setattr(self, "_complete", True),
            },
        )

        def feed(chunks: list[bytes]) -> None:
            for chunk in chunks:
                parser.write(chunk)

        batch, size, writing = [], 0, None
        try:
            async for chunk in self._request.stream():
                batch.append(chunk)
                if (size := size + len(chunk)) >= _BATCH:
                    if writing:
                        await writing
                    writing, batch, size = asyncio.create_task(run_in_threadpool(feed, batch)), [], 0
        finally:
            if writing:
                await writing
        await run_in_threadpool(feed, batch)

    def _finish(self) -> dict[Role, Upload]:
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
                # A folder's count is estimated from the size of its index. It is used only to choose a lane.
                files=max(1, index.sizes[0] // 20) if index else len(files.names),
                folder=bool(index) or len(files.names) > 1,
                checksum=files.hash.hexdigest(),
            )
        self._drafts.close()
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
            chunk = memoryview(data)[start:end]
            self._target.hash.update(chunk)
            self._target.sizes[-1] += self._target.blob.write(chunk)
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
        path = self._drafts.enter_context(self._blobs.write(upload_key(self._job_id, part)))
        files = self._files[part] = _Files(self._drafts.enter_context(path.open("wb")))
        return files
