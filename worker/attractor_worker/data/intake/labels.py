"""Labels as the user wrote them, and as positions in a sorted list of classes."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np
import polars as pl

from attractor.display.words import some
from attractor.errors import InvalidInput
from attractor.plan.imports import MOST_CLASSES, within
from attractor.records.base import Label
from attractor_models.preprocessing.columns import name_key
from attractor_worker.data.arrays import Array
from attractor_worker.data.intake.cells import Cells, as_text, positions, tidy
from attractor_worker.data.intake.subjects import as_groups, find_subject
from attractor_worker.data.readers.base import Block, Reader, Sheet
from attractor_worker.data.readers.npy import as_series


def encode(parts: list[pl.Series], name: str, reader: Reader) -> tuple[list[Label], list[Array]]:
    """The classes of all the parts together, and each part's positions among them."""
    distinct = [part.unique() for part in parts]
    texts = [as_text(values).alias("") for values in distinct]
    spellings = pl.concat(texts).unique()
    within(len(spellings), MOST_CLASSES, "classes", name, "Check that the label column holds classes.")
    meaning = meanings(spellings.to_list())
    classes = sorted(set(meaning.values()))
    warn_of_lookalikes(map(str, classes), "The labels", reader)
    if len(parts) == 2:
        trained, tested = (sorted({meaning[each] for each in text}) for text in texts)
        _check_shared(trained, tested, reader)
    position = {label: at for at, label in enumerate(classes)}
    codes = [np.array([position[meaning[each]] for each in text], np.int64) for text in texts]
    return classes, [
        code[positions(part, values).to_numpy()]
        for part, values, code in zip(parts, distinct, codes, strict=True)
    ]


def respelled(labels: pl.Series, classes: list[Label], name: str, reader: Reader) -> pl.Series:
    """Labels in the training rows' spelling, where only case, spaces, quotes or a full stop differ."""

    def key(text: str) -> str:
        return "".join(text.casefold().split()).rstrip(".").strip("'\"")

    if labels.dtype != pl.String:
        return labels
    known = set(tidy(pl.Series([each for each in classes if isinstance(each, str)])).drop_nulls())
    own, spellings = set(tidy(labels.unique()).drop_nulls()), defaultdict(list)
    for text in known:
        spellings[key(text)].append(text)
    # A file that has both `a` and `A` means two classes by them.
    alike = {text: spellings[key(text)] for text in sorted(own - known)}
    meant = {text: found[0] for text, found in alike.items() if len(found) == 1 and found[0] not in own}
    if not meant:
        return labels
    reader.note(f"The labels {some(meant)} of {name!r} were taken for {some(meant.values())}.")
    return tidy(labels).replace(meant)


def _check_shared(trained: list[Label], tested: list[Label], reader: Reader) -> None:
    """As many classes on both sides, and none in common, are the same classes in two codings."""
    if set(trained) & set(tested):
        return
    sentence = f"The test labels, {some(tested)}, match none of the training labels, {some(trained)}."
    if len(trained) == len(tested) > 1:
        raise InvalidInput(f"{sentence} Spell them alike, or set `label` to `none`.", field="test")
    reader.warn(f"{sentence} No classifier can get a test row right.")


def meanings(spellings: list[str]) -> dict[str, Label]:
    """Converts labels to numbers or booleans, if all of them convert without loss.

    So 007 stays text, and so do 1.1 and 1.10 if both occur.
    """
    if all(text.lower() in ("true", "false") for text in spellings):
        return {text: text.lower() == "true" for text in spellings}
    text = pl.Series(spellings, dtype=pl.String)
    numbers = text.cast(pl.Float64, strict=False)
    padded = text.str.contains(r"^0\d").any()
    exact = not numbers.has_nulls() and (numbers.abs() < 2**53).all() and not padded
    if exact and (numbers % 1 == 0).all():
        return dict(zip(spellings, numbers.cast(pl.Int64), strict=True))
    return dict(zip(spellings, numbers if exact and numbers.n_unique() == len(text) else text, strict=True))


def warn_of_lookalikes(values: Iterable[str], whose: str, reader: Reader) -> None:
    groups = defaultdict(list)
    for value in values:
        groups[name_key(value) if value[:1].isalpha() and len(value) > 1 else value].append(value)
    if alike := [value for group in groups.values() if len(group) > 1 for value in group]:
        reader.warn(
            f"{whose} {some(alike)} look alike, and were kept apart. If they mean the same, spell them "
            "alike in the file."
        )


