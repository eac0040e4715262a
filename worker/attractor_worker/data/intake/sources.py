"""Which of the uploaded files, or of the files inside them, holds the rows, the labels and the test rows."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from attractor.errors import InvalidInput
from attractor.plan.imports import MOST_BYTES, check_size
from attractor.specs.imports import Reading
from attractor_models.preprocessing import layout
from attractor_models.preprocessing.columns import name_key
from attractor_worker.data import readers
from attractor_worker.data.arrays import Array
from attractor_worker.data.intake import labels, roles
from attractor_worker.data.intake.cells import as_text
from attractor_worker.data.intake.subjects import as_groups
from attractor_worker.data.intake.table import tabulate
from attractor_worker.data.readers import npy
from attractor_worker.data.readers.archives import spill, unpack
from attractor_worker.data.readers.base import Block, File, Folder, Member, Reader, Sheet, Variable
from attractor_worker.data.readers.picture import SUFFIX
from attractor_worker.data.readers.sniff import media_type, zip_format

Source = File | Folder | Variable

_CLUTTER = re.compile(r"(?i)(^|/)(\.[^./][^/]*|__MACOSX|Thumbs\.db|desktop\.ini|~\$[^/]*)(/|$)")
_DATA = re.compile(
    r"(?i)(\.(csv|tsv|xlsx?|parquet|arff|svm|libsvm|np[yz]|idx|data)|idx\d-ubyte)(\.(gz|bz2|xz))?$"
)
_RESEARCH_DATA = re.compile(r"(?i)\.(mat|fa|fasta|fa[as]|fna|afa|a[23]m)(\.(gz|bz2|xz))?$")
_PAPERS = re.compile(r"(?i)(^|/)[^/]*(licen[cs]e|copyright|copying|readme)[^/]*$")
_LABELS_OF = {"file": "labels", "test": "test_labels"}
_TESTED = {"file": "test", "labels": "test_labels"}
_UNUSED = "not the training or test rows, or their labels"


def resolve(uploads: dict[str, Source], reader: Reader) -> dict[str, Source]:
    """Finds and unpacks the source for each role. A role that the user gave overrides an archive's."""
    found: dict[str, Source] = {}
    for role, upload in uploads.items():
        inside = _open(upload, reader)
        if role == "file":
            found = inside | found
        else:
            if role == "test" and "test" in inside:  # Its own test split, and never its training rows.
                inside = {rows: inside[its] for rows, its in _TESTED.items() if its in inside}
            found[role] = inside["file"]
            if role == "test" and "test_labels" not in uploads:
                found.pop("test_labels", None)
                found |= {"test_labels": inside["labels"]} if "labels" in inside else {}
    return found


def read_rows(rows: Source, label_file: Source | None, reader: Reader) -> Block:
    content = readers.read(rows, reader)
    table = _read_aside(label_file, reader) if label_file else None
    own = replace(reader, options=_for_rows(reader.options, table))
    if isinstance(content, Sheet):
        content = tabulate(content, own)
    elif not content.pictures:
        _take_columns(content, own, has_labels=bool(table) or content.labels is not None)
    layout.flatten(content, reader, check_size)
    if table:
        content.labels = labels.from_file(table, content, reader)
    if reader.like and content.labels is not None:
        content.labels = labels.respelled(content.labels, reader.like.classes, content.name, reader)
    return content


def _read_aside(label_file: Source, reader: Reader) -> Block | Sheet:
    plain = Reading(encoding=reader.options.encoding)
    return readers.read(label_file, replace(reader, options=plain, like=None, of_labels=True, notes=[]))


def _for_rows(options: Reading, table: Block | Sheet | None) -> Reading:
    """The options, without those that a file of labels settles."""
    if table is None:
        return options
    names = set(map(name_key, table.frame.columns)) if isinstance(table, Sheet) and table.header else set()
    settled = [
        field for field in ("groups", "time", "weights") if name_key(getattr(options, field) or "") in names
    ]
    return options.model_copy(update={"label": options.label or "none"} | dict.fromkeys(settled, "none"))


def _take_columns(block: Block, reader: Reader, *, has_labels: bool) -> None:
    """Takes the label, groups, time and weights out of an array, whose columns go by position."""
    x, taken = block.x, {}
    if reader.of_test_rows and reader.like and x.shape[1:] == (reader.like.features,):
        return  # Test rows without labels.
    for field in ("groups", "time", "weights") if has_labels else ("label", "groups", "time", "weights"):
        if (wanted := getattr(reader.options, field) or "none") == "none":
            continue
        if block.columns:
            raise InvalidInput(f"{block.name!r} holds only sequences. Give a file in `labels`.", field=field)
        if (
            x.ndim != 2
            or not re.fullmatch(r"-?\d{1,9}", wanted)
            or not -x.shape[1] <= int(wanted) < x.shape[1]
        ):
            other = "a file in `labels`" if field == "label" else "a column of the table in `labels`"
            message = f"{block.name!r} is an array of shape {x.shape}. Give a column's position, or {other}."
            raise InvalidInput(message, field=field)
        taken[field] = int(wanted) % x.shape[1]
    if not taken:
        return
    block.x = np.delete(x, list(taken.values()), 1)
    if "label" in taken:
        block.labels = labels.from_file(Block(name=block.name, x=x[:, taken["label"]]), block, reader)
    if "groups" in taken:
        block.groups = as_groups(
            as_text(npy.as_series(x[:, taken["groups"]])).alias(str(taken["groups"])), reader
        )
    if "time" in taken:
        block.times = npy.as_series(x[:, taken["time"]]).alias(str(taken["time"]))
    if "weights" in taken:
        block.weights = npy.as_series(x[:, taken["weights"]]).alias(str(taken["weights"]))


