"""A folder of picture files, as rows of one size with their names and classes."""

import math
from collections import Counter

import polars as pl

from attractor.display.words import counted, some
from attractor.errors import InvalidInput, TooLarge
from attractor.plan.imports import check_bytes, check_size
from attractor.records.dataset import Shape
from attractor_models.preprocessing.pictures import Picture, Viewer, as_rows, shape_of
from attractor_worker.data.readers.base import Block, Folder, Reader
from attractor_worker.data.readers.picture import SUFFIX, view


def read(folder: Folder, reader: Reader) -> Block:
    like = reader.like
    size = shape_of(like, folder.name) if like else reader.options.size
    viewer = Viewer.for_set(like, size, reader.options)
    found = _view_all(folder, viewer, reader)
    names, labels = _classes([name for name, _ in found], reader)
    pictures = [picture for (_, picture), name in zip(found, names, strict=True) if name]

    sizes = Counter(picture.size for picture in pictures)
    shape = size or max(sizes, key=lambda each: (sizes[each], each[0] * each[1], each))
    if not like:
        has_colour = reader.options.colour or any(picture.pixels.ndim == 3 for picture in pictures)
        shape = (*shape[:2], 3) if has_colour else shape
    check_size(len(pictures), math.prod(shape), max(each.pixels.itemsize for each in pictures), folder.name)
    viewer.note_choices(reader)
    _note_sizes(max(len(pictures) - sizes[shape[:2]], viewer.seen["large"]), shape, reader)
    rows = as_rows(folder.name, pictures, shape, reader)
    rows.labels = labels
    return Block(**vars(rows), names=[name for name in names if name])


def _view_all(folder: Folder, viewer: Viewer, reader: Reader) -> list[tuple[str, Picture]]:
    found, faults, held = [], [], 0
    for done, member in enumerate(folder.members):
        reader.run.progress(done / len(folder.members), "Reading images")
        pages = []
        try:
            for picture in view(member, viewer):
                pages.append(picture)
                held += picture.pixels.nbytes
                check_bytes(held, "bytes of pixels or more", folder.name)
        except TooLarge:
            raise
        except InvalidInput as fault:
            faults.append((member.name, fault))
            continue
        if not pages:
            reader.skipped.append((member.name, "not an image"))
        found += [(_page_name(member.name, at, len(pages)), picture) for at, picture in enumerate(pages, 1)]
    if not found:
        raise faults[0][1] if faults else InvalidInput(f"{folder.name!r} holds no image and no data file.")
    if faults:
        reader.skipped += [(name, str(fault)) for name, fault in faults]
        reader.warn(
            f"Skipped {counted(len(faults), 'image')} that could not be read: "
            f"{some(name for name, _ in faults)}. {faults[0][1]}"
        )
    return found


def _page_name(name: str, page: int, pages: int) -> str:
    """`stack.tif` holds `stack page 1.tif` and so on."""
    stem = SUFFIX.sub("", name)
    return f"{stem} page {page:0{len(str(pages))}}{name[len(stem) :]}" if pages > 1 else name


def _classes(paths: list[str], reader: Reader) -> tuple[list[str | None], pl.Series | None]:
    """Returns each image's name, or None to skip it, and its class.

    The class is the first folder in which the images' paths differ.
    """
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
        reader.note("Each image's folder is its class. Set `label` to `none` to ignore the folders.")
        _warn_of_inner_classes(
            {tuple(each[depth : depth + 2]) for each in parts if len(each) > depth + 2}, reader
        )
    loose = [path for path, label in zip(paths, classes, strict=True) if not label]
    reader.skipped += [(path, "outside the class folders") for path in loose]
    kept = [label and name for name, label in zip(names, classes, strict=True)]
    return kept, pl.Series(classes).drop_nulls()


def _warn_of_inner_classes(folders: set[tuple[str, ...]], reader: Reader) -> None:
    """Folders that all hold the same folders may be splits, under names that are not known as such."""
    outer, inner = (sorted({pair[level] for pair in folders}) for level in (0, 1))
    if min(len(outer), len(inner)) > 1 and len(folders) == len(outer) * len(inner):
        reader.warn(
            f"The classes {some(outer)} each hold the folders {some(inner)}. If those are the real classes, "
            "add one of the outer folders, and give another as `test`."
        )


def _note_sizes(count: int, shape: Shape, reader: Reader) -> None:
    if count:
        note = f"Scaled {counted(count, 'image')} of another size to fit {shape[0]}x{shape[1]}."
        if not (reader.like or reader.options.size):
            note += " That is the most common size, limited to 128x128 pixels. Set `shape` for another size."
        reader.note(note)
