"""Hamming distances from cues to many stored patterns, 32 values to a machine word.

Stored patterns lie in tiles, word by word, so that one vector instruction compares a cue with many of them.
A search keeps only the least distance in each tile, and then looks again at the few tiles that matter.
Two rows are at least as far apart as their counts of ones, so tiles are sorted by that count, and most
need no look at all once a close pattern is found.
"""

from typing import Any

import numba
import numpy as np
import torch
from numba.extending import intrinsic
from numpy.typing import NDArray
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.threads import parallel_map, shares

Words = NDArray[np.uint32]
Counts = NDArray[np.int32]
Indices = NDArray[np.int64]

TILE, _CUES = tuning.HAMMING_TILE, tuning.HAMMING_CUES
_FAR = 1 << 30


class BitPatterns:
    """(P, N) bool patterns, packed on the CPU. Place p of tile t holds pattern `order[t * TILE + p]`."""

    def __init__(self, patterns: Tensor) -> None:
        self.count, self.width = patterns.shape
        rows = _pack(patterns)
        ones = _ones(rows)
        self.order: Indices = ones.argsort(kind="stable")
        # The last tile is filled up with copies, which change no least distance.
        places = np.pad(self.order, (0, -self.count % TILE), mode="edge").reshape(-1, TILE)
        self.tiles: Words = rows[places].transpose(0, 2, 1).copy()
        self._ranges = np.stack([ones[places[:, 0]], ones[places[:, -1]]], 1)

    def search(self, cues: Tensor, known: Tensor | None, reach: int) -> tuple[Words, Words, Counts]:
        """The packed cues, their packed masks, and (C, tiles) least distances over the known values.

        A tile whose least distance is over `reach` beyond the nearest pattern's may be given a greater one.
        """
        masks = _pack(cues.new_ones(1, self.width) if known is None else known)
        words = _pack(cues) & masks
        masks = np.broadcast_to(masks, words.shape).copy()
        ones = _ones(words)
        ranges = np.stack([ones, ones + self.width - _ones(masks)], 1)
        order = ones.argsort()
        least = np.full((len(words), len(self.tiles)), _FAR, np.int32)

        def scan(part: slice) -> None:
            firsts = np.searchsorted(self._ranges[:-1, 1], ones[order[part][::_CUES]])
            _least_by_tile(self.tiles, self._ranges, words, masks, ranges, order[part], firsts, reach, least)

        parallel_map(scan, shares(len(order), 4 * _CUES))
        return words, masks, least

    def nearest(self, cues: Tensor, known: Tensor | None, besides: Tensor | None = None) -> Tensor:
        """For each cue, the first of the patterns nearest to it, but for the one in `besides`."""
        words, masks, least = self.search(cues, known, 0 if besides is None else self.width)
        barred, limits = np.full(len(words), -1), least.min(1)
        if besides is not None:  # It spoils one tile at most, so the second best tile has a pattern to offer.
            barred = besides.numpy()
            limits = np.sort(least, 1)[:, :2].max(1)
        found = np.full(len(words), self.count)
        _first_nearest(self.tiles, self.order, words, masks, least, limits, barred, found)
        return torch.from_numpy(found)


def _pack(rows: Tensor) -> Words:
    """(C, N) bool -> (C, words), with the words in whole fours."""
    packed = np.zeros((len(rows), -(-rows.shape[1] // 128) * 16), np.uint8)
    packed[:, : -(-rows.shape[1] // 8)] = np.packbits(rows.numpy(), axis=1, bitorder="little")
    return packed.view(np.uint32)


def _ones(words: Words) -> Indices:
    return np.asarray(np.bitwise_count(words.view(np.uint64)).sum(1, dtype=np.int64))


def _count_differences(context: Any, a: Any, b: Any, mask: Any) -> Any:
    """The number of bits under `mask` in which two words differ."""

    def emit(context: Any, builder: Any, signature: Any, words: Any) -> Any:
        return builder.ctpop(builder.and_(builder.xor(words[0], words[1]), words[2]))

    return numba.int32(numba.uint32, numba.uint32, numba.uint32), emit


_differ: Any = intrinsic(_count_differences)


@loop(inline="always")
def tile_distances(tiles: Words, t: int, cues: Words, masks: Words, c: int, distances: Counts) -> None:
    """From cue c to each pattern in tile t."""
    for p in range(TILE):
        distances[p] = 0
    for w in range(0, cues.shape[1], 4):  # four words to a pass spare three loads and stores of the sums
        q0, q1, q2, q3 = cues[c, w], cues[c, w + 1], cues[c, w + 2], cues[c, w + 3]
        m0, m1, m2, m3 = masks[c, w], masks[c, w + 1], masks[c, w + 2], masks[c, w + 3]
        if m0 | m1 | m2 | m3:
            for p in range(TILE):
                first = _differ(tiles[t, w, p], q0, m0) + _differ(tiles[t, w + 1, p], q1, m1)
                second = _differ(tiles[t, w + 2, p], q2, m2) + _differ(tiles[t, w + 3, p], q3, m3)
                distances[p] += first + second


@loop()
def _least_by_tile(
    tiles: Words,
    tile_ones: Indices,
    cues: Words,
    masks: Words,
    cue_ones: Indices,
    order: Indices,
    firsts: Indices,
    reach: int,
    least: Counts,
) -> None:
    """Each block of cues in `order` starts at its tile in `firsts`, and works outwards in both directions."""
    for block in range(len(firsts)):
        distances, closest = np.empty(TILE, np.int32), np.full(_CUES, _FAR)
        for step in range(len(tiles)):
            t = (firsts[block] + (step // 2 + 1 if step % 2 else -step // 2)) % len(tiles)
            for k in range(min(_CUES, len(order) - block * _CUES)):
                c = order[block * _CUES + k]
                gap = max(tile_ones[t, 0] - cue_ones[c, 1], cue_ones[c, 0] - tile_ones[t, 1])
                if gap <= closest[k] + reach:
                    tile_distances(tiles, t, cues, masks, c, distances)
                    best = distances[0]
                    for p in range(TILE):
                        best = np.int32(min(best, distances[p]))
                    least[c, t], closest[k] = best, min(closest[k], best)


@loop()
def _first_nearest(
    tiles: Words,
    order: Indices,
    cues: Words,
    masks: Words,
    least: Counts,
    limits: Counts,
    barred: Indices,
    found: Indices,
) -> None:
    """Among the tiles whose least distance is within each cue's limit."""
    distances = np.empty(TILE, np.int32)
    for c in range(len(cues)):
        closest = _FAR
        for t in range(len(tiles)):
            if least[c, t] <= limits[c]:
                tile_distances(tiles, t, cues, masks, c, distances)
                for p in range(min(TILE, len(order) - t * TILE)):
                    pattern = order[t * TILE + p]
                    if distances[p] <= closest and pattern != barred[c]:
                        found[c] = min(found[c], pattern) if distances[p] == closest else pattern
                        closest = distances[p]
