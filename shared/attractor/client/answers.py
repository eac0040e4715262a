"""What a saved model answers: an array that also knows its job, and how to save itself for people."""

import io
import zipfile
from pathlib import Path
from typing import Any, Self

import numpy as np

from attractor.client.job import Job
from attractor.records.table import Table

_TABLES = {"predictions": "predictions", "recalled": "matches"}


class Answers(np.ndarray):
    """Predictions, recalled patterns, codes or samples. Slices and results of arithmetic are plain data."""

    job: Job
    name: str

    @classmethod
    def of(cls, job: Job, name: str, shape: tuple[int, ...] | None = None) -> Self:
        """`shape` is used if it fits."""
        table = job.outcome().tables.get("predictions")
        # A few predictions came with the job itself, which saves a request.
        array = np.array(table.column("prediction")) if table and not table.omitted else job.array(name)
        answers = (array.reshape(shape) if shape and np.prod(shape) == array.size else array).view(cls)
        answers.job, answers.name = job, name
        return answers

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __reduce__(self) -> Any:
        return np.asarray(self).__reduce__()

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    @property
    def notes(self) -> list[str]:
        return self.job.outcome().notes

    @property
    def warnings(self) -> list[str]:
        return self.job.outcome().warnings

    @property
    def metrics(self) -> dict[str, int | float]:
        return self.job.outcome().metrics

    @property
    def table(self) -> Table:
        """A line for each row: its prediction; or its match, distance and runner-up."""
        return self.job.table(_TABLES.get(self.name, self.name))

    def save(self, path: str | Path) -> None:
        """Predictions go to a CSV file. A recall fills a folder. Anything else goes to an .npy file."""
        if self.name == "predictions":
            save_table(self.table, Path(path))
        elif self.name == "recalled":
            save_recall(self.job, Path(path))
        else:
            np.save(path, np.asarray(self))


def save_table(table: Table, path: Path) -> None:
    """Excel needs a byte-order mark to see that a file is UTF-8, and other programs are better without."""
    text = table.to_csv()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig"))


def save_recall(job: Job, folder: Path) -> None:
    """`matches.csv`, and the restored rows in the form that they came in: PNGs, a CSV or an array."""
    result = job.outcome()
    save_table(job.table("matches"), folder / "matches.csv")
    if "restored.zip" in result.files:
        zipfile.ZipFile(io.BytesIO(job.file("restored.zip"))).extractall(folder)
    elif "recalled" in result.tables:
        save_table(job.table("recalled"), folder / "recalled.csv")
    else:
        np.save(folder / "recalled.npy", job.array("recalled"))
