"""Redraws a drawing with the stroke width, background, size and position of the training pictures."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from attractor.records.dataset import Shape
from attractor.records.framing import Drawings
from attractor_models.preprocessing.framing.drawing import Drawing
from attractor_models.preprocessing.framing.measures import FAINT
from attractor_models.preprocessing.pictures import Picture, resized
from attractor_models.run import Array

_WORKING_SIDE = 160  # Pixels along a drawing's longer side while its strokes are changed.


class Placement(NamedTuple):
    """The point `source` of the picture goes to `target` in the frame. Both are (row, column)."""

    scale: float
    source: tuple[float, ...]
    target: tuple[float, ...]


def with_usual_stroke(drawing: Drawing, usual: Drawings) -> Drawing:
    """Strokes that are far thinner or thicker than the typical one are given its width."""
    found, wanted = drawing.measures, usual.stroke.typical
    stroke, side = float(found.stroke[0]), float(found.longer_side[0])
    is_usual = (usual.stroke.least + wanted) / 2 * 0.9 <= stroke <= 1.1 * max(usual.stroke.most, 1.3 * wanted)
    if is_usual or not usual.stroke.is_shared or drawing.colours is not None:
        return drawing
    size = tuple(max(1, round(length * _WORKING_SIDE / side)) for length in drawing.ink.shape)
    zoom = max(size) / max(drawing.ink.shape)
    if zoom < 1:  # A line of one pixel must survive.
        is_ink = (
            resized((drawing.ink > FAINT * drawing.strength).astype(np.float32), size, Image.Resampling.BOX)
            > 0.1
        )
    else:
        is_ink = resized(drawing.ink, size, Image.Resampling.BICUBIC) > 1.3 * FAINT * drawing.strength
    found = replace(drawing, ink=is_ink.astype(np.float32), strength=1).measures
    # The growth on each side solves (width + 2 growth) / (side + 2 growth) = wanted.
    growth = float(wanted * found.longer_side[0] - found.stroke_width[0]) / (2 - 2 * wanted)
    growth = max(growth, -0.25 * float(found.stroke_width[0]))  # Thinning further would break strokes.
    margin = max(0, math.ceil(growth)) + 1
    is_ink = np.pad(is_ink, margin)
    if growth > 0:
        depth = growth + 1 - ndimage.distance_transform_edt(~is_ink)
    else:
        depth = growth + ndimage.distance_transform_edt(is_ink)
    corner = (drawing.corner[0] - margin / zoom, drawing.corner[1] - margin / zoom)
    return replace(
        drawing, ink=(depth.clip(0, 1) * drawing.strength).astype(np.float32), corner=corner, zoom=zoom
    )


def render(
    drawing: Drawing, unknown: Array | None, placement: Placement, usual: Drawings, frame: Shape
) -> Picture:
    """The drawing in the frame, as (height, width, channels) levels from 0 to 1.

    `unknown` is the mask of the picture that the drawing came from, and is moved with it.
    """
    paper, contrast = np.array(usual.paper, np.float32), usual.contrast

    def placed(values: Array) -> Array:
        return _placed(values, drawing.corner, drawing.zoom, placement, frame)

    if drawing.colours is None:
        is_usual = (
            contrast.least <= drawing.ink.max() <= contrast.most and not contrast.least > 0.9 * contrast.most
        )
        ink = drawing.ink if is_usual else np.minimum(drawing.ink / drawing.strength, 1) * contrast.typical
        levels = paper + (-1 if paper[0] > 0.5 else 1) * placed(ink).clip(0, contrast.most)[..., None]
    else:
        opacity = np.minimum(drawing.ink / (FAINT * drawing.strength), 1)
        apart = (drawing.colours - paper) * opacity[..., None]
        levels = paper + np.dstack([placed(apart[..., channel]) for channel in range(3)])
    if unknown is not None:
        unknown = _placed(unknown, (0, 0), 1, placement, frame) > 0.1
    return Picture(levels.clip(0, 1), unknown)


def _placed(
    values: Array, corner: tuple[float, float], zoom: float, placement: Placement, frame: Shape
) -> Array:
    scale, source, target = placement
    step = zoom / scale  # Pixels of `values` for each one of the frame.
    top, left = ((source[axis] - corner[axis]) * zoom - target[axis] * step for axis in (0, 1))
    if step == 1:  # A move by whole pixels blurs nothing.
        top, left = round(top), round(left)
    bottom, right = top + frame[0] * step, left + frame[1] * step
    y, x = math.floor(top), math.floor(left)
    image = Image.fromarray(values.astype(np.float32)).crop((x, y, math.ceil(right), math.ceil(bottom)))
    box = (left - x, top - y, right - x, bottom - y)
    return np.asarray(image.resize((frame[1], frame[0]), Image.Resampling.LANCZOS, box, reducing_gap=3))
