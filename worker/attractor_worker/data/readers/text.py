"""Bytes to text."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass

import chardet

from attractor.errors import InvalidInput
from attractor_worker.data.readers.base import File, Reader

_PART_BYTES = 2**17
_LONGEST_LINE = 2**26


@dataclass(frozen=True)
class Text:
    """A file whose encoding is known."""

    file: File
    encoding: str

    @classmethod
    def of(cls, file: File, reader: Reader) -> "Text":
        if reader.options.encoding:
            return cls(file, reader.options.encoding)
        if not (found := chardet.detect(_past_plain_ascii(file), prefer_superset=True)["encoding"]):
            message = "is neither text nor a known kind of data file. If it is text, name its encoding."
            raise InvalidInput(f"{file.name!r} {message}", field="encoding")
        text = cls(file, codecs.lookup(found).name)
        if not text.is_utf8:
            reader.note(f"{file.name!r} was read as {found} text. If letters look wrong, set `encoding`.")
        return text

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def is_utf8(self) -> bool:
        return self.encoding in ("ascii", "utf-8", "utf-8-sig")

    def lines(self) -> Iterator[str]:
        """With any kind of line end as a newline, and without a byte-order mark."""
        try:
            with self.file.path.open(encoding=self.encoding) as stream:
                for number, line in enumerate(iter(lambda: stream.readline(_LONGEST_LINE), "")):
                    if len(line) == _LONGEST_LINE:
                        raise InvalidInput(
                            f"Line {number + 1:,} of {self.name!r} has over {_LONGEST_LINE:,} characters."
                        )
                    yield line if number else line.removeprefix("\ufeff")
        except UnicodeError as error:
            message = (
                f"{self.name!r} is not all {self.encoding} text ({error}). Name the encoding that it has."
            )
            raise InvalidInput(message, field="encoding") from None

    def head(self, characters: int) -> list[str]:
        """The first lines, until they hold so many characters. A longer line is cut to that."""
        lines = []
        left = characters
        for line in self.lines():
            lines.append(line[:characters])
            if (left := left - len(line)) <= 0:
                break
        return lines


def _past_plain_ascii(file: File) -> bytes:
    """The first part of the file that says anything about its encoding.

    chardet would take half as long over a large file's ASCII as the whole import does. UTF-16 and
    ISO 2022 keep to the range of ASCII, and show themselves by zero bytes and escapes.
    """
    with file.path.open("rb") as stream:
        while part := stream.read(_PART_BYTES) + stream.readline(_PART_BYTES // 2):
            if not part.isascii() or b"\0" in part[:4096] or b"\x1b$" in part[:4096]:
                break
    return part
