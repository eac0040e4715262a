"""Bytes to text."""

import codecs
from collections.abc import Iterator

import chardet

from attractor.errors import InvalidInput
from attractor_worker.data.readers.base import File, Reader

_SAMPLE = 2**17
# No spreadsheet saves these, and they would pass for Windows-1252 or for plain text.
_LOOKALIKES = ["iso-8859-1", "hz", "utf-7"]


def encoding_of(file: File, reader: Reader) -> str:
    if reader.options.encoding:
        return reader.options.encoding
    with file.path.open("rb") as stream:
        # Plain ASCII says nothing about the encoding, so the library is shown the first part that is not.
        parts = iter(lambda: stream.read(_SAMPLE) + stream.readline(_SAMPLE // 2), b"")
        sample = next((part for part in parts if not part.isascii()), None) or file.head(2**12)
    found = chardet.detect(sample, prefer_superset=False, exclude_encodings=_LOOKALIKES)["encoding"]
    if not found:
        raise InvalidInput(
            f"{file.name!r} is neither text nor a known kind of data file. If it is text, name its encoding.",
            field="encoding",
        )
    encoding = codecs.lookup(found).name
    if not is_utf8(encoding):
        reader.note(f"{file.name!r} was read as {found} text. If letters look wrong, set `encoding`.")
    return encoding


def is_utf8(encoding: str) -> bool:
    return encoding in ("ascii", "utf-8", "utf-8-sig")


def lines(file: File, encoding: str, most: int = 2**26) -> Iterator[str]:
    """With any kind of line end as a newline, and without a byte-order mark."""
    try:
        with file.path.open(encoding=encoding) as stream:
            for number, line in enumerate(iter(lambda: stream.readline(most), "")):
                if len(line) == most:
                    raise InvalidInput(f"Line {number + 1:,} of {file.name!r} has over {most:,} characters.")
                yield line if number else line.removeprefix("\ufeff")
    except UnicodeError as error:
        message = f"{file.name!r} is not all {encoding} text ({error}). Name the encoding that it has."
        raise InvalidInput(message, field="encoding") from None
