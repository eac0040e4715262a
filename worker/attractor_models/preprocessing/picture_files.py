"""The pictures in one file's bytes."""

import io
from collections.abc import Callable, Iterator
from functools import partial

import imagecodecs
from PIL import Image, ImageFile

from attractor.errors import TooLarge
from attractor.records.dataset import MOST_PIXELS
from attractor_models.preprocessing.pictures import FORMATS, Picture, Viewer
from attractor_models.run import Array

_PNG_BITS, _TIFF_BITS = 24, 258  # The place of a PNG's bit depth in its file, and the TIFF tag for the same.


def pictures_in(content: bytes, name: str, viewer: Viewer, reread: Callable[[], bytes]) -> Iterator[Picture]:
    """One, or one for each page of a TIFF stack. `reread` is called only if a picture's detail is needed."""
    image = Image.open(io.BytesIO(content), formats=FORMATS)
    for page in viewer.pages(image):
        if (pixels := image.width * image.height) > MOST_PIXELS:
            raise TooLarge(
                f"{name!r} has {pixels:,} pixels, and the limit is {MOST_PIXELS:,}. Scale it down."
            )
        picture = viewer.view(_decoded(image, content))
        is_reduced = pixels > viewer.area
        yield picture._replace(in_detail=partial(_in_detail, reread, page, viewer)) if is_reduced else picture


def _in_detail(reread: Callable[[], bytes], page: int, viewer: Viewer) -> Picture:
    image = Image.open(io.BytesIO(content := reread()), formats=FORMATS)
    image.seek(page)
    return viewer.in_detail().view(_decoded(image, content))


def _decoded(image: ImageFile.ImageFile, content: bytes) -> Image.Image | Array:
    if not _is_deep_colour(image, content):
        return image
    is_png = image.format == "PNG"
    return imagecodecs.png_decode(content) if is_png else imagecodecs.tiff_decode(content, image.tell())


def _is_deep_colour(image: ImageFile.ImageFile, content: bytes) -> bool:
    """Pillow keeps only the upper 8 bits of such a picture."""
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "PNG":
        return content[_PNG_BITS] > 8
    return image.format == "TIFF" and max(image.getexif().get(_TIFF_BITS, (8,))) > 8
