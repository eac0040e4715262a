"""Compressed files, archives and uploaded folders, opened within the limits."""

import bz2
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from isal import igzip
from isal.igzip_lib import IsalError
from pydantic import NonNegativeInt, TypeAdapter, ValidationError

from attractor.errors import InvalidInput, TooLarge
from attractor.plan.imports import MOST_FILES, most_unpacked, within
from attractor_worker.data.readers.base import (
    CHUNK,
    File,
    Folder,
    Member,
    Reader,
    failed_download,
    unreadable,
)
from attractor_worker.data.readers.sniff import zip_format

_COMPRESSIONS: dict[tuple[bytes, ...], Callable[..., Any]] = {
    (b"\x1f\x8b",): igzip.open,
    tuple(b"BZh%d1AY" % level for level in range(1, 10)): bz2.open,
    (b"\xfd7zXZ\0",): lzma.open,
}
_DAMAGE: tuple[Any, ...] = (
    EOFError,
    OSError,
    zlib.error,
    IsalError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    NotImplementedError,
)
_MOST_LAYERS = 3
_INDEX = TypeAdapter(list[tuple[str, NonNegativeInt]])


def unpack(file: File, reader: Reader) -> File | Folder:
    most = most_unpacked(file.size)
    for _ in range(_MOST_LAYERS):
        head = file.head(512)
        if opener := next((each for signs, each in _COMPRESSIONS.items() if head.startswith(signs)), None):
            file = spill(file.name, _stream(file.name, partial(opener, file.path)), most, reader)
        elif zip_format(file) == "archive":
            return _zip(file)
        elif head[257:262] == b"ustar":
            return _tar(file)
        else:
            return file
    raise InvalidInput(f"{file.name!r} is compressed again and again. Unpack it first.")


def spill(name: str, chunks: Iterable[bytes], most: int, reader: Reader) -> File:
    """Content as a file of its own, which a library can map."""
    file, size = reader.new_file(name), 0
    with file.path.open("wb") as copy:
        for chunk in chunks:
            reader.run.progress(0, "Unpacking")
            if (size := size + copy.write(chunk)) > most:
                raise _bomb(name, most)
    return file


def indexed(file: File, index: File) -> Folder:
    """An uploaded folder: its files lie end to end, and the index lists their names and sizes."""
    within(index.size, 200 * MOST_FILES, "bytes of file names", file.name)
    try:
        listing = _INDEX.validate_json(index.path.read_bytes())
    except ValidationError:
        listing = []
    if not listing or sum(size for _, size in listing) != file.size:
        raise InvalidInput(f"The index of {file.name!r} lacks its files' names and sizes. Send it again.")
    within(len(listing), MOST_FILES, "files", file.name)
    members, start = [], 0
    for name, size in listing:
        members.append(Member(name, partial(file.chunks, start, size)))
        start += size
    return Folder(file.name, members)


def checked_zip(file: File) -> zipfile.ZipFile:
    """zipfile never gives more of a member than its stated size, so the stated sizes can be trusted."""
    try:
        archive = zipfile.ZipFile(file.path)
    except _DAMAGE as error:
        raise unreadable(file.name, "a zip", error) from None
    entries = archive.infolist()
    within(len(entries), MOST_FILES, "files", file.name)
    if sum(entry.file_size for entry in entries) > most_unpacked(file.size):
        raise _bomb(file.name, most_unpacked(file.size))
    if any(entry.flag_bits & 1 for entry in entries):
        raise InvalidInput(f"{file.name!r} is protected by a password. Save it without one.")
    return archive


def zipped(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Member:
    return Member(entry.filename, partial(_stream, entry.filename, partial(archive.open, entry)))


def _zip(file: File) -> Folder:
    archive = checked_zip(file)
    entries = sorted((entry for entry in archive.infolist() if not entry.is_dir()), key=lambda e: e.filename)
    return Folder(file.name, [zipped(archive, entry) for entry in entries])


def _tar(file: File) -> Folder:
    """Links and devices are not files, and are passed over."""
    members = []
    try:
        with tarfile.open(file.path, "r:") as archive:
            for entry in archive:
                if entry.isfile() and not entry.issparse():
                    if entry.offset_data + entry.size > file.size:
                        raise failed_download(file.name, "is cut short")
                    members.append(Member(entry.name, partial(file.chunks, entry.offset_data, entry.size)))
                    within(len(members), MOST_FILES, "files or more", file.name)
    except tarfile.TarError as error:
        raise unreadable(file.name, "a tar archive", error) from None
    return Folder(file.name, sorted(members, key=lambda member: member.name))


def _stream(name: str, opener: Callable[[], Any]) -> Iterator[bytes]:
    try:
        with opener() as stream:
            while chunk := stream.read(CHUNK):
                yield chunk
    except _DAMAGE as error:
        raise unreadable(name, "a compressed file", error) from None


def _bomb(name: str, most: int) -> TooLarge:
    return TooLarge(
        f"{name!r} unpacks to over {most:,} bytes, which is the limit for a file of its size. "
        "If it is real data, unpack it first, or split it."
    )
