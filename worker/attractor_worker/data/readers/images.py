"""Picture files, alone or in folders, as the grey pictures that a person sees."""

import io
import math
import re
import warnings
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from PIL import Image, ImageColor, ImageOps

from attractor.errors import InvalidInput, TooLarge
from attractor.plan.imports import MOST_BYTES, MOST_PIXELS, check_size, within
from attractor_worker.data.arrays import Array
from attractor_worker.data.readers.base import Block, Folder, Member, Session, counted, some, unreadable
from attractor_worker.data.readers.sniff import PICTURE, refuse_placeholders

SUFFIX = re.compile(r"(?i)\.(png|jpe?g|gif|bmp|tiff?|webp|avif|p[bgpn]m|heic)$")
_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM", "AVIF")  # None of these runs another program.
_USUAL_AREA = 128 * 128
_MOST_FILE_BYTES = 2**30
_SAME_COLOUR = 40  # Of 255, in each channel: room for what JPEG does to a colour.

Image.MAX_IMAGE_PIXELS = MOST_PIXELS
warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # `within` refuses these, with a reason.


class _Picture(NamedTuple):
    grey: Image.Image
    unknown: Image.Image | None


@dataclass
class _Viewer:
    """Turns each file into a grey picture of at most `area` pixels."""

    area: int
    backdrop: int
    marker: tuple[int, ...] | None  # The colour of unknown pixels; empty for transparent.
    seen: Counter[str]

    def view(self, name: str, content: bytes) -> _Picture:
        image: Image.Image = Image.open(io.BytesIO(content), formats=_FORMATS)
        within(image.width * image.height, MOST_PIXELS, "pixels", name, "Scale it down.")
        shrink = math.sqrt(self.area / (image.width * image.height))
        if shrink < 1 and self.marker is None:
            image.draft(None, (math.ceil(2 * shrink * image.width), math.ceil(2 * shrink * image.height)))
        image.load()
        if "exif" in image.info or image.format == "TIFF":
            ImageOps.exif_transpose(image, in_place=True)
        grey, unknown = self._grey(image), self._marked(image)
        if shrink >= 1:
            return _Picture(grey, unknown)
        self.seen["large"] += 1
        shrink = math.sqrt(self.area / (grey.width * grey.height))
        size = (max(1, int(grey.width * shrink)), max(1, int(grey.height * shrink)))
        return _Picture(grey.resize(size, Image.Resampling.LANCZOS), unknown and _spread(unknown, size))

    def _grey(self, image: Image.Image) -> Image.Image:
        if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255.
            levels = np.nan_to_num(np.asarray(image, np.float32))
            full = 65535 if image.mode != "F" else 1 if levels.max() <= 1 else max(255, levels.max())
            return Image.fromarray((levels * (255 / full)).round().clip(0, 255).astype(np.uint8))
        self.seen["colour"] += image.mode not in ("1", "L", "LA") and not image.has_transparency_data
        if not image.has_transparency_data or self.marker == ():
            return image.convert("RGBA").convert("L") if image.has_transparency_data else image.convert("L")
        grey, alpha = image.convert("RGBA").convert("LA").split()
        opacity = np.asarray(alpha)
        if opacity.min() == 255:
            return grey
        self.seen["transparent"] += 1
        visible = np.asarray(grey)[opacity > opacity.max() // 2]
        if (
            not visible.size or np.ptp(visible) < _SAME_COLOUR
        ):  # One colour: the shape is in the alpha channel.
            grey = Image.new("L", image.size, 255 - self.backdrop)
        return Image.composite(grey, Image.new("L", image.size, self.backdrop), alpha)

    def _marked(self, image: Image.Image) -> Image.Image | None:
        if self.marker is None:
            return None
        pixels = np.asarray(image.convert("RGBA"), np.int16)
        opaque = pixels[..., 3] >= 128
        marked = (
            opaque & (np.abs(pixels[..., :3] - self.marker[:3]).max(2) <= _SAME_COLOUR)
            if self.marker
            else ~opaque
        )
        return Image.fromarray(marked.astype(np.uint8) * 255)


def read(folder: Folder, session: Session) -> Block:
    like, session.source = session.like, session.source or "image"
    if like and not like.shape:
        raise InvalidInput(f"{folder.name!r} holds pictures, and the rows of {like.name!r} are not images.")
    size = like.shape if like else session.options.size
    dark = like and like.scale and (like.scale[0] < like.scale[1]) == (like.border < 0.5)
    area = max(_USUAL_AREA, size[0] * size[1] if size else 0)
    viewer = _Viewer(area, 0 if dark else 255, _marker(session.options.unknown), Counter())
    found = _view_all(folder, viewer, session)
    names, labels = _classes([name for name, _ in found], session)
    pictures = [picture for (_, picture), name in zip(found, names, strict=True) if name]

    sizes = Counter(picture.grey.size[::-1] for picture in pictures)
    height, width = size or max(sizes, key=lambda each: (sizes[each], each[0] * each[1], each))
    check_size(len(pictures), height * width, 1, folder.name)
    x = np.empty((len(pictures), height, width), np.uint8)
    unknown = None if viewer.marker is None else np.empty(x.shape, np.bool_)
    for row, picture in enumerate(pictures):
        x[row] = _fitted(picture.grey, (width, height))
        if unknown is not None and picture.unknown:
            unknown[row] = _fitted_marks(picture.unknown, (width, height))
    _note_choices(viewer, len(pictures) - sizes[height, width], (height, width), session)
    return Block(
        name=folder.name,
        x=x.reshape(len(x), -1),
        labels=labels,
        names=[name for name in names if name],
        shape=(height, width),
        unknown=None if unknown is None else unknown.reshape(len(x), -1),
        pictures=True,
    )


def border(images: Array) -> Array:
    """(n, height, width) to (n, pixels): the outermost pixels of each."""
    return np.concatenate([images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]], 1)


