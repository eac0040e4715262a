"""The rows that a job asks for, and a split where it needs test rows from a set that has none."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from attractor.errors import InvalidInput
from attractor.plan.sizes import chosen_classes, count_within, held_out
from attractor.records.base import Label
from attractor.records.dataset import DatasetRecord
from attractor.specs.base import Sizes
from attractor.specs.data import Data
from attractor.specs.rbm import NEAR_IDENTITY
from attractor_models.preprocessing.sequences import are_sequences, neighbours
from attractor_models.run import Run, State
from attractor_models.search.fingerprints import rank_among_equals
from attractor_worker.data.arrays import Array, Arrays
from attractor_worker.data.leaks import shared_rows
from attractor_worker.data.origins import Origins
from attractor_worker.data.rows import Rows
from attractor_worker.data.splits import hold_out, units_of

# If one cluster holds this share of the sequences, too few others are left to hold out.
_GIANT_CLUSTER = 0.75
# A set counts as sorted if its label changes less than this share as often as in a random order.
_SORTED = 0.2
# A sample misrepresents the classes if this share of its rows would have to change class to match the set.
_SKEWED = 0.15


@dataclass(frozen=True)
class Selection:
    record: DatasetRecord
    spec: Data
    train: Rows
    test: Rows | None
    classes: list[Label]
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    arrays: Arrays | None = None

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

    def origins(self, rows: Rows) -> Origins:
        """Where the rows of `train` or `test` stand in the user's file."""
        if not self.arrays:
            return Origins()
        is_test_file = rows is self.test and self.arrays.test_x is not None
        return Origins.of(self.record, self.arrays, test=is_test_file).take(rows.index)

    def subjects(self, rows: Rows) -> Array | None:
        """The subjects of `train` or `test`. Unlike `rows.groups`, they do not also join copies."""
        if not self.arrays:
            return None
        is_test_file = rows is self.test and self.arrays.test_x is not None
        groups = self.arrays.test_groups if is_test_file else self.arrays.groups
        return None if groups is None else groups[rows.index]

    def identities(self) -> State:
        """What a memory keeps of its training rows, to name its matches once the data set is gone."""
        index = self.train.index
        state = {"index": torch.tensor(index)} | self.origins(self.train).state()
        if self.arrays and self.arrays.y is not None:
            state["row_classes"] = torch.tensor(self.arrays.y[index])
        return state


def select(record: DatasetRecord, arrays: Arrays, data: Data, *, split: bool, seed: int) -> Selection:
    """`split` says that the job tests what it has learned."""
    chosen = chosen_classes(record, data) if data.classes else None
    draws = np.random.default_rng([seed, 1]) if data.sample else None
    notes: list[str] = []
    warnings: list[str] = []

    def choose(every: Rows, wanted: int | list[int] | None, per_class: int | None, field: str) -> Rows:
        count_within(wanted, len(every), len(every), field)
        index = np.array(wanted) if isinstance(wanted, list) else every.index
        if draws and (per_class or isinstance(wanted, int)):
            index = draws.permutation(index)
        index = _of_classes(index, every.y, chosen, per_class)
        if not len(index):
            raise InvalidInput("This selection leaves no rows. Widen it.", field=field)
        if isinstance(wanted, int):
            count = count_within(wanted, len(every), len(index), field)
            if every.y is not None and (split or field == "rows"):
                warnings.extend(_sorted_sample(every.y[index], count, record, field))
            index = index[:count]
        return every.take(index)

    every = Rows(arrays.x, arrays.y, np.arange(len(arrays.x)), arrays.groups, arrays.times, arrays.weights)
    train, test = choose(every, data.rows, data.per_class, "rows"), None
    if split and are_sequences(record) and train.groups is None:
        train = _with_near_copies_joined(train, notes)
    if arrays.test_x is not None:
        every = Rows(arrays.test_x, arrays.test_y, np.arange(len(arrays.test_x)), arrays.test_groups)
        every = replace(every, weights=arrays.test_weights)
        test = choose(every, data.test_rows, None, "test_rows")
    elif split:
        train, test, note = _split(train, held_out(len(train), data), record, seed)
        notes.append(note)
    if split and test and (record.test_rows or record.time):
        for sentence, is_serious in shared_rows(train, test, record):
            (warnings if is_serious else notes).append(sentence)
    if train.y is None:
        return Selection(record, data, train, test, [], notes, warnings, arrays)
    # Classes with training rows come first, so that a classifier's labels count from 0 without a gap.
    present = np.flatnonzero(np.bincount(train.y))
    if test and test.y is not None:
        present = np.concatenate([present, np.setdiff1d(np.flatnonzero(np.bincount(test.y)), present)])
    renumber = np.zeros(len(record.classes), np.int64)
    renumber[present] = np.arange(len(present))

    def relabel(rows: Rows) -> Rows:
        return rows if rows.y is None else replace(rows, y=renumber[rows.y])

    classes = [record.classes[position] for position in present]
    test = relabel(test) if test else None
    return Selection(record, data, relabel(train), test, classes, notes, warnings, arrays)


