"""An image, as the picture that a person sees. Its pixels are (height, width), or (height, width, 3)."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageOps

from attractor.display.words import counted
from attractor.errors import InvalidInput
from attractor.records.dataset import DatasetRecord, Shape
from attractor.specs.imports import Reading
from attractor_models.preprocessing import colours
from attractor_models.preprocessing.examples import Examples, Log
from attractor_models.preprocessing.layout import border, is_on_dark
from attractor_models.run import Array

FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM", "AVIF")  # None of these runs another program.
_USUAL_AREA, _DETAILED_AREA = 128 * 128, 1024 * 1024
_SAME_COLOUR = 40  # Of 255, in each channel: room for what JPEG does to a colour.
_SUBFILE_TYPE, _THUMBNAIL = 254, 1  # A TIFF tag, and its bit for a reduced copy of another page.


class Picture(NamedTuple):
    """The pixels are bytes, unless the picture has over 8 bits."""

    pixels: Array
    unknown: Array | None = None  # (height, width) bool.
    in_detail: "Callable[[], Picture] | None" = None  # Reads a picture that was scaled down again.

    @property
    def size(self) -> Shape:
        return self.pixels.shape[:2]

    def resized(self, size: Shape) -> "Picture":
        """A pixel that any unknown one has a share in is unknown too."""
        if self.unknown is None:
            return Picture(resized(self.pixels, size))
        marks = resized(self.unknown * np.uint8(255), size, Image.Resampling.BICUBIC) > 0
        return Picture(resized(self.pixels, size), marks)

    def fitted(self, size: Shape) -> "Picture":
        """Scaled to fit, and centred on the colour of its own edge."""
        if self.size == size:
            return self
        place = place_within(self.size, size)
        inner = self.resized(tuple(side.stop - side.start for side in place))
        edge = np.median(border(self.pixels[None])[0], 0)
        pixels, unknown = np.full(size + edge.shape, edge, self.pixels.dtype), np.zeros(size, np.bool_)
        pixels[place] = inner.pixels
        unknown[place] = False if inner.unknown is None else inner.unknown
        return Picture(pixels, None if inner.unknown is None else unknown)


@dataclass
class Viewer:
    """Turns each image into pictures of at most `area` pixels, and counts what that took."""

    area: int
    backdrop: int  # The grey behind a transparent picture.
    marker: tuple[int, ...] | None  # The colour of unknown pixels; empty for transparent.
    keeps_colour: bool
    seen: Counter[str] = field(default_factory=Counter)

    @classmethod
    def for_set(cls, like: DatasetRecord | None, shape: Shape | None, options: Reading) -> "Viewer":
        return cls(
            area=max(_USUAL_AREA, math.prod(shape[:2]) if shape else 0),
            backdrop=0 if like and is_on_dark(like) else 255,
            marker=_marker_of(options.unknown),
            keeps_colour=len(shape or ()) == 3 if like else options.colour is not False,
        )

    def in_detail(self) -> "Viewer":
        """For finding a small drawing in a large picture."""
        return replace(self, area=max(self.area, _DETAILED_AREA), seen=Counter())

    def pages(self, image: Image.Image) -> Iterator[int]:
        """Turns to each page of a TIFF stack. Of an animation, only the first frame is a picture."""
        if image.format != "TIFF":
            self.seen["animated"] += getattr(image, "is_animated", False)
            yield 0
            return
        for page in range(getattr(image, "n_frames", 1)):
            image.seek(page)
            if not page or not image.getexif().get(_SUBFILE_TYPE, 0) & _THUMBNAIL:
                yield page

    def view(self, image: Image.Image | Array) -> Picture:
        """It may change `image`. An array is a picture of over 8 bits, which Pillow cannot hold in colour."""
        picture = self._deep(image) if isinstance(image, np.ndarray) else self._upright(image)
        if (shrink := math.sqrt(self.area / math.prod(picture.size))) >= 1:
            return picture
        self.seen["large"] += 1
        return picture.resized(tuple(max(1, int(side * shrink)) for side in picture.size))

    def _upright(self, image: Image.Image) -> Picture:
        shrink = math.sqrt(self.area / (image.width * image.height))
        if shrink < 1 and self.marker is None:  # A JPEG can be decoded at a fraction of its size.
            image.draft(None, (math.ceil(2 * shrink * image.width), math.ceil(2 * shrink * image.height)))
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            return self._deep(np.asarray(image))
        return Picture(np.asarray(self._opaque(image)), self._marked(image))

    def _deep(self, pixels: Array) -> Picture:
        """The levels stay as they are. Colours cannot mark such a picture's unknown pixels."""
        pixels = np.nan_to_num(
            pixels.astype(np.uint16 if pixels.dtype.kind == "u" and pixels.itemsize < 4 else np.float32)
        )
        if pixels.ndim == 3:
            has_colour = pixels.shape[2] > 2 and colours.has_colour(pixels[..., :3])
            self.seen["colour"] += has_colour
            pixels = pixels[..., :3] if has_colour else pixels[..., 0]
            pixels = colours.grey(pixels) if has_colour and not self.keeps_colour else pixels
        return Picture(pixels, None if self.marker is None else np.zeros(pixels.shape[:2], np.bool_))

    def _opaque(self, image: Image.Image) -> Image.Image:
        if not image.has_transparency_data:
            return image.convert("L") if image.mode in ("1", "L") else self._toned(image.convert("RGB"))
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
        if self.marker == () or (opacity := np.asarray(alpha)).min() == 255:
            return self._toned(image.convert("RGB"), np.asarray(alpha) > 127)
        self.seen["transparent"] += 1
        solid = opacity > opacity.max() // 2
        front = self._toned(image.convert("RGB"), solid)
        if front.mode == "L" and (not solid.any() or np.ptp(np.asarray(front)[solid]) < _SAME_COLOUR):
            front = Image.new(
                "L", image.size, 255 - self.backdrop
            )  # The shape is in the alpha channel alone.
        return Image.composite(
            front, Image.new(front.mode, image.size, "white" if self.backdrop else 0), alpha
        )

    def _toned(self, image: Image.Image, visible: Array | None = None) -> Image.Image:
        """Many files have three channels and no colour."""
        pixels = np.asarray(image)
        has_colour = colours.has_colour(pixels if visible is None else pixels[visible])
        self.seen["colour"] += has_colour
        return image if has_colour and self.keeps_colour else image.convert("L")

    def _marked(self, image: Image.Image) -> Array | None:
        if self.marker is None:
            return None
        pixels = np.asarray(image.convert("RGBA"), np.int16)
        marked: Array = pixels[..., 3] < 128
        if self.marker:
            marked = ~marked & (np.abs(pixels[..., :3] - self.marker[:3]).max(2) <= _SAME_COLOUR)
        return marked

    def note_choices(self, log: Log) -> None:
        if count := self.seen["transparent"]:
            backdrop = "white" if self.backdrop else "black"
            log.note(f"Put {counted(count, 'image')} with transparency on {backdrop}.")
        if count := self.seen["animated"]:
            log.note(f"Read only the first frame of {counted(count, 'image')} with several frames.")
        if (count := self.seen["colour"]) and not self.keeps_colour:
            log.note(f"Converted {counted(count, 'colour image')} to grey.")
        elif count and not log.like:
            log.note(
                f"Kept the colour of {counted(count, 'image')}. Set `colour` to false to convert to grey."
            )


