"""What a saved model answers: an array that also knows its job, and how to save itself for people."""

from pathlib import Path
from typing import Any, Self

import numpy as np

from attractor.client.job import Job
from attractor.client.models import best_matches
from attractor.client.saving import ENDINGS, FASTA_ENDINGS, save_answers, save_recall
from attractor.records.best import Best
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
        # A few predictions came with the job itself, which saves a request. A blank picture has no cell.
        cells = table.column("prediction") if table and not table.omitted else [None]
        array = job.array(name) if None in cells else np.array(cells)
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
        """A table with one line for each row. It holds the prediction, or the match and its distance."""
        return self.job.table(_TABLES.get(self.name, self.name))

    @property
    def best(self) -> Best:
        """For a recall with `k`: the best matches of each cue."""
        return best_matches(self.job)

    def save(self, path: str | Path) -> None:
        """Write the answers to a file, in the format of its ending: .csv, .npy, or .fasta for sequences.

        With any other name, predictions are written as CSV, a recall fills a folder, and other answers go to
        a .npy file.
        """
        target = Path(path).expanduser()
        if self.name == "recalled" and (
            target.is_dir() or target.suffix.lower() not in {".csv", ".npy", *FASTA_ENDINGS}
        ):
            save_recall(self.job, target)
        elif self.name == "predictions" or target.suffix.lower() in ENDINGS - {".npy"}:
            save_answers(self.job, self.name, target)
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            np.save(target, np.asarray(self))
