"""What a photo or a scan shows beside the drawing: the table under the sheet, shadows, and ruled lines."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from scipy.spatial import ConvexHull

from attractor_models.preprocessing.layout import border
from attractor_models.preprocessing.pictures import resized
from attractor_models.run import Array

# A sharp edge changes by this share of the paper's brightness within three thumbnail pixels.
_HARD_EDGE = 0.15
_SMALLEST_SHEET = 0.1  # The least share of the picture that a sheet of paper covers.
_CONVEX = 0.88  # The share of its convex hull that a sheet fills. Bold light letters fill up to 0.85.
_LONGEST_SHEET = 2.5  # A bright shape with a larger ratio of length to width is a stroke, and not a sheet.
_DARKEST_SHADOW = 0.4  # Anything below this share of the paper's brightness is not paper.
_STEEPEST = 0.15  # The largest slope of a ruled line.
_WIDEST_RULE = 0.025  # The largest width of a ruled line, as a share of its length.
_FEWEST_RULES = 3  # Fewer straight lines may be the drawing itself.
_HOUGH_PIXELS = 4000


class Page(NamedTuple):
    """The paper in a picture. `ink` and `is_paper` cover the box that starts at `corner`."""

    ink: Array
    is_paper: Array
    corner: tuple[int, int]
    # Whether the dark area is surely a table or a shadow, and not part of a drawing.
    is_certain: bool = False


class _Rule(NamedTuple):
    """A ruled line, given by the row just above it and the row just below it in each column."""

    above: Array
    below: Array
    is_long: bool  # False for a tilted line that only cuts across a corner.


def find_page(levels: Array, thumbnail: Array) -> Page | None:
    """The paper and its dark ink, if a grey picture shows a sheet's edge or a sharp shadow. Else None."""
    lit = _lit_area(thumbnail)
    if lit is None:
        return None
    # Near an edge the darker side counts as the paper, so that the edge itself is never ink.
    paper = _without_strokes(ndimage.uniform_filter(levels, 3))
    paper = ndimage.minimum_filter(paper, 5 + 2 * (max(levels.shape) // 400))
    is_paper, at_edge = paper > _DARKEST_SHADOW * paper.max(), border(lit[None]).mean()
    # The darker area surrounds the sheet, so it is a table and not a shadow, however light it is.
    if at_edge < 0.25:
        inner = ndimage.binary_erosion(lit, border_value=1).astype(np.uint8)
        is_paper &= resized(inner, levels.shape, Image.Resampling.NEAREST) > 0
    if not is_paper.any():
        return None
    (box,) = ndimage.find_objects(is_paper.view(np.uint8))
    ink = (1 - levels[box] / paper[box].clip(1e-6)) * paper.max()
    ink = (ink - np.median(ink[is_paper[box]])) * is_paper[box]
    is_certain = bool(at_edge < 0.25 or (is_paper.all() and border(paper[None]).min() > 0.5 * paper.max()))
    return Page(ink.astype(np.float32), is_paper[box], (box[0].start, box[1].start), is_certain)


def _without_strokes(levels: Array) -> Array:
    """A closing removes whatever is dark and narrower than its window."""
    reach = max(1, min(levels.shape) // 7)
    closed = ndimage.grey_closing(np.pad(levels, reach, "edge"), 2 * reach + 1)
    return np.asarray(closed[reach:-reach, reach:-reach])


def _lit_area(thumbnail: Array) -> Array | None:
    """A sheet, or the part of one that is out of the shadow, is bright, large, convex and sharp-edged."""
    paper = _without_strokes(thumbnail)
    high, low = ndimage.maximum_filter(paper, 3), ndimage.minimum_filter(paper, 3)
    if (steps := high - low).max() <= _HARD_EDGE * paper.max():
        return None
    middle = np.median((low + 0.6 * steps)[steps > steps.max() / 2])
    pieces, _ = ndimage.label(paper > middle)
    is_bright = thumbnail > middle
    points = np.argwhere(is_bright & (pieces == np.bincount(pieces[pieces > 0]).argmax()))
    if len(points) < max(9, _SMALLEST_SHEET * thumbnail.size, 0.9 * is_bright.sum()):
        return None
    narrow, wide = np.linalg.eigvalsh(np.cov(points.T))
    if wide >= _LONGEST_SHEET**2 * narrow:
        return None
    hull = Image.new("1", thumbnail.shape[::-1])
    ImageDraw.Draw(hull).polygon(points[ConvexHull(points).vertices, ::-1].ravel().tolist(), 1)
    lit = np.asarray(hull)
    return lit if len(points) >= _CONVEX * lit.sum() else None


def without_rules(ink: Array, floor: float, is_paper: Array) -> Array:
    """Erase thin straight lines that cross the whole paper. They are ruled lines, or the boxes of a form."""
    cleared, count = ink, 0
    for turn in np.asarray, np.transpose:
        if rules := _rules(turn(ink) > floor, turn(is_paper)):
            cleared, count = (
                turn(_erased(turn(cleared), rules, floor)),
                count + sum(rule.is_long for rule in rules),
            )
    if count < _FEWEST_RULES:
        return ink
    return np.pad(cleared[2:-2, 2:-2], 2)  # A rule that only grazes the edge cannot be traced.


def _rules(is_ink: Array, is_paper: Array) -> list[_Rule]:
    """The ruled lines that run from left to right."""
    height, width = is_ink.shape
    if is_ink.any(0).mean() < 0.8:
        return []
    # A Hough transform: along the right slope, the ink piles up in the fewest lines.
    down, across = np.nonzero(is_ink)
    voters = slice(None, None, len(down) // _HOUGH_PIXELS + 1)
    steps = np.arange(-(lift := int(_STEEPEST * width)), lift + 1)
    votes = [np.bincount(down[voters] + lift - step * across[voters] // width) for step in steps]
    drop = steps[np.argmax([each @ each for each in votes])] * np.arange(width) // width - lift

    def along(mask: Array) -> Array:
        lines, columns = np.nonzero(mask)
        return np.bincount(lines - drop[columns], minlength=height + 2 * lift)

    length = along(is_paper)
    covered = along(ndimage.maximum_filter1d(is_ink, 3, 0) & is_paper)
    bands, _ = ndimage.label((covered >= 0.9 * length) & (length > 0))
    return [
        _Rule(drop + band.start - 2, drop + band.stop + 1, length[band].max() > width / 2)
        for (band,) in ndimage.find_objects(bands)
        if band.stop - band.start <= 5 + _WIDEST_RULE * width
    ]


def _erased(ink: Array, rules: list[_Rule], floor: float) -> Array:
    """Erase the ruled lines. Ink stays where it is clearly darker than the line, or crosses it."""
    ink, columns = np.pad(ink, ((1, 1), (0, 0))), np.arange(ink.shape[1])
    places = [
        (1 + above + np.arange(below[0] - above[0] + 1)[:, None]).clip(0, len(ink) - 1)
        for above, below, _ in rules
    ]
    peaks = [ink[lines, columns].max(0) for lines in places]
    strengths = [np.quantile(each[each >= min(floor, each.max())], 0.6) for each in peaks]
    for lines, strength in zip(places, np.maximum(strengths, np.median(strengths)), strict=True):
        band = ink[lines, columns]
        ink[lines[1:-1], columns] = np.where(band > 1.4 * strength, band, np.minimum(band[0], band[-1]))[1:-1]
    return ink[1:-1]
