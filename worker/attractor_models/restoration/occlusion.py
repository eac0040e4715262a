"""Damage that the user did not mark: a part of a picture that was wiped out or painted over."""

import numpy as np
import torch

from attractor.display.words import counted
from attractor_models.preprocessing.examples import Log
from attractor_models.restoration.matcher import Matcher, Matches
from attractor_models.run import Array, Cues, Run, take
from attractor_models.search.rows import even_sample

_FLAT = 0.1  # Of full scale: how near to background or to full ink a blot's pixels are.
_STRAY = 0.02  # The mean squared difference that the rest of the cue may have from its pattern.


def mark_occlusions(
    cues: Cues, matches: Matches, matcher: Matcher, log: Log, run: Run
) -> tuple[Cues, Matches]:
    """Take a flat rectangle of a cue for unknown, if the rest is then plainly one stored pattern.

    It is the one that hides most of the patterns. In a line drawing, the largest would be only a margin.
    """
    coder, patterns, shape = matcher.coder, matcher.patterns, matcher.coder.record.shape
    assert shape and cues.known is None
    axes = (shape[0], shape[1], coder.record.channels)
    levels = coder.unit(cues.values)
    known = torch.ones_like(levels, dtype=torch.bool)
    whole = (levels - coder.unit(patterns[matches.nearest])).square().sum(1)
    least = whole.where(matches.matched, torch.inf)
    for level in 0, 1:
        if not len(unsure := (least > 0).nonzero()[:, 0]):
            break
        flat = levels[unsure] >= 1 - _FLAT if level else levels[unsure] <= _FLAT
        hidden = (coder.unit(even_sample(patterns)) - level).abs().mean(0).view(axes).sum(2).cpu().numpy()
        blots = heaviest_rectangles(flat.view(-1, *axes).all(3).cpu().numpy(), hidden)
        rest = ~torch.from_numpy(blots.repeat(axes[2], 2)).flatten(1).to(levels.device)
        seen = levels[unsure].where(rest, torch.nan)
        is_uneven = ((seen - seen.nanmean(1, keepdim=True)).abs() > _FLAT).any(
            1
        )  # A photo may have no black.
        has_shape = (rest & ~flat).any(1) & ((rest & flat).any(1) | is_uneven) & ~rest.all(1)
        if matcher.search.similarity == "euclidean" and matcher.in_full_scales is matcher.search:
            # No pattern is nearer than the match, and a hidden value accounts for at most a full scale of
            # the distance. Where too much is left even so, there is no need to search.
            has_shape &= whole[unsure] - (~rest).sum(1) <= _STRAY * rest.sum(1)
        if not has_shape.any():
            continue
        unsure, rest = unsure[has_shape], rest[has_shape]
        stage = run.part("level", level / 2, (level + 1) / 2)
        tried = Cues(cues.values[unsure] * rest, rest)
        nearest = matcher.search.nearest(tried, stage.part("nearest", 0, 0.5))
        distance = ((levels[unsure] - coder.unit(patterns[nearest])) * rest).square().sum(1)
        close = ((distance <= _STRAY * rest.sum(1)) & (2 * distance < least[unsure])).nonzero()[:, 0]
        found = matcher.match(take(tried, close), stage.part("match", 0.5, 1), nearest[close])
        better = close[found.matched]
        known[unsure[better]], least[unsure[better]] = rest[better], distance[better]
        matches = matches.updated(unsure[close], found)
    if not (marked := int((~known.all(1)).sum())):
        return cues, matches
    log.note(
        f"In {counted(marked, 'cue')}, a flat rectangle was taken for missing, since the rest is a stored "
        "pattern. Set `clamp` to false to take every cue as it is."
    )
    return Cues(cues.values * known, known), matches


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
