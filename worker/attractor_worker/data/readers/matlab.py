"""MATLAB's .mat files. SciPy reads versions 5 to 7, and pyfive reads 7.3, which is HDF5."""

import io
import math
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyfive
import scipy.io
import scipy.sparse

from attractor.errors import InvalidInput
from attractor.plan.imports import check_bytes, most_unpacked, within
from attractor_worker.data.arrays import Array
from attractor_worker.data.readers.base import File, Reader, Variable, unreadable
from attractor_worker.data.readers.isolation import isolated
from attractor_worker.data.readers.sparse import dense

_HEADER_BYTES = 128
_COMPRESSED = 15  # The type of an element that zlib has packed.
_LEAST_SECONDS, _BYTES_A_SECOND = 8, 2**18  # Far more time than a sound file takes.
_MOST_DEPTH = 3  # How deeply structures may be nested.


def variables(file: File, reader: Reader) -> dict[str, Variable]:
    """The arrays of numbers or of texts. A structure's field is named as in MATLAB: `train.images`."""
    load = _from_hdf5 if file.head(10) == b"MATLAB 7.3" else _from_version_5
    seconds = _LEAST_SECONDS + file.size // _BYTES_A_SECOND
    try:
        found = isolated(lambda: dict(load(file)), seconds, reader.new_file(file.name).path)
    except InvalidInput:
        raise
    except Exception as error:  # Neither library has one type of error for a damaged file.
        raise unreadable(file.name, "a MATLAB file", error) from None
    reader.skipped += [
        (f"{file.name}: {key}", "not an array of numbers or texts") for key in found if found[key] is None
    ]
    return {
        key: Variable(f"{file.name}: {key}", array, column_major=True)
        for key, array in found.items()
        if array is not None
    }


def with_examples_first(rows: Variable, labels: Variable | None, reader: Reader) -> Variable:
    """MATLAB stacks pictures along the last axis, and many of its users keep each example in a column."""
    shape, like = rows.array.shape, reader.like
    counts = set() if labels is None else set(labels.array.shape) & {shape[0], shape[-1]}
    if len(counts - {1}) == 1 and shape[0] != shape[-1]:
        is_last = shape[-1] in counts - {1}
    elif len(shape) > 2:  # As (n, side, side), they were saved from another language.
        is_last = not (shape[1] == shape[2] != shape[0] and (len(shape) == 3 or shape[3] in (1, 3)))
    else:
        is_last = bool(like and shape[0] == like.features != shape[-1])
    if not is_last:
        return rows
    reader.note(f"{rows.name!r} has the shape {shape}, and its last axis was taken to count the examples.")
    return replace(rows, array=np.moveaxis(rows.array, -1, 0))


def _from_version_5(file: File) -> Iterator[tuple[str, Array | None]]:
    _check_unpacked(sum(_element_sizes(file)), file)
    with file.path.open("rb") as stream:
        content = scipy.io.loadmat(stream, spmatrix=False)
    for key, value in content.items():
        if not key.startswith("__"):
            yield from _arrays(key, value, file.name)


def _check_unpacked(size: int, file: File) -> None:
    within(
        size, most_unpacked(file.size), "bytes once unpacked", file.name, "Save it with `-v6`, or split it."
    )
    check_bytes(size, "bytes of values", file.name, copies=2.5)


def _element_sizes(file: File) -> Iterator[int]:
    """The unpacked size of each variable, from its tag, since SciPy tells none before it has read it."""
    order: Any = "big" if file.head(_HEADER_BYTES).endswith(b"MI") else "little"
    with file.path.open("rb") as stream:
        start = _HEADER_BYTES
        while stream.seek(start) and len(head := stream.read(1024)) >= 8:
            size = int.from_bytes(head[4:8], order)
            start += 8 + size
            if start > file.size + 7:  # The last element may lack its padding.
                raise EOFError("a variable breaks off")
            if int.from_bytes(head[:4], order) == _COMPRESSED:
                size = int.from_bytes(zlib.decompressobj().decompress(head[8:], 8)[4:], order)
            yield size


def _arrays(key: str, value: Any, name: str) -> Iterator[tuple[str, Array | None]]:
    if scipy.sparse.issparse(value):
        yield key, dense(value, f"{name}: {key}")
    elif not isinstance(value, np.ndarray) or not value.size:
        yield key, None
    elif value.dtype.names and value.size == 1 and key.count(".") < _MOST_DEPTH:
        for field in value.dtype.names:
            yield from _arrays(f"{key}.{field}", value.flat[0][field], name)
    elif value.dtype == object and all(_is_text(cell) for cell in value.flat):  # A cell array of labels.
        yield key, np.array([str(cell.item()) for cell in value.flat])
    else:
        yield key, np.asarray(value) if value.dtype.kind in "biufcU" else None


def _is_text(cell: Any) -> bool:
    return isinstance(cell, np.ndarray) and cell.dtype.kind == "U" and cell.size == 1


def _from_hdf5(file: File) -> Iterator[tuple[str, Array | None]]:
    """HDF5 lists the axes in the reverse of MATLAB's order."""
    check_bytes(size := file.size, "bytes", file.name, copies=2.5)
    # Given a path, pyfive overlooks the header that MATLAB puts before the HDF5, and reads the wrong bytes.
    with pyfive.File(io.BytesIO(file.path.read_bytes())) as root:
        for key, item in _hdf5_items(root, ""):
            if isinstance(item, pyfive.Group):
                parts = [item[part] for part in ("data", "ir", "jc")]
                _check_unpacked(size := size + sum(8 * math.prod(part.shape) for part in parts), file)
                shape = (int(item.attrs["MATLAB_sparse"]), parts[2].shape[0] - 1)
                yield key, dense(scipy.sparse.csc_array(tuple(part[:] for part in parts), shape), file.name)
            elif item.attrs.get("MATLAB_class") in _NUMBER_CLASSES and "MATLAB_empty" not in item.attrs:
                _check_unpacked(size := size + math.prod(item.shape) * item.dtype.itemsize, file)
                yield key, np.array(item[...]).T
            else:
                yield key, None


_NUMBER_CLASSES = {b"double", b"single", b"logical"} | {
    b"%sint%d" % (sign, bits) for sign in (b"", b"u") for bits in (8, 16, 32, 64)
}


def _hdf5_items(group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    """Each array, and each group that stands for a sparse matrix."""
    for name in group:
        if name.startswith("#"):  # MATLAB's own store for the content of cells.
            continue
        item = group[name]
        if not isinstance(item, pyfive.Group) or "MATLAB_sparse" in item.attrs:
            yield prefix + name, item
        elif prefix.count(".") < _MOST_DEPTH:
            yield from _hdf5_items(item, f"{prefix}{name}.")
