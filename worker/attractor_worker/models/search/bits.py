"""Hamming distances from cues to many stored patterns, 32 values to a machine word.

Stored patterns lie in tiles, word by word, so that one vector instruction compares a cue with many of them.
A search keeps only the least distance in each tile, and then looks again at the few tiles that matter.
"""

from typing import Any

import numba
import numpy as np
import torch
from numba.extending import intrinsic
from numpy.typing import NDArray
from torch import Tensor

from attractor_worker.models.compiled import share_threads

Words = NDArray[np.uint32]
Counts = NDArray[np.int32]

TILE = 256
_CUES = 32  # compared with a tile while it is in the first cache


class BitPatterns:
    """(P, N) bool patterns, packed on the CPU."""

    def __init__(self, patterns: Tensor) -> None:
        self.count, self.width = patterns.shape
        self.rows = pack(patterns)
        # The last tile is filled up with copies, which change no least distance.
        padded = np.pad(self.rows, ((0, -self.count % TILE), (0, 0)), mode="edge")
        self.tiles: Words = padded.reshape(-1, TILE, padded.shape[1]).transpose(0, 2, 1).copy()

    def search(self, cues: Tensor, known: Tensor | None) -> tuple[Words, Words, Counts]:
        """The packed cues, their packed masks, and (C, tiles) least distances over the known values."""
        words = pack(cues)
        masks = pack(cues.new_ones(1, self.width) if known is None else known)
        masks = np.broadcast_to(masks, words.shape).copy()
        share_threads()
        return words, masks, _least_by_tile(self.tiles, words, masks)

    def nearest(self, cues: Tensor, known: Tensor | None) -> Tensor:
        """For each cue, the first of the patterns nearest to it."""
        words, masks, least = self.search(cues, known)
        places = least.argmin(1)
        _into_tiles(self.tiles, words, masks, least, places)
        return torch.from_numpy(places).to(cues.device)


def pack(rows: Tensor) -> Words:
    """(C, N) bool -> (C, words), with the words in whole fours."""
    packed = np.zeros((len(rows), -(-rows.shape[1] // 128) * 16), np.uint8)
    packed[:, : -(-rows.shape[1] // 8)] = np.packbits(rows.cpu().numpy(), axis=1, bitorder="little")
    return packed.view(np.uint32)


def _count_differences(context: Any, a: Any, b: Any, mask: Any) -> Any:
    """The number of bits under `mask` in which two words differ."""

    def emit(context: Any, builder: Any, signature: Any, words: Any) -> Any:
        return builder.ctpop(builder.and_(builder.xor(words[0], words[1]), words[2]))

    return numba.int32(numba.uint32, numba.uint32, numba.uint32), emit


_differ: Any = intrinsic(_count_differences)


@numba.njit(nogil=True, cache=True, inline="always")
def tile_distances(tiles: Words, t: int, cues: Words, masks: Words, c: int, distances: Counts) -> None:
    """From cue c to each pattern in tile t. It takes indices because a slice costs as much as the sums."""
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


@numba.njit(nogil=True, cache=True, parallel=True)
def _least_by_tile(tiles: Words, cues: Words, masks: Words) -> Counts:
    least = np.empty((len(cues), len(tiles)), np.int32)
    for block in numba.prange(-(-len(cues) // _CUES)):
        distances = np.empty(TILE, np.int32)
        for t in range(len(tiles)):
            for c in range(block * _CUES, min((block + 1) * _CUES, len(cues))):
                tile_distances(tiles, t, cues, masks, c, distances)
                best = distances[0]
                for p in range(TILE):
                    best = np.int32(min(best, distances[p]))
                least[c, t] = best
    return least


@numba.njit(nogil=True, cache=True)
def _into_tiles(tiles: Words, cues: Words, masks: Words, least: Counts, places: NDArray[np.int64]) -> None:
    """Turn each cue's tile into the first pattern there at the least distance."""
    distances = np.empty(TILE, np.int32)
    for c in range(len(cues)):
        t, p = places[c], 0
        tile_distances(tiles, t, cues, masks, c, distances)
        while distances[p] > least[c, t]:
            p += 1
        places[c] = t * TILE + p
