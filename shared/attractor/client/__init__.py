"""The SDK."""

import json
import secrets
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any, Self

from pydantic import BaseModel

from attractor.client.datasets import Datasets
from attractor.client.job import Job, Jobs
from attractor.client.models import Models
from attractor.client.transport import Transport, is_loopback
from attractor.client.users import Tokens, Users
from attractor.errors import InvalidInput, Unavailable
from attractor.home import running
from attractor.records.base import Page
from attractor.records.dataset import DatasetRecord
from attractor.records.model import ModelRecord
from attractor.records.plugin import PluginRecord
from attractor.records.worker import Worker
from attractor.settings import Settings

AnySpec = Mapping[str, Any] | BaseModel


class Client:
    """A connection to a service. It is safe to share between threads.

    `url` and `token` default to ATTRACTOR_URL and ATTRACTOR_TOKEN, and then to the local stack's.
    A request is tried again for up to `patience` seconds while the service restarts or its queue is full.
    """

    def __init__(self, url: str | None = None, token: str | None = None, *, patience: float = 180):
        settings = Settings()
        self.url = (url or settings.url or _local_url(settings)).rstrip("/")
        # The home's token never leaves this machine.
        own = not (url or settings.url) or is_loopback(self.url)
        self.token = token or settings.token or (settings.stored_token() if own else None)
        self.transport = Transport(self.url, self.token, patience)
        self.on_close = ExitStack()  # What else to release, such as a share in a local service.
        self.jobs = Jobs(self.transport)
        self.datasets = Datasets(self)
        self.models = Models(self)
        self.users, self.tokens = Users(self.transport), Tokens(self.transport)

    def submit(self, spec: AnySpec, *, key: str | None = None, wait: int = 0) -> Job:
        """Submit a job, and return at once or after up to `wait` seconds.

        Submitting twice with the same `key` makes only one job.
        """
        headers = {"Content-Type": "application/json", "Idempotency-Key": key or secrets.token_hex(16)}
        if wait:
            headers["Prefer"] = f"wait={wait}"
        body = json.dumps(spec, default=_plain)
        return Job.of(
            self.transport, self.transport.request("POST", "/v1/jobs", content=body, headers=headers)
        )

    def run(
        self, spec: AnySpec, *, timeout: float | None = None, on_progress: Callable[[Job], None] | None = None
    ) -> Job:
        """Submit and wait. Raises JobFailed unless the job succeeds."""
        brief = on_progress or (timeout is not None and timeout < 1)
        job = self.submit(spec, wait=0 if brief else 1)
        return job.wait(timeout, on_progress=on_progress).check()

    def workers(self) -> list[Worker]:
        return Page[Worker].model_validate_json(self.transport.request("GET", "/v1/workers").content).items

    def plugins(self) -> list[PluginRecord]:
        return [PluginRecord.model_validate(each) for each in self.transport.pages("/v1/plugins")]

    def close(self) -> None:
        self.transport.close()
        self.on_close.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client({self.url!r})"


def _local_url(settings: Settings) -> str:
    if stack := running(settings.home):
        return stack.url
    raise Unavailable(
        f"No service runs in {settings.home}. Start one with `attractor serve`, "
        "use `attractor.local()`, or set ATTRACTOR_URL."
    )


def _plain(value: Any) -> Any:
    """Converts typed specs, data sets, saved models, NumPy values and ranges to plain JSON values."""
    if isinstance(value, DatasetRecord | ModelRecord):
        return value.entry
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InvalidInput(
        f"A spec cannot hold a {type(value).__name__}. Name data by `data.name`, after adding it."
    )
