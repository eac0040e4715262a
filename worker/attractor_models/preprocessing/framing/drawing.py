"""Finds the drawing in a picture: its ink, without the paper, the paper's shading or stray specks."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from PIL import Image
from scipy import ndimage

from attractor.records.framing import Drawings
from attractor_models.preprocessing.framing.measures import FAINT, Measures, measure
from attractor_models.preprocessing.framing.stationery import Page, find_page, without_rules
from attractor_models.preprocessing.layout import border
from attractor_models.preprocessing.pictures import Picture, resized
from attractor_models.run import Array

_THUMBNAIL = 48  # Pixels along a thumbnail's longer side, which is enough for smooth shading.
# These three are shares of the training pictures' contrast.
_FAINTEST = 0.08  # Fainter ink is taken for blemishes of the paper.
_NOISIEST = 0.12  # A picture with more noise has been damaged, and is not a drawing on paper.
_DEEPEST = 0.35  # No shadow is taken to be deeper.
_SPECK = 0.02  # A piece with less than this share of the main piece's ink, or under three pixels, is a speck.
_MOST_PIECES = 100


@dataclass(frozen=True)
class Drawing:
    """The (height, width) `ink` in a box whose top left is at `corner` of the picture.

    For a colour picture, `colours` holds the pixels of the same box.
    """

    ink: Array
    corner: tuple[float, float]
    strength: float  # The level of its full ink.
    is_dark: bool  # Darker than its paper.
    colours: Array | None = None
    zoom: float = 1  # Pixels of `ink` for each one of the picture.

    @cached_property
    def measures(self) -> Measures:
        return measure(np.minimum(self.ink, self.strength)[None])

    @property
    def box(self) -> tuple[float, ...]:
        """Top, bottom, left and right, in the picture."""
        found, (top, left) = self.measures, self.corner
        sides = (top, found.top), (top, found.bottom), (left, found.left), (left, found.right)
        return tuple(start + float(side[0]) / self.zoom for start, side in sides)

    def centre(self, by_mass: bool) -> tuple[float, ...]:
        places = zip(self.corner, self.measures.centre(by_mass), strict=True)
        return tuple(start + float(place[0]) / self.zoom for start, place in places)


def find_drawing(picture: Picture, usual: Drawings) -> Drawing | Literal["blank", "cluttered"]:
    """The drawing, or the reason why there is none. Pixels are (height, width, channels), from 0 to 1."""
    levels = picture.pixels
    if picture.unknown is not None and picture.unknown.any():
        if picture.unknown.all():
            return "cluttered"
        edge = border(levels[None])[0][~border(picture.unknown[None])[0]]
        levels = np.where(
            picture.unknown[..., None], np.median(edge if len(edge) else levels[~picture.unknown], 0), levels
        )
    size = levels.shape[:2]
    shrink = min(1, _THUMBNAIL / max(size))
    small = resized(levels, tuple(max(2, round(side * shrink)) for side in size), Image.Resampling.BOX)
    is_known = np.ones(size, np.bool_) if picture.unknown is None else ~picture.unknown
    # A solid shape can look like a sheet of paper on a table, so sheets are sought only for line drawings.
    may_show_sheet = usual.stroke.is_shared and levels.shape[2] == 1 and min(size) > _THUMBNAIL
    if may_show_sheet and is_known.all() and (page := find_page(levels[..., 0], small[..., 0])):
        found = _on_page(page, _noise(page.ink[::8][page.is_paper[::8]]), levels, True, usual)
        if isinstance(found, Drawing):
            # If a picture is cropped to its drawing, a stroke along its edge can be mistaken for the table.
            if (np.diff(found.box)[::2] < 0.7 * np.array(size)).all() or page.is_certain:
                return found
        elif found == "blank" and page.is_certain:
            return found
    ink, is_dark = _without_background(levels, small, usual)
    page = Page(ink * is_known, is_known, (0, 0))
    return _on_page(page, _noise(border(levels[None])[0]), levels, is_dark, usual)


def _noise(paper: Array) -> float:
    """The noise's standard deviation, from the median difference between neighbouring pixels of paper."""
    return 1.05 * float(np.median(np.abs(np.diff(paper, axis=0)))) if len(paper) > 1 else 0


def _on_page(
    page: Page, noise: float, levels: Array, is_dark: bool, usual: Drawings
) -> Drawing | Literal["blank", "cluttered"]:
    ink, contrast = page.ink, usual.contrast.typical
    if noise > _NOISIEST * contrast:
        return "cluttered"
    if noise > 0.01 and min(ink.shape) > _THUMBNAIL:
        ink, noise = ndimage.gaussian_filter(ink, 0.8), noise / 2.5
    floor = max(5 * noise, _FAINTEST * contrast)
    if min(ink.shape) > _THUMBNAIL:
        ink = without_rules(ink, 0.7 * floor, page.is_paper)
    if not (is_strong := ink > max(floor, ink.max() / 4)).any():
        return "blank"
    strength = float(np.quantile(ink[is_strong], 0.9))
    if strength < _DEEPEST * contrast and min(ink.shape) > _THUMBNAIL and _is_glow(ink, is_strong):
        return "blank"
    if usual.stroke.is_shared and min(ink.shape) > _THUMBNAIL and _is_scene(np.abs(ink) / strength):
        return "cluttered"
    kept = _main_pieces(ink > max(0.8 * floor, FAINT * strength), ink)
    if isinstance(kept, str):
        return kept
    (box,) = ndimage.find_objects(kept.view(np.uint8))
    fringe = 1 + max(side.stop - side.start for side in box) // 20
    box = tuple(slice(max(0, side.start - fringe), side.stop + fringe) for side in box)
    ink = ink[box] * (ndimage.maximum_filter(kept[box], 2 * fringe + 1) & (ink[box] > 2.5 * noise))
    colours = levels[box] if levels.shape[2] > 1 else None
    corner = (page.corner[0] + box[0].start, page.corner[1] + box[1].start)
    return Drawing(ink, corner, strength, is_dark, colours)


