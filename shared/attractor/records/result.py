from typing import Any, Literal, Self

from pydantic import Field, model_validator

from attractor.display import notebook
from attractor.records.base import FORMAT, Record
from attractor.records.table import Table

Metrics = dict[str, int | float]


class Basis(Record):
    """How far a theoretical figure can be trusted."""

    kind: Literal["theorem", "asymptotic", "replica estimate", "probabilistic bound", "estimate"]
    statement: str
    assumptions: list[str] = []
    source: str = ""


class Cause(Record):
    """One possible cause of a failure, and the measurement that confirms it or rules it out."""

    name: str
    found: bool
    evidence: str
    metrics: Metrics = {}


class Remedy(Record):
    """A change that was run, and its score."""

    description: str
    changes: dict[str, Any] = Field(description="Dotted fields of the spec, and their new values.")
    metrics: Metrics


class Diagnosis(Record):
    summary: str
    causes: list[Cause]
    remedies: list[Remedy] = []

    def _repr_html_(self) -> str:
        return notebook.html(diagnosis=self)


class Result(Record):
    format: int = FORMAT
    summary: str = Field(description="The finding, in a sentence.")
    metrics: Metrics = {}
    intervals: dict[str, tuple[float, float]] = Field(
        {}, description="A confidence interval for each metric, at 95% unless a note says otherwise."
    )
    baselines: dict[str, Metrics] = {}
    basis: dict[str, Basis] = {}
    diagnosis: Diagnosis | None = None
    warnings: list[str] = Field([], description="Reasons not to trust the result yet.")
    notes: list[str] = Field([], description="The warnings, followed by all other notes.")
    tables: dict[str, Table] = Field({}, description="The first rows of each table.")
    figures: dict[str, str] = Field({}, description="Each figure's name and title.")
    arrays: list[str] = []
    files: list[str] = []
    model: str | None = Field(None, description="The id of the model that the job saved.")
    dataset: str | None = Field(None, description="The id of the data set that the job imported.")
    timings: dict[str, float] = Field({}, description="Seconds in the worker, by stage.")
    provenance: dict[str, Any] = Field({}, description="The data's hash, the versions and the device.")

    @model_validator(mode="after")
    def _from_format_1(self) -> Self:
        """In a result of format 1, the metric `warnings` counts the leading notes that are warnings."""
        if self.format == 1 and not self.warnings:
            self.warnings = self.notes[: int(self.metrics.get("warnings", 0))]
        return self

    def _repr_html_(self) -> str:
        return notebook.html(result=self, diagnosis=self.diagnosis, tables=self.tables)
