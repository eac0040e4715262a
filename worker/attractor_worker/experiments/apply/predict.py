"""A classifier's answers, in the user's own labels."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from attractor import machine
from attractor.display.words import counted, some
from attractor.errors import InvalidInput
from attractor.plan.apply import CLASS_BYTES, PREDICTED_ROWS, PREDICTED_VALUES
from attractor.plan.work import check_memory
from attractor.records.base import Label
from attractor.specs.apply import Apply
from attractor_models.accel.threads import slices
from attractor_models.classifiers.answering import gives_probabilities
from attractor_models.run import Run
from attractor_models.trained import Predictions, Trained
from attractor_worker.data.arrays import Array
from attractor_worker.data.intake.cells import as_text
from attractor_worker.data.intake.labels import meanings
from attractor_worker.data.lazy_cells import LazyCells
from attractor_worker.data.leaks import NOTICEABLE
from attractor_worker.data.origins import Columns
from attractor_worker.data.seen import known_subjects, seen_before
from attractor_worker.experiments.apply.new_rows import NewRows
from attractor_worker.experiments.intervals import share_interval
from attractor_worker.experiments.output import Output

_NAMED = 4  # How many classes the summary names.
_NO_ANSWER = -2  # It differs from every class, and from the -1 of a missing label.


def run(spec: Apply, trained: Trained, rows: NewRows, run: Run) -> Output:
    x = rows.known_values
    parts = [{"labels": each.labels, **each.of_answers()} for each in _in_parts(trained, x, run)]
    numbers = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    predicted = numbers.pop("labels")
    answers = np.array(trained.classes)[predicted]
    predicted = predicted if rows.blank is None else np.where(rows.blank, _NO_ANSWER, predicted)
    columns: Columns = {"prediction": LazyCells.chosen(trained.classes, predicted)}
    columns |= {name: _cells(_blanked(values, rows)) for name, values in numbers.items()}
    counts = np.bincount(predicted[predicted != _NO_ANSWER])
    commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
    leaders = ", ".join(f"{counts[at]:,} as {trained.classes[at]!r}" for at in commonest[:_NAMED])
    leaders += " and others" if commonest[_NAMED:] else ""
    if blanks := len(predicted) - int(counts.sum()):
        leaders += f"{'; ' if leaders else ''}{blanks:,} blank"
    output = Output(
        summary=f"Predicted {counted(len(x), 'row')}: {leaders}.",
        metrics={"rows": len(x)},
        arrays={"predictions": answers},
    )
    if "score" in columns and len(trained.classes) == 2:
        output.notes.append(f"`score` is {_direction(trained.classes)}.")
    if "probability" in columns and trained.threshold is not None:
        output.notes.append(
            "`probability` is that of the predicted class. It can be under one half, because the model's "
            "threshold favours one class."
        )
    if found := _truth(rows, trained.classes):
        labels, truth = found
        columns["label"] = LazyCells.chosen(labels, truth)
        _score(output, predicted, truth, _learned(trained, rows), trained.coder.record.groups)
    output.tables["predictions"] = rows.table("Predictions", columns)
    return output


def for_each_class(spec: Apply, trained: Trained, rows: NewRows, run: Run) -> Output:
    """The action is `scores` or `probabilities`, which also names the array and the table."""
    check_memory(CLASS_BYTES * len(rows.index) * len(trained.classes), machine.memory())
    action = str(spec.action)
    if action == "probabilities" and not gives_probabilities(trained.model):
        remedy = (
            "Train it again with `probability`"
            if trained.spec.type == "svm"
            else "Use an svm with `probability`"
        )
        raise InvalidInput(
            f"This {trained.spec.type} gives no probabilities. {remedy}, or ask for `scores`.", field="action"
        )
    parts = [getattr(each, action) for each in _in_parts(trained, rows.known_values, run)]
    if parts[0] is None:
        raise InvalidInput(f"This {trained.spec.type} gives only labels. Use `predict`.", field="action")
    values, word = _blanked(np.concatenate(parts), rows), "score" if action == "scores" else "probability"
    summary = f"Gave {counted(len(values), 'row')} a {word}"
    columns: Columns
    if values.ndim == 1:
        summary += f", which is {_direction(trained.classes)}."
        columns = {word: _cells(values)}
    else:
        summary += f" for each of {len(trained.classes):,} classes."
        columns = {
            f"{word}_{label}": _cells(each) for label, each in zip(trained.classes, values.T, strict=True)
        }
    table = rows.table(action.capitalize(), columns)
    return Output(
        summary=summary, metrics={"rows": len(values)}, arrays={action: values}, tables={action: table}
    )


def _direction(classes: list[Label]) -> str:
    """Which way the one score of two classes runs."""
    return f"higher for {classes[1]!r} than for {classes[0]!r}"


def _in_parts(trained: Trained, x: Array, run: Run) -> Iterator[Predictions]:
    width = max(trained.coder.width, 16 * len(trained.classes))
    for part in slices(len(x), min(PREDICTED_ROWS, max(1, PREDICTED_VALUES // width))):
        yield trained.answer(x[part], run.part("rows", part.start / len(x), part.stop / len(x)))


def _blanked(values: Array, rows: NewRows) -> Array:
    if rows.blank is not None:
        values[rows.blank] = np.nan
    return values


def _cells(values: Array) -> LazyCells:
    """A blank picture has an empty cell, and so has the score of a class that was never learned."""
    return LazyCells(values, lambda part: np.where(np.isfinite(part), part, None).tolist())  # type: ignore[call-overload]


def _truth(rows: NewRows, classes: list[Label]) -> tuple[list[Label], Array] | None:
    """Returns the labels, with the model's classes first, and the position of each row's label among them.

    A row without a label has the position -1. The result is None if the model knows none of the labels.
    """
    if rows.block.labels is None:
        return None
    text = as_text(rows.block.labels)
    spellings = text.drop_nulls().unique().to_list()
    meant = (
        dict(zip(spellings, spellings, strict=True)) if isinstance(classes[0], str) else meanings(spellings)
    )
    known = set(classes)
    if not known & set(meant.values()):
        if meant:
            rows.reader.warn(
                f"The rows came with the labels {some(sorted(meant))}, and the model answers "
                f"{some(classes)}, so no accuracy is given. Spell the labels as they were in training."
            )
        return None
    if strange := sorted({str(label) for label in meant.values() if label not in known}):
        rows.reader.warn(f"The model has no class {some(strange)}, so those rows count as mistakes.")
    positions = {label: at for at, label in enumerate(dict.fromkeys([*classes, *meant.values()]))}
    of_spelling = {spelling: positions[label] for spelling, label in meant.items()}
    return list(positions), text.replace_strict(of_spelling, default=-1, return_dtype=pl.Int32).to_numpy()


def _learned(trained: Trained, rows: NewRows) -> Array:
    """Marks the rows that the model was trained on, and those whose subject it was trained on."""
    seen = seen_before(trained.extras, rows.block.x)
    if "seen" not in trained.extras and rows.dataset == trained.coder.record.id:
        rows.reader.warn(
            "The model was trained on this data set, so its accuracy on these rows is too optimistic."
        )
    return seen if rows.subjects is None else seen | known_subjects(trained.extras, rows.subjects)


def _score(output: Output, predicted: Array, truth: Array, learned: Array, groups: str | None) -> None:
    is_right, has_label = predicted == truth, truth >= 0
    tested, correct = int(has_label.sum()), int(is_right.sum())
    output.metrics |= {"tested": tested, "correct": correct, "accuracy": correct / tested}
    output.baselines["majority"] = {"accuracy": int(np.bincount(truth[has_label]).max()) / tested}
    output.summary += f" {correct:,} of the {tested:,} that came with a label are right."
    is_new = has_label & ~learned
    unseen, right = int(is_new.sum()), int(is_right[is_new].sum())
    if tested - unseen < NOTICEABLE * tested:
        output.intervals["accuracy"] = share_interval(correct, tested)
        return
    others = f", or on others of their {groups!r}" if groups else ""
    warning = f"The model was trained on {tested - unseen:,} of these {tested:,} rows{others}, so "
    warning += "`accuracy` is too optimistic."
    if unseen:
        output.metrics |= {"unseen": unseen, "unseen_accuracy": right / unseen}
        output.intervals["unseen_accuracy"] = share_interval(right, unseen)
        output.summary += f" Of the {unseen:,} that the model was not trained on, {right:,} are right."
        warning += " `unseen_accuracy` counts only the other rows."
    output.warnings.append(warning)