def _without_background(levels: Array, small: Array, usual: Drawings) -> tuple[Array, bool]:
    """Each pixel's difference from the paper around it, and whether the ink is darker than the paper."""
    size, plane = levels.shape[:2], _plane(small)
    if levels.shape[2] > 1:
        return np.abs(levels - resized(plane, size, Image.Resampling.BILINEAR)).max(2), bool(
            plane.mean() > 0.5
        )
    levels, small, plane = levels[..., 0], small[..., 0], plane[..., 0]
    apart = levels - resized(plane, size, Image.Resampling.BILINEAR)
    sign = -1 if -apart.min() > apart.max() else 1
    ink, raised = sign * apart, sign * (small - plane)
    strongest = ink.max()
    if usual.stroke.is_shared and np.quantile(np.abs(border(raised[None])), 0.9) > 0.03 * strongest:
        # An opening removes whatever is narrower than its window, and so leaves shadows without the strokes.
        window = min(small.shape) // 4
        padded = ndimage.grey_opening(np.pad(raised, window, "edge"), 2 * window + 1)
        shade = ndimage.maximum_filter(padded, 3)[
            window : window + len(small), window : window + small.shape[1]
        ]
        # Anything so dark is a stroke along the edge, and not a shadow.
        shade[shade > max(0.75 * strongest, _DEEPEST * usual.contrast.typical)] = 0
        ink -= resized(shade, size, Image.Resampling.BILINEAR)
        ink -= np.median(border(ink[None]))
        plane = plane + sign * shade
    if sign < 0:  # A shadow dims the ink's contrast as it dims the paper.
        ink *= resized(plane.max() / plane.clip(plane.max() / 3 + 1e-6), size, Image.Resampling.BILINEAR)
    return ink, sign < 0


def _is_scene(shares: Array) -> bool:
    """Whether this is a photograph of a scene, in which most pixels are neither paper nor full ink.

    `shares` has each pixel's ink as a share of full ink.
    """
    marked, full = (shares > 0.15).mean(), (shares > 0.6).mean()
    return bool(marked > max(0.55, 2.5 * full))


def _is_glow(ink: Array, is_strong: Array) -> bool:
    """Whether the ink is only uneven light. That has no edges, so it hardly differs from a blurred copy."""
    around = ndimage.uniform_filter(ink, min(ink.shape) // 6)
    return bool(around[is_strong].mean() > 0.7 * ink[is_strong].mean())


def _plane(levels: Array) -> Array:
    """The paper's level in each channel: a plane fitted to the picture's border, with ink as outliers."""
    height, width = levels.shape[:2]
    places = np.dstack([np.ones((height, width)), *np.mgrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]])
    terms, edge = border(places[None])[0], border(levels[None])[0]
    slopes = np.outer([1, 0, 0], np.median(edge, 0))
    for _ in range(3):
        errors = np.abs(edge - terms @ slopes).max(1)
        near = errors <= 2.5 * np.median(errors)
        slopes += np.linalg.lstsq(terms[near], (edge - terms @ slopes)[near])[0]
    return np.asarray(places @ slopes, np.float32)


def _main_pieces(is_ink: Array, ink: Array) -> Array | Literal["blank", "cluttered"]:
    """Marks the connected component with the most ink, and those near enough to belong to it."""
    pieces, count = ndimage.label(is_ink, np.ones((3, 3)))
    masses = np.bincount(pieces[is_ink] - 1, ink[is_ink], count)
    boxes = np.array([[(side.start, side.stop) for side in box] for box in ndimage.find_objects(pieces)])
    sides, frame = boxes[..., 1] - boxes[..., 0], np.array(ink.shape)
    is_large = sides.max(1) >= max(3, frame.min() / 50)
    if not is_large.any():
        return "blank" if frame.min() > _THUMBNAIL else "cluttered"
    # A table's edge or a ruled line runs right across the picture. Drop it if there is also a sizeable piece
    # that touches no border.
    is_inside = ((boxes[..., 0] > 0) & (boxes[..., 1] < frame)).all(1) & (sides.max(1) > frame.min() / 10)
    if is_inside.any() and frame.min() > _THUMBNAIL:
        masses[(sides == frame).any(1) & (sides > 4 * sides.min(1, keepdims=True)).any(1)] = 0
    order = np.argsort(-masses)[:_MOST_PIECES]
    kept, (low, high) = np.zeros(count, np.bool_), boxes[order[0]].T
    least = min(masses[order[0]], max(_SPECK * masses[order[0]], 2.5 * ink.max()))
    for piece in np.tile(order[masses[order] >= least], 2):
        start, stop = boxes[piece].T
        if np.maximum(start - high, low - stop).max() <= 0.6 * (high - low).max():
            kept[piece], low, high = True, np.minimum(low, start), np.maximum(high, stop)
    kept |= (boxes[..., 0] >= low).all(1) & (boxes[..., 1] <= high).all(1) & (masses > 0)
    is_speckled = (~is_large).sum() > 5 and masses[~is_large].sum() > 0.08 * masses.sum()
    if masses[~kept].sum() > masses[kept].sum() / 2 or (is_speckled and frame.min() <= _THUMBNAIL):
        return "cluttered"
    return np.asarray(np.append(False, kept)[pieces])
