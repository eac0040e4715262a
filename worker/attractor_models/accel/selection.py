"""The innermost loops of the search, each compiled for the CPU and written in torch for other devices.

In a list of pairs, pair i is cue `cue[i]` with stored pattern `pattern[i]`.
"""

from typing import Any, Literal, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.threads import slices

Array = NDArray[Any]
# For a cue q and a pattern x, these are q.x, -|q - x|^2 / 2, -|q - x|_1 and q.x / (|q| |x|). The cosine is 0
# if either row is all zeros.
Similarity = Literal["dot", "euclidean", "manhattan", "cosine"]

_GROUP = tuning.SEARCH_GROUP


def highest(values: Tensor, k: int) -> Tensor:
    """(C, P) -> (C, k): the indices of each row's k highest values. With NaN, they are only distinct."""
    if values.is_cpu:
        return torch.from_numpy(_highest(values.contiguous().numpy(), k))
    return values.topk(k, sorted=False).indices


def not_below(values: Tensor, floors: Tensor, most: int) -> Tensor | None:
    """The (2, pairs) rows and columns of the values that reach their row's floor. None if over `most` do.

    NaN counts as reaching the floor, since a score that overflowed may be NaN.
    """
    if values.is_cpu:
        arrays = values.contiguous().numpy(), floors.numpy()
        places = np.empty((2, tuning.UNCROWDED_PAIRS), np.int64)
        count = _not_below(*arrays, places)
        if places.shape[1] < count <= most:
            _not_below(*arrays, places := np.empty((2, count), np.int64))
        return torch.from_numpy(places[:, :count]) if count <= most else None
    passing = (values < floors[:, None]).logical_not_()
    return passing.nonzero().T if passing.count_nonzero() <= most else None


