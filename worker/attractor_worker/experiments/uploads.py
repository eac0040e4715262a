"""A job's uploads, as the readers take them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from attractor.errors import InvalidInput, NotFound
from attractor.records.table import Cell, Table
from attractor.specs.imports import Reading, Role, Upload, upload_key
from attractor_worker.data.intake.sources import Source
from attractor_worker.data.readers.archives import indexed
from attractor_worker.data.readers.base import File, Reader
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output


@contextmanager
def opened(
    uploads: Mapping[Role, Upload], options: Reading, context: Context
) -> Iterator[tuple[dict[str, Source], Reader]]:
    blobs = context.store.blobs
    sources: dict[str, Source] = {}
    try:
        for role, upload in uploads.items():
            file = File(upload.name, blobs.path(upload_key(context.job, role)))
            index = File("", blobs.path(upload_key(context.job, f"{role}_index"))) if upload.folder else None
            sources[role] = indexed(file, index) if index else file
    except NotFound:
        raise InvalidInput(
            "Uploaded rows go when their job ends. Upload them again.", field="uploads"
        ) from None
    with blobs.workspace() as scratch:
        yield sources, Reader(options=options, scratch=scratch, run=context.run.part("read", 0, 0.8))


def add_reading(output: Output, reader: Reader) -> None:
    """What the reader noted."""
    output.warnings = reader.warnings + output.warnings
    output.notes += reader.choices()
    if reader.skipped:
        rows: list[list[Cell]] = [list(row) for row in reader.skipped]
        output.tables["skipped"] = Table(title="Skipped files", columns=["file", "reason"], rows=rows)
