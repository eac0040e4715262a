"""Draws any Figure record as PNG or SVG."""

import io
import warnings
from functools import lru_cache
from threading import Lock
from typing import Any, Literal

from pydantic import TypeAdapter

from attractor.records.figure import Figure

Format = Literal["png", "svg"]

# matplotlib's settings and font cache belong to the process, and it holds the GIL while it draws anyway.
_DRAWING = Lock()
_FIGURE: TypeAdapter[Figure] = TypeAdapter(Figure)
_LARGEST_KEPT = 2**18
_SAVING: dict[Format, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 3}},
    "svg": {"metadata": dict.fromkeys(["Date", "Creator", "Format", "Type"])},
}


def draw(figure: Figure, format: Format, *, narrow: bool = False) -> bytes:
    """The same figure always gives the same bytes. A `narrow` one fits a phone with its text at full size."""
    described = figure.model_dump_json()
    is_kept = len(described) <= _LARGEST_KEPT
    return _kept(described, format, narrow) if is_kept else _draw(figure, format, narrow)


@lru_cache(maxsize=128)
def _kept(described: str, format: Format, narrow: bool) -> bytes:
    return _draw(_FIGURE.validate_json(described), format, narrow)


def _draw(figure: Figure, format: Format, narrow: bool) -> bytes:
    with _DRAWING:
        # Imported here, since matplotlib would add a third of a second to the service's start.
        import matplotlib

        from attractor_api.figures import bars, boundary, heat_map, images, lines, logos, style

        width = style.NARROW if narrow else style.WIDTH
        with matplotlib.rc_context(style.SETTINGS), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            match figure.type:
                case "images":
                    drawn = images.draw(figure, width)
                case "lines":
                    drawn = lines.draw(figure, width)
                case "heat_map":
                    drawn = heat_map.draw(figure, width)
                case "logos":
                    drawn = logos.draw(figure, width)
                case "boundary":
                    drawn = boundary.draw(figure, width)
                case "bars":
                    drawn = bars.draw(figure, width)
            style.lay_out(drawn)
            file = io.BytesIO()
            drawn.savefig(file, format=format, **_SAVING[format])
            return file.getvalue()