def shape_of(like: DatasetRecord, name: str) -> Shape:
    """The shape that the pictures in `name` are brought to."""
    shape = like.shape or like.pixels or ()
    if len(shape) < 2 or shape[2:] not in ((), (3,)):
        raise InvalidInput(f"{name!r} holds pictures, and the rows of {like.name!r} are not images.")
    return shape


def as_rows(name: str, pictures: Sequence[Picture], shape: Shape, log: Log) -> Examples:
    """One row for each picture, all on one scale."""
    deep = [picture.pixels for picture in pictures if picture.pixels.dtype != np.uint8]
    dtype = np.result_type(np.uint8, *{pixels.dtype for pixels in deep})
    white = _white(deep, log) if deep else 255.0
    x = np.empty((len(pictures), shape[0], shape[1], math.prod(shape[2:])), dtype)
    unknown = None if pictures[0].unknown is None else np.empty(x.shape, np.bool_)
    for row, picture in enumerate(pictures):
        pixels, marks, _ = picture.fitted(shape[:2])
        if deep and pixels.dtype == np.uint8:
            pixels = pixels * (white / 255) + 0.5 * (dtype.kind == "u")
        x[row] = np.atleast_3d(pixels)
        if unknown is not None and marks is not None:
            unknown[row] = marks[..., None]
    if 0 < len(deep) < len(pictures):
        log.note(f"Among pictures of over 8 bits, those of 8 bits were stretched to run from 0 to {white:g}.")
    marked = None if unknown is None else unknown.reshape(len(x), -1)
    white = 1 if not deep and x.max() == 1 else white  # Masks are often saved as 0 and 1.
    rows = Examples(
        name=name, x=x.reshape(len(x), -1), shape=shape, unknown=marked, pictures=True, white=white
    )
    if log.like and any(picture.size != shape[:2] or picture.in_detail for picture in pictures):
        rows.originals = partial(_original, pictures, white)
    return rows