def _of_classes(index: Array, labels: Array | None, classes: list[int] | None, each: int | None) -> Array:
    if labels is not None and classes:
        index = index[np.isin(labels[index], classes)]
    if labels is not None and each:
        index = index[rank_among_equals(labels[index]) < each]
    return index


def _sorted_sample(labels: Array, count: int, record: DatasetRecord, field: str) -> Iterator[str]:
    """A warning, if the first `count` of these labels misrepresent them because they are sorted."""
    shares = np.bincount(labels) / len(labels)
    changes_at_random = (len(labels) - 1) * (1 - shares @ shares)
    changes, classes = int(np.count_nonzero(np.diff(labels))), int(np.count_nonzero(shares))
    if changes > max(_SORTED * float(changes_at_random), classes - 1):
        return
    taken = np.bincount(labels[:count], minlength=len(shares))
    covered, most, commonest = np.count_nonzero(taken), taken.max(), record.classes[taken.argmax()]
    if most > 1 and (covered < classes or np.abs(taken / count - shares).sum() / 2 > _SKEWED):
        yield (
            f"{record.name!r} is sorted by class, so its first {count:,} {field.replace('_', ' ')} are not a "
            f"fair sample. They cover {covered:,} of {classes:,} classes, and {most:,} are of class "
            f"{commonest!r}. Set `data.sample` to draw them at random."
        )


def _with_near_copies_joined(rows: Rows, notes: list[str]) -> Rows:
    """Sequences that a chain of near copies links are one group, unless that would leave little else."""
    clusters = neighbours(rows.x, NEAR_IDENTITY, Run()).clusters
    alike = f"Sequences that agree at {NEAR_IDENTITY:.0%} of their sites or more"
    if np.bincount(clusters).max() > _GIANT_CLUSTER * len(rows):
        notes.append(f"{alike} link most of this set, so held-out rows have near copies in training.")
        return rows
    notes.append(f"{alike} form a cluster, which always stays on one side of the split.")
    return replace(rows, groups=clusters)


def _split(rows: Rows, count: int, record: DatasetRecord, seed: int) -> tuple[Rows, Rows, str]:
    """The training rows, the test rows, and a note that says how they were split."""
    units = units_of(rows)
    is_test = hold_out(rows, units, count, seed)
    if not is_test.any():
        message = "There are too few distinct rows to hold any out for testing. Select more."
        if rows.y is not None and np.bincount(rows.y).max() == 1:
            message = (
                "Each row has a label of its own, so none can be held out for testing. Select more rows. If "
                "the label is a measurement, group its values into a few ranges, since regression is not "
                "offered."
            )
        elif record.groups:
            message = (
                f"The column {record.groups!r} has too few groups to hold one out and still train on every "
                "class. Select more rows, or add the data again with `groups` set to `none`."
            )
        raise InvalidInput(message, field="rows")
    how = "at random" if rows.y is None else "at random within each class"
    if record.time:
        how = f"as the latest by {record.time!r}"
    note = (
        f"{record.name} has no test rows, so {is_test.sum():,} of the {len(rows):,} selected rows were held "
        f"out {how}."
    )
    if rows.groups is not None:
        tested, groups = (len(np.unique(part)) for part in (rows.groups[is_test], rows.groups))
        group = repr(record.groups) if record.groups else "cluster"
        note += f" Rows of one {group} stay together, and {tested:,} of the {groups:,} groups are tested"
        note += ", those that began last." if record.time else "."
    elif copies := np.count_nonzero(units != np.arange(len(rows))):
        note += (
            f" Rows that are copies of another row ({copies:,}) stay on the same side of the split as that "
            "row."
        )
    if (units != np.arange(len(rows))).any():
        rows = replace(rows, groups=units)
    return rows.take(np.flatnonzero(~is_test)), rows.take(np.flatnonzero(is_test)), note
