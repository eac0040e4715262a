"""A job's uploads, as the readers take them."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from attractor.errors import InvalidInput, NotFound
from attractor.records.table import Table
from attractor.specs.imports import Reading, Role, Upload, upload_key
from attractor_worker.data.intake.sources import Source
from attractor_worker.data.readers.archives import indexed
from attractor_worker.data.readers.base import File, Session
from attractor_worker.experiments.context import Context


@contextmanager
def opened(
    uploads: Mapping[Role, Upload], options: Reading, context: Context
) -> Iterator[tuple[dict[str, Source], Session]]:
    """Unpacked copies go among the blob store's drafts, where the janitor finds those of a killed process."""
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
    (blobs.root / "drafts").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=blobs.root / "drafts") as scratch:
        yield sources, Session(options=options, scratch=Path(scratch), run=context.run.part("read", 0, 0.8))


def skipped_table(session: Session) -> dict[str, Table]:
    if not session.skipped:
        return {}
    return {
        "skipped": Table(
            title="Skipped files", columns=["file", "reason"], rows=[list(row) for row in session.skipped]
        )
    }
