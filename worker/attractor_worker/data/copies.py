"""Which equal rows are copies of one record, and which are equal by chance.

Two passengers of one class, sex and age are different people, and new passengers will repeat them too. Two
equal photographs are one photograph, and a model that is tested on it after learning it looks too good.
"""

import bisect

import numpy as np

from attractor_models.search.fingerprints import fingerprints, first_equal, rank_among_equals
from attractor_worker.data.arrays import Array

_CROWDED = 4  # With this many rows for each possible row, repeats cannot be avoided.
_TELLING = 0.9  # A half of the columns that tells this share of the distinct rows apart identifies a row.
_EXCESS = (
    3  # Columns depend on each other, so real tables repeat up to so many times more than shuffled ones.
)
_CONTRAST = 8  # Chance repeats usual rows at least so many times as often as unusual ones.
_VARIED = 10  # A class of a crowded table cannot be judged if it has fewer distinct rows than this.
_SAMPLED = 2000  # The number of distinct rows that are sampled to choose the halves.


def originals(x: Array, labels: Array | None = None) -> Array:
    """For each row, the position of the row that it is a copy of, or else its own position."""
    first, own = first_equal(x), np.arange(len(x))
    if (first == own).all():
        return own
    # A row that fills a tenth of a table of rare rows, such as a row of zeros, is a common state and no copy.
    counts = np.bincount(first)
    rest = np.flatnonzero(counts[first] < max(len(x) / 10, 20 * np.median(counts[counts > 0])))
    leaders, kinds = np.unique(first[rest], return_inverse=True)
    classes = np.zeros(len(rest), np.int64) if labels is None else labels[rest]
    own[rest] = rest[first_equal(_records(x[leaders], kinds, classes))]
    return own


def count_leaked(x: Array, labels: Array | None, test_x: Array, test_labels: Array | None) -> int:
    """How many test rows are copies of training rows."""
    common = np.result_type(x, test_x)
    x, test_x = x.astype(common, copy=False), test_x.astype(common, copy=False)
    prints, wanted = np.sort(fingerprints(x)), np.sort(fingerprints(test_x))
    if not (prints[np.searchsorted(prints, wanted).clip(max=len(x) - 1)] == wanted).any():
        return 0
    both = None if labels is None or test_labels is None else np.concatenate([labels, test_labels])
    return int((originals(np.concatenate([x, test_x]), both)[len(x) :] < len(x)).sum())


def _records(distinct: Array, kinds: Array, classes: Array) -> Array:
    """Gives each row a number that only its copies share. Row i equals `distinct[kinds[i]]`."""
    rows = len(kinds)
    apart = len(distinct) + np.arange(rows)
    is_crowded = _has_few_combinations(distinct, rows / _CROWDED)
    if distinct.shape[1] == 1:
        return apart if is_crowded else kinds
    left, right = _halves(distinct)
    if not is_crowded and max(left.max(), right.max()) + 1 >= _TELLING * len(distinct):
        return kinds
    # Each class is judged alone, since a rare one may have been copied to balance the others.
    labelled = kinds * (classes.max() + 1) + classes
    crowding = np.bincount(left)[left] * np.bincount(right)[right]
    by_chance = _repeats_as_if_shuffled(left[kinds], right[kinds], classes)
    by_chance |= _repeats_where_crowded(crowding[kinds], labelled, classes)
    cells, counts = np.unique(labelled, return_counts=True)
    if is_crowded or (left.max() + 1) * (right.max() + 1) <= rows / _CROWDED:
        # Repeats cannot be avoided here, so only a class that stands out from the widest one was copied.
        variety = np.bincount(cells % (classes.max() + 1))
        by_chance |= (variety < _VARIED) | (variety > variety.max() / _EXCESS) | ~by_chance[variety.argmax()]
        return np.where(by_chance[classes], apart, kinds)
    # A table that was written out twice has every row an even number of times, which chance never gives.
    packets = len(distinct) + labelled * rows + rank_among_equals(labelled) // np.gcd.reduce(counts)
    return np.where(by_chance[classes], packets, kinds)


def _has_few_combinations(distinct: Array, most: float) -> bool:
    """Whether the values that occur in each column can make up at most so many different rows."""
    if len(distinct) > most:
        return False
    combinations = 1
    for column in distinct.T:
        combinations *= len(np.unique(column))
        if combinations > most:
            return False
    return True


def _halves(distinct: Array) -> tuple[Array, Array]:
    """Each row's left and right part as a number from 0, cut where both parts vary about as much."""
    sample = distinct[:: -(-len(distinct) // _SAMPLED)]

    def variety(cut: int) -> tuple[int, int]:
        return len(np.unique(fingerprints(sample[:, :cut]))), len(np.unique(fingerprints(sample[:, cut:])))

    cuts = range(1, distinct.shape[1])
    crossing = bisect.bisect_left(cuts, 0, key=lambda cut: np.subtract(*variety(cut)))
    cut = max(cuts[max(crossing - 1, 0) : crossing + 1], key=lambda cut: min(variety(cut)))
    left, right = (
        np.unique(fingerprints(part), return_inverse=True)[1] for part in np.hsplit(distinct, [cut])
    )
    return left, right


def _repeats_as_if_shuffled(left: Array, right: Array, classes: Array) -> Array:
    """For each class, whether its rows repeat about as often once their right halves are shuffled."""
    rows, order = np.bincount(classes), np.argsort(classes, kind="stable")
    shuffled = np.lexsort((np.random.default_rng(0).random(len(classes)), classes))

    def repeats_for_each_distinct_row(partners: Array) -> Array:
        first = first_equal(np.stack([classes[order], left[order], right[partners]], 1))
        distinct = np.bincount(classes[order], first == np.arange(len(first)))
        return np.asarray((rows - distinct) / np.maximum(distinct, 1))

    return np.asarray(
        repeats_for_each_distinct_row(order) <= _EXCESS * repeats_for_each_distinct_row(shuffled)
    )


def _repeats_where_crowded(crowding: Array, kinds: Array, classes: Array) -> Array:
    """For each class, whether its usual rows repeat and its unusual ones do not. Copying would affect both
    alike.

    A row's `crowding` grows with the number of other distinct rows that share its halves. The least crowded
    quarter of the distinct rows is compared with the most crowded.
    """
    _, firsts, counts = np.unique(kinds, return_index=True, return_counts=True)
    order = np.lexsort((np.random.default_rng(0).random(len(firsts)), crowding[firsts]))
    own, is_repeated = classes[firsts][order], counts[order] > 1
    quarter = 4 * rank_among_equals(own) // np.bincount(own)[own]
    unusual, usual = (np.bincount(own, is_repeated & (quarter == each)) for each in (0, 3))
    return np.asarray(usual >= _CONTRAST * (unusual + 1))
