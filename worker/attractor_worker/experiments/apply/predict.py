"""A classifier's answers, in the user's own labels."""

from collections import Counter

import numpy as np

from attractor.records.base import Label
from attractor.records.table import Cell
from attractor_worker.data.intake.cells import as_text
from attractor_worker.data.intake.labels import meanings
from attractor_worker.data.readers.base import counted, some
from attractor_worker.experiments.apply.new_rows import NewRows
from attractor_worker.experiments.classify import predict
from attractor_worker.experiments.intervals import share_interval
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.tables import by_columns
from attractor_worker.experiments.trained import Trained
from attractor_worker.models.run import Run
from attractor_worker.models.threads import slices

_VALUES = 2**26  # Coded at a time.
_NAMED = 4  # Classes in the summary.


def run(trained: Trained, rows: NewRows, run: Run) -> Output:
    x = rows.block.x if rows.block.unknown is None else np.where(rows.block.unknown, np.nan, rows.block.x)
    parts = []
    for part in slices(len(x), max(1, _VALUES // trained.coder.width)):
        parts.append(predict(trained, x[part], run.part("rows", part.start / len(x), part.stop / len(x))))
    said = np.concatenate(parts)
    answers = [trained.classes[at] for at in said.tolist()]
    columns = rows.identities() | {"prediction": list(answers)}
    commonest = Counter(answers).most_common()
    leaders = ", ".join(f"{count:,} {label!r}" for label, count in commonest[:_NAMED])
    leaders += " and others" if commonest[_NAMED:] else ""
    output = Output(
        summary=f"Predicted {counted(len(x), 'row')}: {leaders}.",
        metrics={"rows": len(x)},
        arrays={"predictions": np.array(trained.classes)[said]},
    )
    if truth := _truth(rows, trained.classes):
        columns["label"] = truth
        _score(output, answers, truth)
    output.tables["predictions"] = by_columns("Predictions", columns)
    return output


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
        rows.reader.note(f"The model has no class {some(strange)}, so those rows count as mistakes.")
    return [meant.get(each) for each in text]


def _score(output: Output, answers: list[Label], truth: list[Cell]) -> None:
    counts = Counter(label for label in truth if label is not None)
    tested = counts.total()
    correct = sum(answer == label for answer, label in zip(answers, truth, strict=True))
    output.metrics |= {"tested": tested, "correct": correct, "accuracy": correct / tested}
    output.intervals["accuracy"] = share_interval(correct, tested)
    output.baselines["majority"] = {"accuracy": max(counts.values()) / tested}
    output.summary += f" {correct:,} of the {tested:,} that came with a label are right."
