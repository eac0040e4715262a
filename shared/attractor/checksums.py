"""The checksum that a safetensors file carries in its own metadata.

A writer adds `UNSEALED` to the metadata, saves the file and calls `seal`. The checksum is the BLAKE3 hash of
the whole file as it was at that moment, so it covers the header and the record as well as the tensors.
"""

import json
import mmap
from pathlib import Path
from typing import IO

from blake3 import blake3

from attractor.errors import Conflict

_BLANK = "0" * 64
UNSEALED = {"checksum": _BLANK}

_FIELD = b'"checksum":"'  # Inside a record its quotes would be escaped, so this occurs once.
_LONGEST_HEADER = 100_000_000  # As in the safetensors library.
_THREADED_FROM = 2**22
_WINDOW = 2**26  # Bytes of a file that are held while it is hashed.


class Damaged(Conflict):
    """A file is not as it was written."""

    def __init__(self, file: Path | str, fault: str):
        super().__init__(f"The file {file} is damaged: {fault}. Restore it from a backup, or make it again.")
        self.fault = fault


def seal(path: Path) -> None:
    with path.open("r+b") as file:
        position = 8 + _header(file, path).index(_FIELD) + len(_FIELD)
        checksum = _checksum(file, position)
        file.seek(position)
        file.write(checksum.encode())


def verify(path: Path) -> bool:
    """Raises Damaged, or says whether there was a checksum. In format 1, only the length is checked."""
    with path.open("rb") as file:
        header = _header(file, path)
        notes, size = _parse(header, path)
        if (actual := path.stat().st_size) != (expected := 8 + len(header) + size):
            raise Damaged(path, f"it has {actual:,} bytes, and should have {expected:,}")
        if "checksum" not in notes and notes.get("format") == "1":
            return False
        start = header.find(_FIELD)
        if start < 0 or _checksum(file, 8 + start + len(_FIELD)) != notes.get("checksum"):
            raise Damaged(path, "its content does not match its checksum")
        return True


def metadata(path: Path) -> dict[str, str]:
    """Reads the header alone, and does not verify it."""
    with path.open("rb") as file:
        return _parse(_header(file, path), path)[0]


def _header(file: IO[bytes], path: Path) -> bytes:
    length = int.from_bytes(file.read(8), "little")
    if not 0 < length <= _LONGEST_HEADER or len(header := file.read(length)) < length:
        raise Damaged(path, "its header is cut short or overwritten")
    return header


def _parse(header: bytes, path: Path) -> tuple[dict[str, str], int]:
    """The metadata, and the bytes that the tensors take."""
    try:
        tensors = json.loads(header)
        notes = dict(tensors.pop("__metadata__", {}))
        return notes, max((int(tensor["data_offsets"][1]) for tensor in tensors.values()), default=0)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise Damaged(path, "its header cannot be read") from None


def _checksum(file: IO[bytes], position: int) -> str:
    """Of the file with a blank in place of the checksum at `position`."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped, memoryview(mapped) as content:
        digest = blake3(max_threads=blake3.AUTO if len(content) > _THREADED_FROM else 1)
        digest.update(content[:position])
        digest.update(_BLANK.encode())
        rest = position + len(_BLANK)
        for start in range(0, len(content), _WINDOW):
            digest.update(content[max(start, rest) : start + _WINDOW])
            if hasattr(mmap, "MADV_DONTNEED"):  # The pages would count as this process's memory.
                mapped.madvise(mmap.MADV_DONTNEED, start, _WINDOW)
        return digest.hexdigest()
