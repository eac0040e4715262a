"""Which of the uploaded files, or of the files inside them, holds the rows, the labels and the test rows."""

import re
from dataclasses import replace

from attractor.errors import InvalidInput
from attractor.plan.imports import MOST_BYTES
from attractor.specs.imports import Reading
from attractor_worker.data import readers
from attractor_worker.data.intake import labels, layout
from attractor_worker.data.intake.table import tabulate
from attractor_worker.data.readers import images, npy
from attractor_worker.data.readers.archives import spill, unpack
from attractor_worker.data.readers.base import Block, File, Folder, Member, Session, Sheet, some
from attractor_worker.data.readers.sniff import zip_format

Source = File | Folder

_CLUTTER = re.compile(r"(?i)(^|/)(\.[^./][^/]*|__MACOSX|Thumbs\.db|desktop\.ini|~\$[^/]*)(/|$)")
_DATA = re.compile(
    r"(?i)(\.(csv|tsv|xlsx?|parquet|arff|svm|libsvm|np[yz]|idx|data)|idx\d-ubyte)(\.(gz|bz2|xz))?$"
)
_PAPERS = re.compile(r"(?i)(^|/)[^/]*(licen[cs]e|copyright|copying|readme)[^/]*$")
_TEST = re.compile(r"(?i)(^|[^a-z])(test|t10k)")
_LABELS = re.compile(r"(?i)label|(^|[^a-z])y([^a-z]|$)")


def resolve(uploads: dict[str, Source], session: Session) -> dict[str, Source]:
    """Each role's file, unpacked, or its folder of pictures. The user's own roles beat an archive's."""
    found: dict[str, Source] = {}
    for role, upload in uploads.items():
        inside = _open(upload, session)
        if role == "file":
            found = inside | found
        else:
            found[role] = inside["file"]
            if role == "test" and "test_labels" not in uploads:
                found.pop("test_labels", None)
                found |= {"test_labels": inside["labels"]} if "labels" in inside else {}
    return found


def read_rows(rows: Source, label_file: Source | None, session: Session, *, grow: bool = False) -> Block:
    reading = replace(session, format=session.options.format if session.options.format != "npz" else None)
    content = readers.read(rows, reading)
    session.source = reading.source
    if isinstance(content, Sheet):
        unlabelled = session.options.model_copy(update={"label": session.options.label or "none"})
        content = tabulate(
            content, replace(session, options=unlabelled) if label_file else session, grow=grow
        )
    elif session.options.label and not content.pictures and content.labels is None and not label_file:
        content = _with_label_column(content, session)
    layout.flatten(content, session)
    if label_file:
        aside = replace(session, options=Reading(encoding=session.options.encoding), like=None, notes=[])
        content.labels = labels.from_file(readers.read(label_file, aside), content, session)
    return content


def _with_label_column(block: Block, session: Session) -> Block:
    wanted, x = str(session.options.label), block.x
    if wanted == "none":
        return block
    if x.ndim != 2 or not re.fullmatch(r"-?\d{1,9}", wanted) or not -x.shape[1] <= int(wanted) < x.shape[1]:
        message = (
            f"{block.name!r} is an array of shape {x.shape}. Give a column's position, or a file in `labels`."
        )
        raise InvalidInput(message, field="label")
    at = int(wanted) % x.shape[1]
    block.x = x[:, [column for column in range(x.shape[1]) if column != at]]
    block.labels = labels.from_file(Block(name=block.name, x=x[:, at]), block, session)
    return block


def _open(source: Source, session: Session, depth: int = 0) -> dict[str, Source]:
    if isinstance(source, File):
        source = unpack(source, session)
    if isinstance(source, File):
        is_npz = (
            source.head(2) == b"PK"
            and source.size > 22
            and source.head(4) == b"PK\3\4"
            and zip_format(source) == "npz"
        )
        session.source = session.source or ("npz" if is_npz else None)
        return dict(npy.roles(source, session)) if is_npz else {"file": source}
    if depth:
        raise InvalidInput(f"{source.name!r} is an archive inside another. Unpack it first.")
    members = []
    for member in source.members:
        name = "/".join(part for part in member.name.replace("\\", "/").split("/") if part not in ("", "."))
        if _CLUTTER.search(name):
            session.skipped.append((name, "a hidden or system file"))
        else:
            members.append(Member(name, member.chunks))
    data = [member for member in members if _DATA.search(member.name)]
    pictures = sum(bool(images.SUFFIX.search(member.name)) for member in members)
    others = [member for member in members if not _PAPERS.search(member.name)]
    if pictures > len(data) or not (data := data or others * (len(others) == 1)):
        return _split_pictures(Folder(source.name, members), session)
    session.skipped += [(member.name, "not a data file") for member in members if member not in data]
    found: dict[str, Source] = {}
    for role, member in _roles(source.name, data, session).items():
        inside = _open(spill(member.name, member.chunks(), MOST_BYTES, session), session, depth + 1)
        found |= inside if len(data) == 1 else {role: inside["file"]}
    return found


def _roles(name: str, data: list[Member], session: Session) -> dict[str, Member]:
    """By their names, as in a folder of MNIST's four files."""
    if len(data) == 1:
        return {"file": data[0]}
    roles = {}
    for member in data:
        own = member.name.rpartition("/")[2]
        role = (("file", "labels"), ("test", "test_labels"))[bool(_TEST.search(own))][
            bool(_LABELS.search(own))
        ]
        roles[role] = member
    if len(roles) < len(data) or "file" not in roles:
        listed = some(member.name for member in data)
        raise InvalidInput(
            f"{name!r} holds several data files: {listed}. Add one of them, with `labels` and `test`."
        )
    session.note(
        f"By their names: {', '.join(f'{member.name!r} is `{role}`' for role, member in roles.items())}."
    )
    return roles


def _split_pictures(folder: Folder, session: Session) -> dict[str, Source]:
    """Folders called `train` and `test` are a split, not two classes."""
    sides: dict[str, list[Member]] = {}
    for member in folder.members:
        found = re.search(r"(?i)(?:^|/)(train|test|val)(?:ing|id|idation)?/", member.name)
        sides.setdefault(found[1].lower() if found else "", []).append(member)
    test = "test" if "test" in sides else "val"
    if session.like or "train" not in sides or test not in sides:
        return {"file": folder}
    session.note(f"The `train` folder holds the training rows, and the `{test}` folder the test rows.")
    unused = (member for side, members in sides.items() if side not in ("train", test) for member in members)
    session.skipped += [(member.name, "outside the training and test folders") for member in unused]
    return {"file": Folder(folder.name, sides["train"]), "test": Folder(folder.name, sides[test])}
