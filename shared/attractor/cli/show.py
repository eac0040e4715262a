"""Results on a terminal. Records go to standard output; progress and errors go to standard error."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter
from pydantic_core import to_json
from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from attractor.display.words import duration
from attractor.errors import InvalidInput
from attractor.records.base import ADMIN, Owned
from attractor.records.dataset import DatasetRecord
from attractor.records.result import Diagnosis, Result
from attractor.records.table import Table

if TYPE_CHECKING:  # The client is slow to import, and a command may first have a service to start.
    from attractor.client.job import Job


class _Terminal(Console):
    def on_broken_pipe(self) -> None:
        """A reader such as `head` has seen enough. The command goes on, since it may have files to save."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


# Markup and emoji codes are off, so that a user's "[red]" or ":bell:" stays text.
out = _Terminal(markup=False, emoji=False, highlight=False)
err = _Terminal(markup=False, emoji=False, highlight=False, stderr=True)

Json = Annotated[bool, Parameter(name="--json", help="Print the record alone, as JSON.")]
Out = Annotated[
    Path | None, Parameter(name="--out", help="Save the report, figures, tables and arrays in this folder.")
]

Owner = Annotated[str | None, Parameter(help="Only what belongs to this user.")]

_SHOWN_ROWS, _WHOLE_ROWS = 12, 48
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(value: Any) -> str:
    """A value as text that cannot steer the terminal."""
    if isinstance(value, float):
        return f"{value:.6g}"
    return "" if value is None else _CONTROL.sub("\N{REPLACEMENT CHARACTER}", str(value))


def say(text: str, style: str = "") -> None:
    out.print(plain(text), style=style, soft_wrap=True)


def print_json(record: Any) -> None:
    try:
        print(to_json(record, indent=2, ensure_ascii=True).decode(), flush=True)
    except BrokenPipeError:
        out.on_broken_pipe()
    _print_warnings(getattr(getattr(record, "result", record), "warnings", ()), err)


def print_error(error: Exception) -> None:
    lines = [str(error)]
    if isinstance(error, OSError) and error.filename:
        lines = [f"{error.filename}: {error.strerror}."]
    if isinstance(error, InvalidInput) and len(error.errors) > 1:
        lines = [f"{field}: {message}" for field, message in error.errors.items()]
    for line in lines:
        err.print(Text.assemble(("error: ", "bold red"), plain(line)), soft_wrap=True)


def print_rows(columns: Sequence[str], rows: Iterable[Sequence[Any]], title: str = "") -> None:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    rows = list(rows)
    for position, column in enumerate(columns):
        numeric = any(type(row[position]) in (int, float) for row in rows)
        is_id = column in ("id", "job")
        grid.add_column(
            Text(plain(column)), justify="right" if numeric else "left", overflow="fold", no_wrap=is_id
        )
    for row in rows:
        grid.add_row(*(Text(plain(cell)) for cell in row))
    if title:
        say(title, "bold")
    out.print(grid)


def print_owned(columns: Sequence[str], rows: Sequence[Sequence[Any]], things: Sequence[Owned]) -> None:
    """With a column of owners, unless all is the administrator's and private."""
    if all(each.account == ADMIN and not each.shared for each in things):
        print_rows(columns, rows)
        return
    owners = [each.owner + " (shared)" * each.shared for each in things]
    print_rows(["owner", *columns], [[owner, *row] for owner, row in zip(owners, rows, strict=True)])


def print_table(table: Table, most: int = _SHOWN_ROWS) -> None:
    """Leaves out empty columns, and those that the terminal has no room for."""
    shown = table.head(most).without_empty_columns()
    lines: list[Sequence[Any]] = [shown.columns, *shown.rows]
    widths = [max(len(plain(row[i])) for row in lines) for i in range(len(shown.columns))]
    fit = max(
        2, sum(sum(min(w, 30) + 3 for w in widths[: i + 1]) <= out.width + 3 for i in range(len(widths)))
    )
    print_rows(shown.columns[:fit], [row[:fit] for row in shown.rows], shown.title)
    more = {"rows": shown.omitted, "columns": len(shown.columns) - fit}
    if left := " and ".join(f"{count:,} more {what}" for what, count in more.items() if count > 0):
        say(f"... {left}; --out saves all.", "dim")


def follow(job: "Job", *, cancel: bool = True) -> "Job":
    """Wait behind a progress bar. An interrupt cancels the job, if `cancel`."""
    try:
        if job.done or not err.is_terminal:
            if job.waiting and job.lane == "gpu":  # Other lanes' workers are most often just starting.
                err.print(job.waiting, soft_wrap=True)
            return job.wait()
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

        text = TextColumn("{task.description}", markup=False)
        with Progress(
            BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), text, console=err, transient=True
        ) as bar:
            task = bar.add_task(job.status, total=1)

            def update(job: "Job") -> None:
                message = plain(job.sentence or job.status)
                bar.update(task, completed=job.progress.fraction, description=message)

            return job.wait(on_progress=update)
    except KeyboardInterrupt:
        if cancel:
            err.print(f"Job {job.id} is {job.cancel().status}.")
        raise


