from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from attractor.records.base import FORMAT, Label, Owned
from attractor.records.dataset import DatasetRecord
from attractor.records.result import Metrics

Action = Literal["predict", "recall", "encode", "decode", "sample"]
Association = Literal["auto", "pairs", "sequence"]


class ModelRecord(Owned):
    format: int = FORMAT
    id: str
    name: str | None = Field(None, description="The name of the job that trained it.")
    type: str
    spec: dict[str, Any]
    features: dict[str, Any] | None = Field(None, description="The encoder in front of a classifier.")
    plugins: dict[str, str] = Field({}, description="The names that it needs, each with its plug-in.")
    actions: list[Action]
    data: DatasetRecord = Field(description="What it was trained on, and so what new rows must look like.")
    association: Association = Field("auto", description="For a memory: what a stored pattern recalls.")
    rows: int = Field(description="Rows that it was trained on.")
    classes: list[Label] = []
    trained_by: dict[str, Any] | None = Field(None, description="The spec of the job that trained it.")
    metrics: Metrics = {}
    job: str | None = None
    created: datetime | None = None

    @property
    def entry(self) -> str:
        """The identifier of this entry, which stays the same when its name passes to a newer version."""
        return self.id

    @property
    def key(self) -> str:
        return f"models/{self.id}.safetensors"
