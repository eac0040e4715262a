from typing import Literal

from pydantic import Field

from attractor.records.base import Record


class Finding(Record):
    """What one check of an installation found."""

    subject: str
    status: Literal["ok", "unchecked", "warning", "fault"]
    detail: str = Field(description="What was found and, if it is wrong, the remedy.")
