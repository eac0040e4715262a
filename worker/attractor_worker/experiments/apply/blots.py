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
    """Take a flat rectangle of a cue for unknown, if the rest is then plainly one stored pattern.

    It is the one that hides most of the patterns. In a line drawing, the largest would be only a margin.
    """
    shape = coder.record.shape
    assert shape and cues.known is None
    levels, memories = coder.unit(cues.values), coder.unit(patterns)
    known = torch.ones_like(levels, dtype=torch.bool)
    nearest, settled = match(cues, patterns, coder, run)
    least = torch.where(settled, (levels - memories[nearest]).square().sum(1), torch.inf)
    for level in 0, 1:
        flat = levels >= 1 - _FLAT if level else levels <= _FLAT
        unsure = (least > 0).nonzero()[:, 0]
        if not len(unsure):
            break
        hidden = (memories - level).abs().mean(0).view(shape).cpu().numpy()
        blots = heaviest_rectangles(flat[unsure].view(-1, *shape).cpu().numpy(), hidden)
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


def heaviest_rectangles(flat: Array, weights: Array) -> Array:
    """(n, height, width) bool to the same: in each, the rectangle of true pixels of most weight.

    Line by line, each pixel knows the column of true pixels that ends in it, and how far that can widen.
    """
    count, height, width = flat.shape
    each, columns = np.arange(count), np.arange(width)
    tall, left = np.zeros((2, count, width), int)
    right = np.full((count, width), width)
    sums = np.pad(weights, (1, 0)).cumsum(0, float).cumsum(1)  # Of all that lies above and to the left.
    best = np.zeros((5, count))  # weight, top, bottom, left, right
    for y in range(height):
        line = flat[:, y]
        starts = np.maximum.accumulate(np.where(line, 0, columns + 1), 1)
        ends = np.minimum.accumulate(np.where(line, width, columns)[:, ::-1], 1)[:, ::-1]
        tall = np.where(line, tall + 1, 0)
        left = np.where(line, np.maximum(left, starts), 0)
        right = np.where(line, np.minimum(right, ends), width)
        top = y + 1 - tall
        weight = sums[y + 1, right] - sums[top, right] - (sums[y + 1, left] - sums[top, left])
        at = each, weight.argmax(1)
        found = np.stack([weight[at], top[at], np.full(count, y + 1), left[at], right[at]])
        best = np.where(found[0] > best[0], found, best)
    _, top, bottom, first, last = best[:, :, None, None]
    lines = np.arange(height)[:, None]
    inside: Array = (top <= lines) & (lines < bottom) & (first <= columns) & (columns < last)
    return inside
