"""The pictures in one file's bytes."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import imagecodecs
import numpy as np
from PIL import Image, ImageFile, TiffImagePlugin, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from attractor.errors import TooLarge
from attractor.records.dataset import MOST_PIXELS
from attractor_models.preprocessing.pictures import FORMATS, Picture, Viewer
from attractor_models.run import Array

_PNG_BITS = 24  # The place of a PNG's bit depth in its file.
_PLANES = 2  # The planar configuration of a TIFF that holds one channel after another.
_MOST_CHANNELS = 4

type _Page = tuple[int, Callable[[], Image.Image | Array]]  # How many pixels it has, and what decodes them.


def is_picture(head: bytes) -> bool:
    """Whether a file that starts so is a picture, whole or not."""
    Image.init()
    kinds = [kind for kind in FORMATS if (accepts := Image.OPEN[kind][1]) and accepts(head[:16])]
    if kinds not in (["BMP"], ["PPM"]):
        return bool(kinds)
    try:  # Pillow knows these by two letters, with which a table may start too: `BMI` or `P1`.
        Image.open(io.BytesIO(head), formats=kinds)
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False
    return True


def pictures_in(content: bytes, name: str, viewer: Viewer, reread: Callable[[], bytes]) -> Iterator[Picture]:
    """One, or one for each page of a TIFF stack. `reread` is called only if a picture's detail is needed."""
    for page, (pixels, decode) in enumerate(_pages(content, viewer)):
        if pixels > MOST_PIXELS:
            raise TooLarge(
                f"{name!r} has {pixels:,} pixels, and the limit is {MOST_PIXELS:,}. Scale it down."
            )
        picture = viewer.view(decode())
        is_reduced = pixels > viewer.area
        yield picture._replace(in_detail=partial(_in_detail, reread, page, viewer)) if is_reduced else picture


def _in_detail(reread: Callable[[], bytes], page: int, viewer: Viewer) -> Picture:
    viewer = viewer.in_detail()
    _, decode = next(islice(_pages(reread(), viewer), page, None))
    return viewer.view(decode())


def _pages(content: bytes, viewer: Viewer) -> Iterator[_Page]:
    try:
        image = Image.open(io.BytesIO(content), formats=FORMATS)
    except UnidentifiedImageError:
        if not content.startswith(tuple(TiffImagePlugin.PREFIXES)):
            raise
        yield from _floating_point_pages(content)
        return
    for _ in viewer.pages(image):
        yield image.width * image.height, partial(_decoded, image, content)


def _floating_point_pages(content: bytes) -> Iterator[_Page]:
    """Pillow reads the tags of any TIFF, but floating-point pixels only if they are grey and have 32 bits."""
    stream, starts = io.BytesIO(content), set[int]()
    tags = TiffImagePlugin.ImageFileDirectory_v2(content[: 16 if b"+" in content[2:4] else 8])
    while not starts or (tags.next and tags.next not in starts):
        starts.add(start := tags.next)
        stream.seek(start)
        tags.load(stream)
        sizes = [tags.get(tag, 1) for tag in (Tag.ImageWidth, Tag.ImageLength, Tag.SamplesPerPixel)]
        if Tag.SampleFormat not in tags or set(map(type, sizes)) != {int} or sizes[2] > _MOST_CHANNELS:
            raise ValueError("its pixels are of a kind that is not read")
        is_planar = tags.get(Tag.PlanarConfiguration) == _PLANES
        yield sizes[0] * sizes[1], partial(_tiff_page, content, len(starts) - 1, is_planar)


def _tiff_page(content: bytes, page: int, is_planar: bool) -> Array:
    pixels: Array = imagecodecs.tiff_decode(content, page)
    return np.moveaxis(pixels, 0, 2) if is_planar and pixels.ndim == 3 else pixels


def _decoded(image: ImageFile.ImageFile, content: bytes) -> Image.Image | Array:
    """Pillow keeps only 8 bits of a colour, so a picture that has more is decoded as an array."""
    if image.mode not in ("RGB", "RGBA"):
        return image
    if image.format == "PNG" and content[_PNG_BITS] > 8:
        return imagecodecs.png_decode(content)
    if image.format == "TIFF" and max((tags := image.getexif()).get(Tag.BitsPerSample, (8,))) > 8:
        return _tiff_page(content, image.tell(), tags.get(Tag.PlanarConfiguration) == _PLANES)
    if image.format == "PPM" and isinstance(args := image.tile[0].args, tuple) and args[1] > 255:
        # The same values are a grey picture of three times the width.
        header = f"P{int(content[1:2]) - 1} {3 * image.width} {image.height} {args[1]} ".encode()
        grey = Image.open(io.BytesIO(header + content[image.tile[0].offset :]), formats=["PPM"])
        return np.asarray(grey).astype(np.uint16).reshape(image.height, image.width, 3)
    return image
