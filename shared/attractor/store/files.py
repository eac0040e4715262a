"""Checks stored files for damage before they are used."""

import hashlib
import struct
import zipfile
import zlib
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from blake3 import blake3

from attractor import checksums
from attractor.checksums import Damaged
from attractor.records.dataset import DatasetRecord
from attractor.store.blobs import Blobs, S3Blobs

# The id of a data set of format 1 is the hash of these arrays, in this order.
_FORMAT_1_FIELDS = """
    format rows test_rows features shape columns label classes counts scale dtype header left_out identifier
    missing index_base transposed border
"""
_FORMAT_1_ARRAYS = ("x", "y", "test_x", "test_y", "names")
_PART_HEADER = struct.Struct("<14xI8xHH")  # The local file header of the zip format.


def read[T](blobs: Blobs, key: str, reader: Callable[[Path], T]) -> T:
    """If `reader` finds that this machine's copy of an S3 file is damaged, the file is fetched again."""
    path = blobs.path(key)
    try:
        return reader(path)
    except Damaged:
        if not isinstance(blobs, S3Blobs):
            raise
    path.unlink(missing_ok=True)
    return reader(blobs.path(key))


def checked(path: Path, record: DatasetRecord | None = None) -> Path:
    """Raises Damaged. A process reads a file for this only once, unless the file changes.

    A data set of format 1 has no checksum, but with its `record` it can be checked against its id.
    """
    status = path.stat()
    is_hashed = record and record.format == 1 and not record.is_unidentified
    described = record.model_dump_json() if record and is_hashed else None
    _check(path, described, (status.st_ino, status.st_size, status.st_ctime_ns))
    return path


@lru_cache(maxsize=256)
def _check(path: Path, record: str | None, _version: tuple[int, ...]) -> None:
    if path.suffix == ".zip":
        check_zip(path)
    elif not checksums.verify(path) and record:
        _check_id(path, DatasetRecord.model_validate_json(record))


def check_zip(path: Path) -> None:
    """Raises Damaged. zipfile alone believes the index, where zeros can hide a part or make it empty."""
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if (member := archive.testzip()) is not None:
                    raise Damaged(path, f"its part {member!r} does not match its checksum")
                is_sound = _index_matches(archive, file)
        # The file is open, so an OSError comes from seeking to a damaged offset.
        except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, RuntimeError, ValueError):
            is_sound = False
    if not is_sound:
        raise Damaged(path, "it is cut short, or its index is overwritten")


def _index_matches(archive: zipfile.ZipFile, file: IO[bytes]) -> bool:
    """Each part has its checksum in its own header too, and the parts lie end to end up to the index."""
    end = 0
    for part in archive.infolist():
        file.seek(end)
        checksum, name_length, extra_length = _PART_HEADER.unpack(file.read(_PART_HEADER.size))
        if (part.header_offset, part.CRC) != (end, checksum):
            return False
        end += _PART_HEADER.size + name_length + extra_length + part.compress_size
    return end == archive.start_dir


def _check_id(path: Path, record: DatasetRecord) -> None:
    """The earliest sets of format 1 were hashed with SHA-256."""
    digests = (blake3(max_threads=blake3.AUTO), hashlib.sha256())
    if not any(_format_1_id(path, record, digest) == record.id for digest in digests):
        raise Damaged(path, "its content does not match its id")


def _format_1_id(path: Path, record: DatasetRecord, digest: Any) -> str:
    import safetensors

    digest.update(record.model_dump_json(include=set(_FORMAT_1_FIELDS.split())).encode())
    try:
        with safetensors.safe_open(path, "np") as file:
            for name in sorted(file.keys(), key=_FORMAT_1_ARRAYS.index):
                array = file.get_tensor(name)
                digest.update(f"{name} {array.dtype} {array.shape}".encode())
                digest.update(array.reshape(-1).view("uint8").data)
    except (safetensors.SafetensorError, ValueError):
        raise Damaged(path, "its header cannot be read") from None
    return f"data_{digest.hexdigest()[:24]}"
