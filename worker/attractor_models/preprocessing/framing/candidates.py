"""The ways in which one picture could be brought to the training pictures' framing."""

from collections.abc import Iterator
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from attractor.records.dataset import Shape
from attractor.records.framing import Drawings
from attractor_models.preprocessing.framing.drawing import Drawing, find_drawing
from attractor_models.preprocessing.framing.learning import departures
from attractor_models.preprocessing.framing.measures import Measures, ink_of
from attractor_models.preprocessing.framing.rendering import Placement, render, with_usual_stroke
from attractor_models.preprocessing.pictures import Picture, place_within
from attractor_models.run import Array

_OTHER_SIZES = (0.87, 0.93, 1.07, 1.15)  # Sizes to try besides the first guess, as multiples of it.
# The lengths that a drawing may have under a mask, as multiples of its visible length.
_HIDDEN = [1.06**power - 1 for power in range(16)]


class Candidate(NamedTuple):
    """One possible framing of a picture.

    mends: the names of the corrections that were made.
    doubt: a penalty factor on its distance from the nearest stored pattern, for a less likely framing.
    trusted: if the picture may be a pattern with one side erased, the pixels to compare.
    """

    picture: Picture
    mends: frozenset[str] = frozenset()
    doubt: float = 1
    trusted: Array | None = None


def candidates(
    given: Picture, original: Picture, usual: Drawings, *, is_cue: bool
) -> Iterator[Candidate] | Literal["blank", "cluttered"]:
    """The candidates with the best guess first, or the reason that no drawing was found.

    `given` is the picture at the model's size, and `original` is the same at its full resolution.
    """
    drawing = find_drawing(original, usual)
    if isinstance(drawing, str):
        return drawing if original.unknown is None else iter([Candidate(given)])
    return _of_drawing(given, original, drawing, usual, is_cue)


def _of_drawing(
    given: Picture, original: Picture, drawing: Drawing, usual: Drawings, is_cue: bool
) -> Iterator[Candidate]:
    frame, unknown = given.size, original.unknown
    inner = place_within(original.size, frame)
    whole = Placement(min(np.divide(frame, original.size)), (0, 0), (inner[0].start, inner[1].start))
    toned, tone = render(drawing, unknown, whole, usual, frame), set()
    if drawing.colours is None and drawing.is_dark != (usual.paper[0] > 0.5):
        tone = {"polarity"}
    elif "contrast" in _departures(given, usual)[1]:
        tone = {"contrast"}
    found, faults = _departures(toned, usual)
    in_place = Candidate(toned if tone else given, frozenset(tone))
    if not faults - {"contrast"}:
        yield in_place
        return
    hidden = _hidden_sides(drawing.box, unknown)
    if any(hidden):
        yield in_place
    elif is_cue and (trusted := _part_of_a_pattern(found, usual, frame)) is not None:
        yield in_place._replace(trusted=trusted)

    restroked = drawing if any(hidden) else with_usual_stroke(drawing, usual)
    mends = tone | ({"stroke"} if restroked is not drawing else set())
    if not all(each.is_shared for each in usual.centre):
        yield Candidate(render(restroked, unknown, whole, usual, frame), frozenset(mends))
        return
    target = tuple(each.typical * side for each, side in zip(usual.centre, frame, strict=True))
    for box in _boxes(restroked.box, hidden) if any(hidden) else [restroked.box]:
        size = max((box[1] - box[0]) / frame[0], (box[3] - box[2]) / frame[1])
        if whole.scale == 1 and "size" not in faults and not any(hidden):
            scale = 1.0
        elif usual.size.is_shared:
            scale = usual.size.typical / size
        else:
            scale = float(np.clip(whole.scale, usual.size.least / size, usual.size.most / size))
        centre = (
            ((box[0] + box[1]) / 2, (box[2] + box[3]) / 2) if any(hidden) else restroked.centre(usual.by_mass)
        )
        done = frozenset(mends | {"centre"} | ({"size"} if scale != whole.scale else set()))
        for factor in (1,) if any(hidden) else (1, *_OTHER_SIZES):
            picture = render(restroked, unknown, Placement(scale * factor, centre, target), usual, frame)
            yield Candidate(
                picture,
                done if factor == 1 else done | {"size"},
                1.5 if any(hidden) else 1 if factor == 1 else 1.2,
            )


def _departures(picture: Picture, usual: Drawings) -> tuple[Measures, set[str]]:
    levels = (
        picture.pixels
        if picture.unknown is None
        else np.where(picture.unknown[..., None], np.nan, picture.pixels)
    )
    found, faults = departures(ink_of(levels[None], usual.paper), usual)
    return found, {name for name, departs in faults.items() if departs[0]}


def _hidden_sides(box: tuple[float, ...], unknown: Array | None) -> list[bool]:
    """For the top, bottom, left and right: whether the drawing may continue under unknown pixels there."""
    if unknown is None:
        return []
    top, bottom, left, right = map(round, box)
    near = 1 + max(bottom - top, right - left) // 10
    strips = (
        unknown[max(0, top - near) : top, left:right],
        unknown[bottom : bottom + near, left:right],
        unknown[top:bottom, max(0, left - near) : left],
        unknown[top:bottom, right : right + near],
    )
    return [bool(strip.any()) for strip in strips]


def _boxes(box: tuple[float, ...], hidden: list[bool]) -> Iterator[tuple[float, ...]]:
    """The boxes that the whole drawing could have. Where both ends of an axis are hidden, both grow alike."""
    top, bottom, left, right = box
    are_open = any(hidden[:2]), any(hidden[2:])
    steps = _HIDDEN[::3] if all(are_open) else _HIDDEN
    for down, across in product(*(steps if is_open else [0] for is_open in are_open)):
        growth = np.repeat([down * (bottom - top), across * (right - left)], 2) * hidden
        shares = np.repeat([max(1, sum(hidden[:2])), max(1, sum(hidden[2:]))], 2)
        yield tuple(np.add(box, growth / shares * [-1, 1, -1, 1]))


def _part_of_a_pattern(found: Measures, usual: Drawings, frame: Shape) -> Array | None:
    """If the picture could be a pattern with one side erased, the pixels outside that side. Else None.

    Such a picture has its ink within the box that the training pictures use, and leaves one side of that box
    emptier than the opposite side.
    """
    box, gaps = found.boxes[0], found.margins(usual.reach, frame)[0]
    side = int(gaps.argmax())
    if gaps.min() < -0.05 or gaps[side ^ 1] > gaps[side] - 0.05:
        return None
    places = np.indices(frame)[side // 2]
    return np.asarray(places < box[side] if side % 2 else places >= box[side])
