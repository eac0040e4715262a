"""Compressed files, archives and uploaded folders, opened within the limits."""

import bz2
import lzma
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from isal import igzip, isal_zlib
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
from attractor_worker.data.readers.sniff import media_type, zip_format

_COMPRESSIONS: dict[str, Callable[..., Any]] = {
    "application/gzip": igzip.open,
    "application/x-bzip2": bz2.open,
    "application/x-xz": lzma.open,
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
_UTF8_FLAG = 0x800
_INDEX = TypeAdapter(list[tuple[str, NonNegativeInt]])


def unpack(file: File, reader: Reader) -> File | Folder:
    most = most_unpacked(file.size)
    for _ in range(_MOST_LAYERS):
        if opener := _COMPRESSIONS.get(media := media_type(file)):
            file = spill(file.name, _stream(file.name, partial(opener, file.path)), most, reader)
        elif zip_format(file) == "archive":
            return _zip(file)
        elif media == "application/x-tar":
            return _tar(file, reader)
        else:
            return file
    raise InvalidInput(f"{file.name!r} has too many layers of compression. Unpack it first.")


def spill(name: str, chunks: Iterable[bytes], most: int, reader: Reader) -> File:
    """Writes the content to a file of its own, which a library can then memory-map."""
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
    return Member(entry.filename, partial(_stream, entry.filename, partial(_open_entry, archive, entry)))


def _open_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Any:
    """ISA-L inflates about twice as fast as zlib. zipfile has no option for it, but still checks the CRC."""
    stream: Any = archive.open(entry)
    if entry.compress_type == zipfile.ZIP_DEFLATED:
        stream._decompressor = isal_zlib.decompressobj(-zlib.MAX_WBITS)
    return stream


def _zip(file: File) -> Folder:
    archive = checked_zip(file)
    # Some Windows programs separate folders with backslashes. Among slashes, a backslash is part of a name.
    has_slashes = any("/" in name for name in archive.namelist())
    members = []
    for entry in archive.infolist():
        name = _zipped_name(entry)
        name = name if has_slashes and entry.create_system else name.replace("\\", "/")
        if not name.endswith("/"):
            members.append(Member(name, zipped(archive, entry).chunks))
    return Folder(file.name, sorted(members, key=lambda member: member.name))


def _zipped_name(entry: zipfile.ZipInfo) -> str:
    """macOS and Linux write names in UTF-8, but without the flag that says so."""
    if not entry.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):
            return entry.filename.encode("cp437").decode()
    return entry.filename


def _tar(file: File, reader: Reader) -> Folder:
    """A link stands for the file that it names inside the archive, and is never followed out of it."""
    extents: dict[str, tuple[int, int]] = {}
    links: dict[str, str] = {}
    try:
        with tarfile.open(file.path, "r:", errors="replace") as archive:
            for count, entry in enumerate(archive, 1):
                name = posixpath.normpath(entry.name)
                if entry.isfile() and not entry.issparse():
                    if entry.offset_data + entry.size > file.size:
                        raise failed_download(file.name, "is cut short")
                    extents[name] = entry.offset_data, entry.size
                elif entry.islnk() or entry.issym():
                    start = posixpath.dirname(name) if entry.issym() else ""
                    links[name] = posixpath.normpath(posixpath.join(start, entry.linkname))
                elif not entry.isdir():
                    reader.skipped.append((name, "not an ordinary file"))
                within(count, MOST_FILES, "files or more", file.name)
    except tarfile.TarError as error:
        raise unreadable(file.name, "a tar archive", error) from None
    for name, target in links.items():
        if target in extents:
            extents[name] = extents[target]
        else:
            reader.skipped.append((name, "a link to no file of the archive"))
    if sum(size for _, size in extents.values()) > most_unpacked(file.size):
        raise _bomb(file.name, most_unpacked(file.size))
    return Folder(file.name, [Member(name, partial(file.chunks, *extents[name])) for name in sorted(extents)])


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
