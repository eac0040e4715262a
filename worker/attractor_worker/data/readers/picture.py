"""One picture file, within the limits on its size."""

import re
import struct
import warnings
from collections.abc import Iterator

from PIL import Image

from attractor.errors import InvalidInput, TooLarge
from attractor.plan.imports import within
from attractor.records.dataset import MOST_PIXELS
from attractor_models.preprocessing.picture_files import is_picture, pictures_in
from attractor_models.preprocessing.pictures import Picture, Viewer
from attractor_worker.data.readers.base import Member, unreadable
from attractor_worker.data.readers.sniff import refuse_placeholders

# With kinds that are not read, so that such a picture is never skipped without a warning.
SUFFIX = re.compile(
    r"(?i)\.(png|jpe?g|gif|bmp|tiff?|webp|avif|p[bgpn]m|hei[cf]|jp2|jxl|tga|pcx|qoi|psd|dcm|dng)$"
)
_MOST_FILE_BYTES = 2**30
_DAMAGE = (
    OSError,
    ValueError,
    TypeError,
    SyntaxError,
    EOFError,
    RuntimeError,
    ArithmeticError,
    IndexError,
    struct.error,
)

Image.MAX_IMAGE_PIXELS = MOST_PIXELS
warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # `pictures_in` refuses these, with a reason.


def view(file: Member, viewer: Viewer) -> Iterator[Picture]:
    """Nothing for a file that neither is a picture nor is named as one."""
    if (content := _content(file)) is None:
        return
    try:
        yield from pictures_in(content, file.name, viewer, lambda: b"".join(file.chunks()))
    except Image.DecompressionBombError:
        message = f"{file.name!r} has far more pixels than the limit of {MOST_PIXELS:,}. Scale it down."
        raise TooLarge(message) from None
    except _DAMAGE as error:
        raise unreadable(file.name, "an image", error) from None


def _content(file: Member) -> bytes | None:
    chunks = file.chunks()
    content = bytearray(head := next(chunks, b""))
    if not is_picture(head):
        if not SUFFIX.search(file.name):
            return None
        refuse_placeholders(file.name, head)
        raise InvalidInput(f"{file.name!r} is not an image of a kind that is read. Save it as PNG or JPEG.")
    for chunk in chunks:
        content += chunk
        within(len(content), _MOST_FILE_BYTES, "bytes or more", file.name, "Scale it down.")
    return bytes(content)
