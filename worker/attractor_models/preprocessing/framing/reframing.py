"""Brings new pictures to the framing of the training pictures: polarity, contrast, size, centre and stroke.

A picture that already has that framing is left exactly as it is.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
from PIL import Image

from attractor.display.words import counted
from attractor.records.framing import Drawings
from attractor_models.accel.threads import slices
from attractor_models.preprocessing import layout
from attractor_models.preprocessing.conform import Conversion, check_polarity
from attractor_models.preprocessing.examples import Examples, Log
from attractor_models.preprocessing.framing.candidates import Candidate, candidates
from attractor_models.preprocessing.framing.learning import are_blank, departures, levels_of
from attractor_models.preprocessing.framing.measures import ink_of
from attractor_models.preprocessing.pictures import Picture, place_within, resized
from attractor_models.run import Array, Run

SHOWN = 12
_VALUES = 2**17  # Values that are measured at a time.
_MENDS = {
    "polarity": "dark and light were swapped",
    "contrast": "the background and contrast were corrected",
    "size": "the drawing was scaled",
    "centre": "the drawing was centred",
    "stroke": "the stroke width was changed",
    "move": "a stored pattern fitted far better once the picture was moved by a few pixels",
}


class Judge(Protocol):
    """A memory can tell which framing of a cue is right, by how well each fits a stored pattern."""

    def settled(self, rows: Array) -> Array:
        """Marks the rows that already match a stored pattern closely, and so need no reframing."""

    def best(self, given: Picture, others: list[Candidate]) -> Candidate: ...


@dataclass
class Reframed:
    """What `reframe` did.

    mends: the corrections that were made to each changed row.
    given: the first few changed rows as they were before, to show beside the results.
    cluttered: the rows in which no single drawing was found.
    """

    conversion: Conversion
    blank: Array
    mends: dict[int, frozenset[str]] = field(default_factory=dict)
    given: list[Array] = field(default_factory=list)
    cluttered: list[int] = field(default_factory=list)


def reframe(
    rows: Examples,
    conversion: Conversion,
    log: Log,
    run: Run,
    *,
    are_cues: bool = False,
    judge: Judge | None = None,
) -> Reframed:
    """Replaces the values of `rows`, which must already have the model's size and coding."""
    like, count = conversion.like, len(rows.x)
    done, framing = Reframed(conversion, np.zeros(count, np.bool_)), like.framing
    usual = framing.drawings if framing and log.options.frame is not False else None
    if framing and not framing.has_blanks:
        done.blank = are_blank(rows.known_values, like)
    departs = _departing(rows, conversion, usual) if usual else np.zeros(count, np.bool_)
    looks_closer = departs if rows.originals else departs & ~done.blank  # Scaling can lose a thin line.
    may_move = bool(judge and rows.pictures and log.options.frame is not False)
    chosen = np.flatnonzero(looks_closer | (may_move & ~done.blank))
    if judge and len(chosen):
        chosen = chosen[~judge.settled(chosen)]
    for at, row in enumerate(chosen.tolist()):
        run.progress(at / len(chosen), "Framing pictures")
        given = _given(rows, row, conversion)
        found: Iterator[Candidate] = iter(())
        if usual and departs[row]:
            offered = candidates(given, _original(rows, row, given, conversion), usual, is_cue=are_cues)
            done.blank[row] = offered == "blank" and not (framing and framing.has_blanks)
            if offered == "blank":
                offered = iter([Candidate(_blank_paper(given, usual), frozenset({"contrast"}))])
            elif offered == "cluttered":
                offered = iter([Candidate(given)])
                # A cue, or a row that was not a picture file, may be a damaged pattern, which needs no
                # warning.
                if rows.originals and not are_cues:
                    done.cluttered.append(row)
            found = offered
        best = judge.best(given, list(found)) if judge and not done.blank[row] else next(found)
        if best.mends and not done.blank[row]:
            _adopt(rows, row, best, done)
    _report(done, rows, log)
    return done