def from_file(content: Block | Sheet, rows: Block, reader: Reader) -> pl.Series:
    """A file of labels: one for each row, in order, or a table that names each image's file.

    Such a table may also hold the rows' groups and times.
    """
    if isinstance(content, Block):
        labels = _from_array(content, reader)
    else:
        by_name = rows.pictures and rows.names and content.frame.width > 1
        frame = _by_file_name(content, rows.names or [], reader) if by_name else _in_order(content, rows)
        labels = _from_table(replace(content, frame=frame), rows, reader)
        if by_name:
            return labels
    if len(labels) != len(rows.x):
        raise InvalidInput(
            f"{content.name!r} has {len(labels):,} labels, and {rows.name!r} has {len(rows.x):,} rows. "
            "Check that the two belong together."
        )
    if rows.pictures:
        reader.note(
            "The labels were given to the images in order. The images of a folder are ordered by name."
        )
    return labels


def _in_order(sheet: Sheet, rows: Block) -> pl.DataFrame:
    """Whether the first line is a header or a label, only the count can tell."""
    frame = sheet.frame
    if frame.height == len(rows.x) + 1:
        return frame[1:]
    if sheet.header and frame.height == len(rows.x) - 1:
        return pl.concat([pl.DataFrame({name: [name] for name in frame.columns}), frame.cast(pl.String)])
    return frame


def _from_table(sheet: Sheet, rows: Block, reader: Reader) -> pl.Series:
    """The column that `label` names, or else the last that holds no groups, times or weights."""
    frame, options, cells = sheet.frame, reader.options, Cells(sheet, reader)
    names = {name_key(name): name for name in frame.columns}
    groups, time, label = (
        names.get(name_key(wanted or ""))
        for wanted in (reader.like.groups if reader.like else options.groups, options.time, options.label)
    )
    weights = names.get(name_key(options.weights or ""))
    others = [
        name for name in frame.columns if name not in (groups, time, weights, *sheet.index)
    ] or frame.columns
    if not (options.groups or reader.like or rows.groups is not None) and len(others) > 1:
        subject = find_subject({name: frame[name] for name in others if name != label}, [], None)
        groups = subject.name if subject else None
    labels = cells.labels(frame[label or [name for name in others if name != groups or len(others) == 1][-1]])
    if groups:
        rows.groups = as_groups(cells.categories(frame[groups]), reader)
    if time:
        rows.times = cells.moments(frame[time])
    if weights:
        rows.weights = cells.numbers(frame[weights], required=True)
    return labels


def _from_array(block: Block, reader: Reader) -> pl.Series:
    y = block.x.reshape(-1) if block.x.size in block.x.shape or not block.x.ndim else block.x
    if y.dtype.kind not in "biuf":
        raise InvalidInput(f"{block.name!r} holds values of type {y.dtype}. Labels are numbers or text.")
    if y.ndim == 2 and np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all():
        reader.note(f"The one-hot rows of {block.name!r} became the labels 0 to {y.shape[1] - 1}.")
        y = y.argmax(1)
    if y.ndim != 1:
        raise InvalidInput(f"{block.name!r} has the shape {y.shape}, and so is not one label for each row.")
    return as_series(y)


def _by_file_name(sheet: Sheet, names: list[str], reader: Reader) -> pl.DataFrame:
    """The table's other columns, with a row for each image."""
    wanted = name_key(reader.options.label or "")
    files = as_text(next(column for column in sheet.frame if name_key(column.name) != wanted))
    known = {file: row for row, file in enumerate(files) if file}
    known = {PurePosixPath(file).name: row for file, row in known.items()} | known
    paths = [PurePosixPath(name) for name in names]
    found = [known.get(str(path), known.get(path.name, known.get(path.stem))) for path in paths]
    if all(row is None for row in found):
        raise InvalidInput(
            f"The first column of {sheet.name!r} names none of the images, such as {names[0]!r}."
        )
    rows = pl.Series(found, dtype=pl.Int64)
    return pl.DataFrame([as_text(column).gather(rows) for column in sheet.frame.drop(files.name)])
