"""How well several networks complete the same cues, judged against each cue's own picture."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from attractor.client.job import Job
from attractor.lecture.pictures import Picture, pictures, spins
from attractor.records.dataset import DatasetRecord

_SHOWN = 8


@dataclass(frozen=True)
class Answers:
    """`exact` counts among all cues. The pictures and their counts of wrong pixels are of those shown."""

    exact: int
    pictures: list[Picture]
    wrong_pixels: list[int]


@dataclass(frozen=True)
class Completions:
    rows: list[int]
    stored: list[Picture]
    cues: list[Picture]
    answers: list[Answers]


def completions(recall: Job, jobs: Sequence[Job], data: DatasetRecord) -> Completions:
    """The answers of `jobs` to the cues of the `recall` job.

    An `apply` job is not told which picture a cue was made from, so its own score cannot say this.
    Failures fill up to half of the places shown, or more where there are too few successes.
    """
    stored, answers = recall.array("stored"), [job.array("recalled") for job in jobs]
    differs = np.array([spins(answer, data) != spins(stored, data) for answer in answers])
    wrong = differs.reshape(len(answers), len(stored), -1, data.channels).any(3).sum(2)
    failed, succeeded = np.flatnonzero(wrong.any(0)), np.flatnonzero(~wrong.any(0))
    shown = np.concatenate([failed[: max(_SHOWN // 2, _SHOWN - len(succeeded))], succeeded])[:_SHOWN]
    return Completions(
        rows=np.array(recall.table("outcomes").column("row"))[shown].tolist(),
        stored=pictures(stored[shown], data),
        cues=pictures(stored[shown], data, recall.array("known")[shown]),
        answers=[
            Answers(int((counts == 0).sum()), pictures(answer[shown], data), counts[shown].tolist())
            for answer, counts in zip(answers, wrong, strict=True)
        ],
    )
