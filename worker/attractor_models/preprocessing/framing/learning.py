"""What the training pictures have in common, and which new pictures depart from it."""

import numpy as np

from attractor.records.dataset import DatasetRecord, Shape
from attractor.records.framing import Drawings, Framing, Usual
from attractor_models.preprocessing.framing.measures import Measures, ink_of, measure
from attractor_models.preprocessing.layout import border, dark_to_light
from attractor_models.run import Array

_LEAST_SIDE = 8  # A smaller picture is a pattern of bits, in which every pixel's place matters.
_SAMPLED, _SAMPLED_VALUES = 256, 2**20
_FLAT = 0.03  # The pixels of a blank picture differ by at most this share of full scale.
_PAPER = 0.12  # A background pixel is within this share of full scale of the paper's colour.
# The middle 80% of the pictures agree on a measure if they lie within this of each other.
_SAME_SIZE, _SAME_STROKE = 0.3, 1.0  # Shares of the typical value.
_SAME_PLACE = 0.13  # A share of the frame.
# With wider strokes, as a share of its side, a drawing is a solid shape and has no stroke to correct.
_WIDEST_LINE = 0.3
_FAINTEST = 0.03  # The share of the strongest ink down to which a second, more lenient measurement counts.
_ROUGHEST = 0.25  # Pictures with a rougher border are textures. Random bits have twice this speckle.


def learn(record: DatasetRecord, x: Array) -> Framing | None:
    """The framing of the training rows, given in their stored units. None if they are not pictures."""
    if not (record.shape and record.scale and len(x)) or min(record.shape[:2]) < _LEAST_SIDE:
        return None
    blank = are_blank(x, record)
    drawn = np.flatnonzero(~blank)
    count = min(_SAMPLED, max(16, _SAMPLED_VALUES // record.features))
    sample = levels_of(x[drawn[:: len(drawn) // count + 1]], record)
    return Framing(has_blanks=bool(blank.any()), drawings=_drawings(sample, record) if len(sample) else None)


def levels_of(x: Array, record: DatasetRecord) -> Array:
    """Rows to (n, height, width, channels), from 0 for black to 1 for white."""
    assert record.shape
    dark, light = dark_to_light(record)
    levels = np.subtract(x, dark, dtype=np.float32)
    levels /= np.float32(light - dark)
    return np.asarray(levels.reshape(len(x), *record.shape[:2], record.channels))


def are_blank(x: Array, record: DatasetRecord) -> Array:
    """Whether each picture is all one colour. Its middle line is tested first, which rules out most."""
    assert record.shape and record.scale
    images = x.reshape(len(x), *record.shape[:2], record.channels)
    most = _FLAT * abs(record.scale[1] - record.scale[0])
    line = images[:, record.shape[0] // 2]
    blank: Array = ~(np.abs(np.subtract(line, line[:, :1], dtype=np.float32)) > most).any((1, 2))
    blank[blank] = (np.ptp(images[blank].astype(np.float32), (1, 2)) <= most).all(1)
    return blank


def _drawings(levels: Array, record: DatasetRecord) -> Drawings | None:
    assert record.shape and record.scale
    frame, (dark, light) = record.shape[:2], dark_to_light(record)
    paper = np.median(np.nan_to_num(border(levels)), (0, 1)).tolist()
    ink = ink_of(levels, paper)
    plain = (border(ink) <= _PAPER * abs(record.scale[1] - record.scale[0]) / (light - dark)).mean(1)
    if plain.mean() < 0.6 or (plain < 0.3).mean() > 0.1:
        return None
    found = measure(ink)
    if np.median(found.speckle) > _ROUGHEST * np.median(found.contrast):
        return None
    centres = [np.array(found.centre(by_mass)) / np.array(frame)[:, None] for by_mass in (False, True)]
    by_mass = bool(centres[1].std(1).sum() < centres[0].std(1).sum())
    size, stroke = found.size(frame), np.median(found.stroke)
    return Drawings(
        paper=paper,
        ground=_usual(found.ground),
        speckle=_usual(found.speckle),
        contrast=_usual(found.contrast),
        size=_usual(size, _SAME_SIZE * float(np.median(size))),
        stroke=_usual(found.stroke, _SAME_STROKE * stroke if stroke < _WIDEST_LINE else -1),
        centre=(_usual(centres[by_mass][0], _SAME_PLACE), _usual(centres[by_mass][1], _SAME_PLACE)),
        by_mass=by_mass,
        reach=(
            found.top.min() / frame[0],
            found.bottom.max() / frame[0],
            found.left.min() / frame[1],
            found.right.max() / frame[1],
        ),
    )


def _usual(values: Array, agreement: float = np.inf) -> Usual:
    ordered = np.sort(values).tolist()
    tenth = len(ordered) // 10
    is_shared = ordered[-1 - tenth] - ordered[tenth] <= agreement
    return Usual(least=ordered[0], typical=ordered[len(ordered) // 2], most=ordered[-1], is_shared=is_shared)


def is_unusual(values: Array, usual: Usual, slack: float) -> Array:
    """Marks values outside the usual range. That came from a sample, so it gets a margin on each side."""
    margin = (usual.most - usual.least) / 4 + slack
    return np.asarray((values < usual.least - margin) | (values > usual.most + margin))


def departures(ink: Array, usual: Drawings) -> tuple[Measures, dict[str, Array]]:
    """The measures of pictures at the model's size, and for each aspect of framing, which are unusual.

    Size and centre are confirmed by a second measurement that includes faint ink. Otherwise a dim garment
    with a bright print would seem small and off centre.
    """
    found, frame, contrast = measure(ink), ink.shape[1:], usual.contrast.typical
    is_pale = found.contrast < usual.contrast.least - 0.15 * contrast
    faults = {"contrast": is_pale | is_unusual(found.ground, usual.ground, 0.05 * contrast)}
    faults |= _misplaced(found, usual, frame)
    if (doubted := faults["size"] | faults["centre"]).any():
        again = _misplaced(measure(ink[doubted], _FAINTEST), usual, frame)
        for name in again:
            faults[name][doubted] &= again["size"] | again["centre"]
    is_odd = (found.stroke < 0.7 * usual.stroke.least) | (found.stroke > 1.5 * usual.stroke.most)
    return found, faults | {"stroke": is_odd & usual.stroke.is_shared}


def _misplaced(found: Measures, usual: Drawings, frame: Shape) -> dict[str, Array]:
    # If the training pictures are not centred, position and size carry meaning, and must not be changed.
    is_centred = all(each.is_shared for each in usual.centre)
    centres = zip(found.centre(usual.by_mass), frame, usual.centre, strict=True)
    down, across = (is_unusual(place / side, each, 0.25 / side) for place, side, each in centres)
    size = is_unusual(found.size(frame), usual.size, 1.01 / min(frame))
    return {"size": size & is_centred, "centre": (down | across) & is_centred}
