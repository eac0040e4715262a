"""Checks that a job's uploads are still the bytes that were sent."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from blake3 import blake3

from attractor.checksums import Damaged
from attractor.errors import NotFound
from attractor.specs.imports import Role, Upload, upload_key
from attractor.store import files
from attractor_worker.experiments.context import Context


def check_uploads(uploads: Mapping[Role, Upload], context: Context) -> None:
    """Raises Damaged if one has changed while its job waited."""

    def check(upload: Upload, path: Path) -> None:
        if blake3(max_threads=blake3.AUTO).update_mmap(path).hexdigest() != upload.checksum:
            raise Damaged(path, f"it no longer holds the upload {upload.name!r}")

    for role, upload in uploads.items():
        if upload.checksum:
            with suppress(NotFound):  # The experiment explains that when it opens the upload.
                files.read(context.store.blobs, upload_key(context.job, role), partial(check, upload))
