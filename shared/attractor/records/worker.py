from pydantic import Field

from attractor.records.base import Record
from attractor.records.job import Lane


class Worker(Record):
    """One process that runs one job at a time."""

    id: str
    node: str = Field(description="The Celery worker that it belongs to.")
    host: str
    pid: int
    lane: Lane
    device: str
    threads: int
    memory: int | None = Field(
        None, description="The memory of its machine in bytes, or its container's limit."
    )
    warm: bool = Field(False, description="It has loaded and compiled what usual jobs need.")
    fault: str | None = Field(None, description="Why it takes no job: its GPU has failed a check.")
    job: str | None = Field(None, description="The job that it is running, if the asker may see that.")
    busy: bool = Field(False, description="It is running a job of any user.")

    def fault_sentence(self) -> str:
        return f"Process {self.pid} on {self.host} takes no job, since {self.fault}"
