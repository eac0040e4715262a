"""Imports beside the reading library alone, their growth with size, and a warm single-row prediction.

Our time is the whole `lab.datasets.add`: the upload, made durable; the reading; and the stored set, hashed
and made durable. The library's time is its one call on a local file, up to a NumPy array. The floor
adds to that one durable write of the upload, and one of the stored values.
"""

import gzip
import os
import tempfile
import threading
import warnings
from contextlib import contextmanager
from pathlib import Path

import arff
import numpy as np
import polars as pl
import psutil
import xlsxwriter
from PIL import Image
from python_calamine import CalamineWorkbook
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from benchmarks.harness import Comparison, Measurement, timed

NAMES = ["label", *(f"pixel{at}" for at in range(784))]


def _frame(x, y):
    return pl.DataFrame(np.column_stack([y.astype(np.uint8), x]), schema=NAMES)


def _csv(path, x, y):
    _frame(x, y).write_csv(path)
    return lambda: pl.read_csv(path).to_numpy(order="c")


def _measurements(path, x, y):
    random = np.random.default_rng(0)
    numbers = pl.DataFrame(random.normal(size=(10 * len(x), 18)).round(4))
    words = [
        pl.Series(name, ["north", "south", "east"]).sample(10 * len(x), with_replacement=True, seed=at)
        for at, name in enumerate(["site", "label"])
    ]
    numbers.with_columns(words).write_csv(path)
    return lambda: (
        pl.read_csv(path)
        .with_columns(pl.col(pl.String).cast(pl.Categorical).to_physical())
        .to_numpy(order="c")
    )


def _parquet(path, x, y):
    _frame(x, y).write_parquet(path)
    return lambda: pl.read_parquet(path).to_numpy(order="c")


def _idx(path, x, y):
    header = bytes([0, 0, 8, 3]) + np.array([len(x), 28, 28], ">u4").tobytes()
    path.write_bytes(gzip.compress(header + x.tobytes(), 1))
    return lambda: np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=16)


def _npy(path, x, y):
    with path.open("wb") as file:
        np.save(file, x)
    return lambda: np.load(path)


def _npz(path, x, y):
    with path.open("wb") as file:
        np.savez_compressed(file, x=x, y=y)
    return lambda: dict(np.load(path))


def _libsvm(path, x, y):
    dump_svmlight_file(x.astype(np.int32), y, str(path), zero_based=False)
    return lambda: load_svmlight_file(path)[0].toarray()


def _arff(path, x, y):
    head = "".join(f"@attribute {name} numeric\n" for name in NAMES)
    path.write_text(f"@relation digits\n{head}@data\n{_frame(x, y).write_csv(include_header=False)}")
    return lambda: np.array(arff.loads(path.read_text())["data"])


def _xlsx(path, x, y):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([NAMES, *_frame(x, y).rows()]):
            sheet.write_row(at, 0, row)

    def read():
        with path.open("rb") as file:
            return np.array(
                CalamineWorkbook.from_filelike(file)
                .get_sheet_by_index(0, load_merged_cells=False)
                .to_python()[1:]
            )

    return read


