"""The rows that a job asks for, and a split where it needs test rows from a set that has none."""

import math
from dataclasses import dataclass, field

import numpy as np

from attractor.errors import InvalidInput
from attractor.plan.sizes import chosen_classes, count_within, held_out
from attractor.records.base import Label
from attractor.records.dataset import DatasetRecord
from attractor.specs.base import Sizes
from attractor.specs.data import Data
from attractor_worker.data.arrays import Array, Arrays
from attractor_worker.loop_cache import loop


@dataclass(frozen=True)
class Rows:
    """x: as stored, and never to be written to. y: indexes the selection's classes. index: in the set."""

    x: Array
    y: Array | None
    index: Array

    def __len__(self) -> int:
        return len(self.x)

    def take(self, which: Array) -> "Rows":
        run = len(which) > 0 and bool((np.diff(which) == 1).all())
        rows = slice(which[0], which[-1] + 1) if run else which  # A slice copies nothing.
        return Rows(self.x[rows], None if self.y is None else self.y[rows], self.index[rows])


@dataclass(frozen=True)
class Selection:
    record: DatasetRecord
    spec: Data
    train: Rows
    test: Rows | None
    classes: list[Label]
    notes: list[str] = field(default_factory=list)

    @property
    def sizes(self) -> Sizes:
        labels = self.train.y
        return Sizes(
            rows=len(self.train),
            test_rows=len(self.test) if self.test else 0,
            features=self.record.width,
            shape=self.record.shape,
            classes=self.classes,
            counts=None if labels is None else np.bincount(labels, minlength=len(self.classes)).tolist(),
        )


def select(record: DatasetRecord, arrays: Arrays, data: Data, *, split: bool, seed: int) -> Selection:
    chosen = chosen_classes(record, data) if data.classes else None
    train = _choose(arrays.x, arrays.y, data.rows, chosen, data.per_class, "rows")
    test, notes = None, []
    if arrays.test_x is not None:
        test = _choose(arrays.test_x, arrays.test_y, data.test_rows, chosen, None, "test_rows")
    elif split:
        count = held_out(len(train), data)
        is_test = split_off(copies(train.x), train.y, count, seed)
        if not is_test.any():
            raise InvalidInput(
                "Too few distinct rows to hold any out for testing. Select more.", field="rows"
            )
        train, test = train.take(np.flatnonzero(~is_test)), train.take(np.flatnonzero(is_test))
        how = "at random" if train.y is None else "at random within each class"
        notes.append(
            f"{record.name} has no test rows, so {len(test):,} of the {len(train) + len(test):,} selected "
            f"rows were held out {how}, with any copies of a row kept on one side."
        )
    if train.y is None:
        return Selection(record, data, train, test, [], notes)
    # Classes with training rows come first, so that a classifier's labels count from 0 without a gap.
    present = np.flatnonzero(np.bincount(train.y))
    if test and test.y is not None:
        present = np.concatenate([present, np.setdiff1d(np.flatnonzero(np.bincount(test.y)), present)])
    renumber = np.zeros(len(record.classes), np.int64)
    renumber[present] = np.arange(len(present))

    def relabel(rows: Rows) -> Rows:
        return rows if rows.y is None else Rows(rows.x, renumber[rows.y], rows.index)

    classes = [record.classes[position] for position in present]
    return Selection(record, data, relabel(train), relabel(test) if test else None, classes, notes)


def _choose(
    x: Array,
    y: Array | None,
    wanted: int | list[int] | None,
    classes: list[int] | None,
    per_class: int | None,
    field: str,
) -> Rows:
    index = np.array(wanted) if isinstance(wanted, list) else np.arange(len(x))
    count_within(wanted, len(x), len(x), field)
    if y is not None and classes:
        index = index[np.isin(y[index], classes)]
    if y is not None and per_class:
        index = index[_rank_in_class(y[index]) < per_class]
    if not len(index):
        raise InvalidInput("No row is left by these choices. Widen them.", field=field)
    if isinstance(wanted, int):
        index = index[: count_within(wanted, len(x), len(index), field)]
    return Rows(x, y, np.arange(len(x))).take(index)


def _rank_in_class(labels: Array) -> Array:
    """How many earlier rows have the same label."""
    order = np.argsort(labels, kind="stable")
    ranks = np.empty(len(labels), np.int64)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks


def copies(x: Array) -> Array:
    """For each row, the position of the first row that equals it."""
    _, first, group = np.unique(_fingerprints(x), return_index=True, return_inverse=True)
    return np.asarray(first[group])


def count_copies(known: Array, asked: Array) -> int:
    """How many rows of `asked` equal some row of `known`."""
    common = np.result_type(known, asked)
    prints, wanted = (np.sort(_fingerprints(x.astype(common, copy=False))) for x in (known, asked))
    return int((prints[np.searchsorted(prints, wanted).clip(max=len(prints) - 1)] == wanted).sum())


def _fingerprints(x: Array) -> Array:
    """64 bits a row, which two rows share by chance once in 10^19 pairs."""
    word = math.gcd(x.shape[1] * x.itemsize, 8)
    prints = np.empty(len(x), np.uint64)
    _sum_scrambled(np.ascontiguousarray(x).view(f"u{word}"), prints)
    return prints


@loop()
def _sum_scrambled(words: Array, sums: Array) -> None:
    """Each word and its position go through the mixer of SplitMix64."""
    for i in range(len(words)):
        total = np.uint64(0)
        for j in range(words.shape[1]):
            z = np.uint64(words[i, j]) + np.uint64(j + 1) * np.uint64(0x9E3779B97F4A7C15)
            z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            total += z ^ (z >> np.uint64(31))
        sums[i] = total


def split_off(groups: Array, labels: Array | None, count: int, seed: int) -> Array:
    """A mask of about `count` rows, in the classes' proportions, that parts no group of copies.

    Every class keeps at least one row outside the mask.
    """
    leaders, sizes = np.unique(groups, return_counts=True)
    shuffle = np.random.default_rng(seed).permutation(len(leaders))
    leaders, sizes = leaders[shuffle], sizes[shuffle]
    classes = np.zeros(len(leaders), np.int64) if labels is None else labels[leaders]
    # Each group's place in its own class, from 0 to 1. One cut through these is a stratified sample.
    ranks, totals = _rank_in_class(classes), np.bincount(classes)[classes]
    order = np.argsort((ranks + 0.5) / totals, kind="stable")
    order = order[(ranks < totals - 1)[order]]
    taken = order[np.cumsum(sizes[order]) - sizes[order] < count]
    return np.isin(groups, leaders[taken])