def _original(pictures: Sequence[Picture], white: float, row: int) -> tuple[Array, Array | None]:
    picture = pictures[row]
    pixels, unknown, _ = picture.in_detail() if picture.in_detail else picture
    return pixels / np.float32(255 if pixels.dtype == np.uint8 and white > 1 else white), unknown


def _white(deep: Sequence[Array], log: Log) -> float:
    """New pictures of over 8 bits are on the scale of the training pictures, if those had over 8 bits too."""
    like, given = log.like, log.options.scale
    if like and like.scale and (like.white or max(like.scale) > 255):
        return like.white or max(like.scale)
    if like and given:
        return max(given)
    white = colours.white_of(max(float(pixels.max()) for pixels in deep))
    if like:
        log.note(
            f"In the pictures of over 8 bits, {white:g} was taken for white. Set `scale` if they have "
            "another range."
        )
    else:
        log.note(f"Kept every level of {counted(len(deep), 'image')} of over 8 bits.")
    return white


def resized(pixels: Array, size: Shape, how: Image.Resampling = Image.Resampling.LANCZOS) -> Array:
    if pixels.dtype == np.uint8:
        return np.asarray(Image.fromarray(pixels).resize((size[1], size[0]), how))
    if pixels.ndim == 3:
        return np.dstack([resized(channel, size, how) for channel in pixels.transpose(2, 0, 1)])
    values = np.asarray(Image.fromarray(pixels.astype(np.float32)).resize((size[1], size[0]), how))
    values = values.clip(pixels.min(), pixels.max())  # The filter overshoots at an edge.
    return (values if pixels.dtype.kind == "f" else values.round()).astype(pixels.dtype)


def place_within(size: Shape, frame: Shape) -> tuple[slice, ...]:
    """The lines and columns of the frame that a picture covers, once it is scaled to fit and centred."""
    ratio = min(frame[0] / size[0], frame[1] / size[1])
    sides = (max(1, round(side * ratio)) for side in size)
    return tuple(
        slice((whole - side) // 2, (whole + side) // 2) for side, whole in zip(sides, frame, strict=True)
    )


def _marker_of(colour: str | None) -> tuple[int, ...] | None:
    if colour is None or colour.lower() == "transparent":
        return None if colour is None else ()
    try:
        return ImageColor.getrgb(colour)
    except ValueError:
        message = f"{colour!r} is not a colour. Give one as `red` or `#ff00ff`, or `transparent`."
        raise InvalidInput(message, field="unknown") from None
