"""Uploaded files to a data set: its arrays, and the record that describes them."""

from dataclasses import replace

import numpy as np
from blake3 import blake3

from attractor.display.words import counted, some
from attractor.errors import InvalidInput
from attractor.records.base import Owned
from attractor.records.dataset import DatasetRecord
from attractor.specs.imports import for_targets
from attractor_models.identities import check_pairs
from attractor_models.preprocessing import layout
from attractor_models.preprocessing.conform import conform
from attractor_worker.data.arrays import Array, Arrays
from attractor_worker.data.intake import labels
from attractor_worker.data.intake.cells import as_text
from attractor_worker.data.intake.choices import choose_scale, choose_shape
from attractor_worker.data.intake.identifiers import origins_of
from attractor_worker.data.intake.sources import Source, read_rows, resolve
from attractor_worker.data.intake.subjects import group_numbers
from attractor_worker.data.intake.times import time_order
from attractor_worker.data.intake.weights import keep_weighty, weights_of
from attractor_worker.data.leaks import shared_rows
from attractor_worker.data.readers.base import Block, Reader
from attractor_worker.data.rows import Rows

_LISTED = 100
# These say where a set came from, not what it holds.
_NOT_CONTENT = {
    *Owned.model_fields,
    "id",
    "name",
    "warnings",
    "notes",
    "skipped",
    "places",
    "test_places",
    "job",
    "created",
    "source",
    "framing",
}


def assemble(uploads: dict[str, Source], name: str, reader: Reader) -> tuple[DatasetRecord, Arrays]:
    """The record's id is a hash of the content."""
    sources, run = (
        resolve({role: each for role, each in uploads.items() if role != "targets"}, reader),
        reader.run,
    )
    reader.run = run.part("rows", 0, 0.8 if "test" in sources else 1)
    train = _training_rows(sources, reader)
    record, test = _describe(train, name, reader), None
    if "test" in sources:
        tester = replace(reader, like=record, of_test_rows=True, run=run.part("test", 0.8, 1))
        test = _test_rows(sources, train, record, tester)
        record.test_rows = len(test.x)
        if record.columns and test.columns and not record.shape:
            record.columns = test.columns  # With the categories that only the test rows have.

    parts = [block.labels for block in (train, test) if block and block.labels is not None]
    y: list[Array | None] = [None, None]
    if parts:
        record.classes, y[: len(parts)] = labels.encode(parts, train.name, reader)
        record.counts = np.bincount(np.asarray(y[0]), minlength=len(record.classes)).tolist()
    elif train.columns and not train.shape and reader.source != "fasta":
        texts = [column.name for column in train.columns if column.categories]
        example = f", such as {texts[-1]!r}" if texts else ""
        reader.note(f"No column is the label. To train a classifier, name one in `label`{example}.")
    _note_columns(train, reader)
    arrays = _with_origins(Arrays(train.x, y[0], test.x if test else None, y[1]), train, test, record)
    arrays = replace(arrays, weights=weights_of(train), test_weights=weights_of(test))
    arrays = _with_groups_and_times(arrays, train, test, reader)
    if test:
        learned = Rows(train.x, y[0], np.arange(len(train.x)), arrays.groups)
        tested = Rows(test.x, y[1], np.arange(len(test.x)), arrays.test_groups)
        for sentence, is_serious in shared_rows(learned, tested, record):
            (reader.warn if is_serious else reader.note)(sentence)
    if "targets" in uploads:
        aside = Reader(
            options=for_targets(reader.options), scratch=reader.scratch, run=run.part("targets", 1, 1)
        )
        targets, stored = assemble({"file": uploads["targets"]}, "targets", aside)
        check_pairs(record.rows, targets.rows)
        record.targets = targets.model_copy(update={"places": None, "test_places": None})
        arrays = replace(arrays, targets=stored.x)
        size = (
            f"{targets.picture_size} pictures"
            if targets.shape
            else f"rows of {counted(targets.features, 'value')}"
        )
        reader.note(f"The targets are {size}, and go with the rows in their order.")
        for warning in targets.warnings:
            reader.warn(f"In the targets: {warning}")
    record.warnings, record.notes = list(reader.warnings), reader.warnings + reader.choices()
    record.skipped = [name for name, _ in reader.skipped[:_LISTED]]
    record.id = _content_id(record, arrays)
    return record, arrays


def _with_origins(arrays: Arrays, train: Block, test: Block | None, record: DatasetRecord) -> Arrays:
    origins = origins_of(train)
    record.places, arrays = origins.packed(train.name), replace(arrays, names=origins.files, ids=origins.ids)
    if not test:
        return arrays
    origins = origins_of(test)
    record.test_places = origins.packed(test.name)
    return replace(arrays, test_names=origins.files, test_ids=origins.ids)


def _with_groups_and_times(arrays: Arrays, train: Block, test: Block | None, reader: Reader) -> Arrays:
    for field, column in ("groups", train.groups), ("time", train.times), ("weights", train.weights):
        if column is None and getattr(reader.options, field) not in (None, "none"):
            message = "Pictures have no columns. Give a table in `labels` with their names and this column."
            raise InvalidInput(message, field=field)
    if train.times is not None:
        arrays = replace(arrays, times=time_order(train.times, train))
        held = "Cross-validation checks" if test else "Jobs and their cross-validation test"
        reader.note(
            f"The time is in {train.times.name!r}. {held} on rows later than those used for training."
        )
    if train.groups is None:
        return arrays
    test_groups = group_numbers(test.groups) if test and test.groups is not None else None
    return replace(arrays, groups=group_numbers(train.groups), test_groups=test_groups)


