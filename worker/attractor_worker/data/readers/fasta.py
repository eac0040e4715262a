"""Aligned sequences in FASTA, as a table with one category column for each site."""

import re
import string

import numpy as np
import polars as pl

from attractor.errors import InvalidInput
from attractor.plan.imports import MOST_COLUMNS, check_bytes, check_size, within
from attractor.records.dataset import Column, DatasetRecord
from attractor_models.preprocessing.columns import warn_of_unseen
from attractor_worker.data.arrays import Array
from attractor_worker.data.readers.base import Block, Reader
from attractor_worker.data.readers.text import Text

_COPIES = 6  # The sequences are held as lines, joined, in capitals and as codes.
_STRAY = re.compile(r"[^A-Za-z.*?~-]")
_WITHOUT_INSERTIONS = str.maketrans("", "", string.ascii_lowercase + ".")


def read(text: Text, reader: Reader) -> Block:
    file = text.file
    check_bytes(file.size, "bytes of sequences", file.name, _COPIES)
    headers, starts, sequences = _records(text, reader)
    sequences = _aligned(sequences, starts, file.name, reader)
    sites = len(sequences[0])
    within(sites, MOST_COLUMNS, "sites", file.name, "Use a part of the alignment.")
    check_size(len(sequences), sites, 1, file.name)
    joined = "".join(sequences).upper().replace(".", "-").replace("~", "-")
    letters = np.frombuffer(joined.encode(), np.uint8).reshape(-1, sites)
    columns, x = _coded(letters, file.name, reader)
    ids = pl.Series("id", headers)
    return Block(name=file.name, x=x, columns=columns, header=True, ids=ids, lines=np.array(starts))


def _records(text: Text, reader: Reader) -> tuple[list[str], list[int], list[str]]:
    """Each sequence's header, the line on which that stands, and its letters."""
    headers, starts = [], []
    pieces: list[list[str]] = []
    for number, line in enumerate(text.lines(), 1):
        if line.startswith(">"):
            headers.append(line.lstrip(">").strip())
            starts.append(number)
            pieces.append([])
        elif not line.startswith((";", "#")) and (piece := "".join(line.split())):
            if not pieces:
                raise InvalidInput(f"Line {number:,} of {text.name!r} has no `>` header above it.")
            if stray := _STRAY.search(piece):
                raise InvalidInput(
                    f"Line {number:,} of {text.name!r} has {stray[0]!r}. A sequence is letters and gaps."
                )
            pieces[-1].append(piece)
        if not number % 2**16:
            reader.run.progress(0, "Reading")
    sequences = list(map("".join, pieces))
    if not any(sequences):
        raise InvalidInput(f"{text.name!r} holds no sequence. Check the export that made it.")
    return headers, starts, sequences


def _aligned(sequences: list[str], starts: list[int], name: str, reader: Reader) -> list[str]:
    """Sequences of one length. In A3M files, they have that once their insertions are taken out."""
    if len(set(map(len, sequences))) == 1:
        return sequences
    matched = [sequence.translate(_WITHOUT_INSERTIONS) for sequence in sequences]
    if matched[0] and len(set(map(len, matched))) == 1:
        reader.note(f"Lower-case letters in {name!r} were taken for insertions, as in A3M, and left out.")
        return matched
    odd = next(at for at, sequence in enumerate(sequences) if len(sequence) != len(sequences[0]))
    raise InvalidInput(
        f"The sequences of {name!r} are not aligned: the first has {len(sequences[0]):,} letters, and the "
        f"one in line {starts[odd]:,} has {len(sequences[odd]):,}. Align them first, with MAFFT for example."
    )


def _coded(letters: Array, name: str, reader: Reader) -> tuple[list[Column], Array]:
    """The columns, and each letter's position among its column's categories: -1 for an unknown one.

    A question mark stands for a missing value, and becomes NaN.
    """
    is_used, is_missing = np.zeros(128, bool), letters == ord("?")
    is_used[letters], is_used[ord("?")] = True, False
    alphabet, sites = [chr(code) for code in np.flatnonzero(is_used)], letters.shape[1]
    if reader.like:
        columns = _columns_like(reader.like, alphabet, letters, name, reader)
    elif alphabet:
        reader.note(f"The {sites:,} sites of {name!r} share the alphabet {''.join(alphabet)}.")
        columns = [Column(name=f"site {at + 1}", categories=alphabet) for at in range(sites)]
    else:
        raise InvalidInput(f"{name!r} holds only question marks. Check the export that made it.")
    codes = np.full((sites, 128), -1, np.int16)
    for site, column in enumerate(columns):
        for position, category in enumerate(column.categories or ()):
            if category in alphabet:
                codes[site, ord(category)] = position
    x = codes[np.arange(sites), letters]
    if is_missing.any():
        return columns, np.where(is_missing, np.float32(np.nan), x)
    return columns, x.astype(np.uint8) if x.min() >= 0 and x.max() < 256 else x


def _columns_like(
    like: DatasetRecord, alphabet: list[str], letters: Array, name: str, reader: Reader
) -> list[Column]:
    """The columns of the training rows. Test rows add their new letters, and other rows get a warning."""
    sites = letters.shape[1]
    columns = like.columns or []
    if len(columns) != sites or not all(column.categories for column in columns):
        raise InvalidInput(
            f"{name!r} holds sequences of {sites:,} sites, and {like.name!r} has rows of {like.features:,} "
            "values. Give sequences that are aligned with the training sequences."
        )
    new = [each for each in alphabet if all(each not in (column.categories or ()) for column in columns)]
    if reader.of_test_rows:
        return [Column(name=each.name, categories=[*(each.categories or ()), *new]) for each in columns]
    for each in new:
        warn_of_unseen(columns[(letters == ord(each)).any(0).argmax()].name, [each], reader)
    return columns
