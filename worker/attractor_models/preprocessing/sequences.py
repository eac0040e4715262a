"""Aligned sequences. Those of a family are not independent draws: well-studied branches come many times."""

import math
from typing import NamedTuple

import numpy as np

from attractor.records.dataset import DatasetRecord
from attractor_models.accel.loop_cache import loop
from attractor_models.run import Array, Run

_COMPARISONS_A_REPORT = 1 << 32
_BLOCK = 2048  # Sequences whose counts of equal sites stay in the first-level cache.


class Neighbours(NamedTuple):
    counts: Array  # Of each sequence's near copies, itself included.
    clusters: Array  # The first sequence that a chain of near copies leads to.


def are_sequences(record: DatasetRecord) -> bool:
    return record.source == "fasta"


def as_sequences(x: Array, record: DatasetRecord) -> list[str]:
    """Rows of positions among the letters, as text. An unknown letter becomes a question mark."""
    sites = [
        np.array([*(column.categories or ()), "?"])[np.nan_to_num(codes, nan=-1).astype(int)]
        for column, codes in zip(record.columns or (), x.T, strict=True)
    ]
    return ["".join(letters) for letters in np.stack(sites, 1).tolist()]


def neighbours(x: Array, identity: float, run: Run) -> Neighbours:
    """x: (sequences, sites) codes of letters. Near copies agree in at least the share `identity` of sites."""
    count, sites = x.shape
    by_site, least = (
        np.nan_to_num(x.T, nan=-1).astype(np.int16, order="C"),
        math.ceil(identity * sites - 1e-9),
    )
    counts, parents = np.ones(count, np.int64), np.arange(count)
    step = max(_COMPARISONS_A_REPORT // x.size, 1)
    for first in range(0, count, step):
        run.progress((first / count) ** 2, "Finding near copies")
        _link(by_site, least, first, min(first + step, count), counts, parents)
    while (parents[parents] != parents).any():
        parents = parents[parents]
    return Neighbours(counts, parents)


@loop()
def _link(by_site: Array, least: int, first: int, end: int, counts: Array, parents: Array) -> None:
    """Compare each sequence from `first` to `end` with all earlier ones, and join the clusters of a pair."""
    equal = np.empty(_BLOCK, np.uint16)
    for i in range(first, end):
        for start in range(0, i, _BLOCK):
            size = min(_BLOCK, i - start)
            equal[:] = 0
            for site in range(len(by_site)):
                others, own = by_site[site, start : start + size], by_site[site, i]
                for j in range(size):
                    equal[j] += others[j] == own
            for j in range(size):
                if equal[j] >= least:
                    counts[i] += 1
                    counts[start + j] += 1
                    a, b = _root(parents, i), _root(parents, start + j)
                    parents[max(a, b)] = min(a, b)


@loop()
def _root(parents: Array, i: int) -> int:
    while parents[i] != i:
        parents[i] = parents[parents[i]]
        i = parents[i]
    return i
