"""A folder of picture files, as rows of one size with their names and classes."""

from collections import Counter
from typing import cast

import numpy as np
import polars as pl

from attractor.errors import InvalidInput, TooLarge
from attractor.plan.imports import check_bytes, check_size
from attractor.records.dataset import DatasetRecord
from attractor_worker.data.readers.base import Block, Folder, Reader, counted, some
from attractor_worker.data.readers.picture import Picture, Viewer, marker_of

_USUAL_AREA = 128 * 128


def read(folder: Folder, reader: Reader) -> Block:
    like = reader.like
    if like and len(like.shape or like.pixels or ()) != 2:
        raise InvalidInput(
            f"{folder.name!r} holds pictures, and the rows of {like.name!r} are not grey images."
        )
    size = cast("tuple[int, int]", like.shape or like.pixels) if like else reader.options.size
    viewer = Viewer(
        area=max(_USUAL_AREA, size[0] * size[1] if size else 0),
        backdrop=0 if like and is_on_dark(like) else 255,
        marker=marker_of(reader.options.unknown),
    )
    found = _view_all(folder, viewer, reader)
    names, labels = _classes([name for name, _ in found], reader)
    pictures = [picture for (_, picture), name in zip(found, names, strict=True) if name]

    sizes = Counter(picture.grey.size[::-1] for picture in pictures)
    shape = size or max(sizes, key=lambda each: (sizes[each], each[0] * each[1], each))
    check_size(len(pictures), shape[0] * shape[1], 1, folder.name)
    x = np.empty((len(pictures), shape[0] * shape[1]), np.uint8)
    unknown = None if viewer.marker is None else np.empty(x.shape, np.bool_)
    for row, picture in enumerate(pictures):
        x[row] = picture.levels(shape[::-1])
        if unknown is not None:
            unknown[row] = picture.marks(shape[::-1])
    _note_choices(viewer, len(pictures) - sizes[shape], shape, reader)
    kept = [name for name in names if name]
    return Block(
        name=folder.name, x=x, labels=labels, names=kept, shape=shape, unknown=unknown, pictures=True
    )


def is_on_dark(record: DatasetRecord) -> bool:
    """Whether the edges of a set's images are dark."""
    return bool(record.scale and (record.scale[0] < record.scale[1]) == (record.border < 0.5))


def _view_all(folder: Folder, viewer: Viewer, reader: Reader) -> list[tuple[str, Picture]]:
    found, faults, held = [], [], 0
    for done, member in enumerate(folder.members):
        reader.run.progress(done / len(folder.members), "Reading images")
        try:
            picture = viewer.view(member)
        except TooLarge:
            raise
        except InvalidInput as fault:
            faults.append((member.name, fault))
            continue
        if picture is None:
            reader.skipped.append((member.name, "not an image"))
            continue
        found.append((member.name, picture))
        held += picture.grey.width * picture.grey.height
        check_bytes(held, "pixels or more", folder.name)
    if not found:
        raise faults[0][1] if faults else InvalidInput(f"{folder.name!r} holds no image and no data file.")
    if faults:
        reader.skipped += [(name, str(fault)) for name, fault in faults]
        reader.warn(
            f"Skipped {counted(len(faults), 'image')} that could not be read, probably from a failed "
            f"download: {some(name for name, _ in faults)}."
        )
    return found


def _classes(paths: list[str], reader: Reader) -> tuple[list[str | None], pl.Series | None]:
    """Each image's name, or None to skip it; and its class: the first folder in which paths differ."""
    parts = [path.split("/") for path in paths]
    depth = 0
    while all(len(each) > depth + 1 and each[depth] == parts[0][depth] for each in parts):
        depth += 1
    names: list[str | None] = ["/".join(each[depth:]) for each in parts]
    classes = [each[depth] if len(each) > depth + 1 else None for each in parts]
    if reader.like and depth and not any(classes) and parts[0][depth - 1] in map(str, reader.like.classes):
        return names, pl.Series([parts[0][depth - 1]] * len(parts))
    is_sorted = len(set(classes) - {None}) > 1 and not (reader.like and None in classes)
    if reader.options.label == "none" or not is_sorted:
        return names, None
    if not reader.like:
        reader.note("Each image's folder is its class. `label` set to `none` ignores the folders.")
    loose = [path for path, label in zip(paths, classes, strict=True) if not label]
    reader.skipped += [(path, "outside the class folders") for path in loose]
    kept = [label and name for name, label in zip(names, classes, strict=True)]
    return kept, pl.Series(classes).drop_nulls()


def _note_choices(viewer: Viewer, refitted: int, shape: tuple[int, int], reader: Reader) -> None:
    if count := viewer.seen["transparent"]:
        backdrop = "white" if viewer.backdrop else "black"
        reader.note(f"{counted(count, 'image')} with transparency: drawn on {backdrop}.")
    if count := viewer.seen["colour"]:
        reader.note(f"{counted(count, 'image')} in colour: made grey.")
    if count := max(refitted, viewer.seen["large"]):
        note = f"{counted(count, 'image')} of another size: scaled to fit {shape[0]}x{shape[1]}."
        if not (reader.like or reader.options.size):
            note += " That is the most common size, within 128x128 pixels; `shape` sets another."
        reader.note(note)
