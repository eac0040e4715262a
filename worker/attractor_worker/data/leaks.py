"""Ways in which a test can be easier than new rows will be."""

from collections.abc import Iterator

import numpy as np

from attractor.records.dataset import DatasetRecord
from attractor_worker.data.arrays import Array
from attractor_worker.data.copies import count_leaked
from attractor_worker.data.rows import Rows

NOTICEABLE = 0.01  # The share of the test rows from which a leak can move a score by a point.
_PURE = 0.95  # The share of repeated values that must keep their label. A few labels may be typing errors.
_SURPRISE = 15  # In nats: how unlikely it must be that the repeats keep their labels by chance.


def shared_rows(train: Rows, test: Rows, record: DatasetRecord) -> Iterator[tuple[str, bool]]:
    """Describes what the user's own test rows share with the training rows, and says if that is serious."""
    if copies := count_leaked(train.x, train.y, test.x, test.y):
        what = "is a copy of a training row" if copies == 1 else "are copies of training rows"
        sentence = f"{copies:,} of the {len(test):,} test rows {what}"
        is_serious = copies >= NOTICEABLE * len(test)
        yield sentence + (", so test scores will be too optimistic." if is_serious else "."), is_serious
    if train.groups is None or test.groups is None:
        return
    if shared := int(np.isin(test.groups, train.groups[train.groups >= 0]).sum()):
        sentence = (
            f"{shared:,} of the {len(test):,} test rows share their {record.groups!r} with training rows, so "
            "test scores say little about new ones. Add all rows as one file to split them by that column."
        )
        yield sentence, shared >= NOTICEABLE * len(test)


def _in_order(values: Array, labels: Array) -> tuple[Array, Array]:
    """The labels sorted by value, with ties in a random order, and which values equal the one before."""
    shuffled = np.random.default_rng(0).permutation(len(values))
    order = shuffled[values[shuffled].argsort(kind="stable")]
    return labels[order], values[order][1:] == values[order][:-1]


def label_agreement(values: Array, labels: Array) -> float:
    """How often two rows with one value share their label, from 0 for chance to 1 for always (Cohen's kappa).

    It is 1 if no value repeats.
    """
    labels, repeats = _in_order(values, labels)
    if not repeats.any():
        return 1.0
    chance = float(np.square(np.bincount(labels) / len(labels)).sum())
    return (float((labels[1:] == labels[:-1])[repeats].mean()) - chance) / max(1 - chance, 1e-9)


def labels_by_value(values: Array, labels: Array) -> Array | None:
    """The label of each distinct value, in their order, if the value alone gives a row's label away."""
    ordered = np.sort(values)  # This rules out a column of measurements far faster than `_in_order` would.
    if np.count_nonzero(ordered[1:] == ordered[:-1]) < max(len(values) / 2, 1):
        return None
    labels, repeats = _in_order(values, labels)
    if (labels[1:] == labels[:-1])[repeats].mean() < _PURE:
        return None
    shares = np.bincount(labels) / len(labels)
    # The column must also predict a rare class, with at most one mistake, or nearly every column would pass.
    kept = np.bincount(labels[1:][repeats], (labels[1:] == labels[:-1])[repeats], len(shares))
    if (kept + 1 < 0.9 * np.bincount(labels[1:][repeats], minlength=len(shares))).any():
        return None
    if -kept @ np.log(np.where(shares > 0, shares, 1)) < _SURPRISE:
        return None
    return np.asarray(labels[np.concatenate([[True], ~repeats])])


def is_jumbled(labels: Array) -> bool:
    """Whether labels, in the order of a column's values, change too often for it to be a measurement."""
    return bool(np.count_nonzero(np.diff(labels)) >= max(2 * len(np.unique(labels)), len(labels) / 10))


def telltale_columns(rows: Rows, record: DatasetRecord) -> list[str]:
    """Finds the category and code columns that alone give the label, as a second spelling of it or a
    subject's name does.

    A measurement that separates the classes at a threshold is an honest column, and is not among them.
    """
    assert rows.y is not None
    step = max(1, rows.x.size // 2**19)
    found, labels = [], rows.y[::step]
    for at, values in enumerate(rows.x[::step].T):
        if (given := labels_by_value(values, labels)) is None:
            continue
        column = record.columns[at] if record.columns else None
        if (column and column.categories) or len(given) == len(np.unique(given)) or is_jumbled(given):
            found.append(column.name if column else str(at))
    return found
