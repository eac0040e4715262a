"""Failed downloads, pickles, and input past the limits."""

import gzip
import io
import pickle
import tracemalloc
import zipfile
import zlib
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
import torch
import xlsxwriter
import xlwt

from attractor import InvalidInput, TooLarge
from attractor.plan import imports as limits
from tests.data.files import (
    as_arff,
    as_csv,
    as_idx,
    as_npy,
    as_npz,
    as_parquet,
    as_picture,
    as_xls,
    as_xlsx,
    birds,
    read,
)

IMAGES = np.random.default_rng(0).integers(0, 256, (4, 12, 12), dtype=np.uint8)
BINARY = {
    "idx": as_idx(IMAGES),
    "gzip": gzip.compress(as_idx(IMAGES), mtime=0),
    "npy": as_npy(IMAGES),
    "npz": as_npz(x=IMAGES),
    "png": as_picture(IMAGES[0]),
    "jpeg": as_picture(IMAGES.reshape(24, 24), "JPEG"),
    "xlsx": as_xlsx(birds(9)),
    "parquet": as_parquet(birds(9)),
    "xls": as_xls(birds(90)),
    "avif": as_picture(IMAGES.reshape(24, 24), "AVIF"),
}
TEXT = {"csv": as_csv(birds(9)), "arff": as_arff(birds(9)), "libsvm": b"1 1:0.5 3:2\n-1 2:7 4:1e3\n" * 3}


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"<!DOCTYPE html>\n<html><body>Sign in, please</body></html>",
        b"\n  <html lang=en>\n<head><title>404</title>",
        gzip.compress(b"<HTML><BODY>Moved</BODY></HTML>"),
        b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>',
        b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n",
        b"404: Not Found",
        *(content[: len(content) * share // 10] for content in BINARY.values() for share in (1, 7)),
    ],
    ids=range(27),
)
def test_a_failed_download_is_called_one(content):
    with pytest.raises(InvalidInput, match="probably a failed download"):
        read(content)


@pytest.mark.parametrize("kind", [*BINARY, *TEXT])
def test_damage_gives_data_or_a_refusal_and_never_a_fault(kind):
    random, sound = np.random.default_rng(0), (BINARY | TEXT)[kind]
    assert read(sound).record.rows
    for _ in range(25):
        content = np.frombuffer(sound, np.uint8).copy()
        content[random.integers(0, len(content), 2)] = random.integers(0, 256, 2)
        with suppress(InvalidInput):
            assert read(content.tobytes()).record.rows


def test_an_archive_posing_as_an_array_is_refused():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("x.npy", zip_of_zeros())
    with pytest.raises(InvalidInput, match="archive inside another"):
        read(content.getvalue())


class Trap:
    def __reduce__(self):
        return pytest.fail, ("A pickle was loaded.",)


def test_a_pickle_is_never_loaded():
    saved = io.BytesIO()
    torch.save(Trap(), saved)
    objects = np.array([Trap()], object)
    for content in (
        pickle.dumps(Trap()),
        gzip.compress(pickle.dumps(Trap())),
        saved.getvalue(),
        as_npy(objects),
        as_npz(x=objects),
    ):
        with pytest.raises(InvalidInput, match=r"pickle.*never loaded"):
            read(content)


def giant_png():
    content = bytearray(as_picture(IMAGES[0]))
    content[16:24] = (14_000).to_bytes(4) * 2
    content[29:33] = zlib.crc32(content[12:29]).to_bytes(4)
    return bytes(content)


def far_cells(row=20_000, column=16_000):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True, "constant_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, 1)
        sheet.write(row, column, 1)
    return content.getvalue()


def far_xls():
    book, content = xlwt.Workbook(), io.BytesIO()
    book.add_sheet("far").write(65_535, 255, 1)
    book.save(content)
    return content.getvalue()


def zip_of_zeros():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros.csv", bytes(2**23))
    return content.getvalue()


def long_parquet():
    content = io.BytesIO()
    pl.DataFrame({"x": np.zeros(2001)}).write_parquet(content)
    return content.getvalue()


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("make", "what"),
    [
        (giant_png, "196,000,000 pixels"),
        (far_cells, "cells"),
        (lambda: far_cells(1_048_575, 94), "cells"),
        (lambda: far_cells(9998, 1370), "cells"),
        (far_xls, "cells"),
        (zip_of_zeros, "unpacks to over"),
        (lambda: gzip.compress(bytes(2**23)), "unpacks to over"),
        (lambda: b"1 1:1 2000000000:1\n", "values in a row"),
        (lambda: b"1,2," * 30_000 + b"\n", "columns"),
        (long_parquet, "2,001 rows"),
    ],
    ids=range(10),
)
def test_input_past_a_limit_is_refused_in_little_memory(make, what, monkeypatch):
    monkeypatch.setattr(limits, "ANY_PACKING_BYTES", 2**20)
    monkeypatch.setattr(limits, "MOST_ROWS", 2000)
    content = make()
    for sound in BINARY["xlsx"], *TEXT.values():  # The libraries' own imports are not what is measured.
        read(sound)
    tracemalloc.start()
    try:
        with pytest.raises(TooLarge, match=f"{what}.*limit"):
            read(content)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("make", [long_parquet, lambda: b"1 1:1 3000:1\n" * 9, lambda: as_xlsx(birds(200))])
def test_a_file_that_the_workers_memory_cannot_hold_is_refused(make, monkeypatch):
    monkeypatch.setattr(limits.machine, "memory", lambda: limits.IDLE_BYTES + 20_000)
    with pytest.raises(TooLarge, match="worker's memory"):
        read(make())
