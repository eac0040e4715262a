from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from attractor.display.words import counted
from attractor.records.base import FORMAT, Owned, Record
from attractor.records.dataset import entry_of
from attractor.records.problem import Problem
from attractor.records.result import Result

Status = Literal["queued", "running", "succeeded", "failed", "canceled"]
Lane = Literal["quick", "cpu", "gpu"]


class Progress(Record):
    fraction: float = 0
    message: str = ""


class JobState(Record):
    status: Status
    done: bool = Field(description="The status is final, and will never change.")
    attempt: int = Field(description="How many times a worker has started the job.")
    progress: Progress


class Event(JobState):
    """One change in a job's status or progress."""

    id: int


class JobRecord(Owned, JobState):
    format: int = FORMAT
    id: str
    spec: dict[str, Any] = Field(description="As submitted, with the defaults filled in.")
    lane: Lane
    parent: str | None = Field(None, description="The sweep that this job belongs to.")
    inputs: dict[str, str] = Field(
        {}, description="The entry that each name in the spec meant, under `dataset:NAME` or `model:NAME`."
    )
    waiting: str | None = Field(None, description="Why the job is not being worked on now.")
    position: int | None = Field(
        None,
        description="While it is queued: its expected place in its lane, from 1. Later jobs may pass it.",
    )
    created: datetime
    started: datetime | None = None
    finished: datetime | None = None
    result: Result | None = None
    error: Problem | None = None

    @property
    def kind(self) -> str:
        return str(self.spec["kind"])

    @property
    def name(self) -> str | None:
        return self.spec.get("name")

    @property
    def dataset_entry(self) -> str | None:
        """The entry that an import job made."""
        set_id = self.result.dataset if self.result else None
        return entry_of(set_id, self.name, self.account) if set_id and self.name else set_id

    @property
    def seconds(self) -> float | None:
        """From its first start to its end."""
        return (self.finished - self.started).total_seconds() if self.started and self.finished else None

    @property
    def standing(self) -> str:
        """The status as a list shows it, where success must not hide a warning."""
        count = len(self.result.warnings) if self.result else 0
        return f"{self.status}, {counted(count, 'warning')}" if count else self.status

    @property
    def sentence(self) -> str:
        """The finding, the reason for failure, or what the job is doing."""
        if self.result:
            return self.result.summary
        return self.error.detail if self.error else "" if self.done else self.waiting or self.progress.message
