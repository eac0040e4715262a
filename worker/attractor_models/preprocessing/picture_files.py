"""The pictures in one file's bytes."""

import io
from collections.abc import Iterator

import imagecodecs
from PIL import Image, ImageFile

from attractor.errors import TooLarge
from attractor.records.dataset import MOST_PIXELS
from attractor_models.preprocessing.pictures import FORMATS, Picture, Viewer

_PNG_BITS, _TIFF_BITS = 24, 258  # The place of a PNG's bit depth in its file, and the TIFF tag for the same.


def pictures_in(content: bytes, name: str, viewer: Viewer) -> Iterator[Picture]:
    """One, or one for each page of a TIFF stack."""
    image = Image.open(io.BytesIO(content), formats=FORMATS)
    for page in viewer.pages(image):
        if (pixels := image.width * image.height) > MOST_PIXELS:
            raise TooLarge(
                f"{name!r} has {pixels:,} pixels, and the limit is {MOST_PIXELS:,}. Scale it down."
            )
        if not _is_deep_colour(image, content):
            yield viewer.view(image)
        elif image.format == "PNG":
            yield viewer.view(imagecodecs.png_decode(content))
        else:
            yield viewer.view(imagecodecs.tiff_decode(content, page))


def _is_deep_colour(image: ImageFile.ImageFile, content: bytes) -> bool:
    """Pillow keeps only the upper 8 bits of such a picture."""
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "PNG":
        return content[_PNG_BITS] > 8
    return image.format == "TIFF" and max(image.getexif().get(_TIFF_BITS, (8,))) > 8