def _view_all(folder: Folder, viewer: _Viewer, session: Session) -> list[tuple[str, _Picture]]:
    found, faults, held = [], [], 0
    for done, member in enumerate(folder.members):
        session.run.progress(done / len(folder.members), "Reading images")
        try:
            picture = _view(member, viewer)
        except TooLarge:
            raise
        except InvalidInput as fault:
            faults.append((member.name, fault))
            continue
        if picture is None:
            session.skipped.append((member.name, "not an image"))
            continue
        found.append((member.name, picture))
        held += picture.grey.width * picture.grey.height
        within(held, MOST_BYTES, "pixels or more", folder.name, "Split it.")
    if not found:
        raise faults[0][1] if faults else InvalidInput(f"{folder.name!r} holds no image and no data file.")
    if faults:
        session.skipped += [(name, str(fault)) for name, fault in faults]
        session.warn(
            f"Skipped {counted(len(faults), 'image')} that could not be read, probably from a failed "
            "download: "
            f"{some(name for name, _ in faults)}."
        )
    return found


def _view(member: Member, viewer: _Viewer) -> _Picture | None:
    chunks = member.chunks()
    content = next(chunks, b"")
    if not PICTURE.match(content):
        if not SUFFIX.search(member.name):
            return None
        refuse_placeholders(member.name, content)
        raise InvalidInput(f"{member.name!r} is not an image of a kind that is read. Save it as PNG or JPEG.")
    parts = [content]
    for chunk in chunks:
        parts.append(chunk)
        within(len(parts) * len(content), _MOST_FILE_BYTES, "bytes or more", member.name, "Scale it down.")
    try:
        return viewer.view(member.name, b"".join(parts))
    except Image.DecompressionBombError:
        raise TooLarge(
            f"{member.name!r} has far more pixels than the limit of {MOST_PIXELS:,}. Scale it down."
        ) from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, ZeroDivisionError) as error:
        raise unreadable(member.name, "an image", error) from None


def _classes(paths: list[str], session: Session) -> tuple[list[str | None], pl.Series | None]:
    """Each image's name, or None to skip it; and its class: the first folder in which paths differ."""
    parts = [path.split("/") for path in paths]
    depth = 0
    while all(len(each) > depth + 1 and each[depth] == parts[0][depth] for each in parts):
        depth += 1
    names: list[str | None] = ["/".join(each[depth:]) for each in parts]
    classes = [each[depth] if len(each) > depth + 1 else None for each in parts]
    if session.like and depth and not any(classes) and parts[0][depth - 1] in map(str, session.like.classes):
        return names, pl.Series([parts[0][depth - 1]] * len(parts))
    if (
        session.options.label == "none"
        or len(set(classes) - {None}) < 2
        or (session.like and None in classes)
    ):
        return names, None
    if not session.like:
        session.note("Each image's folder is its class. `label` set to `none` ignores the folders.")
    loose = [path for path, label in zip(paths, classes, strict=True) if not label]
    session.skipped += [(path, "outside the class folders") for path in loose]
    return [label and name for name, label in zip(names, classes, strict=True)], pl.Series(
        classes
    ).drop_nulls()


def _fitted(grey: Image.Image, size: tuple[int, int]) -> Array:
    """Scaled to fit, and centred on the colour of its own edge."""
    if grey.size != size:
        edge = int(np.median(border(np.asarray(grey)[None])))
        grey = _centred(grey.resize(_inside(grey.size, size), Image.Resampling.LANCZOS), size, edge)
    return np.frombuffer(grey.tobytes(), np.uint8).reshape(size[::-1])


def _fitted_marks(marks: Image.Image, size: tuple[int, int]) -> Array:
    return np.asarray(_centred(_spread(marks, _inside(marks.size, size)), size, 0)) > 0


def _spread(marks: Image.Image, size: tuple[int, int]) -> Image.Image:
    """A pixel that any marked one has a share in is unknown too."""
    return marks.resize(size, Image.Resampling.BICUBIC).point(lambda level: 255 * (level > 0))


def _inside(size: tuple[int, int], frame: tuple[int, int]) -> tuple[int, int]:
    ratio = min(frame[0] / size[0], frame[1] / size[1])
    return max(1, round(size[0] * ratio)), max(1, round(size[1] * ratio))


def _centred(image: Image.Image, size: tuple[int, int], level: int) -> Image.Image:
    frame = Image.new("L", size, level)
    frame.paste(image, ((size[0] - image.width) // 2, (size[1] - image.height) // 2))
    return frame


def _marker(colour: str | None) -> tuple[int, ...] | None:
    if colour is None or colour.lower() == "transparent":
        return None if colour is None else ()
    try:
        return ImageColor.getrgb(colour)
    except ValueError:
        message = f"{colour!r} is not a colour. Give one as `red` or `#ff00ff`, or `transparent`."
        raise InvalidInput(message, field="unknown") from None


def _note_choices(viewer: _Viewer, refitted: int, shape: tuple[int, int], session: Session) -> None:
    if count := viewer.seen["transparent"]:
        session.note(
            f"{counted(count, 'image')} with transparency: drawn on "
            f"{'white' if viewer.backdrop else 'black'}."
        )
    if count := viewer.seen["colour"]:
        session.note(f"{counted(count, 'image')} in colour: made grey.")
    if count := max(refitted, viewer.seen["large"]):
        why = (
            ""
            if session.like
            else " That is the most common size, within 128x128 pixels; `shape` sets another."
        )
        session.note(
            f"{counted(count, 'image')} of another size: scaled to fit "
            f"{shape[0]}x{shape[1]}.{why * (not session.options.size)}"
        )
