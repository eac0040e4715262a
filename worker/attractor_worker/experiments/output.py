from dataclasses import dataclass, field

from attractor.records.dataset import DatasetRecord
from attractor.records.figure import Figure, Lines, Series
from attractor.records.result import Basis, Diagnosis, Metrics
from attractor.records.table import Table
from attractor_models.preprocessing.coder import Coder
from attractor_models.protocols import Report
from attractor_models.trained import Trained
from attractor_worker.data.arrays import Array
from attractor_worker.experiments.pictures import gallery


@dataclass(kw_only=True)
class Output:
    """All that an experiment made. The runtime stores it, and names its parts in the job's Result."""

    summary: str
    metrics: Metrics = field(default_factory=dict)
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    baselines: dict[str, Metrics] = field(default_factory=dict)
    basis: dict[str, Basis] = field(default_factory=dict)
    diagnosis: Diagnosis | None = None
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tables: dict[str, Table] = field(default_factory=dict)
    figures: dict[str, Figure] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    model: Trained | None = None
    dataset: DatasetRecord | None = None

    def add_report(self, report: Report, coder: Coder) -> None:
        """What a model says about its own training."""
        self.metrics |= report.metrics
        self.warnings += report.warnings
        self.notes += report.notes
        for name, curve in report.curves.items():
            series = [Series(label=label, x=curve.x, y=y) for label, y in curve.series.items()]
            self.figures[name] = Lines(
                title=curve.title,
                x_label=curve.x_label,
                y_label=curve.y_label,
                series=series,
                log_y=curve.log_y,
            )
        for name, rows in report.galleries.items():
            self.figures[name] = gallery(rows, coder)
