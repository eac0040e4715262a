"""LIBSVM text: a label, then `index:value` for each value that is not zero."""

import numpy as np
import polars as pl
from sklearn.datasets import load_svmlight_file

from attractor.display.words import counted, some
from attractor.errors import InvalidInput
from attractor.plan.imports import check_size
from attractor_worker.data.readers.base import CHUNK, Block, File, Reader
from attractor_worker.data.readers.text import Text


def read(text: Text, reader: Reader) -> Block:
    file, pairs = text.file, reader.new_file(text.name)
    labels, lines = _take_labels(text, pairs)
    try:
        with pairs.path.open("rb") as stream:
            sparse, _ = load_svmlight_file(stream, zero_based=True)
    except (ValueError, OverflowError) as error:
        raise InvalidInput(
            f"{file.name!r} is not valid LIBSVM text ({str(error)[:200]}). Each line is a label, then "
            "rising `index:value` pairs. If it breaks off, it is probably a failed download."
        ) from None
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


def _take_labels(text: Text, pairs: File) -> tuple[pl.Series | None, list[int]]:
    """Each row's label and line. The library wants numeric labels, so `pairs` gets the rest after a 0."""
    labels, lines = [], []
    with pairs.path.open("w", CHUNK, "utf-8") as stream:
        for number, line in enumerate(text.lines(), 1):
            if not (words := line.partition("#")[0].split(maxsplit=1)):
                continue
            label = None if ":" in words[0] else words.pop(0)
            if label and "," in label:
                raise InvalidInput(
                    f"Line {number:,} of {text.name!r} has the labels {some([label])}. Give each row one."
                )
            labels.append(label)
            lines.append(number)
            stream.write(f"0 {' '.join(words)}\n")
    if not lines:
        raise InvalidInput(f"{text.name!r} has no rows. Check the export that made it.")
    written = pl.Series(labels, dtype=pl.String)
    numbers = written.cast(pl.Float64, strict=False)
    return (numbers if numbers.count() == written.count() else written) if written.count() else None, lines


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