def print_job(job: "Job") -> None:
    if not job.result:
        state = job.status if job.done else f"{job.status}, {job.progress.fraction:.0%}"
        say(f"{job.id} {job.kind} {state}: {job.sentence}".removesuffix(": "))
        return
    result = job.result
    say(result.summary, "bold")
    if result.metrics:
        out.print()
        _print_metrics(result)
    for position, table in enumerate(result.tables.values()):
        out.print()
        rows = len(table.rows) + table.omitted
        if rows <= _WHOLE_ROWS or position < 2:
            print_table(table, rows if rows <= _WHOLE_ROWS else _SHOWN_ROWS)
        else:
            say(f"{table.title}: {rows:,} rows; --out saves them.", "dim")
    if result.diagnosis:
        out.print()
        _print_diagnosis(result.diagnosis)
    out.print()
    _print_basis(result)
    print_notes(result)
    saved = f", model {result.model}" if result.model else ""
    say(f"Job {job.id}{saved}, {duration(job.seconds or 0)}.", "dim")


def print_notes(record: Result | DatasetRecord) -> None:
    """The warnings come last, where a long result leaves them on the screen."""
    for note in record.notes[len(record.warnings) :]:
        say(f"- {note}")
    _print_warnings(record.warnings, out)


def _print_warnings(warnings: Iterable[str], console: Console) -> None:
    for warning in warnings:
        console.print(f"Warning: {plain(warning)}", style="bold yellow", soft_wrap=True)


def _print_basis(result: Result) -> None:
    """Figures that rest on the same claim share a line."""
    claims: dict[str, list[str]] = {}
    for name, basis in result.basis.items():
        assumptions = "; ".join(each.rstrip(".") for each in basis.assumptions)
        assumed = f" Assumes: {assumptions}." if assumptions else ""
        claims.setdefault(f"({basis.kind}): {basis.statement}{assumed} {basis.source}", []).append(name)
    for claim, names in claims.items():
        say(f"- {', '.join(names)} {claim}".strip())


def _print_metrics(result: Result) -> None:
    intervals = {name: f"{low:.4g} to {high:.4g}" for name, (low, high) in result.intervals.items()}
    columns: dict[str, Mapping[str, Any]] = {"value": result.metrics}
    columns |= ({"interval": intervals} if intervals else {}) | result.baselines
    names = dict.fromkeys(name for column in columns.values() for name in column)
    print_rows(
        ["metric", *columns], [[name, *(column.get(name) for column in columns.values())] for name in names]
    )


def _print_diagnosis(diagnosis: Diagnosis) -> None:
    say(diagnosis.summary, "bold")
    causes = [[c.name, "found" if c.found else "cleared", c.evidence] for c in diagnosis.causes]
    print_rows(["cause", "", "evidence"], causes)
    if diagnosis.remedies:
        names = list(dict.fromkeys(name for remedy in diagnosis.remedies for name in remedy.metrics))
        out.print()
        print_rows(
            ["remedy", *names], [[r.description, *map(r.metrics.get, names)] for r in diagnosis.remedies]
        )


def save(job: "Job", folder: Path) -> None:
    """Everything that a finished job made, as files."""
    from attractor.client.saving import download

    if not (result := job.result):
        return
    folder.mkdir(parents=True, exist_ok=True)

    def path(name: str) -> Path:
        return folder / Path(name).name

    path("job.json").write_text(job.model_dump_json(indent=2), "utf-8")
    path("report.html").write_text(job.report(), "utf-8")
    for name in result.figures:
        path(f"{name}.png").write_bytes(job.figure(name))
    for name in result.tables:
        download(job, "tables", f"{name}.csv", path(f"{name}.csv"))
    for name in result.arrays:
        download(job, "arrays", name, path(f"{name}.npy"))
    for name in result.files:
        download(job, "files", name, path(name))
    err.print(f"Saved in {folder}. Open {path('report.html')} to see it all.", soft_wrap=True)


def present(job: "Job", *, json: bool, out: Path | None = None) -> None:
    """Print a job and save its files. Raises JobFailed, for the exit code, if it ended without success."""
    if json:
        print_json(job)
    elif job.result or not job.done:
        print_job(job)
    if out:
        save(job, out)
    elif not json and job.result and job.result.figures:
        say(f"For the figures ({', '.join(job.result.figures)}): attractor show {job.id} --out FOLDER", "dim")
    job.check()