def _pictures(path, x, y):
    for at, (row, label) in enumerate(zip(x, y, strict=True)):
        (path / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(row.reshape(28, 28)).save(path / str(label) / f"{at}.png", compress_level=1)
    return lambda: np.stack([np.asarray(Image.open(file)) for file in sorted(path.glob("*/*.png"))])


FORMATS = [
    ("CSV of MNIST", 60_000, "polars", _csv),
    ("CSV of 600,000 measurements and categories", 60_000, "polars", _measurements),
    ("Parquet of MNIST", 60_000, "polars", _parquet),
    ("gzipped IDX of MNIST", 60_000, "gzip", _idx),
    (".npz of MNIST", 60_000, "numpy", _npz),
    (".npy of MNIST", 60_000, "numpy", _npy),
    ("LIBSVM text, 10,000 digits", 10_000, "scikit-learn", _libsvm),
    ("ARFF, 2,000 digits", 2_000, "liac-arff", _arff),
    ("xlsx, 500 digits", 500, "python-calamine", _xlsx),
    ("folder of 10,000 PNGs", 10_000, "Pillow", _pictures),
]


def _add(lab, path):
    with warnings.catch_warnings(action="ignore"):
        return lab.datasets.add(path, name="benchmark")


def _durable_write(content):
    """The best of several: on a virtual machine, memory that was long unused is far slower to fill."""
    seconds = []
    for _ in range(7):
        with tempfile.TemporaryFile(buffering=0) as file:
            seconds.append(timed(lambda: (file.write(content), os.fsync(file.fileno())))[0])
    return min(seconds)


def formats(lab):
    mnist = lab.datasets.get("mnist").arrays()
    seconds_a_byte = _durable_write(mnist["x"]) / mnist["x"].nbytes
    for work, rows, library, write in FORMATS:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "data"
            peer, _ = timed(write(path, mnist["x"][:rows], mnist["y"][:rows]), 3)
            _add(lab, path)  # Either of the quick lane's two processes may have yet to import the library.
            ours, data = timed(lambda path=path: _add(lab, path), 3)
            uploaded = sum(file.stat().st_size for file in [path, *path.rglob("*.png")])
        floor = peer + seconds_a_byte * (uploaded + data.rows * data.features * np.dtype(data.dtype).itemsize)
        stages = lab.jobs.get(data.job).result.timings
        parts = f"reading {stages['read']:.3g} s, storing {stages['store']:.3g} s; floor {floor:.3g} s"
        yield Comparison(f"Import: {work}", ours, library, peer, 0.5, parts)
        lab.datasets.delete(data.id)


@contextmanager
def _growth_of_memory():
    """The most that any process of the stack grows by, mapped files aside."""
    children, most, over = psutil.Process().children(recursive=True), [0], threading.Event()

    def own():
        return np.array([(memory := child.memory_info()).rss - memory.shared for child in children])

    def watch(before):
        while not over.wait(0.02):
            most[0] = max(most[0], (own() - before).max())

    watcher = threading.Thread(target=watch, args=[own()])
    watcher.start()
    try:
        yield most
    finally:
        over.set()
        watcher.join()


def _repeated_csv(path, mnist, times):
    frame = _frame(mnist["x"], mnist["y"])
    body = frame.write_csv(include_header=False).encode()
    with path.open("wb") as file:
        file.writelines([frame.head(0).write_csv().encode(), *[body] * times])


def _repeated_npy(path, mnist, times):
    _npy(path, np.tile(mnist["x"], (times, 1)), None)


def _measured(lab, write, mnist, times):
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder) / "data", mnist, times)
        with _growth_of_memory() as growth:
            seconds, data = timed(lambda: _add(lab, path))
        assert data.rows == times * len(mnist["x"])
        lab.datasets.delete(data.id)
        return seconds, growth[0] / 1e6, path.stat().st_size / 1e6


def growth(lab):
    mnist = lab.datasets.get("mnist").arrays()
    for kind, write in ("CSV", _repeated_csv), (".npy", _repeated_npy):
        runs = {times: _measured(lab, write, mnist, times) for times in (1, 3, 10)}
        text = "; ".join(
            f"{times}x ({size:,.0f} MB): {s:.2f} s, +{memory:,.0f} MB"
            for times, (s, memory, size) in runs.items()
        )
        linear = runs[10][0] <= 15 * runs[1][0] and runs[10][1] <= 15 * max(runs[1][1], 47)
        yield Measurement(f"Import of MNIST repeated, as {kind}", text, "linear", linear)


def single_row(lab):
    job = lab.run({"kind": "classify", "data": {"name": "mnist", "rows": 5000, "test_rows": 100}})
    model, row = lab.models.get(job.result.model), lab.datasets.get("mnist").arrays()["test_x"][:1]
    seconds, said = timed(lambda: model.predict(row), 51)
    loading = 1000 * said.job.result.timings["load"]
    text = f"{1000 * seconds:.1f} ms, {loading:.1f} ms of it to find the model"
    yield Measurement(
        "One row through a warm SVM of 5,000 MNIST rows", text, "quick lane", said.job.lane == "quick"
    )


def two_gigabytes(lab):
    mnist = lab.datasets.get("mnist").arrays()
    seconds, memory, size = _measured(lab, _repeated_csv, mnist, 20)
    yield Measurement(
        f"Import of a CSV of {size:,.0f} MB", f"{seconds:.1f} s, +{memory:,.0f} MB", "loads", size > 2000
    )


CASES = [formats, growth, single_row]
LONG_CASES = [two_gigabytes]
