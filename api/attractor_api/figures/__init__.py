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


def draw(figure: Figure, format: Format) -> bytes:
    """The same figure always gives the same bytes."""
    described = figure.model_dump_json()
    return _kept(described, format) if len(described) <= _LARGEST_KEPT else _draw(figure, format)


@lru_cache(maxsize=128)
def _kept(described: str, format: Format) -> bytes:
    return _draw(_FIGURE.validate_json(described), format)


def _draw(figure: Figure, format: Format) -> bytes:
    with _DRAWING:
        # Imported here, since matplotlib would add a third of a second to the service's start.
        import matplotlib

        from attractor_api.figures import bars, boundary, heat_map, images, lines, logos, style

        with matplotlib.rc_context(style.SETTINGS), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            match figure.type:
                case "images":
                    drawn = images.draw(figure)
                case "lines":
                    drawn = lines.draw(figure)
                case "heat_map":
                    drawn = heat_map.draw(figure)
                case "logos":
                    drawn = logos.draw(figure)
                case "boundary":
                    drawn = boundary.draw(figure)
                case "bars":
                    drawn = bars.draw(figure)
            file = io.BytesIO()
            drawn.savefig(file, format=format, **_SAVING[format])
            return file.getvalue()