def pair_scores(
    cues: Tensor, known: Tensor, rows: Tensor, cue: Tensor, pattern: Tensor, similarity: Similarity
) -> Tensor:
    """The similarity of each pair in float64. `known` is one mask for all cues, or one for each."""
    if rows.is_cpu:
        arrays = (part.contiguous().numpy() for part in (cues, known, rows, cue, pattern))
        return torch.from_numpy(_pair_scores(get_args(Similarity).index(similarity), *arrays))
    scores = rows.new_empty(len(cue), dtype=torch.float64)
    for part in slices(len(cue), tuning.DEVICE_VALUES // rows.shape[1] + 1):
        q, x = cues[cue[part]].double(), rows[pattern[part]].double()
        mask = known.expand_as(cues)[cue[part]]
        if similarity == "dot":
            terms = q * x
        elif similarity == "cosine":
            terms = unit_rows(q * mask) * unit_rows(x * mask)
        else:
            terms = (q - x).square() / -2 if similarity == "euclidean" else -(q - x).abs()
        scores[part] = (terms * mask).sum(1)
    return scores


def unit_rows(rows: Tensor) -> Tensor:
    """Each row at length 1. A row of zeros stays as it is."""
    return torch.nn.functional.normalize(rows, dim=1, eps=1e-30)


def best_pairs(scores: Tensor, cue: Tensor, labels: Tensor, count: int, k: int) -> tuple[Tensor, Tensor]:
    """For each of `count` cues, its k highest scores in descending order, and their labels.

    The lower label wins a tie. Every cue must be in at least k pairs.
    """
    if scores.is_cpu:
        best, found = _best_pairs(scores.numpy(), cue.contiguous().numpy(), labels.numpy(), count, k)
        return torch.from_numpy(best), torch.from_numpy(found)
    order = labels.argsort()
    for key in -scores, cue:
        order = order[key[order].argsort(stable=True)]
    firsts = torch.searchsorted(cue[order], torch.arange(count, device=cue.device))
    chosen = order[firsts[:, None] + torch.arange(k, device=cue.device)]
    return scores[chosen], labels[chosen]


@loop(_nrt=False)  # counting references to the array would cost as much as the comparisons
def _next_not_below(values: Array, c: int, start: int, floor: Any) -> int:
    """The first index from `start` at which row c reaches the floor, or else the row's length."""
    for first in range(start, values.shape[1], _GROUP):
        size, found = min(_GROUP, values.shape[1] - first), np.int32(_GROUP)
        for j in range(size):  # With no branch inside a group, this loop vectorises.
            found = np.int32(min(found, np.int32(_GROUP if values[c, np.uint64(first + j)] < floor else j)))
        if found < _GROUP:
            return first + int(found)
    return int(values.shape[1])


@loop()
def _highest(values: Array, k: int) -> Array:
    """The k highest values so far are kept in a min-heap, so only values above its root are looked at."""
    found, heap = np.empty((len(values), k), np.int64), np.empty(k, values.dtype)
    for c in range(len(values)):
        for j in range(k - 1, -1, -1):
            _sink(heap, found, c, j, values[c, j], j)
        j = k - 1
        while j < values.shape[1]:
            if j >= k and values[c, j] > heap[0]:
                _sink(heap, found, c, 0, values[c, j], j)
            j = _next_not_below(values, c, j + 1, heap[0])
    return found


@loop(_nrt=False)
def _sink(heap: Array, found: Array, c: int, node: int, value: Any, place: int) -> None:
    for _ in range(len(heap)):
        child = 2 * node + 1
        if child + 1 < len(heap) and heap[child + 1] < heap[child]:
            child += 1
        if not (child < len(heap) and heap[child] < value):
            break
        heap[node], found[c, node], node = heap[child], found[c, child], child
    heap[node], found[c, node] = value, place


@loop()
def _not_below(values: Array, floors: Array, places: Array) -> int:
    """Return the number of such values, and write the indices of as many as fit into `places`."""
    count = 0
    for c, floor in enumerate(floors):
        j = _next_not_below(values, c, 0, floor)
        while j < values.shape[1]:
            if count < places.shape[1]:
                places[0, count], places[1, count] = c, j
            count, j = count + 1, _next_not_below(values, c, j + 1, floor)
    return count


@loop(fastmath={"reassoc", "contract", "nsz"})
def _pair_scores(kind: int, cues: Array, known: Array, rows: Array, cue: Array, pattern: Array) -> Array:
    scores = np.empty(len(cue))
    for i in range(len(cue)):
        c, p, total = np.uint64(cue[i]), np.uint64(pattern[i]), 0.0
        mask = c if len(known) > 1 else np.uint64(0)
        if kind == 3:
            own = other = 0.0
            for j in range(rows.shape[1]):
                q, x = np.float64(cues[c, j]) * known[mask, j], np.float64(rows[p, j]) * known[mask, j]
                total, own, other = total + q * x, own + q * q, other + x * x
            scores[i] = total / np.sqrt(own * other) if own * other > 0 else 0.0
            continue
        for j in range(rows.shape[1]):
            q, x = np.float64(cues[c, j]), np.float64(rows[p, j])
            term = q * x if kind == 0 else (q - x) ** 2 if kind == 1 else abs(q - x)
            total += term if known[mask, j] else 0.0
        scores[i] = total * (1.0, -0.5, -1.0)[kind]
    return scores


@loop()
def _best_pairs(scores: Array, cue: Array, labels: Array, count: int, k: int) -> tuple[Array, Array]:
    best, found = np.full((count, k), -np.inf), np.zeros((count, k), np.int64)
    for i in range(len(cue)):
        c, place = cue[i], k
        while place and (-scores[i], labels[i]) < (-best[c, place - 1], found[c, place - 1]):
            if place < k:
                best[c, place], found[c, place] = best[c, place - 1], found[c, place - 1]
            place -= 1
        if place < k:
            best[c, place], found[c, place] = scores[i], labels[i]
    return best, found