def _content_id(record: DatasetRecord, arrays: Arrays) -> str:
    digest = blake3(record.model_dump_json(exclude=_NOT_CONTENT).encode(), max_threads=blake3.AUTO)
    for name, array in vars(arrays).items():
        if array is not None:
            digest.update(f"{name} {array.dtype} {array.shape}".encode())
            digest.update(array.reshape(-1).view(np.uint8).data)
    return f"data_{digest.hexdigest()[:24]}"


def _training_rows(sources: dict[str, Source], reader: Reader) -> Block:
    options = reader.options
    block = read_rows(sources["file"], sources.get("labels"), reader)
    if block.unknown is not None:
        raise InvalidInput(
            "Only cues can have unknown pixels. Give this option when you use a model, and not when you "
            "add data.",
            field="unknown",
        )
    if (options.scale or options.invert) and block.has_categories:
        field = "scale" if options.scale else "invert"
        raise InvalidInput("A table with categories has no background and ink. Leave this out.", field=field)
    _keep_labelled(block, reader)
    keep_weighty(block, reader)
    layout.multiply(block, reader)
    choose_shape(block, reader)
    if options.transpose:
        layout.transpose(block)
        reader.note(
            "The images were transposed. New arrays and tables for a model of this set will be transposed "
            "too."
        )
    elif options.transpose is None and block.column_major and block.shape and len(block.shape) == 2:
        block.shape = block.shape[::-1]
        layout.transpose(block)
        reader.note(
            "MATLAB lists a picture column by column, so the images were transposed, and new arrays will be "
            "too. If the preview shows them mirrored and on their sides, set `transpose` to false."
        )
    if options.invert:
        given = (0, block.white) if block.pictures else options.scale
        scale = given or layout.usual_scale(block.x, images=bool(block.shape or block.pixels))
        if not scale:
            raise InvalidInput(f"The rows of {block.name!r} have no dark and light to swap.", field="invert")
        block.x = layout.inverted(block.x, scale)
        reader.note("Dark and light were swapped.")
    choose_scale(block, reader)
    if block.shape and not (block.pictures or block.transposed or reader.source == "grid"):
        reader.note("If the preview shows the images mirrored and on their sides, set `transpose`.")
    return block


def _test_rows(sources: dict[str, Source], train: Block, record: DatasetRecord, reader: Reader) -> Block:
    if train.labels is not None:
        # Only these can tell a test folder of one class from a plain folder, or a class `NA` from a gap.
        record.classes = train.labels.unique().to_list()
    test = read_rows(sources["test"], sources.get("test_labels"), reader)
    conform(test, reader)
    if train.labels is None:
        test.labels = None
    _keep_labelled(test, reader)
    keep_weighty(test, reader)
    return test


def _keep_labelled(block: Block, reader: Reader) -> None:
    if block.labels is None or not as_text(block.labels.unique()).has_nulls():
        return
    present = as_text(block.labels).is_not_null()
    if not present.any():
        if not reader.like and block.label:
            raise InvalidInput(f"The column {block.label!r} of {block.name!r} is empty.", field="label")
        block.labels = None
    else:
        first = present.arg_min() or 0
        reader.warn(
            f"Left out {counted(len(present) - int(present.sum()), 'row')} of {block.name!r} without "
            f"a label, first in {block.place(first)}."
        )
        block.keep(np.flatnonzero(present))


def _describe(block: Block, name: str, reader: Reader) -> DatasetRecord:
    is_picture = block.shape or block.pictures
    border = layout.border_ink(block, block.scale).mean() if is_picture and block.scale else 0
    identifier, groups, time, weights = (
        None if each is None else each.name for each in (block.ids, block.groups, block.times, block.weights)
    )
    return DatasetRecord(
        id="",
        name=name,
        rows=len(block.x),
        features=block.x.shape[1],
        shape=block.shape,
        pixels=block.pixels,
        columns=block.columns,
        label=block.label,
        scale=block.scale,
        dtype=block.dtype or block.x.dtype.name,
        source=reader.source,
        header=block.header,
        left_out=block.left_out,
        identifier=identifier,
        groups=groups,
        time=time,
        weights=weights,
        missing=reader.options.missing,
        index_base=block.index_base,
        transposed=block.transposed,
        planar=block.planar,
        white=block.white if block.white != 255 else None,
        border=round(float(border), 3),
    )


def _note_columns(block: Block, reader: Reader) -> None:
    if names := [column.name for column in block.columns or () if column.categories]:
        reader.note(
            f"Category columns: {some(names)}. Each job encodes them as one input for each category that its "
            "training rows have."
        )
    if block.x.dtype.kind == "f" and np.isnan(block.x.min()):
        gaps = np.isnan(block.x).sum(0)
        where = some(block.columns[at].name if block.columns else int(at) for at in np.flatnonzero(gaps))
        reader.note(
            f"{counted(int(gaps.sum()), 'gap')}, in {where}. Each job fills them with the column's mean, "
            "taken from its training rows alone. Set `missing` to choose which texts mark a gap."
        )
