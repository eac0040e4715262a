"""Files, in a folder or in S3. A file never changes once written, and no user's text is ever in a key.

    results/JOB.ATTEMPT.zip   models/ID.safetensors   datasets/ID.safetensors   scratch/JOB/...

Scratch files, such as uploads and checkpoints, go when their job ends.
"""

import errno
import itertools
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from attractor.durable import sync, sync_in_pieces
from attractor.errors import NotFound
from attractor.home import is_held, lock
from attractor.settings import Settings

# The embedded server may share the disk, and it stops if it cannot write its log.
_RESERVE_BYTES = 16 * 2**20
_IN_USE_SECONDS = 600


class Blob(NamedTuple):
    key: str
    modified: float
    size: int


class Blobs:
    """Stores files in a folder. The S3 store builds on it, and uses the folder as its cache."""

    def __init__(self, root: Path):
        self.root = root

    @contextmanager
    def write(self, key: str) -> Iterator[Path]:
        """Yields a path to write to.

        Afterwards the file is durable under its key, or on an error, removed.
        """
        with self._draft() as draft:
            yield draft
            if shutil.disk_usage(draft.parent).free < _RESERVE_BYTES:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            os.utime(draft)  # Its age counts from now, though an upload may have written it long ago.
            self._keep(draft, key)

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        draft = self.root / "drafts" / secrets.token_hex(8)
        draft.parent.mkdir(parents=True, exist_ok=True)
        # A lock keeps the janitor away for as long as it is in use. A killed process loses the lock.
        with draft.with_suffix(".lock").open("w") as in_use:
            try:
                with suppress(OSError):  # Some network file systems have no locks.
                    lock(in_use)
                yield draft
            finally:
                draft.unlink(missing_ok=True)
                draft.with_suffix(".lock").unlink(missing_ok=True)

    @contextmanager
    def workspace(self) -> Iterator[Path]:
        """A folder for the length of the block. It lies among the drafts, where the janitor looks."""
        with self._draft() as folder:
            folder.mkdir()
            try:
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    def _keep(self, draft: Path, key: str) -> None:
        path = self.root / key
        new_folders = [folder for folder in path.parents if not folder.exists()]
        sync_in_pieces(draft)
        # Another process may remove a job's folder at any moment at which it is empty.
        for tries_left in (2, 1, 0):
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                draft.replace(path)
                break
            except (FileNotFoundError, FileExistsError):
                if not tries_left:
                    raise
        for folder in {path.parent, *(new.parent for new in new_folders)}:
            with suppress(FileNotFoundError):
                sync(folder)

    def path(self, key: str) -> Path:
        """The file, on this machine's disk. Open it at once: a cached copy may be dropped later."""
        if not (path := self.root / key).exists():
            raise _missing(key)
        return path

    def delete(self, key: str) -> None:
        path = self.root / key
        path.unlink(missing_ok=True)
        if key.count("/") > 1:
            with suppress(OSError):  # Not empty yet.
                path.parent.rmdir()

    def list(self, folder: str) -> Iterator[Blob]:
        for parent, _, names in os.walk(self.root / folder):
            for path in (Path(parent, name) for name in names):
                with suppress(FileNotFoundError):
                    found = path.stat()
                    yield Blob(path.relative_to(self.root).as_posix(), found.st_mtime, found.st_size)

    def clear(self, folder: str) -> None:
        for blob in list(self.list(folder)):
            self.delete(blob.key)

    def drop_drafts(self, before: float) -> None:
        """Remove what a killed process left half written."""
        for blob in list(Blobs.list(self, "drafts")):
            draft = self.root / "drafts" / blob.key.split("/")[1]
            if blob.modified < before and not is_held(draft.with_suffix(".lock")):
                Blobs.delete(self, blob.key)


class S3Blobs(Blobs):
    def __init__(self, url: str, cache: Path, cache_bytes: int):
        from attractor.store.s3 import Bucket

        super().__init__(cache)
        self._cache_bytes, self._bucket = cache_bytes, Bucket(url)

    def _keep(self, draft: Path, key: str) -> None:
        self._bucket.put(key, draft)
        self._cache(draft, key)

    def path(self, key: str) -> Path:
        with suppress(FileNotFoundError):
            _reserve(self.root / key)
            return self.root / key
        with self._draft() as draft:
            if not self._bucket.get(key, draft):
                raise _missing(key)
            _reserve(draft)
            self._cache(draft, key)
        return self.root / key

    def _cache(self, draft: Path, key: str) -> None:
        """Keep the file, and drop the least recently used others until the cache fits or all are reserved."""
        room = self._cache_bytes - draft.stat().st_size
        for other in sorted(super().list(""), key=lambda blob: -blob.modified):
            if other.key.startswith("drafts/"):
                continue
            if (room := room - other.size) < 0 and other.modified < time.time():
                super().delete(other.key)
        super()._keep(draft, key)

    def delete(self, key: str) -> None:
        self._bucket.delete(key)
        super().delete(key)

    def list(self, folder: str) -> Iterator[Blob]:
        return itertools.starmap(Blob, self._bucket.list(folder))


def _reserve(copy: Path) -> None:
    """Gives a cached file a future date, so that no process evicts it before its reader has opened it."""
    until = time.time() + _IN_USE_SECONDS
    os.utime(copy, (until, until))


def open_blobs(settings: Settings, installation: str) -> Blobs:
    url = settings.blob_url or ""
    if url.startswith("s3://"):
        cache = settings.folder("cache", "blobs") / installation
        return _s3(f"{url.rstrip('/')}/{installation}", cache, settings.blob_cache_bytes)
    return Blobs(Path(url.removeprefix("file://") or settings.home / "blobs") / installation)


_s3 = cache(S3Blobs)


def _missing(key: str) -> NotFound:
    return NotFound(
        f"The file {key} is not in the blob store. Restore it from a backup, "
        "or check that all processes share one store."
    )
