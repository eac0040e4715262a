"""Which of the uploaded files, or of the files inside them, holds the rows, the labels and the test rows."""

import posixpath
import re
from dataclasses import replace

import numpy as np

from attractor.errors import InvalidInput
from attractor.plan.imports import MOST_BYTES, check_size
from attractor.specs.imports import Reading
from attractor_models.preprocessing import layout
from attractor_models.preprocessing.columns import name_key
from attractor_worker.data import readers
from attractor_worker.data.intake import labels
from attractor_worker.data.intake.cells import as_text
from attractor_worker.data.intake.subjects import as_groups
from attractor_worker.data.intake.table import tabulate
from attractor_worker.data.readers import npy
from attractor_worker.data.readers.archives import spill, unpack
from attractor_worker.data.readers.base import Block, File, Folder, Member, Reader, Sheet, some
from attractor_worker.data.readers.picture import SUFFIX
from attractor_worker.data.readers.sniff import zip_format

Source = File | Folder

_CLUTTER = re.compile(r"(?i)(^|/)(\.[^./][^/]*|__MACOSX|Thumbs\.db|desktop\.ini|~\$[^/]*)(/|$)")
_DATA = re.compile(
    r"(?i)(\.(csv|tsv|xlsx?|parquet|arff|svm|libsvm|np[yz]|idx|data)|idx\d-ubyte)(\.(gz|bz2|xz))?$"
)
_PAPERS = re.compile(r"(?i)(^|/)[^/]*(licen[cs]e|copyright|copying|readme)[^/]*$")
_TEST = re.compile(r"(?i)(^|[^a-z])(test|t10k)")
_SIDE = re.compile(r"(?i)(?:^|/)(train|test|val)(?:ing|id|idation)?/")
_LABELS = re.compile(r"(?i)label|(^|[^a-z])y([^a-z]|$)")


def resolve(uploads: dict[str, Source], reader: Reader) -> dict[str, Source]:
    """Each role's file, unpacked, or its folder of pictures. The user's own roles beat an archive's."""
    found: dict[str, Source] = {}
    for role, upload in uploads.items():
        inside = _open(upload, reader)
        if role == "file":
            found = inside | found
        else:
            found[role] = inside["file"]
            if role == "test" and "test_labels" not in uploads:
                found.pop("test_labels", None)
                found |= {"test_labels": inside["labels"]} if "labels" in inside else {}
    return found


def read_rows(rows: Source, label_file: Source | None, reader: Reader, *, grow: bool = False) -> Block:
    """`grow` adds the categories that `reader.like` lacks."""
    content = readers.read(rows, reader)
    table = _read_aside(label_file, reader) if label_file else None
    own = replace(reader, options=_for_rows(reader.options, table))
    if isinstance(content, Sheet):
        content = tabulate(content, own, grow=grow)
    elif not content.pictures:
        _take_columns(content, own, has_labels=bool(table) or content.labels is not None)
    layout.flatten(content, reader, check_size)
    if table:
        content.labels = labels.from_file(table, content, reader)
    return content


def _read_aside(label_file: Source, reader: Reader) -> Block | Sheet:
    plain = Reading(encoding=reader.options.encoding)
    return readers.read(label_file, replace(reader, options=plain, like=None, of_labels=True, notes=[]))


def _for_rows(options: Reading, table: Block | Sheet | None) -> Reading:
    """The options, without those that a file of labels settles."""
    if table is None:
        return options
    names = set(map(name_key, table.frame.columns)) if isinstance(table, Sheet) and table.header else set()
    settled = [field for field in ("groups", "time") if name_key(getattr(options, field) or "") in names]
    return options.model_copy(update={"label": options.label or "none"} | dict.fromkeys(settled, "none"))


def _take_columns(block: Block, reader: Reader, *, has_labels: bool) -> None:
    """Takes the label, groups and time out of an array, whose columns have positions and no names."""
    x, taken = block.x, {}
    for field in ("groups", "time") if has_labels else ("label", "groups", "time"):
        if (wanted := getattr(reader.options, field) or "none") == "none":
            continue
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


def _open(source: Source, reader: Reader, depth: int = 0) -> dict[str, Source]:
    """What one upload holds, by role."""
    if isinstance(source, File):
        source = unpack(source, reader)
    if isinstance(source, File):
        if zip_format(source) != "npz":
            return {"file": source}
        reader.source = reader.source or "npz"
        return dict(npy.roles(source, reader))
    if depth:
        raise InvalidInput(f"{source.name!r} is an archive inside another. Unpack it first.")
    members = _without_clutter(source.members, reader)
    data = [member for member in members if _DATA.search(member.name)]
    pictures = sum(bool(SUFFIX.search(member.name)) for member in members)
    if not data and not pictures:  # A lone file is the data, whatever it is called.
        others = [member for member in members if not _PAPERS.search(member.name)]
        data = others if len(others) == 1 else []
    if pictures > len(data) or not data:
        return _split_pictures(Folder(source.name, members), reader)
    reader.skipped += [(member.name, "not a data file") for member in members if member not in data]
    found: dict[str, Source] = {}
    for role, member in _roles(source.name, data, reader).items():
        inside = _open(spill(member.name, member.chunks(), MOST_BYTES, reader), reader, depth + 1)
        found |= inside if len(data) == 1 else {role: inside["file"]}
    return found


def _without_clutter(members: list[Member], reader: Reader) -> list[Member]:
    kept = []
    for member in members:
        name = "/".join(part for part in member.name.replace("\\", "/").split("/") if part not in ("", "."))
        if _CLUTTER.search(name):
            reader.skipped.append((name, "a hidden or system file"))
        else:
            kept.append(Member(name, member.chunks))
    return kept


def _roles(name: str, data: list[Member], reader: Reader) -> dict[str, Member]:
    """By their names, as in a folder of MNIST's four files."""
    if len(data) == 1:
        return {"file": data[0]}
    roles = {}
    for member in data:
        own = member.name.rpartition("/")[2]
        rows, their_labels = ("test", "test_labels") if _TEST.search(own) else ("file", "labels")
        roles[their_labels if _LABELS.search(own) else rows] = member
    if len(roles) < len(data) or "file" not in roles:
        listed = some(member.name for member in data)
        raise InvalidInput(
            f"{name!r} holds several data files: {listed}. Add one of them, with `labels` and `test`."
        )
    chosen = ", ".join(f"{member.name!r} is `{role}`" for role, member in roles.items())
    reader.note(f"By their names: {chosen}.")
    return roles


def _split_pictures(folder: Folder, reader: Reader) -> dict[str, Source]:
    """Folders called `train` and `test` are a split, not two classes."""
    sides: dict[str, list[Member]] = {}
    # The folders above all the files say nothing, whatever they are called.
    shared = len(posixpath.commonpath([member.name for member in folder.members] or [""]))
    for member in folder.members:
        found = _SIDE.search(member.name[shared:])
        sides.setdefault(found[1].lower() if found else "", []).append(member)
    test = "test" if "test" in sides else "val"
    if reader.like or "train" not in sides or test not in sides:
        return {"file": folder}
    reader.note(f"The `train` folder holds the training rows, and the `{test}` folder the test rows.")
    unused = (member for side, members in sides.items() if side not in ("train", test) for member in members)
    reader.skipped += [(member.name, "outside the training and test folders") for member in unused]
    return {"file": Folder(folder.name, sides["train"]), "test": Folder(folder.name, sides[test])}
