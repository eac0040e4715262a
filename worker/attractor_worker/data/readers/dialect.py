"""Detects how a text file separates its cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import clevercsv

from attractor.errors import InvalidInput
from attractor_worker.data.readers.base import Reader
from attractor_worker.data.readers.text import Text

SPACES = " "  # As a delimiter, it stands for any run of spaces and tabs.
_SAMPLE = 4000  # The number of characters from which the dialect is detected.
_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_SEVERAL_NUMBERS = re.compile(rf"(?!-?\d{{1,3}}( \d{{3}})+(\.\d+)?$)(?>{_NUMBER})( +(?>{_NUMBER}))+")

csv.field_size_limit(2**24)


class Dialect(NamedTuple):
    delimiter: str
    quote: str = '"'

    def rows(self, lines: Iterable[str], name: str) -> Iterator[tuple[int, list[str]]]:
        """Each row's last line number, and its cells without padding."""
        if is_spaced := self.delimiter == SPACES:
            lines = (line.strip().replace("\t", " ") for line in lines)
        parsed = csv.reader(lines, delimiter=self.delimiter, quotechar=self.quote, skipinitialspace=True)
        try:
            for row in parsed:
                yield parsed.line_num, row if is_spaced else list(map(str.strip, row))
        except csv.Error as error:
            raise InvalidInput(
                f"Line {parsed.line_num:,} of {name!r} cannot be read ({error}). "
                "Look above it for a quotation mark that is never closed."
            ) from None


def dialect_of(text: Text, reader: Reader) -> Dialect:
    given, head = reader.options.delimiter, [line.replace("\0", "") for line in text.head(_SAMPLE)]
    found = clevercsv.Detector().detect("".join(head), delimiters=given or ",;\t|")
    delimiter = given or (found.delimiter if found else "")
    quote = "'" if found and found.quotechar == "'" and given != "'" else '"'
    if not delimiter:  # One column, where one will do. Otherwise it is as `numpy.savetxt` writes it.
        one_will_do = reader.of_labels or (reader.like and reader.like.features == 1)
        return Dialect("," if one_will_do else SPACES, quote)
    is_aligned = delimiter == "\t" and not given and _tabs_only_align(head, quote, text.name)
    return Dialect(SPACES if is_aligned else delimiter, quote)


def _tabs_only_align(head: list[str], quote: str, name: str) -> bool:
    """Whether white space gives a regular table, where tabs give ragged rows or cells of several numbers."""
    first = next((at for at, line in enumerate(head) if "\t" in line), 0)
    lines = [line for line in head[first:] if line.strip() and not line.startswith("#")]
    tabbed, spaced = ([row for _, row in Dialect(each, quote).rows(lines, name)] for each in ("\t", SPACES))
    if len(set(map(len, spaced))) != 1:
        return False
    is_ragged = len(set(map(len, tabbed))) > 1
    return is_ragged or any(_SEVERAL_NUMBERS.fullmatch(cell) for row in tabbed for cell in row)
