"""A classifier's answers, in the user's own labels."""

import numpy as np

from attractor.records.base import Label
from attractor.records.table import Cell, Table
from attractor_worker.data.intake.cells import as_text
from attractor_worker.data.intake.labels import meanings
from attractor_worker.data.readers.base import counted, some
from attractor_worker.experiments.apply.new_rows import NewRows
from attractor_worker.experiments.classify import predict
from attractor_worker.experiments.intervals import share_interval
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.trained import Trained
from attractor_worker.models.run import Run

_VALUES = 2**26  # Coded at a time.


def run(trained: Trained, rows: NewRows, run: Run) -> Output:
    x, step = rows.block.x, max(1, _VALUES // trained.coder.width)
    if rows.block.unknown is not None:
        x = np.where(rows.block.unknown, np.nan, x)
    starts = range(0, len(x), step)
    said = np.concatenate(
        [
            predict(trained, x[at : at + step], run.part("rows", at / len(x), min(1, (at + step) / len(x))))
            for at in starts
        ]
    )
    answers = [trained.classes[at] for at in said.tolist()]
    columns = rows.identities() | {"prediction": list(answers)}
    counts = np.bincount(said)
    leaders = ", ".join(
        f"{counts[at]:,} {trained.classes[at]!r}"
        for at in np.argsort(-counts, kind="stable")[:4]
        if counts[at]
    )
    output = Output(
        summary=(
            f"Predicted {counted(len(x), 'row')}: {leaders}{' and others' * (len(counts.nonzero()[0]) > 4)}."
        ),
        metrics={"rows": len(x)},
        arrays={"predictions": np.array(trained.classes)[said]},
    )
    if truth := _truth(rows, trained.classes):
        columns["label"] = truth
        _score(output, answers, truth)
    output.tables["predictions"] = by_columns("Predictions", columns)
    return output


def by_columns(title: str, columns: dict[str, list[Cell]]) -> Table:
    return Table.model_construct(
        title=title, columns=list(columns), rows=list(map(list, zip(*columns.values(), strict=True)))
    )


def _truth(rows: NewRows, classes: list[Label]) -> list[Cell] | None:
    """The labels that came with the rows, as the model spells them. None if it knows none of them."""
    if rows.block.labels is None:
        return None
    text = as_text(rows.block.labels)
    spellings = text.drop_nulls().unique().to_list()
    meant = (
        dict(zip(spellings, spellings, strict=True)) if isinstance(classes[0], str) else meanings(spellings)
    )
    known = set(classes)
    if not known & set(meant.values()):
        return None
    if strange := sorted({str(label) for label in meant.values() if label not in known}):
        rows.session.note(f"The model has no class {some(strange)}, so those rows count as mistakes.")
    return [meant.get(each) for each in text]


def _score(output: Output, answers: list[Label], truth: list[Cell]) -> None:
    labelled = [label for label in truth if label is not None]
    tested, correct = (
        len(labelled),
        sum(answer == label for answer, label in zip(answers, truth, strict=True)),
    )
    output.metrics |= {"tested": tested, "correct": correct, "accuracy": correct / tested}
    output.intervals["accuracy"] = share_interval(correct, tested)
    output.baselines["majority"] = {
        "accuracy": int(np.unique(list(map(str, labelled)), return_counts=True)[1].max()) / tested
    }
    output.summary += f" {correct:,} of the {tested:,} that came with a label are right."
