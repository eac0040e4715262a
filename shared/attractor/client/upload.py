"""A multipart form that streams, and the job that answers it."""

import base64
import json
import os
import re
import secrets
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx2

from attractor.client.job import Job
from attractor.client.sources import Part, parts
from attractor.client.transport import SILENCE, Transport
from attractor.errors import InvalidInput

_BAR_FROM = 2**23  # Bytes. A smaller upload is over before a bar could be read.
# The service answers only when it has passed the files on to its store, perhaps over a slow link.
_SLOWEST_BYTES_A_SECOND = 2**15
_UNSAFE = re.compile(r'["\\\x00-\x1f]')  # In a file's name, these would arrive with their escapes.


class _File:
    """Wraps a part as a file, which httpx measures, reads, and rewinds to repeat a request."""

    def __init__(self, part: Part, on_sent: Callable[[int], None]):
        self._part, self._on_sent = part, on_sent
        self._position = 0
        self._chunks = part.chunks()

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Goes only to the start or to the end."""
        self._position = self._part.size if whence == os.SEEK_END else 0
        self._chunks = self._part.chunks()
        return self._position

    def read(self, size: int) -> bytes:
        """Gives the part's next chunk whatever `size` is, since larger chunks travel faster."""
        chunk = bytes(next(filter(None, self._chunks), b""))
        self._position += len(chunk)
        self._on_sent(len(chunk))
        return chunk


def upload(transport: Transport, path: str, sources: Mapping[str, Any], options: Mapping[str, Any]) -> Job:
    """Send the sources that are not None, and give the job, which may still be running."""
    found = [part for field, source in sources.items() if source is not None for part in parts(field, source)]
    size = sum(part.size for part in found)
    text = json.dumps({name: value for name, value in options.items() if value is not None}, default=_plain)
    # The server's search for a boundary is fastest if it is long, with few digits.
    boundary = base64.b32encode(secrets.token_bytes(40)).decode()
    with _progress_bar(size) as on_sent:
        answer = transport.request(
            "POST",
            path,
            files=[
                ("options", (None, text)),
                *((part.field, (_UNSAFE.sub("_", part.name), _File(part, on_sent))) for part in found),
            ],
            headers={
                "Content-Type": f"multipart/form-data; boundary={boundary}",
                "Idempotency-Key": secrets.token_hex(16),
                "Prefer": "wait=1",
            },
            timeout=httpx2.Timeout(SILENCE, connect=5, read=SILENCE + size / _SLOWEST_BYTES_A_SECOND),
        )
    return Job.of(transport, answer)


def check_read(job: Job) -> Job:
    """Raises InvalidInput if a finished job's input was at fault, and JobFailed for any other failure."""
    if job.error and job.error.status < 500:
        raise job.error.exception()
    return job.check()


def finish(job: Job) -> Job:
    """Wait for success. An interrupt cancels the job."""
    try:
        return check_read(job.wait())
    except KeyboardInterrupt:
        job.cancel()
        raise


@contextmanager
def _progress_bar(size: int) -> Iterator[Callable[[int], None]]:
    if size < _BAR_FROM or not (sys.stderr and sys.stderr.isatty()):
        yield lambda sent: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn

    columns = ("Uploading", BarColumn(), DownloadColumn(), TransferSpeedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=size)
        yield lambda sent: bar.advance(task, sent)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InvalidInput(f"An option cannot hold a {type(value).__name__}. Give text, a number or a list.")
