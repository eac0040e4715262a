"""Damage that the user did not mark: a part of a picture that was wiped out or painted over."""

import numpy as np
import torch
from torch import Tensor

from attractor_worker.data.arrays import Array
from attractor_worker.data.coder import Coder
from attractor_worker.data.readers.base import Reader, counted
from attractor_worker.experiments.recall import match
from attractor_worker.models.run import Cues, Run

_FLAT = 0.1  # Of full scale: how near to background or to full ink a blot's pixels are.
_STRAY = 0.02  # The mean squared difference that the rest of the cue may have from its pattern.


def mark_blots(cues: Cues, patterns: Tensor, coder: Coder, reader: Reader, run: Run) -> Cues:
    """Take a cue's largest flat rectangle for unknown, if the rest is then plainly one stored pattern."""
    assert coder.record.shape and cues.known is None
    levels, memories = coder.unit(cues.values), coder.unit(patterns)
    known = torch.ones_like(levels, dtype=torch.bool)
    nearest, settled = match(cues, patterns, coder, run)
    least = torch.where(settled, (levels - memories[nearest]).square().sum(1), torch.inf)
    for flat in (levels <= _FLAT, levels >= 1 - _FLAT):
        unsure = (least > 0).nonzero()[:, 0]
        if not len(unsure):
            break
        blots = largest_rectangles(flat[unsure].view(-1, *coder.record.shape).cpu().numpy())
        rest = ~torch.from_numpy(blots).flatten(1).to(levels.device)
        nearest, matched = match(Cues(cues.values[unsure] * rest, rest), patterns, coder, run)
        distance = ((levels[unsure] - memories[nearest]) * rest).square().sum(1)
        has_shape = (rest & ~flat[unsure]).any(1) & (rest & flat[unsure]).any(1)
        better = matched & has_shape & (distance <= _STRAY * rest.sum(1)) & (2 * distance < least[unsure])
        known[unsure[better]], least[unsure[better]] = rest[better], distance[better]
    if not (marked := int((~known.all(1)).sum())):
        return cues
    reader.note(
        f"In {counted(marked, 'cue')}, a flat rectangle was taken for missing, since the rest is a stored "
        "pattern. `clamp` set to false takes every cue as it is."
    )
    return Cues(cues.values * known, known)


def largest_rectangles(flat: Array) -> Array:
    """(n, height, width) bool to the same: the largest rectangle of true pixels in each.

    Line by line, each pixel knows the column of true pixels that ends in it, and how far that can widen.
    """
    count, height, width = flat.shape
    each, columns = np.arange(count), np.arange(width)
    tall, left = np.zeros((2, count, width), int)
    right = np.full((count, width), width)
    best = np.zeros((5, count), int)  # area, top, bottom, left, right
    for y in range(height):
        line = flat[:, y]
        starts = np.maximum.accumulate(np.where(line, 0, columns + 1), 1)
        ends = np.minimum.accumulate(np.where(line, width, columns)[:, ::-1], 1)[:, ::-1]
        tall = np.where(line, tall + 1, 0)
        left = np.where(line, np.maximum(left, starts), 0)
        right = np.where(line, np.minimum(right, ends), width)
        areas = tall * (right - left)
        at = each, areas.argmax(1)
        found = np.stack([areas[at], y + 1 - tall[at], np.full(count, y + 1), left[at], right[at]])
        best = np.where(found[0] > best[0], found, best)
    _, top, bottom, first, last = best[:, :, None, None]
    lines = np.arange(height)[:, None]
    inside: Array = (top <= lines) & (lines < bottom) & (first <= columns) & (columns < last)
    return inside
