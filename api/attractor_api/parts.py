"""The tables, figures, arrays and files of a job, wherever each is kept."""

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import chain
from pathlib import Path

from attractor.errors import Conflict, NotFound
from attractor.records.figure import Figure
from attractor.records.job import JobRecord
from attractor.records.table import Table, csv_lines
from attractor.specs.base import suggest
from attractor.specs.sweep import Sweep
from attractor.store import Store, bundle
from attractor.sweep_summary import SweepSummary, summarise


class Parts:
    def __init__(self, store: Store, job: JobRecord):
        self._store, self._job = store, job

    @cached_property
    def partial(self) -> SweepSummary | None:
        """What a sweep without a result has so far."""
        if self._job.result or self._job.kind != "sweep":
            return None
        return summarise(Sweep.model_validate(self._job.spec), self._store.jobs.children(self._job.id))

    def _first_rows(self, name: str) -> Table:
        tables = self.partial.tables if self.partial else self._job.result.tables if self._job.result else {}
        self._require("table", name, tables)
        return tables[name]

    def table_json(self, name: str) -> Iterator[bytes]:
        table = self._first_rows(name)
        if table.omitted:
            return bundle.read(self._bundle, f"tables/{name}")
        return iter([table.model_dump_json().encode()])

    def table_csv(self, name: str) -> Iterator[bytes]:
        table = self._first_rows(name)
        batches = bundle.read_rows(self._bundle, name) if table.omitted else iter([table.rows])
        header = csv_lines([table.columns]).encode()
        return chain([header], (csv_lines(rows).encode() for rows in batches))

    def figure(self, name: str) -> Figure:
        if self.partial:
            self._require("figure", name, self.partial.figures)
            return self.partial.figures[name]
        self._require("figure", name, self._job.result.figures if self._job.result else ())
        return bundle.read_figure(self._bundle, name)

    def array(self, name: str) -> Iterator[bytes]:
        """In .npy format."""
        self._require("array", name, self._job.result.arrays if self._job.result else ())
        return bundle.read(self._bundle, f"arrays/{name}")

    def file(self, name: str) -> Iterator[bytes]:
        self._require("file", name, self._job.result.files if self._job.result else ())
        return bundle.read(self._bundle, f"files/{name}")

    @cached_property
    def _bundle(self) -> Path:
        return self._store.file(str(self._store.jobs.field(self._job.id, "bundle")))

    def _require(self, what: str, name: str, names: Collection[str]) -> None:
        if name in names:
            return
        if not self._job.done:
            raise Conflict(f"The job is {self._job.status}, and has no such {what} yet. Wait for it.")
        raise NotFound(f"The job has no {what} {name!r}. {suggest(name, names) if names else 'It has none.'}")