def _open(source: Source, reader: Reader, depth: int = 0) -> dict[str, Source]:
    """What one upload holds, by role."""
    if isinstance(source, File):
        source = unpack(source, reader)
    if isinstance(source, File):
        return _arrays(source, reader)
    if isinstance(source, Variable):
        return {"file": source}
    if depth:
        raise InvalidInput(f"{source.name!r} is an archive inside another. Unpack it first.")
    members = _without_clutter(source.members, reader)
    data = [member for member in members if _DATA.search(member.name)]
    pictures = sum(bool(SUFFIX.search(member.name)) for member in members)
    if not data and not pictures:  # Beside those, such a file holds annotations or a second copy.
        data = [member for member in members if _RESEARCH_DATA.search(member.name)]
    if not data and not pictures:  # A lone file is the data, whatever it is called.
        others = [member for member in members if not _PAPERS.search(member.name)]
        data = others if len(others) == 1 else []
    if pictures > len(data) or not data:
        return _split_pictures(Folder(source.name, members), reader)
    reader.skipped += [(member.name, "not a data file") for member in members if member not in data]
    found: dict[str, Source] = {}
    by_path = {member.name: member for member in data}
    chosen = roles.of_files([member.name for member in data], source.name, reader)
    reader.skipped += [(path, _UNUSED) for path in by_path if path not in chosen.values()]
    for role, path in chosen.items():
        member = by_path[path]
        inside = _open(spill(member.name, member.chunks(), MOST_BYTES, reader), reader, depth + 1)
        found |= inside if len(data) == 1 else {role: inside["file"]}
    return found


def _without_clutter(members: list[Member], reader: Reader) -> list[Member]:
    kept = []
    for member in members:
        name = "/".join(part for part in member.name.split("/") if part not in ("", "."))
        if _CLUTTER.search(name):
            reader.skipped.append((name, "a hidden or system file"))
        else:
            kept.append(Member(name, member.chunks))
    return kept


def _arrays(file: File, reader: Reader) -> dict[str, Source]:
    """By role, what an .npz or a MATLAB file holds. Any other file is the rows."""
    if media_type(file) == "application/x-matlab-data":
        from attractor_worker.data.readers import matlab  # SciPy is slow to import.

        reader.source = reader.source or "matlab"
        variables = matlab.variables(file, reader)
        # A workspace is often saved whole, with its settings.
        keys = [key for key, each in variables.items() if each.array.size > 1] or list(variables)
        chosen = _chosen(keys, lambda key: variables[key].array, file, reader, is_matlab=True)
        found = {role: variables[key] for role, key in chosen.items()}
        return {
            role: matlab.with_examples_first(each, found.get(_LABELS_OF[role]), reader)
            if role in _LABELS_OF
            else each
            for role, each in found.items()
        }
    if zip_format(file) != "npz":
        return {"file": file}
    reader.source = reader.source or "npz"
    members = npy.members(file)
    if {"format", "shape", "data"} <= set(members):
        from attractor_worker.data.readers import sparse

        return {"file": sparse.variable(file)}
    extract = cache(lambda key: npy.extract(file, key, members[key], reader))

    def load(key: str) -> Array:
        extracted = extract(key)
        with suppress(InvalidInput):
            return npy.load(extracted)
        return np.empty(0)  # Pickled settings may lie beside the data, and are harmless while unused.

    chosen = _chosen(list(members), load, file, reader, is_matlab=False)
    return {role: extract(key) for role, key in chosen.items()}


def _chosen(
    keys: list[str], load: roles.Load, file: File, reader: Reader, *, is_matlab: bool
) -> dict[str, str]:
    chosen = roles.of_arrays(keys, load, file.name, reader, is_matlab=is_matlab)
    reader.skipped += [(f"{file.name}: {key}", _UNUSED) for key in keys if key not in chosen.values()]
    return chosen


def _split_pictures(folder: Folder, reader: Reader) -> dict[str, Source]:
    """Folders with names such as `train` and `test` are a split, not two classes."""
    sides: dict[str | None, list[Member]] = {}
    splits = roles.of_folders([member.name for member in folder.members])
    for member, split in zip(folder.members, splits, strict=True):
        sides.setdefault(split, []).append(member)
    if reader.like or "train" not in sides:
        return {"file": folder}
    tested = roles.tested_split(sides, folder.name, reader)
    reader.note(f"The training folder holds the training rows, and the {tested} folder the test rows.")
    roles.note_unused(sides, tested, folder.name, reader)
    unused = (
        member for side, members in sides.items() if side not in ("train", tested) for member in members
    )
    reader.skipped += [(member.name, "outside the training and test folders") for member in unused]
    return {"file": Folder(folder.name, sides["train"]), "test": Folder(folder.name, sides[tested])}