def _departing(rows: Examples, conversion: Conversion, usual: Drawings) -> Array:
    like, x, parts = conversion.like, rows.known_values, []
    assert like.shape
    frame = like.shape[:2]
    for part in slices(len(x), max(1, _VALUES // like.features)):
        found, faults = departures(ink_of(levels_of(x[part], like), usual.paper), usual)
        departs = np.logical_or.reduce(list(faults.values()))
        # For a masked picture, it is enough that its visible ink lies where ink usually does.
        if x.dtype.kind == "f":
            is_within = (found.margins(usual.reach, frame) > -0.05).all(1) & ~faults["contrast"]
            departs &= ~(np.isnan(x[part]).any(1) & (is_within | (found.contrast == 0)))
        # Noise all over is damage, which the model itself should undo. More is allowed if the background is
        # not the usual one, since real paper has its own grain.
        allowed = np.where(found.ground > 0.2, 0.12, 0.04) * usual.contrast.typical
        is_noisy = (found.speckle > usual.speckle.most + allowed) & (found.grain > 0.75 * allowed)
        parts.append(departs & ~is_noisy)
    return np.concatenate(parts)


def _given(rows: Examples, row: int, conversion: Conversion) -> Picture:
    levels = levels_of(rows.x[row : row + 1], conversion.like)[0]
    unknown = (
        np.isnan(levels)
        if rows.unknown is None
        else np.isnan(levels) | rows.unknown[row].reshape(levels.shape)
    )
    return Picture(np.nan_to_num(levels), unknown.any(2) if unknown.any() else None)


def _original(rows: Examples, row: int, given: Picture, conversion: Conversion) -> Picture:
    """The picture at its full resolution, transposed and inverted as the row was."""
    if not rows.originals:
        return given
    levels, unknown = rows.originals(row)
    levels = np.broadcast_to(np.atleast_3d(levels), (*levels.shape[:2], conversion.like.channels))
    if conversion.transposed:
        levels, unknown = levels.swapaxes(0, 1), None if unknown is None else unknown.T
    if given.unknown is None:
        unknown = None
    elif unknown is None or not unknown.any():  # The mask was given separately, at the model's size.
        marks = given.unknown[place_within(levels.shape[:2], given.size)].astype(np.uint8)
        unknown = resized(marks, levels.shape[:2], Image.Resampling.NEAREST) > 0
    return Picture(1 - levels if np.any(conversion.inverted) else levels, unknown)


def _blank_paper(given: Picture, usual: Drawings) -> Picture:
    return Picture(np.broadcast_to(np.array(usual.paper, np.float32), given.pixels.shape))


def _adopt(rows: Examples, row: int, best: Candidate, done: Reframed) -> None:
    like = done.conversion.like
    if not done.mends:  # The arrays may be the user's own.
        rows.x, rows.unknown = np.array(rows.x), None if rows.unknown is None else np.array(rows.unknown)
    if len(done.given) < SHOWN:
        done.given.append(rows.x[row].copy())
    done.mends[row] = best.mends
    dark, light = layout.dark_to_light(like)
    values = dark + (light - dark) * best.picture.pixels.ravel()
    hidden = (
        np.zeros(like.features, np.bool_)
        if best.picture.unknown is None
        else best.picture.unknown.repeat(like.channels)
    )
    if rows.unknown is not None:
        rows.unknown[row] = hidden
    elif hidden.any():
        values[hidden] = np.nan
    rows.x[row] = values if rows.x.dtype.kind == "f" else values.round()


def _report(done: Reframed, rows: Examples, log: Log) -> None:
    if counts := Counter(mend for mends in done.mends.values() for mend in mends):
        said = "; ".join(f"in {counts[mend]:,}, {words}" for mend, words in _MENDS.items() if counts[mend])
        log.note(
            f"{counted(len(done.mends), 'picture')} had to be reframed to look like the training pictures: "
            f"{said}. Set `frame` to false to use pictures as they are."
        )
    # Record the swap, so that recalled patterns are returned in the user's own polarity.
    if counts["polarity"]:
        swapped = np.isin(
            np.arange(len(rows.x)), [row for row, mends in done.mends.items() if "polarity" in mends]
        )
        done.conversion = replace(done.conversion, inverted=swapped ^ done.conversion.inverted)
    if count := int(done.blank.sum()):
        first = int(done.blank.argmax())
        log.warn(
            f"Nothing is drawn in {counted(count, 'picture')}, first in {rows.place(first)}. "
            "No training picture was blank, so the model's answer for a blank one means nothing."
        )
    if done.cluttered:
        log.warn(
            f"No single drawing was found in {counted(len(done.cluttered), 'picture')}, first in "
            f"{rows.place(done.cluttered[0])}. Each training picture shows one on a plain background, so the "
            "model's answer is doubtful. Crop each picture to its drawing."
        )
    if done.conversion.like.framing and log.options.frame is not False:
        is_judged = ~done.blank
        is_judged[done.cluttered] = False
        check_polarity(rows, log, is_judged)
