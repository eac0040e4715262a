"""A job's tables and arrays as files on this machine. Downloads go straight to the disk."""

import codecs
import os
import shutil
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import quote

import httpx2

from attractor.client.job import Job
from attractor.client.transport import segment
from attractor.errors import InvalidInput, Unavailable
from attractor.records.table import csv_lines

_TRIES = 3
_CHUNK = 2**20
_OTHER_FORMATS = {".xlsx", ".xls", ".parquet", ".json", ".tsv", ".npz", ".mat", ".pt", ".png", ".jpg", ".zip"}
FASTA_ENDINGS = {".fasta", ".fa", ".faa", ".fna", ".fas", ".afa"}
ENDINGS = _OTHER_FORMATS | FASTA_ENDINGS | {".csv", ".txt", ".npy"}  # File endings that promise a format.


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """Writes a file that replaces `path` only once it is complete. A pipe is written to directly."""
    path.parent.mkdir(parents=True, exist_ok=True)
    is_pipe = path.exists() and not (path.is_file() or path.is_dir())
    with TemporaryDirectory(prefix=".", dir=None if is_pipe else path.resolve().parent) as folder:
        yield (draft := Path(folder, "draft"))
        if is_pipe:
            with draft.open("rb") as source, path.open("wb") as pipe:
                shutil.copyfileobj(source, pipe)
        else:
            draft.replace(path.resolve())


def _fetch(job: Job, part: str, path: Path) -> None:
    for _ in range(_TRIES):
        with (
            suppress(httpx2.TransportError),
            job._transport.stream("GET", f"/v1/jobs/{job.id}/{part}") as answer,
            path.open("wb") as file,
        ):
            file.writelines(answer.iter_bytes())
            return
    raise Unavailable(f"The download of {part} of job {job.id} broke off {_TRIES} times. Try again later.")


def download(job: Job, folder: str, name: str, path: Path) -> None:
    """`folder` is `tables`, `arrays` or `files`. A table's name ends in `.csv`."""
    with _draft_of(path) as draft:
        _fetch(job, f"{folder}/{quote(name, safe='')}", draft)


def save_table(job: Job, name: str, path: Path) -> None:
    """Excel needs a byte-order mark to see that a file is UTF-8, and other programs are better without."""
    with _draft_of(path) as draft:
        plain = draft.with_name("plain")
        _fetch(job, f"tables/{segment(name)}.csv", plain)
        with plain.open("rb") as source:
            if all(chunk.isascii() for chunk in iter(partial(source.read, _CHUNK), b"")):
                plain.replace(draft)
                return
            source.seek(0)
            with draft.open("wb") as marked:
                marked.write(codecs.BOM_UTF8)
                shutil.copyfileobj(source, marked)


def writable_ending(path: Path) -> str:
    if (ending := path.suffix.lower()) in _OTHER_FORMATS:
        raise InvalidInput(f"{path.name!r} cannot be written. Give a name that ends in .csv or .npy.")
    return ending


def save_answers(job: Job, name: str, path: Path, usual: str = ".csv") -> None:
    """As CSV, .npy or FASTA, by the ending. With none of those, the `usual` ending gives the format."""
    ending = writable_ending(path)
    if ending in FASTA_ENDINGS:
        if f"{name}.fasta" not in job.outcome().files:
            raise InvalidInput("These answers are not sequences. Give a name that ends in .csv or .npy.")
        download(job, "files", f"{name}.fasta", path)
    elif ending == ".npy" or (ending not in (".csv", ".txt") and usual == ".npy"):
        download(job, "arrays", name, path)
    elif name in job.outcome().tables:
        save_table(job, name, path)
    else:
        array = job.array(name)
        array = array.reshape(-1, array.shape[-1]) if name == "replay" else array  # A line for each step.
        with _draft_of(path) as draft, draft.open("w", encoding="ascii", newline="") as file:
            file.write(csv_lines([range(array[0].size)]))
            file.writelines(",".join(row.ravel().astype(str)) + "\r\n" for row in array)


def save_recall(job: Job, folder: Path) -> None:
    """`matches.csv`, and the restored rows in the form that they came in: PNGs, a CSV or an array."""
    result = job.outcome()
    save_table(job, "matches", folder / "matches.csv")
    if "best" in result.tables:
        save_table(job, "best", folder / "best.csv")
    if "recalled.fasta" in result.files:
        download(job, "files", "recalled.fasta", folder / "recalled.fasta")
    if "restored.zip" in result.files:
        with TemporaryDirectory() as scratch:
            _fetch(job, "files/restored.zip", packed := Path(scratch, "restored.zip"))
            _unpack(packed, folder)
    elif "recalled" in result.tables:
        save_table(job, "recalled", folder / "recalled.csv")
    else:
        download(job, "arrays", "recalled", folder / "recalled.npy")


def _unpack(packed: Path, folder: Path) -> None:
    with zipfile.ZipFile(packed) as archive:
        for entry in archive.infolist():
            if sys.getfilesystemencoding() == "ascii":  # Accented names are then written as UTF-8.
                entry.filename = os.fsdecode(entry.filename.encode())
            archive.extract(entry, folder)
