"""IDX, the format of MNIST: two zero bytes, a number type, a count of axes, their lengths, and the values."""

import math

import numpy as np

from attractor.errors import InvalidInput
from attractor_worker.data.readers.base import Block, File, Reader, failed_download

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read(file: File, reader: Reader) -> Block:
    head = file.head(20)
    if len(head) < 4 or head[:2] != b"\0\0" or head[2] not in _TYPES or not 1 <= head[3] <= 4:
        raise InvalidInput(f"{file.name!r} does not start as an IDX file does.", field="format")
    dtype, start = np.dtype(_TYPES[head[2]]), 4 + 4 * head[3]
    shape = tuple(int.from_bytes(head[at : at + 4]) for at in range(4, start, 4))
    promised = start + math.prod(shape) * dtype.itemsize
    if file.size != promised:
        raise failed_download(file.name, f"has {file.size:,} bytes, where its header promises {promised:,}")
    if not math.prod(shape):
        raise failed_download(file.name, "holds no values")
    return Block(name=file.name, x=np.memmap(file.path, dtype, "r", start, shape))
