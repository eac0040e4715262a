"""LIBSVM text: a label, then `index:value` for each value that is not zero."""

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from attractor.display.words import counted, some
from attractor.errors import InvalidInput
from attractor.plan.imports import check_size
from attractor_worker.data.readers.base import CHUNK, Block, File, Reader
from attractor_worker.data.readers.text import Text


def read(text: Text, reader: Reader) -> Block:
    file, pairs = text.file, reader.new_file(text.name)
    labels, lines, counts = _take_labels(text, pairs)
    sparse = _matrix(pairs, lines, counts)
    base, width = _layout(file, sparse.indices, reader)
    check_size(sparse.shape[0], width, 8, file.name)
    outside = (sparse.indices < base) | (sparse.indices >= base + width)
    if outside.any():
        lost = np.unique(sparse.indices[outside]).tolist()
        reader.warn(
            f"{file.name!r} uses the indices {some(lost)}, outside the {base} to {base + width - 1} that the "
            f"training file fixed. They were left out ({counted(int(outside.sum()), 'value')}). "
            "`index_base` and `features` set the range."
        )
    with np.errstate(invalid="ignore"):
        if np.array_equal(as_bytes := sparse.data.astype(np.uint8), sparse.data):
            sparse.data = as_bytes
    sparse.resize((sparse.shape[0], base + width))
    x = (sparse[:, base:] if base else sparse).toarray()
    return Block(name=file.name, x=x, labels=labels, index_base=base, lines=np.array(lines))


def _take_labels(text: Text, pairs: File) -> tuple[pl.Series | None, list[int], list[int]]:
    """Each row's label, line and number of pairs. `pairs` becomes a table, with a line for each pair."""
    labels, lines, counts = [], [], []
    with pairs.path.open("w", CHUNK, "utf-8") as stream:
        stream.write("index:value")
        for number, line in enumerate(text.lines(), 1):
            if not (words := (content := line.partition("#")[0]).split()):
                continue
            label = None if ":" in words[0] else words.pop(0)
            if label and "," in label:
                raise InvalidInput(
                    f"Line {number:,} of {text.name!r} has the labels {some([label])}. Give each row one."
                )
            if content.count(":") != len(words):
                raise _malformed(text.name, number)
            if words and words[0].startswith("qid:"):  # The query of a ranking task is no feature.
                del words[0]
            labels.append(label)
            lines.append(number)
            counts.append(len(words))
            stream.write("\n".join(["", *words]))
    if not lines:
        raise InvalidInput(f"{text.name!r} has no rows. Check the export that made it.")
    written = pl.Series(labels, dtype=pl.String)
    numbers = written.cast(pl.Float64, strict=False)
    typed = numbers if numbers.count() == written.count() else written
    return typed if written.count() else None, lines, counts


def _matrix(pairs: File, lines: list[int], counts: list[int]) -> csr_array:
    """polars reads the pairs many times as fast as scikit-learn's reader of LIBSVM text does."""
    table = pl.read_csv(
        pairs.path,
        separator=":",
        quote_char=None,
        schema={"index": pl.Int32, "value": pl.Float64},
        ignore_errors=True,
        truncate_ragged_lines=True,
        glob=False,
    )
    indices, bounds = table["index"].fill_null(-1).to_numpy(), np.cumsum([0, *counts])
    wrong = np.zeros(len(indices) + 1, np.bool_)
    wrong[1:-1] = indices[1:] <= indices[:-1]
    wrong[bounds] = False  # Each row begins anew.
    wrong[:-1] |= (indices < 0) | table["value"].is_null().to_numpy()
    if wrong.any():
        raise _malformed(pairs.name, lines[bounds.searchsorted(wrong.argmax(), "right") - 1])
    shape = len(lines), int(indices.max(initial=0)) + 1
    return csr_array((table["value"].to_numpy(), indices, bounds), shape)


def _malformed(name: str, line: int) -> InvalidInput:
    return InvalidInput(
        f"Line {line:,} of {name!r} is not valid LIBSVM text. Each line is a label, then rising "
        "`index:value` pairs. If it breaks off, it is probably a failed download."
    )


def _layout(file: File, indices: np.ndarray, reader: Reader) -> tuple[int, int]:
    """The first index and the width. No test file or new file may change them."""
    options, like = reader.options, reader.like
    base = options.index_base
    if base is None:
        base = like.index_base if like and like.index_base is not None else int(0 not in indices)
    width = like.features if like else options.features or int(indices.max(initial=0)) + 1 - base
    if width < 1:
        raise InvalidInput(f"{file.name!r} holds labels, but no `index:value` pair.")
    if not like or like.index_base is None:
        reader.note(
            f"The indices of {file.name!r} run from {base} to {base + width - 1}. Set `index_base` and "
            "`features` if that is wrong."
        )
    return base, width
