"""Any bytes give a data set or `InvalidInput`, in little time and memory.

`ATTRACTOR_FUZZ_ROUNDS` sets how many damaged copies of each file are tried.
"""

import io
import os
import random
import resource
import tarfile
import time
import zipfile
from contextlib import suppress

import numpy as np
import pytest
import scipy.sparse

from attractor import InvalidInput
from tests.data.files import as_csv, as_idx, as_mat, as_npz, read
from tests.data.test_research_files import ROWS, VERSION_73, as_sparse
from tests.data.test_untidy import HEADER, TABLES, TREES, drawn, merged

ROUNDS = int(os.environ.get("ATTRACTOR_FUZZ_ROUNDS", "20"))
MOST_SECONDS, MOST_KILOBYTES = 10, 2**19  # Of CPU time, and of growth in the peak of the resident memory.
PIECES = [
    *(bytes([code]) for code in b"\0\xff\n\r\t ,;:'\"#%{}()<>$-.?X01"),
    *(b"\n\n", b"9" * 12, b"1e999", b"nan", b"\xff" * 4, b"@data\n", b"Mean", "é".encode()),
]
SHORT_TABLE = as_csv([HEADER, *TREES[:4]])


def tar_with_a_link():
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        (entry := tarfile.TarInfo("train.csv")).size = len(SHORT_TABLE)
        archive.addfile(entry, io.BytesIO(SHORT_TABLE))
        (link := tarfile.TarInfo("test.csv")).type, link.linkname = tarfile.LNKTYPE, "train.csv"
        archive.addfile(link)
    return content.getvalue()[:2048]


def zip_of_splits():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in "train.csv", "test.csv":
            archive.writestr(zipfile.ZipInfo(name), SHORT_TABLE)
    return content.getvalue()


SOUND = {
    "fasta": b">one\nAC-DE\n>two\nACW\nd.\n",
    "grid": drawn("X", ".", titles=["X\n", "T\n", "L\n"]),
    "spaced grid": drawn("1", "-1", " "),
    "bits": b"0101101\n1100100\n0010111\n",
    "money": b'price,change,class\n"-$1,542.50",(9.2),oak\n $- ,1.5%,elm\n$8.25,3,oak\n',
    "years": b"region,2019,2020\nnorth,4.5,3.25\nsouth,1.5,2.5\neast,2.5,7\n",
    "idx": as_idx(ROWS),
    "splits": as_npz(train_x=ROWS, test_x=ROWS),
    "sparse": as_sparse(scipy.sparse.csr_array(ROWS)),
    "matlab": as_mat(x=ROWS, y=np.arange(12)),
    "matlab 7.3": VERSION_73,
    "merges": merged([["Tree", "Size", ""], HEADER, *TREES[:4]], [(0, 1, 0, 2), (2, 0, 4, 0)], "xls"),
    "tar": tar_with_a_link(),
    "zip": zip_of_splits(),
} | {
    name: TABLES[name]
    for name in (
        "a commented header",
        "ragged tabs",
        "mean and SD",
        "orange",
        "arff weights",
        "libsvm with words",
    )
}


def damaged(sound, draw):
    """With a few stretches replaced, repeated or removed. Half of the changes leave the rest in place."""
    content = bytearray(sound)
    for _ in range(draw.randint(1, 4)):
        at, length = draw.randrange(len(content) + 1), draw.choice([0, 1, 4, 30, len(sound)])
        piece = draw.choice(
            [draw.choice(PIECES), draw.choice(PIECES), draw.randbytes(1), content[at:][:40] * 3]
        )
        content[at : at + draw.choice([len(piece), length])] = piece
    return bytes(content)


def check(content, **options):
    peak, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    with suppress(InvalidInput):
        found = read(content, **options)
        assert found.arrays.x.shape == (found.record.rows, found.record.features), content
        assert found.arrays.x.size, content
    assert time.process_time() - start < MOST_SECONDS, content[:200]
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak < MOST_KILOBYTES, content[:200]


@pytest.mark.parametrize("kind", SOUND)
def test_a_damaged_file_gives_data_or_a_refusal(kind):
    draw = random.Random(kind)
    assert read(SOUND[kind]).record.rows
    for turn in range(ROUNDS):
        content = damaged(SOUND[kind], draw)
        check(content) if turn % 4 else check(SOUND[kind], test=content)


@pytest.mark.parametrize("piece", [b"1", b"1:", b"1 ", b"'\\", b" {1", b"# a\n", b"X.X\n\n"])
def test_long_repeats_take_no_quadratic_time(piece):
    for start in b"a,b\n", b"@relation a\n@attribute a string\n@attribute b string\n@data\n":
        check(start + piece * 20_000 + b"%}")


@pytest.mark.parametrize("form", [None, "csv", "arff", "libsvm", "fasta", "grid", "idx"])
def test_noise_gives_data_or_a_refusal(form):
    draw = random.Random(form or "")
    for _ in range(ROUNDS):
        check(b"".join(draw.choices(PIECES[2:-4], k=draw.randint(0, 30))), format=form)
