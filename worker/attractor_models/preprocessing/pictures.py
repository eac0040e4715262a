"""An image, as the grey picture that a person sees. Sizes here are Pillow's: width, then height."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageOps

from attractor.errors import InvalidInput
from attractor.records.dataset import DatasetRecord
from attractor_models.preprocessing.layout import border, is_on_dark
from attractor_models.run import Array

Size = tuple[int, int]

FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM", "AVIF")  # None of these runs another program.
_USUAL_AREA = 128 * 128
_SAME_COLOUR = 40  # Of 255, in each channel: room for what JPEG does to a colour.


class Picture(NamedTuple):
    grey: Image.Image
    unknown: Image.Image | None

    def levels(self, size: Size) -> Array:
        """(pixels,) uint8: scaled to fit, and centred on the colour of its own edge."""
        grey = self.grey
        if grey.size != size:
            edge = int(np.median(border(np.asarray(grey)[None])))
            grey = _centred(grey.resize(_inside(grey.size, size), Image.Resampling.LANCZOS), size, edge)
        return np.frombuffer(grey.tobytes(), np.uint8)

    def marks(self, size: Size) -> Array:
        """(pixels,) bool: which of those levels are unknown."""
        assert self.unknown
        marks = _centred(_spread(self.unknown, _inside(self.unknown.size, size)), size, 0)
        return np.asarray(marks).ravel() > 0


@dataclass
class Viewer:
    """Turns each image into a grey picture of at most `area` pixels, and counts what that took."""

    area: int
    backdrop: int  # The grey behind a transparent picture.
    marker: tuple[int, ...] | None  # The colour of unknown pixels; empty for transparent.
    seen: Counter[str] = field(default_factory=Counter)

    @classmethod
    def for_set(
        cls, like: DatasetRecord | None, size: tuple[int, ...] | None, unknown: str | None
    ) -> "Viewer":
        return cls(
            area=max(_USUAL_AREA, math.prod(size or (0,))),
            backdrop=0 if like and is_on_dark(like) else 255,
            marker=_marker_of(unknown),
        )

    def view(self, image: Image.Image) -> Picture:
        """It may change `image`."""
        shrink = math.sqrt(self.area / (image.width * image.height))
        if shrink < 1 and self.marker is None:  # A JPEG can be decoded at a fraction of its size.
            image.draft(None, (math.ceil(2 * shrink * image.width), math.ceil(2 * shrink * image.height)))
        ImageOps.exif_transpose(image, in_place=True)
        grey, unknown = self._grey(image), self._marked(image)
        if shrink >= 1:
            return Picture(grey, unknown)
        self.seen["large"] += 1
        shrink = math.sqrt(self.area / (grey.width * grey.height))
        size = (max(1, int(grey.width * shrink)), max(1, int(grey.height * shrink)))
        return Picture(grey.resize(size, Image.Resampling.LANCZOS), unknown and _spread(unknown, size))

    def _grey(self, image: Image.Image) -> Image.Image:
        if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips these at 255.
            levels = np.nan_to_num(np.asarray(image, np.float32))
            full = 65535 if image.mode != "F" else 1 if levels.max() <= 1 else max(255, float(levels.max()))
            return Image.fromarray((levels * (255 / full)).round().clip(0, 255).astype(np.uint8))
        if not image.has_transparency_data:
            self.seen["colour"] += image.mode not in ("1", "L")
            return image.convert("L")
        grey, alpha = image.convert("RGBA").convert("LA").split()
        opacity = np.asarray(alpha)
        if self.marker == () or opacity.min() == 255:
            return grey
        self.seen["transparent"] += 1
        visible = np.asarray(grey)[opacity > opacity.max() // 2]
        if not visible.size or np.ptp(visible) < _SAME_COLOUR:  # The shape is in the alpha channel alone.
            grey = Image.new("L", image.size, 255 - self.backdrop)
        return Image.composite(grey, Image.new("L", image.size, self.backdrop), alpha)

    def _marked(self, image: Image.Image) -> Image.Image | None:
        if self.marker is None:
            return None
        pixels = np.asarray(image.convert("RGBA"), np.int16)
        marked = pixels[..., 3] < 128
        if self.marker:
            marked = ~marked & (np.abs(pixels[..., :3] - self.marker[:3]).max(2) <= _SAME_COLOUR)
        return Image.fromarray(marked.astype(np.uint8) * 255)


def shape_of(like: DatasetRecord, name: str) -> tuple[int, int]:
    """The height and width that the pictures in `name` are brought to."""
    if len(shape := like.shape or like.pixels or ()) != 2:
        raise InvalidInput(f"{name!r} holds pictures, and the rows of {like.name!r} are not grey images.")
    return shape[0], shape[1]


def as_rows(pictures: Sequence[Picture], shape: tuple[int, int]) -> tuple[Array, Array | None]:
    """(pictures, pixels) grey levels and, if a colour marks them, which are unknown."""
    x = np.empty((len(pictures), shape[0] * shape[1]), np.uint8)
    unknown = None if pictures[0].unknown is None else np.empty(x.shape, np.bool_)
    for row, picture in enumerate(pictures):
        x[row] = picture.levels(shape[::-1])
        if unknown is not None:
            unknown[row] = picture.marks(shape[::-1])
    return x, unknown


def _marker_of(colour: str | None) -> tuple[int, ...] | None:
    if colour is None or colour.lower() == "transparent":
        return None if colour is None else ()
    try:
        return ImageColor.getrgb(colour)
    except ValueError:
        message = f"{colour!r} is not a colour. Give one as `red` or `#ff00ff`, or `transparent`."
        raise InvalidInput(message, field="unknown") from None


def _spread(marks: Image.Image, size: Size) -> Image.Image:
    """A pixel that any marked one has a share in is unknown too."""
    return marks.resize(size, Image.Resampling.BICUBIC).point(lambda level: 255 * (level > 0))


def _inside(size: Size, frame: Size) -> Size:
    ratio = min(frame[0] / size[0], frame[1] / size[1])
    return max(1, round(size[0] * ratio)), max(1, round(size[1] * ratio))


def _centred(image: Image.Image, size: Size, level: int) -> Image.Image:
    frame = Image.new("L", size, level)
    frame.paste(image, ((size[0] - image.width) // 2, (size[1] - image.height) // 2))
    return frame
