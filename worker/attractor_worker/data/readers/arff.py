"""Weka's ARFF, dense or sparse."""

import re
from collections.abc import Iterator
from itertools import islice

import arff
import numpy as np
import polars as pl

from attractor.errors import InvalidInput
from attractor.plan.imports import MOST_COLUMNS, TABLE_COPIES, check_size, within
from attractor_worker.data.readers.base import Reader, Sheet, failed_download
from attractor_worker.data.readers.header import column_names
from attractor_worker.data.readers.text import Text

_QUOTED = "|".join(rf"{mark}(?:[^{mark}\\]|\\.)*+{mark}" for mark in "'\"")
_BEFORE_COMMENT = re.compile(rf"""(?:[^%'"]++|{_QUOTED}|['"].*|(?<=\w)%(?=\S))*+""")
_SEPARATOR = re.compile(rf"""({_QUOTED}|['"].*)|\s*+,\s*+|\s++""")
_WEIGHT = re.compile(r"[,\s]\{\s*+([-+.\deE]++)\s*+\}$")
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)")
_BATCH = 2**20  # Values held as Python objects at a time.


def read(text: Text, reader: Reader) -> Sheet:
    file = text.file
    filled: list[int] = []
    weights: dict[int, float] = {}
    try:
        content = arff.load(_tidied(text, filled, weights), return_type=arff.DENSE_GEN)
        attributes = content["attributes"]
        within(len(attributes), MOST_COLUMNS, "columns", file.name)
        most_rows = sum(chunk.count(b"\n") or chunk.count(b"\r") for chunk in file.chunks())
        check_size(most_rows, len(attributes), 8, file.name, TABLE_COPIES)
        names = column_names([name for name, _ in attributes])
        types = [pl.Float64 if kind in ("NUMERIC", "REAL") else pl.String for _, kind in attributes]
        schema, rows = dict(zip(names, types, strict=True)), content["data"]
        frames = [pl.DataFrame(schema=schema)]
        while batch := list(islice(rows, _BATCH // len(names) + 1)):
            reader.run.progress(0, "Reading")
            frames.append(pl.DataFrame(batch, schema=schema, orient="row"))
    except (arff.ArffException, ValueError, IndexError, ZeroDivisionError, OverflowError) as error:
        raise _refusal(text, error, filled) from None
    nominal = [name for name, (_, kind) in zip(names, attributes, strict=True) if isinstance(kind, list)]
    label = names[-1] if names[-1] in nominal else None
    frame = pl.concat(frames)
    lines, weighed = filled[len(filled) - frame.height :], None
    if set(weights.values()) - {1} and (not reader.like or reader.of_test_rows):
        weighed = column_names([*names, "row weight"])[-1]
        frame = frame.with_columns(pl.Series(weighed, [weights.get(line, 1.0) for line in lines]))
    return Sheet(
        name=file.name,
        frame=frame,
        header=True,
        label=label,
        weights=weighed,
        index=[weighed] if weighed else (),
        nominal=nominal,
        decimal=".",
        typed=True,
        lines=np.array(lines),
    )


def _refusal(text: Text, error: Exception, filled: list[int]) -> InvalidInput:
    """Only a fault in a last line that never ends is a sign of a failed download."""
    if isinstance(error, arff.ArffException) and filled:
        error.line = filled[-1]
    try:
        cause = str(error)[:300]
    except (TypeError, ValueError):  # The library formats the user's own text with `%`.
        cause = f"Line {filled[-1]:,} does not fit the declarations."
    is_last = filled[-1:] == [sum(1 for _ in text.lines())]
    if is_last and text.file.tail(1) not in b"\r\n" and not isinstance(error, arff.BadNominalValue):
        return failed_download(text.name, f"breaks off in line {filled[-1]:,} ({cause})")
    return InvalidInput(f"{text.name!r} is not valid ARFF. {cause}")


def _tidied(text: Text, filled: list[int], weights: dict[int, float]) -> Iterator[str]:
    """The lines in the narrow form that the library reads. Weka itself takes much more.

    `filled` gains the number of each line that is neither blank nor a comment, and `weights` the
    weight on each line that has one.
    """
    attributes, is_data = 0, False
    for number, line in enumerate(text.lines(), 1):
        line = (_BEFORE_COMMENT.findall(line)[0] if "%" in line else line).strip()
        if line:
            filled.append(number)
        if is_data:
            if line.endswith("}") and (weight := _WEIGHT.search(line)):
                line, weights[number] = line[: weight.start()].rstrip().removesuffix(","), float(weight[1])
            line = _row(line, attributes)
        elif found := _ATTRIBUTE.match(line):
            line, attributes = f"@attribute {found[1]} {_type(found[2], text.name)}", attributes + 1
        elif line.lower().startswith("@relation"):
            line = "@relation unused"
        else:
            is_data = line.lower().startswith("@data")
        yield line


def _type(declared: str, name: str) -> str:
    """The library knows no dates or ranges, and cuts the fraction off an `integer`."""
    if declared.startswith("{"):
        values = declared.strip("{} \t,")
        return f"{{{values if ',' in values else _with_commas(values)}}}"
    if declared.lower().startswith("relational"):
        raise InvalidInput(f"{name!r} has a relational attribute, which holds many rows in one. Flatten it.")
    if re.match(r"(?i)(integer|real|numeric)\b", declared):
        return "numeric"
    return "string" if re.match(r"(?i)date\b", declared) else declared


def _row(line: str, attributes: int) -> str:
    """The row, with nothing but a comma between its values."""
    if line.startswith("{"):
        return line.replace("\t", " ")
    if line.count(",") < attributes - 1:
        line = _with_commas(line)
    return line.removesuffix(",") if line.endswith(",") and line.count(",") >= attributes else line


def _with_commas(values: str) -> str:
    return _SEPARATOR.sub(lambda found: found[1] or ",", values)
