"""Weka's ARFF, dense or sparse."""

import re
from collections.abc import Iterator
from itertools import islice

import arff
import numpy as np
import polars as pl

from attractor.errors import InvalidInput
from attractor.plan.imports import MOST_COLUMNS, TABLE_COPIES, check_size, within
from attractor_worker.data.readers.base import File, Reader, Sheet
from attractor_worker.data.readers.header import column_names
from attractor_worker.data.readers.text import encoding_of, lines

_ATTRIBUTE = re.compile(r"""(?i)^\s*@attribute\s+('[^']*'|"[^"]*"|\S+)\s+(date\b.*)?""")
_BATCH = 2**20  # Values held as Python objects at a time.


def read(file: File, reader: Reader) -> Sheet:
    filled: list[int] = []
    try:
        content = arff.load(_tidied(file, reader, filled), return_type=arff.DENSE_GEN)
        attributes = content["attributes"]
        within(len(attributes), MOST_COLUMNS, "columns", file.name)
        check_size(
            sum(chunk.count(b"\n") for chunk in file.chunks()), len(attributes), 8, file.name, TABLE_COPIES
        )
        names = column_names([name for name, _ in attributes])
        types = [pl.Float64 if kind in ("NUMERIC", "REAL") else pl.String for _, kind in attributes]
        schema, rows = dict(zip(names, types, strict=True)), content["data"]
        frames = [pl.DataFrame(schema=schema)]
        while batch := list(islice(rows, _BATCH // len(names) + 1)):
            reader.run.progress(0, "Reading")
            frames.append(pl.DataFrame(batch, schema=schema, orient="row"))
    except (arff.ArffException, ValueError, IndexError, ZeroDivisionError) as error:
        raise InvalidInput(
            f"{file.name!r} is not sound ARFF: {str(error)[:300]} If the line is its last, it is probably a "
            "failed download."
        ) from None
    nominal = [name for name, (_, kind) in zip(names, attributes, strict=True) if isinstance(kind, list)]
    label = names[-1] if names[-1] in nominal else None
    frame = pl.concat(frames)
    return Sheet(
        name=file.name,
        frame=frame,
        header=True,
        label=label,
        nominal=nominal,
        decimal=".",
        typed=True,
        lines=np.array(filled[len(filled) - frame.height :]),
    )


def _tidied(file: File, reader: Reader, filled: list[int]) -> Iterator[str]:
    """The library knows no dates, wants spaces in declarations, and cuts the fraction off an `integer`.

    `filled` gains the number of each line that is neither blank nor a comment.
    """
    for number, line in enumerate(lines(file, encoding_of(file, reader)), 1):
        if line.lstrip()[:1] not in ("", "%"):
            filled.append(number)
        if found := _ATTRIBUTE.match(line):
            kind = "string" if found[2] else re.sub(r"(?i)^integer.*", "numeric", line[found.end() :].strip())
            line = f"@attribute {found[1]} {kind}"
        yield line
