"""Predictions against the truth: scores, the majority baseline, confusions and the worst mistakes."""

import numpy as np

from attractor.records.figure import HeatMap, Images
from attractor.records.table import Table
from attractor_worker.data.arrays import Array
from attractor_worker.data.coder import Coder
from attractor_worker.data.selection import Rows, Selection, count_copies
from attractor_worker.experiments.intervals import share_interval
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.pictures import Row, pictures
from attractor_worker.models.run import Run

MOST_MAPPED_CLASSES = 100
_PICTURES, _PER_STRIP = 30, 10


def score(selection: Selection, predicted: Array, name: str) -> Output:
    train, test, classes = selection.train, selection.test, selection.classes
    assert train.y is not None and test is not None and test.y is not None
    count = len(classes)
    confusion = np.bincount(test.y * count + predicted, minlength=count**2).reshape(count, count)
    hits, actual, said = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    correct, tested = int(hits.sum()), len(test)
    majority = int(np.bincount(train.y).argmax())
    guessed, seen = int(actual[majority]), actual > 0
    output = Output(
        summary=f"{name} got {correct:,} of {tested:,} test rows right ({correct / tested:.2%}), where "
        f"always answering the commonest class gets {guessed / tested:.2%}.",
        metrics={
            "tested": tested,
            "correct": correct,
            "accuracy": correct / tested,
            "balanced_accuracy": float((hits[seen] / actual[seen]).mean()),
            "macro_f1": float(np.mean(2 * hits[actual + said > 0] / (actual + said)[actual + said > 0])),
        },
        intervals={"accuracy": share_interval(correct, tested)},
        baselines={"majority": {"correct": guessed, "accuracy": guessed / tested}},
    )
    output.tables["classes"] = Table(
        title="Scores by class",
        columns=["class", "tested", "correct", "recall", "precision", "f1"],
        rows=[
            [label, true, hit, _ratio(hit, true), _ratio(hit, called), _ratio(2 * hit, true + called)]
            for label, hit, true, called in zip(
                classes, hits.tolist(), actual.tolist(), said.tolist(), strict=True
            )
        ],
    )
    output.arrays["confusion"] = confusion
    if count <= MOST_MAPPED_CLASSES:
        names = [str(label) for label in classes]
        output.tables["confusion"] = Table(
            title="True classes down, predicted across",
            columns=["true class", *names],
            rows=[[label, *row] for label, row in zip(classes, confusion.tolist(), strict=True)],
        )
        output.figures["confusion"] = HeatMap(
            title="Confusion matrix",
            x_label="predicted",
            y_label="true",
            value_label="test rows",
            values=confusion.tolist(),
            columns=names,
            rows=names,
        )
    if output.intervals["accuracy"][0] <= guessed / tested:
        output.notes.append(
            "This is not clearly better than always answering the commonest class. "
            'Try "search": "auto", other scaling, or more rows.'
        )
    if unlearned := [str(label) for label in classes[int(train.y.max()) + 1 :]]:
        output.notes.append(
            f"No training row is of class {', '.join(unlearned[:20])}, so it is never predicted."
        )
    if repeated := count_copies(train.x, test.x):
        output.notes.append(
            f"{repeated:,} test rows are copies of training rows, which flatters the accuracy."
        )
    return output


def add_mistakes(output: Output, selection: Selection, predicted: Array, wrong: Array, coder: Coder) -> None:
    """`wrong` lists the positions of the mistaken test rows, worst first."""
    test, classes = selection.test, selection.classes
    assert test is not None and test.y is not None
    columns = test.index[wrong].tolist(), test.y[wrong].tolist(), predicted[wrong].tolist()
    output.tables["mistakes"] = Table(
        title="Mistakes, worst first",
        columns=["row", "true", "predicted"],
        rows=[[row, classes[true], classes[said]] for row, true, said in zip(*columns, strict=True)],
    )
    if len(wrong) and selection.record.shape:
        captions = [f"{true} as {said}" for _, true, said in output.tables["mistakes"].rows[:_PICTURES]]
        output.figures["mistakes"] = _pictures(test.take(wrong[:_PICTURES]), captions, coder)


def _pictures(rows: Rows, captions: list[str], coder: Coder) -> Images:
    levels = coder.unit(coder.encode(rows.x, Run()))
    strips = [
        Row("", levels[start : start + _PER_STRIP], captions=captions[start : start + _PER_STRIP])
        for start in range(0, len(rows), _PER_STRIP)
    ]
    return pictures("The worst mistakes", strips, coder.record)


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
