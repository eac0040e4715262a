"""The SDK's jobs, with the methods that wait for them and fetch their results."""

import inspect
import io
import math
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Literal, Self

import httpx2
from pydantic import PrivateAttr

from attractor.client.transport import Transport, segment
from attractor.errors import AttractorError, DataWarning, NotFound
from attractor.records.job import Event, JobRecord, Status
from attractor.records.result import Result
from attractor.records.table import Table

if TYPE_CHECKING:
    import numpy.typing as npt

_LONG_POLL = 30


class JobFailed(AttractorError):
    """A job failed or was cancelled."""

    def __init__(self, job: "Job"):
        super().__init__(job.error.detail if job.error else f"Job {job.id} was cancelled.")
        self.job = job


class Picture(bytes):
    """A figure's file, which a notebook shows as a picture."""

    def _repr_png_(self) -> bytes | None:
        return bytes(self) if self.startswith(b"\x89PNG") else None

    def _repr_svg_(self) -> str | None:
        return self.decode() if self.startswith(b"<") else None

    def __repr__(self) -> str:
        return f"<Picture of {len(self):,} bytes>"


class Job(JobRecord):
    _transport: Transport = PrivateAttr()
    _has_warned: bool = PrivateAttr(False)

    @classmethod
    def of(cls, transport: Transport, answer: httpx2.Response | dict[str, Any]) -> Self:
        if isinstance(answer, dict):
            job = cls.model_validate(answer)
        else:
            job = cls.model_validate_json(answer.content)
        job._transport = transport
        return job

    def _request(self, method: str, path: str = "", **options: Any) -> httpx2.Response:
        return self._transport.request(method, f"/v1/jobs/{self.id}{path}", **options)

    def _update(self, answer: httpx2.Response) -> Self:
        vars(self).update(vars(self.of(self._transport, answer)))
        return self

    def refresh(self, wait: int = 0) -> Self:
        """Read the job again, after up to `wait` seconds for it to end."""
        return self._update(self._request("GET", headers={"Prefer": f"wait={wait}"} if wait else {}))

    def wait(
        self, timeout: float | None = None, *, on_progress: Callable[[Self], None] | None = None
    ) -> Self:
        """Wait until the job ends, in success or not. Raises TimeoutError after `timeout` seconds.

        The first wait that ends with a result raises each of the result's warnings as a DataWarning.
        """
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while not self.done:
            if on_progress:
                on_progress(self)
            left = deadline - time.monotonic()
            if left < 1:  # The service waits in whole seconds.
                time.sleep(min(max(left, 0), 0.05))
            self.refresh(int(max(0, min(left, 1 if on_progress else _LONG_POLL))))
            if left <= 0 and not self.done:
                raise TimeoutError(f"Job {self.id} is still {self.status}. {self.waiting or ''}".strip())
        self._warn()
        return self

    def _warn(self) -> None:
        if self.result and not self._has_warned:
            self._has_warned = True
            for sentence in self.result.warnings:
                warnings.warn(sentence, DataWarning, stacklevel=_depth_of_caller())

    def check(self) -> Self:
        """Raises JobFailed if the job has ended in any way but success."""
        if self.done and self.status != "succeeded":
            raise JobFailed(self)
        self._warn()
        return self

    def outcome(self) -> Result:
        """Wait for the result. Raises JobFailed if there will be none."""
        self.wait().check()
        assert self.result
        return self.result

    def cancel(self) -> Self:
        return self._update(self._request("POST", "/cancel"))

    def share(self, shared: bool = True) -> Self:
        """Let every user see its spec and result. False makes all your jobs of its name private."""
        return self._update(self._request("PATCH", json={"shared": shared}))

    def delete(self) -> None:
        """Remove a finished job and its files. Its saved model stays."""
        self._request("DELETE")

    def events(self, after: int = 0) -> Iterator[Event]:
        """Yield each change of status or progress until the job ends. It reconnects after a break."""
        while True:
            path, headers = f"/v1/jobs/{self.id}/events", {"Last-Event-ID": str(after)}
            with (
                self._transport.stream("GET", path, headers=headers) as answer,
                suppress(httpx2.TransportError),
            ):
                if answer.status_code == 204:
                    return
                for line in answer.iter_lines():
                    if line.startswith("data:"):
                        event = Event.model_validate_json(line.removeprefix("data:"))
                        after = event.id
                        if event.done:
                            self.refresh()._warn()
                        yield event
                        if event.done:
                            return
            time.sleep(0.1)

    def array(self, name: str) -> "npt.NDArray[Any]":
        import numpy as np

        content = self._request("GET", f"/arrays/{segment(name)}").content
        array: npt.NDArray[Any] = np.load(io.BytesIO(content), allow_pickle=False)
        return array

    def table(self, name: str) -> Table:
        """Fetch a table with all its rows. A sweep has tables even while it runs."""
        return Table.model_validate_json(self._request("GET", f"/tables/{segment(name)}.json").content)

    def figure(self, name: str, format: Literal["png", "svg", "json"] = "png") -> bytes:
        content = self._request("GET", f"/figures/{segment(name)}.{format}").content
        return content if format == "json" else Picture(content)

    def file(self, name: str) -> bytes:
        return self._request("GET", f"/files/{segment(name)}").content

    def report(self, narrow: bool = False) -> str:
        """The result as one self-contained HTML page. With `narrow`, it also has figures for a phone."""
        return self._request("GET", "/report", params={"narrow": narrow}).text

    def children(self) -> list["Job"]:
        """A sweep's jobs, in the order of its grid."""
        return Jobs(self._transport).list(parent=self.id, limit=None)[::-1]

    def _repr_html_(self) -> str | None:
        """The service draws the figures, so once the client is closed there is only the result."""
        if self._transport.closed:
            return self.result._repr_html_() if self.result else None
        return self._request("GET", "/report", params={"embed": "true"}).text

    def __repr__(self) -> str:
        said = " Warning: ".join([self.sentence, *(self.result.warnings if self.result else ())])
        return f"<Job {self.id} {self.kind} {self.status}: {said}".removesuffix(": ") + ">"

    __str__ = __repr__


def _depth_of_caller() -> int:
    """How many frames lie between a warning and the user's own line, which it should point to."""
    modules = (
        frame.f_globals.get("__package__") for frame, _ in traceback.walk_stack(inspect.currentframe())
    )
    return sum(1 for _ in takewhile(lambda package: package == __package__, modules))


class Jobs:
    def __init__(self, transport: Transport):
        self._transport = transport

    def get(self, job_id: str) -> Job:
        """Find a job by its id, or your newest job of that name.

        Another user's shared job is `owner/name`.
        """
        try:
            return Job.of(self._transport, self._transport.request("GET", f"/v1/jobs/{segment(job_id)}"))
        except NotFound:
            if named := self.list(name=job_id, limit=1):
                return named[0]
            raise

    def list(
        self,
        *,
        status: Status | None = None,
        kind: str | None = None,
        parent: str | None = None,
        name: str | None = None,
        owner: str | None = None,
        limit: int | None = 50,
    ) -> list[Job]:
        """List jobs, newest first. `limit=None` lists all. A sweep's children appear only under `parent`."""
        filters = {"status": status, "kind": kind, "parent": parent, "name": name, "owner": owner}
        return [Job.of(self._transport, item) for item in self._transport.pages("/v1/jobs", limit, **filters)]
