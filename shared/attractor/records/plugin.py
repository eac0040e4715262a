from typing import Any, Literal

from pydantic import Field

from attractor.records.base import Record

Role = Literal["model", "rule", "similarity", "separation", "energy"]


class Offered(Record):
    name: str
    role: Role
    fields: dict[str, Any] = Field(description="The JSON schema of its fields.")
    acts_as: list[Literal["memory", "encoder", "classifier"]] = Field([], description="For a whole model.")
    search: dict[str, list[Any]] = Field({}, description="For a classifier: what `search: auto` tries.")


class PluginRecord(Record):
    source: str = Field(description="The plug-in's file or module.")
    offers: list[Offered] = []
    failure: str | None = Field(None, description="Why it did not load.")
