"""A multipart form that streams, and the job that answers it."""

import base64
import json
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


class _Form:
    """It can be iterated again, so the transport can repeat the request."""

    def __init__(self, files: list[Part], options: Mapping[str, Any]):
        # The server's search for it is fastest if it is long, with few digits.
        self.boundary = base64.b32encode(secrets.token_bytes(40)).decode()
        self.on_sent: Callable[[int], None] = lambda _: None
        text = json.dumps(options, default=_plain).encode()
        self._parts = [(self._head('name="options"'), Part("options", "", len(text), lambda: iter([text])))]
        for part in files:
            name = "".join("_" if c in '"\\' or c < " " else c for c in part.name)
            self._parts.append((self._head(f'name="{part.field}"; filename="{name}"'), part))
        self._end = f"\r\n--{self.boundary}--\r\n".encode()
        self.size = sum(len(head) + part.size for head, part in self._parts) + len(self._end) - 2

    def _head(self, disposition: str) -> bytes:
        return f"\r\n--{self.boundary}\r\nContent-Disposition: form-data; {disposition}\r\n\r\n".encode()

    def __iter__(self) -> Iterator[bytes]:
        sent = 0
        for number, (head, part) in enumerate(self._parts):
            yield head if number else head[2:]
            for chunk in part.chunks():
                yield bytes(chunk)
                self.on_sent(sent := sent + len(chunk))
        yield self._end


def upload(transport: Transport, path: str, sources: Mapping[str, Any], options: Mapping[str, Any]) -> Job:
    """Send the sources that are not None, and give the job, which may still be running."""
    files = [part for field, source in sources.items() if source is not None for part in parts(field, source)]
    form = _Form(files, {name: value for name, value in options.items() if value is not None})
    headers = {
        "Content-Type": f"multipart/form-data; boundary={form.boundary}",
        "Content-Length": str(form.size),
        "Idempotency-Key": secrets.token_hex(16),
        "Prefer": "wait=1",
    }
    timeout = httpx2.Timeout(SILENCE, connect=5, read=SILENCE + form.size / _SLOWEST_BYTES_A_SECOND)
    with _progress_bar(form):
        answer = transport.request("POST", path, content=form, headers=headers, timeout=timeout)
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
def _progress_bar(form: _Form) -> Iterator[None]:
    if form.size < _BAR_FROM or not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TransferSpeedColumn

    columns = ("Uploading", BarColumn(), DownloadColumn(), TransferSpeedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=form.size)
        form.on_sent = lambda sent: bar.update(task, completed=sent)
        yield


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InvalidInput(f"An option cannot hold a {type(value).__name__}. Give text, a number or a list.")
