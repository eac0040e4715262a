"""Predictions against the truth: scores, the majority baseline, confusions and the worst mistakes."""

import numpy as np

from attractor.records.figure import HeatMap, Images
from attractor.records.table import Table
from attractor.specs.classify import Metric
from attractor_models.preprocessing.coder import Coder
from attractor_models.run import Run
from attractor_models.trained import Predictions
from attractor_worker.data.arrays import Array
from attractor_worker.data.rows import Rows
from attractor_worker.data.selection import Selection
from attractor_worker.experiments.classify import measures
from attractor_worker.experiments.classify.curves import add_ranking, add_reliability
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.pictures import Row, part_of, pictures
from attractor_worker.experiments.rates import rate_of
from attractor_worker.experiments.tables import traced

MOST_MAPPED_CLASSES = 100
_PICTURES, _PER_STRIP = 30, 10


def score(selection: Selection, said: Predictions, metric: Metric, positive: int, name: str) -> Output:
    predicted, scores, probabilities = said
    train, test, classes = selection.train, selection.test, selection.classes
    assert train.y is not None and test is not None and test.y is not None
    count = len(classes)
    confusion = np.bincount(test.y * count + predicted, minlength=count**2).reshape(count, count)
    hits, actual, answered = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    correct, tested = int(hits.sum()), len(test)
    majority = int(np.bincount(train.y).argmax())
    own, guessed = (measures.of_labels(test.y, each) for each in (predicted, np.full(tested, majority)))
    is_binary = train.y.max() == 1
    ranking = measures.Ranking.of(test.y, scores, positive) if is_binary and scores is not None else None
    if ranking:
        own |= ranking.metrics()
        guessed |= measures.of_scores(test.y, np.zeros(tested), positive)
    output = Output(
        summary=f"{name} got {correct:,} of {tested:,} test rows right ({own['accuracy']:.2%}). Always "
        f"answering the commonest class would get {guessed['accuracy']:.2%}.",
        metrics={"tested": tested, "correct": correct} | {str(key): value for key, value in own.items()},
        intervals={"accuracy": rate_of(test.y == predicted, test.groups)[1:]},
        baselines={"majority": {"correct": int(actual[majority])} | {str(k): v for k, v in guessed.items()}},
    )
    if metric != "accuracy" and metric in own:
        output.summary += (
            f" Its `{metric}` is {own[metric]:.3f}, against {guessed[metric]:.3f} for that baseline."
        )
        output.intervals["balanced_accuracy"] = _balanced_interval(test, predicted)
    if ranking:
        add_ranking(output, ranking, test, predicted == positive, repr(classes[positive]))
    if probabilities is not None:
        sought = (positive, repr(classes[positive])) if is_binary else None
        add_reliability(output, probabilities, train, test, sought)
    if test.weights is not None:
        output.metrics["weighted_accuracy"] = float(np.average(test.y == predicted, weights=test.weights))
    output.arrays["is_right"] = test.y == predicted
    if test.groups is not None:
        output.arrays["test_groups"] = np.unique(test.groups, return_inverse=True)[1]
    output.tables["classes"] = Table(
        title="Scores by class",
        columns=["class", "tested", "correct", "recall", "precision", "f1"],
        rows=[
            [label, true, hit, _ratio(hit, true), _ratio(hit, called), _ratio(2 * hit, true + called)]
            for label, hit, true, called in zip(
                classes, hits.tolist(), actual.tolist(), answered.tolist(), strict=True
            )
        ],
    )
    output.arrays["confusion"] = confusion
    if count <= MOST_MAPPED_CLASSES:
        names = [str(label) for label in classes]
        output.tables["confusion"] = Table(
            title="Confusion matrix: a row for each true class, and a column for each predicted one",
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
    return output


def _balanced_interval(test: Rows, predicted: Array) -> tuple[float, float]:
    """The intervals of the classes' recalls, combined as independent errors are (Zou and Donner's MOVER)."""
    assert test.y is not None
    hits, each_class = predicted == test.y, (test.y == label for label in np.unique(test.y))
    rates = [rate_of(hits[rows], None if test.groups is None else test.groups[rows]) for rows in each_class]
    recalls, *ends = np.transpose(rates)
    below, above = np.linalg.norm(ends - recalls, axis=1) / len(recalls)
    return max(float(recalls.mean() - below), 0.0), min(float(recalls.mean() + above), 1.0)


def add_mistakes(output: Output, selection: Selection, predicted: Array, wrong: Array, coder: Coder) -> None:
    """`wrong` lists the positions of the mistaken test rows, worst first."""
    test, classes = selection.test, selection.classes
    assert test is not None and test.y is not None
    true, said = ([classes[at] for at in each[wrong].tolist()] for each in (test.y, predicted))
    columns = {"row": test.index[wrong].tolist(), "true": true, "predicted": said}
    output.tables["mistakes"] = traced("Mistakes, worst first", columns, selection.origins(test).take(wrong))
    if len(wrong) and selection.record.shape:
        captions = [f"{right} as {answer}" for right, answer in zip(true[:_PICTURES], said, strict=False)]
        title = "The worst mistakes" + part_of(len(captions), len(wrong), "mistakes")
        output.figures["mistakes"] = _pictures(title, test.take(wrong[:_PICTURES]), captions, coder)


def _pictures(title: str, rows: Rows, captions: list[str], coder: Coder) -> Images:
    levels = coder.unit(coder.encode(rows.x, Run()))
    strips = [
        Row("", levels[start : start + _PER_STRIP], captions=captions[start : start + _PER_STRIP])
        for start in range(0, len(rows), _PER_STRIP)
    ]
    return pictures(title, strips, coder.record)


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
